"""Compiled passes over one shard's ratings. Unsigned indices spare a check for negative ones."""

import numpy as np

from evenrank.arrays import Floats
from evenrank.compiled import filling_kernel, summing_kernel
from evenrank.reputation.rating_shard import RatingShard


@summing_kernel
def agreement_pass(
    shard: RatingShard,
    scores: Floats,
    penalty: float,
    reputations: Floats,
    sums: Floats,
) -> None:
    """One step of Eq. 1: c_u = 1 − penalty·mean|R_ui − r_i|, then Σc_u and Σc_u·R_ui by item.

    `sums` holds the two side by side, and is left alone if it is empty.
    """
    offsets, items, values = shard.offsets, shard.items, shard.values
    for user in range(len(reputations)):
        start, end = np.uint64(offsets[user]), np.uint64(offsets[user + 1])
        distance = 0.0
        for at in range(start, end):
            distance += abs(values[at] - scores[items[at]])
        reputation = 1.0 - penalty * distance / (end - start)
        reputations[user] = reputation
        if len(sums):
            for at in range(start, end):
                cell = np.uint64(items[at]) << np.uint64(1)
                sums[cell] += reputation
                sums[cell + np.uint64(1)] += reputation * values[at]


@filling_kernel
def weighted_sums(
    shard: RatingShard,
    origin: float,
    weights: Floats,
    factors: Floats,
    sums: Floats,
    rater_totals: Floats,
) -> None:
    """Σw, Σwx, Σwx² and Σw² by item, and Σw by rater.

    x is the rating less `origin`; w is the rater's weight × the rating's trust, decay and factor,
    each of which counts as 1 where its array is empty.
    """
    offsets, items, values = shard.offsets, shard.items, shard.values
    trust, decay = shard.trust, shard.decay
    for user in range(len(weights)):
        total = 0.0
        for at in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
            item, x, weight = items[at], values[at] - origin, weights[user]
            if len(trust):
                weight *= trust[at]
            if len(decay):
                weight *= decay[at]
            if len(factors):
                weight *= factors[at]
            sums[item, 0] += weight
            sums[item, 1] += weight * x
            sums[item, 2] += weight * x * x
            sums[item, 3] += weight * weight
            total += weight
        rater_totals[user] = total
