"""How each user's scores were spread at the fit, which retraining would not reproduce."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenrank.arrays import Ints, ratio, sums_by
from evenrank.reranking.selection.batch import Batch
from evenrank.reranking.selection.valuation_kernels import NEWCOMER
from evenrank.tables.candidates.cleaning_kernels import SCALE
from evenrank.tables.keys.ids import NOBODY
from evenrank.tables.keys.numbering import Index, number


class ListScales(NamedTuple):
    """The user and the `SCALE` record of each of some lists."""

    user_keys: Ints
    scales: NDArray[Any]

    @classmethod
    def of(cls, batch: Batch) -> "ListScales":
        """Those of a batch."""
        return cls(batch.lists.user_keys, batch.lists.scales)


class UserScales(NamedTuple):
    """A `SCALE` record for each user, and one more for anyone else. Guests have zeros."""

    lookup: Index
    scales: NDArray[Any]

    @classmethod
    def of(cls, parts: Iterable[ListScales]) -> "UserScales":
        """The geometric means over each user's lists."""
        keys, scales = map(np.concatenate, zip(*parts, strict=True))
        users = number(np.append(keys, NOBODY))
        means = np.zeros(len(users.keys) + 1, SCALE)
        for field in ("spread", "flatness"):
            known = (scales[field] > 0) & (keys != NOBODY)
            whose = users.codes[:-1][known]
            logs = sums_by(whose, np.log(scales[field][known]), len(means))
            means[field] = np.exp(ratio(logs, np.bincount(whose, minlength=len(means)), -np.inf))
        means["spread"][-1] = NEWCOMER
        return cls(Index.of(users.keys), means)

    def of_users(self, keys: Ints, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """A record for each user."""
        return self.scales.take(self.lookup.find(keys), 0, out, "clip")

    def applied(self, batch: Batch) -> Batch:
        """The batch with these scales in place of its own."""
        scales = self.of_users(batch.lists.user_keys)
        return batch._replace(lists=batch.lists._replace(scales=scales))
