"""Picking one item after another, each with a penalty for being like those before it.

A value j weighs z_j = its own weight × the user's tolerance for its feature, and an item v has the
norm |v| = √Σ z_j over its values. Candidates come best first, so ties go to the higher score.
"""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import ROW_STEP, Floats, Ints
from evenrank.compiled import Fields, Unboxed, inlined, kernel, subroutine
from evenrank.reranking.selection.bundles import (
    CandidateLists,
    Caps,
    entries,
    row_entries,
    row_steps,
)
from evenrank.reranking.selection.slot_kernels import (
    count_for_caps,
    finish_list,
    fits_caps,
    start_list,
)
from evenrank.tables.candidates.cleaning_kernels import longest_list

SUM_OF_SIMILARITIES, LARGEST_SIMILARITY, NOTHING_NEW = range(3)
"""The penalties: Σ or max over chosen s of wcos(v, s), and 1 if the list has all of v's values."""
_TIE = 1e-12  # Rescaled scores differ by rounding, which must not decide a tie.


class Penalty(NamedTuple):
    """Each item's feature values, in rising order, and what each value weighs."""

    kind: int
    offsets: Ints
    values: Ints
    features: Ints
    """The feature of each value."""
    weights: Floats
    by_feature: Floats
    """For each item and feature, the sum of its values' weights: a quicker way to its norm."""


class GreedyRules(NamedTuple):
    """All that decides a list but its candidates and its user."""

    penalty: Penalty
    caps: Caps
    relevance_weight: float
    personal: bool
    """Whether values are weighed by the user's tolerance for their feature."""


class _ListSoFar(NamedTuple):
    """Working memory for one list. A place is a position among its movable candidates."""

    tolerance: Floats
    pull: Floats
    """For each value j, z_j·Σ 1/|s| over the chosen s that have it."""
    chosen_items: Ints
    chosen_inverse_norms: Floats
    inverse_norms: Floats
    """By place, 1/|v|."""
    compared: Ints
    """By place, with how many of the chosen items v has been compared."""
    largest: Floats
    """By place, the largest similarity among those."""


@subroutine
def _largest_similarity(
    penalty: Penalty, item: int, place: int, so_far: _ListSoFar, chosen: int
) -> float:
    """max over chosen s of Σ z_j / (|v|·|s|), over the values j that both have."""
    for slot in range(so_far.compared[place], chosen):
        other = so_far.chosen_items[slot]
        theirs, end = penalty.offsets[other], penalty.offsets[other + 1]
        shared = 0.0
        for at in row_entries(penalty.offsets, item):
            value = penalty.values[at]
            while theirs < end and penalty.values[theirs] < value:
                theirs += 1
            if theirs < end and penalty.values[theirs] == value:
                shared += penalty.weights[value] * so_far.tolerance[penalty.features[value]]
        shared *= so_far.inverse_norms[place] * so_far.chosen_inverse_norms[slot]
        so_far.largest[place] = max(so_far.largest[place], shared)
    so_far.compared[place] = chosen
    return float(so_far.largest[place])


@inlined
def _inverse_norm(by_feature: Floats, item: int, tolerance: Floats) -> float:
    squared = 0.0
    for feature in range(by_feature.shape[1]):
        squared += by_feature[item, feature] * tolerance[feature]
    return float(1 / np.sqrt(squared)) if squared > 0 else 0.0


@inlined
def _note_chosen(penalty: Penalty, item: int, so_far: _ListSoFar, slot: int) -> None:
    """Have later candidates pay for being like this item."""
    inverse_norm = _inverse_norm(penalty.by_feature, item, so_far.tolerance)
    so_far.chosen_items[slot] = item
    so_far.chosen_inverse_norms[slot] = inverse_norm
    for at in row_entries(penalty.offsets, item):
        value = penalty.values[at]
        z = penalty.weights[value] * so_far.tolerance[penalty.features[value]]
        so_far.pull[value] += z * inverse_norm


@kernel
def greedy(
    candidates: Fields,
    rules: Unboxed[GreedyRules],
    tolerances: Floats,
    profile_rows: Ints,
    strengths: Floats,
    zeros: Floats,
    picks: Ints,
) -> None:
    """Repeatedly pick the largest λ·rel(v) − (1 − λ)·strength·penalty(v).

    `strengths` has a factor for each list, or is empty. A penalty only grows, so a candidate's last
    merit bounds its next, and most need no second look.
    """
    lists = CandidateLists(*candidates)
    penalty, caps, weight, personal = rules.value
    k = picks.shape[1]
    longest = longest_list(lists.offsets)
    used = zeros[: len(caps.limits)]
    bounds = np.empty(longest)
    so_far = _ListSoFar(
        tolerance=np.empty(max(tolerances.shape[1], 1)),
        pull=zeros[len(caps.limits) :],
        chosen_items=np.empty(k, np.int64),
        chosen_inverse_norms=np.empty(k),
        inverse_norms=np.empty(longest),
        compared=np.empty(longest, np.int64),
        largest=np.empty(longest),
    )
    for user in range(len(picks)):
        varied = False
        for feature in range(tolerances.shape[1]):
            varied |= personal and tolerances[profile_rows[user], feature] > 0
        for feature in range(len(so_far.tolerance)):
            so_far.tolerance[feature] = tolerances[profile_rows[user], feature] if varied else 1.0
        cost = (1 - weight) * (strengths[user] if len(strengths) else 1.0)
        start = np.uint64(lists.movable[user].start)
        size = np.uint64(lists.movable[user].end) - start
        filled = start_list(lists, user, caps, used, picks)
        # What `keep_top` keeps counts as chosen. Other pins are not the recommender's choice.
        chosen = min(lists.movable[user].kept, k)
        for slot in range(chosen):
            _note_chosen(penalty, lists.items[picks[user, slot]], so_far, slot)
        seen = np.uint64(0)
        while filled < k:
            best = np.int64(-1)
            to_beat = -np.inf
            for place in range(size):
                gain = weight * lists.relevance[start + place]
                if gain <= to_beat:
                    break
                if place < seen and bounds[place] <= to_beat:
                    continue
                item = lists.items[start + place]
                if place == seen:
                    inverse_norm = _inverse_norm(penalty.by_feature, item, so_far.tolerance)
                    so_far.inverse_norms[place] = inverse_norm
                    so_far.compared[place] = so_far.largest[place] = 0
                    seen += np.uint64(1)
                if penalty.kind == SUM_OF_SIMILARITIES:
                    loss = 0.0
                    for step in row_steps(penalty.offsets, item):
                        for at in entries(0, ROW_STEP):
                            loss += so_far.pull[penalty.values[step + at]]
                    loss *= so_far.inverse_norms[place]
                elif penalty.kind == NOTHING_NEW:
                    loss = 1.0
                    for at in row_entries(penalty.offsets, item):
                        value = penalty.values[at]
                        loss *= (so_far.pull[value] > 0) | (penalty.weights[value] == 0)
                else:
                    loss = _largest_similarity(penalty, item, place, so_far, chosen)
                bounds[place] = gain - cost * loss
                if bounds[place] <= to_beat:
                    continue
                if fits_caps(item, caps, used):
                    best = np.int64(place)
                    to_beat = bounds[place] + _TIE
                else:
                    bounds[place] = -np.inf
            if best < 0:
                break
            bounds[best] = -np.inf
            pick = picks[user, filled] = np.int64(start) + best
            count_for_caps(lists.items[pick], caps, used, 1.0)
            _note_chosen(penalty, lists.items[pick], so_far, chosen)
            filled += 1
            chosen += 1
        finish_list(lists, user, caps, used, picks)
        for slot in range(chosen):
            for at in row_entries(penalty.offsets, so_far.chosen_items[slot]):
                so_far.pull[penalty.values[at]] = 0.0
