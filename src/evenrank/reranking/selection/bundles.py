"""The named bundles of arrays that the selection kernels take."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.compiled import inlined


class CandidateLists(NamedTuple):
    """Lists laid end to end, each best first. Items are positions in the catalogue."""

    offsets: Ints
    items: Ints
    relevance: Floats
    ordinary: Ints
    """For each list, where its pins end and where its masks start."""


class PricedCandidates(NamedTuple):
    """The candidates that a price could bring into a list. Those of one kind share a price."""

    lists: CandidateLists
    kinds: Ints
    values: Floats


class Caps(NamedTuple):
    """The capped buckets that each item counts against, and each bucket's limit."""

    offsets: Ints
    buckets: Ints
    limits: Ints


class WeightedValues(NamedTuple):
    """Each item's feature values, in rising order, and what each value weighs."""

    offsets: Ints
    values: Ints
    features: Ints
    """The feature of each value."""
    weights: Floats
    by_feature: Floats
    """For each item and feature, the sum of its values' weights: a quicker way to its norm."""


class SumOfSimilarities(WeightedValues):
    """The penalty Σ over chosen s of wcos(v, s)."""


class LargestSimilarity(WeightedValues):
    """The penalty max over chosen s of wcos(v, s)."""


class NothingNew(WeightedValues):
    """A penalty of 1 for an item all of whose values are in the list already."""


class Preferences(NamedTuple):
    """What the greedy knows of the user of each list."""

    relevance_weight: float
    personal: bool
    """Whether values are weighed by the user's tolerance for their feature."""
    tolerances: Floats
    rows: Ints
    """Each list's row of `tolerances`."""
    strengths: Floats
    """A factor on each list's penalties; empty for none."""


@inlined
def row_entries(offsets: Ints, row: int) -> range:
    """Where a ragged row's entries are. Unsigned, which spares a check for negative indices."""
    return range(np.uint64(offsets[row]), np.uint64(offsets[np.uint64(row) + np.uint64(1)]))
