"""A bootstrap over users whose cost does not grow with their number.

Users are dealt into blocks by a hash of their id, and the blocks are resampled. Blocks are as
independent as users, and a user is in the same block in every table.
"""

import numpy as np

from evenrank.arrays import Floats, Ints, sums_by
from evenrank.errors import check_count
from evenrank.tables.ids import pair_hash

BLOCKS = 1_024
RESAMPLES = 1_000
LEVEL = 0.95


class Bootstrap:
    """Seeded resamples of the blocks."""

    def __init__(self, seed: int = 0) -> None:
        check_count("seed", seed, 0)
        self._seed = seed
        draws = np.random.default_rng(seed).multinomial(BLOCKS, [1 / BLOCKS] * BLOCKS, RESAMPLES)
        self._weights = np.vstack([np.ones(BLOCKS), draws]).T

    def blocks(self, user_keys: Ints) -> Ints:
        """The block of each user."""
        return (pair_hash(user_keys, np.array([self._seed], np.int64)) * BLOCKS).astype(np.int64)

    def block_sums(self, user_keys: Ints, *values: Floats) -> Floats:
        """Per-user values as [value, block]."""
        blocks = self.blocks(user_keys)
        return np.stack([sums_by(blocks, each, BLOCKS) for each in values])

    def totals(self, block_sums: Floats) -> Floats:
        """Turn a last axis of blocks into totals: the real one first, then each resample's."""
        return np.asarray(block_sums @ self._weights)


def with_interval(statistics: Floats, level: float = LEVEL) -> tuple[Floats, Floats, Floats]:
    """The real value and its percentile interval, from a last axis as `totals` gives it."""
    resampled = np.ma.masked_invalid(statistics[..., 1:])
    # A resample in which the statistic is undefined says nothing about it.
    filled = np.where(resampled.mask, statistics[..., :1], resampled.data)
    low, high = np.quantile(filled, [(1 - level) / 2, (1 + level) / 2], axis=-1)
    return statistics[..., 0], low, high
