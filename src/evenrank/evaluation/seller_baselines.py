"""Two published methods that give every seller some exposure."""

import numpy as np

from evenrank.arrays import Flags, Floats, Ints
from evenrank.compiled import kernel
from evenrank.evaluation.sellers import Sellers
from evenrank.evaluation.top_k_lists import TopKLists

_WORST_OFF = 0.15  # Of those within reach. The Gini's own weights guarantee far less.
_ITERATIONS = 200
_SMOOTHING = 1.0  # β₀, in fair shares.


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


def lorenz(sellers: Sellers, seed: int, relevance_weight: float) -> TopKLists:
    """Frank-Wolfe on a generalised Gini welfare of the sellers (Do and Usunier 2022).

    It maximises λ·(mean utility) + (1 − λ)·(the mean part of its fair share that a seller
    among the worst off gets). Each user's list is then drawn from the mixture of lists that
    the iterations give.
    """
    from scipy.optimize import isotonic_regression

    random = np.random.default_rng(seed)
    offered = np.flatnonzero(sellers.offered)
    fair = sellers.fair[offered]
    worst_off = len(offered) - (1 - _WORST_OFF) * sellers.within_reach.sum()
    weights = (np.arange(len(offered)) < worst_off) * 1.0
    prices = np.zeros(len(sellers.fair) + 1)

    def parts_of(picks: Ints) -> Floats:
        slots = np.bincount(sellers.candidates.kinds[picks[picks >= 0]], minlength=len(prices))
        return np.asarray(slots[offered] / fair)

    drawn = sellers.top_k(sellers.candidates, prices)
    scale = (1 - relevance_weight) / max(relevance_weight, 1e-6) * len(drawn) / weights.sum()
    parts = parts_of(drawn)
    for step in range(1, _ITERATIONS + 1):
        # The smoothed welfare's gradient is −v/β projected on the permutations of w.
        order = np.argsort(parts, kind="stable")
        falling = -parts[order] * np.sqrt(step) / _SMOOTHING
        gradient = falling - isotonic_regression(falling - weights, increasing=False).x
        prices[offered[order]] = scale * gradient / fair[order]
        picks = sellers.top_k(sellers.candidates, prices)
        length = 2 / (step + 2)
        parts += length * (parts_of(picks) - parts)
        drawn = np.where(random.random((len(picks), 1)) < length, picks, drawn)
    return sellers.lists(drawn)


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
