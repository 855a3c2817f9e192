"""What a fit learns of the candidates before it looks for prices."""

from functools import partial
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, owners, ratio, sums_by
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.profiles import HistoryTotals
from evenrank.reranking.selection.batch import Batch
from evenrank.reranking.selection.valuation import history_arrays
from evenrank.reranking.selection.valuation_kernels import Typical
from evenrank.shards import Shards


class CandidateSums(NamedTuple):
    """Sums over the lists of a fit."""

    lists_with_a_spread: int
    log_spreads: float
    unsure_pins: int
    offered: Floats
    """How often each item would be in a history if users followed the recommender."""
    occurs: Ints
    """How often each item is a candidate."""
    unmasked: Ints
    """The same, where it is not masked."""
    lists: int

    @classmethod
    def of(cls, batches: Shards[Batch], catalogue: Catalogue, *, by_item: bool) -> "CandidateSums":
        """Add up the batches; by item too, if asked."""
        return batches.total(partial(_sums, catalogue.unknown + 1 if by_item else 0))

    def learned(self, catalogue: Catalogue, history: HistoryTotals | None) -> dict[str, Floats]:
        """The arrays that `Valuation` needs."""
        spread = np.exp(self.log_spreads / max(self.lists_with_a_spread, 1))
        arrays = {"typical": np.array(Typical(spread))}
        if history is not None:
            arrays |= {"offered": self.offered[:-1], **history_arrays(catalogue, history)}
        return arrays


def _sums(items: int, batch: Batch) -> CandidateSums:
    offered = np.zeros(0)
    occurs = unmasked = np.zeros(0, np.int64)
    if items:
        # Each history's size is shared out over its user's candidates by relevance.
        relevance = batch.lists.relevance
        whose = owners(batch.lists.offsets)
        totals = sums_by(whose, relevance, len(batch.rows))
        per_relevance = ratio(batch.profiles.sizes[batch.rows], totals, 0.0)
        offered = sums_by(batch.items, per_relevance[whose] * relevance, items)
        occurs = np.bincount(batch.items, minlength=items)
        masked = np.arange(len(whose)) >= batch.lists.movable["end"][whose]
        unmasked = occurs - np.bincount(batch.items[masked], minlength=items)
    spreads = batch.lists.scales["spread"]
    spreads = spreads[spreads > 0]
    unsure_pins = int(batch.lists.movable["unsure_pins"].sum())
    return CandidateSums(
        lists_with_a_spread=len(spreads),
        log_spreads=float(np.log(spreads).sum()),
        unsure_pins=unsure_pins,
        offered=offered,
        occurs=occurs,
        unmasked=unmasked,
        lists=len(batch.rows),
    )
