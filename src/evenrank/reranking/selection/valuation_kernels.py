"""Compiled loops that value candidates by their scores, for a price to act on."""

from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints
from evenrank.compiled import inlined, subroutine
from evenrank.reranking.selection.bundles import CandidateLists, entries, row_entries
from evenrank.reranking.selection.constants import Constants
from evenrank.tables.candidates.cleaning_kernels import MOVABLE, Lists, flatness

_MOST_ODDS_RATIO = 100.0
NEWCOMER = -1.0
"""The spread of a user whom the fit did not see."""


class ValuedCandidates(NamedTuple):
    """The candidates that a price could bring into a list, and what each is worth."""

    lists: CandidateLists
    sources: Ints
    """Each one's position in the batch."""
    values: Floats
    """What picks go by."""
    by_score: Floats
    by_history: Floats
    weights: Floats
    """Each list's cost weight: how much a unit of relevance matters to its user."""


@inlined
def room_for(size: int, weights: Floats) -> ValuedCandidates:
    """Empty arrays for so many candidates, in lists that have these weights."""
    return ValuedCandidates(
        lists=CandidateLists(
            offsets=np.zeros(len(weights) + 1, np.int64),
            items=np.empty(size, np.uint32),
            relevance=np.empty(size),
            movable=np.empty(len(weights), MOVABLE),
        ),
        sources=np.empty(size + 1, np.uint32),
        values=np.empty(size),
        by_score=np.empty(size),
        by_history=np.empty(size),
        weights=weights,
    )


class Typical(NamedTuple):
    """The lists of a fit, as a yardstick. With a spread of 0, every list stands as it is."""

    spread: float = 0.0
    newcomer_weight: float = 1.0
    """It stands in for a newcomer's spread over the typical one."""
    only_sure_pins: float = 0.0
    """1 where a score that merely towers over the rest is no pin, as among heavy tails."""


@subroutine
def _spread_ratio(spread: float, typical: Typical, limit: float) -> float:
    """The spread of a user's scores at the fit, over the typical one."""
    if typical.spread == 0 or spread == 0:
        return 1.0
    if spread == NEWCOMER:
        return typical.newcomer_weight
    return min(max(spread / typical.spread, 1 / limit), limit)


@subroutine
def _odds_ratio(now: float, at_fit: float) -> float:
    """The odds of a list's flatness over those of its user's at the fit; 1 if either has none."""
    if now == 0 or at_fit == 0:
        return 1.0
    odds_ratio = now / (1 - now) * (1 - at_fit) / at_fit
    return min(max(odds_ratio, 1 / _MOST_ODDS_RATIO), _MOST_ODDS_RATIO)


@subroutine
def value_by_score(
    lists: Lists,
    items: Ints,
    typical: Typical,
    constants: Constants,
    may_enter: Flags,
    k: int,
    out: ValuedCandidates,
) -> None:
    """Keep each user's first k + 1 and those that may enter; value = cost weight × relevance.

    A retrained recommender bends its scores, so r/(r + odds ratio·(1 − r)) first bends them back.
    """
    kept: Any = np.uint64(0)
    for user in range(len(lists.movable)):
        movable = lists.movable[user]
        pins = movable.start - lists.offsets[user]
        if typical.only_sure_pins:
            pins -= movable.unsure_pins
        start = kept
        last_needed = np.uint64(lists.offsets[user] + max(pins, k))
        for at in row_entries(lists.offsets, user):
            out.sources[kept] = at
            kept += np.uint64(may_enter[items[at]] | (at <= last_needed))
        first_mask = np.int64(kept)
        while first_mask > start and out.sources[first_mask - 1] >= movable.end:
            first_mask -= 1
        out.lists.movable[user].start = np.int64(start) + pins
        out.lists.movable[user].end = first_mask
        out.lists.movable[user].kept = movable.kept
        out.lists.movable[user].inserts = 0
        out.lists.offsets[user + 1] = kept

        spread_ratio = _spread_ratio(lists.scales[user].spread, typical, constants.weight_limit)
        weight = out.weights[user] = spread_ratio**constants.weight_power
        now = flatness(lists.relevance, movable.start, movable.end) if typical.spread else 0.0
        odds_ratio = _odds_ratio(now, lists.scales[user].flatness)
        for at in range(start, kept):
            out.lists.items[at] = items[out.sources[at]]
            relevance = out.lists.relevance[at] = lists.relevance[out.sources[at]]
            if odds_ratio != 1:
                relevance /= relevance + odds_ratio * (1 - relevance)
            out.values[at] = out.by_score[at] = out.by_history[at] = weight * relevance


@inlined
def cut_of(lists: CandidateLists, user: int, k: int) -> int:
    """Where the recommender's top k end among a list's movable candidates."""
    movable = lists.movable[user]
    return int(min(max(lists.offsets[user] + k, movable.start), movable.end))


@subroutine
def stable_hash(user_key: int, item_key: int) -> float:
    """A stable number in [0, 1)."""
    mixed = np.uint64(user_key) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(item_key)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xCA5A826395121157)
    return float(np.int64(mixed >> np.uint64(11))) / 2.0**53


@subroutine
def break_ties(lists: Lists, most: float, in_order: bool, k: int, valued: ValuedCandidates) -> None:
    """Raise the top k and lower the rest, so that no list changes without a price.

    Where values decide the order too, `in_order` hands those of the top k out in falling order.
    """
    values = valued.values
    for user in range(len(lists.user_keys)):
        start, end = valued.lists.movable[user].start, valued.lists.movable[user].end
        cut = cut_of(valued.lists, user, k)
        for at in entries(start, end):
            noise = stable_hash(lists.user_keys[user], lists.item_keys[valued.sources[at]])
            values[at] += most * valued.by_score[start] * (1 if at < cut else -1) * noise
        for at in range(start + 1, cut if in_order else 0):
            while at > start and values[at - 1] < values[at]:
                values[at - 1], values[at] = values[at], values[at - 1]
                at -= 1
