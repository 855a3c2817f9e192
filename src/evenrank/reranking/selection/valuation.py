"""What each candidate is worth to its user, and so what a swap costs. No price enters here.

From scores alone, a candidate is worth its scaled relevance times the user's cost weight. A history
sharpens that estimate. It then decides which swaps are made, but never makes one unpaid.
"""

from collections.abc import Mapping

import numpy as np

from evenrank.arrays import Floats, ratio
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.profiles import HistoryTotals, taste_values
from evenrank.reranking.selection.constants import Constants
from evenrank.reranking.selection.history_kernels import HistoryModel
from evenrank.reranking.selection.valuation_kernels import Typical
from evenrank.tables.keys.numbering import ByKey


def history_arrays(catalogue: Catalogue, history: HistoryTotals) -> dict[str, Floats]:
    """What `Valuation` needs of everyone's histories."""
    return {
        "sizes": np.array([history.popularity.values.sum(), history.log_sizes]) / history.users,
        "item_keys": catalogue.index.keys,
        "popularity": history.popularity.get(catalogue.index.keys),
    }


class Valuation:
    """What a fit, or the histories alone, say about values. `arrays` are as a policy saves them."""

    def __init__(
        self, catalogue: Catalogue, arrays: Mapping[str, Floats], constants: Constants
    ) -> None:
        self.constants = constants
        self.typical = Typical(*arrays.get("typical", ()))  # Format 1 has only the spread.
        self.uses_history = "sizes" in arrays
        if not self.uses_history:
            return
        self._mean_size, self._mean_log_size = arrays["sizes"].tolist()
        keys = np.asarray(arrays["item_keys"], np.int64)
        # The last entry is for an item that nobody has had or been offered.
        had = np.append(arrays["popularity"], 0.0)
        offered = np.append(arrays.get("offered", np.zeros(len(keys))), 0.0)
        lifts = constants.popularity * np.log(had + constants.pseudo_count)
        lifts -= constants.over_offered * np.log(offered + constants.pseudo_count)
        self._lifts = ByKey.of(keys, lifts[:-1], lifts[-1])
        had = np.append(had[self._lifts.lookup.find(catalogue.index.keys)], 0.0)
        shares = ratio(catalogue.value_totals(had), had.sum(), 0.0)
        tastes = taste_values(catalogue)
        # One more value, which is no taste, pads the items' rows.
        self._value_shares = np.append(np.where(tastes, shares, -1.0), -1.0)
        self._crowding = max(1.0, float(shares[tastes].sum()) / constants.values_for_full_taste)

    def model_for(self, catalogue: Catalogue) -> HistoryModel | None:
        """What the kernels need for this catalogue's items; None where no history is used."""
        if not self.uses_history:
            return None
        return HistoryModel(
            mean_size=self._mean_size,
            mean_log_size=self._mean_log_size,
            item_lifts=np.append(self._lifts.get(catalogue.index.keys), self._lifts.values[-1]),
            item_values=catalogue.values.padded(len(self._value_shares) - 1),
            value_shares=self._value_shares,
            taste_weight=self.constants.taste / self._crowding,
        )

    def weight_for(self, factor: float) -> float:
        """The ratio of spreads that puts this factor on a list's values."""
        return float(factor ** (1 / self.constants.weight_power))
