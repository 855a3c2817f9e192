"""What a rater's other ratings say: a reputation, and the kind of account that they show."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, sums_by
from evenrank.compiled import filling_kernel
from evenrank.reputation.methods.base import Prior
from evenrank.reputation.rating_shard import RatingShard

_BANDS = (2, 4, 10, 28, 82, 244)  # Numbers of ratings at which a new kind starts.
_FAR, _CLOSE = len(_BANDS) + 1, len(_BANDS) + 2
KINDS = len(_BANDS) + 3

_FEWEST_TO_JUDGE = 4  # Judged on fewer, everyone who complains would be far from the rest.
_LARGEST_ERROR = 9.0  # In variances.
_BENEFIT_OF_DOUBT = 5  # Ratings of typical error that every rater starts with.
_TOLERATED_ERROR = 1.5
_FAR_ERROR = 2.5
_TYPICAL_DISTANCE = 0.6  # In deviations, held to 1.
_CLOSE_DISTANCE = 0.42
_CHEAPEST = 0.05  # Of all ratings.
_LONGEST_HISTORY = 4_096  # The end of the histogram of raters' counts.


class Consensus(NamedTuple):
    """What raters are measured against."""

    sums: Floats
    """Σw and Σwx by item, for ratings x measured from `origin`."""
    origin: float
    noise: float
    prior: Prior
    usual_count: int
    """The raters with no more ratings than this wrote the cheapest twentieth of them all."""


class JudgedRaters(NamedTuple):
    """One shard's raters."""

    reputation: Floats
    weights: Floats
    kinds: Ints


def ratings_by_count(shard: RatingShard) -> Floats:
    """How many of a shard's ratings come from raters with each number of ratings."""
    counts = shard.counts
    return sums_by(np.minimum(counts, _LONGEST_HISTORY), counts, _LONGEST_HISTORY + 1)


def usual_count(by_count: Floats) -> int:
    """The `Consensus.usual_count` of all the shards' `ratings_by_count`."""
    return int(np.searchsorted(np.cumsum(by_count), _CHEAPEST * by_count.sum()))


def judge_raters(consensus: Consensus, shard: RatingShard) -> JudgedRaters:
    """Each rater's reputation, weight and kind."""
    size = len(shard.groups)
    raters = JudgedRaters(np.empty(size), np.empty(size), np.empty(size, np.uint8))
    _judge(shard, consensus, raters)
    return raters


@filling_kernel
def _judge(shard: RatingShard, consensus: Consensus, raters: JudgedRaters) -> None:
    """Measure each rating against its item's other ratings: their score, and their plain mean."""
    offsets, items, values, trust = shard.offsets, shard.items, shard.values, shard.trust
    sums, (mean, worth) = consensus.sums, consensus.prior
    per_deviation = 1 / np.sqrt(consensus.noise)
    for user in range(len(raters.kinds)):
        count = offsets[user + 1] - offsets[user]
        kind, error = 0, 1.0
        for band in _BANDS:
            kind += count >= band
        if count >= _FEWEST_TO_JUDGE:
            error, distance = float(_BENEFIT_OF_DOUBT), 2 * _TYPICAL_DISTANCE
            for at in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
                x, own = values[at] - consensus.origin, trust[at] if len(trust) else 1.0
                others, total = sums[items[at], 0] - own, sums[items[at], 1] - own * x
                off = (x - (total + worth * mean) / (others + worth)) * per_deviation
                error += min(off * off, _LARGEST_ERROR)
                apart = min(abs(x - total / others) * per_deviation, 1.0)
                distance += apart if others > 1e-9 else _TYPICAL_DISTANCE
            error /= count + _BENEFIT_OF_DOUBT
            if error > _FAR_ERROR:
                kind = _FAR
            elif distance < _CLOSE_DISTANCE * (count + 2):
                kind = _CLOSE
        reputation = min(1.0, _TOLERATED_ERROR / error)
        raters.reputation[user], raters.kinds[user] = reputation, kind
        raters.weights[user] = reputation * min(1.0, count / consensus.usual_count) ** 3
