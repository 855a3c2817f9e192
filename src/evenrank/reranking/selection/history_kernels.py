"""Compiled loops that sharpen candidates' values with what users have had."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import ROW_STEP, Floats, Ints, Sparse
from evenrank.compiled import subroutine
from evenrank.reranking.selection.bundles import entries, row_entries, row_steps
from evenrank.reranking.selection.constants import Constants
from evenrank.reranking.selection.valuation_kernels import ValuedCandidates, cut_of
from evenrank.tables.candidates.cleaning_kernels import Lists

_LOG_PLACES = np.log1p(np.arange(1_024) / 3)


class HistoryModel(NamedTuple):
    """What everyone's histories say of items and values."""

    mean_size: float
    mean_log_size: float
    item_lifts: Floats
    item_values: Sparse
    """In padded rows."""
    value_shares: Floats
    """Each value's share of all histories; below 0 for one that is no taste."""
    taste_weight: float


class Tastes(NamedTuple):
    """The size of each user's history, and how often it has each value."""

    sizes: Ints
    offsets: Ints
    values: Ints
    counts: Ints


@subroutine
def taste_lifts(
    lists: Lists,
    items: Ints,
    profile_rows: Ints,
    tastes: Tastes,
    model: HistoryModel,
    constants: Constants,
    zeros: Floats,
    valued: ValuedCandidates,
) -> Floats:
    """For each valued candidate, Σ over its values of ln((had + 3) / (expected + 3)).

    `had` is the user's count of the value. `expected` is their history's size times the mean of
    the value's share among their candidates and in all histories.
    """
    offsets, values = model.item_values
    shares = model.value_shares
    offered = zeros[: len(shares)]
    had = zeros[len(shares) :]
    ratios = zeros[2 * len(shares) :]
    pseudo_count = constants.pseudo_count
    lifts = np.empty(len(items))
    # Where values are few, going through them all is quicker than noting which a list has.
    few = len(shares) < 4 * len(items) / max(len(profile_rows), 1)
    present = np.empty(len(shares) + 1, np.uint32)
    for value in range(len(shares) if few else 0):
        present[value] = value
    for user in range(len(profile_rows)):
        row = profile_rows[user]
        start, end = lists.movable[user].start, lists.movable[user].end
        found = np.uint64(len(shares) if few else 0)
        for source in entries(start, end):
            for step in row_steps(offsets, items[source]):
                for at in entries(0, ROW_STEP):
                    value = values[step + at]
                    if not few:
                        present[found] = value
                        found += np.uint64(offered[value] == 0)
                    offered[value] += 1
        for at in row_entries(tastes.offsets, row):
            had[tastes.values[at]] = tastes.counts[at]
        for at in range(found):
            value = present[at]
            expected = tastes.sizes[row] * ((offered[value] / (end - start) + shares[value]) / 2)
            ratio = (had[value] + pseudo_count) / (expected + pseudo_count)
            ratios[value] = ratio if shares[value] >= 0 else 1.0
        for kept in entries(valued.lists.movable[user].start, valued.lists.movable[user].end):
            product = 1.0
            for step in row_steps(offsets, valued.lists.items[kept]):
                for at in entries(0, ROW_STEP):
                    product *= ratios[values[step + at]]
            lifts[kept] = np.log(min(max(product, 1e-300), 1e300))
        for at in row_entries(tastes.offsets, row):
            had[tastes.values[at]] = 0.0
        for at in range(found):
            offered[present[at]] = ratios[present[at]] = 0.0
    return lifts


@subroutine
def value_by_history(
    profile_rows: Ints,
    sizes: Ints,
    model: HistoryModel,
    constants: Constants,
    lifts: Floats,
    k: int,
    valued: ValuedCandidates,
) -> None:
    """Replace the values from scores, given each user's history size and the taste lifts.

    by_score = weight·activity^−0.15·((rel + 0.1)·(1 + place/3)^−0.1)^power, and by_history is that
    times exp(power·(lift − the mean lift of the top k)). The value is by_history, kept on its own
    side of the cut between the top k and the rest.
    """
    by_score = valued.by_score
    for user in range(len(profile_rows)):
        start, end = valued.lists.movable[user].start, valued.lists.movable[user].end
        cut = cut_of(valued.lists, user, k)
        if start == cut:
            continue
        per_weight = 1 / valued.weights[user]
        scale = valued.weights[user]
        power = 1.0
        size = sizes[profile_rows[user]]
        if size > 0:
            # Of a few items that a user would like, each is a large part: their list is dear.
            scale *= ((size + 1) / (model.mean_size + 1)) ** constants.activity_scale
            # An active user likes much of any list, so a lower score costs them less.
            power = np.exp((model.mean_log_size - np.log1p(size)) * constants.activity_power)
        usual_lift = 0.0
        for at in entries(start, end):
            place = int(np.int64(valued.sources[at] - valued.sources[start]))
            decay = constants.place_decay * _LOG_PLACES[min(place, len(_LOG_PLACES) - 1)]
            log_relevance = np.log(by_score[at] * per_weight + constants.relevance_offset)
            by_score[at] = scale * np.exp(power * (log_relevance - decay))
            lifts[at] = model.item_lifts[valued.lists.items[at]] + model.taste_weight * lifts[at]
            usual_lift += lifts[at] * (at < cut)
        usual_lift /= cut - start
        at_cut = (by_score[cut - 1] + by_score[min(cut, end - 1)]) / 2
        for at in entries(start, end):
            lift = min(max(power * (lifts[at] - usual_lift), -10.0), 5.0)
            value = valued.by_history[at] = by_score[at] * np.exp(lift)
            guard = at_cut + constants.leak * (by_score[at] - at_cut)
            valued.values[at] = max(value, guard) if at < cut else min(value, guard)
