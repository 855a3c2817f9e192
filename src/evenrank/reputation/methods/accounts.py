"""What an account's own ratings say about it: a reputation, and signs that it is unproven."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.compiled import kernel
from evenrank.reputation.rating_shard import RatingShard
from evenrank.reputation.spread import Spread
from evenrank.reputation.sums import ItemSums

_FEW_RATINGS = (2, 4, 8, 16, 32, 64)
_FEW_DAYS = 30
SIGNS = (
    "accounts with one rating",
    *(f"accounts with fewer than {count} ratings" for count in _FEW_RATINGS[1:]),
    f"accounts that were active for under {_FEW_DAYS} days",
    "accounts without full trust",
)
"""The signs of an unproven account, in the order of their bits."""
_SHORT_LIVED = len(_FEW_RATINGS)
_UNTRUSTED = _SHORT_LIVED + 1

_FEWEST_TO_JUDGE = 4  # Judged on fewer, everyone who complains would be far from the rest.
_LARGEST_ERROR = 9.0  # In variances.
_BENEFIT_OF_DOUBT = 5  # Ratings of typical error that every rater starts with.
_TOLERATED_ERROR = 1.5


class Consensus(NamedTuple):
    """What ratings are measured against: each item's Bayesian average, and the noise about it."""

    sums: Floats
    """The average's numerator and denominator, side by side so that they share a cache line."""
    bottom: float
    noise: float

    @classmethod
    def of(cls, plain: ItemSums, spread: Spread, bottom: float) -> "Consensus":
        """From the sums with every rating counting for its trust."""
        mean, worth = spread.prior
        sums = np.column_stack([plain.value + worth * mean, plain.weight + worth])
        return cls(sums, bottom, spread.noise)


def reputations(consensus: Consensus, shard: RatingShard) -> tuple[Floats, Floats]:
    """Each rater's reputation, and each rating's: its rater's, judged without that rating."""
    by_rater = np.ones(len(shard.groups))
    by_rating = np.ones(len(shard.items))
    _judge(shard.offsets, shard.items, shard.values, shard.admitted, consensus, by_rater, by_rating)
    if len(shard.accepted):
        by_rating[shard.accepted] = 1
    return by_rater, by_rating


def signs_of(shard: RatingShard) -> Ints:
    """For each rating, a bit for each of the `SIGNS` that it has. An accepted one has none."""
    signs = np.empty(len(shard.items), np.uint8)
    _mark(shard.offsets, shard.days, signs)
    if len(shard.trust):
        signs[shard.trust < 1] |= 1 << _UNTRUSTED
    if len(shard.accepted):
        signs[shard.accepted] = 0
    return signs


@kernel
def _judge(
    offsets: Ints,
    items: Ints,
    values: Floats,
    trust: Floats,
    consensus: Consensus,
    by_rater: Floats,
    by_rating: Floats,
) -> None:
    """min(1, 1.5/v), with v the mean squared distance from the other ratings, in variances."""
    sums = consensus.sums
    for rater in range(len(by_rater)):
        count = offsets[rater + 1] - offsets[rater]
        if count < _FEWEST_TO_JUDGE:
            continue
        rows = range(np.uint64(offsets[rater]), np.uint64(offsets[rater + 1]))
        total = float(_BENEFIT_OF_DOUBT)
        for at in rows:
            x = values[at] - consensus.bottom
            own = trust[at] if len(trust) else 1.0
            others = (sums[items[at], 0] - own * x) / (sums[items[at], 1] - own)
            by_rating[at] = min((x - others) ** 2 / consensus.noise, _LARGEST_ERROR)
            total += by_rating[at]
        tolerated = _TOLERATED_ERROR * (count + _BENEFIT_OF_DOUBT)
        by_rater[rater] = min(1.0, tolerated / total)
        for at in rows:
            by_rating[at] = min(1.0, (tolerated - _TOLERATED_ERROR) / (total - by_rating[at]))


@kernel
def _mark(offsets: Ints, days: Ints, signs: Ints) -> None:
    """The signs that an account's number of ratings and their dates show."""
    for rater in range(len(offsets) - 1):
        rows = range(np.uint64(offsets[rater]), np.uint64(offsets[rater + 1]))
        first = np.inf
        last = 0.0
        for at in rows:
            day = days[at] if len(days) else 0
            first = min(first, day)
            last = max(last, day)
        # Day 0 is no date, and an account with such a rating may be of any age.
        own = (first > 0 and last - first < _FEW_DAYS) << _SHORT_LIVED
        for sign, few in enumerate(_FEW_RATINGS):
            own |= (offsets[rater + 1] - offsets[rater] < few) << sign
        for at in rows:
            signs[at] = own
