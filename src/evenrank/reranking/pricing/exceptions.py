"""Lists that a policy keeps whole, where no prices meet the constraints.

With few lists, or constraints that leave no slack, the best prices can leave some lists torn
between two choices. HiGHS then settles a sample of the lists as an integer programme.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, owners, take_rows
from evenrank.progress import announce
from evenrank.reranking.pricing.constraints import BEST_EFFORT_PRICE
from evenrank.reranking.pricing.fit_shards import FitShard
from evenrank.reranking.pricing.problem import Problem, Trial
from evenrank.tables.ids import number

_UNKNOWNS = (2_000, 12_000, 60_000)
_MOST_NODES = 500
_MOST_SECONDS = 10  # Nodes bound the usual search, and give the same answer on any machine.


class Exceptions(NamedTuple):
    """Lists by their fingerprint, each as places among its candidates, padded with −1."""

    fingerprints: Ints
    places: Ints


def settle(
    problem: Problem, trial: Trial, good: Callable[[Trial], bool], tries: int = 3
) -> tuple[Trial, Exceptions] | None:
    """Change some of a trial's lists so that the result is `good`, trying ever larger samples."""
    announce("Settling the last lists")
    weights = problem.rules.weights
    unknowns = problem.shards.total(_size) * len(np.unique(weights))
    for most in _UNKNOWNS[:tries]:
        sample = FitShard.joined(problem.shards.total(partial(_sample, -(-unknowns // most))))
        if len(sample.places) and (found := _solve(problem, trial, sample)) and good(found[0]):
            return found
        if unknowns <= most:
            break
    return None


def _size(shard: FitShard) -> int:
    return len(shard.places)


def _sample(one_in: int, shard: FitShard) -> list[FitShard]:
    return [shard.only(np.flatnonzero(shard.fingerprints % one_in == 0))]


class _Rows:
    """The constraints of an integer programme, block by block."""

    def __init__(self) -> None:
        self._blocks: list[tuple[Any, Any, Any]] = []

    def add(self, rows: Ints, columns: Ints, entries: Floats | float, low: Any, high: Any) -> None:
        self._blocks.append(((entries * np.ones(len(rows)), (rows, columns)), low, high))

    def constraints(self, unknowns: int) -> list[Any]:
        from scipy.optimize import LinearConstraint
        from scipy.sparse import csr_array

        return [
            LinearConstraint(
                csr_array(cells, (max(np.size(low), np.size(high)), unknowns)), low, high
            )
            for cells, low, high in self._blocks
        ]


def _solve(problem: Problem, trial: Trial, sample: FitShard) -> tuple[Trial, Exceptions] | None:
    """An unknown is one candidate at one weight of slot. Every list keeps its length."""
    from scipy.optimize import Bounds, milp

    rules, constraints = problem.rules, problem.constraints
    # A log may hold one list several times, and it must be answered alike each time.
    distinct = number(np.sort(sample.fingerprints))
    copies = np.bincount(distinct.codes)
    sample = sample.only(np.argsort(sample.fingerprints, kind="stable")[distinct.first_rows])
    (offsets, items, relevance, ordinary), kinds, values = sample.candidates
    picks, lists = rules.pick(problem.matrix @ trial.prices, sample.candidates)[0], owners(offsets)
    levels, level_of_slot = np.unique(-rules.weights, return_inverse=True)
    candidate, level = np.divmod(np.arange(len(items) * len(levels)), len(levels))
    unknown, its_list = np.arange(len(candidate)), lists[candidate]
    was = np.zeros(len(unknown))
    was[picks[picks >= 0] * len(levels) + level_of_slot[np.nonzero(picks >= 0)[1]]] = 1
    movable = (ordinary[its_list, 0] <= candidate) & (candidate < ordinary[its_list, 1])
    weight = -levels[level] * copies[its_list]

    rows = _Rows()
    slots = its_list * len(levels) + level
    filled = np.bincount(slots, was, len(picks) * len(levels))
    rows.add(slots, unknown, 1.0, filled, filled)
    if len(levels) > 1:
        rows.add(candidate, unknown, 1.0, 0, np.ones(len(items)))
    if len(rules.caps.limits):
        per_unknown, entries = take_rows(rules.caps.offsets, items[candidate])
        columns, buckets = owners(per_unknown), rules.caps.buckets[entries]
        cells = number(its_list[columns] * len(rules.caps.limits) + buckets)
        rows.add(cells.codes, columns, 1.0, 0, rules.caps.limits[buckets[cells.first_rows]])
    if rules.most_loss < 1:
        unpriced = rules.pick(np.zeros(problem.kinds), sample.candidates)[0]
        own = np.append(relevance * movable[:: len(levels)], 0.0)
        least = (1 - rules.most_loss) * own[unpriced].sum(axis=1)
        rows.add(its_list, unknown, own[candidate], least, np.inf)
    gains = (problem.matrix[kinds[candidate]] * weight[:, None]).T.tocsr()
    touched = np.flatnonzero(constraints.strict | (np.diff(gains.indptr) > 0))
    counted, best_effort = gains[touched].tocoo(), np.flatnonzero(~constraints.strict[touched])
    least = trial.lacking[touched] + counted @ was
    # One more unknown for each best-effort floor buys the slots that it lacks at the highest price.
    lacking = np.ones(len(best_effort))
    rows.add(
        np.append(counted.row, best_effort),
        np.append(counted.col, len(unknown) + np.arange(len(lacking))),
        np.append(counted.data, lacking),
        least,
        np.inf,
    )
    worth = weight * values[candidate] * movable
    result = milp(
        np.append(-worth, BEST_EFFORT_PRICE * lacking),
        integrality=np.ones(len(unknown) + len(lacking), int),
        bounds=Bounds(
            np.append(was * ~movable, 0 * lacking),
            np.append(np.maximum(was, movable), np.inf * lacking),
        ),
        constraints=rows.constraints(len(unknown) + len(lacking)),
        options={"mip_rel_gap": 5e-4, "node_limit": _MOST_NODES, "time_limit": _MOST_SECONDS},
    )
    if result.x is None:
        return None
    now = result.x[: len(unknown)].round()
    change = now - was
    settled = trial._replace(
        value=trial.value + float(worth @ change),
        counts=trial.counts + constraints.signs * (gains @ change),
        lacking=trial.lacking - gains @ change,
    )
    chosen = np.flatnonzero(now)
    chosen = chosen[np.lexsort((level[chosen], its_list[chosen]))]
    places = np.full(picks.shape, -1, np.int32)
    places[picks >= 0] = sample.places[candidate[chosen]]
    changed = np.unique(its_list[change != 0])
    found = settled, Exceptions(sample.fingerprints[changed], places[changed])
    return found if problem.meets_strict(settled) else None
