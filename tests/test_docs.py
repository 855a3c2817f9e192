"""The examples run: those in the README and the docs, and those in `examples`."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pages
import polars as pl
import pytest

import evenrank as er

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def demo_folder(tmp_path, monkeypatch):
    pages.write_demo_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_shows_what_it_prints(page):
    for block, printed in pages.run_blocks(page.read_text(encoding="utf-8")):
        if (shown := block["shown"]) is not None and not pages.agrees(shown, printed):
            pytest.fail(
                f"The page shows\n{shown}\nbut prints\n{pages.refreshed(shown, printed)}\n"
                f"`python tests/pages.py {page.relative_to(ROOT)}` rewrites it."
            )
    scripts = [*ROOT.glob("docs/images/*.py"), *ROOT.glob("benchmarks/*.py")]
    scripted = "".join(script.read_text(encoding="utf-8") for script in scripts)
    for picture in pages.pictures(page):
        assert pages.source_of(picture) or picture.name in scripted, f"Nothing draws {picture}."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("shown", "printed", "agrees"),
    [
        ("share 0.301", "share 0.302", True),
        ("0.30000000000000004", "0.3000000119", True),
        ("│ a ┆ 1 │\n└───┴───┘", "a   1", True),
        ("took 0.4 s", "took 12 s", True),
        ("one\n…\nfour", "one\ntwo\nthree\nfour", True),
        ("share 0.301", "share 0.303", False),
        ("share 0.3", "share 0.4", False),
        ("gap 0.301", "gap -0.301", False),
        ("2,000 users", "2,001 users", False),
        ("was kept", "was missed", False),
        ("one", "one\ntwo", False),
        ("one\n…\nfour", "one\nfour\nfive", False),
        ("two\n…", "one\ntwo", False),
        ("", "one", False),
    ],
)
def test_shown_output_may_differ_only_as_machines_do(shown, printed, agrees):
    assert pages.agrees(shown, printed) is agrees


def test_stale_output_is_rewritten_and_keeps_its_gaps(tmp_path):
    page = tmp_path / "page.md"
    text = "```sh\nprintf 'a 1\\nb 2\\nc 3\\nd 4\\n'\n```\n\n```text\n{}\n…\n{}\n…\n```\n"
    page.write_text(text.format("a 0", "c 0"), encoding="utf-8")
    pages.rewrite(page)
    assert page.read_text(encoding="utf-8") == text.format("a 1", "c 3")


def test_every_public_name_has_an_entry_in_the_reference():
    entries = re.findall(r"^::: evenrank\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.M)
    assert sorted(set(er.__all__) - set(entries)) == []
    assert [name for name in er.__all__ if not getattr(er, name).__doc__] == []


def test_the_implicit_example():
    result = runpy.run_path(str(ROOT / "examples/implicit_als.py"))
    small, lists = result["small"], result["lists"]
    assert small[lists].mean() > small[result["item_ids"][:, :10]].mean()
    assert not any(result["seen"][user, row].nnz for user, row in enumerate(lists))


def test_the_nightly_example():
    ran = subprocess.run(["sh", ROOT / "examples/nightly.sh"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    served = er.Reranker.load("policy.evenrank").rerank("candidates.csv")
    assert served.equals(pl.read_parquet("lists.parquet"))
