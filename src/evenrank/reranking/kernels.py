"""Compiled selection of lists. The kernels share this file because they share the check of caps.

Candidates come best first, so a scan that keeps the first of equals gives ties to the higher
score. Scratch memory arrives as zeros and is left so. Picks arrive as -1.
"""

import numpy as np

from evenrank.arrays import Flags, Floats, Ints
from evenrank.compiled import inlined, kernel, summing_kernel

SUM_OF_SIMILARITIES, LARGEST_SIMILARITY, NOTHING_NEW = range(3)
_TIE = 1e-12  # Rescaled scores differ by rounding, which must not decide a tie.
_BISECTIONS = 14
LANES = 4
"""The greedy takes an item's values four at a time: loops of like length are predicted well."""


def no_picks(users: int, k: int) -> Ints:
    """Empty lists for a kernel to fill."""
    picks = np.empty((users, k), np.int32)
    picks.fill(-1)  # Quicker than `np.full`, which shows in a single request.
    return picks


@inlined
def _entries(offsets: Ints, row: int) -> range:
    return range(np.uint64(offsets[row]), np.uint64(offsets[np.uint64(row) + np.uint64(1)]))


@inlined
def _fits(item: int, bucket_offsets: Ints, buckets: Ints, limits: Ints, used: Floats) -> bool:
    fits = True
    for at in _entries(bucket_offsets, item):
        fits &= used[buckets[at]] < limits[buckets[at]]
    return fits


@inlined
def _count(item: int, bucket_offsets: Ints, buckets: Ints, used: Floats, step: float) -> None:
    for at in _entries(bucket_offsets, item):
        used[buckets[at]] += step


@inlined
def _longest(offsets: Ints) -> int:
    longest = 0
    for user in range(len(offsets) - 1):
        longest = max(longest, offsets[user + 1] - offsets[user])
    return longest


@inlined
def _shared_weight(
    item: int,
    other: int,
    item_offsets: Ints,
    values: Ints,
    value_features: Ints,
    value_weights: Floats,
    tolerance: Floats,
) -> float:
    """Σ z_j over the values that both items have; each item's values are in rising order."""
    shared, theirs, end = 0.0, item_offsets[other], item_offsets[other + 1]
    for at in _entries(item_offsets, item):
        value = values[at]
        while theirs < end and values[theirs] < value:
            theirs += 1
        if theirs < end and values[theirs] == value:
            shared += value_weights[value] * tolerance[value_features[value]]
    return shared


@summing_kernel
def greedy(
    offsets: Ints,
    items: Ints,
    relevance: Floats,
    weight: float,
    kind: int,
    item_offsets: Ints,
    values: Ints,
    value_features: Ints,
    value_weights: Floats,
    feature_weights: Floats,
    personal: bool,
    tolerances: Floats,
    rows: Ints,
    strengths: Floats,
    bucket_offsets: Ints,
    buckets: Ints,
    limits: Ints,
    scratch: Floats,
    picks: Ints,
) -> None:
    """Repeatedly pick the largest weight·rel(v) − (1 − weight)·strength·penalty(v).

    With z_j = value weight × tolerance and |v|² = Σ z_j over v's values, the sum over chosen s of
    wcos(v, s) is (1/|v|)·Σ over v's values of pull_j, where pull_j = z_j·Σ 1/|s| over the chosen
    s that have j. A penalty only grows, so a candidate's last merit bounds its next.
    """
    used, pull = scratch[: len(limits)], scratch[len(limits) :]
    longest = _longest(offsets)
    bounds, inverse_norms = np.empty(longest), np.empty(longest)
    compared, largest = np.empty(longest, np.int64), np.empty(longest)
    tolerance = np.empty(max(tolerances.shape[1], 1))
    for user in range(len(picks)):
        start, size = np.uint64(offsets[user]), np.uint64(offsets[user + 1] - offsets[user])
        cost = (1 - weight) * (strengths[user] if len(strengths) else 1.0)
        varied = False
        for feature in range(tolerances.shape[1]):
            varied |= personal and tolerances[rows[user], feature] > 0
        for feature in range(len(tolerance)):
            tolerance[feature] = tolerances[rows[user], feature] if varied else 1.0
        chosen, seen = 0, np.uint64(0)
        while chosen < picks.shape[1]:
            best, to_beat = np.int64(-1), -np.inf
            for place in range(size):
                gain = weight * relevance[start + place]
                if gain <= to_beat:
                    break
                if place < seen and bounds[place] <= to_beat:
                    continue
                item, penalty = items[start + place], 0.0
                if place == seen:
                    squared = 0.0
                    for feature in range(feature_weights.shape[1]):
                        squared += feature_weights[item, feature] * tolerance[feature]
                    inverse_norms[place] = 1 / np.sqrt(squared) if squared > 0 else 0.0
                    compared[place], largest[place] = 0, 0.0
                    seen += np.uint64(1)
                if kind == SUM_OF_SIMILARITIES:
                    first, end = np.uint64(item_offsets[item]), np.uint64(item_offsets[item + 1])
                    while first < end:
                        for lane in range(LANES):
                            penalty += pull[values[first + np.uint64(lane)]]
                        first += np.uint64(LANES)
                    penalty *= inverse_norms[place]
                elif kind == NOTHING_NEW:
                    penalty = 1.0
                    for at in _entries(item_offsets, item):
                        penalty *= (pull[values[at]] > 0) | (value_weights[values[at]] == 0)
                else:
                    for other in picks[user, compared[place] : chosen]:
                        shared = _shared_weight(
                            item, items[other], item_offsets, values, value_features, value_weights,
                            tolerance,
                        )  # fmt: skip
                        shared *= inverse_norms[place] * inverse_norms[other - offsets[user]]
                        largest[place] = max(largest[place], shared)
                    compared[place], penalty = chosen, largest[place]
                bounds[place] = gain - cost * penalty
                if bounds[place] > to_beat:
                    if _fits(item, bucket_offsets, buckets, limits, used):
                        best, to_beat = np.int64(place), bounds[place] + _TIE
                    else:
                        bounds[place] = -np.inf
            if best < 0:
                break
            picks[user, chosen], bounds[best] = offsets[user] + best, -np.inf
            item = items[picks[user, chosen]]
            chosen += 1
            _count(item, bucket_offsets, buckets, used, 1.0)
            for at in _entries(item_offsets, item):
                value = values[at]
                z = value_weights[value] * tolerance[value_features[value]]
                pull[value] += z * inverse_norms[best]
        for earlier in range(chosen):
            item = items[picks[user, earlier]]
            _count(item, bucket_offsets, buckets, used, -1.0)
            for at in _entries(item_offsets, item):
                pull[values[at]] = 0.0


@kernel
def quota_top_k(
    offsets: Ints,
    items: Ints,
    protected: Flags,
    quotas: Ints,
    bucket_offsets: Ints,
    buckets: Ints,
    limits: Ints,
    used: Floats,
    picks: Ints,
) -> None:
    """Pick the best candidate left or, in a list below its quota, the best protected one."""
    for user in range(len(picks)):
        end = offsets[user + 1]
        next_other = next_protected = offsets[user]
        chosen = have = 0
        while chosen < picks.shape[1]:
            while next_protected < end and not (
                protected[items[next_protected]]
                and _fits(items[next_protected], bucket_offsets, buckets, limits, used)
            ):
                next_protected += 1
            while next_other < end and (
                protected[items[next_other]]
                or not _fits(items[next_other], bucket_offsets, buckets, limits, used)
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
            _count(items[picks[user, chosen]], bucket_offsets, buckets, used, 1.0)
            chosen += 1
        for earlier in range(chosen):
            _count(items[picks[user, earlier]], bucket_offsets, buckets, used, -1.0)


@kernel
def priced_top_k(
    offsets: Ints,
    items: Ints,
    kinds: Ints,
    values: Floats,
    relevance: Floats,
    prices: Floats,
    most_loss: float,
    bucket_offsets: Ints,
    buckets: Ints,
    limits: Ints,
    used: Floats,
    picks: Ints,
    portions: Floats,
    kind_counts: Ints,
) -> float:
    """Pick the k largest value + portion·price that the caps allow; count kinds, and add values.

    A user's portion is 1, or else the most that loses at most `most_loss` of their relevance.
    """
    k, longest, total = picks.shape[1], _longest(offsets), 0.0
    merits, order = np.empty(longest + 1), np.empty(longest + 1, np.int64)
    for user in range(len(picks)):
        depth = min(3 * k if len(limits) else k, longest)
        # With a bound: first no price, then the full one, then bisection, then the best found.
        attempt, least_kept = (0 if most_loss < 1 else 1), -np.inf
        safe, unsafe = 0.0, 1.0
        while True:
            last = attempt > _BISECTIONS
            portion = float(attempt) if attempt < 2 else safe if last else (safe + unsafe) / 2
            held, worst = 0, -np.inf
            for at in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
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
            chosen, kept = 0, 0.0
            for place in range(held):
                pick = order[place]
                if chosen < k and _fits(items[pick], bucket_offsets, buckets, limits, used):
                    _count(items[pick], bucket_offsets, buckets, used, 1.0)
                    order[chosen] = pick
                    chosen, kept = chosen + 1, kept + relevance[pick]
            for place in range(chosen):
                _count(items[order[place]], bucket_offsets, buckets, used, -1.0)
            if chosen < k and held < offsets[user + 1] - offsets[user]:
                depth = min(4 * depth, longest)  # The caps refused too many of the best.
                continue
            if attempt == 0:
                least_kept = (1 - most_loss) * kept
            elif last or (attempt == 1 and kept >= least_kept):
                break
            elif kept >= least_kept:
                safe = portion
            else:
                unsafe = portion
            attempt += 1
        portions[user] = portion
        for place in range(chosen):
            picks[user, place] = order[place]
            kind_counts[kinds[order[place]]] += 1
            total += values[order[place]]
    return total
