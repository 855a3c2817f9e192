"""The default method: a rating counts fully, until one period or one kind of account piles up."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, ratio
from evenrank.errors import check_number
from evenrank.reputation.group_totals import GroupTotals, group_totals
from evenrank.reputation.methods.base import (
    Dimensions,
    ItemSums,
    Loss,
    RankingFit,
    RankingMethod,
    ShardedRatings,
    WeighedShard,
)
from evenrank.reputation.methods.quotas import (
    Judged,
    Quotas,
    discount,
    fit_quotas,
    tally_kinds,
    tally_rows,
)
from evenrank.reputation.methods.rater_kinds import (
    Consensus,
    judge_raters,
    ratings_by_count,
    usual_count,
)
from evenrank.reputation.rating_shard import RatingShard
from evenrank.reputation.review.bursts import Bursts, find_bursts, ratings_by_day
from evenrank.reputation.spread import estimate_spread
from evenrank.tables.ratings.checked import NO_FACTORS

_STAGES = ("bursts", "reputation", "quotas")
_LARGEST_GROUP_FACTOR = 2.0  # Bounds what filling a group with new accounts can gain.


@dataclass(frozen=True, kw_only=True)
class Robust(RankingMethod):
    """The Bayesian average, with a discount on ratings that pile up.

    A rating counts fully, whether or not its rater has others, except for these:

    - **Bursts.** Where ratings have dates: the extra ratings of a few weeks that lie at one end of
      the scale. A change of opinion that brings no extra ratings, or that lasts, is no burst.
    - **Reputation.** Raters who are usually far from everyone else and, on a site where nearly
      everyone rates much, the accounts with the fewest ratings.
    - **Quotas.** One kind of account that gives an item one rating far more often than its share
      of the item's other ratings explains.

    A last factor gives every group the same weight per rating.

    Attributes:
        prior_ratings: How many ratings the overall mean is worth; by default, estimated.
    """

    name = "robust"
    reads_dates = True
    prior_ratings: float | None = None

    def __post_init__(self) -> None:
        if self.prior_ratings is not None:
            check_number("prior_ratings", self.prior_ratings, 0)

    def fit(self, sharded: ShardedRatings, plain: ItemSums) -> RankingFit:
        dimensions = sharded.dimensions
        noise, prior = estimate_spread(plain, dimensions.span)
        by_count, *by_day = sharded.shards.total(partial(_survey, sharded.dated))
        dated = sharded.dated and by_day[0][1:].any()
        bursts = find_bursts(sharded, plain.weight, by_day[0]) if dated else None
        sums = np.column_stack([plain.weight, plain.value])
        consensus = Consensus(sums, dimensions.scale[0], noise, prior, usual_count(by_count))
        judged = sharded.shards.then(partial(_judge, dimensions, consensus, bursts)).cached()
        rows = tally_rows(plain.weight)
        quotas = fit_quotas(rows, judged.total(partial(tally_kinds, rows)))
        discounted = judged.then(partial(_discount, dimensions, quotas)).cached()
        lost, totals = discounted.total(_sums)
        if self.prior_ratings is not None:
            prior = prior._replace(worth=self.prior_ratings)
        losses = {name: Loss(*lost[:, place].T) for place, name in enumerate(_STAGES)}
        if bursts is None:
            del losses["bursts"]
        weighed = discounted.then(partial(_even_out, *_group_factors(totals)))
        return RankingFit(weighed, prior=prior, losses=losses, bursts=bursts)


class _Discounted(NamedTuple):
    weighed: WeighedShard
    lost: Floats
    groups: GroupTotals


def _survey(dated: bool, shard: RatingShard) -> tuple[Floats, ...]:
    by_count = ratings_by_count(shard)
    return (by_count, ratings_by_day(shard)) if dated else (by_count,)


def _judge(
    dimensions: Dimensions, consensus: Consensus, bursts: Bursts | None, shard: RatingShard
) -> Judged:
    bins = dimensions.bins(shard.values)
    in_bursts = NO_FACTORS if bursts is None else bursts.discounts(shard, bins)
    return Judged(shard, judge_raters(consensus, shard), bins, in_bursts)


def _discount(dimensions: Dimensions, quotas: Quotas, judged: Judged) -> _Discounted:
    shard, reputation = judged.shard, judged.raters.reputation
    kept, totals = np.empty(len(shard.items)), np.empty(len(reputation))
    lost = np.zeros((dimensions.items, len(_STAGES), len(Loss._fields)))
    discount(judged, quotas, dimensions.scale[0], kept, lost, totals)
    weighed = WeighedShard(shard, np.ones(len(reputation)), kept, reputation, reputation)
    return _Discounted(weighed, lost, group_totals(dimensions.groups, weighed, totals))


def _sums(discounted: _Discounted) -> tuple[Floats, GroupTotals]:
    return discounted.lost, discounted.groups


def _group_factors(totals: GroupTotals) -> tuple[Floats, Floats]:
    """Factors that even out mean reputation, and weight per rating. Both totals stay."""
    mean_reputation = totals.reputation.sum() / totals.raters.sum()
    per_rating = totals.weight.sum() / totals.decayed_ratings.sum()
    wanted = per_rating * ratio(totals.decayed_ratings, totals.weight, 1.0)
    factors = np.clip(wanted, 1 / _LARGEST_GROUP_FACTOR, _LARGEST_GROUP_FACTOR)
    factors *= totals.weight.sum() / (factors * totals.weight).sum()
    return mean_reputation * ratio(totals.raters, totals.reputation, 1.0), factors


def _even_out(for_reputation: Floats, for_weight: Floats, discounted: _Discounted) -> WeighedShard:
    weighed = discounted.weighed
    groups = weighed.shard.groups
    return weighed._replace(
        reputation=weighed.reputation * for_reputation[groups], weights=for_weight[groups]
    )
