"""From a path or a frame to a `Table`: the chosen rows, under standard names, with checked ids."""

import os
from functools import partial
from pathlib import Path

import polars as pl

from evenrank.errors import InputError, listed
from evenrank.progress import announce
from evenrank.tables import columns, limits, selection, usage, where
from evenrank.tables.columns import (
    ALL_IDS,
    DISTANCE,
    RANK,
    REQUEST,
    SCORE,
    Role,
)
from evenrank.tables.files.delimited import Parsed
from evenrank.tables.files.encodings import REPLACEMENT, undecodable
from evenrank.tables.files.formats import read_file
from evenrank.tables.frames import FrameKind, from_frame
from evenrank.tables.id_checks import check_ids
from evenrank.tables.nested import unnested
from evenrank.tables.reading import Reading
from evenrank.tables.retries import failing_once
from evenrank.tables.statuses import check_statuses
from evenrank.tables.table import Table, TableLike
from evenrank.tables.versions import superseded, version_headers

_ROWS_EXAMINED = 1_000


def load(source: TableLike, role: Role, reading: Reading) -> Table:
    """Read a file or take a frame, and check what all kinds of table share."""
    return failing_once(partial(load_once, source, role), reading, source)


def load_once(source: TableLike, role: Role, reading: Reading) -> Table:
    """`load`, stopping at the first error, for a caller whose own checks join `failing_once`."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        announce(f"Reading {role.name}")
        parsed = read_file(Path(source), role, reading)
        table = standardise(parsed, role, reading, str(source))
        if parsed.separator:
            short = [name for name in ALL_IDS if table.frame.schema.get(name) == pl.Int32]
            table.kind = FrameKind(id_types=dict.fromkeys(short, pl.Int64))
    else:
        frame, kind = from_frame(source, role, reading)
        table = standardise(Parsed(frame, f"{kind.library} table"), role, reading, role.name)
        table.kind = kind
    if table.frame.is_empty() and role.needs_rows:
        raise InputError("there is a header but no rows.", source=table.source)
    return table


def standardise(parsed: Parsed, role: Role, reading: Reading, source: str) -> Table:
    """Choose the rows, rename the columns, drop empty rows and check the ids."""
    limits.check_limit(f"Rows in {source}", len(parsed.frame), limits.ROWS_IN_MEMORY, "Use Spark.")
    table = Table(
        _with_cells_unwrapped(parsed, role, reading),
        source,
        reading,
        notes={"source": source, "read_as": parsed.read_as, "rows": len(parsed.frame)},
        decimal_comma=parsed.separator == ";",
        first_row=parsed.header_row + 1,
        role=role,
    )
    if parsed.word:
        table.notes["word_as_read"] = parsed.word
    _choose_rows(table, parsed, role)
    _unnest(table, role)
    _rename(table, parsed, role)
    if all(column.has_nulls() for column in table.frame):
        empty = table.frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
        table.drop(empty.to_numpy(), "empty_rows_dropped")
    check_ids(table, parsed, role)
    if role.is_ordered:
        _score_by_distance(table)
    return table


def _with_cells_unwrapped(parsed: Parsed, role: Role, reading: Reading) -> pl.DataFrame:
    """The fields of records that the user named as columns, and the text inside `="007"`."""
    frame = parsed.frame
    fields = dict(selection.record_fields(frame.schema))
    frame = frame.with_columns(
        fields[name]
        for name in set(reading.columns.values())
        if name in fields and name not in frame
    )
    if parsed.separator and not parsed.odd_ids and not role.keeps_others:  # No id has a quote.
        return frame
    # Any other table has such cells only from a CSV export, which wraps a whole column.
    sample = frame if parsed.separator else frame.head(_ROWS_EXAMINED)
    texts = [
        frame[each.name]
        for each in sample
        if each.dtype == pl.String and each.str.starts_with('="').any()
    ]
    return frame.with_columns(
        cells.str.replace('^="([^"]*)"$', "$1").replace("", None) for cells in texts
    )


def _choose_rows(table: Table, parsed: Parsed, role: Role) -> None:
    """Apply the user's condition, and refuse rows that look as if they need one."""
    condition = table.reading.where_of(role)
    if condition and len(table.frame):
        faults = _faults(table, parsed)
        for header in where.mentioned(faults, condition):
            raise faults[header]
        chosen = where.chosen_rows(table.frame, condition, table.source, parsed.separator)
        if names := version_headers(table.frame.columns, role, table.reading):
            rows = pl.DataFrame({name: table.frame[header] for name, header in names.items()})
            chosen &= ~superseded(rows, chosen, table.reading, table.source)
        if not chosen.any() and role.needs_rows and not parsed.is_part:
            raise where.none_chosen(table.source)
        table.drop(~chosen.to_numpy(), where.LEFT_OUT)
    try:
        check_statuses(table.frame, role, condition, table.source)
    except InputError as error:
        error.row = error.row and table.row_number(error.row - 1)
        raise


def _faults(table: Table, parsed: Parsed) -> dict[str, InputError]:
    """What is wrong with each column that has a twin, or bytes that fit no character."""
    faults = {}
    for cells in table.frame:
        if cells.name != cells.name.rstrip() and (twin := cells.name.rstrip()) in table.frame:
            problem = f"two columns are named {twin!r}. Rename one."
            faults[twin] = InputError(problem, source=table.source)
        if parsed.damaged and cells.dtype == pl.String:
            for row in cells.str.contains(REPLACEMENT).arg_true().head(1):
                what = f"{cells.name} {listed([cells[row]])}"
                faults[cells.name] = undecodable(what, table.source, table.row_number(row))
    return faults


def _unnest(table: Table, role: Role) -> None:
    try:
        table.frame, origins = unnested(table.frame, role, table.reading, table.source)
    except InputError as error:
        error.row = error.row and table.row_number(error.row - 1)
        raise
    if origins is not None:
        table.kept_rows = table.in_source(origins)
        limits.check_limit(
            f"Rows in {table.source}", len(origins), limits.ROWS_IN_MEMORY, "Use Spark."
        )
        table.notes["rows"] = len(origins)


def _rename(table: Table, parsed: Parsed, role: Role) -> None:
    """Keep the standard columns under their standard names, and any others that the role keeps."""
    frame = table.frame
    renamed = dict(table.reading.columns)
    if header := selection.serving_as_request(frame, role, table.reading):
        renamed[REQUEST] = header
    try:
        standard = columns.resolve(frame.columns, role, renamed, table.source)
    except InputError:  # The error may as well offer the fields of records.
        fields = [name for name, _ in selection.record_fields(frame.schema) if name not in frame]
        scalars = [cells.name for cells in frame if cells.dtype != pl.Struct]
        columns.resolve(scalars + fields, role, renamed, table.source)
        raise
    usage.note(usage.TableRead(role, standard, is_text=bool(parsed.separator)))
    faults = _faults(table, parsed)
    for header in filter(faults.__contains__, standard.values()):
        raise faults[header]
    chosen = {name: frame[header] for name, header in standard.items()}
    for header in columns.others(frame.columns, role):
        if header not in standard.values():
            chosen.setdefault(columns.bare_name(header), frame[header])
    table.frame = pl.DataFrame(chosen)
    table.headers = frame.columns
    table.faults = {columns.bare_name(header): fault for header, fault in faults.items()}
    table.sequences = frozenset(columns.bare_name(h) for h in frame.columns if h.endswith("_seq"))
    if own_names := {name: header for name, header in standard.items() if name != header}:
        table.notes["columns"] = own_names
    if header := selection.unused_dates(frame, role, table.reading):
        table.notes["unused_dates"] = header


def _score_by_distance(table: Table) -> None:
    """Lower is better in a distance. Beside a score or a rank, it may be a distance on a map."""
    frame = table.frame
    if SCORE in frame and columns.fold(table.header_of(SCORE)).removesuffix("s").endswith(DISTANCE):
        distances = table.numbers(SCORE)
    elif DISTANCE not in frame:
        return
    elif DISTANCE in table.reading.columns or not (SCORE in frame or RANK in frame):
        distances = table.numbers(DISTANCE)
    else:
        table.frame = frame.drop(DISTANCE)
        return
    scores = pl.Series(SCORE, 0 - distances, nan_to_null=True)
    table.frame = frame.drop(DISTANCE, strict=False).with_columns(scores)
