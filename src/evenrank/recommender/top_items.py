"""Each user's best unseen items under non-negative factors, exactly, without scoring them all.

Most items of a long tail score little for everyone. So the strongest are scored first, and more
only for the users whose last place another item could still take.
"""

import numpy as np

from evenrank.arrays import Floats, Ints, owners, take_rows
from evenrank.tables.keys.long_columns import in_parts
from evenrank.tables.pairs import Pairs

_CELLS_AT_ONCE = 1 << 20
_TIE_BREAK = 1e-9
_GROWTH = 3


def best_unseen(
    pairs: Pairs, user_factors: Floats, item_factors: Floats, n: int
) -> tuple[Ints, Ints, Floats]:
    """Users, items and scores, with each user's best first."""
    count = len(user_factors)
    # Many scores are exactly 0, and among those the more popular item is the better guess.
    items = np.vstack([item_factors, _TIE_BREAK * np.bincount(pairs.items) / count]).T
    users = np.column_stack([user_factors, np.ones(count)])
    order = np.argsort(-(items * users.mean(axis=0)).max(axis=1), kind="stable")
    items = items[order]
    seen_items = np.argsort(order)[pairs.items]
    n = min(n, len(order))
    best = np.empty((count, n), np.uint32)
    scores = np.empty((count, n))

    def score(part: slice) -> None:
        """Fill in the best of the first `width` items, for some of the users that are left."""
        own = left[part]
        product = users[own] @ items[:width].T
        offsets, rows = take_rows(pairs.offsets, own)
        seen = seen_items[rows]
        product[owners(offsets)[seen < width], seen[seen < width]] = -np.inf
        top = _largest(product, n)
        by_score = np.argsort(-np.take_along_axis(product, top, axis=1), axis=1, kind="stable")
        best[own] = top = np.take_along_axis(top, by_score, axis=1)
        scores[own] = np.take_along_axis(product, top, axis=1)

    left = np.arange(count)
    width = n
    while len(left):
        width = min(_GROWTH * width, len(order))
        in_parts(len(left), score, max(_CELLS_AT_ONCE // width, 1))
        ceilings = users[left] @ items[width:].max(axis=0, initial=0)
        left = left[(scores[left, -1] < ceilings) & (width < len(order))]
    unseen = np.isfinite(scores)
    return np.nonzero(unseen)[0], order[best[unseen]], scores[unseen]


def _largest(scores: Floats, n: int) -> Ints:
    """The columns of each row's n largest, rising, with the first of any that tie for last place.

    Which of those `argpartition` gives depends on the processor.
    """
    last = np.partition(scores, -n, axis=1)[:, [-n]]
    chosen = scores >= last
    counts = chosen.sum(axis=1)
    for row in np.flatnonzero(counts > n):
        tied = np.flatnonzero(scores[row] == last[row])
        chosen[row, tied[n - counts[row] :]] = False
    return np.asarray(np.flatnonzero(chosen) % scores.shape[1]).reshape(-1, n)
