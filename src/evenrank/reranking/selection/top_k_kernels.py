"""Picking the candidates with the largest merit, which is their value plus their price."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.compiled import inlined, kernel, subroutine
from evenrank.reranking.selection.bundles import Caps, LossBound, PricedCandidates, entries
from evenrank.reranking.selection.slot_kernels import (
    count_for_caps,
    finish_list,
    fits_caps,
    start_list,
)
from evenrank.tables.candidates.cleaning_kernels import longest_list

_MOST_TRIES = 13
_JUST_SHORT = 1 - 1e-6
_ROUNDING = 1e-9
_ONE = np.uint64(1)


class _Picking(NamedTuple):
    """What is the same for every list, with room for one list's best candidates."""

    candidates: PricedCandidates
    prices: Floats
    loss: LossBound
    caps: Caps
    used: Floats
    picks: Ints
    merits: Floats
    best: Ints


class _Tried(NamedTuple):
    """The weighted sums of the picks at one portion."""

    portion: float
    relevance: float
    merit: float
    """At the whole prices."""


@inlined
def _merit(value: float, price: float, relevance: float, portion: float, to_scores: bool) -> float:
    if to_scores:
        return portion * (value + price) + (1 - portion) * relevance
    return value + portion * price


@subroutine
def _pick_again(job: _Picking, user: int, pins: int, portion: float) -> None:
    """Replace the picks after the pins with those at a portion of the prices.

    Ties go to the higher score. Only a price lets an insert in.
    """
    (lists, kinds, values), prices, loss, caps, used, picks, merits, best = job
    start, end = lists.movable[user].start, lists.movable[user].end
    k = picks.shape[1]
    capped = len(caps.limits) > 0
    to_scores = loss.back_to_scores and portion < 1
    most_inserts = lists.movable[user].inserts
    depth = 3 * k if capped or most_inserts else k
    # The picks so far fill the list, so a candidate that they all beat is seldom needed.
    needed = -np.inf
    if pins < k and picks[user, k - 1] >= 0:
        needed = np.inf
        for slot in range(pins, k):
            pick = picks[user, slot]
            price = prices[kinds[pick]]
            merit = _merit(values[pick], price, lists.relevance[pick], portion, to_scores)
            needed = min(needed, merit - _ROUNDING)
    while True:
        for slot in range(pins, k):
            if picks[user, slot] < 0:
                break
            count_for_caps(lists.items[picks[user, slot]], caps, used, -1.0)
            picks[user, slot] = -1
        found = 0
        worst = needed
        for at in entries(start, end):
            merit = _merit(values[at], prices[kinds[at]], lists.relevance[at], portion, to_scores)
            if merit > worst and (lists.relevance[at] >= 0 or portion * prices[kinds[at]] > 0):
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
        inserts = 0
        for rank in range(found):
            item = lists.items[best[rank]]
            with_it = inserts + (lists.relevance[best[rank]] < 0)
            room = (filled < k) & (with_it <= most_inserts)
            if room and (not capped or fits_caps(item, caps, used)):
                inserts = with_it
                if capped:
                    count_for_caps(item, caps, used, 1.0)
                picks[user, filled] = best[rank]
                filled += 1
        if filled == k or (found < depth and needed == -np.inf):
            return
        # The caps refused too many of the best.
        if found < depth:
            needed = -np.inf
        else:
            depth *= 4


@subroutine
def _try_portion(job: _Picking, user: int, pins: int, portion: float) -> _Tried:
    """Pick at a portion, and weigh the picks as the bound on loss does."""
    _pick_again(job, user, pins, portion)
    lists, kinds, values = job.candidates
    relevance = merit = 0.0
    # An insert takes its slot from a mask before any other, so there the masks are weighed too.
    next_mask = lists.movable[user].end
    masks_end = lists.offsets[user + 1] if lists.movable[user].inserts else next_mask
    for slot in range(pins, job.picks.shape[1]):
        at = job.picks[user, slot]
        if at >= 0:
            relevance += job.loss.weights[slot] * lists.relevance[at]
            merit += job.loss.weights[slot] * (values[at] + job.prices[kinds[at]])
        elif next_mask < masks_end:
            relevance += job.loss.weights[slot] * lists.relevance[next_mask]
            next_mask += 1
    return _Tried(portion, relevance, merit)


@subroutine
def _pick_within_bound(job: _Picking, user: int, pins: int) -> float:
    """Pick at the largest portion that keeps enough relevance, and give that portion."""
    enough = _try_portion(job, user, pins, 0.0)
    least = (1 - job.loss.most) * enough.relevance
    too_much = _try_portion(job, user, pins, 1.0)
    if too_much.relevance >= least:
        return 1.0
    for _ in range(_MOST_TRIES):
        # Just short of where the two lists tie, either the first is still best or a third is.
        lost = enough.relevance - too_much.relevance
        tie = _JUST_SHORT * lost / (lost + too_much.merit - enough.merit)
        at_tie = job.loss.back_to_scores and enough.portion < tie < too_much.portion
        middle = (enough.portion + too_much.portion) / 2
        tried = _try_portion(job, user, pins, tie if at_tie else middle)
        if tried.relevance < least:
            too_much = tried
        elif at_tie and abs(tried.merit - enough.merit) < _ROUNDING:
            return tried.portion
        else:
            enough = tried
    _pick_again(job, user, pins, enough.portion)
    return enough.portion


@subroutine
def _put_inserts_last(relevance: Floats, user: int, picks: Ints) -> None:
    candidates = 0
    for slot in range(picks.shape[1]):
        pick = picks[user, slot]
        if pick >= 0 and relevance[pick] >= 0:
            for later in range(slot, candidates, -1):
                picks[user, later] = picks[user, later - 1]
            picks[user, candidates] = pick
            candidates += 1


@kernel
def priced_top_k(
    candidates: PricedCandidates,
    prices: Floats,
    loss: LossBound,
    caps: Caps,
    used: Floats,
    picks: Ints,
    portions: Floats,
) -> None:
    """Pick the k largest portion·(value + price) + (1 − portion)·relevance that the caps allow.

    Picks are by falling merit, but inserts go last. A user's portion is 1, or else the most at
    which they lose no more than the bound, against a portion of 0. Earlier policies go by
    value + portion·price.
    """
    lists = candidates.lists
    room = longest_list(lists.offsets) + 1
    merits = np.empty(room)
    best = np.empty(room, np.uint32)
    job = _Picking(candidates, prices, loss, caps, used, picks, merits, best)
    for user in range(len(picks)):
        pins = start_list(lists, user, caps, used, picks)
        if loss.most < 1:
            portions[user] = _pick_within_bound(job, user, pins)
        else:
            _pick_again(job, user, pins, 1.0)
            portions[user] = 1.0
        finish_list(lists, user, caps, used, picks)
        if lists.movable[user].inserts:
            _put_inserts_last(lists.relevance, user, picks)
