"""Compiled selection of lists. The kernels share this file because they share the check of caps.

Candidates come best first, so a scan that keeps the first of equals gives ties to the higher
score. Scratch memory arrives as zeros and is left so. Picks arrive as -1.
"""

from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import LANES, Flags, Floats, Ints
from evenrank.compiled import by_type, filling_kernel, inlined, kernel, subroutine, summing_kernel
from evenrank.reranking.selection.bundles import (
    CandidateLists,
    Caps,
    LargestSimilarity,
    NothingNew,
    Preferences,
    PricedCandidates,
    SumOfSimilarities,
    WeightedValues,
    row_entries,
)

_TIE = 1e-12  # Rescaled scores differ by rounding, which must not decide a tie.
_BISECTIONS = 14


def no_picks(users: int, k: int) -> Ints:
    """Empty lists for a kernel to fill."""
    picks = np.empty((users, k), np.int32)
    picks.fill(-1)  # Quicker than `np.full`, which shows in a single request.
    return picks


@inlined
def _fits(item: int, caps: Caps, used: Floats) -> bool:
    fits = True
    for at in row_entries(caps.offsets, item):
        fits &= used[caps.buckets[at]] < caps.limits[caps.buckets[at]]
    return fits


@inlined
def _count(item: int, caps: Caps, used: Floats, step: float) -> None:
    for at in row_entries(caps.offsets, item):
        used[caps.buckets[at]] += step


@subroutine
def _append(
    items: Ints, first: int, end: int, caps: Caps, used: Floats, row: Ints, filled: int
) -> int:
    """Add pins or masks to a list in their own order, as far as its length and the caps allow."""
    for at in range(first, end):
        if filled == len(row):
            break
        if _fits(items[at], caps, used):
            _count(items[at], caps, used, 1.0)
            row[filled] = at
            filled += 1
    return filled


@inlined
def _begin(lists: CandidateLists, user: int, caps: Caps, used: Floats, row: Ints) -> int:
    none: Any = np.int64(0)  # Numba would compile `_append` once more for a literal.
    return _append(lists.items, lists.offsets[user], lists.ordinary[user, 0], caps, used, row, none)


@inlined
def _finish(
    lists: CandidateLists, user: int, caps: Caps, used: Floats, row: Ints, filled: int
) -> int:
    """Fill up with masks, and leave the caps' counts at zero."""
    first, end = lists.ordinary[user, 1], lists.offsets[user + 1]
    filled = _append(lists.items, first, end, caps, used, row, filled)
    for slot in range(filled if len(caps.limits) else 0):
        _count(lists.items[row[slot]], caps, used, -1.0)
    return filled


@subroutine
def _longest(offsets: Ints) -> int:
    longest = 0
    for user in range(len(offsets) - 1):
        longest = max(longest, offsets[user + 1] - offsets[user])
    return longest


@inlined
def _shared_weight(penalty: WeightedValues, item: int, other: int, tolerance: Floats) -> float:
    """Σ z_j over the values that both items have."""
    shared, theirs, end = 0.0, penalty.offsets[other], penalty.offsets[other + 1]
    for at in row_entries(penalty.offsets, item):
        value = penalty.values[at]
        while theirs < end and penalty.values[theirs] < value:
            theirs += 1
        if theirs < end and penalty.values[theirs] == value:
            shared += penalty.weights[value] * tolerance[penalty.features[value]]
    return shared


class _Progress(NamedTuple):
    """One list so far. With z_j = value weight × tolerance, |v|² is Σ z_j over v's values."""

    tolerance: Floats
    pull: Floats
    """For each value j, z_j·Σ 1/|s| over the chosen s that have it."""
    places: Ints
    items: Ints
    """The chosen candidates' places and items."""
    inverse_norms: Floats
    compared: Ints
    largest: Floats
    """By place: 1/|v|, with how many chosen items v was compared, and the largest similarity."""


def _by_sum(
    penalty: WeightedValues, item: int, place: int, so_far: _Progress, chosen: int
) -> float:
    total = 0.0
    first, end = np.uint64(penalty.offsets[item]), np.uint64(penalty.offsets[item + 1])
    while first < end:
        for lane in range(LANES):
            total += so_far.pull[penalty.values[first + np.uint64(lane)]]
        first += np.uint64(LANES)
    return float(total * so_far.inverse_norms[place])


def _by_novelty(
    penalty: WeightedValues, item: int, place: int, so_far: _Progress, chosen: int
) -> float:
    known = 1.0
    for at in row_entries(penalty.offsets, item):
        known *= (so_far.pull[penalty.values[at]] > 0) | (penalty.weights[penalty.values[at]] == 0)
    return known


def _by_largest(
    penalty: WeightedValues, item: int, place: int, so_far: _Progress, chosen: int
) -> float:
    for other in range(so_far.compared[place], chosen):
        shared = _shared_weight(penalty, item, so_far.items[other], so_far.tolerance)
        shared *= so_far.inverse_norms[place] * so_far.inverse_norms[so_far.places[other]]
        so_far.largest[place] = max(so_far.largest[place], shared)
    so_far.compared[place] = chosen
    return float(so_far.largest[place])


_penalty_of = by_type(
    {SumOfSimilarities: _by_sum, LargestSimilarity: _by_largest, NothingNew: _by_novelty}
)


@summing_kernel
def greedy(
    lists: CandidateLists,
    penalty: WeightedValues,
    users: Preferences,
    caps: Caps,
    scratch: Floats,
    picks: Ints,
) -> None:
    """Repeatedly pick the largest λ·rel(v) − (1 − λ)·strength·penalty(v).

    A penalty only grows, so a candidate's last merit bounds its next.
    """
    offsets, items, relevance = lists.offsets, lists.items, lists.relevance
    weight, tolerances, k = users.relevance_weight, users.tolerances, picks.shape[1]
    used, pull = scratch[: len(caps.limits)], scratch[len(caps.limits) :]
    longest = _longest(offsets)
    bounds, inverse_norms = np.empty(longest), np.empty(longest)
    tolerance = np.empty(max(tolerances.shape[1], 1))
    places, compared = np.empty(k, np.int64), np.empty(longest, np.int64)
    largest = np.empty(longest)
    so_far = _Progress(
        tolerance, pull, places, np.empty(k, np.uint32), inverse_norms, compared, largest
    )
    for user in range(len(picks)):
        first, end = lists.ordinary[user, 0], lists.ordinary[user, 1]
        start, size = np.uint64(first), np.uint64(end - first)
        pins = _begin(lists, user, caps, used, picks[user])
        cost = (1 - weight) * (users.strengths[user] if len(users.strengths) else 1.0)
        row, varied = users.rows[user], False
        for feature in range(tolerances.shape[1]):
            varied |= users.personal and tolerances[row, feature] > 0
        for feature in range(len(tolerance)):
            tolerance[feature] = tolerances[row, feature] if varied else 1.0
        chosen, seen = 0, np.uint64(0)
        while pins + chosen < k:
            best, to_beat = np.int64(-1), -np.inf
            for place in range(size):
                gain = weight * relevance[start + place]
                if gain <= to_beat:
                    break
                if place < seen and bounds[place] <= to_beat:
                    continue
                item = items[start + place]
                if place == seen:
                    squared = 0.0
                    for feature in range(penalty.by_feature.shape[1]):
                        squared += penalty.by_feature[item, feature] * tolerance[feature]
                    inverse_norms[place] = 1 / np.sqrt(squared) if squared > 0 else 0.0
                    compared[place], largest[place] = 0, 0.0
                    seen += np.uint64(1)
                loss = _penalty_of(penalty, item, place, so_far, chosen)
                bounds[place] = gain - cost * loss
                if bounds[place] > to_beat:
                    if _fits(item, caps, used):
                        best, to_beat = np.int64(place), bounds[place] + _TIE
                    else:
                        bounds[place] = -np.inf
            if best < 0:
                break
            picks[user, pins + chosen], bounds[best] = first + best, -np.inf
            item = items[first + best]
            so_far.items[chosen], places[chosen] = item, best
            chosen += 1
            _count(item, caps, used, 1.0)
            for at in row_entries(penalty.offsets, item):
                value = penalty.values[at]
                z = penalty.weights[value] * tolerance[penalty.features[value]]
                pull[value] += z * inverse_norms[best]
        _finish(lists, user, caps, used, picks[user], pins + chosen)
        for earlier in range(chosen):
            for at in row_entries(penalty.offsets, so_far.items[earlier]):
                pull[penalty.values[at]] = 0.0


@filling_kernel
def quota_top_k(
    lists: CandidateLists,
    protected: Flags,
    quotas: Ints,
    caps: Caps,
    used: Floats,
    picks: Ints,
) -> None:
    """Pick the best candidate left or, in a list below its quota, the best protected one."""
    items = lists.items
    for user in range(len(picks)):
        next_other = next_protected = lists.ordinary[user, 0]
        end, have = lists.ordinary[user, 1], 0
        chosen = _begin(lists, user, caps, used, picks[user])
        for slot in range(chosen):
            have += protected[items[picks[user, slot]]]
        while chosen < picks.shape[1]:
            while next_protected < end and not (
                protected[items[next_protected]] and _fits(items[next_protected], caps, used)
            ):
                next_protected += 1
            while next_other < end and (
                protected[items[next_other]] or not _fits(items[next_other], caps, used)
            ):
                next_other += 1
            if next_protected < end and (have < quotas[chosen] or next_protected < next_other):
                picks[user, chosen] = next_protected
                next_protected, have = next_protected + 1, have + 1
            elif next_other < end:
                picks[user, chosen] = next_other
                next_other += 1
            else:
                break
            _count(items[picks[user, chosen]], caps, used, 1.0)
            chosen += 1
        _finish(lists, user, caps, used, picks[user], chosen)


@kernel
def priced_top_k(
    candidates: PricedCandidates,
    prices: Floats,
    most_loss: float,
    caps: Caps,
    used: Floats,
    picks: Ints,
    portions: Floats,
) -> None:
    """Pick the k largest value + portion·price that the caps allow, largest first.

    A user's portion is 1, or else the most that loses at most `most_loss` of their relevance.
    """
    lists, kinds, values = candidates
    k, longest, items = picks.shape[1], _longest(lists.offsets), lists.items
    merits, order = np.empty(longest + 1), np.empty(longest + 1, np.int64)
    for user in range(len(picks)):
        first, end, row = lists.ordinary[user, 0], lists.ordinary[user, 1], picks[user]
        pins = _begin(lists, user, caps, used, row)
        depth = min(3 * k if len(caps.limits) else k, longest)
        # With a bound: first no price, then the full one, then bisection, then the best found.
        attempt, least_kept = (0 if most_loss < 1 else 1), -np.inf
        safe, unsafe = 0.0, 1.0
        while True:
            last = attempt > _BISECTIONS
            portion = float(attempt) if attempt < 2 else safe if last else (safe + unsafe) / 2
            held, worst = 0, -np.inf
            for at in range(np.uint64(first), np.uint64(end)):
                merit = values[at] + portion * prices[kinds[at]]
                if merit > worst:
                    slot = np.uint64(held)
                    while slot > 0 and merits[slot - np.uint64(1)] < merit:
                        merits[slot] = merits[slot - np.uint64(1)]
                        order[slot] = order[slot - np.uint64(1)]
                        slot -= np.uint64(1)
                    merits[slot], order[slot] = merit, at
                    held = min(held + 1, depth)
                    worst = merits[depth - 1] if held == depth else worst
            filled, kept = pins, 0.0
            for place in range(held):
                pick = order[place]
                if filled < k and (not len(caps.limits) or _fits(items[pick], caps, used)):
                    if len(caps.limits):
                        _count(items[pick], caps, used, 1.0)
                    if most_loss < 1:
                        kept += lists.relevance[pick]
                    row[filled], filled = pick, filled + 1
            if filled < k and held < end - first:
                depth = min(4 * depth, longest)  # The caps refused too many of the best.
            elif last or (attempt == 1 and kept >= least_kept):
                break
            else:
                if attempt == 0:
                    least_kept = (1 - most_loss) * kept
                elif kept >= least_kept:
                    safe = portion
                else:
                    unsafe = portion
                attempt += 1
            for place in range(pins, filled):
                _count(items[row[place]], caps, used, -1.0)
                row[place] = -1
        portions[user] = portion
        _finish(lists, user, caps, used, row, filled)
