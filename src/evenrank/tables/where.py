"""Choosing rows by an SQL condition on a table's own columns.

SQL can call code, so a condition comes only from the caller: never from a request or a policy.
"""

import re
from collections.abc import Iterable

import polars as pl

from evenrank.errors import InputError, listed
from evenrank.options import Option
from evenrank.tables.columns import Role
from evenrank.tables.numbers import FALSE, TRUE

LEFT_OUT = "rows_left_out_by_where"
"""The summary's count of the rows that do not meet a condition."""
_THEN_QUOTED_TEXT = r"""[`"]?\s*(?:[=<>!~]+|(?:not\s+)?(?:in\s*\(|i?like|between))\s*'"""


def mentioned(headers: Iterable[str], condition: str | None) -> list[str]:
    """The headers that a condition may refer to."""
    return [
        header for header in headers if condition and header.strip() and _has(condition, header)
    ]


def _has(condition: str, header: str, then: str = r"(?![\w'])") -> bool:
    return bool(
        re.search(rf"(?<![\w']){re.escape(header.strip())}{then}", condition, re.IGNORECASE)
    )


def chosen_rows(
    frame: pl.DataFrame, condition: str, source: str, separator: str | None = None
) -> pl.Series:
    """Which rows meet the condition; as in SQL, null does not. A text file gives its separator."""
    if separator:
        named = mentioned(frame.columns, condition)
        frame = frame.with_columns(_typed(frame[header], condition, separator) for header in named)
    try:
        pl.sql_expr(condition)  # Refuses anything but one expression.
        # Only a whole query compares a date with its text.
        chosen = frame.sql(f"SELECT ({condition}\n) FROM self").to_series()
    except pl.exceptions.PolarsError as error:
        reason = str(error).split("\n")[0].split("; valid columns")[0]
        raise unusable(condition, reason, source) from None
    if chosen.dtype != pl.Boolean or len(chosen) not in (1, len(frame)):
        raise unusable(condition, "it is not true or false of each row", source)
    chosen = chosen.fill_null(False)
    return chosen if len(chosen) == len(frame) else chosen.new_from_index(0, len(frame))


def _typed(cells: pl.Series, condition: str, separator: str) -> pl.Series:
    """A text file has no types, so a column is text wherever it is compared with quoted text."""
    if _has(condition, cells.name, _THEN_QUOTED_TEXT):
        return cells.cast(pl.String)
    if cells.dtype != pl.String or cells.str.contains(r"^0\d").any():
        return cells
    digits = cells.str.replace(",", ".", literal=True) if separator == ";" else cells
    words = cells.str.to_lowercase()
    flags = words.is_in(TRUE).set(~words.is_in([*TRUE, *FALSE]).fill_null(False), None)
    for typed in (cells.cast(pl.Int64, strict=False), digits.cast(pl.Float64, strict=False), flags):
        if typed.null_count() == cells.null_count():
            return typed
    return cells


def unusable(condition: str, reason: str, source: str) -> InputError:
    """The error for a condition that the engine refuses."""
    return InputError(
        f"the condition {listed([condition])} cannot be applied: {reason}.",
        "In {}, spell columns as the table does, in backticks if they have spaces, and put text in "
        "single quotes.",
        Option("where"),
        source=source,
    )


def none_chosen(source: str) -> InputError:
    """The error for a condition that leaves no row."""
    return InputError("no row meets the condition.", "Check {}.", Option("where"), source=source)


def narrower(role: Role, condition: str | None, more: str) -> Option:
    """The option that adds one more demand to a table's condition."""
    whole = f"({condition}) AND {more}" if condition else more
    return Option("where", whole if role.is_main else {role.name: whole})


def sql_name(header: str) -> str:
    """A column as both Polars and Spark read it."""
    is_bare = re.fullmatch(r"[A-Za-z_]\w*", header, re.ASCII)
    return header if is_bare else "`{}`".format(header.replace("`", "``"))


def sql_among(header: str, values: Iterable[object]) -> str:
    """The condition that a column has one of some values, as both Polars and Spark read it.

    The two escape text differently, and a cell must never become code. So a value with a quote, a
    backslash or Spark's sign for a variable is matched with a wildcard in that place.
    """
    column = sql_name(header)
    exact, tests = [], []
    for value in values:
        if not isinstance(value, str):
            exact.append(str(value).lower())
        elif (pattern := re.sub(r"['\\$]", "_", value)) == value:
            exact.append(f"'{value}'")
        else:
            tests.append(f"{column} LIKE '{pattern}'")
    if exact:
        spelt = ", ".join(sorted(exact))
        tests.append(f"{column} = {spelt}" if len(exact) == 1 else f"{column} IN ({spelt})")
    return tests[0] if len(tests) == 1 else f"({' OR '.join(sorted(tests))})"
