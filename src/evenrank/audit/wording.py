"""Measurements as a non-programmer reads them. A missing one always reads "undefined"."""

from collections.abc import Callable, Sequence
from datetime import datetime

from evenrank.audit.verdicts import UNDEFINED

BASELINES = {
    "catalogue": "share of the catalogue",
    "candidates": "share of the candidates",
    "demand": "share of what users chose",
    "best-group": "share at the best group's rate",
    "stated": "stated share",
}
UNITS = {"user": "users", "request": "requests", "stretch": "stretches of the log"}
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
    return f"{ratio:.{3 if 0.0005 <= min(abs(ratio - 1), ratio) < 0.005 else 2}f}×"


def moment(start: datetime, period: str) -> str:
    """The start of a period, as exactly as its length calls for."""
    return start.strftime(_PERIODS.get(period, "%d %b %Y")).lstrip("0")


def latest(start: datetime, period: str) -> str:
    """The last period, which may have a thin one after it joined on."""
    return f"the latest {period} (from {moment(start, period)})"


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
