"""Finished lists as flat arrays, and what each list adds up to."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, discounts, offsets_of, owners, places, sums_by
from evenrank.reranking.batches.exposure import Exposure
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.tables.candidates.cleaning import Lists


@dataclass(frozen=True, eq=False)
class TopKLists:
    """Each list's items in the order shown, at most k of them. A user may have many lists."""

    user_keys: Ints
    offsets: Ints
    item_keys: Ints
    k: int
    places: Ints
    """Each slot's position in its list, from 0."""

    @classmethod
    def of(cls, parts: Iterable[tuple[Lists, Ints]], k: int) -> "TopKLists":
        """Join shards' picks."""
        pieces = [
            (lists.user_keys, (picks >= 0).sum(axis=1), lists.item_keys[picks[picks >= 0]])
            for lists, picks in parts
        ]
        users, lengths, items = map(np.concatenate, zip(*pieces, strict=True))
        offsets = offsets_of(lengths)
        return cls(users, offsets, items, k, places(offsets).astype(np.int32))

    @cached_property
    def owners(self) -> Ints:
        """The list of each slot."""
        return owners(self.offsets)

    @cached_property
    def worth(self) -> Floats:
        """The discount of each slot."""
        return discounts(self.k)[self.places]

    def exposures(self, catalogue: Catalogue, items: Ints) -> dict[str, Exposure]:
        """Each list's `share` and `exposure`, given each slot's item in the catalogue."""
        return {
            name: Exposure.of(catalogue, items, weights, self.owners, len(self.user_keys))
            for name, weights in {"share": None, "exposure": self.worth}.items()
        }

    def per_list(self, slot_values: Floats | Flags) -> Floats:
        """Add up over each list's slots."""
        return sums_by(self.owners, slot_values, len(self.user_keys))
