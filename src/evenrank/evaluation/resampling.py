"""A bootstrap over users whose cost does not grow with their number.

Users are dealt into blocks by a hash of their id, and the blocks are resampled. Blocks are as
independent as users, and a user is in the same block in every table.
"""

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.errors import check_count
from evenrank.reputation.spread import CONFIDENCE

BLOCKS = 1_024
RESAMPLES = 1_000


class Bootstrap:
    """Seeded resamples of the blocks."""

    def __init__(self, seed: int = 0) -> None:
        check_count("seed", seed, 0)
        random = np.random.default_rng(seed)
        self._multipliers = random.integers(2**64, size=3, dtype=np.uint64) | np.uint64(1)
        picks = random.integers(BLOCKS, size=(RESAMPLES, BLOCKS))
        draws = [np.bincount(each, minlength=BLOCKS) for each in picks]
        self._weights = np.vstack([np.ones(BLOCKS), *draws]).T

    def blocks(self, user_keys: Ints) -> Ints:
        """The block of each user."""
        mixed = user_keys.view(np.uint64)
        for multiplier in self._multipliers:
            mixed = (mixed ^ (mixed >> np.uint64(32))) * multiplier
        return np.asarray((mixed >> np.uint64(32)).view(np.int64) % BLOCKS)

    def totals(self, block_sums: Floats) -> Floats:
        """Turn a last axis of blocks into totals: the real one first, then each resample's."""
        return np.asarray(block_sums @ self._weights)


def with_interval(
    statistics: Floats, confidence: float = CONFIDENCE
) -> tuple[Floats, Floats, Floats]:
    """The real value and its percentile interval, from a last axis as `totals` gives it."""
    resampled = statistics[..., 1:]
    # A resample in which the statistic is undefined says nothing about it.
    filled = np.where(np.isfinite(resampled), resampled, statistics[..., :1])
    low, high = np.quantile(filled, [(1 - confidence) / 2, (1 + confidence) / 2], axis=-1)
    return statistics[..., 0], low, high
