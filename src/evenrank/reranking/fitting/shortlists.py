"""Passes that skip what cannot change.

Late in a search prices hardly move, so most lists are decided, and the others have only a few
candidates near a cut. A pass over those gives the same sums as a pass over all.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats
from evenrank.reranking.fitting import kernels
from evenrank.reranking.fitting.problem import ListRules, ListSums, Problem, Trial
from evenrank.reranking.fitting.pruning_kernels import near_a_cut
from evenrank.reranking.fitting.shards import FitShard, gathered
from evenrank.shards import LocalShards, add

_WIDEST = 0.05  # In typical spreads of scores. A wider shortlist saves little, and costs memory.
_STEPS_AHEAD = 3.0
_NARROWING = 4.0
_ROUNDING = 1e-9


class _Shortlist(NamedTuple):
    """Stands for the whole problem while no two kinds' prices move apart by `width`."""

    problem: Problem
    kind_prices: Floats
    width: float

    def room(self, kind_prices: Floats) -> float:
        return self.width - float(np.ptp(kind_prices - self.kind_prices))


class Shortlists:
    """Gives what `Problem.at` does, from the narrowest of some nested shortlists that holds."""

    def __init__(self, problem: Problem) -> None:
        self._whole = problem
        self._last = np.zeros(problem.kinds)
        self._nested = [_Shortlist(problem, self._last, np.inf)]
        self._narrows = can_narrow(problem)

    def at(self, prices: Floats, temperature: float) -> Trial:
        """The trial of these prices."""
        if not self._narrows:
            return self._whole.at(prices, temperature)
        kind_prices = self._whole.matrix @ prices
        smoothed = kernels.NEAR * temperature + _ROUNDING
        while (room := self._nested[-1].room(kind_prices)) <= smoothed:
            self._nested.pop()
        width = smoothed + _STEPS_AHEAD * float(np.ptp(kind_prices - self._last))
        if width < min(_WIDEST, room / _NARROWING):
            narrower = narrowed(self._nested[-1].problem, kind_prices, width)
            self._nested.append(_Shortlist(narrower, kind_prices, width))
        self._last = kind_prices
        return self._nested[-1].problem.at(prices, temperature)


def can_narrow(problem: Problem) -> bool:
    """A greedy list can turn on any candidate, and a cluster's pass costs a job at any size."""
    return problem.rules.exact and isinstance(problem.shards, LocalShards)


def narrowed(problem: Problem, kind_prices: Floats, width: float) -> Problem:
    """The problem with only the lists and candidates within `width` of a cut at these prices."""
    decided = problem.decided

    def undecided() -> Iterator[FitShard]:
        nonlocal decided
        for shard, sums in problem.shards.then(partial(_split, problem.rules, kind_prices, width)):
            decided = add(decided, sums)
            yield shard

    shards = gathered(undecided(), problem.kinds)
    return replace(problem, shards=shards, decided=decided)


def _split(
    rules: ListRules, kind_prices: Floats, width: float, shard: FitShard
) -> tuple[FitShard, ListSums]:
    """The candidates that could yet change a list, and the sums of the lists that have none."""
    candidates = shard.candidates
    picks, portions = rules.pick(kind_prices, candidates)
    kept, lengths = near_a_cut(candidates, kind_prices, picks, rules.weights, width)
    rows = np.flatnonzero(lengths)
    picks[rows] = -1
    decided = rules.sums(kind_prices, 0.0, candidates, picks, portions)
    return shard.keeping(rows, lengths[rows], kept), decided
