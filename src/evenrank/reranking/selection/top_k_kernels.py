"""Picking the candidates with the largest merit, which is their value plus their price."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.compiled import kernel, subroutine
from evenrank.reranking.selection.bundles import Caps, PricedCandidates, entries
from evenrank.reranking.selection.slot_kernels import (
    count_for_caps,
    finish_list,
    fits_caps,
    start_list,
)
from evenrank.tables.candidates.cleaning_kernels import longest_list

_BISECTIONS = 13
_ONE = np.uint64(1)


class _Picking(NamedTuple):
    """What is the same for every list, with room for one list's best candidates."""

    candidates: PricedCandidates
    prices: Floats
    caps: Caps
    used: Floats
    picks: Ints
    merits: Floats
    best: Ints


@subroutine
def _pick_again(job: _Picking, user: int, pins: int, portion: float) -> float:
    """Replace the picks after the pins with those at a portion of the prices.

    Gives the sum of their relevance. Ties go to the higher score.
    """
    (lists, kinds, values), prices, caps, used, picks, merits, best = job
    start, end = lists.movable[user].start, lists.movable[user].end
    k = picks.shape[1]
    capped = len(caps.limits) > 0
    depth = 3 * k if capped else k
    while True:
        for slot in range(pins, k):
            if picks[user, slot] < 0:
                break
            count_for_caps(lists.items[picks[user, slot]], caps, used, -1.0)
            picks[user, slot] = -1
        found = 0
        worst = -np.inf
        for at in entries(start, end):
            merit = values[at] + portion * prices[kinds[at]]
            if merit > worst:
                place = np.uint64(found)
                while place > 0 and merits[place - _ONE] < merit:
                    merits[place] = merits[place - _ONE]
                    best[place] = best[place - _ONE]
                    place -= _ONE
                merits[place] = merit
                best[place] = at
                found = min(found + 1, depth)
                worst = merits[depth - 1] if found == depth else worst
        filled = pins
        relevance = 0.0
        for rank in range(found):
            item = lists.items[best[rank]]
            if filled < k and (not capped or fits_caps(item, caps, used)):
                if capped:
                    count_for_caps(item, caps, used, 1.0)
                relevance += lists.relevance[best[rank]]
                picks[user, filled] = best[rank]
                filled += 1
        if filled == k or found < depth:
            return relevance
        depth *= 4  # The caps refused too many of the best.


@kernel
def priced_top_k(
    candidates: PricedCandidates,
    prices: Floats,
    most_loss: float,
    caps: Caps,
    used: Floats,
    picks: Ints,
    portions: Floats,
) -> None:
    """Pick the k largest value + portion·price that the caps allow, largest first.

    A user's portion is 1, or else the most that loses at most `most_loss` of their relevance.
    """
    lists = candidates.lists
    room = longest_list(lists.offsets) + 1
    job = _Picking(candidates, prices, caps, used, picks, np.empty(room), np.empty(room, np.uint32))
    for user in range(len(picks)):
        pins = start_list(lists, user, caps, used, picks)
        least = (1 - most_loss) * _pick_again(job, user, pins, 0.0) if most_loss < 1 else 0.0
        portion = 1.0
        if _pick_again(job, user, pins, portion) < least:
            portion, too_much = 0.0, 1.0
            for _ in range(_BISECTIONS):
                middle = (portion + too_much) / 2
                if _pick_again(job, user, pins, middle) >= least:
                    portion = middle
                else:
                    too_much = middle
            _pick_again(job, user, pins, portion)
        portions[user] = portion
        finish_list(lists, user, caps, used, picks)
