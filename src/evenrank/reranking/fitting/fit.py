"""Fitting a policy: the prices for each length of list, and what is kept of the search."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Sparse
from evenrank.reranking.fitting.integer_programme import settle
from evenrank.reranking.fitting.problem import ListRules, Problem, Trial, dot, kinds_of
from evenrank.reranking.fitting.refusals import not_found, proved_out_of_reach
from evenrank.reranking.fitting.search import PriceSearch
from evenrank.reranking.fitting.shards import FitShard, kept_at_hand
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.selection.batch import Batch
from evenrank.reranking.selection.constraints import ConstraintSet
from evenrank.reranking.selection.kept_lists import KeptLists
from evenrank.reranking.selection.priced_selector import PricedSelector
from evenrank.shards import Shards

_PROMISED_GAP = 1e-3
_LISTS_FOR_THAT_GAP = 500


class _Fitted(NamedTuple):
    """One length's prices, each constraint's share without and with them, and a report."""

    prices: Floats
    before: Floats
    after: Floats
    kept_lists: KeptLists | None
    newcomer_factor: float
    report: dict[str, Any]


def fit_lengths(
    selector: PricedSelector,
    batches: Shards[Batch],
    lengths: Sequence[int],
    offered: Flags,
    arrays: Mapping[str, Floats],
) -> Learned:
    """Fit each length. `offered` values have a candidate, and `arrays` are the valuation's."""
    constraints = selector.constraints
    valuation = selector.valuation
    # A value with no candidate at the fit would otherwise win every slot once it has one.
    wanted = constraints.strict | (constraints.by_value.totals(offered, len(constraints.names)) > 0)
    kind_of_item, members = kinds_of(selector.pricing.rules.members)
    learned = {**arrays, "kinds": constraints.kinds, "shares": constraints.shares}
    fits = []
    for k in lengths:
        pricing = selector.pricing
        rules = ListRules(constraints.slot_weights(k), pricing.rules.caps, pricing.rules.loss)
        shards = batches.then(partial(FitShard.of, pricing, kind_of_item, k))
        shards = kept_at_hand(shards, len(members.offsets))
        fits.append(fit := shards.loop(partial(_fit, rules, constraints, members, wanted)))
        learned |= fit.kept_lists.arrays() if fit.kept_lists else {}
    for name in ("prices", "before", "after"):
        learned[name] = np.stack([getattr(fit, name) for fit in fits])
    weight = valuation.weight_for(float(np.mean([fit.newcomer_factor for fit in fits])))
    learned["typical"] = np.array(valuation.typical._replace(newcomer_weight=weight))
    source = {"costs_from": "history" if valuation.uses_history else "scores"}
    source |= {"pins": "only the surest"} if valuation.typical.only_sure_pins else {}
    reports = [fit.report | source for fit in fits]
    return Learned(tuple(lengths), constraints.names, learned, reports)


def _fit(
    rules: ListRules,
    constraints: ConstraintSet,
    members: Sparse,
    wanted: Flags,
    shards: Shards[FitShard],
) -> _Fitted:
    """Meet every strict constraint, and the `wanted` others as far as their prices allow."""
    problem = Problem.of(shards, rules, constraints, members)
    search = PriceSearch(problem, wanted)
    search.run()
    best = search.best
    kept_lists = None
    lists = round(best.total / problem.rules.weights.sum())
    if not problem.meets_strict(best):
        if refusal := proved_out_of_reach(problem, best, search.tightest):
            raise refusal
        if not (settled := settle(problem, search.tightest, problem.meets_strict)):
            raise not_found(problem, best)
        best, kept_lists = settled
    elif search.raisable(best).any() or (
        lists >= _LISTS_FOR_THAT_GAP and search.gap(best) > _PROMISED_GAP
    ):
        # A small gain is not worth keeping lists whole for.
        enough = search.loss(best) / 2
        settled = settle(problem, search.tightest, lambda trial: search.loss(trial) < enough, 2)
        best, kept_lists = settled or (best, None)
    report = {
        "objective": best.value,
        "gap_to_bound": search.gap(best),
        "passes": search.passes,
        "lists": lists,
        "total": best.total,
        "lists_kept_whole": len(kept_lists.places) if kept_lists else 0,
    }
    factor = _newcomer_factor(problem, search.start, best)
    return _Fitted(best.prices, search.start.shares, best.shares, kept_lists, factor, report)


def _without_weights(shard: FitShard) -> FitShard:
    return shard.with_values(1 / shard.weights)


def _newcomer_factor(problem: Problem, start: Trial, best: Trial) -> float:
    """The one factor on values at which the fitted users, were they new, would buy as much."""
    constraints = problem.constraints
    prices = best.prices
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
