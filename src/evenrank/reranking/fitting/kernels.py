"""The compiled loops of a fit."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints
from evenrank.compiled import filling_kernel, subroutine, summing_kernel
from evenrank.reranking.selection.bundles import PricedCandidates
from evenrank.tables.candidates.cleaning_kernels import Lists

_COUNT, _SMOOTHING, _CURVATURE = range(3)
NEAR = 8.0
"""In temperatures: further from a cut, a candidate stays on its side."""


@filling_kernel
def fingerprints(lists: Lists, out: Ints) -> None:
    """A hash of each list's user, items and relevance."""
    for user in range(len(out)):
        mixed = np.uint64(lists.user_keys[user])
        for at in range(lists.offsets[user], lists.offsets[user + 1]):
            level = np.uint64(lists.relevance[at] * 65_521.3)
            mixed = (mixed + np.uint64(lists.item_keys[at])) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(32)) ^ level) * np.uint64(0xD6E8FEB86659FD93)
        out[user] = np.int64(mixed ^ (mixed >> np.uint64(32)))


class Kept(NamedTuple):
    """Room for a kernel to say which candidates it keeps. It gives how many they are."""

    positions: Ints
    lengths: Ints
    """How many of each list."""

    @classmethod
    def among(cls, candidates: PricedCandidates) -> "Kept":
        """Room for all of these."""
        sizes = len(candidates.kinds) + 1, len(candidates.lists.ordinary)
        return cls(*(np.empty(size, np.int64) for size in sizes))


@filling_kernel
def undominated(candidates: PricedCandidates, per_kind: int, by_kind: Floats, out: Kept) -> int:
    """Keep all but the candidates that are worth no more than the first `per_kind` of their kind.

    `by_kind` is scratch memory, with two rows.
    """
    lists, kinds, values = candidates
    kept, lengths = out
    seen, least, size = by_kind[0], by_kind[1], 0
    for user in range(len(lengths)):
        first, end, before = lists.ordinary[user, 0], lists.ordinary[user, 1], size
        for at in range(np.uint64(first), np.uint64(end)):
            seen[kinds[at]], least[kinds[at]] = 0, np.inf
        for at in range(lists.offsets[user], lists.offsets[user + 1]):
            kept[size], kind = at, kinds[at]
            if not first <= at < end:
                size += 1
            elif seen[kind] < per_kind:
                seen[kind], least[kind] = seen[kind] + 1, min(least[kind], values[at])
                size += 1
            else:
                size += values[at] > least[kind]
        lengths[user] = size - before
    return size


@filling_kernel
def near_a_cut(
    candidates: PricedCandidates,
    prices: Floats,
    picks: Ints,
    weights: Floats,
    width: float,
    picked: Flags,
    out: Kept,
) -> int:
    """Keep the picks and what is within `width` of them, of each list that has a cut so narrow.

    A cut is where the slots' weight drops. `picked` is scratch memory, and arrives as zeros.
    """
    lists, kinds, values = candidates
    kept, lengths = out
    size = 0
    for user in range(len(picks)):
        first, end, before = lists.ordinary[user, 0], lists.ordinary[user, 1], size
        for at in range(lists.offsets[user], first):
            kept[size], size = at, size + 1
        # The picks stay in their order, in which they are quickest to pick again.
        last, narrow = np.inf, False
        for place in range(len(weights)):
            at = picks[user, place]
            if first <= at < end:
                merit = values[at] + prices[kinds[at]]
                narrow |= last - merit <= width and weights[place - 1] > weights[place]
                last, picked[at], kept[size], size = merit, True, at, size + 1
        full, inside = 0 <= picks[user, -1] < end, size
        least = last - width if full else -np.inf
        for other in range(np.uint64(first), np.uint64(end)):
            kept[size] = other
            merit = values[other] + prices[kinds[other]]
            size += (merit >= least) & ~picked[other]
        if narrow or size > inside:
            for at in range(end, lists.offsets[user + 1]):
                kept[size], size = at, size + 1
        else:
            size = before
        lengths[user] = size - before
    return size


class _Near(NamedTuple):
    """One list's picks, best first, and then the others near them."""

    merits: Floats
    """In temperatures."""
    odds: Floats
    changes: Floats
    """What smoothing adds to each one's count, and to its curvature."""


@subroutine
def _smooth_cut(near: _Near, inside: int, chosen: int, size: int, drop: float) -> None:
    """Let x = sigmoid(merit − t) of each candidate be inside a cut, with t such that Σx is kept."""
    merits, odds, changes = near
    last, best_outside, high, low = merits[inside - 1], 0.0, inside - 1, inside
    while high > 0 and merits[high - 1] - last < NEAR:
        high -= 1
    while low < chosen and last - merits[low] < NEAR:
        low += 1
    first, cut, end = np.uint64(high), np.uint64(inside), np.uint64(size if low == chosen else low)
    for at in range(first, end):
        odds[at] = np.exp(merits[at] - last) if last - merits[at] < NEAR else 0.0
        best_outside = max(best_outside, odds[at] * (at >= cut))
    if best_outside == 0:
        return
    threshold, lost, gained = np.sqrt(best_outside), 1.0, 1.0
    for _ in range(3):
        threshold *= np.sqrt(gained / lost)
        lost = gained = 0.0
        for at in range(first, cut):
            lost += threshold / (odds[at] + threshold)
        for at in range(cut, end):
            gained += odds[at] / (odds[at] + threshold)
    for at in range(first, end):
        x = odds[at] / (odds[at] + threshold)
        changes[at, 0] += drop * (x - 1 if at < cut else x * (lost / gained))
        changes[at, 1] += drop * x * (1 - x)


@summing_kernel
def add_up(
    candidates: PricedCandidates,
    prices: Floats,
    picks: Ints,
    portions: Floats,
    weights: Floats,
    temperature: float,
    sums: Floats,
) -> float:
    """Add each kind's slots to `sums`, and give Σ weight·value.

    Above a temperature of 0, also how that count changes once each cut is smoothed, and the
    temperature times its slope in the kind's price.
    """
    (offsets, _, _, ordinary), kinds, values = candidates
    k, longest, total = len(weights), 0, 0.0
    for user in range(len(picks)):
        longest = max(longest, offsets[user + 1] - offsets[user])
    merits, odds, changes = np.empty(longest + 1), np.empty(longest + 1), np.empty((longest, 2))
    near = np.empty(longest + 1, np.uint32)
    for user in range(len(picks)):
        first, end, size, pins = ordinary[user, 0], ordinary[user, 1], 0, 0
        for place in range(k):
            at = picks[user, place]
            if at < 0:
                break
            sums[kinds[at], _COUNT] += weights[place]
            pins += at < first
            if first <= at < end:
                total += weights[place] * values[at]
                merits[size], near[size] = values[at] + prices[kinds[at]], kinds[at]
                size += 1
        # A list at its user's bound on loss hardly responds to a price.
        if temperature == 0 or size == 0 or portions[user] < 1:
            continue
        # Look-ups by kind have loops of their own, so that their cache misses overlap.
        chosen, last, start = size, merits[size - 1], np.uint64(first)
        for at in range(start, np.uint64(end)):
            odds[at - start] = values[at] + prices[kinds[at]]
        for at in range(start, np.uint64(end)):
            merit = merits[np.uint64(size)] = odds[at - start]
            near[np.uint64(size)] = kinds[at]
            size += (merit < last) & (merit > last - NEAR * temperature)
        for at in range(size):
            merits[at], changes[at, 0], changes[at, 1] = merits[at] / temperature, 0.0, 0.0
        for inside in range(1, min(chosen + 1, size)):
            place = pins + inside
            drop = weights[place - 1] - (weights[place] if inside < chosen else 0.0)
            if drop > 0:
                _smooth_cut(_Near(merits, odds, changes), inside, chosen, size, drop)
        for at in range(size):
            sums[near[at], _SMOOTHING] += changes[at, 0]
            sums[near[at], _CURVATURE] += changes[at, 1]
    return total
