"""From a method's weights to each item's score, its interval, and the parts that explain it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints, ratio, sums_by
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.progress import announce
from evenrank.reputation.group_totals import GroupTotals, item_and_group_totals
from evenrank.reputation.methods.agreement import Agreement
from evenrank.reputation.methods.averages import Bayes, Mean
from evenrank.reputation.methods.base import (
    Dimensions,
    ItemSums,
    Loss,
    Prior,
    RankingMethod,
    ShardedRatings,
    WeighedShard,
)
from evenrank.reputation.methods.checks import checked_fit
from evenrank.reputation.methods.robust import Robust
from evenrank.reputation.rating_shard import RatingShard
from evenrank.reputation.review.bursts import Bursts
from evenrank.reputation.spread import estimate_spread, half_widths
from evenrank.shards import Shards
from evenrank.tables.ratings.checked import NO_FACTORS

METHODS: dict[str, type[RankingMethod]] = {
    method.name: method for method in (Robust, Agreement, Mean, Bayes)
}

_FEWEST_RECENT = 10


class Scores(NamedTuple):
    """Results by item, in the ratings' own units, and by group."""

    score: Floats
    mean: Floats
    count: Ints  # type: ignore[assignment]
    low: Floats
    high: Floats
    discounted: Floats
    """The part of each item's ratings that did not count."""
    parts: dict[str, Floats]
    """What each stage added to the plain mean."""
    losses: dict[str, Loss]
    bursts: Bursts | None
    groups: GroupTotals
    weighed: Shards[WeighedShard]


def checked_method(method: object) -> RankingMethod:
    """The method to use; `Robust` by default."""
    if method is None:
        return Robust()
    if not isinstance(method, RankingMethod):
        raise InputError(f"method must be such as er.Robust() or er.Agreement(), not {method!r}.")
    return method


def score_items(sharded: ShardedRatings, method: RankingMethod) -> Scores:
    """Run a method over all the shards."""
    announce("Weighing raters")
    dimensions = sharded.dimensions
    plain, recent, trusted, losses = _before_weighing(sharded)
    fit = checked_fit(method, sharded, trusted)
    by_item, groups = fit.weighed.total(partial(item_and_group_totals, dimensions))
    sums, prior = ItemSums(*by_item.T), fit.prior
    score = _shrunk(sums, prior)

    losses |= fit.losses
    stages = {"recency": recent.mean, **_means_after(recent, losses)}
    for name, weighed in fit.steps.items():
        stages[name] = dimensions.sums(weighed).mean
    last = next(reversed(stages.values()))
    stages |= {"groups": np.where(sums.weight > 0, sums.mean, last), "prior": score}
    changes = np.diff([plain.mean, *stages.values()], axis=0)
    pulled = prior.worth > 0 or not sums.weight.all()
    applies = {"recency": sharded.decayed, "groups": sharded.grouped, "prior": pulled}
    parts = {
        name: change
        for name, change in zip(stages, changes, strict=True)
        if applies.get(name, True)
    }
    half = half_widths(sums, estimate_spread(sums, dimensions.span).noise, prior)
    bottom, top = dimensions.scale
    score, low, high = (
        np.clip(bottom + x, bottom, top) for x in (score, score - half, score + half)
    )
    lost = sum((loss.discounted for loss in losses.values()), np.zeros(dimensions.items))
    return Scores(
        score=score,
        mean=bottom + plain.mean,
        count=plain.weight.astype(np.int64),
        low=low,
        high=high,
        discounted=np.minimum(lost / plain.weight, 1.0),
        parts=parts,
        losses=losses,
        bursts=fit.bursts,
        groups=groups,
        weighed=fit.weighed,
    )


def compare_methods(
    sharded: ShardedRatings, methods: Sequence[RankingMethod]
) -> tuple[Floats, list[Floats]]:
    """The plain means and each method's scores, with none of the rest of a board."""
    plain, _, trusted, _ = _before_weighing(sharded)
    bottom, scores = sharded.dimensions.scale[0], []
    for method in methods:
        fit = checked_fit(method, sharded, trusted)
        known = fit.equal and not sharded.decayed
        sums = trusted if known else sharded.dimensions.sums(fit.weighed)
        scores.append(bottom + _shrunk(sums, fit.prior))
    return bottom + plain.mean, scores


def _shrunk(sums: ItemSums, prior: Prior) -> Floats:
    """Scores from the bottom of the scale. An item with no weight gets the overall mean."""
    if not sums.weight.any():
        raise InputError("The method gave every rating a weight of 0.")
    overall = sums.value.sum() / sums.weight.sum()
    return ratio(sums.value + prior.worth * prior.mean, sums.weight + prior.worth, overall)


def _before_weighing(
    sharded: ShardedRatings,
) -> tuple[ItemSums, ItemSums, ItemSums, dict[str, Loss]]:
    """The sums of the plain ratings, with their decay and with their trust; what trust takes."""
    shards, dimensions, losses = sharded.shards, sharded.dimensions, {}
    plain = recent = trusted = dimensions.sums(shards.then(partial(_without, ["trust", "decay"])))
    if sharded.decayed:
        recent = dimensions.sums(shards.then(partial(_without, ["trust"])))
    if sharded.trusted:
        trusted = dimensions.sums(shards.then(partial(_without, ["decay"])))
        losses["trust"] = Loss(*shards.total(partial(_lost_to_trust, dimensions)))
    if recent.weight.sum() < _FEWEST_RECENT < plain.weight.sum() / 100:
        raise InputError(
            f"The half-life leaves the weight of only {recent.weight.sum():.1f} ratings. "
            "Lengthen it, or check the newest timestamp, from which ages are counted."
        )
    if not trusted.weight.any():
        raise InputError("Every rating's trust is 0 or empty.", "Check {}.", Option("trust"))
    return plain, recent, trusted, losses


def _without(factors: Sequence[str], shard: RatingShard) -> WeighedShard:
    return WeighedShard.equally(shard._replace(**dict.fromkeys(factors, NO_FACTORS)))


def _lost_to_trust(dimensions: Dimensions, shard: RatingShard) -> Floats:
    rows = np.flatnonzero(shard.trust < 1)
    lost = 1 - shard.trust[rows]
    weight = lost * shard.decay[rows] if len(shard.decay) else lost
    value = weight * (shard.values[rows].astype(np.float64) - dimensions.scale[0])
    fields = np.ones(len(rows)), lost, weight, value
    return np.stack([sums_by(shard.items[rows], each, dimensions.items) for each in fields])


def _means_after(sums: ItemSums, losses: Mapping[str, Loss]) -> dict[str, Floats]:
    """The means after each loss in turn; one that leaves no weight leaves the mean as it was."""
    weight, value, mean, means = sums.weight, sums.value, sums.mean, {}
    for name, loss in losses.items():
        weight, value = weight - loss.weight, value - loss.value
        means[name] = mean = np.where(weight > 1e-9 * sums.weight, ratio(value, weight), mean)
    return means


def rater_columns(dimensions: Dimensions, weighed: WeighedShard) -> dict[str, Floats | Ints]:
    """One shard's rows of a board's `raters`, less the ids."""
    weights = weighed.weights
    if len(weighed.factors) or len(weighed.shard.trust):
        weights = dimensions.item_and_rater_sums(weighed)[1] / weighed.shard.decayed_counts
    return {
        "reputation": np.asarray(weighed.reputation),
        "raw_reputation": np.asarray(weighed.raw_reputation),
        "weight": weights,
        "count": weighed.shard.counts,
    }


def rater_table(dimensions: Dimensions, scores: Scores) -> pl.DataFrame:
    """Every shard's `rater_columns`, brought to this machine."""
    parts = scores.weighed.then(partial(rater_columns, dimensions))
    return pl.concat(map(pl.DataFrame, parts), rechunk=True)
