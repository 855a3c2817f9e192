"""Array types, and the arithmetic of ragged rows stored as offsets into flat arrays."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

# NumPy's stubs lose the kind of number through most arithmetic, so these two only document it.
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Flags: TypeAlias = NDArray[np.bool_]


ROW_STEP = 4
"""Padded rows are a multiple of this long. Kernels go through them in such steps, and since most
then take equally many, the processor foresees where each ends."""


def frozen(values: NDArray[Any]) -> NDArray[Any]:
    """A contiguous, read-only view: Numba would compile a kernel again for any other kind."""
    view = np.ascontiguousarray(values).view()
    view.setflags(write=False)
    return view


def offsets_of(lengths: Ints) -> Ints:
    """Where each row starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners(offsets: Ints) -> Ints:
    """The row that each entry belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def take_rows(offsets: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The offsets of the chosen rows laid end to end, and where their entries came from."""
    lengths = offsets[rows + 1] - offsets[rows]
    taken = offsets_of(lengths)
    return taken, np.repeat(offsets[rows] - taken[:-1], lengths) + np.arange(taken[-1])


def sums_by(positions: Ints, values: Floats | Ints | Flags, size: int) -> Floats:
    """Add up the values that share a position."""
    return np.bincount(positions, values, size).astype(np.float64, copy=False)


def ratio(
    top: Floats | Ints | float, bottom: Floats | Ints | float, empty: float = np.nan
) -> Floats:
    """Divide, giving `empty` where the bottom is 0."""
    out = np.full(np.broadcast(top, bottom).shape, empty, np.float64)
    np.divide(top, bottom, out=out, where=np.asarray(bottom) != 0)
    return out


def places(offsets: Ints) -> Ints:
    """Each entry's place in its row, from 0."""
    return np.asarray(np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets)))


def discounts(k: int) -> Floats:
    """What each of k positions is worth to a reader: 1/log2(1 + rank)."""
    return np.asarray(1 / np.log2(np.arange(k) + 2))


class Sparse(NamedTuple):
    """Ragged rows of positions."""

    offsets: Ints
    entries: Ints

    @classmethod
    def from_pairs(cls, rows: Ints, entries: Ints, height: int) -> "Sparse":
        """Gather (row, entry) pairs by row, keeping their order within it."""
        order = np.argsort(rows, kind="stable")
        lengths = np.bincount(rows, minlength=height)
        return cls(offsets_of(lengths), entries[order].astype(np.uint32))

    def padded(self, filler: int) -> "Sparse":
        """The rows, filled up to a multiple of `ROW_STEP`."""
        offsets = ROW_STEP * offsets_of(-(-np.diff(self.offsets) // ROW_STEP))
        entries = np.full(offsets[-1], filler, np.uint32)
        entries[offsets[owners(self.offsets)] + places(self.offsets)] = self.entries
        return Sparse(offsets, entries)

    def totals(self, row_weights: Floats | Ints | Flags, width: int) -> Floats:
        """For each entry, the sum of the weights of the rows that have it."""
        return sums_by(self.entries, np.repeat(row_weights, np.diff(self.offsets)), width)

    def rows_with(self, wanted: Flags) -> Flags:
        """Which rows have any of the wanted entries."""
        found = np.zeros(len(self.offsets) - 1, bool)
        found[owners(self.offsets)[wanted[self.entries]]] = True
        return found
