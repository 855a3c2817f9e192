"""Columns, such as the seller, whose items get a protected label together.

One seller's items also rise and fall together. So where a label belongs to sellers, a random group
must be made of whole sellers, or a label that was drawn by lot is called clear far too often.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Flags, Ints
from evenrank.audit.lists.item_groups import ItemGroups, feature_columns
from evenrank.errors import InputError
from evenrank.tables.features.classes import holds_values
from evenrank.tables.features.items import Feature, Items

FEWEST_OWNERS = 20


class Owners(NamedTuple):
    """A column of the items, and the groups whose random counterparts are drawn by its values."""

    feature: Feature
    groups: Flags

    def of_items(self, count: int) -> Ints:
        """An item with several owners goes with one, and an item with none is its own."""
        owners = len(self.feature.labels) + np.arange(count)
        owners[self.feature.items] = self.feature.values
        return owners


def find_owners(items: Items, groups: ItemGroups, provider: Feature | None) -> list[Owners]:
    """The named provider, and for each protected value the coarsest column that decides it."""
    labelled = groups.matrix[:, groups.single]
    own_features = groups.names["feature"][groups.single].to_numpy()
    undecided = np.ones(len(own_features), bool)
    found = [] if provider is None else [Owners(provider, np.ones(groups.count, bool))]
    # An item with no value is an owner of its own, so a column that is mostly empty is a fine one.
    by_coarseness = sorted(
        _shared_columns(items), key=lambda each: len(each.labels) - len(np.unique(each.items))
    )
    for feature in by_coarseness:
        members = feature_columns(feature, labelled.shape[0])
        with_label = (members.T @ labelled).tocoo()
        varies = with_label.data < members.sum(axis=0)[with_label.row]
        decided = undecided & (own_features != feature.name)
        decided &= np.bincount(with_label.col, minlength=len(decided)) > 0
        decided[with_label.col[varies]] = False
        undecided &= ~decided
        if decided.any() and not (provider and provider.name == feature.name):
            found.append(Owners(feature, _made_of(groups, decided)))
    return found


def _shared_columns(items: Items) -> Iterator[Feature]:
    """The columns that have enough values to draw from, and whose values several items share."""
    table = items.table
    for name in table.other_columns():
        cells = table.frame[name]
        if not holds_values(cells) or not FEWEST_OWNERS <= cells.n_unique() < len(cells):
            continue
        # Nobody asked for this column, so a fault in it must not stop the audit.
        with suppress(InputError):
            feature = items.feature(name)
            if len(feature.labels) >= FEWEST_OWNERS and not feature.nearly_unique():
                yield feature


def _made_of(groups: ItemGroups, protected: Flags) -> Flags:
    """The groups that involve any of these protected values."""
    single = groups.values[groups.single]
    values = {value for (value,), chosen in zip(single, protected, strict=True) if chosen}
    return np.array([not its or not values.isdisjoint(its) for its in groups.values])
