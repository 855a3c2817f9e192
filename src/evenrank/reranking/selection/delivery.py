"""Whether a batch kept its strict floors and ceilings, allowing for chance."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Sparse, sums_by
from evenrank.reranking.selection.batch import Selection
from evenrank.reranking.selection.constraints import ConstraintSet, counts_by
from evenrank.tables.keys.ids import NOBODY

_BLOCK_BITS = 7
_ROUNDING = 1e-9
_FALSE_ALARMS = 0.002
_TOLERANCE = 0.01  # Of the share. On millions of lists, any drift at all is beyond chance.


class Delivered(NamedTuple):
    """Slots' weights by block of users, since one user's lists are alike."""

    counts: Floats
    """As [block, strict constraint]."""
    totals: Floats
    lists: int

    @classmethod
    def of(cls, constraints: ConstraintSet, members: Sparse, selection: Selection) -> "Delivered":
        """Add up one shard's lists."""
        users = selection.batch.lists.user_keys
        keys = np.where(users == NOBODY, np.arange(len(users)), users).view(np.uint64)
        hashes = keys * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _BLOCK_BITS)
        blocks = hashes.view(np.int64)
        weights = constraints.slot_weights(selection.picks.shape[1])
        shape = 2**_BLOCK_BITS, int(constraints.strict.sum())
        counts = counts_by(members, selection.item_rows(), weights, blocks, shape)
        totals = sums_by(blocks, (selection.picks >= 0) @ weights, 2**_BLOCK_BITS)
        return cls(counts, totals, len(users))


def misses(
    constraints: ConstraintSet,
    delivered: Delivered,
    prices: Floats,
    at_fit: Floats,
    lists_at_fit: int,
) -> tuple[str, ...]:
    """A sentence for each constraint that is missed, or overshot at a price."""
    (counts, totals, lists) = delivered
    size = delivered.counts.shape[1]
    if lists < 2 or not size or not totals.any():
        return ()
    signs = constraints.signs[:size]
    wanted = constraints.shares[:size]
    at_fit = at_fit[:size]
    shares = counts.sum(axis=0) / totals.sum()
    between_users = ((counts - np.outer(totals, shares)) ** 2).sum(axis=0) / totals.sum() ** 2
    # A share of 0 varies between no users, so slots filled at random set the least error.
    variance = np.maximum(between_users, wanted * (1 - wanted) / totals.sum())
    # The fit was a sample too.
    error = np.sqrt(variance * (1 + lists / max(lists_at_fit, 1)))
    # With few blocks the error is itself uncertain; this is near Student's quantile.
    normal = NormalDist().inv_cdf(1 - _FALSE_ALARMS / (2 * size))
    allowed = normal * (1 + normal**2 / (2 * np.count_nonzero(totals))) * error
    allowed = np.maximum(allowed, _TOLERANCE * np.minimum(wanted, 1 - wanted)) + _ROUNDING
    missed = signs * (wanted - shares) > allowed
    beyond = np.minimum(signs * (shares - wanted), signs * (shares - at_fit))
    overshot = (prices[:size] > 0) & (beyond > allowed)
    return tuple(
        f"This batch {'misses' if missed[at] else 'pays to overshoot'} the "
        f"{'floor' if signs[at] > 0 else 'ceiling'} of {wanted[at]:.2%} for "
        f"{constraints.names[at]}: it gives {shares[at]:.2%}."
        for at in np.flatnonzero(missed | overshot)
    )
