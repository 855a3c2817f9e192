"""Compiled loops over what users' histories say about them."""

import numpy as np

from evenrank.arrays import Flags, Floats, Ints
from evenrank.compiled import kernel

PSEUDO_COUNT = 3.0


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


@kernel
def taste_lifts(
    offsets: Ints,
    items: Ints,
    wanted_offsets: Ints,
    wanted: Ints,
    rows: Ints,
    history_sizes: Ints,
    taste_offsets: Ints,
    taste_values: Ints,
    taste_counts: Ints,
    item_offsets: Ints,
    item_values: Ints,
    value_shares: Floats,
    scratch: Floats,
    lifts: Floats,
) -> None:
    """For each wanted candidate, Σ over its values of ln((had + 3) / (expected + 3)).

    `had` is the user's count of the value. `expected` is their history's size times the mean of
    the value's share among their candidates and in all histories. A share below 0 mutes a value.
    """
    size = len(value_shares)
    offered, had, lift = scratch[:size], scratch[size : 2 * size], scratch[2 * size : 3 * size]
    touched = np.empty(size + 1, np.uint32)
    for user in range(len(rows)):
        row = rows[user]
        if history_sizes[row] == 0:
            continue
        distinct = 0
        for item in items[offsets[user] : offsets[user + 1]]:
            for at in range(np.uint64(item_offsets[item]), np.uint64(item_offsets[item + 1])):
                value = item_values[at]
                touched[distinct] = value
                distinct += offered[value] == 0
                offered[value] += 1
        for at in range(taste_offsets[row], taste_offsets[row + 1]):
            had[taste_values[at]] = taste_counts[at]
        for value in touched[:distinct]:
            if value_shares[value] >= 0:
                share = offered[value] / (offsets[user + 1] - offsets[user]) + value_shares[value]
                expected = history_sizes[row] * share / 2
                lift[value] = np.log((had[value] + PSEUDO_COUNT) / (expected + PSEUDO_COUNT))
        for place in range(wanted_offsets[user], wanted_offsets[user + 1]):
            item, total = items[wanted[place]], 0.0
            for at in range(np.uint64(item_offsets[item]), np.uint64(item_offsets[item + 1])):
                total += lift[item_values[at]]
            lifts[place] = total
        for value in touched[:distinct]:
            offered[value] = lift[value] = 0.0
        for at in range(taste_offsets[row], taste_offsets[row + 1]):
            had[taste_values[at]] = 0.0
