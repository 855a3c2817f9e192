"""What the command line shows. Users' text is always shown as text, never as markup or escapes."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenrank import progress
from evenrank.tables import usage
from evenrank.tables.files import writing

if TYPE_CHECKING:
    import polars as pl
    from rich.progress import Progress

_ROWS_ON_A_TERMINAL = 20
_bars: list["Progress"] = []


def printable(text: str) -> str:
    """The text with control characters spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(*lines: str) -> None:
    """Write lines to standard error."""
    _hide_progress()
    for line in lines:
        print(printable(line), file=sys.stderr)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show what long work is doing, on a terminal only."""
    token = progress.listener.set(_show_progress if sys.stderr.isatty() else None)
    try:
        yield
    finally:
        progress.listener.reset(token)
        _hide_progress()


def _show_progress(doing: str, done: int, total: int | None) -> None:
    from rich import progress as bars
    from rich.console import Console

    if not _bars:
        label = bars.TextColumn("{task.description}", markup=False)
        parts = bars.SpinnerColumn(), label, bars.BarColumn(), bars.TimeElapsedColumn()
        console = Console(stderr=True)
        _bars.append(bars.Progress(*parts, console=console, transient=True, redirect_stdout=False))
        _bars[0].add_task("")
        _bars[0].start()
    task = _bars[0].tasks[0]
    task.description, task.completed, task.total = printable(doing), done, total


def _hide_progress() -> None:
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

    _hide_progress()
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


def deliver(frame: "pl.DataFrame", output: Path | None, *, as_json: bool) -> None:
    """Write a result to its file or else, unless JSON is wanted there, to standard output."""
    if output is not None:
        progress.announce("Writing")
        writing.write_table(frame, output)
        return
    usage.check()
    if not as_json and sys.stdout.isatty():
        show_table(frame)
    elif not as_json:
        _hide_progress()
        frame = writing.without_formulas(frame)
        for start in range(0, max(len(frame), 1), 100_000):
            text = frame.slice(start, 100_000).write_csv(include_header=start == 0)
            sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()


def report(summary: Mapping[str, Any], lines: Iterable[str], *, as_json: bool) -> None:
    """Give the summary: as JSON on standard output, or as lines on standard error."""
    usage.check()
    escaped = {"cells_escaped_as_formulas": count} if (count := writing.escaped_cells.get()) else {}
    if as_json:
        _hide_progress()
        print(json.dumps(_finite({**summary, **escaped}), indent=2, default=str))
    else:
        say(*map(describe_input, summary.get("inputs", {}).values()), *lines)
        say(*(line.capitalize() for line in counted(escaped)))


def _finite(value: Any) -> Any:
    """JSON has no NaN, so an undefined figure is null."""
    if isinstance(value, Mapping):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def counted(counts: Mapping[str, Any]) -> list[str]:
    """Each count above 0 in words, such as "empty rows dropped: 3"."""
    return [
        f"{name.replace('_', ' ')}: {count:,}"
        for name, count in counts.items()
        if isinstance(count, int) and count
    ]


def describe_input(notes: Mapping[str, Any]) -> str:
    """One line on how an input was read."""
    renamed = [f"{name} = {header}" for name, header in notes.get("columns", {}).items()]
    parts = [notes["read_as"], ", ".join(renamed), *counted(notes)]
    parts.append("hit" in notes and f"a hit is {notes['hit']}")
    return f"Read {notes['source']}: {'; '.join(filter(None, parts))}"


def folder_outputs(
    folder: Path | None, names: Iterable[str], inputs: Iterable[Path | None]
) -> list[Path]:
    """The checked paths of a command's files in its folder; none without a folder."""
    paths = [writing.make_folder(folder) / name for name in names] if folder else []
    writing.check_outputs(paths, inputs)
    return paths


def write_tables(tables: Iterable["pl.DataFrame"], paths: Iterable[Path]) -> None:
    """Write tables to the first of a folder's paths; its figures take the rest."""
    for table, path in zip(tables, paths, strict=False):
        deliver(table, path, as_json=False)


def deliver_whole(frame: "pl.DataFrame", main_columns: Iterable[str], *, saved: bool) -> None:
    """Show a small table's main columns on a terminal; pipe all of it, unless it was saved."""
    if sys.stdout.isatty():
        show_table(frame.select(main_columns), most=len(frame))
    elif not saved:
        deliver(frame, None, as_json=False)
