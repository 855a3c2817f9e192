"""What a policy keeps of a fit."""

from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints


class Learned(NamedTuple):
    """What a fit learned, in a form that can be saved."""

    lengths: tuple[int, ...]
    names: list[str]
    """Those of the constraints, which are the columns of the arrays that have a row per length."""
    arrays: dict[str, Floats | Ints]
    reports: list[dict[str, Any]]

    @property
    def ration(self) -> float:
        """The part of each best-effort floor that the prices aim at."""
        return float(self.arrays.get("ration", 1.0))

    def nearest(self, k: int) -> int:
        """The row of the length that is nearest to k."""
        return int(np.abs(np.log(np.array(self.lengths) / k)).argmin())
