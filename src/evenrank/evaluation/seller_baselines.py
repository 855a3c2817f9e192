"""Two published methods that give every seller some exposure."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, ratio
from evenrank.compiled import kernel, subroutine
from evenrank.evaluation.sellers import Sellers
from evenrank.evaluation.top_k_lists import TopKLists

# Chosen for the highest guarantee on real candidates. The Gini's own weights give far less.
_WORST_OFF = 0.2  # Of those within reach.
_STEPS = 500  # Twice as many add nothing.
_SMOOTHING = 1.5  # β₀, in fair shares.
_CHOICES = 32  # Of the steps' lists, evenly spaced by their weight in the mixture.


def fairrec(sellers: Sellers, part: float) -> TopKLists:
    """FairRec (Patro, Biswas, Ganguly, Gummadi and Chakraborty 2020), by seller.

    A seller has ⌊part × its fair share⌋ slots to give out. Users take turns to choose their
    best candidate whose seller has any left, and then fill up with the best of the rest.
    """
    lists, seller_of, scores = sellers.candidates
    taken = np.zeros(len(seller_of), np.bool_)
    left = np.append(np.floor(part * sellers.fair), 0).astype(np.int64)
    _round_robin(lists.movable["start"], lists.movable["end"], seller_of, left, sellers.k, taken)
    # A price above any score puts what was taken first, and the best of the rest after it.
    first = sellers.candidates._replace(kinds=taken.astype(np.uint32))
    return sellers.lists(sellers.top_k(first, np.array([0, 2 * scores.max(initial=0) + 1])))


def lorenz(sellers: Sellers, relevance_weight: float) -> TopKLists:
    """Frank-Wolfe on a generalised Gini welfare of the sellers (Do and Usunier 2022).

    It maximises λ·(mean utility) + (1 − λ)·(the mean part of its fair share that a seller
    among the worst off gets). The result is a mixture of the steps' lists, which holds in
    expectation. Independent draws from it would leave the worst off to chance, so each user gets
    the one of their lists that keeps the sellers' running totals nearest to their expectation.
    """
    candidates = sellers.candidates
    weights = np.arange(1, _STEPS + 1) / (_STEPS * (_STEPS + 1) / 2)
    kept_steps = np.searchsorted(weights.cumsum(), (np.arange(_CHOICES) + 0.5) / _CHOICES)
    chances = np.zeros(len(candidates.kinds))
    choices = []
    for step, picks in enumerate(islice(frank_wolfe(sellers, relevance_weight), _STEPS)):
        chances[picks[picks >= 0]] += weights[step]
        if step in kept_steps:
            choices.append(picks)
    per_slot = np.append(ratio(np.ones(len(sellers.fair)), sellers.fair, 0.0), 0.0)
    drawn = draw_evenly(
        np.stack(choices, axis=1), candidates.lists.offsets, candidates.kinds, chances, per_slot
    )
    return sellers.lists(drawn)


def frank_wolfe(sellers: Sellers, relevance_weight: float) -> Iterator[Ints]:
    """The picks of each step, without end. Those of step t weigh t in the mixture."""
    from scipy.optimize import isotonic_regression

    offered = np.flatnonzero(sellers.offered)
    fair = sellers.fair[offered]
    worst_off = len(offered) - (1 - _WORST_OFF) * sellers.within_reach.sum()
    weights = (np.arange(len(offered)) < worst_off) * 1.0
    prices = np.zeros(len(sellers.fair) + 1)

    def parts_of(picks: Ints) -> Floats:
        slots = np.bincount(sellers.candidates.kinds[picks[picks >= 0]], minlength=len(prices))
        return np.asarray(slots[offered] / fair)

    picks = sellers.top_k(sellers.candidates, prices)
    scale = (1 - relevance_weight) / max(relevance_weight, 1e-6) * len(picks) / weights.sum()
    parts = parts_of(picks)
    for step in count(1):
        # The smoothed welfare's gradient is −v/β projected on the permutations of w.
        order = np.argsort(parts, kind="stable")
        falling = -parts[order] * np.sqrt(step) / _SMOOTHING
        gradient = falling - isotonic_regression(falling - weights, increasing=False).x
        prices[offered[order]] = scale * gradient / fair[order]
        picks = sellers.top_k(sellers.candidates, prices)
        parts += 2 / (step + 1) * (parts_of(picks) - parts)
        yield picks


@kernel
def draw_evenly(
    choices: Ints, offsets: Ints, sellers: Ints, chances: Floats, weights: Floats
) -> Ints:
    """For each user in turn, the choice with the least Σ weight·(slots so far − expected)².

    `choices` has some rows of picks for each user, and `chances` each candidate's chance of a slot.
    """
    drawn = choices[:, 0].copy()
    surplus = np.zeros(len(weights))
    for user in range(len(choices)):
        for at in range(offsets[user], offsets[user + 1]):
            surplus[sellers[at]] -= chances[at]
        least = np.inf
        for picks in choices[user]:
            rise = _count_slots(picks, sellers, weights, surplus, 1.0)
            _count_slots(picks, sellers, weights, surplus, -1.0)
            if rise < least:
                least = rise
                for slot in range(len(picks)):
                    drawn[user, slot] = picks[slot]
        _count_slots(drawn[user], sellers, weights, surplus, 1.0)
    return drawn


@subroutine
def _count_slots(
    picks: Ints, sellers: Ints, weights: Floats, surplus: Floats, sign: float
) -> float:
    """Add the picks to their sellers' surplus, or take them off. Gives the rise in Σ w·surplus²."""
    rise = 0.0
    for pick in picks:
        if pick >= 0:
            seller = sellers[pick]
            rise += weights[seller] * (2 * sign * surplus[seller] + 1)
            surplus[seller] += sign
    return rise


@kernel
def _round_robin(starts: Ints, ends: Ints, sellers: Ints, left: Ints, k: int, taken: Flags) -> None:
    """In each of k rounds, every user takes their next candidate whose seller has slots left."""
    looked_at = starts.copy()
    for _ in range(k):
        for user in range(len(starts)):
            at = looked_at[user]
            while at < ends[user] and left[sellers[at]] == 0:
                at += 1
            if at < ends[user]:
                taken[at] = True
                left[sellers[at]] -= 1
            looked_at[user] = at + 1
