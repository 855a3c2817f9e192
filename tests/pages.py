"""Run a page of the docs, and hold the output that it shows to what its blocks print.

`python tests/pages.py PAGE...` rewrites each page's stale output, and its pictures.
"""

import io
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout, suppress
from decimal import Decimal
from difflib import SequenceMatcher
from pathlib import Path

from evenrank.cli.demo import write_inputs
from evenrank.datasets import Marketplace

WIDTH = 100
GAP = "…"
PORT = "8000"
BLOCK = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```\n(?:\n*```text\n(?P<shown>.*?)^```)?",
    re.M | re.S,
)
BORDER = re.compile(r"[\u2500-\u257f]|-{3,}")
TIMING_OR_CHECKSUM = re.compile(r"[\d.,]+ (?:s|ms|µs|seconds?)\b|\b[0-9a-f]{64}\b")
WORD = re.compile(r"\d+(?:\.\d+)?|\w+|\S")


def write_demo_inputs(folder):
    write_inputs(Marketplace(one_time_reviewers=6_000), folder)


def run_blocks(text):
    """Run the blocks in the working folder, and give each with what it printed."""
    # A page's service gets a free port, so that its requests reach no other program.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
    names = {}
    results = []
    with ExitStack() as background:
        for block in BLOCK.finditer(text):
            code = re.sub(rf"(--port |127\.0\.0\.1:){PORT}\b", rf"\g<1>{port}", block["code"])
            if block["language"] == "python":
                printed = _run_python(code, names)
            else:
                printed = _run_shell(code, background)
            results.append((block, printed.replace(f"127.0.0.1:{port}", f"127.0.0.1:{PORT}")))
    return results


def _run_python(code, names):
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        exec(code, names)
    return printed.getvalue()


def _run_shell(code, background):
    """What a user sees on a terminal, where commands draw the tables that they would pipe."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    settings = {"PATH": path, "TERM": "dumb", "COLUMNS": str(WIDTH), "LINES": "50"}
    settings["no_proxy"] = "127.0.0.1"
    screen, terminal = pty.openpty()
    shell = subprocess.Popen(
        ["sh", "-ec", code],
        stdin=subprocess.DEVNULL,
        stdout=terminal,
        stderr=terminal,
        env=os.environ | settings,
        start_new_session=True,
    )
    background.callback(_stop_jobs, shell)
    os.close(terminal)
    printed = b""
    # Linux ends a terminal's output with an error.
    with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):
        while chunk := reader.read(4096):
            printed += chunk
    assert shell.wait() == 0, code + printed.decode()
    return printed.decode()


def _stop_jobs(shell):
    with suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGTERM)


def agrees(shown, printed):
    """Whether the words and figures are the same. A gap stands for any number of them."""
    words = _words(printed)
    reached = {0}
    for word in _words(shown):
        if word == GAP and reached:
            reached = set(range(min(reached), len(words) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(words) and _same(word, words[at])}
    return len(words) in reached


def _words(text):
    return WORD.findall(TIMING_OR_CHECKSUM.sub("varies", BORDER.sub(" ", text)))


def _same(shown, printed):
    """A decimal of three digits or more may round the other way, or differ as float32 does."""
    if not all(re.fullmatch(r"(?=.{4})\d+\.\d+", word) for word in (shown, printed)):
        return shown == printed
    last_digit = Decimal(1).scaleb(-len(shown.partition(".")[2]))
    return abs(Decimal(shown) - Decimal(printed)) <= max(last_digit, Decimal(shown) / 10**6)


def refreshed(shown, printed):
    """The printed lines, wrapped. Where there are gaps, only those most like the ones shown."""
    trimmed = "\n".join(line.rstrip() for line in printed.splitlines())
    rest = re.sub(r"\n{3,}", "\n\n", trimmed).strip("\n").splitlines()
    if GAP not in shown.splitlines():
        return _wrapped(rest)
    kept = []
    for part in filter(str.strip, re.split(rf"^{GAP}\n", shown, flags=re.M)):
        start, end = _most_alike(part, rest)
        if start > 0:
            kept.append(GAP)
        kept += rest[start:end]
        rest = rest[end:]
    return _wrapped([*kept, GAP] if rest else kept)


def _most_alike(part, lines):
    def likeness(span):
        start, end = span
        words = _words("\n".join(lines[start:end]))
        return SequenceMatcher(None, _words(part), words, autojunk=False).ratio()

    lengths = range(1, part.count("\n") + 1)
    starts = [start for start, line in enumerate(lines) if line]
    spans = [(start, start + length) for start in starts for length in lengths]
    return max(spans, key=likeness, default=(0, 0))


def _wrapped(lines):
    return "".join(f"{textwrap.fill(line, WIDTH, break_on_hyphens=False)}\n" for line in lines)


def pictures(page):
    links = re.findall(r"!\[[^]]*\]\(([^)]+)\)", page.read_text(encoding="utf-8"))
    return [page.parent / link for link in links]


def source_of(picture):
    """The file of its name, or else the report, that the page wrote in the working folder."""
    written = [*Path().rglob(picture.name), *Path().rglob(f"{picture.stem}.html")]
    return written[0] if written else None


def _draw(source, picture):
    from PIL import Image
    from playwright.sync_api import sync_playwright

    if source.suffix == ".html":
        with sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            tab = browser.new_page(viewport={"width": 900, "height": 900})
            tab.goto(source.resolve().as_uri())
            tab.screenshot(path=picture)
    else:
        shutil.copy(source, picture)
    small = Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    small.save(picture, optimize=True)


def rewrite(page):
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_demo_inputs(Path(folder))
        for block, printed in reversed(run_blocks(text)):
            if block["shown"] is not None and not agrees(block["shown"], printed):
                start, end = block.span("shown")
                text = text[:start] + refreshed(block["shown"], printed) + text[end:]
        page.write_text(text, encoding="utf-8")
        for picture in pictures(page):
            if source := source_of(picture):
                _draw(source, picture)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        rewrite(Path(name).resolve())
