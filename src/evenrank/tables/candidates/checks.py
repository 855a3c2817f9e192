"""Signs that a table's rows are not what they seem: one list for each user, best score first."""

import warnings
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.errors import InputError
from evenrank.tables.candidates.cleaning_kernels import PADDING_KEY, PADDING_SCORE
from evenrank.tables.columns import RANK, REQUEST, USER, naming
from evenrank.tables.table import Table

_CLEARLY_REVERSED = 50
_LISTS_EXAMINED = 16
_SHORTEST_RUN = 3


class Ordered(NamedTuple):
    """A table's rows by list, in the order that they came in."""

    offsets: Ints
    items: Ints
    scores: Floats | None
    ranks: Floats | None


def first_rank(table: Table, lists: int) -> float:
    """0 or 1, once the ranks are seen to start again in each list."""
    ranks = table.numbers(RANK)
    least = ranks.min()
    if (
        2 < lists < len(ranks)
        and (ranks == least).sum() == 1
        and len(np.unique(ranks)) == len(ranks)
    ):
        raise InputError("no two rows share a rank. Count each user's from 1.", source=table.source)
    return float(min(least, 1))


def check_same_direction(table: Table, rows: Ordered) -> None:
    """Refuse scores that are distances, which would put the worst candidates first."""
    if rows.scores is None or rows.ranks is None:
        return
    with np.errstate(invalid="ignore", over="ignore"):
        agreement = np.sign(np.diff(rows.scores)) * np.sign(np.diff(rows.ranks))
    agreement[rows.offsets[1:-1] - 1] = 0
    if (agreement > 0).sum() > _CLEARLY_REVERSED + 9 * (agreement < 0).sum():
        raise InputError(
            "the score rises as the rank gets worse, as a distance does. "
            "A higher score must be better: negate it, name it distance, or remove one of the two.",
            source=table.source,
        )


def warn_if_worst_first(scores: Floats) -> None:
    """Warn of a batch of arrays whose every row rises, as a vector index's distances do."""
    if len(scores) < 2 or scores.shape[1] < _SHORTEST_RUN:
        return
    if (scores[:, 0] < scores[:, -1]).all() and (scores[:, :-1] <= scores[:, 1:]).all():
        warnings.warn(
            "Every row of scores runs from lowest to highest, and a higher score is taken as "
            "better. If they are distances, negate them.",
            stacklevel=4,
        )


def check_one_list_each(table: Table, rows: Ordered, order: Ints | None) -> None:
    """Refuse users with several lists that nothing tells apart. A stray repeat is no list."""
    if REQUEST in table.frame.columns:
        return
    if rows.ranks is not None:
        suspects = _with_ranks_twice(rows, rows.ranks)
        sign = "ranks start again"
    else:
        suspects = _with_scores_twice(rows)
        sign = "scores start again, or many items repeat"
    if suspects:
        start = rows.offsets[suspects[0]]
        row = int(start if order is None else order[start])
        raise table.error(
            row,
            f"user {table.frame[USER][row]!r} seems to have several lists: the {sign}.",
            "Name the column that tells lists apart with {}. "
            "To merge them, give each item one row and a score, best first.",
            naming(REQUEST),
        )


def _with_ranks_twice(rows: Ordered, ranks: Floats) -> list[int]:
    """Lists that have the top rank twice, other than through a tie or a repeated row."""
    top = ranks.min()
    tops = np.searchsorted(rows.offsets, np.flatnonzero(ranks == top), side="right") - 1
    twice = np.unique(tops[1:][tops[1:] == tops[:-1]])
    lengths = np.diff(rows.offsets)[twice]

    def has_several(place: int) -> bool:
        part = slice(rows.offsets[place], rows.offsets[place + 1])
        own = ranks[part]
        items = rows.items[part]
        real = items != PADDING_KEY
        if len(set(zip(own[real], items[real], strict=True))) == len(set(own[real])):
            return False
        if rows.scores is not None:  # Equal scores may share a rank.
            return len(set(zip(own, rows.scores[part], strict=True))) > len(set(own))
        # After a tie for first place there is no second, unless ranks are dense.
        return bool((own == top + 1).any() or (own == top).all())

    longest = twice[np.argsort(-lengths, kind="stable")[: 8 * _LISTS_EXAMINED]]
    return sorted(filter(has_several, longest))


def _with_scores_twice(rows: Ordered) -> list[int]:
    """The longest lists, if most of them look like several."""
    assert rows.scores is not None
    lengths = np.diff(rows.offsets)
    count = min(_LISTS_EXAMINED, len(lengths))
    suspects: list[int] = []
    evidence = 0
    for seen, place in enumerate(np.sort(np.argpartition(-lengths, count - 1)[:count])):
        if 2 * (seen - len(suspects)) >= count:
            break
        part = slice(rows.offsets[place], rows.offsets[place + 1])
        real = (rows.items[part] != PADDING_KEY) & (rows.scores[part] > PADDING_SCORE)
        items = rows.items[part][real]
        scores = rows.scores[part][real]
        by_item = np.argsort(items)
        rescored = int(((np.diff(items[by_item]) == 0) & (np.diff(scores[by_item]) != 0)).sum())
        runs = np.diff(np.flatnonzero(np.concatenate([[True], scores[1:] > scores[:-1], [True]])))
        even_runs = len(runs) > 1 and runs.min() == runs.max() >= _SHORTEST_RUN
        if even_runs or (rescored > 1 and 5 * rescored >= len(items)):
            suspects.append(int(place))
            evidence += len(items)
    return suspects if 2 * len(suspects) > count and evidence >= 12 else []
