"""Ratings and their raters' groups, read once and ranked many times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, offsets_of, owners
from evenrank.errors import check_count
from evenrank.reputation.methods.base import (
    ROWS_PER_SHARD,
    RankingMethod,
    ShardedRatings,
    shard_ratings,
)
from evenrank.reputation.scoring import Scores, score_items
from evenrank.tables.columns import USERS
from evenrank.tables.keys.ids import frozen
from evenrank.tables.loading import load
from evenrank.tables.ratings.checked import Dates, RatingOptions, Ratings, Scale, read_ratings
from evenrank.tables.ratings.groups import (
    Groups,
    check_attributes_given,
    group_raters,
    trust_among_users,
)
from evenrank.tables.ratings.periods import read_periods
from evenrank.tables.reading import Reading
from evenrank.tables.table import Notes, TableLike


class RatingTriples(NamedTuple):
    """One entry per rating, in order of user."""

    users: Ints
    items: Ints
    values: Floats


class GroupedRatings(NamedTuple):
    """Checked ratings, and the group of each rater."""

    ratings: Ratings
    groups: Groups
    group_of_user: Ints
    min_group: int
    inputs: dict[str, Notes]

    @classmethod
    def read(
        cls,
        ratings: TableLike,
        users: TableLike | None,
        by: str | Sequence[str] | None,
        scale: Scale | None,
        min_group: int,
        reading: Reading,
        *,
        dates: Dates = "optional",
        trust: str | None = None,
        exclude: TableLike | None = None,
    ) -> "GroupedRatings":
        """Read and check the tables."""
        check_count("min_group", min_group)
        check_attributes_given(users, by, trust)
        asked = RatingOptions(scale, dates, trust, read_periods(exclude, reading))
        read = read_ratings(ratings, reading, asked)
        table = None if users is None else load(users, USERS, reading)
        counts, source = np.diff(read.offsets), read.notes["source"]
        column = trust_among_users(table, None if len(read.trust) else trust, source)
        check_attributes_given(users, by, column)
        groups, of_user, notes, of_rater = group_raters(
            table, by, column, read.user_ids, counts, source
        )
        if of_rater is not None:
            read = read._replace(trust=np.repeat(of_rater, counts))
        inputs = {"ratings": read.notes} | ({"users": notes} if notes else {})
        return cls(read, groups, of_user, min_group, inputs)

    def triples(self) -> RatingTriples:
        """The ratings, flat."""
        users, read = owners(self.ratings.offsets), self.ratings
        return RatingTriples(users, read.items.astype(np.uint32), read.values.astype(np.float64))

    def only(self, kept: Flags) -> tuple["GroupedRatings", Ints]:
        """Some of the ratings, and the positions that their items have here."""
        read = self.ratings
        counts = np.add.reduceat(kept, read.offsets[:-1], dtype=np.int64)
        rated = np.bincount(read.items[kept], minlength=len(read.item_ids)) > 0
        ratings = read._replace(
            user_ids=read.user_ids.filter(counts > 0),
            item_ids=read.item_ids.filter(rated),
            offsets=offsets_of(counts[counts > 0]),
            items=(np.cumsum(rated) - 1).astype(read.items.dtype)[read.items[kept]],
            values=frozen(read.values[kept]),
            times=None if read.times is None else read.times[kept],
            days=read.days[kept] if len(read.days) else read.days,
            trust=read.trust[kept] if len(read.trust) else read.trust,
        )
        groups = self.group_of_user[counts > 0]
        return self._replace(ratings=ratings, group_of_user=groups), np.flatnonzero(rated)

    def sharded(
        self, half_life: float | None = None, rows_per_shard: int = ROWS_PER_SHARD
    ) -> ShardedRatings:
        """The ratings as shards."""
        return shard_ratings(
            self.ratings,
            self.group_of_user,
            grouped=bool(self.groups.attributes),
            min_group=self.min_group,
            half_life=half_life,
            rows_per_shard=rows_per_shard,
        )

    def scores(self, method: RankingMethod) -> Scores:
        """Run a method."""
        return score_items(self.sharded(), method)
