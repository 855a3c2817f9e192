"""Compiled loops that give ids in UTF-8 their 64-bit keys."""

import numpy as np

from evenrank.arrays import Ints
from evenrank.compiled import filling_kernel, inlined

_FNV_START = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_LARGEST = np.uint64(2**63 - 1)
_MOST_DIGITS = 19
_MINUS = ord("-")
_ZERO = ord("0")
_NINE = ord("9")


@inlined
def _key(text: Ints | bytes, start: int, end: int) -> np.int64:
    """An integer, spelt as Python spells it, is its own key; other text gets its FNV-1a hash.

    Saved policies hold these keys, so the rule is part of their format. Positions are unsigned
    because Numba tests a signed one for counting from the end.
    """
    minus = int(end > start and text[np.uint64(start)] == _MINUS)
    at = start + minus
    if 0 < end - at <= _MOST_DIGITS and (text[np.uint64(at)] != _ZERO or end - start == 1):
        number = np.uint64(0)
        while at < end and _ZERO <= text[np.uint64(at)] <= _NINE:
            number = number * np.uint64(10) + np.uint64(text[np.uint64(at)] - _ZERO)
            at += 1
        if at == end and number <= _LARGEST + np.uint64(minus):
            return np.int64(number) * (1 - 2 * minus)
    digest = _FNV_START
    for at in range(start, end):
        digest = (digest ^ np.uint64(text[np.uint64(at)])) * _FNV_PRIME
    return np.int64(digest)


@filling_kernel
def column_keys(offsets: Ints, text: Ints, keys: Ints) -> None:
    """Key each cell of a column, whose text lies between two offsets."""
    for row in range(len(keys)):
        keys[row] = _key(text, offsets[row], offsets[row + 1])


@filling_kernel
def joined_keys(text: bytes, keys: Ints) -> int:
    """Key the ids in a text that has a NUL after each, and count them."""
    count = start = 0
    for end in range(len(text)):
        if not text[end]:
            if count < len(keys):
                keys[count] = _key(text, start, end)
            count += 1
            start = end + 1
    return count
