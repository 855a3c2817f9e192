"""The prices for one length of list."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats
from evenrank.reranking.fitting.integer_programme import Exceptions, settle
from evenrank.reranking.fitting.problem import Problem, Trial, dot
from evenrank.reranking.fitting.refusals import not_found, proved_out_of_reach
from evenrank.reranking.fitting.search import PriceSearch
from evenrank.reranking.fitting.shards import FitShard

_PROMISED_GAP = 1e-3
_LISTS_FOR_THAT_GAP = 500


class Fitted(NamedTuple):
    """Prices, each constraint's share without and with them, and how the search went."""

    prices: Floats
    before: Floats
    after: Floats
    exceptions: Exceptions | None
    newcomer_factor: float
    report: dict[str, Any]


def fit_prices(problem: Problem, wanted: Flags) -> Fitted:
    """Meet every strict constraint, and the `wanted` others as far as their prices allow."""
    search = PriceSearch(problem, wanted)
    search.run()
    best, exceptions = search.best, None
    lists = round(best.total / problem.rules.weights.sum())
    if not problem.meets_strict(best):
        if refusal := proved_out_of_reach(problem, best, search.tightest):
            raise refusal
        if not (settled := settle(problem, search.tightest, problem.meets_strict)):
            raise not_found(problem, best)
        best, exceptions = settled
    elif search.raisable(best).any() or (
        lists >= _LISTS_FOR_THAT_GAP and search.gap(best) > _PROMISED_GAP
    ):
        # A small gain is not worth keeping lists whole for.
        enough = search.loss(best) / 2
        settled = settle(problem, search.tightest, lambda trial: search.loss(trial) < enough, 2)
        best, exceptions = settled or (best, None)
    report = {
        "objective": best.value,
        "gap_to_bound": search.gap(best),
        "passes": search.passes,
        "lists": lists,
        "total": best.total,
        "lists_kept_whole": len(exceptions.fingerprints) if exceptions else 0,
    }
    factor = _newcomer_factor(problem, search.start, best)
    return Fitted(best.prices, search.start.shares, best.shares, exceptions, factor, report)


def _without_weights(shard: FitShard) -> FitShard:
    return shard.with_values(1 / shard.weights)


def _newcomer_factor(problem: Problem, start: Trial, best: Trial) -> float:
    """The one factor on values at which the fitted users, were they new, would buy as much."""
    constraints, prices = problem.constraints, best.prices
    strict = prices * constraints.strict
    worth = constraints.signs * (strict if strict.any() else prices)
    if (bought := dot(worth, best.counts - start.counts)) <= 0:
        return 1.0
    unweighted = replace(problem, shards=problem.shards.then(_without_weights))

    def surplus(log_factor: float) -> float:
        counts = unweighted.at(prices / np.exp(log_factor)).counts
        return dot(worth, counts - best.counts) / bought

    # One secant step, from the guess that what is bought is in proportion to the price.
    first = surplus(0.0)
    guess = float(np.clip(first, -0.3, 0.3))
    fall = first - surplus(guess)
    return float(np.exp(np.clip(guess * first / fall, -0.5, 0.5))) if fall * guess > 0 else 1.0
