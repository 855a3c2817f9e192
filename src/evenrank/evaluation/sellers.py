"""The seller's view of some lists."""

import numpy as np

from evenrank.arrays import Floats, Ints, offsets_of, owners, ratio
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

    Attributes:
        candidates: All the lists in one bundle, with each candidate's seller as its kind.
        fair: Each seller's fair share, in slots.
        offered: Which sellers have a candidate.
        within_reach: Which sellers' candidates could give them all of their fair share.
    """

    def __init__(self, evaluation: OfflineEvaluation, feature: str) -> None:
        self._evaluation = evaluation
        self.feature = feature
        self.k = evaluation.k
        catalogue = evaluation.catalogue
        values = catalogue.values_of(feature)
        own = np.isin(catalogue.values.entries, values)
        items = owners(catalogue.values.offsets)[own]
        if len(np.unique(items)) < len(items):
            raise InputError(
                f"The seller's view needs one {feature} an item, but some have several."
            )
        self._of_item = np.full(catalogue.unknown + 1, len(values), np.uint32)
        self._of_item[items] = catalogue.values.entries[own] - values[:1]
        batches = list(evaluation.batches)
        lengths = np.concatenate([np.diff(batch.lists.offsets) for batch in batches])
        offsets = offsets_of(lengths)
        movable = np.concatenate([batch.lists.movable for batch in batches])
        moved_by = offsets[:-1] - np.concatenate([batch.lists.offsets[:-1] for batch in batches])
        movable["start"] += moved_by
        movable["end"] += moved_by
        items = np.concatenate([batch.items for batch in batches])
        relevance = np.concatenate([batch.lists.relevance for batch in batches])
        self._item_keys = np.concatenate([batch.lists.item_keys for batch in batches])
        spreads = np.concatenate([batch.lists.scales["spread"] for batch in batches])
        # Both papers add up the recommender's own scores. A guest's list counts as a usual one.
        usual = ratio(spreads.sum(), (spreads > 0).sum(), 1.0)
        scores = relevance * np.where(spreads > 0, spreads / usual, 1.0).repeat(lengths)
        lists = CandidateLists(offsets, items, relevance, movable)
        self.candidates = PricedCandidates(lists, self._of_item[items], scores)

        # A seller can have at most k slots of a list, however many candidates it has there.
        width = len(values) + 1
        pairs, held = np.unique(owners(offsets) * width + self._of_item[items], return_counts=True)
        most = np.bincount(pairs % width, np.minimum(held, self.k), width)[:-1]
        self.offered = most > 0
        sizes = catalogue.available_per_value[values]
        self.fair = len(evaluation.unchanged.item_keys) * ratio(sizes, sizes[self.offered].sum(), 0)
        self._fair_of_all = len(evaluation.unchanged.item_keys) * ratio(sizes, sizes.sum(), 0)
        self.within_reach = (most >= self.fair) & (self.fair > 0)

    def metrics(self, shown: TopKLists) -> dict[str, float]:
        """`guarantee` and `worst_off` are of those within reach, and `never_shown` and `gini` of
        those with a candidate. The others are of all that have an item to show.
        """
        sellers = self._of_item[self._evaluation.positions(shown)]
        slots = np.bincount(sellers, minlength=len(self.fair) + 1)[:-1]
        parts = ratio(slots, self.fair, 0.0)
        reachable = parts[self.within_reach] if self.within_reach.any() else np.array([np.nan])
        stocked = self._fair_of_all > 0
        of_all = slots[stocked] / self._fair_of_all[stocked]
        metrics = {
            "guarantee": float(np.quantile(reachable, 1 - _GUARANTEED)),
            "worst_off": float(reachable.min()),
            "never_shown": float((slots[self.offered] == 0).sum()),
            "gini": gini(parts[self.offered]),
            "guarantee_of_all": float(np.quantile(of_all, 1 - _GUARANTEED)),
            "never_shown_of_all": float((of_all == 0).sum()),
        }
        inserts = self._evaluation.reranker.policy.method._inserts()
        return metrics | (self._evaluation.insert_hits(shown) if inserts else {})

    def top_k(self, candidates: PricedCandidates, prices: Floats) -> Ints:
        """Each list's best candidates at these prices, within any caps."""
        return top_k(candidates, prices, self.k, self._evaluation.catalogue.cap_arrays)[0]

    def lists(self, picks: Ints) -> TopKLists:
        """The picks in the recommender's order, which loses least, since only slots count here."""
        # As unsigned numbers, the -1 of an empty slot sorts last.
        picks = np.sort(picks.view(np.uint64), axis=1).view(np.int64)
        return TopKLists.picked(
            self._evaluation.unchanged.user_keys, self._item_keys, picks, self.k
        )
