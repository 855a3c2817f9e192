"""A command's tables and summary, to their files or to standard output."""

import json
import math
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenrank import progress
from evenrank.cli.terminal import hide_progress, say, show_table
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.tables import usage
from evenrank.tables.files import writing

if TYPE_CHECKING:
    import polars as pl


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
        frame = writing.without_formulas(frame)
        for start in range(0, max(len(frame), 1), 100_000):
            _write_out(frame.slice(start, 100_000).write_csv(include_header=start == 0))


def _write_out(text: str) -> None:
    hide_progress()
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"standard output cannot be written: {error.strerror}.") from None


def report(summary: Mapping[str, Any], lines: Iterable[str], *, as_json: bool) -> None:
    """Give the summary: as JSON on standard output, or as lines on standard error."""
    usage.check()
    escaped = {"cells_escaped_as_formulas": count} if (count := writing.escaped_cells.get()) else {}
    if as_json:
        _write_out(json.dumps(_finite({**summary, **escaped}), indent=2, default=str) + "\n")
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
    parts = [notes["read_as"], notes.get("decides"), ", ".join(renamed), *counted(notes)]
    parts.append("hit" in notes and f"a hit is {notes['hit']}")
    parts.append("judged" in notes and f"judged by {notes['judged']}")
    parts.append("word_as_read" in notes and f"a word as read: {notes['word_as_read']!r}")
    if header := notes.get("unused_dates"):
        naming = Option("columns", {"timestamp": header}).on_command_line()
        parts.append(f"no dates in use: if {header!r} dates the rows, add {naming}")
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
