"""Who had what, with or without ratings: the input of splits, filters and the recommender."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats
from evenrank.tables.columns import IDS, RATING, TIMESTAMP, Role
from evenrank.tables.loading import load
from evenrank.tables.pairs import Pairs, distinct_pairs
from evenrank.tables.ratings.checked import RatingOptions, check_ratings, check_some_left
from evenrank.tables.reading import Reading
from evenrank.tables.table import Table, TableLike

_INTERACTIONS = Role("ratings", IDS, (RATING, TIMESTAMP), keeps_others=True)


class Interactions(NamedTuple):
    """A checked table, and its distinct pairs with their ratings; 1 where it has none."""

    table: Table
    pairs: Pairs
    values: Floats

    def rows(self, chosen: Flags) -> Any:
        """Some of the table's rows, in their order and of the kind given."""
        return self.table.kind.give_back(self.table.frame.filter(chosen))


def read_interactions(source: TableLike, reading: Reading) -> Interactions:
    """Read `user_id`, `item_id` and whatever else there is. Unrated rows are dropped."""
    table = load(source, _INTERACTIONS, reading)
    if RATING not in table.frame.columns:
        pairs = distinct_pairs(table)
        return Interactions(table, pairs, np.ones(len(pairs.items), np.float32))
    given = table.frame[RATING].dtype
    ratings = check_ratings(table, RatingOptions(dates="unused"))
    check_some_left(len(ratings.values), table.notes)
    # The check narrows ratings for the kernels, and these rows go back to the user.
    table.frame = table.frame.cast({RATING: given if given.is_numeric() else pl.Float64})
    pairs = Pairs(ratings.user_ids, ratings.item_ids, ratings.offsets, ratings.items, rows=None)
    return Interactions(table, pairs, ratings.values)
