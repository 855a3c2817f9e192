"""The seller's view of some lists."""

from dataclasses import replace

import numpy as np

from evenrank.arrays import Floats, Ints, offsets_of, owners, places, ratio
from evenrank.errors import InputError
from evenrank.evaluation.list_metrics import gini
from evenrank.evaluation.offline import OfflineEvaluation
from evenrank.evaluation.top_k_lists import TopKLists
from evenrank.reranking.selection.bundles import CandidateLists, PricedCandidates
from evenrank.reranking.selection.picking import top_k

_GUARANTEED = 0.95


class Sellers:
    """The values of a feature, each with its fair share of the slots.

    One more seller, whose fair share is 0, has the items that have no value.
    """

    def __init__(self, evaluation: OfflineEvaluation, feature: str) -> None:
        self._evaluation, catalogue, k = evaluation, evaluation.catalogue, evaluation.k
        self.feature, self.k = feature, k
        values, (offsets, entries) = catalogue.values_of(feature), catalogue.values
        own = np.isin(entries, values)
        items, count = owners(offsets)[own], len(values)
        if len(np.unique(items)) < len(items):
            raise InputError(
                f"The seller's view needs one {feature} an item, but some have several."
            )
        self._of_item = np.full(catalogue.unknown + 1, count, np.uint32)
        self._of_item[items] = entries[own] - values[:1]
        batches = list(evaluation.batches)
        lengths = np.concatenate([np.diff(batch.lists.offsets) for batch in batches])
        offsets = offsets_of(lengths)
        ordinary = offsets[:-1, None] + np.concatenate(
            [batch.lists.ordinary - batch.lists.offsets[:-1, None] for batch in batches]
        )
        items = np.concatenate([batch.items for batch in batches])
        relevance = np.concatenate([batch.lists.relevance for batch in batches])
        self._item_keys = np.concatenate([batch.lists.item_keys for batch in batches])
        spreads = np.concatenate([batch.lists.scales[:, 0] for batch in batches])
        # Both papers add up the recommender's own scores.
        scores = relevance * ratio(spreads, spreads.mean(), 1.0).repeat(lengths)
        lists = CandidateLists(offsets, items, relevance, ordinary)
        self.candidates = PricedCandidates(lists, self._of_item[items], scores)

        width = count + 1
        pairs, held = np.unique(owners(offsets) * width + self._of_item[items], return_counts=True)
        most = np.bincount(pairs % width, np.minimum(held, k), width)[:-1]
        sizes, self.offered = catalogue.items_per_value[values], most > 0
        self.fair = len(evaluation.unchanged.item_keys) * ratio(sizes, sizes[self.offered].sum(), 0)
        self.within_reach = (most >= self.fair) & (self.fair > 0)

    def metrics(self, shown: TopKLists) -> dict[str, float]:
        """`guarantee`, `never_shown` and `gini`, over the sellers that have a candidate."""
        sellers = self._of_item[self._evaluation.positions(shown)]
        slots = np.bincount(sellers, minlength=len(self.fair) + 1)[:-1]
        offered, within_reach = self.offered, self.within_reach
        parts = ratio(slots, self.fair, 0.0)
        least = np.quantile(parts[within_reach], 1 - _GUARANTEED) if within_reach.any() else np.nan
        never = float((slots[offered] == 0).sum())
        return {"guarantee": float(least), "never_shown": never, "gini": gini(parts[offered])}

    def top_k(self, candidates: PricedCandidates, prices: Floats) -> Ints:
        """Each list's best candidates at these prices, within any caps."""
        return top_k(candidates, prices, self.k, self._evaluation.catalogue.cap_arrays)[0]

    def lists(self, picks: Ints) -> TopKLists:
        """Only slots count for a seller here, so the recommender's order loses least."""
        picks = np.sort(picks.view(np.uint32), axis=1).view(np.int32)
        offsets, unchanged = offsets_of((picks >= 0).sum(axis=1)), self._evaluation.unchanged
        keys, at = self._item_keys[picks[picks >= 0]], places(offsets).astype(np.int32)
        return replace(unchanged, offsets=offsets, item_keys=keys, places=at)
