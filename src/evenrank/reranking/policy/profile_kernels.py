"""The compiled loop over users' histories."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, Sparse
from evenrank.compiled import filling_kernel
from evenrank.reranking.selection.bundles import row_entries


class ItemValues(NamedTuple):
    """Each item's values, each value's feature, and whether a taste in it is kept."""

    by_item: Sparse
    features: Ints
    telling: Flags


class Profiled(NamedTuple):
    """Room for some users' profiles."""

    tolerances: Floats
    tastes: Sparse
    taste_counts: Ints


@filling_kernel
def profile_users(histories: Sparse, known: ItemValues, scratch: Floats, out: Profiled) -> None:
    """τ_u(feature) = −Σ p·ln p over its values, and the user's count of each telling value."""
    (offsets, values), features = known.by_item, known.features
    tolerances, (taste_offsets, found), tastes = out.tolerances, out.tastes, 0
    counts, totals = scratch, scratch[len(features) :]
    for user in range(len(tolerances)):
        start = end = tastes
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
            if known.telling[value]:
                found[tastes], out.taste_counts[tastes] = value, counts[value]
                tastes += 1
            counts[value] = 0
        for feature in range(tolerances.shape[1]):
            totals[feature] = 0.0
        taste_offsets[user + 1] = tastes
