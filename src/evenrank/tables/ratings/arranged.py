"""Checked ratings as arrays, in order of user."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints, frozen, offsets_of, owners, sums_by, take_rows
from evenrank.tables.columns import ITEM
from evenrank.tables.frames import FrameKind
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import number_sorted
from evenrank.tables.ratings.decision_matches import Matches
from evenrank.tables.ratings.rollup import Rollup
from evenrank.tables.table import Notes

Scale = tuple[float, float]

DAYS = 1 << 16
"""Days are counted from 1970 to below this. Day 0 is a rating with no date."""
NO_DAYS = np.empty(0, np.uint16)
NO_FACTORS = np.empty(0)
NO_FLAGS = np.empty(0, bool)
WITH_NO_VALUE = "ratings_of_items_with_no_value_dropped"
_BY_RATING = ("values", "times", "days", "trust", "accepted")


class Ratings(NamedTuple):
    """Ratings by user. Users and items are positions in `user_ids` and `item_ids`.

    A guest is a user with a null id and one rating. `items` and `values` are as narrow as they
    can be, so widen them before any arithmetic. `times` to `accepted` may each be empty.
    """

    user_ids: pl.Series
    item_ids: pl.Series
    offsets: Ints
    items: Ints
    values: Floats
    times: Floats
    """Seconds, where complete dates were asked for."""
    days: Ints
    trust: Floats
    accepted: Flags
    decided: pl.DataFrame | None
    """The rows that decisions cover, the excluded among them; None where there are no decisions."""
    scale: Scale
    notes: Notes
    kind: FrameKind
    matches: Matches | None = None

    def with_rows(self, rows: Ints | Flags) -> "Ratings":
        """Some of the entries of every array by rating. The caller sets the users to match."""
        given = {name: getattr(self, name) for name in ("items", *_BY_RATING)}
        chosen: dict[str, Any] = {name: each[rows] for name, each in given.items() if len(each)}
        chosen["values"] = frozen(chosen.get("values", NO_FACTORS))
        return self._replace(**chosen)

    def only(self, kept: Flags) -> "Subset":
        """Some of the ratings, without the users and items that have none left."""
        counts = np.bincount(owners(self.offsets)[kept], minlength=len(self.user_ids))
        chosen = self.with_rows(kept)
        rated = np.bincount(chosen.items, minlength=len(self.item_ids)) > 0
        ratings = chosen._replace(
            user_ids=self.user_ids.filter(counts > 0),
            item_ids=self.item_ids.filter(rated),
            offsets=offsets_of(counts[counts > 0]),
            items=(np.cumsum(rated) - 1).astype(chosen.items.dtype)[chosen.items],
        )
        return Subset(ratings, users=np.flatnonzero(counts), items=np.flatnonzero(rated))

    def rolled_up(self, rollup: Rollup) -> "Ratings":
        """The ratings of the items' values. A rater's ratings within a value become one.

        It has their mean rating and mean trust, and their latest date. It is accepted if any is.
        """
        members = rollup.relabelled(self.item_ids.alias(ITEM).to_frame().with_row_index())
        values = number_sorted(column_keys(members[ITEM]))
        lengths = np.bincount(members["index"].to_numpy(), minlength=len(self.item_ids))
        by_rating, entries = take_rows(offsets_of(lengths), self.items)
        rows = owners(by_rating)
        width = max(len(values.keys), 1)
        pairs = number_sorted(owners(self.offsets)[rows] * width + values.codes[entries])
        users, items = np.divmod(pairs.keys, width)
        counts = np.bincount(users, minlength=len(self.user_ids))

        def mean(given: Floats) -> Floats:
            return sums_by(pairs.codes, given[rows], 0) / np.bincount(pairs.codes)

        def greatest(given: Floats) -> Floats:
            found = given[rows[pairs.first_rows]]
            np.maximum.at(found, pairs.codes, given[rows])
            return found

        merged: dict[str, Any] = {
            name: (mean if name in ("values", "trust") else greatest)(given)
            for name in _BY_RATING
            if len(given := getattr(self, name))
        }
        merged["values"] = frozen(merged.get("values", NO_FACTORS))
        dropped = int((lengths[self.items] == 0).sum())
        return self._replace(
            **merged,
            user_ids=self.user_ids.filter(counts > 0),
            item_ids=members[ITEM][values.first_rows],
            offsets=offsets_of(counts[counts > 0]),
            items=items.astype(np.uint32),
            decided=None if self.decided is None else rollup.relabelled(self.decided),
            notes=self.notes | ({WITH_NO_VALUE: dropped} if dropped else {}),
        )


class Subset(NamedTuple):
    """Some ratings, and the positions that their users and items had among all."""

    ratings: Ratings
    users: Ints
    items: Ints
