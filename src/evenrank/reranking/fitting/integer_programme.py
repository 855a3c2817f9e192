"""The integer programme that settles the last lists, where no prices meet the constraints.

With few lists, or constraints that leave no slack, the best prices can leave some lists torn
between two choices. HiGHS then settles a sample of the lists as an integer programme.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, owners, take_rows
from evenrank.progress import announce
from evenrank.reranking.fitting.problem import Problem, Trial, dot
from evenrank.reranking.fitting.search import PriceSearch
from evenrank.reranking.fitting.shards import FitShard
from evenrank.reranking.selection.kept_lists import KeptLists
from evenrank.tables.keys.numbering import Index, number

_SAMPLED_PER_FREE = 20
_FINER = 1e3  # HiGHS lets a row miss by 1e-6, which is more than a floor may.
_INFEASIBLE = 2


class Work(NamedTuple):
    """What HiGHS may do. A limit on time would let the machine's load decide a fit."""

    free_unknowns: int
    nodes: int
    sparsest: float = np.inf
    """The attempt is made only if its sample has at least one list in so many."""


TO_MEET = (Work(300, 500), Work(1_000, 50), Work(2_000, 10))
"""The attempts to meet the strict constraints."""
TO_IMPROVE: Sequence[Work] = (Work(300, 1, sparsest=2), Work(1_000, 1, sparsest=2))
"""The attempts to improve on lists that meet them."""
TO_BREAK_TIES = (Work(3_000, 1, sparsest=2),)
"""The same, where the gap is wide and only the lists with ties are left in the problem."""


class Solution(NamedTuple):
    """What some lists add up to, and those of them that their prices do not give."""

    trial: Trial
    kept_lists: KeptLists | None = None


def settle(
    problem: Problem, search: PriceSearch, good: Callable[[Trial], bool], attempts: Sequence[Work]
) -> Solution | None:
    """Change some of a search's lists so that the result is `good`, allowing ever more changes."""
    announce("Settling the last lists")
    weights = problem.rules.weights
    unknowns = problem.shards.total(_size) * len(np.unique(weights))
    for work in attempts:
        one_in = -(-unknowns // (_SAMPLED_PER_FREE * work.free_unknowns))
        if not 0 < one_in <= work.sparsest:
            continue
        sample = FitShard.joined(problem.shards.total(partial(_sample, one_in)))
        found = _Programme(problem, search, sample, work).solved() if len(sample.places) else None
        if found and good(found.trial):
            return found
        if unknowns <= work.free_unknowns:
            break
    return None


def _size(shard: FitShard) -> int:
    return len(shard.places)


def _sample(one_in: int, shard: FitShard) -> list[FitShard]:
    return [shard.only(np.flatnonzero(shard.fingerprints % one_in == 0))]


class _Programme:
    """An unknown is one candidate at one weight of slot. Every list keeps its length.

    One more for each best-effort floor buys the slots that it lacks, at the highest price.
    Beside the picks, only the free unknowns that came nearest to being picked may be chosen.
    """

    def __init__(self, problem: Problem, search: PriceSearch, sample: FitShard, work: Work) -> None:
        # A log may hold one list several times, and it must be answered alike each time.
        _, firsts, copies = np.unique(sample.fingerprints, return_index=True, return_counts=True)
        self._problem = problem
        self._nodes = work.nodes
        self._trial = trial = search.tightest
        self._sample = sample.only(firsts)
        lists, kinds, values = candidates = self._sample.candidates
        prices = problem.matrix @ trial.prices
        picks, portions = problem.rules.pick(prices, candidates)
        self._picks = picks
        levels, level_of_slot = np.unique(-problem.rules.weights, return_inverse=True)
        self._levels = len(levels)
        candidate, self._level = np.divmod(np.arange(len(kinds) * len(levels)), len(levels))
        self._candidate = candidate
        self._list = owners(lists.offsets)[candidate]
        self._was = np.zeros(len(candidate))
        self._was[picks[picks >= 0] * len(levels) + level_of_slot[np.nonzero(picks >= 0)[1]]] = 1
        movable = lists.movable[self._list]
        self._movable = (movable["start"] <= candidate) & (candidate < movable["end"])
        self._inserts = lists.relevance[candidate] < 0
        # Where positions count, an insert must stay where it is, which is last.
        self._movable &= ~self._inserts | (len(levels) == 1)
        self._slot_weight = -levels[self._level]
        weight = self._slot_weight * copies[self._list]
        self._worth = weight * values[candidate] * self._movable
        self._gains = (problem.matrix[kinds[candidate]] * weight[:, None]).T.tocsr()
        strict = problem.constraints.strict
        portion = portions[owners(lists.offsets)]
        merits = portion * (values + prices[kinds]) + (1 - portion) * lists.relevance
        self._free = self._nearest(merits[candidate], work.free_unknowns)
        within_reach = abs(self._gains) @ self._free > 0
        self._touched = np.flatnonzero(strict | (within_reach & (search.limits > 0)))
        self._best_effort = np.flatnonzero(~strict[self._touched])
        self._limits = search.limits[self._touched[self._best_effort]]

    def _nearest(self, merits: Floats, count: int) -> Flags:
        """The movable picks, and the others whose merit is nearest to a pick's in their slots."""
        slots = self._list * self._levels + self._level
        picked = self._movable & (self._was > 0)
        lowest = np.full(slots.max() + 1, np.inf)
        highest = -lowest
        np.minimum.at(lowest, slots[picked], merits[picked])
        np.maximum.at(highest, slots[picked], merits[picked])
        distances = np.minimum(np.abs(merits - lowest[slots]), np.abs(merits - highest[slots]))
        others = np.flatnonzero(self._movable & ~picked & np.isfinite(distances))
        free = picked.copy()
        free[others[np.argsort(distances[others], kind="stable")[:count]]] = True
        return np.asarray(free)

    def solved(self) -> Solution | None:
        """The best lists that HiGHS finds, if they meet the strict constraints."""
        if not len(self._touched):  # Guards or pins leave nothing that counts for a constraint.
            return None
        rows = [*self._list_rules(), self._needs()]
        costs = np.append(-self._worth, self._limits)
        result = self._solve(costs, rows)
        if result.x is None and result.status != _INFEASIBLE:
            # With no slack in exposure, few counts by place add up right. Any lists with such
            # counts are found sooner than the best, and the best with those counts are then easy.
            result = self._solve(0 * costs, rows)
            if result.x is not None:
                better = self._solve(costs, [*rows, self._counts_by_place(result.x.round())])
                result = result if better.x is None else better
        if result.x is None:
            return None
        found = self._outcome(result.x[: len(self._was)].round())
        return found if self._problem.meets_strict(found.trial) else None

    def _rows(self, rows: Ints, columns: Ints, entries: Any, low: Any, high: Any) -> Any:
        from scipy.optimize import LinearConstraint
        from scipy.sparse import csr_array

        shape = max(np.size(low), np.size(high)), len(self._was) + len(self._best_effort)
        cells = entries * np.ones(len(rows)), (rows, columns)
        return LinearConstraint(csr_array(cells, shape), low, high)

    def _list_rules(self) -> Iterator[Any]:
        rules = self._problem.rules
        candidates = self._sample.candidates
        items = candidates.lists.items
        caps = rules.caps
        candidate = self._candidate
        unknown = np.arange(len(self._was))
        slots = self._list * self._levels + self._level
        filled = np.bincount(slots, self._was, len(self._picks) * self._levels)
        yield self._rows(slots, unknown, 1.0, filled, filled)
        if self._levels > 1:
            yield self._rows(candidate, unknown, 1.0, 0, np.ones(len(items)))
        if len(caps.limits):
            per_unknown, entries = take_rows(caps.offsets, items[candidate])
            columns = owners(per_unknown)
            buckets = caps.buckets[entries]
            cells = number(self._list[columns] * len(caps.limits) + buckets)
            # What `keep_top` keeps may be over a cap by itself.
            fixed = np.bincount(cells.codes, (self._was * ~self._movable)[columns])
            most = np.maximum(caps.limits[buckets[cells.first_rows]], fixed)
            yield self._rows(cells.codes, columns, 1.0, 0, most)
        if rules.inserts:
            most = candidates.lists.movable["inserts"]
            yield self._rows(self._list, unknown, self._inserts, 0, most)
        if rules.loss.most < 1:
            by_score = candidates._replace(values=candidates.lists.relevance)
            unpriced = rules.pick(np.zeros(self._problem.kinds), by_score)[0]
            own = np.append(candidates.lists.relevance * self._movable[:: self._levels], 0.0)
            least = (1 - rules.loss.most) * (own[unpriced] * rules.weights).sum(axis=1)
            kept = own[candidate] * self._slot_weight
            yield self._rows(self._list, unknown, _FINER * kept, _FINER * least, np.inf)

    def _needs(self) -> Any:
        gains = self._gains[self._touched].tocoo()
        bought = np.arange(len(self._best_effort))
        least = self._trial.lacking[self._touched] + gains @ self._was
        return self._rows(
            np.append(gains.row, self._best_effort),
            np.append(gains.col, len(self._was) + bought),
            _FINER * np.append(gains.data, np.ones(len(bought))),
            _FINER * least,
            np.inf,
        )

    def _counts_by_place(self, chosen: Floats) -> Any:
        """Give each strict constraint, at each weight of slot, no less than some lists do."""
        gains = self._gains[np.flatnonzero(self._problem.constraints.strict)].tocoo()
        rows = gains.row * self._levels + self._level[gains.col]
        least = np.bincount(rows, gains.data * chosen[gains.col], 1)
        return self._rows(rows, gains.col, gains.data, least, np.inf)

    def _solve(self, costs: Floats, rows: list[Any]) -> Any:
        from scipy.optimize import Bounds, milp

        was = self._was
        movable = self._movable
        none = np.zeros(len(self._best_effort))
        bounds = Bounds(
            lb=np.append(was * ~movable, none),
            ub=np.append(np.maximum(was, self._free), none + np.inf),
        )
        options: Any = {"mip_rel_gap": 5e-4, "node_limit": self._nodes}
        return milp(costs, integrality=[1], bounds=bounds, constraints=rows, options=options)

    def _outcome(self, now: Floats) -> Solution:
        trial = self._trial
        sample = self._sample
        change = now - self._was
        gained = self._gains @ change
        settled = trial._replace(
            value=trial.value + dot(self._worth, change),
            counts=trial.counts + self._problem.constraints.signs * gained,
            lacking=trial.lacking - gained,
        )
        chosen = np.flatnonzero(now)
        chosen = chosen[
            np.lexsort((self._level[chosen], self._inserts[chosen], self._list[chosen]))
        ]
        places = np.full(self._picks.shape, -1, np.int32)
        places[self._picks >= 0] = sample.places[self._candidate[chosen]]
        changed = np.unique(self._list[change != 0])
        return Solution(settled, KeptLists(Index.of(sample.fingerprints[changed]), places[changed]))
