"""From a method's weights to each item's score, its interval, and the parts that explain it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, ratio
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.progress import announce
from evenrank.reputation.group_totals import GroupTotals, group_totals
from evenrank.reputation.methods.agreement import Agreement
from evenrank.reputation.methods.averages import Bayes, Mean
from evenrank.reputation.methods.base import RankingFit, RankingMethod, WeighedShard
from evenrank.reputation.methods.checks import checked_fit
from evenrank.reputation.methods.robust import Robust
from evenrank.reputation.rating_shard import Dimensions, RatingShard, ShardedRatings, product
from evenrank.reputation.spread import Prior, half_widths
from evenrank.reputation.sums import ItemSums, Loss, losses, weighted_sums
from evenrank.tables.ratings.arranged import NO_FACTORS

METHODS: dict[str, type[RankingMethod]] = {
    method.name: method for method in (Robust, Agreement, Mean, Bayes)
}

_FEWEST_RECENT = 10
_LEAST_WEIGHT = 1e-100  # Intervals need sums of squared weights.


class Scores(NamedTuple):
    """Results by item, in the ratings' own units, and by group."""

    score: Floats
    mean: Floats
    count: Ints  # type: ignore[assignment]
    low: Floats
    high: Floats
    discounted: Floats
    """The part of each item's ratings that did not count."""
    weighted_mean: Floats
    parts: dict[str, Floats]
    """What each stage added to the plain mean."""
    losses: dict[str, Loss]
    sums: ItemSums
    prior: Prior
    groups: GroupTotals
    fit: RankingFit


class _Totals(NamedTuple):
    """What the last pass adds up."""

    sums: ItemSums
    before_groups: ItemSums
    losses: tuple[Loss, ...]
    groups: GroupTotals
    weighed_raters: int
    """Those whose own weight is not 1."""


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
    plain, recent, admitted = _before_weighing(sharded)
    fit = checked_fit(method, sharded, admitted)
    of_site = ["trust"] * sharded.trusted + ["held"] * sharded.holding
    totals = fit.weighed.total(partial(_totals, dimensions, of_site))
    sums = totals.sums
    prior = _prior(admitted, fit)
    score = _shrunk(sums, prior)
    lost = dict(zip([*of_site, *fit.discounts], totals.losses, strict=True))

    means = {"recency": recent.mean} if sharded.decayed else {}
    means |= _means_after(recent, lost)
    last = [plain.mean, *means.values()][-1]
    if totals.weighed_raters:
        last = np.where(sums.weight > 0, totals.before_groups.mean, last)
        means["reputation"] = last
    if sharded.grouped:
        means["groups"] = np.where(sums.weight > 0, sums.mean, last)
    if prior.worth > 0 or not sums.weight.all():
        means["prior"] = score
    changes = np.diff([plain.mean, *means.values()], axis=0)

    def on_scale(x: Floats) -> Floats:
        return np.clip(dimensions.bottom + x, *dimensions.scale)

    half = half_widths(sums, totals.before_groups, dimensions.span, prior)
    if np.ptp(dimensions.scale) == 0:  # Nothing shows how far another rating could lie.
        half[:] = np.nan
    discounted = sum((loss.discounted for loss in lost.values()), np.zeros(dimensions.items))
    return Scores(
        score=on_scale(score),
        mean=dimensions.bottom + plain.mean,
        count=plain.weight.astype(np.int64),
        low=on_scale(score - half),
        high=on_scale(score + half),
        discounted=np.minimum(discounted / plain.weight, 1.0),
        weighted_mean=on_scale(ratio(sums.value, sums.weight)),
        parts=dict(zip(means, changes, strict=True)),
        losses=lost,
        sums=sums,
        prior=prior,
        groups=totals.groups,
        fit=fit,
    )


def compare_methods(
    sharded: ShardedRatings, methods: Sequence[RankingMethod]
) -> tuple[Floats, list[Floats]]:
    """The plain means and each method's scores, with none of the rest of a board."""
    plain, _, admitted = _before_weighing(sharded)
    bottom = sharded.dimensions.bottom
    scores = []
    for method in methods:
        fit = checked_fit(method, sharded, admitted)
        sums = fit.weighed.total(partial(_final_sums, sharded.dimensions))
        scores.append(bottom + _shrunk(sums, _prior(admitted, fit)))
    return bottom + plain.mean, scores


def _prior(admitted: ItemSums, fit: RankingFit) -> Prior:
    return Prior(admitted.value.sum() / admitted.weight.sum(), fit.prior_ratings)


def _shrunk(sums: ItemSums, prior: Prior) -> Floats:
    """Scores from the bottom of the scale. An item with no weight gets the overall mean."""
    if sums.weight.max() < _LEAST_WEIGHT:
        raise InputError(f"The method gave every rating a weight of 0, or under {_LEAST_WEIGHT:g}.")
    return ratio(sums.value + prior.worth * prior.mean, sums.weight + prior.worth, prior.mean)


def _before_weighing(sharded: ShardedRatings) -> tuple[ItemSums, ItemSums, ItemSums]:
    """The sums of the plain ratings; of those with their decay; and of those as admitted."""

    def sums_with(factor: str | None) -> ItemSums:
        return sharded.shards.total(partial(_sums_with, sharded.dimensions, factor))

    plain = sums_with(None)
    recent = sums_with("decay") if sharded.decayed else plain
    admitted = sums_with("admitted") if sharded.trusted or sharded.holding else plain
    if recent.weight.sum() < _FEWEST_RECENT < plain.weight.sum() / 100:
        raise InputError(
            f"The half-life leaves the weight of only {recent.weight.sum():.1f} ratings. "
            "Lengthen it, or check the newest timestamp, from which ages are counted."
        )
    if not admitted.weight.any() and sharded.holding:
        advice = "Accept some bursts, or leave out {}.", Option("hold_bursts")
        raise InputError("Every rating is held, or has no trust.", *advice)
    if not admitted.weight.any():
        raise InputError("Every rating's trust is 0 or empty.", "Check {}.", Option("trust"))
    return plain, recent, admitted


def _sums_with(dimensions: Dimensions, factor: str | None, shard: RatingShard) -> ItemSums:
    factors = NO_FACTORS if factor is None else getattr(shard, factor)
    return weighted_sums(dimensions, shard, np.ones(len(shard.groups)), factors)[0]


def _final_sums(dimensions: Dimensions, weighed: WeighedShard) -> ItemSums:
    return weighted_sums(dimensions, weighed.shard, weighed.final.weights, weighed.final_factors)[0]


def _totals(dimensions: Dimensions, of_site: Sequence[str], weighed: WeighedShard) -> _Totals:
    shard = weighed.shard
    discounts = [shard.trust if name == "trust" else shard.released for name in of_site]
    lost, left = losses(dimensions, shard, [*discounts, *weighed.discounts])
    factors = product(left, shard.decay)
    final = weighed.final
    sums, by_rater = weighted_sums(
        dimensions, shard, final.weights, product(factors, final.factors)
    )
    before_groups = sums
    if weighed.evened is not None:
        before_groups, _ = weighted_sums(dimensions, shard, weighed.weights, factors)
    groups = group_totals(dimensions.groups, weighed, by_rater)
    return _Totals(sums, before_groups, lost, groups, int((weighed.weights != 1).sum()))


def _means_after(sums: ItemSums, lost: Mapping[str, Loss]) -> dict[str, Floats]:
    """The means after each loss in turn; one that leaves no weight leaves the mean as it was."""
    weight = sums.weight
    value = sums.value
    mean = sums.mean
    means = {}
    for name, loss in lost.items():
        weight = weight - loss.weight
        value = value - loss.value
        mean = np.where(weight > 1e-9 * sums.weight, ratio(value, weight), mean)
        means[name] = mean
    return means
