"""Why a fit failed: a limit that no lists can pass where that is proved, or the nearest found."""

from dataclasses import replace

import numpy as np

from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.reranking.fitting.problem import Problem, Trial
from evenrank.reranking.fitting.shards import FitShard
from evenrank.reranking.selection.bundles import LossBound

_MOST_NAMED = 12


class OutOfReachError(InputError):
    """The candidates cannot meet the floors and ceilings."""


def proved_out_of_reach(
    problem: Problem, nearest: Trial, tightest: Trial
) -> OutOfReachError | None:
    """With values set aside, lists at prices p have the largest p·counts that any lists have."""
    constraints = problem.constraints
    rules = problem.rules
    total = nearest.total
    if not rules.exact:  # Without the rules that make lists greedy, that is still an upper bound.
        caps = rules.caps._replace(limits=np.full_like(rules.caps.limits, len(rules.weights)))
        rules = rules._replace(caps=caps, loss=LossBound())
    counting = replace(problem, shards=problem.shards.then(_without_values), rules=rules)
    hard = tightest.prices * constraints.strict
    unmet = nearest.shortfalls * constraints.strict
    for place in np.lexsort((-hard, unmet == 0))[: min(_MOST_NAMED, np.count_nonzero(unmet))]:
        most = counting.at((np.arange(len(hard)) == place) * 1.0)
        if most.total > total + 1e-6:  # Caps leave lists short, so the shares do not compare.
            return None
        if most.shortfalls[place]:
            return _alone(problem, place, most.shares[place])
    hard = hard * (hard > 0.01 * hard.max())
    most = counting.at(hard)
    if hard @ constraints.lacking(most.counts, total) <= 1e-6 * hard.sum():
        return None
    places = np.flatnonzero(hard)
    if (constraints.signs[places] < 0).any():
        names = _joined([constraints.names[at] for at in places])
        text = f"The floors and ceilings for {names} cannot all be met together. Loosen them,"
        return _refusal(problem, text)
    part = hard @ most.counts / (hard @ constraints.shares * total)
    shares = np.floor(1e4 * part * constraints.shares) / 1e4
    reach = _joined([f"{constraints.names[at]} {shares[at]:.2%}" for at in places])
    return _refusal(
        problem,
        f"The floors cannot all be met together: no lists give more than {part:.1%} of each, which "
        f"is {reach}. Lower them,",
    )


def not_found(problem: Problem, nearest: Trial) -> OutOfReachError:
    """The refusal that claims no limit."""
    constraints = problem.constraints
    shares = nearest.shares
    unmet = np.flatnonzero(nearest.shortfalls * constraints.strict)
    got = [
        f"{constraints.names[at]} {shares[at]:.2%} against {constraints.shares[at]:.2%}"
        for at in unmet
    ]
    return _refusal(
        problem,
        "No lists were found that meet all the floors and ceilings. The nearest gave "
        f"{_joined(got)}. Loosen them,",
    )


def _alone(problem: Problem, place: int, reached: float) -> OutOfReachError:
    constraints = problem.constraints
    sign = problem.constraints.signs[place]
    limit = sign * np.floor(sign * 1e4 * reached + 1e-6) / 1e4
    what, side, mend = ("floor", "most", "Lower") if sign > 0 else ("ceiling", "least", "Raise")
    return _refusal(
        problem,
        f"The {what} of {constraints.shares[place]:.2%} for {constraints.names[place]} cannot be "
        f"met: these candidates give at {side} {limit:.2%}. {mend} it,",
    )


def _refusal(problem: Problem, text: str) -> OutOfReachError:
    if problem.rules.loss.most == 1:
        return OutOfReachError(text, "or supply more candidates.")
    advice = "or supply more candidates. This is within {}: raise that, or try {}."
    return OutOfReachError(text, advice, Option("max_user_loss"), Option("costs", "scores"))


def _joined(parts: list[str]) -> str:
    others = len(parts) - _MOST_NAMED
    return ", ".join(parts[:_MOST_NAMED]) + f" and {others:,} more" * (others > 0)


def _without_values(shard: FitShard) -> FitShard:
    return shard.with_values(np.zeros_like(shard.weights))
