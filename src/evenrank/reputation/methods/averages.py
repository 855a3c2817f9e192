"""The two baselines, under which every rater counts the same."""

from dataclasses import dataclass

from evenrank.errors import check_number
from evenrank.reputation.methods.base import RankingFit, RankingMethod, equal_weights
from evenrank.reputation.rating_shard import ShardedRatings
from evenrank.reputation.spread import estimate_spread
from evenrank.reputation.sums import ItemSums


@dataclass(frozen=True)
class Mean(RankingMethod):
    """The plain mean of each item's ratings. It has no settings.

    Examples:
        >>> import polars as pl
        >>> import evenrank as er
        >>> ratings = pl.DataFrame({"item_id": ["a", "a", "b"], "rating": [5, 4, 5]})
        >>> er.rank(ratings, method=er.Mean()).items.select("item_id", "score").rows()
        [('b', 5.0), ('a', 4.5)]
    """

    name = "mean"

    def fit(self, sharded: ShardedRatings, plain: ItemSums) -> RankingFit:
        return RankingFit(sharded.shards.then(equal_weights))


@dataclass(frozen=True, kw_only=True)
class Bayes(RankingMethod):
    """The Bayesian average: (Σ ratings + m·overall mean) / (count + m).

    Attributes:
        prior_ratings: m. By default it is the variance within items over that between them, held
            between 1 and 25.

    Raises:
        InputError: If `prior_ratings` is negative.

    Examples:
        >>> import polars as pl
        >>> import evenrank as er
        >>> ratings = pl.DataFrame({"item_id": ["a", "b"], "rating": [5, 1]})
        >>> er.rank(ratings, method=er.Bayes(prior_ratings=1)).items["score"].to_list()
        [4.0, 2.0]
    """

    name = "bayes"
    prior_ratings: float | None = None

    def __post_init__(self) -> None:
        if self.prior_ratings is not None:
            check_number("prior_ratings", self.prior_ratings, 0)

    def fit(self, sharded: ShardedRatings, plain: ItemSums) -> RankingFit:
        worth = self.prior_ratings
        if worth is None:
            worth = estimate_spread(plain, sharded.dimensions.span).prior.worth
        return RankingFit(sharded.shards.then(equal_weights), prior_ratings=worth)
