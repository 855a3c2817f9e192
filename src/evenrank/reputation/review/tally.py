"""Sums by cell that hold only the cells in use, so that a large catalogue costs little."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.compiled import kernel

_MOST_RUNS = 8


class Run(NamedTuple):
    """Rising cells, and the sum of each; with no sums, each entry counts 1."""

    cells: Ints
    sums: Floats


@dataclass(frozen=True)
class Tally:
    """The tallies of shards add up with `+`. A few stay apart, for threads to merge by range."""

    runs: tuple[Run, ...]

    @classmethod
    def of(cls, cells: Ints, weights: Floats) -> "Tally":
        """Add up the weights of equal cells or, with none, count them. This uses up `cells`."""
        if len(weights):
            order = np.argsort(cells, kind="stable")  # It fixes the order of the additions.
            cells, weights = cells[order], weights[order]
        else:
            cells.sort()
        return cls((_merged(Run(cells, weights), Run(cells[:0], weights[:0])),))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(_at_most(_MOST_RUNS, self.runs + other.runs))

    def between(self, first: int, end: int) -> Run:
        """The distinct cells in a range."""
        parts = []
        for cells, sums in self.runs:
            part = slice(*cells.searchsorted(np.array([first, end], cells.dtype)))
            parts.append(Run(cells[part], sums[part]))
        return _at_most(1, parts)[0]


def cell_type(cells: int) -> type[np.uint32 | np.int64]:
    """The narrowest type that numbers so many cells."""
    return np.uint32 if cells < 2**32 else np.int64


def _at_most(count: int, given: Sequence[Run]) -> tuple[Run, ...]:
    """Merge the shortest neighbours first, so that a long run is seldom copied."""
    runs = list(given)
    while len(runs) > count:
        at = int(np.argmin([len(left.cells) + len(right.cells) for left, right in pairwise(runs)]))
        runs[at : at + 2] = [_merged(runs[at], runs[at + 1])]
    return tuple(runs)


def _merged(left: Run, right: Run) -> Run:
    size = len(left.cells) + len(right.cells)
    merged = Run(np.empty(size, left.cells.dtype), np.empty(size))
    count = _merge(left, right, merged)
    return Run(merged.cells[:count], merged.sums[:count])


@kernel
def _merge(left: Run, right: Run, merged: Run) -> int:
    """Merge with no branch that depends on the cells, and count the distinct ones."""
    first = second = count = np.uint64(0)
    previous, total, past_all = -1, 0.0, 2**63 - 1
    for _ in range(len(merged.cells)):
        one, one_sum, other, other_sum = past_all, 1.0, past_all, 1.0
        if first < len(left.cells):
            one, one_sum = left.cells[first], left.sums[first] if len(left.sums) else 1.0
        if second < len(right.cells):
            other, other_sum = right.cells[second], right.sums[second]
        cell, from_left = min(one, other), one <= other
        total = total * (cell == previous) + (one_sum * from_left + other_sum * (not from_left))
        count += np.uint64(cell != previous)
        merged.cells[count - np.uint64(1)], merged.sums[count - np.uint64(1)] = cell, total
        first, second = first + np.uint64(from_left), second + np.uint64(not from_left)
        previous = cell
    return int(np.int64(count))
