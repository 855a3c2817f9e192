"""What a method picks from, and what it picked. One request is a batch of one list."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from evenrank.arrays import Flags, Ints
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.profiles import Profiles
from evenrank.reranking.selection.bundles import CandidateLists, InsertOptions
from evenrank.tables import limits
from evenrank.tables.candidates.cleaning import Lists, RawLists
from evenrank.tables.candidates.cleaning_kernels import PADDING_KEY

Within: TypeAlias = tuple[tuple[int, ...], ...]
"""For each of some features, values of the catalogue. An item must have one of each."""


class InsertLimits(NamedTuple):
    """What a request says of inserts. By default, nothing."""

    most: int = limits.INSERTS
    barred: Ints = np.empty(0, np.uint32)
    """Positions in the policy's catalogue."""
    within: Within = ()


ANY_INSERTS = InsertLimits()


class Batch(NamedTuple):
    """A shard of cleaned lists, with its items and users looked up."""

    lists: Lists
    items: Ints
    """Each candidate's position in the catalogue."""
    profiles: Profiles
    rows: Ints
    """Each list's user, as a position in the profiles."""
    own_catalogue: Catalogue | None = None
    """The catalogue that `items` refer to, where one request has changed the policy's."""
    removals: Ints | None = None
    """The `Removal` of each raw candidate, where a guard removes any."""
    insert_limits: InsertLimits = ANY_INSERTS
    inserts: InsertOptions | None = None
    """What a selector has offered each list. Positions in the batch go on through these."""

    def choices(self) -> Ints:
        """The item at each position in the batch."""
        if self.inserts is None:
            return self.items
        return np.concatenate((self.items, self.inserts.items))

    def choice_keys(self) -> Ints:
        """The keys of those items."""
        if self.inserts is None:
            return self.lists.item_keys
        return np.concatenate((self.lists.item_keys, self.inserts.keys))

    def places_of(self, positions: Ints, rows: Ints) -> Ints:
        """Where positions in the batch stand in their lists, with options after candidates."""
        positions = positions.astype(np.int64)
        offsets = self.lists.offsets
        places = positions - offsets[rows]
        if self.inserts is None:
            return np.asarray(places)
        options = positions - len(self.items) - self.inserts.offsets[rows]
        return np.where(options < 0, places, offsets[rows + 1] - offsets[rows] + options)

    def positions_at(self, places: Ints, row: int) -> Ints:
        """The reverse, for one list; −1 for a place that it does not have."""
        positions = np.arange(*self.lists.offsets[row : row + 2])
        if self.inserts is not None:
            options = len(self.items) + np.arange(*self.inserts.offsets[row : row + 2])
            positions = np.append(positions, options)
        return np.append(positions, -1)[np.where(places < len(positions), places, -1)]

    def candidates(self) -> CandidateLists:
        """The lists, as the kernels take them."""
        lists = self.lists
        return CandidateLists(lists.offsets, self.items, lists.relevance, lists.movable)

    def top(self, k: int) -> Ints:
        """The picks that keep the recommender's order."""
        picks = self.lists.offsets[:-1, None] + np.arange(k)
        return np.where(picks < self.lists.offsets[1:, None], picks, -1)


Pick: TypeAlias = Callable[[Batch, int], Ints]
"""Picks k of each list's candidates: a row per list of positions in the batch, padded with -1."""


class Selection(NamedTuple):
    """A batch, and what was picked from it."""

    batch: Batch
    picks: Ints

    def inserted(self) -> Flags:
        """Which picks were no candidates."""
        return np.asarray(self.picks >= len(self.batch.items))

    def items(self) -> Ints:
        """The item in each filled slot, list after list."""
        return self.batch.choices().take(self.picks[self.picks >= 0])

    def item_keys(self) -> Ints:
        """The keys of those items."""
        return self.batch.choice_keys().take(self.picks[self.picks >= 0])

    def insert_keys(self) -> Ints:
        """Shaped as the picks: the key of each insert, and `PADDING_KEY` in any other slot."""
        keys = np.full(self.picks.shape, PADDING_KEY)
        if (options := self.batch.inserts) is not None:
            inserted = self.inserted()
            keys[inserted] = options.keys[self.picks[inserted] - len(self.batch.items)]
        return keys

    def item_rows(self) -> Ints:
        """Each list's items, padded with -1 as the picks are."""
        return self._at_picks(self.batch.choices())

    def positions(self) -> Ints:
        """Where each pick stood in the raw lists; -1 for padding and for inserts."""
        return self._at_picks(self.batch.lists.positions)

    def positions_within(self, raw: RawLists) -> Ints:
        """The same, counted from the start of its own list."""
        return np.asarray(np.maximum(self.positions() - raw.offsets[:-1, None], -1))

    def _at_picks(self, by_position: Ints) -> Ints:
        if not len(by_position):
            return np.full_like(self.picks, -1)
        # As an unsigned number, -1 is past the end too.
        there = self.picks.view(np.uint64) < len(by_position)
        return np.where(there, by_position.take(self.picks, mode="clip"), np.int64(-1))
