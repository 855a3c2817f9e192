"""Floors and ceilings on parts of all slots, and which items count for each."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenrank.arrays import (
    Flags,
    Floats,
    Ints,
    Sparse,
    offsets_of,
    owners,
    sums_by,
    take_rows,
)
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection.measures import Measure, slot_weights

ANY_PROTECTED = "any protected value"
BEST_EFFORT_PRICE = 3.0
"""The most that a best-effort floor pays for a slot, in typical spreads of a list's scores."""
_ROUNDING = 1e-7
_MARGIN = 2.0  # A floor that takes most of its value's candidates would fail on other traffic.


class Kind(IntEnum):
    """What a constraint promises. The first two are strict, and the others best effort."""

    FLOOR = 0
    CEILING = 1
    FAIR_SHARE = 2
    STATED_SHARE = 3


class Constraints(NamedTuple):
    """Some constraints of one kind, each on one value of the catalogue; −1 is no value."""

    kind: Kind
    names: list[str]
    values: Ints
    shares: Floats


@dataclass(frozen=True, eq=False)
class ConstraintSet:
    """The constraints of a policy. Prices are arrays in this order, and are never negative."""

    names: list[str]
    kinds: Ints
    shares: Floats
    by_value: Sparse
    """The constraints that each value of the catalogue counts for."""
    any_protected: bool
    """Whether the first constraint is on all protected items together."""
    measure: Measure
    ration: float = 1.0
    """The part of each best-effort floor that `shares` aims at, where slots are too few for all."""

    @classmethod
    def of(
        cls, catalogue: Catalogue, share: float | None, parts: list[Constraints], measure: Measure
    ) -> "ConstraintSet":
        """Join the parts, after a floor on all protected items if there is a `share`."""
        if share is not None:
            together = Constraints(Kind.FLOOR, [ANY_PROTECTED], np.array([-1]), np.array([share]))
            parts = [together, *parts]
        values = np.concatenate([part.values for part in parts]).astype(np.int64)
        found = np.flatnonzero(values >= 0)
        return cls(
            [name for part in parts for name in part.names],
            np.repeat([int(part.kind) for part in parts], [len(part.names) for part in parts]),
            np.concatenate([part.shares for part in parts]).astype(np.float64),
            Sparse.from_pairs(values[found], found, len(catalogue.value_features)),
            share is not None,
            measure,
        )

    @cached_property
    def signs(self) -> Floats:
        """1 where a price is added to an item's value, and −1 where it is taken off."""
        return np.where(self.kinds == Kind.CEILING, -1.0, 1.0)

    @cached_property
    def strict(self) -> Flags:
        """Which constraints a fit must meet. They come first."""
        return np.asarray(self.kinds <= Kind.CEILING)

    @cached_property
    def has_ceiling(self) -> bool:
        """Whether any price is taken off."""
        return bool((self.signs < 0).any())

    @cached_property
    def by_position(self) -> bool:
        """Whether some slots count for more than others."""
        return self.measure == "exposure" or (
            not isinstance(self.measure, str) and self.measure[-1] < self.measure[0]
        )

    def slot_weights(self, k: int) -> Floats:
        """What each position of a list counts for."""
        return slot_weights(self.measure, k)

    def members(self, catalogue: Catalogue) -> Sparse:
        """The constraints that each item counts for."""
        offsets, values = catalogue.values
        per_value, entries = take_rows(self.by_value.offsets, values)
        by_item = Sparse(per_value[offsets], self.by_value.entries[entries])
        if not self.any_protected:
            return by_item
        protected = catalogue.protected_items
        starts = by_item.offsets[:-1][protected]
        return Sparse(
            by_item.offsets + offsets_of(protected), np.insert(by_item.entries, starts, 0)
        )

    def rationed(self, part: float) -> "ConstraintSet":
        """With every best-effort floor at a part of itself."""
        shares = np.where(self.strict, self.shares, part * self.shares)
        return replace(self, shares=shares, ration=part)

    @cached_property
    def stated_shares(self) -> Floats:
        """The floors and ceilings before any rationing, which every report goes by."""
        return np.where(self.strict, self.shares, self.shares / self.ration)

    def lacking_reach(self, catalogue: Catalogue, per_slot: Floats) -> Floats:
        """How far each floor is from being safely in reach, given how often items are on offer."""
        reach = self.members(catalogue).totals(per_slot, len(self.names))
        return np.asarray(np.maximum(_MARGIN * self.shares - reach, 0) * (self.signs > 0))

    def lacking(self, counts: Floats, total: float) -> Floats:
        """How far each count is on the wrong side of its share of the slots' total weight."""
        needs = self.signs * self.shares * total
        if not self.by_position:
            needs = np.ceil(needs - _ROUNDING)
        return np.asarray(needs - self.signs * counts)


def counts_by(
    members: Sparse, items: Ints, weights: Floats, rows: Ints, shape: tuple[int, int]
) -> Floats:
    """The weight of some lists' slots as [row, constraint], for the first `shape[1]` constraints.

    `items` has a row for each list, padded with −1. `weights` are by place, and `rows` by list.
    """
    lists, places = np.nonzero(items >= 0)
    offsets, entries = take_rows(members.offsets, items[lists, places])
    counted = members.entries[entries] < shape[1]
    slots = owners(offsets)[counted]
    cells = rows[lists[slots]] * shape[1] + members.entries[entries[counted]]
    return sums_by(cells, weights[places[slots]], shape[0] * shape[1]).reshape(shape)
