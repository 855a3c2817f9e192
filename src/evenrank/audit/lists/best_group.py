"""The impact ratio: a group's rate of selection from the candidates over the best group's."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints, ratio
from evenrank.audit.lists.baselines import ShareOf
from evenrank.audit.lists.item_groups import ItemGroups, ItemSets, column_of, value_columns
from evenrank.audit.lists.shares import Breakdown, Sample
from evenrank.reranking.policy.catalogue import Catalogue

SMALLEST_RIVAL = 0.02
"""A group with a smaller part of the candidates could have the best rate by luck alone."""


@dataclass(frozen=True)
class BestGroup(ShareOf):
    """The share of the places that each group would have at the rate of its best rival.

    A group's rivals are the groups of the same features, protected or not, itself among them.
    """

    selected: Sample
    rivals: ItemSets
    names: list[str]
    rivals_of: list[Ints]

    @classmethod
    def of(
        cls, groups: ItemGroups, candidates: Sample, selected: Sample, catalogue: Catalogue
    ) -> "BestGroup":
        """Find the rivals that are large enough."""
        weights = candidates.lists.item_shares(catalogue.unknown + 1)
        by_value = value_columns(catalogue)
        is_known = np.arange(catalogue.unknown + 1) < catalogue.unknown

        def large(cells: dict[str, Any]) -> dict[str, Any]:
            return {name: c for name, c in cells.items() if (weights @ c)[0] >= SMALLEST_RIVAL}

        @cache
        def cells_of(*features: int) -> dict[str, Any]:
            if not features:
                protected = catalogue.protected_items
                others = column_of(is_known & ~protected)
                return {groups.names["group"][0]: column_of(protected), "All other items": others}
            if len(features) > 1:
                rest, last = cells_of(*features[:-1]).items(), cells_of(features[-1]).items()
                return large({f"{one} & {other}": a * b for one, a in rest for other, b in last})
            common = weights @ by_value >= SMALLEST_RIVAL
            values = np.flatnonzero(common & (catalogue.value_features == features[0]))
            cells = {
                f"{feature}: {label}": by_value[:, [value]]
                for value, (feature, label) in zip(values, catalogue.describe(values), strict=True)
            }
            if len(cells) < 2:  # As with a mark that only the protected items have.
                others = column_of(is_known & ~catalogue.items_with(values))
                cells[f"{list(catalogue.labels)[features[0]]}: any other"] = others
            return cells

        places: dict[str, int] = {}
        columns: list[Any] = []
        rivals_of = []
        for values in groups.values:
            cells = cells_of(*catalogue.value_features[list(values)].tolist())
            for name, cell in cells.items():
                if places.setdefault(name, len(columns)) == len(columns):
                    columns.append(cell)
            rivals_of.append(np.array([places[name] for name in cells], np.int64))
        return cls(groups, candidates, selected, ItemSets(columns), list(places), rivals_of)

    def shares(self, breakdown: Breakdown) -> Floats:
        """As [group, column], with the best rival found anew in each column."""
        rates = self._relative_rates(breakdown)
        best = [np.fmax.reduce(rates[rivals], initial=np.nan) for rivals in self.rivals_of]
        return np.asarray(breakdown(self.basis, self.groups) * np.array(best))

    def best(self) -> Ints:
        """Each group's best rival over the whole log; the first set where it has none."""
        rates = np.nan_to_num(self._relative_rates(lambda its, sets: its.lists.shares(sets))[:, 0])
        return np.array([max(each, key=rates.__getitem__, default=0) for each in self.rivals_of])

    def columns(self) -> dict[str, Any]:
        """Each group's `selection_rate`, and its `best_group` with that group's rate."""
        best = self.best()
        own, rivals = (
            ratio(self.selected.lists.sums(sets), self.basis.lists.sums(sets))[:-1, 0]
            for sets in (self.groups, self.rivals)
        )
        has_rival = np.array([len(each) > 0 for each in self.rivals_of])
        return {
            "selection_rate": own,
            "best_group": pl.Series(self.names)[best].set(pl.Series(~has_rival), None),
            "best_rate": np.where(has_rival, rivals[best], np.nan),
        }

    def _relative_rates(self, breakdown: Breakdown) -> Floats:
        return ratio(breakdown(self.selected, self.rivals), breakdown(self.basis, self.rivals))
