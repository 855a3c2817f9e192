"""Timestamps of any usual spelling as seconds since 1970, in UTC."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.long_columns import mapped
from evenrank.tables.keys.numbering import Numbered, number
from evenrank.tables.table import Table

DAY = 86_400.0
_SPREADSHEET_DAY_OF_1970 = 25_569
_SAMPLE = 1_000

_UNAMBIGUOUS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%Y.%m.%d", "%Y%m%d"),
    *("%d %b %Y", "%b %d %Y", "%d-%b-%Y", "%d-%b-%y", "%Y-%m", "%b %Y"),
)
_DAY_FIRST = ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d %m %Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m %d %Y")
_SHAPES = {"%Y": r"\d{4}", "%b": "[A-Za-z]+"}
_IMPLIED = {
    "%m": ("%-?[mbBhjFDUWVcx+]", " 01"),
    "%d": ("%-?[dejFDUWVcx+]", " 01"),
    "%M": ("^(?!.*%-?[HI])|%-?M", " 00"),
}
"""For a part that a spelling may leave out: what shows that it is not needed, and its value."""
_DATES_IN_DIGITS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_MAYBE_DATES = (
    r"^(\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])|\d{3,4}20\d\d|20\d\d[0-3]?(\d[1-9]|[1-9]0))$"
)
"""Numbers such as 240131, 1312024, 202452 and 2024366, which as seconds would fall in 1970."""
_CLOCK = (
    r"(?i)(?:T|(?-u:\b))(?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-9][0-9](?:[.,][0-9]+)?)?"
    r"(?:\s*[ap]\.?m(?-u:\b)\.?)?"
)
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?$"
_ZONE = r"\s*(?:UTC|GMT|Z)?\s*(?:([+-])(\d\d?):?(\d\d)?\b)?"
_LONG_MONTH = r"(?i)\b([a-z]{3})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)\b"
_NOISE = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?|\(.*\)$|\[.*\]$|\b(at|UTC|GMT)\b"


def seconds(table: Table, column: str) -> Floats:
    """The column in seconds, with NaN wherever the value is missing."""
    cells = table.frame[column]
    spelling = table.reading.time_format
    if isinstance(cells.dtype, pl.Datetime | pl.Date):
        return mapped(len(cells), float, lambda at: cells[at].dt.epoch("us").to_numpy() / 1e6)
    if spelling:
        return _by_format(table, cells, spelling)
    return (
        _from_numbers(table, column) if _holds_numbers(table, cells) else _from_text(table, cells)
    )


def _by_format(table: Table, cells: pl.Series, spelling: str) -> Floats:
    """One format serves all of a job's tables, so ISO dates are read beside it."""
    if not cells.dtype.is_numeric() and not spelling.startswith("%Y-%d"):
        text = table.text(cells)
        if (is_iso := text.str.contains(_ISO).fill_null(False)).any():
            in_iso = _from_text(replace(table, time_sample=None), text.set(~is_iso, None))
            others = text.set(is_iso, None)
            rest = replace(table, frame=table.frame.with_columns(others))
            return np.where(is_iso, in_iso, _by_format(rest, others, spelling))
    if spelling == "%s":
        return table.numbers(cells.name).astype(np.float64)
    text = table.text(cells).str.replace(r"^(\d+)\.0$", "$1")
    return _in_seconds(table, text, _parse(text, spelling))


def complete_seconds(table: Table, column: str) -> Floats:
    """The column in seconds, where every row must have a value."""
    times = seconds(table, column)
    if not np.isfinite(times.sum()):
        row = int(np.argmin(np.isfinite(times)))
        raise table.error(row, f"{column} is empty. Fill it in or remove the row.")
    return times


def spelling_sample(table: Table, column: str) -> pl.Series:
    """Cells that show how a part of a table spells its times, for `Table.time_sample`."""
    cells = table.frame[column]
    if cells.dtype.is_temporal() or _holds_numbers(table, cells):
        return _spread(cells).head(10)
    return cells[_numbered_days(table, cells).first_rows]


def _spread(cells: pl.Series) -> pl.Series:
    known = cells.drop_nulls()
    return known.gather_every(len(known) // _SAMPLE + 1)


def _holds_numbers(table: Table, cells: pl.Series) -> bool:
    if cells.dtype.is_numeric():
        return True
    return table.text(_spread(cells)).str.contains(r"^-?\d+([.,]\d+)?$").all()


def _unclear(
    table: Table, row: int, column: str, problem: str, example: str, *, guess: bool = False
) -> InputError:
    value = table.text(table.frame[column][int(row) : int(row) + 1]).item()
    advice = "Give the spelling, as in {}, or save dates as YYYY-MM-DD."
    return table.error(
        row, f"{column} {value!r} {problem}.", advice, Option("time_format", example), guess=guess
    )


def _from_numbers(table: Table, column: str) -> Floats:
    numbers = table.numbers(column).astype(np.float64, copy=False)
    given = pl.Series(column, numbers, nan_to_null=True)
    sample = _spread(given) if table.time_sample is None else table.time_sample
    known = sample.cast(pl.Float64, strict=False).drop_nulls()
    typical = float(np.median(known.to_numpy())) if len(known) else 0.0
    digits = known.cast(pl.Int64, strict=False).cast(pl.String)
    unclear = len(known) and digits.str.contains(_MAYBE_DATES).all()
    for length, spelling in _DATES_IN_DIGITS.items():
        if 1900 <= typical / 10 ** (length - 4) < 2100:
            dates = _parse(digits, spelling).count()
            if dates == len(known) or (2 * dates > len(known) and not unclear):
                text = given.cast(pl.Int64, strict=False).cast(pl.String)
                return _in_seconds(table, text, _parse(text, spelling))
    if unclear:
        problem = "may be a date in digits. Seconds since 1970 have the spelling %s"
        raise _unclear(table, int(given.is_null().arg_min() or 0), column, problem, "%y%m%d")
    # As seconds these would all fall on one day of 1970; they are a spreadsheet's days.
    if 20_000 <= typical <= 80_000 and not (numbers > 80_000).any():
        return np.asarray((numbers - _SPREADSHEET_DAY_OF_1970) * DAY)
    # As seconds, 1e11 is past the year 5000: such a number counts thousandths, or finer.
    for _ in range(3):
        if not (fine := (numbers > 1e11) | (numbers < -1e11)).any():
            break
        numbers = np.where(fine, numbers / 1000, numbers)
    return numbers


def _numbered_days(table: Table, cells: pl.Series) -> Numbered:
    """The cells numbered by their text apart from the clock.

    Millions of moments fall on a few thousand days, and only those need their spelling found.
    """

    def keys_of(part: slice) -> Ints:
        return column_keys(table.text(cells[part]).str.replace(_CLOCK, ":"))

    return number(mapped(len(cells), np.int64, keys_of))


def _clocks(text: pl.Series) -> Ints:
    """Each cell's time of day in microseconds; 0 where it has none."""
    clocks = text.str.extract(_CLOCK, 0)
    distinct = number(column_keys(clocks))
    clock = clocks[distinct.first_rows]
    figures = clock.str.extract("[0-9][0-9:.,]+", 0)
    hour, minute, second = figures.str.splitn(":", 3).struct.unnest()
    hour = hour.cast(pl.Int64)
    if (twelve_hours := clock.str.contains("[Mm]")).any():
        hour = (hour % 12 + 12 * clock.str.contains("[Pp]").cast(pl.Int64)).zip_with(
            twelve_hours, hour
        )
    second = second.str.replace(",", ".", literal=True).str.head(len("59.999999")).cast(pl.Float64)
    whole_minutes = 60 * hour + minute.cast(pl.Int64)
    microseconds = (second.fill_null(0) * 1e6).round().cast(pl.Int64)
    return (60_000_000 * whole_minutes + microseconds).fill_null(0).to_numpy()[distinct.codes]


def _offsets(text: pl.Series) -> Ints:
    """The offset of each cell's zone from UTC, in microseconds."""
    sign, hours, minutes = text.str.extract_groups(_CLOCK + _ZONE).struct.unnest()
    size = 60_000_000 * (60 * hours.cast(pl.Int64) + minutes.cast(pl.Int64).fill_null(0))
    return size.zip_with(sign == "+", -size).fill_null(0).to_numpy()


def _bare_dates(text: pl.Series) -> pl.Series:
    """Each cell without its clock, zone and weekday, and with its month's name cut short."""
    text = text.str.replace(_CLOCK + _ZONE, " ")
    if text.str.contains("[A-Za-z(]").any():
        text = text.str.replace_all(_NOISE, "").str.replace(r"(\d)(?:st|nd|rd|th)\b", "$1")
        text = text.str.replace(_LONG_MONTH, "$1").str.replace(r"([a-z])\.", "$1")
    return text.str.replace_all(r"[,\s]{2,}|,", " ").str.strip_chars()


def _from_text(table: Table, cells: pl.Series) -> Floats:
    days = _numbered_days(table, cells)
    rows = days.first_rows
    text = table.text(cells[rows])
    dates = _bare_dates(text)
    if table.time_sample is not None:
        dates = dates.append(_bare_dates(table.text(table.time_sample)))
    parsed = _parse_any(dates, _UNAMBIGUOUS)
    rest = dates.set(parsed.is_not_null(), None)
    day_first = _parse_any(rest, _DAY_FIRST)
    month_first = _parse_any(rest, _MONTH_FIRST)
    if day_first.count() == month_first.count() == rest.count():
        unsure = (day_first != month_first).fill_null(False).to_numpy()[: len(rows)]
        if unsure.any():
            row = int(rows[unsure].min())
            problem = "could be day first or month first"
            raise _unclear(
                table, row, cells.name, problem, _as_day_first(str(cells[row])), guess=True
            )
    parsed = parsed.fill_null(max(day_first, month_first, key=pl.Series.count))[: len(rows)]
    if (unread := parsed.is_null() & text.is_not_null()).any():
        raise _not_dates(table, table.text(cells), unread.to_numpy()[days.codes])
    midnights = parsed.to_numpy() - _offsets(text)

    def moments(part: slice) -> Floats:
        return np.asarray(
            (midnights.take(days.codes[part]) + _clocks(cells[part].cast(pl.String))) / 1e6
        )

    return mapped(len(cells), float, moments)


def _as_day_first(cell: str) -> str:
    """The format that would read this cell with its day first."""
    codes = iter(["%d", "%m", "%Y" if re.search(r"\d{4}", cell) else "%y"])
    cell = re.sub(r"\d+", lambda _: next(codes), cell.strip(), count=3)
    hour = "%I" if re.search("[AP]M", cell) else "%H"
    cell = re.sub(r"\d+:\d+:\d+(\.\d+)?", f"{hour}:%M:%S%.f", cell)
    return re.sub("[AP]M", "%p", re.sub(r"\d+:\d+", f"{hour}:%M", cell, count=1))


def _not_dates(table: Table, text: pl.Series, unread: Flags) -> InputError:
    """A few cells are strays, such as `Edited March 3`. Many show another spelling."""
    row = int(unread.argmax())
    spelling = table.reading.time_format
    if 2 * unread.sum() < text.count():
        problem = f"{text.name} {text[row]!r} is not a date spelt as the others are."
        return table.stray_texts(row, problem, text.filter(unread), guess=True)
    if spelling:
        problem = f"{text.name} {text[row]!r} is not a date spelt {spelling}."
        return table.error(row, problem, "Correct it or {}.", Option("time_format"))
    problem = "is not a date in a known spelling, or in that of the other rows"
    return _unclear(table, row, text.name, problem, "%d/%m/%Y %H:%M")


def _in_seconds(table: Table, text: pl.Series, parsed: pl.Series) -> Floats:
    if (unread := parsed.is_null() & text.is_not_null()).any():
        raise _not_dates(table, text, unread.to_numpy())
    return (parsed / 1e6).to_numpy()


def _parse_any(dates: pl.Series, spellings: tuple[str, ...]) -> pl.Series:
    """Microseconds by the first spelling that fits each date, or null."""
    parsed = pl.Series(dtype=pl.Int64).clear(len(dates))
    for spelling in spellings:
        # The digits are counted, since %Y would take the 01 of 01-02-2024 for a year.
        shape = re.sub("%.", lambda code: _SHAPES.get(code[0], r"\d\d?"), re.escape(spelling))
        if parsed.count() < dates.count() and (fits := dates.str.contains(f"^{shape}$")).any():
            parsed = parsed.fill_null(_parse(dates.set(~fits.fill_null(False), None), spelling))
    return parsed


def _parse(text: pl.Series, spelling: str) -> pl.Series:
    """Microseconds, or null. A month or a day that the spelling leaves out is the first."""
    # Python's %f follows a point and its %z takes any offset; Polars spells those otherwise.
    spelling = spelling.replace(".%f", "%.f").replace("%z", "%#z")
    for code, (present, first) in _IMPLIED.items():
        if not re.search(present, spelling):
            text += first
            spelling += f" {code}"
    try:
        moments = text.str.to_datetime(spelling, time_unit="us", time_zone="UTC", strict=False)
    except pl.exceptions.PolarsError as error:
        reason = str(error).split("\n")[0]
        raise InputError(f"{reason}.", "Check {}.", Option("time_format")) from None
    return moments.dt.epoch("us").set((moments.dt.year() < 1000).fill_null(False), None)
