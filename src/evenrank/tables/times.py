"""Timestamps of any usual spelling as seconds since 1970, in UTC."""

import numpy as np
import polars as pl

from evenrank.arrays import Floats
from evenrank.tables.table import Table

DAY = 86_400.0
_SPREADSHEET_DAY_OF_1970 = 25_569

_CLOCKS = ("", " %H:%M", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p")
_PLAIN_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%B %d %Y", "%d-%b-%y", "%d-%b-%Y")
_DATES_IN_DIGITS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_DOTTED = ("%d.%m.%y", "%d.%m.%Y")
_DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y")


def seconds(table: Table, column: str) -> Floats:
    """The column in seconds, with NaN wherever the value is missing."""
    cells = table.frame[column]
    if isinstance(cells.dtype, pl.Datetime | pl.Date):
        return (cells.dt.epoch("us") / 1e6).to_numpy()
    if cells.dtype.is_numeric() or table.text(cells).str.contains(r"^-?[\d]+([.,]\d+)?$").all():
        return _from_numbers(table, column)
    return _from_text(table, table.text(cells))


def complete_seconds(table: Table, column: str) -> Floats:
    """The column in seconds, where every row must have a value."""
    times = seconds(table, column)
    if len(absent := np.flatnonzero(~np.isfinite(times))):
        raise table.error(int(absent[0]), f"{column} is empty. Fill it in or remove the row.")
    return times


def _from_numbers(table: Table, column: str) -> Floats:
    numbers = table.numbers(column).astype(np.float64)
    known = numbers[~np.isnan(numbers)]
    typical = float(np.median(known[:: len(known) // 1_000 + 1])) if len(known) else 0.0
    for digits, spelling in _DATES_IN_DIGITS.items():
        if 1900 <= typical / 10 ** (digits - 4) < 2100:
            text = pl.Series(column, numbers, nan_to_null=True).cast(pl.Int64, strict=False)
            text = text.cast(pl.String)
            parsed = text.str.to_datetime(spelling, time_zone="UTC", strict=False)
            if 2 * parsed.count() > len(known):
                return _all_parsed(table, text, parsed.dt.epoch("us"))
    # As seconds these would all fall on one day of 1970; they are a spreadsheet's days.
    if 20_000 <= typical <= 80_000 and known.max() <= 80_000:
        return np.asarray((numbers - _SPREADSHEET_DAY_OF_1970) * DAY)
    # As seconds, 1e11 is past the year 5000: such a number counts thousandths, or finer.
    for _ in range(3):
        numbers = np.where(np.abs(numbers) > 1e11, numbers / 1000, numbers)
    return numbers


def _from_text(table: Table, text: pl.Series) -> Floats:
    tidy = (
        text.str.replace(r"(\d)[Tt](\d)", "$1 $2")
        .str.replace(r"\s*(UTC|GMT|Z|z)$", "")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
        .str.replace_all(r",?\s+", " ")
    )
    plain = _parse(tidy, _PLAIN_DATES[:1] + _DOTTED + _PLAIN_DATES[1:])
    rest = tidy.set(plain.is_not_null(), None)
    day_first, month_first = _parse(rest, _DAY_FIRST), _parse(rest, _MONTH_FIRST)
    both_fit = day_first.count() == month_first.count() == rest.count()
    if both_fit and len(rows := (day_first != month_first).arg_true()):
        raise table.error(
            rows[0],
            f"{text.name} {text[rows[0]]!r} could be day first or month first. "
            "Save dates as YYYY-MM-DD.",
        )
    return _all_parsed(
        table, text, plain.fill_null(max(day_first, month_first, key=pl.Series.count))
    )


def _all_parsed(table: Table, text: pl.Series, parsed: pl.Series) -> Floats:
    if len(rows := (parsed.is_null() & text.is_not_null()).arg_true()):
        raise table.error(
            rows[0],
            f"{text.name} {text[rows[0]]!r} is not a date in the spelling of the other rows. "
            "Save dates as YYYY-MM-DD or as seconds since 1970.",
        )
    return (parsed / 1e6).to_numpy()


def _parse(text: pl.Series, dates: tuple[str, ...]) -> pl.Series:
    """Microseconds by the first spelling that fits each cell, or null."""
    parsed = pl.Series(dtype=pl.Int64).clear(len(text))
    for date in dates:
        for clock in _CLOCKS:
            if not text.count():
                return parsed
            moments = text.str.to_datetime(date + clock, time_zone="UTC", strict=False)
            # %Y also takes "01" for a year, which would misread 01-02-2024.
            found = moments.dt.epoch("us").set((moments.dt.year() < 1000).fill_null(False), None)
            parsed = parsed.fill_null(found)
            text = text.set(found.is_not_null(), None)
    return parsed
