"""The named bundles of arrays that several kernels take."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenrank.arrays import ROW_STEP, Floats, Ints
from evenrank.compiled import inlined

INSERT_RELEVANCE = -1e-12
"""An insert has no relevance. Among valued candidates, it alone is below 0."""


class CandidateLists(NamedTuple):
    """Lists laid end to end, each best first. Items are positions in the catalogue."""

    offsets: Ints
    items: Ints
    relevance: Floats
    movable: NDArray[Any]
    """A `MOVABLE` record for each list."""


class PricedCandidates(NamedTuple):
    """The candidates that a price could bring into a list. Those of one kind share a price."""

    lists: CandidateLists
    kinds: Ints
    values: Floats


class InsertOptions(NamedTuple):
    """The items that each list may take in, although they were not among its candidates."""

    offsets: Ints
    items: Ints
    keys: Ints
    affinities: Floats
    """How well each suits the list's user: a cosine, or 0 where nothing is known."""
    lots: Floats
    """A number in [0, 1) for each, which breaks ties."""
    most: int
    """How many of them one list may take."""


class Caps(NamedTuple):
    """The capped buckets that each item counts against, and each bucket's limit."""

    offsets: Ints
    buckets: Ints
    limits: Ints


class LossBound(NamedTuple):
    """The most of their list's relevance that any one user gives up. By default, all of it."""

    most: float = 1.0
    weights: Floats = np.zeros(0)
    """What each position counts for, in lists of any length."""
    back_to_scores: bool = True
    """Whether a list that loses too much moves back to the scores, or only to the values."""


@inlined
def entries(start: int, end: int) -> range:
    """Unsigned positions, which spare Numba its check for negative indices."""
    return range(np.uint64(start), np.uint64(end))


@inlined
def row_entries(offsets: Ints, row: int) -> range:
    """The unsigned positions of a ragged row's entries."""
    return range(np.uint64(offsets[row]), np.uint64(offsets[np.uint64(row) + np.uint64(1)]))


@inlined
def row_steps(offsets: Ints, row: int) -> range:
    """Where each `ROW_STEP` entries of a padded row start."""
    start, end = offsets[np.uint64(row)], offsets[np.uint64(row) + np.uint64(1)]
    return range(np.uint64(start), np.uint64(end), np.uint64(ROW_STEP))
