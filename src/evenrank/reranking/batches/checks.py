"""What is checked of every batch, whether it comes as a table, as arrays or on Spark."""

from typing import Any, NamedTuple

import numpy as np

from evenrank.reranking.batches.coverage import Coverage, IdsAt
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.selection.batch import Selection
from evenrank.reranking.selection.selector import Remarks
from evenrank.tables.candidates.cleaning import RawLists


class BatchChecks(NamedTuple):
    """Sums over some lists."""

    coverage: Coverage
    delivered: Any
    """The method's own sums."""
    lifted_zeros: int

    @classmethod
    def of(
        cls, policy: Policy, raw: RawLists, selection: Selection, ids_at: IdsAt
    ) -> "BatchChecks":
        """Add up one shard."""
        coverage = Coverage.of(policy, selection.batch, ids_at)
        return cls(coverage, policy.select.delivered(selection), count_lifted_zeros(raw, selection))

    def remarks(self, policy: Policy, k: int, source: str) -> Remarks:
        """What a user should know. A batch whose ids are mostly unknown is refused."""
        self.coverage.check(policy, source)
        notes, missed = policy.select.remarks(k, self.delivered)
        return Remarks((*notes, *guard_notes(policy, self.lifted_zeros)), missed)


def count_lifted_zeros(raw: RawLists, selection: Selection) -> int:
    """How many candidates were moved up although they score 0 or −1, below positive ones."""
    lists = selection.batch.lists
    picks = selection.picks
    starts = lists.offsets[:-1, None]
    lifted = (picks - starts > np.arange(picks.shape[1])) & (picks < lists.movable["end"][:, None])
    scores = raw.scores[lists.positions[picks[lifted]]]
    best = raw.scores[lists.positions[lists.offsets[np.nonzero(lifted)[0]]]]
    return int(np.count_nonzero(((scores == 0) | (scores == -1)) & (best > 0)))


def guard_notes(policy: Policy, lifted_zeros: int) -> list[str]:
    """Where a guard may be lacking, or had nothing to go by."""
    notes = []
    if lifted_zeros:
        notes.append(
            f"Candidates that were lifted although they score exactly 0 or -1: {lifted_zeros:,}. "
            "If that score means 'do not show', set min_relevance (--min-relevance), or unseen "
            "(--unseen) where it marks what the user has had."
        )
    if policy.guards.unseen and policy.history is None and policy.profiles.had is None:
        notes.append("unseen left nothing out, since there is no history.")
    if policy.method._inserts() and policy.factors is None:
        notes.append("Inserts are unmatched: with no history, they go to users by lot and by cost.")
    return notes
