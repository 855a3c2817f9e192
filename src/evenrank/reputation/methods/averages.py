"""The two baselines, under which every rater counts the same."""

from dataclasses import dataclass

from evenrank.errors import check_number
from evenrank.reputation.methods.base import (
    ItemSums,
    RankingFit,
    RankingMethod,
    ShardedRatings,
    WeighedShard,
)
from evenrank.reputation.spread import estimate_spread


@dataclass(frozen=True)
class Mean(RankingMethod):
    """The plain mean of each item's ratings."""

    name = "mean"

    def fit(self, sharded: ShardedRatings, plain: ItemSums) -> RankingFit:
        return RankingFit(sharded.shards.then(WeighedShard.equally), equal=True)


@dataclass(frozen=True, kw_only=True)
class Bayes(RankingMethod):
    """The Bayesian average: (Σ ratings + m·overall mean) / (count + m).

    Attributes:
        prior_ratings: m. By default it is estimated from the data.
    """

    name = "bayes"
    prior_ratings: float | None = None

    def __post_init__(self) -> None:
        if self.prior_ratings is not None:
            check_number("prior_ratings", self.prior_ratings, 0)

    def fit(self, sharded: ShardedRatings, plain: ItemSums) -> RankingFit:
        prior = estimate_spread(plain, sharded.dimensions.span, self.prior_ratings).prior
        return RankingFit(sharded.shards.then(WeighedShard.equally), prior=prior, equal=True)
