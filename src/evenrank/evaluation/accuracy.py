"""Precision, recall and nDCG, over the lists whose user or request is in a test table."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, discounts, owners, places, ratio, sums_by
from evenrank.errors import InputError
from evenrank.evaluation.top_k_lists import TopKLists
from evenrank.tables.columns import REQUEST, USER, naming
from evenrank.tables.features.items import Items
from evenrank.tables.hit_values import read_values
from evenrank.tables.judgements import Judgements, judgements_of, read_test
from evenrank.tables.keys.ids import NOBODY, column_keys, paired_keys
from evenrank.tables.keys.numbering import Index
from evenrank.tables.reading import Reading
from evenrank.tables.table import TableLike

_TOO_MANY_FOR_CHANCE = 100


class Accuracy(NamedTuple):
    """Precision, recall and nDCG: of each list, or their means in each resample of the users."""

    precision: Floats
    recall: Floats
    ndcg: Floats


class UserCoverage(NamedTuple):
    """How many of the test table's users, or of its requests, some lists serve."""

    users: int
    """The test users who have a list."""
    scored: int
    """What a mean is over: every list of a test user, and a 0 for each test user with none."""


class ValueColumn(NamedTuple):
    """The name of what a hit is worth, and the items, where the test table lacks that column."""

    name: str
    items: Items


class HeldOut:
    """The hits of each user, or of each request, and their gains."""

    def __init__(self, judgements: Judgements) -> None:
        self.pairs = judgements.pairs
        gains = judgements.gains
        self.subjects = Index.of(column_keys(self.pairs.user_ids))
        self.items = Index.of(column_keys(self.pairs.item_ids))
        self._owners = owners(self.pairs.offsets)
        # Pairs are sorted by subject and item, so their codes rise. The last stops every search.
        codes = self._pair_codes(self._owners, self.pairs.items)
        self._hit_codes = np.append(codes, np.iinfo(np.int64).max)
        self._gains = np.append(gains, 0.0)
        self._values = np.append(judgements.values, 0.0)
        self._best_first = gains[np.lexsort((-gains, self._owners))]
        self._ideals: dict[int, Floats] = {}

    def accuracy(self, shown: TopKLists, keys: Ints) -> Accuracy:
        """A value for each list, given its subject's key; NaN if that was not judged."""
        subjects = self.subjects.find(keys)
        nearest, is_hit = self._hits(shown, subjects)
        untested = subjects == len(self.subjects.keys)
        hits = np.where(untested, np.nan, shown.per_list(is_hit))
        gain = shown.per_list(is_hit * self._gains[nearest] * shown.worth)
        ndcg = ratio(gain, self._ideal(shown.k).take(subjects, mode="clip"), empty=0.0)
        sizes = np.maximum(np.diff(self.pairs.offsets), 1).take(subjects, mode="clip")
        return Accuracy(
            precision=hits / shown.k, recall=hits / sizes, ndcg=np.where(untested, np.nan, ndcg)
        )

    def value(self, shown: TopKLists, keys: Ints) -> Floats:
        """The sum of the values of each list's hits."""
        nearest, is_hit = self._hits(shown, self.subjects.find(keys))
        return shown.per_list(is_hit * self._values[nearest])

    def hits(self, shown: TopKLists, keys: Ints) -> tuple[Flags, Floats]:
        """Whether each slot is a hit, and how likely that is were the hits paired anew by lot.

        Each subject and each item then keeps its number of hits, so only a match beats chance.
        """
        subjects = self.subjects.find(keys)
        of_subjects = np.append(np.diff(self.pairs.offsets), 0)[subjects[shown.owners]]
        of_items = np.bincount(self.pairs.items, minlength=len(self.items.keys) + 1)
        expected = of_subjects * of_items[self.items.find(shown.item_keys)] / len(self.pairs.items)
        return self._hits(shown, subjects)[1], np.minimum(expected, 1)

    def _hits(self, shown: TopKLists, subjects: Ints) -> tuple[Ints, Flags]:
        """For each slot, a place among the hits, and whether the slot is that hit."""
        codes = self._pair_codes(subjects[shown.owners], self.items.find(shown.item_keys))
        nearest = np.searchsorted(self._hit_codes, codes)
        return nearest, self._hit_codes[nearest] == codes

    def _ideal(self, k: int) -> Floats:
        """Each subject's discounted gain from its k best items."""
        if k not in self._ideals:
            worth = np.append(discounts(k), 0.0).take(places(self.pairs.offsets), mode="clip")
            self._ideals[k] = sums_by(
                self._owners, self._best_first * worth, len(self.subjects.keys)
            )
        return self._ideals[k]

    def _pair_codes(self, subjects: Ints, items: Ints) -> Ints:
        """One number for each subject and item, with room for the item that is not in the table."""
        return subjects.astype(np.int64) * (len(self.items.keys) + 1) + items


class Relevant:
    """A test table. Lists are judged by request where both share those ids, and else by user."""

    def __init__(self, test: TableLike, reading: Reading, value: ValueColumn | None = None) -> None:
        self.table, self._gains = read_test(test, reading, (value.name,) if value else ())
        self.values = read_values(value.name, self.table, value.items) if value else None
        self._by_columns: dict[tuple[str, ...], HeldOut] = {}

    @property
    def by_user(self) -> HeldOut:
        """What each user chose or, in a table with no users, each request."""
        return self._by(USER if self.table.frame[USER].count() else REQUEST)

    def _by(self, *columns: str) -> HeldOut:
        if columns not in self._by_columns:
            judgements = judgements_of(self.table, self._gains, columns, self.values)
            self._by_columns[columns] = HeldOut(judgements)
        return self._by_columns[columns]

    def _judge_of(self, shown: TopKLists) -> tuple[str, HeldOut, Ints]:
        """What these lists are judged by, its hits, and each list's key among them."""
        frame = self.table.frame
        has_users = frame[USER].count() > 0
        if shown.request_keys is not None and REQUEST in frame and frame[REQUEST].count():
            # A request's id may be a query's, which many users share.
            paired = has_users and (shown.user_keys != NOBODY).any()
            held_out = self._by(USER, REQUEST) if paired else self._by(REQUEST)
            keys = (
                paired_keys(shown.user_keys, shown.request_keys) if paired else shown.request_keys
            )
            if not has_users or _share_ids(held_out.subjects, keys):
                return "request", held_out, keys
        if not has_users:
            raise InputError(
                "there are no users, and the lists have no requests.",
                "Name a column that both have with {} or {}.",
                naming(USER),
                naming(REQUEST),
                source=self.table.source,
            )
        return "user", self.by_user, shown.user_keys

    def coverage(self, shown: TopKLists, source: str) -> UserCoverage:
        """Refuse lists that have nothing to do with the test table, and count who has no list."""
        kind, held_out, keys = self._judge_of(shown)
        judged = len(held_out.subjects.keys)
        lists = np.bincount(held_out.subjects.find(keys), minlength=judged)[:judged]
        found = int(np.count_nonzero(lists))
        if not _share_ids(held_out.subjects, keys):
            raise InputError(
                f"Only {found:,} of the {judged:,} {kind}s in {self.table.source} are "
                f"in {source}. Do both use the same kind of id?"
            )
        items = len(held_out.items.keys)
        in_test = held_out.items.find(shown.item_keys) < items
        if min(len(in_test), items) >= _TOO_MANY_FOR_CHANCE and not in_test.any():
            raise InputError(
                f"No item in {self.table.source} is in {source}. Do both use the same kind of id?"
            )
        notes = self.table.notes
        notes["judged"] = kind
        notes.pop(f"{kind}s_without_a_list", None)  # An audit has several sets of lists.
        self.table.count(f"{kind}s_without_a_list", judged - found)
        return UserCoverage(users=found, scored=int(lists.sum()) + judged - found)

    def accuracy(self, shown: TopKLists) -> Accuracy:
        """A value for each list, or NaN if it is not in the test table.

        Gain is linear in the relevance, and the ideal list is cut at k. A list with no hit to find
        scores 0.
        """
        _, held_out, keys = self._judge_of(shown)
        return held_out.accuracy(shown, keys)

    def value(self, shown: TopKLists) -> Floats:
        """What each list's hits were worth."""
        _, held_out, keys = self._judge_of(shown)
        return held_out.value(shown, keys)

    def hits(self, shown: TopKLists) -> tuple[Flags, Floats]:
        """Which slots are hits, and the chance of each with no regard to who likes what."""
        _, held_out, keys = self._judge_of(shown)
        return held_out.hits(shown, keys)


def _share_ids(judged: Index, keys: Ints) -> bool:
    """Whether half of the judged subjects, or half of those of the lists, are in both."""
    listed = Index.of(keys).keys
    found = int((judged.find(listed) < len(judged.keys)).sum())
    return 2 * found >= min(len(judged.keys), max(len(listed), 1))
