"""Compiled loops that put ragged candidate lists in order."""

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.compiled import kernel

PADDING_KEY = -1
PADDING_SCORE = -3.39e38
"""`implicit` fills short rows with the id -1, or with the least 32-bit float as the score."""

UNSORTED = -1
DONE = -2


@kernel
def tidy_lists(
    offsets: Ints,
    keys: Ints,
    scores: Floats,
    order: Ints,
    kept_offsets: Ints,
    positions: Ints,
    kept_keys: Ints,
    relevance: Floats,
    spreads: Floats,
) -> int:
    """Drop padding and repeats, and scale: relevance = (score − least) / (best − least).

    Entries are visited in `order`, or as they stand if that is empty. Gives DONE, UNSORTED where a
    score rises within a list, or the position of a score that is not finite.
    """
    longest = 0
    for user in range(len(spreads)):
        longest = max(longest, offsets[user + 1] - offsets[user])
    size = 16
    while size < 8 * longest:
        size *= 2
    mask = np.uint64(size - 1)
    # Each slot holds 1 + the index of a kept entry; earlier lists' entries count as empty.
    slots = np.zeros(size, np.uint32)
    kept = np.uint64(0)
    kept_offsets[0] = 0
    for user in range(len(spreads)):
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
        spread = relevance[start] - least if kept > start else 0.0
        for at in range(start, kept):
            relevance[at] = (relevance[at] - least) / spread if spread > 0 else 1.0
        spreads[user] = spread
        kept_offsets[user + 1] = kept
    return DONE


@kernel
def sort_lists(offsets: Ints, values: Floats, order: Ints, spare: Ints) -> None:
    """Arrange each list's part of `order` by falling value, stably, with a bottom-up merge sort."""
    for user in range(len(offsets) - 1):
        start, end = offsets[user], offsets[user + 1]
        width = 1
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
