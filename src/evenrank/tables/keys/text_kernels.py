"""Compiled loops over text where it lies, in Arrow's buffers: keys, whole numbers and clocks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numba import types
from numba.extending import intrinsic

from evenrank.arrays import Ints
from evenrank.compiled import filling_kernel, inlined, kernel

_FNV_START = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_LARGEST = np.uint64(2**63 - 1)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_INLINE_BYTES = 12
_MOST_PIECES = 32
NO_CLOCK = -1


def pieces(cells: pl.Series) -> Iterator[tuple[slice, Ints]]:
    """The rows of each piece of a text column, and the addresses of its views and buffers.

    Those hold until the next piece is asked for. Null is empty text.
    """
    cells, start = cells.fill_null("") if cells.has_nulls() else cells, 0
    for chunk in (cells.rechunk() if cells.n_chunks() > _MOST_PIECES else cells).get_chunks():
        array = chunk.to_arrow(compat_level=pl.CompatLevel.newest())
        addresses = np.array([each.address if each else 0 for each in array.buffers()[1:]], "i8")
        addresses[0] += 16 * array.offset
        yield slice(start, start := start + len(chunk)), addresses


def _loader(kind: Any) -> Any:
    """What is at an address. A column's text is in many buffers, so no one array holds it."""

    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], context.get_value_type(types.CPointer(kind)))
        return builder.load(pointer, align=1)

    return intrinsic(lambda context, address: (kind(types.int64), load))


_byte, _number, _address, _word = map(
    _loader, (types.uint8, types.int32, types.int64, types.uint64)
)


@inlined
def _cell(addresses: int, row: int) -> tuple[int, int]:
    """Where a cell starts and ends.

    Its view has the length, and then a short cell's text, or a prefix, a buffer and an offset.
    """
    view = _address(addresses) + 16 * row
    length, start = _number(view), view + 4
    if length > _INLINE_BYTES:
        start = _address(addresses + 8 + 8 * _number(view + 8)) + _number(view + 12)
    return start, start + length


@inlined
def _hashed(digest: np.uint64, start: int, end: int) -> np.uint64:
    for at in range(start, end):
        digest = (digest ^ np.uint64(_byte(at))) * _FNV_PRIME
    return digest


@inlined
def _differ(first: int, second: int, length: int) -> bool:
    """Whether two texts of one length differ before their last eight bytes."""
    bits = np.uint64(0)
    for at in range(0, length - 8, 8):
        bits |= _word(first + at) ^ _word(second + at)
    return bool(bits)


@inlined
def _is_digit(at: int, end: int) -> bool:
    return at < end and 48 <= _byte(at) <= 57


@inlined
def _key(start: int, end: int) -> np.int64:
    """An integer in its plain spelling is its own key; any other text gets its FNV-1a hash.

    Saved policies hold these keys, so the rule is part of their format.
    """
    minus = int(end > start and _byte(start) == 45)
    at, number = start + minus, np.uint64(0)
    if 0 < end - at <= 19 and (_byte(at) != 48 or end - start == 1):
        while _is_digit(at, end):
            number = number * np.uint64(10) + np.uint64(_byte(at) & 15)
            at += 1
        if at == end and number <= _LARGEST + np.uint64(minus):
            return np.int64(number) * (1 - 2 * minus)
    return np.int64(_hashed(_FNV_START, start, end))


@filling_kernel
def column_keys(texts: Ints, memo: Ints, keys: Ints) -> None:
    """Key each cell. The hash is slow and ids recur, so `memo` keeps recent ones.

    It has a power of two of rows, all -1 at first: a cell's two ends, its start and its key.
    """
    addresses: Any = np.int64(texts.ctypes.data)
    views, mask = texts[0], np.uint64(len(memo) - 1)
    last_head = last_tail = key = np.int64(-1)
    for row in range(len(keys)):
        head, tail = _address(views + 16 * row), _address(views + 16 * row + 8)
        if (head ^ last_head) | (tail ^ last_tail):
            last_head, last_tail, (start, end) = head, tail, _cell(addresses, row)
            long = end - start > _INLINE_BYTES
            tail = _address(end - 8) if long else tail
            at = (np.uint64(head ^ tail ^ (tail >> 29)) * _GOLDEN >> np.uint64(48)) & mask
            other = (memo[at, 0] ^ head) | (memo[at, 1] ^ tail)
            if other or (long and _differ(start, memo[at, 2], end - start)):
                memo[at, 0], memo[at, 1], memo[at, 2] = head, tail, start
                memo[at, 3] = _key(start, end)
            key = memo[at, 3]
        keys[row] = key


@kernel
def joined_keys(text: bytes, keys: Ints) -> int:
    """Key the ids in a text that has a NUL after each, and count them."""
    codes = np.frombuffer(text, np.uint8)
    start: Any = np.int64(codes.ctypes.data)
    count, first, digest, number, digits = 0, 0, _FNV_START, np.uint64(0), True
    for at in range(len(codes)):
        code = np.uint64(codes[at])
        if code:
            digest = (digest ^ code) * _FNV_PRIME
            number = number * np.uint64(10) + (code & np.uint64(15))
            digits &= bool(code - np.uint64(48) <= np.uint64(9))
            continue
        if count < len(keys):
            keys[count] = np.int64(number if digits else digest)
            if codes[first] == 45 or (digits and (codes[first] <= 48 or at - first > 18)):
                keys[count] = _key(start + first, start + at)
        count, first, digest, number, digits = count + 1, at + 1, _FNV_START, np.uint64(0), True
    return count


@filling_kernel
def whole_numbers(offsets: Ints, text: Ints, numbers: Ints) -> bool:
    """Parse cells that are all digits, with no leading zero; give False at the first other one."""
    for row in range(len(numbers)):
        start, end = np.uint32(offsets[row]), np.uint32(offsets[row + 1])
        if not 0 < end - start <= 18 or (text[start] == 48 and end - start > 1):
            return False
        number: Any = 0
        for at in range(start, end):
            digit = np.uint8(text[at] - 48)
            if digit > 9:
                return False
            number = 10 * number + digit
        numbers[row] = number
    return True


@inlined
def _two_digits(at: int) -> int:
    return int(10 * (_byte(at) & 15) + (_byte(at + 1) & 15))


@inlined
def _colon_and_digits(at: int, end: int) -> bool:
    return _is_digit(at + 2, end) and _byte(at) == 58 and 48 <= _byte(at + 1) <= 53


@filling_kernel
def split_clocks(texts: Ints, days: Ints, clocks: Ints) -> None:
    """Each cell's first h:mm[:ss[.fff]] [am|pm] in microseconds, and a key of its other text.

    Millions of moments fall on a few thousand days, and only those need a slow parser.
    """
    addresses: Any = np.int64(texts.ctypes.data)
    for row in range(len(days)):
        start, end = _cell(addresses, row)
        colon = start + 1
        while colon < end and _byte(colon) != 58:
            colon += 1
        first = colon - 1 - (colon - 2 >= start and _is_digit(colon - 2, end))
        before = _byte(first - 1) if first > start else 32
        hour = 24
        if _colon_and_digits(colon, end) and _is_digit(colon - 1, end) and not 43 <= before <= 57:
            hour = _two_digits(first) if colon - first == 2 else _byte(first) & 15
        if hour >= 24:
            days[row], clocks[row] = _hashed(_FNV_START, start, end), NO_CLOCK
            continue
        clock, at = 60_000_000 * _two_digits(colon + 1), colon + 3
        if _colon_and_digits(at, end):
            clock, at = clock + 1_000_000 * _two_digits(at + 1), at + 3
            if _is_digit(at + 1, end) and _byte(at) | 2 == 46:
                at, worth = at + 1, 100_000
                while _is_digit(at, end):
                    clock, at, worth = clock + worth * (_byte(at) & 15), at + 1, worth // 10
        days[row] = _hashed(_hashed(_FNV_START, start, first) * _FNV_PRIME, at, end)
        while at < end and not 32 < _byte(at) < 128:
            at += 1
        if at + 1 < end and (_byte(at + 1) | 32 == 109 or _byte(at + 1) == 46):
            half = _byte(at) | 32
            hour = hour % 12 + 12 * (half == 112) if half == 97 or half == 112 else hour
        clocks[row] = clock + 3_600_000_000 * hour
