"""Compiled loops that put ragged candidate lists in order."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.compiled import kernel, subroutine

PADDING_KEY = -1
PADDING_SCORE = -3.39e38
"""`implicit` fills short rows with the id -1, or with the least 32-bit float as the score."""

PIN_SCORE = 1e200
"""A score from here up is a pin, whatever the others are."""
SHAPE_PLACE = 10
"""The relevance at this place says how steeply a list falls."""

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
    """The score scaled to [0, 1] over the list's ordinary candidates; 1 where all are equal."""
    ordinary: Ints
    """For each list, where its pins end, where its masks start, and where its surest pins end."""
    scales: Floats
    """For each list, its spread of ordinary scores and its shape; 0 where it has none."""


@subroutine
def _beyond_chance(least: float, gaps: int) -> float:
    """How many times the span of so many gaps one more exceeds, once in a million lists."""
    return float(max(least, 1e6 ** (1 / max(gaps, 1))))


@subroutine
def _first_mask(scores: Floats, start: int, end: int) -> int:
    """Masks lie far below the size of the scores above, or are one value far below their span."""
    if scores[start] - scores[end - 1] > 50:
        for at in range(start + 1, end):
            gap, last = scores[at - 1] - scores[at], scores[at - 1]
            size = max(scores[(start + at) // 2] - last, abs(last), 1.0)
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
    sure, first, least, few = start, start, scores[end - 1], max(3, (end - start) // 20)
    for at in range(start + 1, end if scores[start] > 1e3 else min(end, start + few + 1)):
        gap, span, gaps = scores[at - 1] - scores[at], scores[at] - least, end - at - 1
        if gap > 8 * span:
            by_size = gap > _beyond_chance(1e3, gaps) * max(span, abs(scores[at]), 1.0)
            by_span = at - start <= few and 0 < _beyond_chance(8.0, gaps) * span < gap
            sure, first = at if by_size else sure, at if by_size or by_span else first
    return sure, first


@subroutine
def _scale(lists: Lists, user: int) -> None:
    """Turn one list's scores into relevance: 1 for a pin, and 0 for a mask."""
    scores, start, end = lists.relevance, lists.offsets[user], lists.offsets[user + 1]
    first, last, spread = start, end, 0.0
    while first < end and scores[first] >= PIN_SCORE:
        first += 1
    sure = first
    if first < end:
        last = _first_mask(scores, first, end)
        sure, first = _ends_of_pins(scores, first, last)
        least = scores[last - 1]
        spread = scores[first] - least
        for at in range(np.uint64(first), np.uint64(last)):
            scores[at] = (scores[at] - least) / spread if spread > 0 else 1.0
    for at in range(start, first):
        scores[at] = 1.0
    for at in range(last, end):
        scores[at] = 0.0
    lists.ordinary[user, 0], lists.ordinary[user, 1], lists.ordinary[user, 2] = first, last, sure
    shape = scores[first + SHAPE_PLACE] if last - first > 2 * SHAPE_PLACE else 0.0
    lists.scales[user, 0], lists.scales[user, 1] = spread, shape if shape < 1 else 0.0


@kernel
def tidy_lists(offsets: Ints, keys: Ints, scores: Floats, order: Ints, lists: Lists) -> int:
    """Drop padding and repeats, and scale: relevance = (score − least) / (best − least).

    Entries are visited in `order`, or as they stand if that is empty. Gives DONE, UNSORTED where a
    score rises within a list, or the position of a score that is not finite.
    """
    kept_offsets, kept_keys = lists.offsets, lists.item_keys
    positions, relevance = lists.positions, lists.relevance
    longest = 0
    for user in range(len(offsets) - 1):
        longest = max(longest, offsets[user + 1] - offsets[user])
    size = 16
    while size < 8 * longest:
        size *= 2
    mask = np.uint64(size - 1)
    # Each slot holds 1 + the index of a kept entry; earlier lists' entries count as empty.
    slots = np.zeros(size, np.uint32)
    kept = np.uint64(0)
    kept_offsets[0] = 0
    for user in range(len(offsets) - 1):
        start = kept
        least = np.inf
        for at in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
            position = np.uint64(order[at]) if len(order) else at
            key, score = keys[position], np.float64(scores[position])
            if key == PADDING_KEY or -np.inf < score <= PADDING_SCORE:
                continue
            if not abs(score) < 1e300:
                return int(np.int64(position))
            if score > least:
                return UNSORTED
            slot = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & mask
            while slots[slot] > start and kept_keys[slots[slot] - 1] != key:
                slot = (slot + np.uint64(1)) & mask
            if slots[slot] > start:
                continue
            positions[kept], kept_keys[kept], relevance[kept] = position, key, score
            kept += np.uint64(1)
            slots[slot] = kept
            least = score
        kept_offsets[user + 1] = kept
        _scale(lists, user)
    return DONE


@kernel
def sort_lists(offsets: Ints, values: Floats, order: Ints, spare: Ints) -> None:
    """Arrange each list's part of `order` by falling value, stably.

    A short block is sorted by counting, in vector lanes, what precedes each entry. Blocks merge.
    """
    block = np.empty(_BLOCK)
    for user in range(len(offsets) - 1):
        start, end = offsets[user], offsets[user + 1]
        for low in range(start, end, _BLOCK):
            size, rises = min(_BLOCK, end - low), False
            for at in range(_BLOCK):
                block[at] = values[order[low + at]] if at < size else -np.inf
                rises |= block[at] > block[max(at - 1, 0)]
            for at in range(size if rises else 0):
                ahead, own = 0, block[at]
                for other in range(len(block)):
                    ahead += (block[other] > own) | ((block[other] == own) & (other < at))
                spare[ahead] = order[low + at]
            for at in range(size if rises else 0):
                order[low + at] = spare[at]
        width = _BLOCK
        while width < end - start:
            for low in range(start, end - width, 2 * width):
                middle, high = low + width, min(low + 2 * width, end)
                if values[order[middle - 1]] >= values[order[middle]]:
                    continue
                for at in range(width):
                    spare[at] = order[low + at]
                left, right, out = 0, middle, low
                while left < width and right < high:
                    first, second = spare[np.uint64(left)], order[np.uint64(right)]
                    swap = values[second] > values[first]
                    order[np.uint64(out)] = second if swap else first
                    left, right, out = left + (not swap), right + swap, out + 1
                for at in range(left, width):
                    order[out + at - left] = spare[at]
            width *= 2
