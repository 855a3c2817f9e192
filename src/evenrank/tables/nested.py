"""Tables with a whole list in each row, as LensKit and MLlib save them, as a row for each item."""

import polars as pl

from evenrank.arrays import Ints
from evenrank.errors import InputError
from evenrank.tables import columns
from evenrank.tables.columns import DISTANCE, ITEM, RANK, RATING, SCORE, USER, Role
from evenrank.tables.reading import Reading

_MLLIB = "recommendations"


def list_column(schema: pl.Schema, role: Role, reading: Reading) -> str | None:
    """The column that holds each row's items, if the table is of that shape."""
    lists = [name for name, kind in schema.items() if isinstance(kind, pl.List | pl.Array)]
    if role.keeps_others or not lists or not {USER, ITEM} <= set(role.needs):
        return None
    scalars = [name for name in schema if name not in lists]
    if ITEM in columns.id_headers(scalars, role, reading.columns):
        return None
    records = [name for name in lists if schema[name].inner == pl.Struct]  # type: ignore[attr-defined]
    named = [name for name in lists if name == _MLLIB or _meaning(name, role, reading) == ITEM]
    return next(iter(named or records), None)


def _meaning(header: str, role: Role, reading: Reading) -> str | None:
    """The standard column of which a list is the plural."""
    spellings = [header, header.removesuffix("s")]
    names = (ITEM, *role.may_have)
    return next(
        (name for name in names if columns.headers_for(name, spellings, reading.columns)), None
    )


def unnested(
    frame: pl.DataFrame, role: Role, reading: Reading, source: str
) -> tuple[pl.DataFrame, Ints | None]:
    """A row for each item and, if the table had lists, the row that each came from."""
    name = list_column(frame.schema, role, reading)
    if name is None:
        if isinstance(frame.schema.get(_MLLIB), pl.List) and USER in role.needs:
            _check_direction(frame, role, reading, source)
        return frame, None
    frame = frame.with_columns(pl.col(pl.Array).arr.to_list())
    beside = {
        header: meaning if header not in reading.columns.values() else header
        for header, kind in frame.schema.items()
        if kind == pl.List and header != name and (meaning := _meaning(header, role, reading))
    }
    lengths = frame[name].list.len().fill_null(0)
    for header in beside:
        if len(uneven := (frame[header].list.len().fill_null(0) != lengths).arg_true()):
            problem = f"{name} and {header} are lists of different lengths."
            raise InputError(problem, source=source, row=uneven[0] + 1)
    rows = frame.with_row_index(" row").filter(lengths > 0).explode(name, *beside)
    entries = rows[name]
    if entries.dtype != pl.Struct:
        inner = entries.alias(reading.columns.get(ITEM, ITEM)).to_frame()
    else:
        inner = entries.struct.unnest()
        if name == _MLLIB and SCORE in role.may_have and SCORE not in inner.columns:
            inner = inner.rename({RATING: SCORE}, strict=False)
    origins = rows[" row"]
    rows = rows.drop(name, " row").rename(beside).with_columns(inner)
    ordered = any(
        columns.headers_for(name, rows.columns, reading.columns) for name in (SCORE, DISTANCE, RANK)
    )
    if RANK in role.may_have and not ordered:
        places = pl.select(pl.int_ranges(1, lengths.filter(lengths > 0) + 1).explode())
        rows = rows.with_columns(places.to_series().alias(RANK))
    return rows, origins.to_numpy()


def _check_direction(frame: pl.DataFrame, role: Role, reading: Reading, source: str) -> None:
    if USER not in columns.id_headers(frame.columns, role, reading.columns):
        raise InputError(
            "each item has a list of users, as from recommendForAllItems. "
            "Each user's items are needed: use recommendForAllUsers.",
            source=source,
        )
