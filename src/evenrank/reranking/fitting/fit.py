"""Fitting a policy: the prices for each length of list, and what is kept of the search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from evenrank.arrays import Flags, Floats, Sparse
from evenrank.reranking.fitting.integer_programme import (
    TO_BREAK_TIES,
    TO_IMPROVE,
    TO_MEET,
    Solution,
    settle,
)
from evenrank.reranking.fitting.problem import ListRules, Problem, Trial, dot, kinds_of
from evenrank.reranking.fitting.refusals import not_found, proved_out_of_reach
from evenrank.reranking.fitting.search import PriceSearch
from evenrank.reranking.fitting.shards import FitShard, kept_at_hand
from evenrank.reranking.fitting.shortlists import can_narrow, narrowed
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.selection.batch import Batch
from evenrank.reranking.selection.constraints import BEST_EFFORT_PRICE, ConstraintSet
from evenrank.reranking.selection.kept_lists import KeptLists
from evenrank.reranking.selection.priced_selector import PricedSelector
from evenrank.shards import Shards

_PROMISED_GAP = 1e-3
_LISTS_FOR_THAT_GAP = 500
_WIDE_GAP = 1e-2  # Worth seconds of HiGHS.
_TIED = 1e-3  # In typical spreads of scores.
_WORTHWHILE = 0.75  # Of the distance to the bound.
_LESSER_EFFORTS = (0.1, 0.01)  # Of the highest best-effort price.

Result = TypeVar("Result")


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
    if selector.pool is not None:
        wanted |= selector.pool.floors
        batches = batches.then(selector.with_inserts)
    limits = BEST_EFFORT_PRICE * (wanted & ~constraints.strict)
    pricing = selector.pricing
    kind_of_item, members = kinds_of(pricing.rules.members)

    def rules_for(k: int) -> ListRules:
        weights = constraints.slot_weights(k)
        return ListRules(weights, pricing.rules.caps, pricing.rules.loss, selector.pool is not None)

    def solve(k: int, task: Callable[[Problem], Result]) -> Result:
        shards = batches.then(partial(FitShard.of, pricing, kind_of_item, k))
        shards = kept_at_hand(shards, len(members.offsets))
        return shards.loop(partial(_on_shards, task, rules_for(k), constraints, members))

    # A refusal should not wait for best effort at another length, nor with slow, greedy lists.
    strict_first = lengths[1:] if rules_for(1).exact else lengths
    mixed = limits.any() and constraints.strict.any()
    alone = {k: solve(k, _strict_alone) for k in strict_first if mixed}
    fits = [solve(k, partial(_fit, limits, alone.get(k))) for k in lengths]
    learned = {**arrays, "kinds": constraints.kinds, "shares": constraints.shares}
    for fit in fits:
        learned |= fit.kept_lists.arrays() if fit.kept_lists else {}
    for name in ("prices", "before", "after"):
        learned[name] = np.stack([getattr(fit, name) for fit in fits])
    weight = valuation.weight_for(float(np.mean([fit.newcomer_factor for fit in fits])))
    learned["typical"] = np.array(valuation.typical._replace(newcomer_weight=weight))
    source = {"costs_from": "history" if valuation.uses_history else "scores"}
    source |= {"pins": "only the surest"} if valuation.typical.only_sure_pins else {}
    reports = [fit.report | source for fit in fits]
    return Learned(tuple(lengths), constraints.names, learned, reports)


def _on_shards(
    task: Callable[[Problem], Result],
    rules: ListRules,
    constraints: ConstraintSet,
    members: Sparse,
    shards: Shards[FitShard],
) -> Result:
    return task(Problem.of(shards, rules, constraints, members))


def _strict_alone(problem: Problem) -> Solution:
    """Lists that meet the strict constraints, with no regard to the others."""
    search = PriceSearch(problem, np.zeros(len(problem.constraints.names)))
    search.run()
    return _settled_or_refused(problem, search)


def _settled_or_refused(problem: Problem, search: PriceSearch) -> Solution:
    """The only place that refuses a policy. The search has priced no best-effort floor."""
    if problem.meets_strict(search.best):
        return Solution(search.best)
    if refusal := proved_out_of_reach(problem, search.best, search.tightest):
        raise refusal
    if settled := settle(problem, search, problem.meets_strict, TO_MEET):
        return settled
    raise not_found(problem, search.best)


def _with_less_effort(problem: Problem, failed: PriceSearch, alone: Solution) -> Solution:
    """Give best-effort floors what the strict constraints leave. At worst, that is nothing."""
    # Where no prices met the strict constraints alone, lower ones will not either.
    for part in () if alone.kept_lists else _LESSER_EFFORTS:
        search = PriceSearch(problem, part * failed.limits)
        search.run()
        if problem.meets_strict(search.best):
            return Solution(search.best)
    return settle(problem, failed, problem.meets_strict, TO_MEET) or alone


def _improved(problem: Problem, search: PriceSearch, lists: int) -> Solution | None:
    """Better lists than a search's, where those are far from the bound or leave a floor short."""
    far = lists >= _LISTS_FOR_THAT_GAP and search.gap(search.best) > _PROMISED_GAP
    # A small gain is not worth keeping lists whole for.
    enough = _WORTHWHILE * search.loss(search.best)
    if enough <= 0 or not (far or search.raisable(search.best).any()):
        return None
    attempts = TO_IMPROVE
    if far and can_narrow(problem):
        # At the best prices, sellers that compete for a slot tie, and no price can share it out.
        problem = narrowed(problem, problem.matrix @ search.tightest.prices, _TIED)
        if search.gap(search.best) > _WIDE_GAP:
            attempts = TO_BREAK_TIES
    return settle(problem, search, lambda trial: search.loss(trial) < enough, attempts)


def _fit(limits: Floats, alone: Solution | None, problem: Problem) -> _Fitted:
    """Meet every strict constraint, and the others as far as prices up to `limits` allow.

    `alone` is what `_strict_alone` gives, if that is known.
    """
    search = PriceSearch(problem, limits)
    search.run()
    lists = round(search.best.total / problem.rules.weights.sum())
    if problem.meets_strict(search.best):
        best, kept_lists = _improved(problem, search, lists) or Solution(search.best)
    elif limits.any():
        best, kept_lists = _with_less_effort(problem, search, alone or _strict_alone(problem))
    else:
        best, kept_lists = _settled_or_refused(problem, search)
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
