"""The prices for one length of list, or the reason why there are none."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.reranking.pricing.exceptions import Exceptions, settle
from evenrank.reranking.pricing.fit_shards import FitShard
from evenrank.reranking.pricing.problem import Problem, Trial, dot
from evenrank.reranking.pricing.search import PriceSearch

_LARGEST_GAP = 1e-3
_LISTS_FOR_THAT_GAP = 500


class OutOfReachError(InputError):
    """The candidates cannot meet the floors and ceilings."""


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
        if refusal := _proved_out_of_reach(problem, search):
            raise refusal
        if not (settled := settle(problem, search.tightest, problem.meets_strict)):
            raise _not_found(problem, best)
        best, exceptions = settled
    elif search.raisable(best).any() or (
        lists >= _LISTS_FOR_THAT_GAP and search.gap(best) > _LARGEST_GAP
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
    return Fitted(best.prices, _shares(search.start), _shares(best), exceptions, factor, report)


def _shares(trial: Trial) -> Floats:
    return trial.counts / (trial.total or 1.0)


def _advice(problem: Problem) -> tuple[str, *tuple[Option, ...]]:
    if problem.rules.most_loss == 1:
        return ("or supply more candidates.",)
    within = "or supply more candidates. This is within {}: raise that, or try {}."
    return within, Option("max_user_loss"), Option("costs", "scores")


def _proved_out_of_reach(problem: Problem, search: PriceSearch) -> OutOfReachError | None:
    """With values set aside, lists at prices p have the largest p·counts that any lists have."""
    constraints, rules, total = problem.constraints, problem.rules, search.start.total
    if not rules.exact:  # Without the rules that make lists greedy, that is still an upper bound.
        caps = rules.caps._replace(limits=np.full_like(rules.caps.limits, len(rules.weights)))
        rules = rules._replace(caps=caps, most_loss=1.0)
    counting = replace(problem, shards=problem.shards.then(_without_values), rules=rules)
    hard = search.tightest.prices * constraints.strict
    unmet = search.best.shortfalls * constraints.strict
    for place in np.lexsort((-hard, unmet == 0))[: min(10, np.count_nonzero(unmet))]:
        most = counting.at((np.arange(len(hard)) == place) * 1.0)
        if most.total > total + 1e-6:  # Caps leave lists short, so the shares do not compare.
            return None
        if most.shortfalls[place]:
            sign, name, share = (
                constraints.signs[place],
                constraints.names[place],
                constraints.shares[place],
            )
            limit = sign * np.floor(sign * 1e4 * _shares(most)[place] + 1e-6) / 1e4
            what, side, mend = (
                ("floor", "most", "Lower") if sign > 0 else ("ceiling", "least", "Raise")
            )
            return OutOfReachError(
                f"The {what} of {share:.2%} for {name} cannot be met: these candidates give at "
                f"{side} {limit:.2%}. {mend} it,",
                *_advice(problem),
            )
    hard = hard * (hard > 0.01 * hard.max())
    signed = hard * constraints.signs
    most = counting.at(hard)
    if hard @ constraints.lacking(most.counts, total) <= 1e-6 * hard.sum():
        return None
    places = np.flatnonzero(hard)[:12]
    names = [constraints.names[place] for place in places]
    if (signed < 0).any():
        problem_text = f"The floors and ceilings for {', '.join(names)} cannot all be met together."
        return OutOfReachError(f"{problem_text} Loosen them,", *_advice(problem))
    part = signed @ most.counts / (signed @ constraints.shares * total)
    shares = np.floor(1e4 * part * constraints.shares[places]) / 1e4
    reach = ", ".join(f"{name} {share:.2%}" for name, share in zip(names, shares, strict=True))
    return OutOfReachError(
        f"The floors cannot all be met together: no lists give more than {part:.1%} of each, which "
        f"is {reach}. Lower them,",
        *_advice(problem),
    )


def _without_values(shard: FitShard) -> FitShard:
    return shard.with_values(np.zeros_like(shard.weights))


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


def _not_found(problem: Problem, nearest: Trial) -> OutOfReachError:
    constraints, shares = problem.constraints, _shares(nearest)
    unmet = np.flatnonzero(nearest.shortfalls * constraints.strict)[:12]
    got = ", ".join(
        f"{constraints.names[at]} {shares[at]:.2%} against {constraints.shares[at]:.2%}"
        for at in unmet
    )
    return OutOfReachError(
        f"No lists were found that meet all the floors and ceilings. The nearest gave {got}. "
        "Loosen them,",
        *_advice(problem),
    )
