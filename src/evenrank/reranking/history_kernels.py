"""The compiled loop over users' histories."""

import numpy as np

from evenrank.arrays import Flags, Floats, Ints
from evenrank.compiled import kernel


@kernel
def profile_users(
    offsets: Ints,
    items: Ints,
    item_offsets: Ints,
    item_values: Ints,
    value_features: Ints,
    telling: Flags,
    counts: Floats,
    tolerances: Floats,
    taste_offsets: Ints,
    taste_values: Ints,
    taste_counts: Ints,
) -> None:
    """τ_u(feature) = −Σ p·ln p over its values, and the user's count of each `telling` value."""
    totals = np.zeros(tolerances.shape[1])
    tastes = 0
    for user in range(len(tolerances)):
        start = end = tastes
        for feature in range(len(totals)):
            totals[feature] = 0.0
        for item in items[offsets[user] : offsets[user + 1]]:
            for at in range(np.uint64(item_offsets[item]), np.uint64(item_offsets[item + 1])):
                value = item_values[at]
                taste_values[end] = value
                end += counts[value] == 0
                counts[value] += 1
        for at in range(start, end):
            totals[value_features[taste_values[at]]] += counts[taste_values[at]]
        for at in range(start, end):
            value = taste_values[at]
            share = counts[value] / totals[value_features[value]]
            tolerances[user, value_features[value]] -= share * np.log(share)
            if telling[value]:
                taste_values[tastes], taste_counts[tastes] = value, counts[value]
                tastes += 1
            counts[value] = 0
        taste_offsets[user + 1] = tastes
