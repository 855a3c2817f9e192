"""Precision, recall and nDCG, with binary gain, over the lists of users who have test items."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, Sparse, discounts
from evenrank.compiled import kernel
from evenrank.errors import InputError
from evenrank.evaluation.top_k_lists import TopKLists
from evenrank.tables.columns import TEST
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import Index
from evenrank.tables.pairs import read_pairs
from evenrank.tables.reading import Reading
from evenrank.tables.table import TableLike

_TOO_MANY_FOR_CHANCE = 100


class Accuracy(NamedTuple):
    """The three metrics."""

    precision: Floats
    recall: Floats
    ndcg: Floats


class Coverage(NamedTuple):
    """How some lists cover the test table."""

    users: int
    """The test users who have a list."""
    scored: int
    """What a mean is over: every list of a test user, and a 0 for each test user with none."""


class Relevant:
    """The held-out items of each user."""

    def __init__(self, test: TableLike, reading: Reading) -> None:
        self.pairs, self.table = read_pairs(test, TEST, reading)
        self.users = Index.of(column_keys(self.pairs.user_ids))
        self._items = Index.of(column_keys(self.pairs.item_ids))

    def coverage(self, shown: TopKLists, source: str) -> Coverage:
        """Refuse lists that have nothing to do with the test table, and count who has no list."""
        users, items = len(self.users.keys), len(self._items.keys)
        lists = np.bincount(self.users.find(shown.user_keys), minlength=users)[:users]
        found = int(np.count_nonzero(lists))
        if 2 * found < users and 2 * found < max(len(Index.of(shown.user_keys).keys), 1):
            raise InputError(
                f"Only {found:,} of the {users:,} users in {self.table.source} are "
                f"in {source}. Do both use the same kind of id?"
            )
        in_test = self._items.find(shown.item_keys) < items
        if min(len(in_test), items) >= _TOO_MANY_FOR_CHANCE and not in_test.any():
            raise InputError(
                f"No item in {self.table.source} is in {source}. Do both use the same kind of id?"
            )
        self.table.notes.pop("users_without_a_list", None)  # An audit has several sets of lists.
        self.table.count("users_without_a_list", users - found)
        return Coverage(found, int(lists.sum()) + users - found)

    def accuracy(self, shown: TopKLists) -> Accuracy:
        """A value for each list, or NaN if its user is not in the test table.

        The ideal list is cut at k. A test user with no hit to find scores 0.
        """
        users, worth = self.users.find(shown.user_keys), discounts(shown.k)
        hits, gain = sums = np.full((2, len(users)), np.nan)
        lists = Sparse(shown.offsets, self._items.find(shown.item_keys))
        wanted = Sparse(self.pairs.offsets, self.pairs.items.astype(np.uint32))
        _add_hits(lists, shown.places, users, wanted, worth, sums)
        sizes = np.maximum(np.diff(wanted.offsets), 1).take(users, mode="clip")
        ideal = np.cumsum(worth)[np.minimum(sizes, shown.k) - 1]
        return Accuracy(hits / shown.k, hits / sizes, gain / ideal)


@kernel
def _add_hits(
    lists: Sparse, places: Ints, users: Ints, wanted: Sparse, worth: Floats, sums: Floats
) -> None:
    """Each list's hits and their worth, by a binary search among its user's rising items."""
    for row in range(len(users)):
        if users[row] + 1 == len(wanted.offsets):
            continue
        start, end = wanted.offsets[users[row]], wanted.offsets[users[row] + 1]
        hits = gain = 0.0
        for at in range(lists.offsets[row], lists.offsets[row + 1] if end > start else 0):
            item, low, left = lists.entries[at], start, end - start
            while left > 1:
                half = left >> 1
                low, left = low + half * (wanted.entries[low + half] <= item), left - half
            if wanted.entries[low] == item:
                hits, gain = hits + 1, gain + worth[places[at]]
        sums[0, row], sums[1, row] = hits, gain
