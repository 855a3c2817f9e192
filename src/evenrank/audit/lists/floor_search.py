"""The search for floors that bring each low group as near to its baseline as it can get."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, ratio
from evenrank.audit.lists.item_groups import ItemGroups
from evenrank.audit.lists.shares import ItemLists
from evenrank.evaluation.budget import named_floors
from evenrank.evaluation.offline import MeanAccuracy, OfflineEvaluation
from evenrank.evaluation.top_k_lists import TopKLists
from evenrank.reranking.fitting.refusals import OutOfReachError
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.selection.batch import Batch
from evenrank.reranking.selection.measures import Measure, exposure_weights, slot_weights
from evenrank.tables.limits import FLOORS

NEAR_ENOUGH = 0.95
"""A group that floors bring to this part of its baseline is within reach."""
_SLACK = 0.98
_PART_OF_THE_MOST = 0.8
LOW = 0.995
"""A ratio below this reads as under 1.00."""
_MOST_RETREATS = 30


class FloorOutcome(NamedTuple):
    """What some floors give. Arrays have an entry for each group of the audit."""

    floors: Floats
    measured: Floats
    """The one of `exposure` and `share` that the floors are on."""
    exposure: Floats
    share: Floats
    accuracy: MeanAccuracy


@dataclass(frozen=True)
class FloorSearch:
    """Runs floors on the candidates exactly as `rerank` would."""

    evaluation: OfflineEvaluation
    groups: ItemGroups
    measure: Measure

    @cached_property
    def unchanged(self) -> FloorOutcome:
        """The recommender's own order."""
        return self._measure(self.evaluation.unchanged, np.zeros(self.groups.count))

    @cached_property
    def most(self) -> Floats:
        """Each group's part if its candidates came first in every list, caps aside."""
        from scipy.sparse import csr_array

        k = self.evaluation.k
        matrix = self.groups.matrix
        worth = np.append(0, slot_weights(self.measure, k).cumsum())

        def best_case(batch: Batch) -> tuple[Floats, float]:
            offsets = batch.lists.offsets
            items = batch.items
            shape = len(offsets) - 1, matrix.shape[0]
            counts: Any = csr_array((np.ones(len(items)), items, offsets), shape) @ matrix
            counts.data = worth[np.minimum(counts.data, k).astype(np.int64)]
            return counts.sum(axis=0), worth[np.minimum(np.diff(offsets), k)].sum()

        return ratio(*self.evaluation.batches.total(best_case))

    def meet(self, wanted: Floats, low: Flags) -> FloorOutcome:
        """Floors for the groups that are low, and for any that would become so as others rise."""
        low = (low | (self.unchanged.measured < LOW * wanted)) & (wanted > 0)
        while low.any():
            floors = np.array([_round_down(each) for each in np.where(low, wanted, 0)])
            method = Targets(at_least=self.at_least(floors), measure=self.measure)
            reranked = self._measure(self.evaluation.lists(method), floors)
            if not (fallen := ~low & (reranked.measured < LOW * wanted)).any():
                return reranked
            low = low | fallen
        return self.unchanged

    def as_near_as_possible(self, baseline: Floats, low: Flags) -> tuple[Floats, FloorOutcome]:
        """The part to ask for each group, and what that gives."""
        now = self.unchanged.measured
        wanted = np.minimum(baseline, _SLACK * self.most)
        # The last of what the candidates allow costs the most, and would still fall short.
        wanted = np.where(wanted >= NEAR_ENOUGH * baseline, wanted, _PART_OF_THE_MOST * self.most)
        wanted[np.argsort(ratio(now, wanted, np.inf), kind="stable")[FLOORS:]] = 0
        for retreat in range(_MOST_RETREATS):
            try:
                return wanted, self.meet(wanted, low)
            except OutOfReachError:
                if retreat == 0:  # Baselines that add up to 1 leave no room for rounding.
                    wanted = np.minimum(wanted, _SLACK * baseline)
                    continue
            strain = ratio(wanted - now, self.most - now, 0)
            hardest = np.where(wanted > 0, strain, -np.inf).argmax()
            gain = wanted[hardest] - now[hardest]
            wanted[hardest] = now[hardest] + gain / 2 if gain > 0.1 * now[hardest] else 0
        return np.zeros(len(wanted)), self.unchanged

    def at_least(self, floors: Floats) -> dict[str, dict[str, float]]:
        """Floors by feature and value."""
        catalogue = self.evaluation.catalogue
        own = floors[self.groups.single].tolist()
        return named_floors(catalogue, dict(zip(catalogue.protected.tolist(), own, strict=True)))

    def _measure(self, shown: TopKLists, floors: Floats) -> FloorOutcome:
        worth = exposure_weights(self.measure, shown.k)[shown.places]
        lists = ItemLists.of(shown.offsets, self.evaluation.positions(shown), worth)
        exposure = lists.shares(self.groups)[:, 0]
        share = lists.unweighted().shares(self.groups)[:, 0]
        return FloorOutcome(
            floors=floors,
            measured=share if self.measure == "slots" else exposure,
            exposure=exposure,
            share=share,
            accuracy=self.evaluation.accuracy(shown),
        )


def _round_down(share: float) -> float:
    """To four significant digits."""
    digits = 3 - math.floor(math.log10(share)) if share else 0
    return float(math.floor(share * 10**digits + 1e-6) / 10**digits)
