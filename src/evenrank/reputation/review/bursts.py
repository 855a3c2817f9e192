"""Bursts: a few weeks in which an item got extra ratings, piled at one end of the scale.

A bombing adds ratings to the usual ones and then stops. A change of opinion replaces them, and
lasts. So a burst must stand out in both number and mix, from what came before and what came after.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, offsets_of
from evenrank.compiled import kernel
from evenrank.reputation.methods.base import BINS, Dimensions, ShardedRatings
from evenrank.reputation.rating_shard import RatingShard
from evenrank.reputation.review.burst_kernels import History, SiteTraffic, scan
from evenrank.reputation.review.tally import Tally, cell_type
from evenrank.shards import LocalShards, user_ranges
from evenrank.tables.ratings.checked import DAYS, FEWEST_FOR_A_BURST

LONGEST = 60
"""The most days from the first period of a burst to its last."""
_MOST_PERIODS = 256  # Bounds what an item can add to a tally.
_CELLS_AT_ONCE = 1 << 18


class Bursts(NamedTuple):
    """Bursts by item and then by time. Those of one item do not overlap."""

    offsets: Ints
    start: Ints
    end: Ints
    """Days since 1970; the end is not part of a burst."""
    first_bin: Ints
    end_bin: Ints
    """The pile: the bins whose ratings count for less."""
    kept: Floats
    """What each of those counts for."""
    expected: Floats
    """The most ratings, in any bin, that the item would have had then."""
    evidence: Floats

    @classmethod
    def of(cls, items: int, rows: Floats) -> "Bursts":
        """Bursts from rows that hold the item and the other fields."""
        item, *fields = rows[np.lexsort((rows[:, 1], rows[:, 0]))].T
        offsets = offsets_of(np.bincount(item.astype(np.intp), minlength=items))
        whole = (each.astype(np.int64) for each in fields[:4])
        return cls(offsets, *whole, *(each.copy() for each in fields[4:]))

    def holding(self, shard: RatingShard) -> tuple[Ints, Ints]:
        """The shard's ratings that fall in a burst of their item, and that burst."""
        if not (len(self.start) and len(shard.days)):
            return np.zeros(0, np.intp), np.zeros(0, np.intp)
        has_bursts = np.diff(self.offsets) > 0
        rows = np.flatnonzero(has_bursts[shard.items])
        item_days = np.repeat(np.arange(len(has_bursts)) * DAYS, np.diff(self.offsets))
        moments = shard.items[rows].astype(np.int64) * DAYS + shard.days[rows]
        latest = np.searchsorted(item_days + self.start, moments, side="right") - 1
        inside = (latest >= 0) & (moments < (item_days + self.end)[latest])
        return rows[inside], latest[inside]

    def kept_of(self, burst: Ints, bins: Ints) -> Floats:
        """What ratings in these bursts and bins count for."""
        piled = (self.first_bin[burst] <= bins) & (bins < self.end_bin[burst])
        return np.where(piled, self.kept[burst], 1.0)

    def discounts(self, shard: RatingShard, bins: Ints) -> Floats:
        """What each of the shard's ratings counts for; empty where all count in full."""
        rows, burst = self.holding(shard)
        kept = np.ones(len(bins) if len(rows) else 0)
        kept[rows] = self.kept_of(burst, bins[rows])
        return kept


def ratings_by_day(shard: RatingShard) -> Floats:
    """One shard's traffic; day 0 holds the ratings with no date."""
    traffic = np.zeros(DAYS)
    _count_days(shard.days, shard.trust, traffic)
    return traffic


def find_bursts(
    sharded: ShardedRatings, counts: Floats, traffic: Floats, longest: int = LONGEST
) -> Bursts:
    """Find every burst in one pass, given the number of ratings by item and by day."""
    dimensions, days = sharded.dimensions, np.flatnonzero(traffic[1:]) + 1
    judged = counts >= FEWEST_FOR_A_BURST
    if len(days) < 2 or not judged.any():
        return Bursts.of(dimensions.items, np.zeros((0, len(Bursts._fields))))
    length = 1
    while len(starts := np.unique(days // length) * length) > _MOST_PERIODS:
        length *= 2
    period_of_day = (np.searchsorted(starts, np.arange(DAYS), side="right") - 1).astype(np.int16)
    period_of_day[0] = -1
    width = len(starts) * BINS
    tally, by_bin = sharded.shards.total(partial(_tally, dimensions, judged, period_of_day, width))
    by_period = np.bincount(period_of_day[days], traffic[days]) + 1
    before, below = (np.append(0, np.cumsum(each)) for each in (by_period, by_bin))
    site = SiteTraffic(
        np.maximum(starts, 1), length, before, below / below[-1], max(longest, length)
    )
    most_cells = offsets_of(np.minimum(counts * judged, width).astype(np.int64))
    ranges: LocalShards[tuple[int, int]] = LocalShards(user_ranges(most_cells, _CELLS_AT_ONCE))
    found = ranges.then(partial(_scan, tally, site, width))
    return Bursts.of(dimensions.items, np.concatenate(list(found)))


def _tally(
    dimensions: Dimensions, judged: Ints, period_of_day: Ints, width: int, shard: RatingShard
) -> tuple[Tally, Floats]:
    """Ratings by item, period and bin, and by bin alone."""
    cells = np.empty(len(shard.days), cell_type((dimensions.items + 1) * width))
    trust, by_bin, bins = np.empty(len(shard.trust)), np.zeros(BINS), dimensions.bins(shard.values)
    count = _list_cells(shard, bins, judged, period_of_day, width, (cells, trust, by_bin))
    return Tally.of(cells[:count], trust[:count]), by_bin


def _scan(tally: Tally, site: SiteTraffic, width: int, items: tuple[int, int]) -> Floats:
    """Some items' bursts, as rows for `Bursts.of`."""
    cells, sums = tally.between(items[0] * width, items[1] * width)
    found = np.empty((len(cells), len(Bursts._fields)))  # Untouched pages cost nothing.
    return found[: scan(cells, sums, site, History.empty(len(site.starts)), found)].copy()


@kernel
def _count_days(days: Ints, trust: Floats, traffic: Floats) -> None:
    for at in range(len(days)):
        traffic[days[at]] += trust[at] if len(trust) else 1.0


@kernel
def _list_cells(
    shard: RatingShard,
    bins: Ints,
    judged: Ints,
    period_of_day: Ints,
    width: int,
    listed: tuple[Ints, Floats, Floats],
) -> int:
    """List the cell and the trust of each rating that has a date, some trust and a judged item."""
    items, days, trust, count = shard.items, shard.days, shard.trust, 0
    cells, weights, by_bin = listed
    for at in range(len(days)):
        period = period_of_day[days[at]]
        cells[count] = items[at] * width + period * BINS + bins[at]
        wanted = judged[items[at]] & (period >= 0)
        if len(trust):
            weights[count] = trust[at]
            wanted &= trust[at] > 0
        by_bin[bins[at]] += wanted * (trust[at] if len(trust) else 1.0)
        count += wanted
    return count
