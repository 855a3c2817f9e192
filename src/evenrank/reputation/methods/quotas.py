"""Quotas: no kind of account may fill one bin of an item far beyond its share of the others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, ratio
from evenrank.compiled import filling_kernel, inlined, kernel
from evenrank.reputation.methods.base import BINS
from evenrank.reputation.methods.rater_kinds import KINDS, JudgedRaters
from evenrank.reputation.rating_shard import RatingShard

_CELLS = KINDS * BINS
_FEWEST_RATINGS = 5.0
_ROUNDS = 8
_MOST_OVER_SITE = 5.0  # A kind's share of an item, over its share of the site.
_MOST_LEANING = 5.0
_SLACK = 1.3
_MOST_DISCOUNTED = 10.0  # Times the weight that an item keeps.


class Judged(NamedTuple):
    """A shard, with all that is known of its ratings before the quotas."""

    shard: RatingShard
    raters: JudgedRaters
    bins: Ints
    in_bursts: Floats
    """What bursts leave of each rating; empty where they leave everything."""


class Quotas(NamedTuple):
    """The cells that are over their quota, by item. A cell is a kind × `BINS` + a bin."""

    over: Ints
    """For each item, a bit for each such cell."""
    places: Ints
    kept: Floats
    """What those cells keep, in the row that `places` gives for the item."""
    restored: Floats
    """The part of its ratings' discounts that each item gets back, for want of other ratings."""


@dataclass
class KindTally:
    """Weight by [row, cell], and by item before and after raters are weighed."""

    by_cell: Floats
    by_item: Floats

    def __add__(self, other: "KindTally") -> "KindTally":
        # In place, since a large catalogue's tally costs more to allocate than to add.
        self.by_cell += other.by_cell
        self.by_item += other.by_item
        return self


class _Site(NamedTuple):
    """The weight of all items' ratings."""

    by_cell: Floats
    by_kind: Floats
    by_bin: Floats
    total: float


def tally_rows(weights: Floats) -> Ints:
    """Each item's row in a tally. Those with too little weight for a quota share row 0."""
    enough = weights >= _FEWEST_RATINGS
    return (np.cumsum(enough) * enough).astype(np.uint32)


def tally_kinds(rows: Ints, judged: Judged) -> KindTally:
    """One shard's weights."""
    by_cell, by_item = np.zeros((int(rows.max()) + 1, _CELLS)), np.zeros((len(rows), 2))
    _add_up(judged, rows, by_cell, by_item)
    return KindTally(by_cell, by_item)


def fit_quotas(rows: Ints, tally: KindTally) -> Quotas:
    """Hold every item to its quotas, given all the shards' `tally_kinds`, which this uses up."""
    by_cell, (given, totals) = tally.by_cell, tally.by_item.T.copy()
    cells = by_cell.sum(axis=0).reshape(KINDS, BINS)
    site = _Site(cells.ravel(), cells.sum(axis=1), cells.sum(axis=0), cells.sum())
    over = np.zeros(len(rows), np.int64)
    _trim(rows, by_cell, site, over, totals)
    trimmed = np.flatnonzero(over)
    places = np.zeros(len(rows), np.uint32)
    places[trimmed] = np.arange(len(trimmed))
    allowed = np.minimum(ratio(_MOST_DISCOUNTED * totals, np.maximum(given - totals, 0), 1.0), 1)
    return Quotas(over, places, by_cell[rows[trimmed]], 1 - allowed)


@filling_kernel
def _add_up(judged: Judged, rows: Ints, by_cell: Floats, by_item: Floats) -> None:
    shard, raters, bins, in_bursts = judged
    offsets, items, trust = shard.offsets, shard.items, shard.trust
    for user in range(len(raters.kinds)):
        first_cell, rater_weight = raters.kinds[user] * BINS, raters.weights[user]
        for at in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
            weight = (trust[at] if len(trust) else 1.0) * (in_bursts[at] if len(in_bursts) else 1.0)
            by_item[items[at], 0] += weight
            by_item[items[at], 1] += weight * rater_weight
            by_cell[rows[items[at]], np.uint64(first_cell + bins[at])] += weight * rater_weight


@kernel
def _trim(rows: Ints, by_cell: Floats, site: _Site, over: Ints, totals: Floats) -> None:
    """Cut cells to their quotas, and leave the part that each of those keeps in `by_cell`.

    A cell of weight c whose kind would give it E has the quota q = 1.3E + 2√E + 1. Above that it
    keeps E + (q − E)·q/c: the further over, the nearer to E.
    """
    cells, kept, leanings = np.empty(_CELLS + 1, np.uint8), np.empty(_CELLS + 1), np.empty(_CELLS)
    by_kind, by_bin = np.empty(KINDS), np.empty(BINS)
    for item in range(len(rows)):
        row, size = rows[item], 0
        if not row or totals[item] < _FEWEST_RATINGS:
            continue
        for cell in range(_CELLS):
            cells[size], kept[size] = cell, by_cell[row, cell]
            size += kept[size] > 0
        for done in range(_ROUNDS + 1):
            total = 0.0
            for kind in range(KINDS):
                by_kind[kind] = by_bin[kind % BINS] = 0.0
            for at in range(size):
                by_kind[cells[at] // BINS] += kept[at]
                by_bin[cells[at] % BINS] += kept[at]
                total += kept[at]
            totals[item] = total
            if done == _ROUNDS or (done and not over[item]):
                break
            for at in range(size):
                kind, its_bin, given = cells[at] // BINS, cells[at] % BINS, by_cell[row, cells[at]]
                if given <= 1:  # No quota is less.
                    continue
                if not done:
                    leanings[at] = _leaning(
                        site.by_cell[cells[at]] - given,
                        site.by_kind[kind] - by_kind[kind],
                        site.by_bin[its_bin] - by_bin[its_bin],
                        site.total - total,
                    )
                least = site.by_kind[kind] / site.total
                share = (by_kind[kind] - kept[at]) / (total - by_bin[its_bin] + 5)
                share = min(max(share, least), _MOST_OVER_SITE * least)
                leant = share * leanings[at]
                expected = leant / (1 - share + leant) * by_bin[its_bin]
                quota = _SLACK * expected + 2 * np.sqrt(expected) + 1
                kept[at] = given
                if given > quota:
                    kept[at] = expected + (quota - expected) * quota / given
                    over[item] |= 1 << cells[at]
        for at in range(size if over[item] else 0):
            by_cell[row, cells[at]] = kept[at] / by_cell[row, cells[at]]


@inlined
def _leaning(cell: float, kind: float, its_bin: float, total: float) -> float:
    """A kind's odds in a bin over its odds in the other bins, on the rest of the site.

    One-time reviewers give the ends of the scale more often everywhere, which is no pile-up.
    """
    leaning = cell / (its_bin - cell + 5) * (total - its_bin - kind + cell + 5) / (kind - cell + 5)
    return min(max(leaning, 1.0), _MOST_LEANING)


@filling_kernel
def discount(
    judged: Judged, quotas: Quotas, origin: float, kept: Floats, lost: Floats, totals: Floats
) -> None:
    """What each rating keeps of its trust, and each rater's total weight.

    `lost` gets the fields of `Loss`, by item, for bursts, raters' weights and quotas in turn.
    """
    shard, raters, bins, in_bursts = judged
    offsets, items, trust, decay = shard.offsets, shard.items, shard.trust, shard.decay
    values, over, restored = shard.values, quotas.over, quotas.restored
    for user in range(len(totals)):
        first_cell, rater_weight, total = raters.kinds[user] * BINS, raters.weights[user], 0.0
        for at in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
            item, cell, in_quota = items[at], first_cell + bins[at], 1.0
            if over[item] >> cell & 1:
                in_quota = quotas.kept[quotas.places[item], cell]
            in_burst = in_bursts[at] if len(in_bursts) else 1.0
            trusted, recent = trust[at] if len(trust) else 1.0, decay[at] if len(decay) else 1.0
            left = 1.0
            if in_burst * rater_weight * in_quota < 1:
                stages = (
                    in_burst,
                    in_burst * _restore(rater_weight, restored[item]),
                    in_burst * _restore(rater_weight * in_quota, restored[item]),
                )
                for stage in range(len(stages)):
                    loss, left = (left - stages[stage]) * trusted, stages[stage]
                    if loss > 0:
                        lost[item, stage, 0] += 1
                        lost[item, stage, 1] += loss
                        lost[item, stage, 2] += loss * recent
                        lost[item, stage, 3] += loss * recent * (values[at] - origin)
            kept[at] = left
            total += left * trusted * recent
        totals[user] = total


@inlined
def _restore(weight: float, part: float) -> float:
    return weight + part * (1 - weight)
