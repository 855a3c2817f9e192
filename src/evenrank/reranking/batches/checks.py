"""What is checked of every batch, whether it comes as a table, as arrays or on Spark."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from evenrank.reranking.batches.coverage import Coverage, IdsAt
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.selection.batch import Selection
from evenrank.reranking.selection.selector import Remarks
from evenrank.tables.candidates.cleaning import RawLists


class Unguarded(NamedTuple):
    """Counts of picks that a guard might have stopped."""

    lifted_zeros: int
    unchecked_inserts: int
    """Those for users who have a history, where the policy does not hold what is in it."""

    @classmethod
    def of(cls, raw: RawLists, selection: Selection) -> "Unguarded":
        """Add up one shard."""
        batch = selection.batch
        unchecked = 0
        if batch.inserts is not None and batch.profiles.had is None:
            unchecked = int(selection.inserted()[batch.profiles.sizes[batch.rows] > 0].sum())
        return cls(_count_lifted_zeros(raw, selection), unchecked)

    def notes(self, policy: Policy) -> Iterator[str]:
        """Where a guard may be lacking, or had nothing to go by."""
        if self.lifted_zeros:
            yield (
                "Candidates that were lifted although they score exactly 0 or -1: "
                f"{self.lifted_zeros:,}. If that score means 'do not show', set min_relevance "
                "(--min-relevance), or unseen (--unseen) where it marks what the user has had."
            )
        if policy.guards.unseen and policy.history is None and policy.profiles.had is None:
            yield "unseen left nothing out, since there is no history."
        if policy.method._inserts() and policy.factors is None:
            yield "Inserts are unmatched: with no history, they go to users by lot and by cost."
        if self.unchecked_inserts:
            yield (
                f"Inserts that their users may have had already: {self.unchecked_inserts:,}. A "
                "saved policy does not hold what users have had, so give history (--history)."
            )


class BatchChecks(NamedTuple):
    """Sums over some lists."""

    coverage: Coverage
    delivered: Any
    """The method's own sums."""
    unguarded: Unguarded

    @classmethod
    def of(
        cls, policy: Policy, raw: RawLists, selection: Selection, ids_at: IdsAt
    ) -> "BatchChecks":
        """Add up one shard."""
        coverage = Coverage.of(policy, selection.batch, ids_at)
        return cls(coverage, policy.select.delivered(selection), Unguarded.of(raw, selection))

    def remarks(self, policy: Policy, k: int, source: str) -> Remarks:
        """What a user should know. A batch whose ids are mostly unknown is refused."""
        self.coverage.check(policy, source)
        notes, missed = policy.select.remarks(k, self.delivered)
        return Remarks((*notes, *self.unguarded.notes(policy)), missed)


def _count_lifted_zeros(raw: RawLists, selection: Selection) -> int:
    """How many candidates were moved up although they score 0 or −1, below positive ones."""
    lists = selection.batch.lists
    picks = selection.picks
    starts = lists.offsets[:-1, None]
    lifted = (picks - starts > np.arange(picks.shape[1])) & (picks < lists.movable["end"][:, None])
    scores = raw.scores[lists.positions[picks[lifted]]]
    best = raw.scores[lists.positions[lists.offsets[np.nonzero(lifted)[0]]]]
    return int(np.count_nonzero(((scores == 0) | (scores == -1)) & (best > 0)))
