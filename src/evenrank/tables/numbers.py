"""Numbers as exports spell them: with thousands marks or a currency, as stars or as thumbs."""

import re
from collections.abc import Callable

import polars as pl

from evenrank.errors import InputError

TRUE = ("true", "t", "yes", "y")
FALSE = ("false", "f", "no", "n")
RowError = Callable[[int, str], InputError]
"""Makes the error for a row and a problem."""

_THUMBS = {
    **dict.fromkeys((*TRUE, "up", "recommended"), "1"),
    **dict.fromkeys((*FALSE, "down", "not recommended"), "0"),
}
_CURRENCY = "[A-Z]{0,2}[$€£¥₹₩₽₺₪₫₱₴฿]"
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?:(,\d{3})+(\.\d\d?)?|(\.\d{3})+(,\d\d?)?)")
_STARS_IN_WORDS = (
    r"(?i)^(?:rated\s+)?(\d+(?:[.,]\d+)?)\s*(?:stars?|[★⭐])?\s*"
    r"(?:(?:/|out\s+of|of)\s*(\d+)(?:\.0)?\s*(?:stars?)?)?$"
)


def without_currency(price: str) -> str:
    """A price as a bare number. No price has three decimals, so `$1,250` is of thousands."""
    number, signs = re.subn(rf"\s*{_CURRENCY}\s*", "", price, count=1)
    if signs and (marks := _THOUSANDS.fullmatch(number)):
        number = number.replace("," if marks[1] else ".", "")
    return number.replace(",", ".") if signs else price


def prices_as_digits(text: pl.Series, error: RowError) -> pl.Series:
    """`without_currency` of each cell, where all are in one currency."""
    signs = text.str.extract(_CURRENCY, 0)
    if not signs.count():
        return text
    _check_one_unit(text, signs, "Give all the prices in one currency.", error)
    prices = text.filter(signs.is_not_null()).unique()
    return text.replace(prices, list(map(without_currency, prices)))


def stars_as_digits(text: pl.Series, error: RowError) -> pl.Series:
    """`4 out of 5 stars`, `4/5` and `★★★★☆` as 4, where all are out of one number."""
    if not text.str.contains(r"[^\d.,+-]").any():
        return text
    stars, out_of = text.str.extract_groups(_STARS_IN_WORDS).struct.unnest()
    is_drawn = text.str.contains(r"^[★⭐☆][★⭐☆½\s\x{FE0F}]*$").fill_null(False)
    drawn = text.str.count_matches("[★⭐]") + text.str.count_matches("½") / 2
    # Only empty stars show how many there could be.
    places = text.str.count_matches("[★⭐☆½]").cast(pl.String)
    out_of = places.zip_with(is_drawn & text.str.contains("☆").fill_null(False), out_of)
    _check_one_unit(text, out_of, "Give all the ratings on one scale.", error)
    return drawn.cast(pl.String).zip_with(is_drawn, stars.fill_null(text)).alias(text.name)


def _check_one_unit(text: pl.Series, units: pl.Series, advice: str, error: RowError) -> None:
    if units.drop_nulls().n_unique() > 1:
        first = units.is_not_null().arg_true()[0]
        row = (units != units[first]).arg_true()[0]
        raise error(row, f"{text.name} {text[row]!r} is unlike {text[first]!r}. {advice}")


def with_points(text: pl.Series, error: RowError, *, decimal_comma: bool) -> pl.Series:
    """Decimal points and no thousands marks, where the column shows which mark is which."""
    if not (decimal_comma or text.str.contains(r"[,\s]").any()):
        return text
    text = text.str.replace_all(r"\s(\d{3})", "$1")
    by_point, by_comma = (
        text.str.contains(rf"^[+-]?([1-9]\d{{0,2}}([{other}]\d{{3}})+|\d*)([{mark}]\d*)?([eE].*)?$")
        for mark, other in (".,", ",.")
    )
    points = (by_point & ~by_comma).any()
    commas = (by_comma & ~by_point).any()
    either = by_point & by_comma & text.str.contains("[,.]")
    # In a file of semicolons, a comma with no sign to the contrary is the decimal mark.
    unsure = either & ~(text.str.contains(",") & (decimal_comma and not points))
    if points == commas and unsure.any():
        row = unsure.arg_true()[0]
        raise error(
            row,
            f"{text.name} {text[row]!r} could be a decimal or a number of thousands. "
            "Save numbers without a thousands separator and with one kind of decimal mark.",
        )
    european = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    others = text.str.replace_all(",", "", literal=True).zip_with(by_point, text)
    return european.zip_with(by_comma & ~(either & points), others)


def thumbs_as_digits(text: pl.Series) -> pl.Series:
    """True and yes as 1, false and no as 0, unless the column holds other ratings too."""
    if not text.str.contains("^[A-Za-z]").any():
        return text
    digits = text.str.to_lowercase().replace_strict(_THUMBS, default=text)
    return text if digits.str.contains(r"^-?([2-9]|\d[\d.,]*[1-9]|1\d)").any() else digits
