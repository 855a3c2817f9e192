"""The compiled pass of a fit: what the picked lists add up to, and how that responds to a price."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.compiled import subroutine, summing_kernel
from evenrank.reranking.selection.bundles import PricedCandidates, entries
from evenrank.tables.candidates.cleaning_kernels import longest_list

_COUNT, _SMOOTHING, _CURVATURE = range(3)
_LEAST_PORTION = 1e-9
NEAR = 8.0
"""In temperatures: further from a cut, a candidate stays on its side."""


class _Near(NamedTuple):
    """One list's picks, best first, and then the other candidates that are near them."""

    merits: Floats
    """In temperatures."""
    odds: Floats
    smoothing: Floats
    """What smoothing adds to each one's count."""
    curvature: Floats


@subroutine
def _smooth_cut(near: _Near, inside: int, chosen: int, size: int, drop: float) -> None:
    """Let x = sigmoid(merit − t) of each candidate be inside a cut, with t such that Σx is kept."""
    merits, odds, smoothing, curvature = near
    last = merits[inside - 1]
    high, low = inside - 1, inside
    while high > 0 and merits[high - 1] - last < NEAR:
        high -= 1
    while low < chosen and last - merits[low] < NEAR:
        low += 1
    end = size if low == chosen else low
    cut = np.uint64(inside)
    best_outside = 0.0
    for at in entries(high, end):
        odds[at] = np.exp(merits[at] - last) if last - merits[at] < NEAR else 0.0
        best_outside = max(best_outside, odds[at] * (at >= cut))
    if best_outside == 0:
        return
    threshold = np.sqrt(best_outside)
    lost = gained = 1.0
    for _ in range(3):
        threshold *= np.sqrt(gained / lost)
        lost = gained = 0.0
        for at in entries(high, inside):
            lost += threshold / (odds[at] + threshold)
        for at in entries(inside, end):
            gained += odds[at] / (odds[at] + threshold)
    for at in entries(high, end):
        x = odds[at] / (odds[at] + threshold)
        smoothing[at] += drop * (x - 1 if at < cut else x * (lost / gained))
        curvature[at] += drop * x * (1 - x)


@subroutine
def _hold_at_bound(near: _Near, kinds: Ints, prices: Floats, temperature: float) -> None:
    """A list at its user's bound always stands just short of a swap, which smoothing must not make.

    It responds to the ratios of the prices, and so by less as they grow.
    """
    largest = temperature
    for at in range(len(kinds)):
        if near.curvature[at] > 0:
            largest = max(largest, abs(prices[kinds[at]]))
    for at in range(len(kinds)):
        near.smoothing[at] = 0.0
        near.curvature[at] *= temperature / largest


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
    lists, kinds, values = candidates
    room = longest_list(lists.offsets) + 1
    near = _Near(np.empty(room), np.empty(room), np.empty(room), np.empty(room))
    near_kinds = np.empty(room, np.uint32)
    all_merits = np.empty(room)
    total = 0.0
    for user in range(len(picks)):
        start, end = lists.movable[user].start, lists.movable[user].end
        # A list at its user's bound on loss is picked as if relevance had this price too.
        relevance_price = 1 / max(portions[user], _LEAST_PORTION) - 1
        size = pins = 0
        for place in range(len(weights)):
            at = picks[user, place]
            if at < 0:
                break
            sums[kinds[at], _COUNT] += weights[place]
            pins += at < start
            if start <= at < end:
                total += weights[place] * values[at]
                merit = values[at] + prices[kinds[at]]
                if relevance_price:
                    merit += relevance_price * lists.relevance[at]
                slot = size
                # An insert stands last whatever its merit.
                while slot and lists.relevance[at] < 0 and near.merits[slot - 1] < merit:
                    near.merits[slot] = near.merits[slot - 1]
                    near_kinds[slot] = near_kinds[slot - 1]
                    slot -= 1
                near.merits[slot] = merit
                near_kinds[slot] = kinds[at]
                size += 1
        if temperature == 0 or size == 0 or portions[user] == 0:
            continue
        chosen = size
        last = near.merits[size - 1]
        # Look-ups by kind have a loop of their own, so that their cache misses overlap.
        for at in entries(start, end):
            all_merits[at - np.uint64(start)] = values[at] + prices[kinds[at]]
        for at in entries(start, end if relevance_price else start):
            all_merits[at - np.uint64(start)] += relevance_price * lists.relevance[at]
        for at in entries(start, end):
            merit = near.merits[np.uint64(size)] = all_merits[at - np.uint64(start)]
            near_kinds[np.uint64(size)] = kinds[at]
            size += (merit < last) & (merit > last - NEAR * temperature)
        for at in range(size):
            near.merits[at] /= temperature
            near.smoothing[at] = near.curvature[at] = 0.0
        for inside in range(1, min(chosen + 1, size)):
            place = pins + inside
            drop = weights[place - 1] - (weights[place] if inside < chosen else 0.0)
            if drop > 0:
                _smooth_cut(near, inside, chosen, size, drop)
        if relevance_price:
            _hold_at_bound(near, near_kinds[:size], prices, temperature)
        for at in range(size):
            sums[near_kinds[at], _SMOOTHING] += near.smoothing[at]
            sums[near_kinds[at], _CURVATURE] += near.curvature[at]
    return total
