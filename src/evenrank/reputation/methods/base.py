"""What a ranking method is, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from evenrank.arrays import Floats
from evenrank.options import Settings
from evenrank.reputation.methods.quotas import Quotas
from evenrank.reputation.rating_shard import RatingShard, ShardedRatings, product
from evenrank.reputation.sums import ItemSums
from evenrank.shards import Shards
from evenrank.tables.ratings.arranged import NO_FACTORS


class Evened(NamedTuple):
    """Raters' weights and reputations once their groups are evened out."""

    weights: Floats
    reputation: Floats
    factors: Floats = NO_FACTORS
    """A group factor for each rating, where it differs between a rater's ratings."""


class WeighedShard(NamedTuple):
    """What a `RankingMethod` makes of one shard of raters.

    Attributes:
        shard: The shard that the method was given. It has `user_ids`, `counts` and `groups` by
            rater, and `items`, `values` and `days` by rating, in order of rater.
        weights: A number from 0 to 1e100 for each rater.
        discounts: For each of the fit's `discounts`, a factor from 0 to 1 for each rating.
        reputation: What `Board.raters` reports for each rater; by default, the weight.
        evened: The weights and reputations with the groups evened out, if the method does that.

    Examples:
        >>> import polars as pl
        >>> import evenrank as er
        >>> class Staff(er.RankingMethod):
        ...     def fit(self, sharded, plain):
        ...         return er.RankingFit(sharded.shards.then(self.weigh))
        ...
        ...     def weigh(self, shard):
        ...         return er.WeighedShard(shard, weights=shard.user_ids != "staff")
        >>> ratings = pl.DataFrame({"user_id": ["staff", "u1"], "item_id": 1, "rating": [5, 2]})
        >>> er.rank(ratings, method=Staff()).items["score"].to_list()
        [2.0]
    """

    shard: RatingShard
    weights: Floats
    discounts: tuple[Floats, ...] = ()
    reputation: Floats | None = None
    evened: Evened | None = None

    @property
    def raw_reputation(self) -> Floats:
        """Each rater's reputation before the groups are evened out."""
        return self.weights if self.reputation is None else self.reputation

    @property
    def factors(self) -> Floats:
        """What multiplies its rater's weight, for each rating; empty where all are 1."""
        return product(self.shard.admitted, self.shard.decay, *self.discounts)

    @property
    def final(self) -> Evened:
        """The weights that the scores use, and the reputations that go with them."""
        return self.evened or Evened(self.weights, self.raw_reputation)

    @property
    def final_factors(self) -> Floats:
        """The `factors` that the scores use, with the group factor."""
        return product(self.factors, self.final.factors)


def equal_weights(shard: RatingShard) -> WeighedShard:
    """Every rater counts for one."""
    return WeighedShard(shard, np.ones(len(shard.groups)))


class RankingFit(NamedTuple):
    """What a `RankingMethod` makes of all the ratings.

    Attributes:
        weighed: Shards that each hold a `WeighedShard`, from `sharded.shards.then(...)`.
        prior_ratings: Scores are pulled towards the site's mean as if by so many more ratings.
        discounts: The name of each discount on single ratings, and its reason in words for
            `Board.explain`.
        quotas: Under `Robust`, the piles that it discounts.

    Examples:
        >>> import numpy as np
        >>> import polars as pl
        >>> import evenrank as er
        >>> class Mild(er.RankingMethod):
        ...     def fit(self, sharded, plain):
        ...         reasons = {"lowest": "The lowest rating counts half."}
        ...         return er.RankingFit(sharded.shards.then(self.weigh), discounts=reasons)
        ...
        ...     def weigh(self, shard):
        ...         halved = np.where(shard.values == 1, 0.5, 1)
        ...         return er.WeighedShard(shard, np.ones(len(shard.counts)), discounts=(halved,))
        >>> board = er.rank(pl.DataFrame({"item_id": 1, "rating": [1, 4]}), method=Mild())
        >>> board.explain(1).select("score", "reason").row(1)
        (3.0, '1 rating counted 50% less. The lowest rating counts half.')
    """

    weighed: Shards[WeighedShard]
    prior_ratings: float = 0.0
    discounts: Mapping[str, str] = {}
    quotas: Quotas | None = None


class RankingMethod(Settings, ABC):
    """A way to weigh raters. An item's score is the weighted mean of its ratings and a prior.

    Subclass it as a frozen dataclass with a `name` and a `fit`. It then runs wherever a built-in
    method does, on Spark too.

    Attributes:
        name: What tables of results call the method.
        reads_dates: Whether the shards should have the ratings' `days`.

    Raises:
        InputError: From `rank`, if `fit` gives weights of the wrong shape or type, or ones that
            are negative, not finite, over 1e100 or all about 0.

    Examples:
        >>> from dataclasses import dataclass
        >>> import polars as pl
        >>> import evenrank as er
        >>> @dataclass(frozen=True)
        ... class Regulars(er.RankingMethod):
        ...     name = "regulars"
        ...
        ...     def fit(self, sharded, plain):
        ...         return er.RankingFit(sharded.shards.then(self.weigh))
        ...
        ...     def weigh(self, shard):
        ...         return er.WeighedShard(shard, weights=shard.counts)
        >>> ratings = pl.DataFrame(
        ...     {"user_id": [1, 1, 2], "item_id": ["a", "b", "a"], "rating": [5, 3, 2]}
        ... )
        >>> er.rank(ratings, method=Regulars()).items.select("item_id", "score").rows()
        [('a', 4.0), ('b', 3.0)]
    """

    name: ClassVar[str]
    reads_dates: ClassVar[bool] = False

    @abstractmethod
    def fit(self, sharded: ShardedRatings, plain: ItemSums) -> RankingFit:
        """Weigh the raters.

        Args:
            sharded: The ratings, as `shards` of whole raters, and their `dimensions`.
            plain: Each item's `weight` and `mean` with every rating counting for its trust. The
                mean is measured from the bottom of the scale.

        Returns:
            The shards with their weights, and the worth of the prior.

        Examples:
            >>> import polars as pl
            >>> import evenrank as er
            >>> class Cautious(er.RankingMethod):
            ...     def fit(self, sharded, plain):
            ...         typical = plain.weight.mean()
            ...         return er.Mean().fit(sharded, plain)._replace(prior_ratings=typical)
            >>> ratings = pl.DataFrame({"item_id": [1, 1, 2, 2], "rating": [5, 5, 1, 1]})
            >>> er.rank(ratings, method=Cautious()).items["score"].to_list()
            [4.0, 2.0]
        """
