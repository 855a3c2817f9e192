"""Compiled loops that turn keys into positions, and rows into groups."""

from typing import Any

import numpy as np

from evenrank.arrays import Ints
from evenrank.compiled import inlined, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
PAIRING = np.int64(-0x61C8864680B583EB)
"""Two keys make the one key first·PAIRING + second."""


@inlined
def _probe(slots: Ints, known: Ints, key: int) -> np.uint64:
    """The slot that holds the key's position, or the empty one where it belongs."""
    mask = np.uint64(len(slots) - 1)
    mixed = np.uint64(key) * _GOLDEN
    slot = ((mixed ^ (mixed >> np.uint64(32))) * _GOLDEN >> np.uint64(32)) & mask
    while slots[slot] >= 0 and known[np.uint32(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@inlined
def has_pair(slots: Ints, known: Ints, first: int, second: int) -> bool:
    """Whether a table of `paired_keys` has these two."""
    key: Any = first * PAIRING + second
    return bool(slots[_probe(slots, known, key)] >= 0)


@kernel
def number_keys(
    keys: Ints, slots: Ints, known: Ints, first_rows: Ints, codes: Ints, start: int, count: int
) -> tuple[int, int]:
    """Number keys in order of first appearance, from a row on, with `count` of them known.

    It stops early if `known` is full, and gives the row and the count that it has reached.
    """
    for row in range(start, len(keys)):
        key = keys[np.uint64(row)]
        slot = _probe(slots, known, key)
        if slots[slot] < 0:
            if count == len(known):
                return row, count
            slots[slot] = count
            known[count] = key
            first_rows[count] = row
            count += 1
        codes[np.uint64(row)] = slots[slot]
    return len(keys), count


@kernel
def find_keys(keys: Ints, slots: Ints, known: Ints, positions: Ints) -> None:
    """Look up each key's position; one that is not known gets `len(known)`."""
    for row in range(len(keys)):
        found = slots[_probe(slots, known, keys[row])]
        positions[row] = found if found >= 0 else len(known)


@kernel
def counting_sort(codes: Ints, offsets: Ints, order: Ints) -> None:
    """Order rows by their codes, stably. `offsets` starts as zeros, two more than the codes."""
    for code in codes:
        offsets[code + 2] += 1
    for code in range(2, len(offsets)):
        offsets[code] += offsets[code - 1]
    for at in range(len(codes)):
        order[offsets[codes[at] + 1]] = at
        offsets[codes[at] + 1] += 1
