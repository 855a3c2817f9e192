"""How much of some slots goes to protected items: the sums behind every reported share."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, ratio, sums_by, take_rows
from evenrank.reranking.policy.catalogue import Catalogue


class Exposure(NamedTuple):
    """Sums of slots' weights. A weight of 1 gives shares, and a discount gives exposure."""

    protected: Floats
    total: Floats

    @classmethod
    def of(
        cls,
        catalogue: Catalogue,
        items: Ints,
        weights: Floats | None = None,
        lists: Ints | None = None,
        size: int = 0,
    ) -> "Exposure":
        """Add up the slots that hold these items: all together, or for each of `size` lists."""
        weights = np.ones(len(items)) if weights is None else weights
        protected = weights * catalogue.protected_items[items]
        if lists is None:
            return cls(np.asarray(protected.sum()), np.asarray(weights.sum()))
        return cls(sums_by(lists, protected, size), sums_by(lists, weights, size))

    @classmethod
    def by_value(
        cls, catalogue: Catalogue, items: Ints, weights: Floats | None = None
    ) -> "Exposure":
        """The same for each protected value."""
        weights = np.ones(len(items)) if weights is None else weights
        offsets, places = catalogue.protected_by_item
        taken, entries = take_rows(offsets, items)
        sums = sums_by(places[entries], weights.repeat(np.diff(taken)), len(catalogue.protected))
        return cls(sums, np.asarray(weights.sum()))

    def share(self, empty: float = np.nan) -> Floats:
        """The protected part; `empty` where there are no slots."""
        return ratio(self.protected, self.total, empty)
