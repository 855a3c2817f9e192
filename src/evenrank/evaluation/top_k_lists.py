"""Finished lists as flat arrays, and what each list adds up to."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, discounts, offsets_of, owners, places, sums_by
from evenrank.reranking.batches.exposure import Exposure
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection.batch import Selection
from evenrank.reranking.selection.measures import Measure, exposure_weights


@dataclass(frozen=True, eq=False)
class TopKLists:
    """Each list's items in the order shown, at most k of them. A user may have many lists."""

    user_keys: Ints
    offsets: Ints
    item_keys: Ints
    k: int
    places: Ints
    """Each slot's position in its list, from 0."""
    request_keys: Ints | None = None
    """Each list's request, where the lists came from a table that has requests."""
    inserted: Flags | None = None
    """Which slots hold an item that was no candidate, where any may."""

    @classmethod
    def of(cls, selection: Selection) -> "TopKLists":
        """The lists that a selector picked."""
        batch, picks = selection
        lists = cls.picked(batch.lists.user_keys, batch.choice_keys(), picks, picks.shape[1])
        if batch.inserts is None:
            return lists
        return replace(lists, inserted=selection.inserted()[picks >= 0])

    @classmethod
    def picked(cls, user_keys: Ints, candidates: Ints, picks: Ints, k: int) -> "TopKLists":
        """`picks` has a row for each list: positions among the candidates' keys, then -1s."""
        filled = picks >= 0
        offsets = offsets_of(filled.sum(axis=1))
        at = places(offsets).astype(np.int32)
        return cls(user_keys, offsets, candidates[picks[filled]], k, at)

    @classmethod
    def joined(cls, shards: Iterable["TopKLists"]) -> "TopKLists":
        """The lists of several shards, laid end to end."""
        parts = list(shards)
        requests = [part.request_keys for part in parts if part.request_keys is not None]
        inserted = [part.inserted for part in parts if part.inserted is not None]
        return cls(
            user_keys=np.concatenate([part.user_keys for part in parts]),
            offsets=offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            item_keys=np.concatenate([part.item_keys for part in parts]),
            k=parts[0].k,
            places=np.concatenate([part.places for part in parts]),
            request_keys=np.concatenate(requests) if requests else None,
            inserted=np.concatenate(inserted) if inserted else None,
        )

    @cached_property
    def owners(self) -> Ints:
        """The list of each slot."""
        return owners(self.offsets)

    @cached_property
    def worth(self) -> Floats:
        """The discount of each slot."""
        return discounts(self.k)[self.places]

    def weightings(self, measure: Measure) -> dict[str, Floats | None]:
        """What each slot counts for in `share`, which is 1, and in `exposure`."""
        return {"share": None, "exposure": exposure_weights(measure, self.k)[self.places]}

    def exposures(
        self, catalogue: Catalogue, items: Ints, measure: Measure = "exposure"
    ) -> dict[str, Exposure]:
        """Each list's `share` and `exposure`, given each slot's item in the catalogue."""
        return {
            name: Exposure.of(catalogue, items, weights, self.owners, len(self.user_keys))
            for name, weights in self.weightings(measure).items()
        }

    def per_list(self, slot_values: Floats | Flags) -> Floats:
        """Add up over each list's slots."""
        return sums_by(self.owners, slot_values, len(self.user_keys))
