"""The id columns of a table: guests, empty ids, and ids that another program has damaged."""

import re
import uuid

import numpy as np
import polars as pl

from evenrank.arrays import Ints
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.tables import columns, where
from evenrank.tables.columns import (
    ALL_IDS,
    ITEM,
    RATINGS,
    REQUEST,
    REVIEW,
    TEST,
    USER,
    Role,
)
from evenrank.tables.files.delimited import Parsed
from evenrank.tables.keys.ids import NOBODY, column_keys, one_key
from evenrank.tables.keys.long_columns import long_column_keys
from evenrank.tables.table import Notes, Table, is_scalar

NAMES_NOBODY = re.compile(
    r"\W*(guest|anon(ymous)?( user)?|unknown|deleted|null|none|n/?a|nan|a google user|"
    r"(amazon |kindle )?customer|0{8}[-0]+)\W*|\W+",
    re.IGNORECASE,
)
_WITHOUT_AN_ITEM = "rows_without_an_item_dropped"
_FEWEST_TO_REFUSE = 3
_DAMAGED_IDS = {
    r"\x00": "has a NUL character. Remove it, or check the encoding.",
    r"^\d[.,]\d+E\+\d\d$": "was rounded by a spreadsheet. Export the ids again, as text.",
}


def check_ids(table: Table, parsed: Parsed, role: Role) -> None:
    """Mark guests, drop a few ratings with no item, and refuse any other id that is empty."""
    names = [name for name in ALL_IDS if name in role.needs + role.may_have and name in table.frame]
    for name in names:
        if (ids := table.frame[name]).dtype == pl.Binary:
            table.frame = table.frame.with_columns(_binary_ids(ids).alias(name))
        elif ids.dtype.is_float() and parsed.read_as.startswith("workbook"):
            table.frame = table.frame.with_columns(_whole_ids(ids))
    if role.guests != "refuse":
        _mark_guests(table, role)
    if role.name == RATINGS.name and is_scalar(table.frame[ITEM].dtype):
        absent = _absent(table.frame[ITEM])
        if absent.any():
            first = table.row_number(absent.arg_true()[0])
            table.drop(absent.to_numpy(), _WITHOUT_AN_ITEM)
            if not parsed.is_part:
                check_few_without_an_item(table, role, table.notes, first)
    for name in names:
        try:
            _check_column(table, name, role, parsed.odd_ids)
        except InputError as error:
            if name not in (REVIEW, REQUEST):
                raise
            raise InputError(
                error.problem,
                "To do without that column, add {}.",
                Option("columns", {name: ""}),
                source=error.source,
                row=error.row,
            ) from None


def check_few_without_an_item(table: Table, role: Role, notes: Notes, row: int | None) -> None:
    """A few ratings lose their item when it is deleted. Many suggest the wrong column."""
    count = notes.get(_WITHOUT_AN_ITEM, 0)
    rows = notes["rows"] - notes.get(where.LEFT_OUT, 0)
    if count == rows:
        advice = "Name the column of items with {}."
        raise InputError(
            f"{ITEM} is empty in every row.", advice, columns.naming(ITEM), source=table.source
        )
    if count >= max(_FEWEST_TO_REFUSE, rows / 100):
        filled = "<> ''" if table.frame[ITEM].dtype == pl.String else "IS NOT NULL"
        keeping = where.narrower(
            role, table.reading.where_of(role), f"{where.sql_name(table.header_of(ITEM))} {filled}"
        )
        raise InputError(
            f"{ITEM} is empty in {count:,} of {rows:,} rows.",
            "Leave them out with {} or, if another column names the item, use {}.",
            keeping,
            columns.naming(ITEM),
            source=table.source,
            row=row,
            guesses=[keeping],
        )


def review_keys(table: Table) -> Ints:
    """The key of each row's review id; `NOBODY` where it has none, or a mark such as 0 or N/A."""
    if REVIEW not in table.frame:
        return np.full(len(table.frame), NOBODY)
    ids = table.frame[REVIEW]
    keys = long_column_keys(ids)
    is_mark = (keys == 0) | (keys == -1)
    if not ids.dtype.is_numeric():
        marks = ids.cast(pl.String).str.contains(f"(?i)^(?:{NAMES_NOBODY.pattern})$")
        is_mark |= marks.fill_null(False).to_numpy()
    return np.where(is_mark, NOBODY, keys)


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
    optional = (
        role.needs_any_id
        or role.name == RATINGS.name  # Those with no item have been dropped.
        or (name == USER and role.guests == "keep")
        or (name == REQUEST and role.name == TEST.name)
    )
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
