"""Measurements as a non-programmer reads them. A missing one always reads "undefined"."""

from collections.abc import Callable, Sequence
from datetime import datetime

from evenrank.audit.verdicts import HIGHER, LOWER, UNDEFINED

BASELINES = {
    "catalogue": "share of the catalogue",
    "candidates": "share of the candidates",
    "demand": "share of what users chose",
    "best-group": "share at the best group's rate",
    "stated": "stated share",
}
UNITS = {"user": "users", "request": "requests", "stretch": "stretches of the log"}
ACTIVITY = {
    "history": "the number of items in their history",
    "test": "the number of their hits in the test table",
    "lists": "the number of their lists",
}
THIRDS_OF_USERS = {
    "shortest": "the third of users with the shortest histories",
    "middle": "the third of users with middling histories",
    "longest": "the third of users with the longest histories",
}
ATTACKS = {
    "love-hate": "Fake accounts that praise one item and pan others",
    "hate-love": "Fake accounts that pan one item and praise others",
    "single-rating": "Fake accounts with a single rating",
    "one-group": "Fake accounts that all claim one small group",
    "consensus": "Fake accounts that first copy the crowd",
    "patient": "Fake accounts with a long, ordinary history",
    "copied": "Fake accounts that copy real raters",
    "burst": "Fake accounts that all rate within a month",
    "bribed": "Real raters who are bribed",
}
NOTICEABLE_SHIFT = 0.005
"""Shifts are written to two decimals, so closer ones read as the same."""
_PERIODS = {"hour": "%d %b %Y, %H:00", "month": "%B %Y", "year": "%Y"}


def _or_undefined(write: Callable[[float], str]) -> Callable[[float | None], str]:
    return lambda value: UNDEFINED if value is None else write(value).replace("-", "−")


@_or_undefined
def percent(share: float) -> str:
    """A share, with enough digits that a small one does not read as nothing."""
    if 0 < abs(share) < 0.00005:
        return "<0.01%"
    return f"{share:.{2 if 0 < abs(share) < 0.01 else 1}%}"


whole_percent = _or_undefined(lambda share: f"{100 * share:.3g}%")
points = _or_undefined(lambda change: f"{100 * change:+z.2f}")
signed = _or_undefined("{:+z.2f}".format)
signed_decimal = _or_undefined("{:+z.3f}".format)
decimal = _or_undefined("{:,.3f}".format)
count = _or_undefined("{:,.0f}".format)
p_value = _or_undefined(lambda p: "<0.001" if p < 0.001 else f"{p:.3f}")


@_or_undefined
def times(ratio: float) -> str:
    """A ratio, with enough digits that one near 1 or 0 does not read as exactly that."""
    if ratio >= 10:
        return f"{ratio:,.0f}×"
    return f"{ratio:.{3 if 0.0005 <= min(abs(ratio - 1), ratio) < 0.005 else 2}f}×"


@_or_undefined
def amount(number: float) -> str:
    """A mean of any size, such as clicks or money, to at least three digits."""
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:#.3g}" if number else "0"


signed_amount = _or_undefined(lambda number: "+" * (number > 0) + amount(number))

ARM_MEASURES = {
    "share": ("protected share of the slots", percent),
    "exposure": ("protected exposure", percent),
    "ndcg": ("accuracy", decimal),
    "clicks": ("clicks per list", amount),
    "value": ("{value} per list", amount),
}


def verdict(word: str | None) -> str:
    """A verdict of the tables, as every part of a report has it."""
    return f"clearly {word}" if word in (LOWER, HIGHER) else word or UNDEFINED


def whole_of(column: str, *, by_rate: bool = False) -> str:
    """What the figures in this column are parts of."""
    return "the slots" if column == "share" or by_rate else "the exposure"


def clearly(word: str, column: str, *, by_rate: bool = False) -> str:
    """What a group has, given its verdict in this column."""
    if column == "share" or by_rate:
        return f"a {verdict(word)} share of the slots"
    return f"{verdict(word)} exposure"


def day(date: str) -> str:
    """A date such as 2026-03-01, in words."""
    return moment(datetime.fromisoformat(date), "day")


def moment(time: datetime, period: str) -> str:
    """The start of a period, as exactly as its length calls for."""
    return time.strftime(_PERIODS.get(period, "%d %b %Y")).lstrip("0")


def start(time: datetime | None) -> str:
    """The start of a table's row, which has none if it is for the whole log."""
    return "the whole log" if time is None else moment(time, "hour" if time.hour else "day")


def latest(time: datetime, period: str) -> str:
    """The last period, which may have a thin one after it joined on."""
    return f"the latest {period} (from {moment(time, period)})"


def enumerated(phrases: Sequence[str], most: int = 3) -> str:
    """A few phrases, as in "a, b and 4 more"."""
    words = [*phrases[:most], *[f"{len(phrases) - most} more"] * (len(phrases) > most)]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def quoted(names: Sequence[str], most: int = 3) -> str:
    """A few names, in quotation marks."""
    return enumerated([f"“{name}”" for name in names], most)


def several(number: int, one: str, many: str) -> str:
    """The word that agrees with a number."""
    return one if number == 1 else many
