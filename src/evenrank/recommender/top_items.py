"""Each user's best unseen items under non-negative factors, exactly, without scoring them all.

Most items of a long tail score little for everyone. So the strongest are scored first, and more
only for the users whose last place another item could still take.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, owners, take_rows
from evenrank.tables.keys.long_columns import in_parts
from evenrank.tables.pairs import Pairs

_CELLS_AT_ONCE = 1 << 20
_TIE_BREAK = 1e-9
_GROWTH = 3


class _Model(NamedTuple):
    """Factors whose product is the score, with items in falling order of strength."""

    users: Floats
    items: Floats
    offsets: Ints
    seen: Ints


def best_unseen(
    pairs: Pairs, user_factors: Floats, item_factors: Floats, n: int
) -> tuple[Ints, Ints, Floats]:
    """Users, items and scores, with each user's best first."""
    count = len(user_factors)
    # Many scores are exactly 0, and among those the more popular item is the better guess.
    items = np.vstack([item_factors, _TIE_BREAK * np.bincount(pairs.items) / count]).T
    users = np.column_stack([user_factors, np.ones(count)])
    order = np.argsort(-(items * users.mean(axis=0)).max(axis=1), kind="stable")
    model = _Model(users, items[order], pairs.offsets, np.argsort(order)[pairs.items])
    n = min(n, len(order))
    best, scores = np.empty((count, n), np.uint32), np.empty((count, n))
    left, width = np.arange(count), n
    while len(left):
        width = min(_GROWTH * width, len(order))
        task = partial(_score, model, left, width, best, scores)
        in_parts(len(left), task, max(_CELLS_AT_ONCE // width, 1))
        ceilings = users[left] @ model.items[width:].max(axis=0, initial=0)
        left = left[(scores[left, -1] < ceilings) & (width < len(order))]
    unseen = np.isfinite(scores)
    return np.nonzero(unseen)[0], order[best[unseen]], scores[unseen]


def _score(model: _Model, users: Ints, width: int, best: Ints, scores: Floats, part: slice) -> None:
    """Put some users' best of the first `width` items in their rows of `best` and `scores`."""
    users, n = users[part], best.shape[1]
    product = model.users[users] @ model.items[:width].T
    offsets, rows = take_rows(model.offsets, users)
    seen = model.seen[rows]
    product[owners(offsets)[seen < width], seen[seen < width]] = -np.inf
    top = np.sort(np.argpartition(product, -n, axis=1)[:, -n:], axis=1)
    order = np.argsort(-np.take_along_axis(product, top, axis=1), axis=1, kind="stable")
    best[users] = top = np.take_along_axis(top, order, axis=1)
    scores[users] = np.take_along_axis(product, top, axis=1)
