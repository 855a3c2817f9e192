"""What was served under one policy. A request only leaves a note; notes are added up in bulk."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from evenrank.arrays import offsets_of, take_rows
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.policy.guards import Removal
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.selection.batch import Selection
from evenrank.serve.sharing import Counts

MOST_VALUES = 500
"""Each value is a few time series, and a policy may protect 10,000."""
_CANDIDATES_PER_SETTLING = 1 << 15
_NOTES_PER_SETTLING = 256


class ExposureCounters:
    """Counts for this policy alone, which also go into `lifetime`, shared with earlier ones.

    A key is a count's name, followed for `value_slots` by the feature and the value.
    """

    def __init__(self, policy: Policy, lifetime: Counts) -> None:
        catalogue = policy.catalogue
        method = policy.method
        self._catalogue = catalogue
        self._lifetime = lifetime
        self._counts: Counts = Counter()
        self._notes: list[Selection] = []
        self._candidates_noted = 0
        self._closed = False

        self.share_floor: float | None = None
        floors: dict[int, float] = {}
        if isinstance(method, Targets):
            self.share_floor = method.share
            for feature, shares in method.at_least.items():
                floors.update(zip(catalogue.find(feature, shares), shares.values(), strict=True))
        self.floors = dict(zip(catalogue.describe(floors), floors.values(), strict=True))
        wanted = list(dict.fromkeys([*floors, *catalogue.protected.tolist()]))
        followed = wanted[:MOST_VALUES]
        self.values = catalogue.describe(followed)
        self.values_left_out = len(wanted) - len(followed)
        self._places = np.full(len(catalogue.value_features), len(followed))
        self._places[followed] = np.arange(len(followed))

    def record(self, selection: Selection) -> None:
        """Note a list."""
        self._notes.append(selection)
        self._candidates_noted += len(selection.batch.items)
        full = self._candidates_noted >= _CANDIDATES_PER_SETTLING
        if full or len(self._notes) >= _NOTES_PER_SETTLING or self._closed:
            self.settled()

    def close(self) -> None:
        """Keep no more notes: nobody will ask for them, but a last request may yet finish."""
        self._closed = True
        self.settled()

    def settled(self) -> Counts:
        """The counts, brought up to date."""
        alike = defaultdict(list)
        for note in self._notes:
            alike[note.batch.own_catalogue, note.picks.shape[1]].append(note)
        self._notes = []
        self._candidates_noted = 0
        for counts in map(self._count, alike.values()):
            self._counts.update(counts)
            self._lifetime.update(counts)
        return self._counts

    def _count(self, notes: list[Selection]) -> dict[tuple[str, ...], int]:
        """For lists of one length whose items refer to one catalogue."""
        batches = [note.batch for note in notes]
        catalogue = batches[0].own_catalogue or self._catalogue
        candidates = np.concatenate([batch.items for batch in batches])
        picks = np.concatenate([note.picks for note in notes])
        histories = [batch.profiles.sizes.item(batch.rows.item(0)) for batch in batches]
        rows, places = np.nonzero(picks >= 0)
        choices = [batch.choices() for batch in batches]
        starts = offsets_of(np.array(list(map(len, choices))))[rows]
        items = np.concatenate(choices)
        shown = items[starts + picks[rows, places]]
        lengths = np.array([len(batch.items) for batch in batches])[rows]
        own = items[(starts + places)[places < lengths]]
        if catalogue is not self._catalogue:
            candidates = self._catalogue.index.find(catalogue.index.keys[candidates])
        removals = [batch.removals for batch in batches if batch.removals is not None]
        removed = np.bincount(
            np.concatenate([np.empty(0, np.uint8), *removals]), None, len(Removal)
        )
        unknown = np.count_nonzero(candidates == self._catalogue.unknown)
        sums: dict[str, Any] = {
            "lists": len(picks),
            "short_lists": np.count_nonzero(picks[:, -1] < 0),
            "lists_without_history": histories.count(0),
            "candidates": len(candidates) + removed.sum() - removed[Removal.NONE],
            "unknown_items": unknown + removed[Removal.UNKNOWN],
            "slots": len(shown),
            "inserts": np.count_nonzero(picks[rows, places] >= lengths),
            "protected_slots": np.count_nonzero(catalogue.protected_items[shown]),
            "protected_slots_before": np.count_nonzero(catalogue.protected_items[own]),
        }
        offsets, values = catalogue.values
        slots = np.bincount(self._places[values[take_rows(offsets, shown)[1]]])[: len(self.values)]
        counts: dict[tuple[str, ...], int] = {(name,): int(each) for name, each in sums.items()}
        for at in np.flatnonzero(slots):
            counts["value_slots", *self.values[at]] = int(slots[at])
        return counts
