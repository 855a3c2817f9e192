"""Some users' ratings, as the kernels take them."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.tables.ratings.checked import NO_DAYS, NO_FACTORS


class RatingShard(NamedTuple):
    """Some users' ratings and groups. The last three are by rating, and may each be empty."""

    offsets: Ints
    items: Ints
    values: Floats
    groups: Ints
    days: Ints = NO_DAYS
    trust: Floats = NO_FACTORS
    decay: Floats = NO_FACTORS

    @property
    def counts(self) -> Ints:
        """Each user's number of ratings."""
        return np.diff(self.offsets)

    @property
    def decayed_counts(self) -> Floats:
        """Each user's number of ratings, with an old one counting for less."""
        if len(self.decay):
            return np.add.reduceat(self.decay, self.offsets[:-1])
        return self.counts.astype(np.float64)
