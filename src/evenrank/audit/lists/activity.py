"""How active each user is, which needs no users table."""

from typing import Literal, NamedTuple

import numpy as np

from evenrank.arrays import Ints
from evenrank.audit.lists.log import Log
from evenrank.errors import InputError
from evenrank.evaluation.accuracy import Relevant
from evenrank.options import Option
from evenrank.reranking.policy.policy import Policy
from evenrank.tables.columns import USER
from evenrank.tables.keys.numbering import ByKey

ACTIVITY = "activity"
ActivitySource = Literal["history", "test", "lists"]
_STRATA = 24  # A multiple of three, so that each lies within one class.


class Activity(NamedTuple):
    """A count for each of some users, and the table that it is a count of."""

    counts: Ints
    source: ActivitySource

    @classmethod
    def of(cls, log: Log, policy: Policy, relevant: Relevant | None) -> "Activity":
        """For each unit of a log: its items in the history, or else its hits, or else its lists."""
        keys = log.units.keys
        if policy.history is not None:
            return cls(policy.profiles.sizes[policy.profiles.lookup.find(keys)], "history")
        if relevant is not None and relevant.table.frame[USER].count():
            held_out = relevant.by_user
            hits = ByKey.of(held_out.subjects.keys, np.diff(held_out.pairs.offsets), 0)
            return cls(hits.get(keys), "test")
        return cls(np.bincount(log.units.codes), "lists")

    def classes(self) -> tuple[list[str], Ints]:
        """Labels, and each user's: about a third each, or two classes where many users tie."""
        present, codes = np.unique(self._quantiles(3), return_inverse=True)
        if len(present) == 1:
            raise InputError(
                f"Every user is as active as any other in the {self.source}.",
                "Add {} to tell light users from heavy ones.",
                Option("history"),
            )
        return ["light", "medium", "heavy"] if len(present) == 3 else ["light", "heavy"], codes

    def strata(self) -> Ints:
        """Each user's narrow band of activity."""
        return self._quantiles(_STRATA)

    def _quantiles(self, parts: int) -> Ints:
        """Equal counts stay together, in the part that holds the middle one of them."""
        _, ties, sizes = np.unique(self.counts, return_inverse=True, return_counts=True)
        doubled_middles = 2 * sizes.cumsum() - sizes
        return np.asarray((parts * doubled_middles // (2 * len(self.counts)))[ties])
