"""Keying, numbering and grouping columns of millions of ids, on all cores.

These wait for the thread pool, so a shard's task, which runs in it, must not call them.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from evenrank.arrays import Ints, take_rows
from evenrank.shards import LocalShards, thread_count
from evenrank.tables.keys.ids import ROWS_AT_ONCE, column_keys
from evenrank.tables.keys.numbering import Numbered, number, number_sorted

PART_ROWS = 1 << 17
Part = TypeVar("Part")
Other = TypeVar("Other")


def in_parts(length: int, task: Callable[[slice], Part], step: int = PART_ROWS) -> list[Part]:
    """Run a task on all cores, for each `step` of so many rows."""
    starts = range(0, max(length, 1), step)
    parts: LocalShards[slice] = LocalShards([slice(at, min(at + step, length)) for at in starts])
    return list(parts.then(task))


def mapped(length: int, dtype: DTypeLike, task: Callable[[slice], NDArray[Any]]) -> NDArray[Any]:
    """An array made in parts on all cores, so that no step needs room for all the rows."""
    whole = np.empty(length, dtype)
    in_parts(length, lambda part: np.copyto(whole[part], task(part), "unsafe"))
    return whole


def both(first: Callable[[], Part], second: Callable[[], Other], rows: int) -> tuple[Part, Other]:
    """Two results, worked out side by side if the rows are many, to fill the cores."""
    if rows <= PART_ROWS or thread_count() == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as beside:
        other = beside.submit(second)
        return first(), other.result()


def _even_step(length: int) -> int:
    """One part a thread, within bounds: threads that take short turns mostly wait for the GIL."""
    return min(max(-(-length // thread_count()), PART_ROWS), ROWS_AT_ONCE)


def long_column_keys(ids: pl.Series) -> Ints:
    """`column_keys` on all cores."""
    if len(ids) <= PART_ROWS or (ids.dtype == pl.Int64 and ids.n_chunks() == 1):
        return column_keys(ids)
    keys = np.empty(len(ids), np.int64)

    def key_part(part: slice) -> None:
        keys[part] = column_keys(ids[part], keys[part])

    in_parts(len(ids), key_part, _even_step(len(ids)))
    return keys


def runs(columns: Sequence[pl.Series]) -> tuple[Ints, Ints]:
    """The offsets of the runs in which none of these id columns changes, and [column, run] keys."""

    def runs_of(part: slice) -> tuple[Ints, Ints]:
        keys = [column_keys(ids[part]) for ids in columns]
        starts = _changes(keys)
        return starts + part.start, np.array([each[starts] for each in keys])

    length = len(columns[0])
    starts, keys = map(np.hstack, zip(*in_parts(length, runs_of, _even_step(length)), strict=True))
    # A run may go on in the next part.
    if len(firsts := _changes(list(keys))) < len(starts):
        starts, keys = starts[firsts], keys.take(firsts, axis=1)
    return np.append(starts, length), keys


def _changes(columns: Sequence[Ints]) -> Ints:
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for keys in columns:
        changed[1:] |= keys[1:] != keys[:-1]
    return np.flatnonzero(changed)


def take(values: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """`values[rows]` on all cores."""
    return mapped(len(rows), values.dtype, lambda part: values.take(rows[part]))


def gather(cells: pl.Series, rows: Ints) -> pl.Series:
    """The cells at distinct rows. Polars would first copy all of a column that is in pieces."""
    if cells.dtype != pl.String or cells.n_chunks() == 1:
        return cells[rows]
    wanted = np.zeros(len(cells), bool)
    wanted[rows] = True
    places, ranks = np.empty(len(rows), np.uint32), np.arange(len(rows), dtype=np.uint32)
    places[np.sort(rows.astype(np.uint64) << np.uint64(32) | ranks).astype(np.uint32)] = ranks
    return cells.filter(wanted).rechunk()[places]


def number_column(ids: pl.Series) -> Numbered:
    """`number_sorted` for a long column: on all cores, and with codes as narrow as they can be."""
    return number_parts(len(ids), lambda part: column_keys(ids[part]), ROWS_AT_ONCE)


def number_parts(length: int, keys_of: Callable[[slice], Ints], step: int = PART_ROWS) -> Numbered:
    """Number the keys of so many rows, which a function gives for `step` rows at a time."""

    def number_part(part: slice) -> Numbered:
        codes, keys, first_rows = number(keys_of(part))
        return Numbered(codes.astype(_code_type(len(keys))), keys.copy(), first_rows + part.start)

    parts = in_parts(length, number_part, step)
    merged = number_sorted(np.concatenate([part.keys for part in parts]))
    first_rows = np.concatenate([part.first_rows for part in parts])[merged.first_rows]
    codes = np.empty(length, _code_type(len(merged.keys)))
    ends = np.cumsum([len(part.keys) for part in parts])
    renumberings = np.split(merged.codes.astype(codes.dtype), ends[:-1])

    def renumber(part: slice) -> None:
        codes[part] = renumberings[part.start // step].take(parts[part.start // step].codes)

    in_parts(length, renumber, step)
    return Numbered(codes, merged.keys, first_rows)


def _code_type(count: int) -> type[np.uint16 | np.uint32]:
    return np.uint16 if count < 2**16 else np.uint32


def group_by_key(keys: Ints) -> tuple[Ints, Ints]:
    """Offsets and row order that bring equal keys together, stably and in the keys' order.

    With millions of distinct keys a hash table misses the cache at every row. NumPy's sort of
    plain numbers does not, so each row's number is packed below its key's leading bits.
    Writable 64-bit keys are overwritten.
    """
    if not len(keys):
        return np.zeros(1, np.int64), np.zeros(0, np.uint32)
    least, most, row_bits = int(keys.min()), int(keys.max()), len(keys).bit_length()
    cut = np.uint64(max((most - least).bit_length() + row_bits - 64, 0))
    packed = np.require(keys, np.int64, "W").view(np.uint64)
    rows, ends = np.empty(len(keys), np.uint32), np.empty(len(keys) * bool(cut), np.uint32)

    def pack(part: slice) -> None:
        own = packed[part]
        own -= np.uint64(least % 2**64)
        if cut:
            ends[part] = own & np.uint64(2 ** int(cut) - 1)
            own >>= cut
        own <<= np.uint64(row_bits)
        own |= np.arange(part.start, part.stop, dtype=np.uint64)

    def unpack(part: slice) -> None:
        own = packed[part]
        rows[part] = places = (own & np.uint64(2**row_bits - 1)).view(np.int64)
        own >>= np.uint64(row_bits)
        if cut:
            own <<= cut
            own |= ends.take(places)

    in_parts(len(keys), pack)
    half = len(keys) // 2
    packed.partition(half)
    both(packed[:half].sort, packed[half:].sort, len(keys))
    in_parts(len(keys), unpack)
    if len(falls := np.flatnonzero(packed[1:] < packed[:-1])):
        # These keys differ only in the bits that were cut, so a search finds their bounds.
        lows = np.unique(packed[falls] >> cut) << cut
        starts = np.searchsorted(packed, lows)
        stops = np.searchsorted(packed, lows + np.uint64(2 ** int(cut) - 1), side="right")
        mixed = take_rows(np.column_stack([starts, stops]).ravel(), 2 * np.arange(len(starts)))[1]
        order = mixed[np.argsort(packed[mixed], kind="stable")]
        rows[mixed], packed[mixed] = rows[order], packed[order]
    return np.append(_changes([packed]), len(keys)), rows
