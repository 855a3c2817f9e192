"""Compiled loops that give ids in UTF-8 their 64-bit keys."""

import numpy as np

from evenrank.arrays import Ints
from evenrank.compiled import kernel, subroutine

_FNV_START = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_LARGEST = np.uint64(2**63 - 1)
_POWERS_OF_TEN = 10 ** np.arange(19, dtype=np.uint64)
_MINUS = ord("-")
_ZERO = ord("0")
_NINE = ord("9")


@subroutine
def _key(text: Ints | bytes, start: int, end: int) -> np.int64:
    """An integer, spelt as Python spells it, is its own key; other text gets its FNV-1a hash.

    Saved policies hold these keys, so the rule is part of their format.
    """
    minus = int(start < end and text[np.uint64(start)] == _MINUS)
    at = np.uint64(start + minus)
    number = np.uint64(0)
    while at < np.uint64(end) and _ZERO <= text[at] <= _NINE:
        number = number * np.uint64(10) + np.uint64(text[at] - _ZERO)
        at += np.uint64(1)
    digits = end - start - minus
    is_integer = at == np.uint64(end) and 0 < digits <= len(_POWERS_OF_TEN)
    if is_integer:
        no_leading_zero = number >= _POWERS_OF_TEN[digits - 1] or end - start == 1
        is_integer = no_leading_zero and number <= _LARGEST + np.uint64(minus)
    # An early return for an integer would make Numba count references to the text for each id.
    digest = _FNV_START
    for byte in range(np.uint64(start), np.uint64(start if is_integer else end)):
        digest = (digest ^ np.uint64(text[byte])) * _FNV_PRIME
    return np.int64(number) * (1 - 2 * minus) if is_integer else np.int64(digest)


@kernel
def column_keys(offsets: Ints, text: Ints, keys: Ints) -> None:
    """Key each cell of a column, whose text lies between two offsets."""
    for row in range(len(keys)):
        keys[row] = _key(text, offsets[row], offsets[row + 1])


@kernel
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
