"""Sums by cell, against a dense count."""

from functools import reduce
from operator import add

import numpy as np
import pytest

from evenrank.reputation.review.tally import Tally


@pytest.mark.parametrize("shards", [1, 3, 11])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_tallies_of_shards_add_up(shards, weighted):
    random = np.random.default_rng(shards)
    cells, weights = random.integers(300, size=500, dtype=np.uint32), random.random(500 * weighted)
    cuts = np.sort(random.integers(500, size=shards - 1))
    tally = reduce(add, map(Tally.of, np.split(cells.copy(), cuts), np.split(weights, cuts)))
    expected = np.bincount(cells, weights if weighted else None)[:200]
    found = tally.between(40, 200)
    assert found.cells.tolist() == [cell for cell in np.flatnonzero(expected) if cell >= 40]
    assert found.sums == pytest.approx(expected[found.cells])
