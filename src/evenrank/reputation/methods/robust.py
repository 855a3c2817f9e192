"""The default method: a rating counts for less only on evidence about its account."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, ratio, sums_by
from evenrank.errors import check_number
from evenrank.reputation.group_totals import GroupTotals, group_totals
from evenrank.reputation.methods import quotas
from evenrank.reputation.methods.accounts import Consensus, reputations, signs_of
from evenrank.reputation.methods.base import (
    Evened,
    RankingFit,
    RankingMethod,
    WeighedShard,
    equal_weights,
)
from evenrank.reputation.rating_shard import Dimensions, RatingShard, ShardedRatings, product
from evenrank.reputation.spread import estimate_spread
from evenrank.reputation.sums import ItemSums, weighted_sums

_DISCOUNTS = {
    "reputation": "Their raters' other ratings often stand far from everyone else's.",
    "quotas": "Unproven accounts gave one rating far more often than they do on other items.",
}
_LARGEST_GROUP_FACTOR = 2.0  # Bounds what filling a group with new accounts can gain.
_PRIVATE_WEIGHT = 9.0  # With no more than this, an item's figures would reveal its raters' groups.
_PHASE_IN = 1 / 5  # Slow enough that an added rating outweighs the change in the others' factors.


@dataclass(frozen=True, kw_only=True)
class Robust(RankingMethod):
    """The Bayesian average, with a discount on evidence about accounts and never on dates alone.

    A rating counts fully, a first review too, except for these:

    - **Reputation.** Its rater's other ratings are usually far from everyone else's.
    - **Quotas.** It is one of a pile: accounts with few ratings, a short life or little trust gave
      the item that rating far more often than such accounts do on the rest of the site.

    A last factor gives every group the same weight per rating. It is phased in from an item's tenth
    rating, since the figures of a smaller item would reveal its raters' groups.

    Where most people review once, single-use accounts are the honest crowd: only `trust` or
    `hold_bursts` stops a bombing there.

    Attributes:
        prior_ratings: How many ratings the overall mean is worth; by default, as under `Bayes`.

    Raises:
        InputError: If `prior_ratings` is negative.

    Examples:
        Everyone here rates every item, but for 30 accounts that only give item 0 one star.

        >>> import polars as pl
        >>> import evenrank as er
        >>> rows = [(user, item, 4 + user % 2) for user in range(40) for item in range(10)]
        >>> rows += [(100 + user, 0, 1) for user in range(30)]
        >>> ratings = pl.DataFrame(rows, ["user_id", "item_id", "rating"], orient="row")
        >>> last = er.rank(ratings, method=er.Robust()).items.row(-1, named=True)
        >>> round(last["mean"], 1), round(last["score"], 1)
        (3.0, 4.2)
    """

    name = "robust"
    reads_dates = True
    prior_ratings: float | None = None

    def __post_init__(self) -> None:
        if self.prior_ratings is not None:
            check_number("prior_ratings", self.prior_ratings, 0)

    def fit(self, sharded: ShardedRatings, plain: ItemSums) -> RankingFit:
        dimensions = sharded.dimensions
        spread = estimate_spread(plain, dimensions.span)
        consensus = Consensus.of(plain, spread, dimensions.bottom)
        by_bin = sharded.shards.total(partial(quotas.count_bins, dimensions))
        layout = quotas.TallyLayout.of(plain.weight, by_bin)
        judged = sharded.shards.then(partial(_judge, dimensions, consensus)).cached()
        piles = quotas.fit_quotas(layout, judged.total(partial(_tally, layout)))
        weighed = judged.then(partial(_discount, piles))
        if sharded.grouped:
            by_item = weighed.total(partial(_by_item, dimensions))
            limits = np.maximum(by_item / _PRIVATE_WEIGHT, 1) ** _PHASE_IN
            totals, on_large = weighed.total(partial(_by_group, dimensions, limits))
            weighed = weighed.then(partial(_even_out, _group_factors(totals, on_large), limits))
        worth = spread.prior.worth if self.prior_ratings is None else self.prior_ratings
        return RankingFit(weighed, prior_ratings=worth, discounts=_DISCOUNTS, quotas=piles)


class _Judged(NamedTuple):
    """A shard, with all that is known of its ratings before the quotas."""

    shard: RatingShard
    of_raters: Floats
    reputation: Floats
    bins: Ints
    signs: Ints


def _judge(dimensions: Dimensions, consensus: Consensus, shard: RatingShard) -> _Judged:
    of_raters, reputation = reputations(consensus, shard)
    bins = quotas.bins_of(dimensions, shard.values)
    return _Judged(shard, of_raters, reputation, bins, signs_of(shard))


def _tally(layout: quotas.TallyLayout, judged: _Judged) -> Floats:
    shard = judged.shard
    weights = product(shard.admitted, shard.decay, judged.reputation)
    return quotas.tally_signs(layout, shard.items, judged.bins, judged.signs, weights)


def _discount(piles: quotas.Quotas, judged: _Judged) -> WeighedShard:
    kept = piles.discounts(judged.shard.items, judged.bins, judged.signs)
    weighed = equal_weights(judged.shard)
    return weighed._replace(discounts=(judged.reputation, kept), reputation=judged.of_raters)


def _by_item(dimensions: Dimensions, weighed: WeighedShard) -> Floats:
    return weighted_sums(dimensions, weighed.shard, weighed.weights, weighed.factors)[0].weight


def _by_group(
    dimensions: Dimensions, limits: Floats, weighed: WeighedShard
) -> tuple[GroupTotals, Floats]:
    """Each group's totals, and the part of its weight that takes the group factor."""
    shard = weighed.shard
    factors = weighed.factors
    by_rater = np.add.reduceat(factors, shard.offsets[:-1])
    on_large = np.add.reduceat(factors * (limits > 1)[shard.items], shard.offsets[:-1])
    totals = group_totals(dimensions.groups, weighed, by_rater)
    return totals, sums_by(shard.groups, on_large, dimensions.groups)


def _group_factors(totals: GroupTotals, on_large: Floats) -> Evened:
    """Factors that even out weight per rating, and mean reputation. Both totals stay."""
    per_rating = totals.weight.sum() / totals.decayed_ratings.sum()
    factors = 1 + ratio(per_rating * totals.decayed_ratings - totals.weight, on_large, 0.0)
    factors = np.clip(factors, 1 / _LARGEST_GROUP_FACTOR, _LARGEST_GROUP_FACTOR)
    if on_large.any():
        factors *= on_large.sum() / (factors * on_large).sum()
    mean_reputation = totals.reputation.sum() / totals.raters.sum()
    return Evened(factors, mean_reputation * ratio(totals.raters, totals.reputation, 1.0))


def _even_out(by_group: Evened, limits: Floats, weighed: WeighedShard) -> WeighedShard:
    shard = weighed.shard
    reputation = weighed.raw_reputation * by_group.reputation[shard.groups]
    limit = np.minimum(limits, _LARGEST_GROUP_FACTOR)[shard.items]
    factors = by_group.weights[shard.groups].repeat(shard.counts).clip(1 / limit, limit)
    return weighed._replace(evened=Evened(weighed.weights, reputation, factors))
