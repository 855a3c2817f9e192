"""The compiled loop over users' histories."""

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, Sparse
from evenrank.compiled import kernel
from evenrank.reranking.selection.bundles import row_entries


@kernel
def profile_users(
    histories: Sparse,
    item_values: Sparse,
    features: Ints,
    telling: Flags,
    zeros: Floats,
    tolerances: Floats,
) -> tuple[Ints, Ints, Ints]:
    """Fill in τ_u(feature) = −Σ p·ln p over the feature's values in each user's history.

    Gives how many `telling` values each user has had, those values, and the user's count of each.
    """
    offsets, values = item_values
    room = 1
    for item in histories.entries:
        room += offsets[item + 1] - offsets[item]
    lengths = np.empty(len(tolerances), np.int64)
    found = np.empty(room, np.uint32)
    found_counts = np.empty(room, np.uint32)
    counts = zeros[: len(features)]
    totals = zeros[len(features) :]
    kept = 0
    for user in range(len(tolerances)):
        start = end = kept
        for row in row_entries(histories.offsets, user):
            for at in row_entries(offsets, histories.entries[row]):
                found[end] = values[at]
                end += counts[values[at]] == 0
                counts[values[at]] += 1
        for at in range(start, end):
            totals[features[found[at]]] += counts[found[at]]
        for at in range(start, end):
            value = found[at]
            share = counts[value] / totals[features[value]]
            tolerances[user, features[value]] -= share * np.log(share)
            if telling[value]:
                found[kept] = value
                found_counts[kept] = counts[value]
                kept += 1
            counts[value] = 0
        for feature in range(tolerances.shape[1]):
            totals[feature] = 0.0
        lengths[user] = kept - start
    return lengths, found[:kept], found_counts[:kept]
