"""What an insert is worth beside a list's candidates, and where it stands among the picks."""

import numpy as np

from evenrank.compiled import inlined, subroutine
from evenrank.reranking.selection.bundles import (
    INSERT_RELEVANCE,
    InsertOptions,
    row_entries,
)
from evenrank.reranking.selection.constants import Constants
from evenrank.reranking.selection.valuation_kernels import ValuedCandidates, cut_of, room_for

_BEST_OF_32 = np.log(32)


@inlined
def _copy(valued: ValuedCandidates, start: int, end: int, out: ValuedCandidates, to: int) -> int:
    for at in range(start, end):
        out.lists.items[to] = valued.lists.items[at]
        out.lists.relevance[to] = valued.lists.relevance[at]
        out.sources[to] = valued.sources[at]
        out.values[to] = valued.values[at]
        out.by_score[to] = valued.by_score[at]
        out.by_history[to] = valued.by_history[at]
        to += 1
    return to


@inlined
def _gumbel(lot: float) -> float:
    """Shifted so that the best of a list's options is near 0."""
    return float(-np.log(-np.log(max(lot, 1e-300))) - _BEST_OF_32)


@subroutine
def with_options(
    valued: ValuedCandidates, candidates: int, options: InsertOptions, constants: Constants, k: int
) -> ValuedCandidates:
    """Add each list's options to its movable candidates. Their sources follow the `candidates`.

    value = that of the first candidate left out · affinity/4 + a little Gumbel noise. Such
    noise makes each item's part of the inserts rise smoothly with its price, as in a logit model.
    """
    lists = valued.lists
    out = room_for(lists.offsets[-1] + options.offsets[-1], valued.weights)
    to = 0
    for user in range(len(lists.movable)):
        movable = lists.movable[user]
        left_out = 0.0
        if movable.end > movable.start:
            left_out = valued.by_score[min(cut_of(lists, user, k), movable.end - 1)]
        out.lists.movable[user].start = to + movable.start - lists.offsets[user]
        out.lists.movable[user].kept = movable.kept
        out.lists.movable[user].inserts = options.most
        to = _copy(valued, lists.offsets[user], movable.end, out, to)
        for at in row_entries(options.offsets, user):
            value = left_out * constants.affinity * options.affinities[at]
            value += constants.insert_tie_break * _gumbel(options.lots[at])
            out.lists.items[to] = options.items[at]
            out.lists.relevance[to] = INSERT_RELEVANCE
            out.sources[to] = candidates + np.int64(at)
            out.values[to] = out.by_score[to] = out.by_history[to] = value
            to += 1
        out.lists.movable[user].end = to
        to = out.lists.offsets[user + 1] = _copy(
            valued, movable.end, lists.offsets[user + 1], out, to
        )
    return out
