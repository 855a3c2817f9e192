"""From a path or a frame to a `Table`: standard names, guests, and checked ids."""

import os
import uuid
from pathlib import Path

import polars as pl

from evenrank.errors import InputError
from evenrank.progress import announce
from evenrank.tables import columns, limits, usage
from evenrank.tables.columns import REQUEST, USER, Role
from evenrank.tables.files.delimited import Parsed
from evenrank.tables.files.formats import read_file
from evenrank.tables.frames import from_frame
from evenrank.tables.keys.ids import column_keys, one_key
from evenrank.tables.nested import unnested
from evenrank.tables.reading import Reading
from evenrank.tables.table import Table, TableLike, is_scalar

_DAMAGED_IDS = {
    r"\x00": "has a NUL character. Remove it, or check the encoding.",
    r"^\d[.,]\d+E\+\d\d$": "was rounded by a spreadsheet. Export the ids again, as text.",
}


def load(source: TableLike, role: Role, reading: Reading) -> Table:
    """Read a file or take a frame, and check what all kinds of table share."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        announce(f"Reading {role.name}")
        parsed = read_file(Path(source), role, reading)
        table = standardise(parsed, role, reading, str(source))
    else:
        frame, kind = from_frame(source, role, reading)
        table = standardise(Parsed(frame, f"{kind.library} table"), role, reading, role.name)
        table.kind = kind
    if table.frame.is_empty() and role.needs_rows:
        raise InputError("there is a header but no rows.", source=table.source)
    return table


def standardise(parsed: Parsed, role: Role, reading: Reading, source: str) -> Table:
    """Rename the columns, drop empty rows and check the ids."""
    frame, origins = unnested(parsed.frame, role, reading, source)
    limits.check_limit(f"Rows in {source}", len(frame), limits.ROWS_IN_MEMORY, "Use Spark.")
    standard = columns.resolve(frame.columns, role, reading.columns, source)
    usage.note(usage.TableRead(role, standard, is_text=bool(parsed.separator)))
    chosen = {name: frame[header] for name, header in standard.items()}
    for name in standard.keys() & {*columns.IDS, REQUEST}:
        if chosen[name].dtype == pl.Binary:
            chosen[name] = _binary_ids(chosen[name])
        elif chosen[name].dtype.is_float() and parsed.read_as.startswith("workbook"):
            chosen[name] = _whole_ids(chosen[name])
    for header in columns.others(frame.columns, role):
        if header not in standard.values():
            chosen.setdefault(columns.bare_name(header), frame[header])
    table = Table(
        pl.DataFrame(chosen),
        source,
        reading,
        notes={"source": source, "read_as": parsed.read_as, "rows": len(frame)},
        decimal_comma=parsed.separator == ";",
        first_row=parsed.header_row + 1,
        kept_rows=origins,
        sequences=frozenset(columns.bare_name(h) for h in frame.columns if h.endswith("_seq")),
    )
    if renamed := {name: header for name, header in standard.items() if name != header}:
        table.notes["columns"] = renamed
    if all(column.has_nulls() for column in table.frame):
        empty = table.frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
        table.drop(empty.to_numpy(), "empty_rows_dropped")
    _check_ids(table, role, odd=parsed.odd_ids)
    return table


def _check_ids(table: Table, role: Role, *, odd: bool = False) -> None:
    """Mark guests, and refuse empty ids. `odd` has text searched for signs of damage."""
    if role.guests != "refuse":
        _mark_guests(table, role)
    for name in (*columns.IDS, REQUEST):
        if name in table.frame.columns and name in role.needs + role.may_have:
            _check_column(table, name, role, odd)


def _mark_guests(table: Table, role: Role) -> None:
    """Give every row with no user a null `user_id`, or drop it."""
    if USER not in table.frame.columns:
        table.frame = table.frame.select(pl.lit(None).alias(USER), pl.all())
    ids = table.frame[USER]
    if not is_scalar(ids.dtype):
        return
    absent = _absent(ids)
    if table.reading.guest is not None:
        absent |= pl.Series(column_keys(ids) == one_key(table.reading.guest))
    if role.guests == "drop":
        table.drop(absent.to_numpy(), "rows_without_a_user_dropped")
    elif absent.sum() > ids.null_count():
        table.frame = table.frame.with_columns(pl.when(~absent).then(USER).alias(USER))


def _absent(ids: pl.Series) -> pl.Series:
    if ids.dtype.is_float():
        return ids.is_null() | ids.is_nan()
    if isinstance(ids.dtype, pl.String | pl.Categorical | pl.Enum):
        return ids.is_null() | (ids.cast(pl.String) == "")
    return ids.is_null()


def _binary_ids(ids: pl.Series) -> pl.Series:
    """Parquet keeps a UUID as 16 bytes, and some writers leave text unmarked."""
    try:
        return ids.cast(pl.String)
    except pl.exceptions.PolarsError:
        if not (ids.bin.size() == 16).all():
            return ids
        return pl.Series([each and str(uuid.UUID(bytes=each)) for each in ids], dtype=pl.String)


def _whole_ids(ids: pl.Series) -> pl.Series:
    """A workbook keeps every number as a decimal."""
    return ids.cast(pl.Int64) if ((ids == ids.floor()) & (ids.abs() < 2**53)).all() else ids


def _check_column(table: Table, name: str, role: Role, odd: bool) -> None:
    ids = table.frame[name]
    if not is_scalar(ids.dtype):
        raise InputError(
            f"{name} must hold whole numbers or text, not {ids.dtype}.", source=table.source
        )
    if ids.dtype.is_integer() and not ids.has_nulls():
        return
    optional = role.needs_any_id or (name == USER and role.guests == "keep")
    if not optional and (absent := _absent(ids)).any():
        raise table.error(absent.arg_true()[0], f"{name} is empty. Fill it in or remove the row.")
    if odd and ids.dtype == pl.String:
        for pattern, problem in _DAMAGED_IDS.items():
            if len(bad := ids.str.contains(pattern).arg_true()):
                raise table.error(bad[0], f"{name} {ids[bad[0]]!r} {problem}")
    if ids.dtype.is_float():
        exact_to = 2**24 if ids.dtype == pl.Float32 else 2**53
        if len(bad := ((ids != ids.floor()) | (ids.abs() >= exact_to)).arg_true()):
            raise table.error(
                bad[0],
                f"{name} {ids[bad[0]]!r} is a decimal number, which cannot hold an id exactly. "
                "Store ids as integers or text.",
            )
