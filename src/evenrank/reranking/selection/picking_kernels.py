"""From cleaned lists to picks at some prices."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, Sparse
from evenrank.compiled import chain, filling_kernel
from evenrank.reranking.selection.bundles import CandidateLists, Caps, PricedCandidates, row_entries
from evenrank.reranking.selection.kernels import priced_top_k
from evenrank.reranking.selection.valuation_kernels import (
    PSEUDO_COUNT,
    TIE_BREAK,
    Histories,
    ValuedCandidates,
    break_ties,
    taste_lifts,
    value_by_history,
    value_by_score,
)
from evenrank.tables.candidates.cleaning_kernels import Lists

BY_MERIT, BY_SCORE, HOLDING_PLACES = range(3)
"""How picks are ordered: by value plus price; by score plus some price; and so, with none lower."""


class PricingRules(NamedTuple):
    """All that decides a list but the candidates, the history and the prices."""

    members: Sparse
    """The constraints that each item counts for."""
    may_enter: Flags
    caps: Caps
    signs: Floats
    """For each constraint, the factor on its price in choosing, and then in ordering."""
    most_loss: float
    order: int
    numbers: Floats
    """`Typical` and then `Constants`. Numba takes an array far sooner than many named numbers."""


@chain
def value(
    lists: Lists, items: Ints, histories: Histories | None, rules: PricingRules, k: int
) -> ValuedCandidates:
    """Value each user's top k, and the other candidates whose item may enter."""
    size, users = len(items), len(lists.ordinary)
    offsets, ordinary = np.empty(users + 1, np.int64), np.empty((users, 2), np.int64)
    kept = CandidateLists(offsets, np.empty(size, np.uint32), np.empty(size), ordinary)
    sources, weights = np.empty(size + 1, np.uint32), np.empty(users)
    valued = ValuedCandidates(
        kept, sources, np.empty(size), np.empty(size), np.empty(size), weights
    )
    numbers = rules.numbers
    value_by_score(lists, items, numbers, rules.may_enter, k, valued)
    if histories is not None:
        lifts = np.empty(size)
        taste_lifts(items, lists.ordinary, valued, histories, numbers[PSEUDO_COUNT], lifts)
        value_by_history(histories, numbers, lifts, k, valued)
    if numbers[TIE_BREAK]:
        break_ties(lists, numbers[TIE_BREAK], rules.order == BY_MERIT, k, valued)
    return valued


@filling_kernel
def _own_prices(
    items: Ints, members: Sparse, prices: Floats, signs: Floats, kinds: Ints, out: Floats
) -> None:
    """Make each candidate a kind, priced at Σ sign·price over the constraints it counts for.

    Like `signs`, `out` has a row for choosing and one for ordering.
    """
    offsets, constraints = members
    for at in range(len(kinds)):
        choosing = ordering = 0.0
        for entry in row_entries(offsets, items[at]):
            choosing += signs[0, constraints[entry]] * prices[constraints[entry]]
            ordering += signs[1, constraints[entry]] * prices[constraints[entry]]
        kinds[at], out[0, at], out[1, at] = at, choosing, ordering


@filling_kernel
def _order(
    valued: ValuedCandidates, prices: Floats, portions: Floats, merits: Floats, picks: Ints
) -> None:
    """Sort by by_score + push + (by_history − by_score, held within ±push), push = portion·price.

    Pins and masks stay where they are, and ties go to the higher score.
    """
    for user in range(len(picks)):
        first, end = valued.lists.ordinary[user, 0], valued.lists.ordinary[user, 1]
        for place in range(picks.shape[1]):
            at = picks[user, place]
            if not 0 <= at < end:
                break
            push = portions[user] * prices[at]
            gain = min(max(valued.by_history[at] - valued.by_score[at], -abs(push)), abs(push))
            merit, slot = np.inf if at < first else valued.by_score[at] + push + gain, place
            while slot > 0 and (
                merits[slot - 1] < merit
                or (merits[slot - 1] == merit and picks[user, slot - 1] > at)
            ):
                merits[slot], picks[user, slot] = merits[slot - 1], picks[user, slot - 1]
                slot -= 1
            merits[slot], picks[user, slot] = merit, at


@filling_kernel
def _hold_places(valued: ValuedCandidates, prices: Floats, picks: Ints) -> None:
    """Move picks up so that no item with a price stands lower than in the recommender's order."""
    for user in range(len(picks)):
        row = picks[user]
        for place in range(len(row)):
            if row[place] < 0:
                break
            # Only the best of those left can be due: the others have a later place.
            best = place
            for slot in range(place, len(row)):
                at = row[slot]
                if at >= 0 and prices[at] > 0:
                    first_found = prices[row[best]] <= 0
                    best = slot if first_found or at < row[best] else best
            was = valued.sources[row[best]] - valued.sources[valued.lists.offsets[user]]
            if was <= place:
                due = row[best]
                for slot in range(best, place, -1):
                    row[slot] = row[slot - 1]
                row[place] = due


@filling_kernel
def _trace(sources: Ints, picks: Ints) -> None:
    for user in range(len(picks)):
        for place in range(picks.shape[1]):
            if picks[user, place] >= 0:
                picks[user, place] = sources[picks[user, place]]


@chain
def choose(
    valued: ValuedCandidates, rules: PricingRules, prices: Floats, used: Floats, picks: Ints
) -> None:
    """Pick each list at these prices and order it. Picks leave as positions in the batch."""
    size, items = valued.lists.offsets[-1], valued.lists.items
    own, kinds, portions = np.empty((2, size)), np.empty(size, np.uint32), np.empty(len(picks))
    _own_prices(items, rules.members, prices, rules.signs, kinds, own)
    candidates = PricedCandidates(valued.lists, kinds, valued.values)
    priced_top_k(candidates, own[0], rules.most_loss, rules.caps, used, picks, portions)
    if rules.order != BY_MERIT:
        _order(valued, own[1], portions, np.empty(picks.shape[1]), picks)
    if rules.order == HOLDING_PLACES:
        _hold_places(valued, own[1], picks)
    _trace(valued.sources, picks)
