"""From cleaned lists to picks at some prices: value the candidates, choose k, and order them."""

from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, Sparse
from evenrank.compiled import Fields, Unboxed, kernel, subroutine
from evenrank.reranking.inserts.valuation_kernels import with_options
from evenrank.reranking.selection.bundles import (
    Caps,
    InsertOptions,
    LossBound,
    PricedCandidates,
    row_entries,
)
from evenrank.reranking.selection.constants import Constants
from evenrank.reranking.selection.history_kernels import (
    HistoryModel,
    Tastes,
    taste_lifts,
    value_by_history,
)
from evenrank.reranking.selection.top_k_kernels import priced_top_k
from evenrank.reranking.selection.valuation_kernels import (
    Typical,
    ValuedCandidates,
    break_ties,
    room_for,
    value_by_score,
)
from evenrank.tables.candidates.cleaning_kernels import Lists

BY_MERIT, BY_SCORE, HOLDING_PLACES = range(3)
"""How picks are ordered: by value plus price; by score plus some price; and so, with none lower."""


class PricingRules(NamedTuple):
    """All that decides a list but its candidates, its user and the prices."""

    members: Sparse
    """The constraints that each item counts for."""
    may_enter: Flags
    """The items that could be picked from below the recommender's top k."""
    caps: Caps
    choosing_factors: Floats
    """For each constraint, the factor on its price in choosing a list's items."""
    ordering_factors: Floats
    """For each constraint, the factor on its price in ordering them."""
    loss: LossBound
    order: int
    typical: Typical
    constants: Constants
    model: HistoryModel | None


@kernel
def value(
    lists: Fields,
    items: Ints,
    profile_rows: Ints,
    tastes: Fields | None,
    options: Fields | None,
    pricing: Unboxed[PricingRules],
    zeros: Floats,
    k: int,
) -> ValuedCandidates:
    """Value each user's top k, and the other candidates whose item may enter.

    `lists` are `Lists`, `tastes` are `Tastes` where the rules have a model, and `options` are any
    `InsertOptions`.
    """
    cleaned = Lists(*lists)
    rules = pricing.value
    constants = rules.constants
    size = len(items)
    valued = room_for(size, np.empty(len(profile_rows)))
    value_by_score(cleaned, items, rules.typical, constants, rules.may_enter, k, valued)
    if tastes is not None:
        known = Tastes(*tastes)
        model: Any = rules.model
        lifts = taste_lifts(cleaned, items, profile_rows, known, model, constants, zeros, valued)
        value_by_history(profile_rows, known.sizes, model, constants, lifts, k, valued)
    if constants.tie_break:
        break_ties(cleaned, constants.tie_break, rules.order == BY_MERIT, k, valued)
    if options is not None:
        return with_options(valued, size, InsertOptions(*options), constants, k)
    return valued


@subroutine
def _order(
    valued: ValuedCandidates, prices: Floats, portions: Floats, merits: Floats, picks: Ints
) -> None:
    """Sort by by_score + push + (by_history − by_score, held within ±push), push = portion·price.

    Pins, masks and inserts stay where they are, and ties go to the higher score.
    """
    for user in range(len(picks)):
        movable = valued.lists.movable[user]
        for place in range(picks.shape[1]):
            at = picks[user, place]
            if not 0 <= at < movable.end or valued.lists.relevance[at] < 0:
                break
            push = portions[user] * prices[at]
            gain = min(max(valued.by_history[at] - valued.by_score[at], -abs(push)), abs(push))
            merit = np.inf if at < movable.start else valued.by_score[at] + push + gain
            slot = place
            while slot > 0 and (
                merits[slot - 1] < merit
                or (merits[slot - 1] == merit and picks[user, slot - 1] > at)
            ):
                merits[slot] = merits[slot - 1]
                picks[user, slot] = picks[user, slot - 1]
                slot -= 1
            merits[slot] = merit
            picks[user, slot] = at


@subroutine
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
                if at >= 0 and prices[at] > 0 and (prices[row[best]] <= 0 or at < row[best]):
                    best = slot
            due = row[best]
            if valued.sources[due] - valued.sources[valued.lists.offsets[user]] <= place:
                for slot in range(best, place, -1):
                    row[slot] = row[slot - 1]
                row[place] = due


@kernel
def choose(
    valued: ValuedCandidates,
    pricing: Unboxed[PricingRules],
    prices: Floats,
    zeros: Floats,
    picks: Ints,
) -> None:
    """Pick each list at these prices and order it. Picks leave as positions in the batch."""
    rules = pricing.value
    size = valued.lists.offsets[-1]
    # Each candidate is a kind of its own, priced by all the constraints that it counts for.
    kinds = np.empty(size, np.uint32)
    choosing_prices = np.empty(size)
    ordering_prices = np.empty(size)
    for at in range(size):
        choosing = ordering = 0.0
        for entry in row_entries(rules.members.offsets, valued.lists.items[at]):
            constraint = rules.members.entries[entry]
            choosing += rules.choosing_factors[constraint] * prices[constraint]
            ordering += rules.ordering_factors[constraint] * prices[constraint]
        kinds[at] = at
        choosing_prices[at] = choosing
        ordering_prices[at] = ordering
    candidates = PricedCandidates(valued.lists, kinds, valued.values)
    portions = np.empty(len(picks))
    priced_top_k(candidates, choosing_prices, rules.loss, rules.caps, zeros, picks, portions)
    if rules.order != BY_MERIT:
        _order(valued, ordering_prices, portions, np.empty(picks.shape[1]), picks)
    if rules.order == HOLDING_PLACES:
        _hold_places(valued, ordering_prices, picks)
    for user in range(len(picks)):
        for slot in range(picks.shape[1]):
            if picks[user, slot] >= 0:
                picks[user, slot] = valued.sources[picks[user, slot]]


@kernel
def value_and_choose(
    lists: Fields,
    items: Ints,
    profile_rows: Ints,
    tastes: Fields | None,
    options: Fields | None,
    pricing: Unboxed[PricingRules],
    prices: Floats,
    zeros: Floats,
    picks: Ints,
) -> None:
    """Both steps in one call, since handing the values to Python costs as much as a list does."""
    valued = value(lists, items, profile_rows, tastes, options, pricing, zeros, picks.shape[1])
    choose(valued, pricing, prices, zeros, picks)
