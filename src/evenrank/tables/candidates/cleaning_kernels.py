"""Compiled loops that put ragged candidate lists in order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenrank.arrays import Floats, Ints
from evenrank.compiled import Fields, kernel, record, subroutine

PADDING_KEY = -1
PADDING_SCORE = -3.39e38
"""`implicit` fills short rows with the id -1, or with the least 32-bit float as the score."""

PIN_SCORE = 1e200
"""A score from here up is a pin, whatever the others are."""

MOVABLE = record(np.int64, "start", "end", "kept", "unsure_pins", "inserts")
"""The candidates of a list that a method may move: those after its pins and before its masks.
The first `kept` of the pins stay whatever the caps. The last `unsure_pins` merely tower over the
rest, as scores may among heavy tails. At most `inserts` picks may be no candidates."""
SCALE = record(np.float64, "spread", "flatness")
"""The range of a list's movable scores, and its relevance at `_FLATNESS_PLACE`; 0 for none."""
_FLATNESS_PLACE = 10

UNSORTED = -1
DONE = -2
_BLOCK = 64


class Lists(NamedTuple):
    """Candidates, best first, without padding or repeats. Pins lead a list, and masks end it."""

    user_keys: Ints
    offsets: Ints
    item_keys: Ints
    positions: Ints
    """Where each candidate stood in the raw lists."""
    relevance: Floats
    """The score scaled to [0, 1] over the list's movable candidates; 1 where all are equal."""
    movable: NDArray[Any]
    """A `MOVABLE` record for each list."""
    scales: NDArray[Any]
    """A `SCALE` record for each list."""


@subroutine
def longest_list(offsets: Ints) -> int:
    """The most candidates that any list has."""
    longest = 0
    for user in range(len(offsets) - 1):
        longest = max(longest, offsets[user + 1] - offsets[user])
    return longest


@subroutine
def flatness(relevance: Floats, start: int, end: int) -> float:
    """How slowly the movable candidates' relevance falls; 0 where they are too few or all tied."""
    found = relevance[start + _FLATNESS_PLACE] if end - start > 2 * _FLATNESS_PLACE else 0.0
    return found if found < 1 else 0.0


@subroutine
def _beyond_chance(least: float, gaps: int) -> float:
    """How many times the span of so many gaps one more exceeds, once in a million lists."""
    return float(max(least, 1e6 ** (1 / max(gaps, 1))))


@subroutine
def _first_mask(scores: Floats, start: int, end: int) -> int:
    """Masks lie far below the size of the scores above, or are one value far below their span."""
    if scores[start] - scores[end - 1] > 50:
        for at in range(start + 1, end):
            above = scores[at - 1]
            gap = above - scores[at]
            size = max(scores[(start + at) // 2] - above, abs(above), 1.0)
            if gap > 50 * size and gap > _beyond_chance(50.0, at - start) * size:
                end = at
                break
    at = end - 1
    while at > start and scores[at - 1] == scores[at]:
        at -= 1
    if at - start >= 20:
        lower_half = scores[(start + at) // 2] - scores[at - 1]
        if 0 < 8 * lower_half < scores[at - 1] - scores[at]:
            return at
    return end


@subroutine
def _ends_of_pins(scores: Floats, start: int, end: int) -> tuple[int, int]:
    """Sure pins lie far above the size of the scores below; a few more, far above their span."""
    sure_end = pins_end = start
    few = max(3, (end - start) // 20)
    for at in range(start + 1, end if scores[start] > 1e3 else min(end, start + few + 1)):
        gap = scores[at - 1] - scores[at]
        span = scores[at] - scores[end - 1]
        if gap <= 8 * span:
            continue
        if gap > _beyond_chance(1e3, end - at - 1) * max(span, abs(scores[at]), 1.0):
            sure_end = pins_end = at
        elif at - start <= few and 0 < _beyond_chance(8.0, end - at - 1) * span < gap:
            pins_end = at
    return sure_end, pins_end


@subroutine
def _scale(scores: Floats, start: int, end: int, movable: Any) -> float:
    """Turn one list's scores into relevance, 1 for a pin and 0 for a mask. Gives the spread."""
    first = start
    while first < end and scores[first] >= PIN_SCORE:
        first += 1
    movable.kept = first - start  # So far, the pins of a request.
    sure_end = first
    last = end
    spread = 0.0
    if first < end:
        last = _first_mask(scores, first, end)
        sure_end, first = _ends_of_pins(scores, first, last)
        least = scores[last - 1]
        spread = scores[first] - least
        for at in range(np.uint64(first), np.uint64(last)):
            scores[at] = (scores[at] - least) / spread if spread > 0 else 1.0
    for at in range(start, first):
        scores[at] = 1.0
    for at in range(last, end):
        scores[at] = 0.0
    movable.start, movable.end = first, last
    movable.unsure_pins = first - sure_end
    movable.inserts = 0
    return spread


@subroutine
def _guard(
    relevance: Floats, start: int, keep_top: int, min_relevance: float, movable: Any
) -> None:
    """Make pins of the first `keep_top` after a request's own, and masks of the least relevant."""
    kept_end = min(start + movable.kept + keep_top, movable.end) if keep_top else start
    movable.kept = kept_end - start
    movable.unsure_pins = min(movable.unsure_pins, max(movable.start - kept_end, 0))
    movable.start = max(movable.start, kept_end)
    while movable.end > movable.start and relevance[movable.end - 1] < min_relevance:
        movable.end -= 1


@kernel
def tidy_lists(
    offsets: Ints,
    keys: Ints,
    scores: Floats,
    order: Ints,
    keep_top: int,
    min_relevance: float,
    fields: Fields,
) -> int:
    """Drop padding and repeats, and scale: relevance = (score − least) / (best − least).

    Entries are visited in `order`, or as they stand if that is empty. Gives DONE, UNSORTED where a
    score rises within a list, or the position of a score that is not finite.
    """
    out = Lists(*fields)
    longest = longest_list(offsets)
    size = 16
    while size < 8 * longest:
        size *= 2
    mask = np.uint64(size - 1)
    # A hash table of 1 + the index of each kept entry. Earlier lists' entries count as empty.
    slots = np.zeros(size, np.uint32)
    kept = np.uint64(0)
    out.offsets[0] = 0
    for user in range(len(offsets) - 1):
        start = kept
        least = np.inf
        for at in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
            position = np.uint64(order[at]) if len(order) else at
            key = keys[position]
            score = scores[position]
            if key == PADDING_KEY or -np.inf < score <= PADDING_SCORE:
                continue
            if not abs(score) < 1e300:
                return int(np.int64(position))
            if score > least:
                return UNSORTED
            slot = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & mask
            while slots[slot] > start and out.item_keys[slots[slot] - 1] != key:
                slot = (slot + np.uint64(1)) & mask
            if slots[slot] > start:
                continue
            out.positions[kept] = position
            out.item_keys[kept] = key
            out.relevance[kept] = least = score
            kept += np.uint64(1)
            slots[slot] = kept
        out.offsets[user + 1] = kept
        first, end = out.offsets[user], out.offsets[user + 1]
        movable = out.movable[user]
        out.scales[user].spread = _scale(out.relevance, first, end, movable)
        _guard(out.relevance, first, keep_top, min_relevance, movable)
        out.scales[user].flatness = flatness(out.relevance, movable.start, movable.end)
    return DONE


@kernel
def sort_lists(offsets: Ints, values: Floats, order: Ints, spare: Ints) -> None:
    """Arrange each list's part of `order` by falling value, stably: sort blocks, and merge them."""
    block = np.empty(_BLOCK)
    for user in range(len(offsets) - 1):
        start, end = offsets[user], offsets[user + 1]
        for low in range(start, end, _BLOCK):
            _sort_block(values, order[low : min(low + _BLOCK, end)], block, spare)
        width = _BLOCK
        while width < end - start:
            for low in range(start, end - width, 2 * width):
                _merge(values, order[low : min(low + 2 * width, end)], width, spare)
            width *= 2


@subroutine
def _sort_block(values: Floats, order: Ints, block: Floats, spare: Ints) -> None:
    """Count what precedes each entry, which the processor does for many entries at once."""
    rises = False
    for at in range(_BLOCK):
        block[at] = values[order[at]] if at < len(order) else -np.inf
        rises |= block[at] > block[max(at - 1, 0)]
    if not rises:
        return
    for at in range(len(order)):
        ahead = 0
        for other in range(len(block)):
            ahead += (block[other] > block[at]) | ((block[other] == block[at]) & (other < at))
        spare[ahead] = order[at]
    for at in range(len(order)):
        order[at] = spare[at]


@subroutine
def _merge(values: Floats, order: Ints, middle: int, spare: Ints) -> None:
    """Join the sorted runs before and after `middle`."""
    if values[order[middle - 1]] >= values[order[middle]]:
        return
    for at in range(middle):
        spare[at] = order[at]
    left, right = 0, middle
    while left < middle and right < len(order):
        first, second = spare[np.uint64(left)], order[np.uint64(right)]
        second_leads = values[second] > values[first]
        order[np.uint64(left + right - middle)] = second if second_leads else first
        left += not second_leads
        right += second_leads
    for at in range(left, middle):
        order[at + right - middle] = spare[at]
