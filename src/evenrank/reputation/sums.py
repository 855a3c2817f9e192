"""Weighted sums by item. The kernels' unsigned indices spare a check for negative ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, ratio
from evenrank.compiled import kernel
from evenrank.reputation.rating_shard import Dimensions, RatingShard


class ItemSums(NamedTuple):
    """Σw, Σwx, Σwx² and Σw² by item, for ratings x measured from the bottom of the scale."""

    weight: Floats
    value: Floats
    square: Floats
    squared_weight: Floats

    @property
    def mean(self) -> Floats:
        """The weighted mean of x."""
        return ratio(self.value, self.weight, 0.0)


class Loss(NamedTuple):
    """What one discount took from each item."""

    ratings: Floats
    """How many ratings it made count for less."""
    discounted: Floats
    """The weight that they lost, whatever their age."""
    weight: Floats
    value: Floats
    """What went from those two fields of `ItemSums`."""


def weighted_sums(
    dimensions: Dimensions, shard: RatingShard, weights: Floats, factors: Floats
) -> tuple[ItemSums, Floats]:
    """One shard's sums by item, and Σw by rater. w is a rater's weight × a rating's factor."""
    sums = np.zeros((dimensions.items, len(ItemSums._fields)))
    by_rater = np.empty(len(weights))
    _add_up(
        shard.offsets,
        shard.items,
        shard.values,
        dimensions.bottom,
        weights,
        factors,
        sums,
        by_rater,
    )
    return ItemSums(*sums.T), by_rater


def losses(
    dimensions: Dimensions, shard: RatingShard, discounts: Sequence[Floats]
) -> tuple[tuple[Loss, ...], Floats]:
    """What each discount takes in turn, and their product. Any of them may be empty."""
    left = np.ones(len(shard.items) if any(map(len, discounts)) else 0)
    lost = np.zeros((len(discounts), dimensions.items, len(Loss._fields)))
    for discount, own in zip(discounts, lost, strict=True):
        _take(shard.items, shard.values, dimensions.bottom, shard.decay, discount, left, own)
    return tuple(Loss(*own.T) for own in lost), left


@kernel
def _add_up(
    offsets: Ints,
    items: Ints,
    values: Floats,
    bottom: float,
    weights: Floats,
    factors: Floats,
    sums: Floats,
    by_rater: Floats,
) -> None:
    for rater in range(len(weights)):
        total = 0.0
        for at in range(np.uint64(offsets[rater]), np.uint64(offsets[rater + 1])):
            item = items[at]
            x = values[at] - bottom
            weight = weights[rater] * factors[at] if len(factors) else weights[rater]
            sums[item, 0] += weight
            sums[item, 1] += weight * x
            sums[item, 2] += weight * x * x
            sums[item, 3] += weight * weight
            total += weight
        by_rater[rater] = total


@kernel
def _take(
    items: Ints,
    values: Floats,
    bottom: float,
    decay: Floats,
    discount: Floats,
    left: Floats,
    lost: Floats,
) -> None:
    """Multiply `left` by the discount, and add what that takes to the fields of `Loss`."""
    for at in range(len(discount)):
        loss = left[at] * (1 - discount[at])
        if loss > 0:
            left[at] *= discount[at]
            weight = loss * decay[at] if len(decay) else loss
            lost[items[at], 0] += 1
            lost[items[at], 1] += loss
            lost[items[at], 2] += weight
            lost[items[at], 3] += weight * (values[at] - bottom)
