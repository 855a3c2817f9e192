"""What a ranking method is given, what it gives back, and the weighted sums that all share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, ratio
from evenrank.options import Settings
from evenrank.reputation import kernels
from evenrank.reputation.rating_shard import RatingShard
from evenrank.shards import LocalShards, Shards, user_ranges
from evenrank.tables.ratings.checked import NO_FACTORS, Ratings, Scale
from evenrank.tables.times import DAY

if TYPE_CHECKING:
    from evenrank.reputation.review.bursts import Bursts

BINS = 5
"""Ratings fall into so many equal parts of the scale."""
ROWS_PER_SHARD = 1 << 18
_OLDEST_IN_HALF_LIVES = 200  # Keeps the square of a weight clear of underflow.


class WeighedShard(NamedTuple):
    """A shard with a weight for each of its raters.

    Attributes:
        shard: The shard that the method was given.
        weights: A finite number of 0 or more for each rater.
        factors: The same for each rating, or empty. It multiplies the rater's weight.
        raw_reputation: What `Board.raters` reports; by default, the weights.
        reputation: The same once groups are evened out.
    """

    shard: RatingShard
    weights: Floats
    factors: Floats = NO_FACTORS
    raw_reputation: Floats | None = None
    reputation: Floats | None = None

    @classmethod
    def equally(cls, shard: RatingShard) -> "WeighedShard":
        """Every rater counts for one."""
        return cls(shard, np.ones(len(shard.groups)))


class ItemSums(NamedTuple):
    """Weighted sums by item, of ratings x measured from the bottom of the scale."""

    weight: Floats
    value: Floats
    square: Floats
    squared_weight: Floats

    @property
    def mean(self) -> Floats:
        """The weighted mean of x."""
        return ratio(self.value, self.weight, 0.0)


class Dimensions(NamedTuple):
    """The sizes and the scale that every shard shares."""

    items: int
    groups: int
    scale: Scale

    @property
    def span(self) -> float:
        """The length of the scale; 1 where every rating is the same."""
        return self.scale[1] - self.scale[0] or 1.0

    def bins(self, values: Floats) -> Ints:
        """The part of the scale that each rating is in; an edge opens a part."""
        bins = np.zeros(len(values), np.uint8)
        for edge in range(1, BINS):
            least = self.scale[0] + self.span * (edge / BINS - 1e-6)
            bins += values >= (math.ceil(least) if values.dtype.kind == "i" else least)
        return bins

    def sums(self, weighed: Shards[WeighedShard]) -> ItemSums:
        """The sums over all shards."""
        return ItemSums(*weighed.total(partial(_item_sums, self)).T)

    def item_and_rater_sums(self, weighed: WeighedShard) -> tuple[Floats, Floats]:
        """One shard's sums as [item, field of `ItemSums`], and each rater's total weight."""
        sums, totals = np.zeros((self.items, 4)), np.empty(len(weighed.weights))
        shard, origin = weighed.shard, self.scale[0]
        kernels.weighted_sums(shard, origin, weighed.weights, weighed.factors, sums, totals)
        return sums, totals


def _item_sums(dimensions: Dimensions, weighed: WeighedShard) -> Floats:
    return dimensions.item_and_rater_sums(weighed)[0]


class ShardedRatings(NamedTuple):
    """All the ratings of a job. The last three say whether shards have days, trust and decay."""

    shards: Shards[RatingShard]
    dimensions: Dimensions
    grouped: bool = False
    min_group: int = 2
    dated: bool = False
    trusted: bool = False
    decayed: bool = False


class Prior(NamedTuple):
    """Scores are pulled towards `mean` as if by `worth` more ratings."""

    mean: float = 0.0
    worth: float = 0.0


class Loss(NamedTuple):
    """What one stage took from each item."""

    ratings: Floats
    """How many ratings it made count for less."""
    discounted: Floats
    """The weight that they lost, whatever their age."""
    weight: Floats
    value: Floats
    """What went from those two fields of `ItemSums`."""


class RankingFit(NamedTuple):
    """A method's verdict on every rater."""

    weighed: Shards[WeighedShard]
    steps: Mapping[str, Shards[WeighedShard]] = {}
    """The weights after each stage that weighs raters against each other, but the groups'."""
    prior: Prior = Prior()
    losses: Mapping[str, Loss] = {}
    """What each stage that discounts ratings took. These come before the `steps`."""
    bursts: "Bursts | None" = None
    equal: bool = False
    """Whether every rater counts for one, which spares a pass."""


class RankingMethod(Settings, ABC):
    """A way to weigh raters. An item's score is the weighted mean of its ratings and a prior.

    Subclass it as a frozen dataclass with a `name` and a `fit`. It then runs wherever a built-in
    method does, on Spark too.

    Attributes:
        name: What tables of results call the method.
        reads_dates: Whether the shards should have the ratings' `days`.

    Raises:
        InputError: From `rank`, if `fit` gives weights of the wrong shape or type, or ones that
            are negative, not finite or all 0.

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
        """Weigh the raters. `plain` holds the sums with every rating counting for its trust."""


def decay_with_age(times: Floats, newest: float, half_life_days: float) -> Floats:
    """1 for the newest rating, halving with every half-life of age."""
    return np.exp2(
        -np.minimum((newest - times) / (float(half_life_days) * DAY), _OLDEST_IN_HALF_LIVES)
    )


def shard_ratings(
    ratings: Ratings,
    groups: Ints,
    *,
    grouped: bool = False,
    min_group: int = 2,
    half_life: float | None = None,
    rows_per_shard: int = ROWS_PER_SHARD,
) -> ShardedRatings:
    """Shard ratings that are in memory; `groups` gives each user's."""
    decay = NO_FACTORS
    if half_life is not None and ratings.times is not None:
        decay = decay_with_age(ratings.times, float(ratings.times.max()), half_life)
    items = len(ratings.item_ids)
    shards = []
    # A shard's sums cost time by the item, so a large catalogue needs large shards.
    for first, last in user_ranges(ratings.offsets, max(rows_per_shard, 24 * items)):
        part = slice(ratings.offsets[first], ratings.offsets[last])
        offsets = ratings.offsets[first : last + 1] - part.start
        rated = ratings.items[part], ratings.values[part]
        by_rating = ratings.days[part], ratings.trust[part], decay[part]
        shards.append(RatingShard(offsets, *rated, groups[first:last], *by_rating))
    dimensions = Dimensions(items, int(groups.max()) + 1, ratings.scale)
    present = (len(each) > 0 for each in (ratings.days, ratings.trust, decay))
    return ShardedRatings(LocalShards(shards), dimensions, grouped, min_group, *present)
