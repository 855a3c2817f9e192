"""What a method picks from, and what it picked. One request is a batch of one list."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from evenrank.arrays import Ints
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.profiles import Profiles
from evenrank.reranking.selection.bundles import CandidateLists
from evenrank.tables.candidates.cleaning import Lists, RawLists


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

    def items(self) -> Ints:
        """The item in each filled slot, list after list."""
        return self.batch.items.take(self.picks[self.picks >= 0])

    def item_rows(self) -> Ints:
        """Each list's items, padded with -1 as the picks are."""
        return self._at_picks(self.batch.items)

    def positions_within(self, raw: RawLists) -> Ints:
        """Where each pick stood in its own raw list, padded with -1 as the picks are."""
        positions = self._at_picks(self.batch.lists.positions)
        return np.asarray(np.maximum(positions - raw.offsets[:-1, None], -1))

    def _at_picks(self, by_candidate: Ints) -> Ints:
        if not len(by_candidate):
            return self.picks
        return np.where(self.picks < 0, np.int64(-1), by_candidate.take(self.picks))
