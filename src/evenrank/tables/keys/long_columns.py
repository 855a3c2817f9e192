"""Keying and grouping columns of millions of ids, on all cores.

These wait for the thread pool, so a shard's task, which runs in it, must not call them.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from evenrank.arrays import Ints, take_rows
from evenrank.shards import LocalShards
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import Numbered, number, number_sorted

PART_ROWS = 1 << 17
_ROWS_PER_NUMBERING = 1 << 20
Part = TypeVar("Part")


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


def long_column_keys(ids: pl.Series) -> Ints:
    """`column_keys` on all cores."""
    if len(ids) <= PART_ROWS or (ids.dtype == pl.Int64 and ids.n_chunks() == 1):
        return column_keys(ids)
    return mapped(len(ids), np.int64, lambda part: column_keys(ids[part]))


def number_column(ids: pl.Series) -> Numbered:
    """`number_sorted` of a column's keys, on all cores and without holding a key for every row."""
    step = _ROWS_PER_NUMBERING
    codes = np.empty(len(ids), np.uint32)

    def number_part(part: slice) -> tuple[Ints, Ints]:
        codes[part], keys, first_rows = number(column_keys(ids[part]))
        return keys, first_rows + part.start

    part_keys, first_rows = zip(*in_parts(len(ids), number_part, step), strict=True)
    merged = number_sorted(np.concatenate(part_keys))
    places = np.split(merged.codes, np.cumsum([len(keys) for keys in part_keys]))

    def renumber(part: slice) -> None:
        codes[part] = places[part.start // step].take(codes[part])

    in_parts(len(ids), renumber, step)
    return Numbered(codes, merged.keys, np.concatenate(first_rows)[merged.first_rows])


def runs(columns: Sequence[Ints]) -> Ints:
    """The offsets of the runs of rows in which none of these columns of keys changes."""
    bounds = np.zeros(len(columns[0]) + 1, bool)
    bounds[[0, -1]] = True
    for keys in columns:
        bounds[1:-1] |= keys[1:] != keys[:-1]
    return np.flatnonzero(bounds)


def keyed_runs(columns: Sequence[pl.Series]) -> tuple[Ints, list[Ints]]:
    """The `runs` of columns of ids, and each column's key for each run. Only those are keyed."""
    is_first = pl.select(pl.any_horizontal(ids.ne_missing(ids.shift()) for ids in columns))
    starts = is_first.to_series().scatter(0, True)
    offsets = np.append(starts.arg_true().to_numpy().astype(np.int64), len(starts))
    return offsets, [long_column_keys(ids.filter(starts)) for ids in columns]


def take(values: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """`values[rows]` on all cores."""
    return mapped(len(rows), values.dtype, lambda part: values.take(rows[part]))


def take_cells(cells: pl.Series, rows: Ints) -> pl.Series:
    """`cells[rows]`. Text is picked out in order first, since jumping about in it is far slower."""
    if cells.dtype != pl.String or len(rows) < PART_ROWS:
        return cells[rows]
    wanted = np.zeros(len(cells), bool)
    wanted[rows] = True
    places = take(np.cumsum(wanted, dtype=np.uint32), rows) - 1
    return cells.filter(pl.Series(wanted)).rechunk().gather(places)


def group_by_key(keys: Ints) -> tuple[Ints, Ints]:
    """Offsets and row order that bring equal keys together, stably and in the keys' order.

    With millions of distinct keys a hash table misses the cache at every row. NumPy's sort of
    values does not, so each row's number is packed below its key's leading bits.
    Writable 64-bit keys are overwritten.
    """
    if not len(keys):
        return np.zeros(1, np.int64), np.zeros(0, np.uint32)
    least = int(keys.min())
    row_bits = len(keys).bit_length()
    cut = np.uint64(max((int(keys.max()) - least).bit_length() + row_bits - 64, 0))
    packed = np.require(keys, np.int64, "W").view(np.uint64)
    rows = np.empty(len(keys), np.uint32)
    cut_bits = np.empty(len(keys) if cut else 0, np.uint32)

    def pack(part: slice) -> None:
        own = packed[part]
        own -= np.uint64(least % 2**64)
        if cut:
            cut_bits[part] = own & np.uint64(2 ** int(cut) - 1)
            own >>= cut
        own <<= np.uint64(row_bits)
        own |= np.arange(part.start, part.stop, dtype=np.uint64)

    def unpack(part: slice) -> None:
        own = packed[part]
        rows[part] = places = (own & np.uint64(2**row_bits - 1)).view(np.int64)
        own >>= np.uint64(row_bits)
        if cut:
            own <<= cut
            own |= cut_bits.take(places)

    in_parts(len(keys), pack)
    packed.sort()
    in_parts(len(keys), unpack)
    if len(falls := np.flatnonzero(packed[1:] < packed[:-1])):
        # These keys differ only in the bits that were cut, so a search finds their bounds.
        lows = np.unique(packed[falls] >> cut) << cut
        starts = np.searchsorted(packed, lows)
        stops = np.searchsorted(packed, lows + np.uint64(2 ** int(cut) - 1), side="right")
        _, mixed = take_rows(np.column_stack([starts, stops]).ravel(), 2 * np.arange(len(starts)))
        order = mixed[np.argsort(packed[mixed], kind="stable")]
        rows[mixed] = rows[order]
        packed[mixed] = packed[order]
    return runs([packed]), rows
