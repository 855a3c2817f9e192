"""The command line: thin shells that import the library only once a command runs."""

import gc
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress

from cyclopts import App, CycloptsError, Parameter

from evenrank.cli import terminal
from evenrank.cli.attack import attack
from evenrank.cli.audit import audit
from evenrank.cli.demo import demo
from evenrank.cli.policy import policy
from evenrank.cli.rank import rank
from evenrank.cli.recommend import recommend
from evenrank.cli.reproduce import reproduce
from evenrank.cli.rerank import rerank
from evenrank.cli.serve import serve
from evenrank.cli.tradeoff import tradeoff
from evenrank.cli.warm import warm
from evenrank.errors import InputError
from evenrank.options import Option, shell_line
from evenrank.tables import usage
from evenrank.tables.files.writing import together
from evenrank.tables.guesses import PLACEHOLDER

app = App(
    name="evenrank",
    help="Leaderboards and recommendation lists that are fair over several attributes at once.",
    help_epilogue=(
        "Exit status: 0 done, 1 done but a threshold that you set was not met, "
        "2 bad input or an output that cannot be written, 3 a crash."
    ),
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=lambda value: str(value or "") or None),
    result_action="return_value",
)
_COMMANDS: list[Callable[..., object]]
_COMMANDS = [demo, rank, rerank, recommend, tradeoff, attack, reproduce, serve, warm]
for order, command in enumerate(_COMMANDS):
    app.command(command, sort_key=order)
app.command(audit)
app.command(policy)


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command and give its exit status."""
    words = sys.argv[1:] if arguments is None else arguments
    # The demo reads what it has written, and the service has no end to wait for.
    outputs = nullcontext() if {"demo", "serve"}.intersection(words[:1]) else together()
    try:
        with terminal.showing_progress(), outputs, usage.checked():
            return _run_command(words)
    except InputError as error:
        terminal.say(f"evenrank: {error.worded(Option.on_command_line)}")
        if error.guesses:
            guessed = [word for guess in error.guesses for word in guess.arguments()]
            has_gaps = any(word.endswith(f"={PLACEHOLDER}") for word in guessed)
            lead = (
                f"Put a column in place of {PLACEHOLDER}, and" if has_gaps else "If that is right,"
            )
            terminal.say(f"{lead} run:", shell_line(["evenrank", *words, *guessed]))
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (CycloptsError, MemoryError, OSError) as error:
        terminal.say(f"evenrank: {str(error) or 'out of memory'}")
        return 2


def _run_command(arguments: Sequence[str]) -> int:
    try:
        status = app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has what it wanted.
        return 0
    return int(status or 0)


def main() -> None:
    """The `evenrank` program."""
    # Importing Numba makes very many objects, and collecting garbage among them is wasted time.
    gc.set_threshold(200_000)
    # Leaving through an exception lets a half-written file be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        _reopen_standard_output()
        status = run()
    except SystemExit:
        raise
    except BaseException:  # A panic in Polars is no Exception. Python's own status would be 1.
        terminal.say(*traceback.format_exc().splitlines())
        status = 3
    # Python would try again to write what could not be written, and then change the status.
    for stream in filter(None, [sys.stdout, sys.stderr]):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):
                stream.close()
    gc.freeze()
    sys.exit(status)


def _reopen_standard_output() -> None:
    """With a buffer: under PYTHONUNBUFFERED, Python drops what a full disk does not take."""
    sys.stdout = open(  # noqa: SIM115
        sys.stdout.fileno(),
        "w",
        encoding=sys.stdout.encoding if sys.stdout.isatty() else "utf-8",
        errors="backslashreplace",  # A console's code page may lack a character of someone's id.
        newline="\n",
        closefd=False,
    )
