"""A table of rater weights, with each rater's group."""

from collections.abc import Sequence

import numpy as np

from evenrank.arrays import Floats
from evenrank.tables.columns import USER, WEIGHT, WEIGHTS
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import number
from evenrank.tables.loading import load
from evenrank.tables.ratings.groups import Membership, read_membership
from evenrank.tables.reading import Reading
from evenrank.tables.table import Table, TableLike


def read_weights(source: TableLike, reading: Reading) -> tuple[Table, Floats]:
    """One finite weight of 0 or more for each user."""
    table = load(source, WEIGHTS, reading)
    weights = table.numbers(WEIGHT).astype(np.float64)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise table.error(int(bad[0]), f"weight {weights[bad[0]]:g} must be a number, 0 or more.")
    users = number(column_keys(table.frame[USER]))
    if len(again := np.flatnonzero(users.first_rows[users.codes] != np.arange(len(weights)))):
        row = int(again[0])
        raise table.error(row, f"user {table.frame[USER][row]!r} is listed twice. Keep one row.")
    return table, weights


def read_grouped_weights(
    source: TableLike, users: TableLike, by: str | Sequence[str], reading: Reading
) -> tuple[Table, Floats, Membership]:
    """The weights, and the groups of the raters who have them."""
    table, weights = read_weights(source, reading)
    each_once = np.ones(len(weights), np.int64)
    membership = read_membership(users, by, table.frame[USER], each_once, table.source, reading)
    return table, weights, membership
