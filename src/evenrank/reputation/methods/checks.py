"""Checks of what a ranking method gives back, since the kernels check no bounds."""

from functools import partial

import numpy as np

from evenrank.arrays import Floats
from evenrank.errors import InputError, check_number
from evenrank.reputation.methods.base import Evened, RankingFit, RankingMethod, WeighedShard
from evenrank.reputation.rating_shard import RatingShard, ShardedRatings
from evenrank.reputation.sums import ItemSums
from evenrank.shards import Shards
from evenrank.tables.ratings.arranged import NO_FACTORS

_LARGEST_WEIGHT = 1e100  # Intervals need sums of squared weights.


def checked_fit(method: RankingMethod, sharded: ShardedRatings, plain: ItemSums) -> RankingFit:
    """A method's fit, with each shard checked as it is used."""
    name = type(method).__name__
    fit = method.fit(sharded, plain)
    if not (isinstance(fit, RankingFit) and isinstance(fit.weighed, Shards)):
        raise InputError(f"{name}.fit must return er.RankingFit(sharded.shards.then(...)).")
    check_number(f"The prior_ratings of {name}", fit.prior_ratings, 0, _LARGEST_WEIGHT)
    return fit._replace(weighed=fit.weighed.then(partial(_checked, name, len(fit.discounts))))


def _checked(name: str, discounts: int, weighed: object) -> WeighedShard:
    if not isinstance(weighed, WeighedShard):
        raise InputError(
            f"{name} must turn each shard into er.WeighedShard(shard, weights), "
            f"not {type(weighed).__name__}."
        )
    if not isinstance(weighed.shard, RatingShard):
        raise InputError(
            f"{name} gave er.WeighedShard a first argument of type {type(weighed.shard).__name__}. "
            "The shard comes first: er.WeighedShard(shard, weights)."
        )
    if len(weighed.discounts) != discounts:
        raise InputError(
            f"{name} gave a shard {len(weighed.discounts)} discounts, and its fit names "
            f"{discounts}. Give a tuple with an array for each name."
        )
    by_rater = partial(_numbers, name, size=len(weighed.shard.groups), each="rater")
    by_rating = partial(_numbers, name, size=len(weighed.shard.items), each="rating", most=1)
    reputation = weighed.reputation
    if (evened := weighed.evened) is not None:
        evened = Evened(
            by_rater("evened weights", evened.weights),
            by_rater("evened reputations", evened.reputation),
            by_rating("group factors", evened.factors, most=np.inf)
            if len(evened.factors)
            else NO_FACTORS,
        )
    return WeighedShard(
        weighed.shard,
        by_rater("weights", weighed.weights),
        tuple(by_rating("discounts", each) for each in weighed.discounts),
        reputation=None if reputation is None else by_rater("reputations", reputation),
        evened=evened,
    )


def _numbers(
    name: str, what: str, given: object, *, size: int, each: str, most: float = np.inf
) -> Floats:
    numbers = np.asarray(given)
    if numbers.shape != (size,):
        raise InputError(
            f"{name} gave {what} of shape {numbers.shape}, for a shard with {size:,} {each}s. "
            "Weights are by rater, and discounts by rating."
        )
    if numbers.dtype.kind not in "biuf":
        raise InputError(f"{name} gave {what} of type {numbers.dtype}. Give real numbers.")
    numbers = np.ascontiguousarray(numbers, np.float64)
    for extreme in (numbers.min(initial=0), numbers.max(initial=0)):
        check_number(f"Each of the {what} of {name}", float(extreme), 0, most)
        if extreme > _LARGEST_WEIGHT:
            raise InputError(
                f"{name} gave {what} of up to {extreme:g}, which would overflow. "
                f"Divide them by a constant, so that none is over {_LARGEST_WEIGHT:g}."
            )
    return numbers
