"""The command line: thin shells that import the library only once a command runs."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from cyclopts import App, CycloptsError, Parameter

from evenrank.cli import terminal
from evenrank.cli.attack import attack
from evenrank.cli.audit import audit
from evenrank.cli.demo import demo
from evenrank.cli.rank import rank
from evenrank.cli.recommend import recommend
from evenrank.cli.reproduce import reproduce
from evenrank.cli.rerank import rerank
from evenrank.cli.serve import serve
from evenrank.cli.tradeoff import tradeoff
from evenrank.errors import InputError
from evenrank.options import Option, shell_line
from evenrank.tables import usage
from evenrank.tables.files.writing import together
from evenrank.tables.guesses import PLACEHOLDER

app = App(
    name="evenrank",
    help="Leaderboards and recommendation lists that are fair over several attributes at once.",
    help_epilogue="Exit status: 0 done, 1 a threshold that you set was not met, 2 bad input.",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=lambda value: str(value or "") or None),
    result_action="return_value",
)
_COMMANDS: list[Callable[..., object]]
_COMMANDS = [demo, rank, rerank, recommend, tradeoff, attack, reproduce, serve]
for order, command in enumerate(_COMMANDS):
    app.command(command, sort_key=order)
app.command(audit)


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
    except BrokenPipeError:
        # The reader has what it wanted. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return int(status or 0)


def main() -> None:
    """The `evenrank` program."""
    # Importing Numba makes very many objects, and collecting garbage among them is wasted time.
    gc.set_threshold(200_000)
    # Leaving through an exception lets a half-written file be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # A console's code page may lack a character of the help, or of someone's id.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = run()
    gc.freeze()
    sys.exit(status)
