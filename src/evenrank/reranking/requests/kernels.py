"""One plain request in one compiled call, since calls cost more than its arithmetic does.

This only chains the kernels that a batch runs one by one. A step that a policy lacks is None, and
Numba then compiles neither its branch nor what that calls.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from evenrank.arrays import Floats, Ints, Sparse
from evenrank.compiled import kernel
from evenrank.reranking.pacing import kernels as pacing_kernels
from evenrank.reranking.pacing.kernels import PacerState
from evenrank.reranking.policy.policy import UserScales
from evenrank.reranking.requests.prebound import Held, Value
from evenrank.reranking.selection import kernels, picking_kernels
from evenrank.reranking.selection.bundles import CandidateLists, Caps, Preferences, WeightedValues
from evenrank.reranking.selection.picking_kernels import PricingRules
from evenrank.reranking.selection.valuation_kernels import Histories, HistoryModel
from evenrank.tables.candidates import cleaning_kernels as list_kernels
from evenrank.tables.candidates.cleaning_kernels import DONE, UNSORTED, Lists
from evenrank.tables.keys import lookup_kernels as id_kernels
from evenrank.tables.keys.numbering import Index


class PlainRequest(NamedTuple):
    """One user's candidates, and room for the outcome."""

    user_key: int
    keys: Ints
    scores: Floats
    scratch: Floats
    items: Ints
    """Each cleaned candidate's position in the catalogue."""
    picks: Ints
    """One row of k places among those, padded with −1."""
    positions: Ints
    """Where each pick stood in the request."""


GreedyStep: TypeAlias = tuple[WeightedValues, float, bool, Floats, Caps]
PricedStep: TypeAlias = tuple[PricingRules, Floats]
HistoryStep: TypeAlias = tuple[PricedStep, HistoryModel, Ints, Sparse, Ints]


@kernel
def rerank_request(
    request: PlainRequest,
    lookups: Held[tuple[Index, Index]],
    scales: Held[UserScales] | None,
    pacing: Held[tuple[PacerState, Sparse, Floats]] | None,
    greedy: Held[GreedyStep] | None,
    by_score: Held[PricedStep] | None,
    by_history: Held[HistoryStep] | None,
) -> tuple[int, int, int]:
    """Pick by one of the last three. Gives the list's length, the candidates' and the user's row.

    The length is −1 for a score that is not finite.
    """
    user_key, keys, scores, scratch, items, picks, positions = request
    size, user_keys, rows = len(keys), np.empty(1, np.int64), np.empty(1, np.uint32)
    given, offsets = np.empty(2, np.int64), np.empty(2, np.int64)
    user_keys[0], given[0], given[1] = user_key, 0, size
    kept, stood, relevance = np.empty(size, np.int64), np.empty(size, np.uint32), np.empty(size)
    ordinary = np.empty((1, 3), np.int64)
    lists = Lists(user_keys, offsets, kept, stood, relevance, ordinary, np.empty((1, 2)))
    outcome = list_kernels.tidy_lists(given, keys, scores, items[:0], lists)
    if outcome == UNSORTED:
        for at in range(size):
            items[at], relevance[at] = at, scores[at] if scores[at] > -np.inf else -np.inf
        list_kernels.sort_lists(given, relevance, items, stood)
        outcome = list_kernels.tidy_lists(given, keys, scores, items, lists)
    if outcome != DONE:
        return -1, 0, 0

    items, (catalogue, users) = items[: offsets[1]], lookups.value
    id_kernels.find_keys(kept[: len(items)], catalogue.slots, catalogue.keys, items)
    if scales is not None:
        known, by_user = scales.value
        id_kernels.find_keys(user_keys, known.slots, known.keys, rows)
        lists.scales[0, 0], lists.scales[0, 1] = by_user[rows[0], 0], by_user[rows[0], 1]
    id_kernels.find_keys(user_keys, users.slots, users.keys, rows)
    if pacing is not None:
        pacer, members, prices = pacing.value
        pacing_kernels.update_prices(pacer, members, items, prices)

    for place in range(len(positions)):
        picks[0, place] = -1
    if greedy is not None:
        penalty, weight, personal, tolerances, caps = greedy.value
        preferences = Preferences(weight, personal, tolerances, rows, relevance[:0])
        candidates = CandidateLists(offsets, items, relevance, ordinary)
        kernels.greedy(candidates, penalty, preferences, caps, scratch, picks)
    if by_score is not None:
        rules, prices = by_score.value
        valued = picking_kernels.value(lists, items, None, rules, len(positions))
        picking_kernels.choose(valued, rules, prices, scratch, picks)
    if by_history is not None:
        (rules, prices), model, sizes, tastes, counts = by_history.value
        histories = Histories(model, rows, sizes, tastes, counts, scratch)
        valued = picking_kernels.value(lists, items, histories, rules, len(positions))
        picking_kernels.choose(valued, rules, prices, scratch, picks)
    length = 0
    while length < len(positions) and picks[0, length] >= 0:
        positions[length] = stood[picks[0, length]]
        length += 1
    return length, len(items), rows[0]


@kernel
def held(value: Value) -> Held[Value]:
    """Unpack a bundle once."""
    return Held(value)
