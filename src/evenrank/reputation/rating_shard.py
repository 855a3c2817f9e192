"""Ratings in shards of whole raters, as the methods take them."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints
from evenrank.shards import LocalShards, Shards, user_ranges
from evenrank.tables.ratings.arranged import NO_FACTORS, Ratings, Scale
from evenrank.tables.times import DAY

ROWS_PER_SHARD = 1 << 18
_OLDEST_IN_HALF_LIVES = 200  # Keeps the square of a weight clear of underflow.


class RatingShard(NamedTuple):
    """All the ratings of some raters. The arrays from `days` on are by rating, or else empty."""

    user_ids: pl.Series
    groups: Ints
    offsets: Ints
    items: Ints
    values: Floats
    days: Ints
    trust: Floats
    decay: Floats
    accepted: Flags
    released: Floats = NO_FACTORS
    """0 for a rating that is held for review, and 1 for any other."""

    @classmethod
    def of(cls, ratings: Ratings, groups: Ints, decay: Floats, users: slice) -> "RatingShard":
        """A range of raters. `groups` is by rater, and `decay` by rating."""
        offsets = ratings.offsets[users.start : users.stop + 1]
        rows = slice(offsets[0], offsets[-1])
        return cls(
            user_ids=ratings.user_ids[users],
            groups=groups[users],
            offsets=offsets - offsets[0],
            items=ratings.items[rows],
            values=ratings.values[rows],
            days=ratings.days[rows],
            trust=ratings.trust[rows],
            decay=decay[rows],
            accepted=ratings.accepted[rows],
        )

    @property
    def counts(self) -> Ints:
        """Each rater's number of ratings."""
        return np.diff(self.offsets)

    @property
    def decayed_counts(self) -> Floats:
        """Each rater's number of ratings, with an old one counting for less."""
        if len(self.decay):
            return np.add.reduceat(self.decay, self.offsets[:-1])
        return self.counts.astype(np.float64)

    @property
    def admitted(self) -> Floats:
        """What the site lets each rating count for: its trust, unless it is held."""
        return product(self.trust, self.released)

    def days_of(self, rows: Ints) -> Ints:
        """Some ratings' days since 1970; 0 for one with no date."""
        return self.days[rows].astype(np.int64) if len(self.days) else np.zeros(len(rows), np.int64)


def product(*factors: Floats) -> Floats:
    """Multiply arrays by rating. An empty one stands for ones, in the result too."""
    return reduce(np.multiply, [each for each in factors if len(each)] or [NO_FACTORS])


class Dimensions(NamedTuple):
    """The sizes and the scale that every shard shares."""

    items: int
    groups: int
    scale: Scale

    @property
    def bottom(self) -> float:
        """The lowest rating."""
        return self.scale[0]

    @property
    def span(self) -> float:
        """The length of the scale; 1 where every rating is the same."""
        return self.scale[1] - self.scale[0] or 1.0


class ShardedRatings(NamedTuple):
    """All the ratings of a job."""

    shards: Shards[RatingShard]
    dimensions: Dimensions
    grouped: bool
    min_group: int
    trusted: bool
    decayed: bool
    holding: bool = False
    """Whether bursts are held for review."""


def decay_with_age(times: Floats, newest: float, half_life_days: float | None) -> Floats:
    """1 for the newest rating, halving with every half-life of age; empty with no half-life."""
    if half_life_days is None:
        return NO_FACTORS
    half_lives = (newest - times) / (float(half_life_days) * DAY)
    return np.exp2(-np.minimum(half_lives, _OLDEST_IN_HALF_LIVES))


def shard_ratings(
    ratings: Ratings,
    groups: Ints,
    *,
    grouped: bool = False,
    min_group: int = 2,
    half_life: float | None = None,
    rows_per_shard: int = ROWS_PER_SHARD,
) -> ShardedRatings:
    """Shard ratings that are in memory; `groups` gives each rater's."""
    decay = decay_with_age(ratings.times, ratings.times.max(initial=-np.inf), half_life)
    items = len(ratings.item_ids)
    # A shard's sums cost time by the item, so a large catalogue needs large shards.
    ranges = user_ranges(ratings.offsets, max(rows_per_shard, 24 * items))
    shards = [RatingShard.of(ratings, groups, decay, slice(first, end)) for first, end in ranges]
    return ShardedRatings(
        LocalShards(shards),
        Dimensions(items, int(groups.max()) + 1, ratings.scale),
        grouped=grouped,
        min_group=min_group,
        trusted=len(ratings.trust) > 0,
        decayed=half_life is not None,
    )
