"""What the command line shows. Users' text is always shown as text, never as markup or escapes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from evenrank import progress

if TYPE_CHECKING:
    import polars as pl
    from rich.progress import Progress

_ROWS_ON_A_TERMINAL = 20
_bars: list["Progress"] = []
"""The progress bar that is on show, if any."""


def printable(text: str) -> str:
    """The text with control characters spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(*lines: str) -> None:
    """Write lines to standard error. If that is closed or full, the work goes on."""
    hide_progress()
    with suppress(OSError):
        for line in lines:
            print(printable(line), file=sys.stderr)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show what long work is doing, on a terminal only."""
    token = progress.listener.set(_show_progress if sys.stderr.isatty() else None)
    try:
        with progress.hearing_compiles(_show_compiling):
            yield
    finally:
        progress.listener.reset(token)
        hide_progress()


def _show_progress(doing: str, done: int, total: int | None) -> None:
    from rich import progress as bars
    from rich.console import Console

    if not _bars:
        label = bars.TextColumn("{task.description}", markup=False)
        note = bars.TextColumn("{task.fields[note]}", markup=False)
        parts = bars.SpinnerColumn(), label, bars.BarColumn(), bars.TimeElapsedColumn(), note
        console = Console(stderr=True)
        _bars.append(bars.Progress(*parts, console=console, transient=True, redirect_stdout=False))
        _bars[0].add_task("", note="")
        _bars[0].start()
    task = _bars[0].tasks[0]
    task.description = printable(doing)
    task.completed, task.total = done, total


def _show_compiling(under_way: bool) -> None:
    for bar in _bars:
        note = "compiling, on the first run only" if under_way else ""
        bar.update(bar.task_ids[0], note=note)


def hide_progress() -> None:
    """Clear the bar, before anything else is written."""
    while _bars:
        _bars.pop().stop()


def show_table(
    frame: "pl.DataFrame", *, most: int = _ROWS_ON_A_TERMINAL, err: bool = False
) -> None:
    """Draw the first rows of a table."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    hide_progress()
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column in frame:
        side: Any = "right" if column.dtype.is_numeric() else "left"
        table.add_column(Text(printable(column.name)), justify=side, overflow="fold")
    for row in frame.head(most).rows():
        table.add_row(*(Text(printable(_cell(value))) for value in row))
    Console(stderr=err).print(table)
    if len(frame) > most:
        say(f"Showing {most} of {len(frame):,} rows. Write them all with -o FILE.")


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
