"""Compiled loops that leave out the candidates which cannot change a fit's lists.

Each gives the positions of the candidates that it keeps, and how many of each list those are.
"""

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.compiled import kernel
from evenrank.reranking.selection.bundles import PricedCandidates, entries


@kernel
def undominated(candidates: PricedCandidates, per_kind: int, kind_count: int) -> tuple[Ints, Ints]:
    """Keep all but the candidates worth no more than the first `per_kind` of their kind."""
    lists, kinds, values = candidates
    kept = np.empty(len(kinds) + 1, np.int64)
    lengths = np.empty(len(lists.movable), np.int64)
    seen = np.empty(kind_count, np.int64)
    least = np.empty(kind_count)
    size = 0
    for user in range(len(lengths)):
        start, end = lists.movable[user].start, lists.movable[user].end
        before = size
        for at in entries(start, end):
            seen[kinds[at]] = 0
            least[kinds[at]] = np.inf
        for at in range(lists.offsets[user], lists.offsets[user + 1]):
            kept[size] = at
            if not start <= at < end:
                size += 1
            elif seen[kinds[at]] < per_kind:
                seen[kinds[at]] += 1
                least[kinds[at]] = min(least[kinds[at]], values[at])
                size += 1
            else:
                size += values[at] > least[kinds[at]]
        lengths[user] = size - before
    return kept[:size], lengths


@kernel
def near_a_cut(
    candidates: PricedCandidates, prices: Floats, picks: Ints, weights: Floats, width: float
) -> tuple[Ints, Ints]:
    """Keep the picks and what is within `width` of them, of each list that has a cut so narrow.

    A cut is where the slots' weight drops.
    """
    lists, kinds, values = candidates
    kept = np.empty(len(kinds) + 1, np.int64)
    lengths = np.empty(len(picks), np.int64)
    picked = np.zeros(len(kinds), np.bool_)
    size = 0
    for user in range(len(picks)):
        start, end = lists.movable[user].start, lists.movable[user].end
        before = size
        for pin in range(lists.offsets[user], start):
            kept[size] = pin
            size += 1
        # The picks stay in their order, in which they are quickest to pick again.
        last = np.inf
        narrow = False
        for place in range(len(weights)):
            at = picks[user, place]
            if start <= at < end:
                merit = values[at] + prices[kinds[at]]
                narrow |= last - merit <= width and weights[place - 1] > weights[place]
                last = min(last, merit)
                picked[at] = True
                kept[size] = at
                size += 1
        after_picks = size
        least = last - width if 0 <= picks[user, -1] < end else -np.inf
        for other in entries(start, end):
            kept[size] = other
            size += (values[other] + prices[kinds[other]] >= least) & ~picked[other]
        if narrow or size > after_picks:
            for mask in range(end, lists.offsets[user + 1]):
                kept[size] = mask
                size += 1
        else:
            size = before
        lengths[user] = size - before
    return kept[:size], lengths
