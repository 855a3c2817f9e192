"""Checks of what a ranking method gives back, since the kernels check no bounds."""

from functools import partial

import numpy as np

from evenrank.arrays import Floats
from evenrank.errors import InputError
from evenrank.reputation.methods.base import (
    ItemSums,
    RankingFit,
    RankingMethod,
    ShardedRatings,
    WeighedShard,
)
from evenrank.shards import Shards


def checked_fit(method: RankingMethod, sharded: ShardedRatings, plain: ItemSums) -> RankingFit:
    """A method's fit, with each shard checked as it is used."""
    name = type(method).__name__
    fit = method.fit(sharded, plain)
    if not (isinstance(fit, RankingFit) and isinstance(fit.weighed, Shards)):
        raise InputError(f"{name}.fit must return er.RankingFit(sharded.shards.then(...)).")
    return fit._replace(weighed=fit.weighed.then(partial(_checked_shard, name)))


def _checked_shard(name: str, weighed: object) -> WeighedShard:
    if not isinstance(weighed, WeighedShard):
        raise InputError(
            f"{name} must turn each shard into an er.WeighedShard, not {type(weighed).__name__}."
        )
    shard = weighed.shard
    by_rater = partial(_numbers, name, size=len(shard.groups), each="rater")
    weights = by_rater("weights", weighed.weights)
    factors = weighed.factors
    if np.size(factors):
        factors = _numbers(name, "factors", factors, size=len(shard.items), each="rating")
    raw, evened = (
        weights if given is None else by_rater("reputations", given)
        for given in (weighed.raw_reputation, weighed.reputation)
    )
    return WeighedShard(shard, weights, factors, raw_reputation=raw, reputation=evened)


def _numbers(name: str, what: str, given: object, *, size: int, each: str) -> Floats:
    numbers = np.asarray(given)
    if numbers.shape != (size,):
        raise InputError(
            f"{name} gave {what} of shape {numbers.shape}, for a shard with {size:,} {each}s. "
            "Give one weight for each rater, and one factor for each rating."
        )
    if numbers.dtype.kind not in "biuf":
        raise InputError(f"{name} gave {what} of type {numbers.dtype}. Give real numbers.")
    for extreme in (numbers.min(initial=0), numbers.max(initial=0)):
        if not 0 <= extreme < np.inf:
            raise InputError(
                f"{name} gave {extreme} among its {what}. Give finite ones, 0 or more."
            )
    return np.ascontiguousarray(numbers, np.float64)
