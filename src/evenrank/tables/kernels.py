"""Compiled loops that turn ids into keys, keys into positions, and rows into groups."""

import numpy as np

from evenrank.arrays import Ints
from evenrank.compiled import inlined, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FNV_START = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_LARGEST = np.uint64(2**63 - 1)


@kernel
def text_keys(text: Ints, keys: Ints) -> int:
    """Key each NUL-terminated id, and count them.

    An integer in its plain spelling is its own key; any other text gets its 64-bit FNV-1a hash.
    Saved policies hold these keys, so the rule is part of their format.
    """
    count = 0
    start = 0
    digest = _FNV_START
    number = np.uint64(0)
    digits = 0
    for at in range(len(text)):
        byte = text[at]
        if byte != 0:
            digest = (digest ^ np.uint64(byte)) * _FNV_PRIME
            number = number * np.uint64(10) + np.uint64(byte & 15) * np.uint64(byte != 45)
            digits += (byte >= 48) & (byte <= 57)
            continue
        minus = int(text[start] == 45)
        plain = (
            digits == at - start - minus
            and 0 < digits <= 19
            and number <= _LARGEST + np.uint64(minus)
            and (text[start + minus] != 48 or at - start == 1)
        )
        if count < len(keys):
            keys[count] = np.int64(number) * (1 - 2 * minus) if plain else np.int64(digest)
        count += 1
        start = at + 1
        digest = _FNV_START
        number = np.uint64(0)
        digits = 0
    return count


@inlined
def _probe(slots: Ints, known: Ints, key: int) -> np.uint64:
    """The slot that holds the key's position, or the empty one where it belongs."""
    mask = np.uint64(len(slots) - 1)
    mixed = np.uint64(key) * _GOLDEN
    slot = ((mixed ^ (mixed >> np.uint64(32))) * _GOLDEN >> np.uint64(32)) & mask
    while slots[slot] >= 0 and known[np.uint32(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def number_keys(keys: Ints, slots: Ints, known: Ints, first_rows: Ints, codes: Ints) -> int:
    """Number the keys in order of first appearance; give their count, or -1 if `known` is full."""
    count = 0
    for row in range(len(keys)):
        slot = _probe(slots, known, keys[row])
        if slots[slot] < 0:
            if count == len(known):
                return -1
            slots[slot] = count
            known[count] = keys[row]
            first_rows[count] = row
            count += 1
        codes[row] = slots[slot]
    return count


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
