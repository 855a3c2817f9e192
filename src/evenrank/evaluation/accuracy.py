"""Precision, recall and nDCG, with binary gain, over the lists of users who have test items."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, discounts, owners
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
    """Precision, recall and nDCG: of each list, or their means in each resample of the users."""

    precision: Floats
    recall: Floats
    ndcg: Floats


class UserCoverage(NamedTuple):
    """How many of the test table's users some lists serve."""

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
        # Pairs are sorted by user and item, so their codes rise. The last stops every search.
        codes = self._pair_codes(owners(self.pairs.offsets), self.pairs.items)
        self._hit_codes = np.append(codes, np.iinfo(np.int64).max)

    def coverage(self, shown: TopKLists, source: str) -> UserCoverage:
        """Refuse lists that have nothing to do with the test table, and count who has no list."""
        users = len(self.users.keys)
        lists = np.bincount(self.users.find(shown.user_keys), minlength=users)[:users]
        found = int(np.count_nonzero(lists))
        if 2 * found < users and 2 * found < max(len(Index.of(shown.user_keys).keys), 1):
            raise InputError(
                f"Only {found:,} of the {users:,} users in {self.table.source} are "
                f"in {source}. Do both use the same kind of id?"
            )
        items = len(self._items.keys)
        in_test = self._items.find(shown.item_keys) < items
        if min(len(in_test), items) >= _TOO_MANY_FOR_CHANCE and not in_test.any():
            raise InputError(
                f"No item in {self.table.source} is in {source}. Do both use the same kind of id?"
            )
        self.table.notes.pop("users_without_a_list", None)  # An audit has several sets of lists.
        self.table.count("users_without_a_list", users - found)
        return UserCoverage(users=found, scored=int(lists.sum()) + users - found)

    def accuracy(self, shown: TopKLists) -> Accuracy:
        """A value for each list, or NaN if its user is not in the test table.

        The ideal list is cut at k. A test user with no hit to find scores 0.
        """
        users = self.users.find(shown.user_keys)
        codes = self._pair_codes(users[shown.owners], self._items.find(shown.item_keys))
        is_hit = self._hit_codes[np.searchsorted(self._hit_codes, codes)] == codes
        untested = users == len(self.users.keys)
        hits = np.where(untested, np.nan, shown.per_list(is_hit))
        gain = np.where(untested, np.nan, shown.per_list(is_hit * shown.worth))
        sizes = np.maximum(np.diff(self.pairs.offsets), 1).take(users, mode="clip")
        ideal = np.cumsum(discounts(shown.k))[np.minimum(sizes, shown.k) - 1]
        return Accuracy(precision=hits / shown.k, recall=hits / sizes, ndcg=gain / ideal)

    def _pair_codes(self, users: Ints, items: Ints) -> Ints:
        """One number for each user and item, with room for the item that is not in the table."""
        return users.astype(np.int64) * (len(self._items.keys) + 1) + items
