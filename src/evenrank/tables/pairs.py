"""User-item pairs arranged by user, in an order that does not depend on the order of the rows."""

from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Ints, offsets_of
from evenrank.tables.columns import ITEM, RATING, USER, Role
from evenrank.tables.ids import column_keys, group_rows, number_sorted
from evenrank.tables.reading import Reading
from evenrank.tables.table import Table, TableLike, load


class Pairs(NamedTuple):
    """Each user's items, as positions in `item_ids`, rising."""

    user_ids: pl.Series
    item_ids: pl.Series
    offsets: Ints
    items: Ints
    rows: Ints | None
    """The table's row for each pair; None where the table was in this order already."""

    def repeats(self) -> Flags:
        """Which pairs are the same as the one before."""
        return _within_user(self.offsets, self.items[1:] == self.items[:-1])

    def table_rows(self) -> Ints:
        """The table's row for each pair."""
        return np.arange(len(self.items)) if self.rows is None else self.rows

    def without(self, unwanted: Flags) -> "Pairs":
        """Leave out some pairs, but never all of a user's or an item's."""
        offsets = offsets_of(np.add.reduceat(~unwanted, self.offsets[:-1], dtype=np.int64))
        kept = ~unwanted
        return self._replace(offsets=offsets, items=self.items[kept], rows=self.table_rows()[kept])


def arrange(table: Table) -> Pairs:
    """Sort a table's rows by user and item. Repeated pairs stay, in the order of their rows."""
    users = number_sorted(column_keys(table.frame[USER]))
    items = number_sorted(column_keys(table.frame[ITEM]))
    user_ids, item_ids = table.frame[USER][users.first_rows], table.frame[ITEM][items.first_rows]
    if (users.codes[1:] >= users.codes[:-1]).all():
        offsets = np.append(users.first_rows, len(users.codes))
        if not _within_user(offsets, items.codes[1:] < items.codes[:-1]).any():
            return Pairs(user_ids, item_ids, offsets, items.codes, None)
    _, by_item = group_rows(items.codes, len(item_ids))
    offsets, rows = group_rows(users.codes, len(user_ids), by_item)
    return Pairs(user_ids, item_ids, offsets, items.codes[rows], rows)


def _within_user(offsets: Ints, against_previous: Flags) -> Flags:
    flags = np.zeros(offsets[-1], bool)
    flags[1:] = against_previous
    flags[offsets[:-1]] = False
    return flags


def distinct_pairs(table: Table) -> Pairs:
    """A history or test table as distinct pairs."""
    if table.reading.unrated is not None and RATING in table.frame.columns:
        table.drop(table.numbers(RATING) == table.reading.unrated, "unrated_rows_dropped")
    pairs = arrange(table)
    repeats = pairs.repeats()
    table.count("repeated_rows_merged", int(repeats.sum()))
    return pairs.without(repeats) if repeats.any() else pairs


def read_pairs(source: TableLike, role: Role, reading: Reading) -> tuple[Pairs, Table]:
    """Read a table of who interacted with what."""
    table = load(source, role, reading)
    return distinct_pairs(table), table
