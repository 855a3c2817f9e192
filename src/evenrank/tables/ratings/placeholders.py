"""Signs that a number among the ratings stands for "not rated", where no scale was given."""

from collections import Counter

import polars as pl

from evenrank.arrays import Floats
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.tables.reading import Reading

_USUAL_TOP = 10
_FEWEST_STEPS = 5
_FAR = 3
"""A value is far from the rest where it is over this many times as large as any of them."""
_OUTNUMBERS = 2


def may_hold_placeholder(low: float, high: float) -> bool:
    """Whether ratings of this extent are worth counting."""
    return low <= 0 or high > _USUAL_TOP


def whole_counts(ratings: Floats) -> Counter[float]:
    """How many ratings there are of each whole number, with any others rounded away from 0."""
    counted = pl.Series("value", ratings).value_counts()
    value = pl.col("value").cast(pl.Float64)
    return Counter(dict(counted.group_by(value.abs().ceil() * value.sign()).sum().rows()))


def placeholder(counts: Counter[float]) -> float | None:
    """The value that looks like no rating, if any."""
    values = sorted(counts)
    if len(values) < 2:
        return None
    low, *_, high = values
    for end, rest in ((high, values[:-1]), (low, values[1:])):
        if abs(end) > max(_USUAL_TOP, _FAR * max(map(abs, rest))) and any(rest):
            return end
    if low < 0 <= values[1] and high >= _FAR * -low:  # A scale with a negative half has more of it.
        return low
    next_up = sum(counts[value] for value in values if 0 < value <= max(1, high / _USUAL_TOP))
    if low == 0 and high >= _FEWEST_STEPS and counts[0] >= _OUTNUMBERS * max(next_up, 1):
        return 0
    return None


def unrated_or_scale(
    value: float, counts: Counter[float], reading: Reading, source: str, row: int | None
) -> InputError:
    """The error that asks whether a value is a rating."""
    sign = "far outnumbers the next rating up" if value == 0 else "lies far from the other ratings"
    unrated = Option("unrated", int(value))
    if reading.unrated is not None:
        unrated = Option("missing", [*reading.missing, str(int(value))])
    return InputError(
        f"rating {value:g}, in {counts[value]:,} of {counts.total():,} rows, {sign}.",
        "If it means 'not rated', add {}. If it is a rating, add {}.",
        unrated,
        Option("scale", (int(min(counts)), int(max(counts)))),
        source=source,
        row=row,
        guesses=[unrated],
    )
