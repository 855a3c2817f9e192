"""User-item pairs arranged by user, in an order that does not depend on the order of the rows."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Ints, offsets_of
from evenrank.shards import LocalShards, user_ranges
from evenrank.tables.columns import ITEM, RATING, USER, Role
from evenrank.tables.keys.long_columns import (
    group_by_key,
    long_column_keys,
    number_column,
    take_cells,
)
from evenrank.tables.keys.numbering import narrowed
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading
from evenrank.tables.table import Table, TableLike

_ROWS_PER_SORT = 1 << 16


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
        """Leave out some pairs, and keep all the users and items."""
        offsets = offsets_of(np.add.reduceat(~unwanted, self.offsets[:-1], dtype=np.int64))
        kept = ~unwanted
        return self._replace(offsets=offsets, items=self.items[kept], rows=self.table_rows()[kept])


def arrange(table: Table) -> Pairs:
    """Sort a table's rows by user and item. Repeated pairs stay, in the order of their rows."""
    users = table.frame[USER]
    items, _, first_rows = number_column(table.frame[ITEM])
    items = narrowed(items, len(first_rows))
    item_ids = table.frame[ITEM][first_rows]
    if users.dtype in (pl.Int32, pl.Int64) and not users.has_nulls() and users.is_sorted():
        runs = users.rle()
        offsets = offsets_of(runs.struct["len"].to_numpy())
        if not _within_user(offsets, items[1:] < items[:-1]).any():
            return Pairs(runs.struct["value"].alias(USER), item_ids, offsets, items, rows=None)
        rows = np.arange(len(items), dtype=np.uint32)
    else:
        offsets, rows = group_by_key(long_column_keys(users))
    user_ids = take_cells(users, rows[offsets[:-1]])
    codes = np.empty_like(items)
    ranges: LocalShards[tuple[int, int]] = LocalShards(user_ranges(offsets, _ROWS_PER_SORT))
    list(ranges.then(partial(_sort_by_item, offsets, items, rows, codes)))
    return Pairs(user_ids, item_ids, offsets, codes, rows)


def _sort_by_item(
    offsets: Ints, items: Ints, rows: Ints, codes: Ints, users: tuple[int, int]
) -> None:
    """Put some users' part of `rows` in the order of their items, and those items in `codes`."""
    first, last = users
    offsets = offsets[first : last + 1]
    part = slice(offsets[0], offsets[-1])
    low = np.uint64(int(part.stop - part.start).bit_length())
    # One number holds user, item and place, because NumPy sorts values far faster than rows.
    packed = (offsets[:-1] - offsets[0]).astype(np.uint64).repeat(np.diff(offsets))
    own = items.take(rows[part])
    item_bits = np.uint64(int(own.max(initial=0)).bit_length())
    if 2 * low + item_bits > 64:
        order = np.lexsort((own, packed))
    else:
        packed = (packed << item_bits | own) << low | np.arange(len(own), dtype=np.uint64)
        packed.sort()
        order = (packed & ((np.uint64(1) << low) - np.uint64(1))).view(np.int64)
    rows[part] = rows[part].take(order)
    codes[part] = own.take(order)


def _within_user(offsets: Ints, against_previous: Flags) -> Flags:
    flags = np.zeros(offsets[-1], bool)
    flags[1:] = against_previous
    flags[offsets[:-1]] = False
    return flags


def distinct_pairs(table: Table) -> Pairs:
    """A history as distinct pairs."""
    drop_unrated(table)
    pairs = arrange(table)
    repeats = pairs.repeats()
    table.count("repeated_rows_merged", int(repeats.sum()))
    return pairs.without(repeats) if repeats.any() else pairs


def drop_unrated(table: Table) -> None:
    """Leave out the rows of a history or test table whose rating means "not rated"."""
    if table.reading.unrated is not None and RATING in table.frame.columns:
        table.drop(table.numbers(RATING) == table.reading.unrated, "unrated_rows_dropped")


def read_pairs(source: TableLike, role: Role, reading: Reading) -> tuple[Pairs, Table]:
    """Read a table of who interacted with what."""
    table = load(source, role, reading)
    return distinct_pairs(table), table
