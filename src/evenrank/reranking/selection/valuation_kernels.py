"""Compiled loops that value candidates for a price to act on."""

from typing import NamedTuple

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from evenrank.arrays import LANES, Flags, Floats, Ints, Sparse
from evenrank.compiled import filling_kernel, inlined, subroutine
from evenrank.reranking.selection.bundles import CandidateLists, row_entries
from evenrank.reranking.selection.constants import Constants
from evenrank.tables.candidates.cleaning_kernels import SHAPE_PLACE, Lists

_LOG_PLACES = np.log1p(np.arange(1_024) / 3)
_MOST_WARP = 100.0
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
    """For each list, the factor that its cost weight puts on its values."""


class Typical(NamedTuple):
    """The lists of a fit, as a yardstick. With a spread of 0, every list stands as it is."""

    spread: float = 0.0
    newcomer_weight: float = 1.0
    only_sure_pins: float = 0.0
    """1 where a score that merely towers over the rest is no pin, as among heavy tails."""


_TYPICAL, _CONSTANTS = len(Typical._fields), len(Constants._fields)
WEIGHT_LIMIT, TIE_BREAK, PSEUDO_COUNT = (
    _TYPICAL + Constants._fields.index(name)
    for name in ("weight_limit", "tie_break", "pseudo_count")
)
"""Places in `PricingRules.numbers`."""


class HistoryModel(NamedTuple):
    """What everyone's histories say of items and values."""

    mean_size: float
    mean_log_size: float
    item_lifts: Floats
    item_values: Sparse
    """In lanes."""
    value_shares: Floats
    """Each value's share of all histories; below 0 for one that is no taste."""
    taste_weight: float


class Histories(NamedTuple):
    """The model, and what `Profiles` say of the user of each list."""

    model: HistoryModel
    rows: Ints
    sizes: Ints
    tastes: Sparse
    counts: Ints
    scratch: Floats


@inlined
def _lanes(offsets: Ints, row: int) -> range:
    first, end = np.uint64(offsets[row]), np.uint64(offsets[np.uint64(row) + np.uint64(1)])
    return range(first, end, np.uint64(LANES))


@subroutine
def _ratio(had: float, offered: float, share: float, size: int, pseudo_count: float) -> float:
    expected = size * ((offered + share) / 2)
    return (had + pseudo_count) / (expected + pseudo_count) if share >= 0 else 1.0


@filling_kernel
def add_offers(lists: CandidateLists, sizes: Ints, offered: Floats, occurs: Ints) -> None:
    """Share each history's size out over its user's candidates by relevance, and count those."""
    for user in range(len(sizes)):
        total = 0.0
        for at in row_entries(lists.offsets, user):
            total += lists.relevance[at]
        per_relevance = sizes[user] / total if total else 0.0
        for at in row_entries(lists.offsets, user):
            offered[lists.items[at]] += per_relevance * lists.relevance[at]
            occurs[lists.items[at]] += 1


@subroutine
def _hash(user_key: int, item_key: int) -> float:
    """A stable number in [0, 1)."""
    mixed = np.uint64(user_key) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(item_key)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xCA5A826395121157)
    return float(np.int64(mixed >> np.uint64(11))) / 2.0**53


@subroutine
def _weight_and_warp(
    lists: Lists, user: int, typical: Typical, limit: float
) -> tuple[float, float]:
    """A list's cost weight, and the odds of its shape over those that it had at the fit."""
    if typical.spread == 0:
        return 1.0, 1.0
    spread, shape = lists.scales[user, 0], lists.scales[user, 1]
    first, end = lists.ordinary[user, 0], lists.ordinary[user, 1]
    weight = min(max(spread / typical.spread, 1 / limit), limit)
    now = lists.relevance[first + SHAPE_PLACE] if end - first > 2 * SHAPE_PLACE else 0.0
    warp = 1.0
    if 0 < now < 1 and shape > 0:
        warp = min(max(now / (1 - now) * (1 - shape) / shape, 1 / _MOST_WARP), _MOST_WARP)
    return weight if spread > 0 else typical.newcomer_weight if spread == NEWCOMER else 1.0, warp


@filling_kernel
def value_by_score(
    lists: Lists,
    items: Ints,
    numbers: Floats,
    may_enter: Flags,
    k: int,
    valued: ValuedCandidates,
) -> None:
    """Keep each user's first k + 1 and those that may enter; value = cost weight × relevance.

    A retrained recommender bends its scores, so r/(r + warp·(1 − r)) first bends them back.
    """
    typical, weight_limit = Typical(*to_fixed_tuple(numbers, _TYPICAL)), numbers[WEIGHT_LIMIT]
    out, sources, kept = valued.lists, valued.sources, np.uint64(0)
    out.offsets[0] = 0
    for user in range(len(lists.ordinary)):
        start, end = lists.offsets[user], lists.ordinary[user, 1]
        first = lists.ordinary[user, 2 if typical.only_sure_pins else 0]
        weight, warp = _weight_and_warp(lists, user, typical, weight_limit)
        valued.weights[user] = weight
        begin, surely_kept = kept, np.uint64(max(first, start + k))
        for at in range(np.uint64(start), np.uint64(lists.offsets[user + 1])):
            sources[kept] = at
            kept += np.uint64(may_enter[items[at]] | (at <= surely_kept))
        masks = np.int64(kept)
        while masks > begin and sources[masks - 1] >= end:
            masks -= 1
        out.ordinary[user, 0], out.ordinary[user, 1] = np.int64(begin) + first - start, masks
        out.offsets[user + 1] = kept
        for at in range(begin, kept):
            out.items[at] = items[sources[at]]
            relevance = out.relevance[at] = lists.relevance[sources[at]]
            if warp != 1:
                relevance /= relevance + warp * (1 - relevance)
            valued.values[at] = valued.by_score[at] = valued.by_history[at] = weight * relevance


@subroutine
def _parts(valued: ValuedCandidates, user: int, k: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Where a list's ordinary candidates start, where its top k end, and where they all end."""
    first, end = valued.lists.ordinary[user, 0], valued.lists.ordinary[user, 1]
    inside = min(max(valued.lists.offsets[user] + k, first), end)
    return np.uint64(first), np.uint64(inside), np.uint64(end)


@filling_kernel
def taste_lifts(
    items: Ints,
    ordinary: Ints,
    valued: ValuedCandidates,
    histories: Histories,
    pseudo_count: float,
    lifts: Floats,
) -> None:
    """For each valued candidate, Σ over its values of ln((had + 3) / (expected + 3)).

    `had` is the user's count of the value. `expected` is their history's size times the mean of
    the value's share among their candidates and in all histories.
    """
    model, rows, sizes, (taste_offsets, taste_values), taste_counts, scratch = histories
    (offsets, values), shares = model.item_values, model.value_shares
    size = len(shares)
    offered, had, ratios = scratch[:size], scratch[size:], scratch[2 * size :]
    for user in range(len(rows)):
        start, end, row = np.uint64(ordinary[user, 0]), np.uint64(ordinary[user, 1]), rows[user]
        for source in range(start, end):
            for at in _lanes(offsets, items[source]):
                for lane in range(LANES):
                    offered[values[at + np.uint64(lane)]] += 1
        for at in row_entries(taste_offsets, row):
            had[taste_values[at]] = taste_counts[at]
        # Where values are few, going through them all is quicker than through the items'.
        few = size < 4 * (end - start)
        for value in range(size if few else 0):
            ratios[value] = _ratio(
                had[value], offered[value] / (end - start), shares[value], sizes[row], pseudo_count
            )
        first, last = valued.lists.ordinary[user, 0], valued.lists.ordinary[user, 1]
        for kept in range(np.uint64(first), np.uint64(last)):
            item, product = valued.lists.items[kept], 1.0
            if not few:
                for at in row_entries(offsets, item):
                    its = values[at]
                    ratios[its] = _ratio(
                        had[its],
                        offered[its] / (end - start),
                        shares[its],
                        sizes[row],
                        pseudo_count,
                    )
            for at in _lanes(offsets, item):
                for lane in range(LANES):
                    product *= ratios[values[at + np.uint64(lane)]]
            lifts[kept] = np.log(min(max(product, 1e-300), 1e300))
        for at in row_entries(taste_offsets, row):
            had[taste_values[at]] = 0.0
        for value in range(size if few else 0):
            offered[value] = ratios[value] = 0.0
        for source in range(start, start if few else end):
            for at in row_entries(offsets, items[source]):
                offered[values[at]] = ratios[values[at]] = 0.0


@filling_kernel
def value_by_history(
    histories: Histories, numbers: Floats, lifts: Floats, k: int, valued: ValuedCandidates
) -> None:
    """Replace the values from scores, given each user's history size and the taste lifts.

    by_score = √weight·activity^¼·((rel + 0.1)·(1 + place/3)^−0.1)^power, and by_history is that
    times exp(power·(lift − the mean lift of the top k)). The value is by_history, kept on its own
    side of the cut between the top k and the rest.
    """
    constants = Constants(*to_fixed_tuple(numbers[_TYPICAL:], _CONSTANTS))
    by_score, by_history, model = valued.by_score, valued.by_history, histories.model
    for user in range(len(histories.rows)):
        first, inside, end = _parts(valued, user, k)
        if first == inside:
            continue
        per_weight = 1 / valued.weights[user]
        valued.weights[user] = np.sqrt(valued.weights[user])
        size, scale, power = histories.sizes[histories.rows[user]], valued.weights[user], 1.0
        if size > 0:
            scale *= ((size + 1) / (model.mean_size + 1)) ** constants.activity_scale
            # An active user likes much of any list, so a lower score costs them less.
            power = np.exp((model.mean_log_size - np.log1p(size)) * constants.activity_power)
        usual = 0.0
        for at in range(first, end):
            place = min(
                int(np.int64(valued.sources[at] - valued.sources[first])), len(_LOG_PLACES) - 1
            )
            log = np.log(by_score[at] * per_weight + constants.relevance_offset)
            by_score[at] = scale * np.exp(
                power * (log - constants.place_decay * _LOG_PLACES[place])
            )
            lifts[at] = model.item_lifts[valued.lists.items[at]] + model.taste_weight * lifts[at]
            usual += lifts[at] * (at < inside)
        usual /= inside - first
        cut = (by_score[inside - np.uint64(1)] + by_score[min(inside, end - np.uint64(1))]) / 2
        for at in range(first, end):
            lift = min(max(power * (lifts[at] - usual), -10.0), 5.0)
            value = by_history[at] = by_score[at] * np.exp(lift)
            guard = cut + constants.leak * (by_score[at] - cut)
            valued.values[at] = max(value, guard) if at < inside else min(value, guard)


@filling_kernel
def break_ties(lists: Lists, most: float, in_order: bool, k: int, valued: ValuedCandidates) -> None:
    """Raise the top k and lower the rest, so that no list changes without a price.

    Where values decide the order too, `in_order` hands those of the top k out in falling order.
    """
    values = valued.values
    for user in range(len(lists.user_keys)):
        first, inside, end = _parts(valued, user, k)
        for at in range(first, end):
            noise = _hash(lists.user_keys[user], lists.item_keys[valued.sources[at]])
            values[at] += most * valued.by_score[first] * (1 if at < inside else -1) * noise
        for at in range(np.int64(first) + 1, np.int64(inside) if in_order else 0):
            while at > first and values[at - 1] < values[at]:
                values[at - 1], values[at] = values[at], values[at - 1]
                at -= 1
