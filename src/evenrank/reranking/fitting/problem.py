"""What a fit searches in: some lists' candidates, and what they add up to at any prices."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, Sparse, take_rows
from evenrank.reranking.fitting import kernels
from evenrank.reranking.fitting.shards import FitShard
from evenrank.reranking.selection.bundles import Caps, LossBound, PricedCandidates
from evenrank.reranking.selection.constraints import ConstraintSet
from evenrank.reranking.selection.picking import top_k
from evenrank.shards import Shards, add
from evenrank.tables.keys.numbering import number

_ROUNDING = 1e-9


def dot(left: Floats, right: Floats) -> float:
    """Without BLAS, whose threads wake for a long vector and then spin through the next pass."""
    return float((left * right).sum())


class ListSums(NamedTuple):
    """What some lists add up to."""

    value: float
    by_kind: Floats
    """The columns of `kernels.add_up`."""


class ListRules(NamedTuple):
    """What holds for each list, whatever the prices."""

    weights: Floats
    """What each of the k positions counts for."""
    caps: Caps
    loss: LossBound
    inserts: bool = False

    def pick(self, kind_prices: Floats, candidates: PricedCandidates) -> tuple[Ints, Floats]:
        """The picks, and each user's portion of the prices."""
        return top_k(candidates, kind_prices, len(self.weights), self.caps, self.loss)

    def add_up(self, kind_prices: Floats, temperature: float, shard: FitShard) -> ListSums:
        """Pick the lists, and add them up."""
        picks, portions = self.pick(kind_prices, shard.candidates)
        return self.sums(kind_prices, temperature, shard.candidates, picks, portions)

    def sums(
        self,
        prices: Floats,
        temperature: float,
        candidates: PricedCandidates,
        picks: Ints,
        portions: Floats,
    ) -> ListSums:
        """Add up lists that are picked already, at these prices by kind."""
        by_kind = np.zeros((len(prices), 3))
        value = kernels.add_up(
            candidates, prices, picks, portions, self.weights, temperature, by_kind
        )
        return ListSums(value, by_kind)

    @property
    def exact(self) -> bool:
        """Whether a list is the best that its prices allow, as where no item is under two caps.

        The limit on inserts is one more cap, and no price buys an insert a better slot.
        """
        caps = np.diff(self.caps.offsets).max() + self.inserts
        held_down = self.inserts and np.ptp(self.weights) > 0
        return bool(self.loss.most == 1 and caps <= 1 and not held_down)


class Trial(NamedTuple):
    """Prices, and what the lists that they give add up to."""

    prices: Floats
    value: float
    counts: Floats
    """The weight of the slots that count for each constraint."""
    total: float
    lacking: Floats
    """How far each count is on the wrong side of its need; below 0 where it has some to spare."""
    smoothing: Floats
    """How much less each would lack, were the cuts smoothed."""
    curvature: Floats
    """By kind."""

    @property
    def bound(self) -> float:
        """No lists that meet the needs are worth more."""
        return self.value - dot(self.prices, self.lacking)

    @property
    def shares(self) -> Floats:
        """Each constraint's part of all the slots' weight."""
        return self.counts / (self.total or 1.0)

    @property
    def shortfalls(self) -> Floats:
        """What each constraint lacks; 0 where it is met."""
        return np.asarray(self.lacking * (self.lacking > _ROUNDING))


def kinds_of(members: Sparse) -> tuple[Ints, Sparse]:
    """Number items so that those which count for the same constraints are of one kind."""
    marks = np.random.default_rng(0).integers(-(2**63), 2**63, members.entries.max(initial=0) + 1)
    running = np.append(0, np.cumsum(marks[members.entries]))
    kinds = number(np.diff(running[members.offsets]))
    offsets, entries = take_rows(members.offsets, kinds.first_rows)
    return kinds.codes, Sparse(offsets, members.entries[entries])


@dataclass(frozen=True, eq=False)
class Problem:
    """Lists to be priced."""

    shards: Shards[FitShard]
    rules: ListRules
    constraints: ConstraintSet
    matrix: Any
    """Kinds by constraints: 1 where a kind counts for a floor, and −1 for a ceiling."""
    transposed: Any
    decided: ListSums
    """Those of the lists that are left out of the shards."""

    @classmethod
    def of(
        cls, shards: Shards[FitShard], rules: ListRules, constraints: ConstraintSet, members: Sparse
    ) -> "Problem":
        """`members` gives the constraints that each kind counts for."""
        from scipy.sparse import csr_array

        offsets, entries = members
        shape = len(offsets) - 1, len(constraints.names)
        matrix = csr_array((constraints.signs[entries], entries, offsets), shape)
        none = ListSums(0.0, np.zeros((shape[0], 3)))
        return cls(shards, rules, constraints, matrix, matrix.T.tocsr(), none)

    @property
    def kinds(self) -> int:
        """How many kinds of item there are."""
        return int(self.matrix.shape[0])

    def at(self, prices: Floats, temperature: float = 0.0) -> Trial:
        """One pass over all the lists."""
        task = partial(self.rules.add_up, self.matrix @ prices, temperature)
        value, by_kind = add(self.decided, self.shards.total(task))
        slots, smoothing, curvature = by_kind.T
        signs = self.constraints.signs
        counts = signs * (self.transposed @ slots)
        total = float(slots.sum())
        lacking = self._lacking(counts, total)
        return Trial(prices, value, counts, total, lacking, self.transposed @ smoothing, curvature)

    def _lacking(self, counts: Floats, total: float) -> Floats:
        """No list gives part of a slot, so a floor of under two is rounded up to a weight."""
        lacking = self.constraints.lacking(counts, total)
        weights = self.rules.weights
        if np.ptp(weights) == 0:
            return lacking
        two_slots = 2 * weights.min()
        reachable = np.sort(np.append(weights, two_slots))
        needs = self.constraints.signs * self.constraints.shares * total
        small = np.flatnonzero((needs > _ROUNDING) & (needs < two_slots))
        next_up = reachable[np.searchsorted(reachable, needs[small] - _ROUNDING)]
        lacking[small] = next_up - counts[small]
        return lacking

    def meets_strict(self, trial: Trial) -> bool:
        """Whether every strict constraint holds."""
        return not trial.shortfalls[self.constraints.strict].any()
