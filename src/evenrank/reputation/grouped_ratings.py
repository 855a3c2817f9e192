"""Ratings and their raters' groups, read once and ranked many times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, owners
from evenrank.errors import check_count
from evenrank.reputation.methods.base import RankingMethod
from evenrank.reputation.rating_shard import ROWS_PER_SHARD, ShardedRatings, shard_ratings
from evenrank.reputation.scoring import Scores, score_items
from evenrank.tables.columns import USERS
from evenrank.tables.loading import load
from evenrank.tables.ratings.arranged import Ratings, Scale
from evenrank.tables.ratings.checked import Dates, RatingOptions, read_ratings
from evenrank.tables.ratings.decision_tables import Decisions
from evenrank.tables.ratings.groups import (
    Groups,
    check_attributes_given,
    group_raters,
    trust_among_users,
)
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
        decisions: Decisions | None = None,
    ) -> "GroupedRatings":
        """Read and check the tables."""
        check_count("min_group", min_group)
        check_attributes_given(users, by, trust)
        read = read_ratings(ratings, reading, RatingOptions(scale, dates, trust, decisions))
        return cls.of(read, users, by, min_group, reading, trust=trust)

    @classmethod
    def of(
        cls,
        read: Ratings,
        users: TableLike | None,
        by: str | Sequence[str] | None,
        min_group: int,
        reading: Reading,
        *,
        trust: str | None,
    ) -> "GroupedRatings":
        """Read the users table, for ratings that are read already."""
        table = None if users is None else load(users, USERS, reading)
        counts = np.diff(read.offsets)
        source = read.notes["source"]
        column = trust_among_users(table, None if len(read.trust) else trust, source)
        check_attributes_given(users, by, column)
        members = group_raters(table, by, column, read.user_ids, counts, source)
        if members.trust is not None:
            read = read._replace(trust=np.repeat(members.trust, counts))
        inputs = {"ratings": read.notes} | ({"users": members.notes} if members.notes else {})
        return cls(read, members.groups, members.of_user, min_group, inputs)

    def triples(self) -> RatingTriples:
        """The ratings, flat."""
        read = self.ratings
        users = owners(read.offsets)
        return RatingTriples(users, read.items.astype(np.uint32), read.values.astype(np.float64))

    def only(self, kept: Flags) -> tuple["GroupedRatings", Ints]:
        """Some of the ratings, and the positions that their items have here."""
        subset = self.ratings.only(kept)
        groups = self.group_of_user[subset.users]
        return self._replace(ratings=subset.ratings, group_of_user=groups), subset.items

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
