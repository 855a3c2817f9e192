"""What each candidate is worth to its user, and so what a swap costs. No price enters here.

From scores alone, a candidate is worth its scaled relevance times the user's cost weight. A history
sharpens that estimate. It then decides which swaps are made, but never makes one unpaid.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, ratio
from evenrank.reranking.methods.base import Batch
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.profiles import HistoryTotals, taste_values
from evenrank.reranking.selection import scratch
from evenrank.reranking.selection.constants import Constants
from evenrank.reranking.selection.valuation_kernels import (
    Histories,
    HistoryModel,
    Typical,
    add_offers,
)
from evenrank.shards import Shards
from evenrank.tables.keys.numbering import ByKey


class CandidateSums(NamedTuple):
    """Sums over the lists of a fit."""

    lists: int
    log_spreads: float
    """Both of the lists that have a spread."""
    unsure_pins: int
    offered: Floats
    """How often each item would be in a history if users followed the recommender."""
    occurs: Ints
    """How often each item is a candidate."""

    @classmethod
    def of(cls, batches: Shards[Batch], catalogue: Catalogue, *, by_item: bool) -> "CandidateSums":
        """Add up the batches; by item too, if asked."""
        return batches.total(partial(_sums, (catalogue.unknown + 1) * by_item))

    def learned(self, catalogue: Catalogue, history: HistoryTotals | None) -> dict[str, Floats]:
        """What `Valuation` needs."""
        typical = np.array(Typical(np.exp(self.log_spreads / max(self.lists, 1))))
        if history is None:
            return {"typical": typical}
        return {"typical": typical, "offered": self.offered[:-1]} | history_arrays(
            catalogue, history
        )


def _sums(items: int, batch: Batch) -> CandidateSums:
    lists, offered, occurs = batch.lists, np.zeros(items), np.zeros(items, np.int64)
    if items:
        add_offers(batch.candidates(), batch.profiles.sizes[batch.rows], offered, occurs)
    spreads = lists.scales[lists.scales[:, 0] > 0, 0]
    unsure = int((lists.ordinary[:, 0] - lists.ordinary[:, 2]).sum())
    return CandidateSums(len(spreads), float(np.log(spreads).sum()), unsure, offered, occurs)


def history_arrays(catalogue: Catalogue, history: HistoryTotals) -> dict[str, Floats]:
    """What `Valuation` needs of everyone's histories."""
    return {
        "sizes": np.array([history.popularity.values.sum(), history.log_sizes]) / history.users,
        "item_keys": catalogue.index.keys,
        "popularity": history.popularity.get(catalogue.index.keys),
    }


class Valuation:
    """Values candidates with what a fit, or the histories alone, say."""

    def __init__(
        self, catalogue: Catalogue, arrays: Mapping[str, Floats], constants: Constants
    ) -> None:
        self.numbers = np.array([*Typical(*arrays.get("typical", ())), *constants], float)
        self.model = None
        if "sizes" not in arrays:
            return
        keys, pseudo_count = np.asarray(arrays["item_keys"], np.int64), constants.pseudo_count
        had, offered = (
            np.append(arrays.get(name, np.zeros(len(keys))), 0.0)
            for name in ("popularity", "offered")
        )
        lifts = constants.popularity * np.log(had + pseudo_count)
        lifts -= constants.over_offered * np.log(offered + pseudo_count)
        self._lifts = ByKey.of(keys, lifts[:-1], lifts[-1])
        had = np.append(had[self._lifts.lookup.find(catalogue.index.keys)], 0.0)
        shares = ratio(catalogue.value_totals(had), had.sum(), 0.0)
        shares = np.where(taste_values(catalogue), shares, -1.0)
        crowding = max(1.0, float(shares[shares >= 0].sum()) / constants.values_for_full_taste)
        mean_size, mean_log_size = arrays["sizes"].tolist()
        # The lanes' filler is one more value, which is no taste.
        self._values, shares = catalogue.values, np.append(shares, -1.0)
        item_parts = self._item_lifts(catalogue), catalogue.values.in_lanes(len(shares) - 1)
        taste = constants.taste / crowding
        self.model = HistoryModel(mean_size, mean_log_size, *item_parts, shares, taste)

    @property
    def scratch_size(self) -> int:
        """How many zeros `taste_lifts` needs."""
        return 3 * len(self.model.value_shares) if self.model else 0

    def weight_for(self, factor: float) -> float:
        """The cost weight that puts this factor on a list's values."""
        return factor**2 if self.model else factor

    def _item_lifts(self, catalogue: Catalogue) -> Floats:
        return np.append(self._lifts.get(catalogue.index.keys), self._lifts.values[-1])

    def histories(self, batch: Batch) -> Histories | None:
        """What the kernels need to value a batch by its users' histories, if these are used."""
        if (model := self.model) is None:
            return None
        if (own := batch.own_catalogue) and own.values is not self._values:
            lanes = own.values.in_lanes(len(model.value_shares) - 1)
            model = model._replace(item_lifts=self._item_lifts(own), item_values=lanes)
        users, zeros = batch.profiles, scratch.zeros(self.scratch_size)
        return Histories(model, batch.rows, users.sizes, users.tastes, users.taste_counts, zeros)
