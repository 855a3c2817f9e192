"""Bursts: a few weeks in which an item's ratings differ from its others by far more than chance.

A bombing and a real defect look alike here, so a burst changes no score unless it is held.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints, offsets_of, sums_by
from evenrank.compiled import kernel, subroutine
from evenrank.errors import InputError
from evenrank.reputation.rating_shard import Dimensions, RatingShard, ShardedRatings
from evenrank.reputation.spread import estimate_spread
from evenrank.reputation.sums import ItemSums, weighted_sums
from evenrank.tables.columns import END, ITEM, RATING, START, TIMESTAMP, naming
from evenrank.tables.ratings.arranged import DAYS
from evenrank.tables.ratings.decision_tables import HIGH, LOW
from evenrank.tables.ratings.decisions import covered

LONGEST = 30
"""The most days in a burst."""
LEAST_MOVE = 0.005
"""What moves an item by less than this part of the scale is not worth a review."""
SELECTOR = {ITEM: pl.Int64, START: pl.Int64, END: pl.Int64, LOW: pl.Float64, HIGH: pl.Float64}
"""A selector of a shard's ratings has an item's position, and days since 1970."""
_FEWEST_RATINGS = 10
_STANDARD_ERRORS = 5.0
_BORROWED_RATINGS = 50  # An item's own variance leans on everyone's by this many ratings.


class _Rule(NamedTuple):
    """What a stretch of days is judged by, with ratings measured from the bottom of the scale."""

    longest: int
    least_move: float
    noise: float
    site_mean: float
    prior_ratings: float


@dataclass(frozen=True)
class _DailySums:
    """Count, sum and sum of squares for the items' days that have ratings. Shards' sums add up."""

    cells: Ints
    """Item × `DAYS` + day, rising."""
    sums: Floats

    @classmethod
    def of(cls, cells: Ints, sums: Floats) -> "_DailySums":
        distinct, places = np.unique(cells, return_inverse=True)
        return cls(distinct, np.stack([sums_by(places, each, len(distinct)) for each in sums]))

    def __add__(self, other: "_DailySums") -> "_DailySums":
        return self.of(np.append(self.cells, other.cells), np.hstack([self.sums, other.sums]))


def find_bursts(sharded: ShardedRatings, longest: int = LONGEST) -> pl.DataFrame | None:
    """A selector for each burst, and its item's `usual_mean`; None where no rating has a date."""
    dimensions = sharded.dimensions
    sums, dated = sharded.shards.total(partial(_survey, dimensions))
    if not dated:
        return None
    daily = sharded.shards.total(partial(_daily_sums, dimensions, sums.weight >= _FEWEST_RATINGS))
    items, days = np.divmod(daily.cells, DAYS)
    ends = np.zeros(len(days), np.int64)
    usual = np.zeros(len(days))
    if len(days):
        spread = estimate_spread(sums, dimensions.span)
        rule = _Rule(
            longest=int(longest),
            least_move=LEAST_MOVE * dimensions.span,
            noise=spread.noise,
            site_mean=spread.prior.mean,
            prior_ratings=spread.prior.worth,
        )
        _scan(offsets_of(np.bincount(items)), days, daily.sums, rule, ends, usual)
    first = np.flatnonzero(ends)
    columns = {
        ITEM: items[first],
        START: days[first],
        END: ends[first],
        "usual_mean": dimensions.bottom + usual[first],
    }
    found = pl.DataFrame(columns, nan_to_null=True)
    return pl.concat([pl.DataFrame(schema=SELECTOR), found], how="diagonal")


def holding(sharded: ShardedRatings, bursts: pl.DataFrame | None) -> ShardedRatings:
    """The ratings with those in bursts held for review, unless they are accepted."""
    if bursts is None:
        raise InputError(
            "Bursts cannot be held, since no rating has a date.",
            "Name the column of dates with {}.",
            naming(TIMESTAMP),
        )
    return sharded._replace(
        shards=sharded.shards.then(partial(_hold, bursts)).cached(), holding=True
    )


def selected(shard: RatingShard, selectors: pl.DataFrame) -> tuple[Ints, Ints]:
    """The shard's ratings that a selector covers, and that selector; a rating may have several."""
    rows = np.flatnonzero(np.isin(shard.items, selectors[ITEM].to_numpy(), kind="table"))
    columns = {
        ITEM: shard.items[rows].astype(np.int64),
        RATING: shard.values[rows].astype(np.float64),
        TIMESTAMP: shard.days_of(rows),
    }
    pairs = covered(pl.DataFrame(columns), selectors.select(list(SELECTOR)), ITEM)
    return rows[pairs["row"].to_numpy()], pairs["selector"].to_numpy()


def _hold(bursts: pl.DataFrame, shard: RatingShard) -> RatingShard:
    rows, _ = selected(shard, bursts)
    released = np.ones(len(shard.items))
    released[rows] = shard.accepted[rows] if len(shard.accepted) else 0
    return shard._replace(released=released)


def _open_to_review(shard: RatingShard) -> Flags:
    """A rating that is accepted, or has no trust, can neither be in a burst nor judge one."""
    flags = shard.trust > 0 if len(shard.trust) else np.ones(len(shard.items), bool)
    return flags & ~shard.accepted if len(shard.accepted) else flags


def _survey(dimensions: Dimensions, shard: RatingShard) -> tuple[ItemSums, int]:
    counted = _open_to_review(shard).astype(np.float64)
    sums, _ = weighted_sums(dimensions, shard, np.ones(len(shard.groups)), counted)
    return sums, int(np.count_nonzero(shard.days))


def _daily_sums(dimensions: Dimensions, judged: Flags, shard: RatingShard) -> _DailySums:
    rows = np.flatnonzero(judged[shard.items] & _open_to_review(shard))
    x = shard.values[rows].astype(np.float64) - dimensions.bottom
    cells = shard.items[rows].astype(np.int64) * DAYS + shard.days_of(rows)
    return _DailySums.of(cells, np.stack([np.ones(len(x)), x, x * x]))


@kernel
def _scan(offsets: Ints, days: Ints, sums: Floats, rule: _Rule, ends: Ints, usual: Floats) -> None:
    """Take each item's strongest burst, remove its ratings from `sums`, and look again.

    At a burst's first day, `ends` gets the day after its last, and `usual` the mean of the
    item's ratings that are in no burst.
    """
    for item in range(len(offsets) - 1):
        start = offsets[item]
        stop = offsets[item + 1]
        while True:
            count = total = square = 0.0
            for at in range(start, stop):
                count += sums[0, at]
                total += sums[1, at]
                square += sums[2, at]
            first, last = _strongest(days, sums, start, stop, (count, total, square), rule)
            if first < 0:
                break
            ends[first] = days[last] + 1
            for at in range(first, last + 1):
                sums[0, at] = sums[1, at] = sums[2, at] = 0.0
        for at in range(start, stop):
            usual[at] = total / count


@subroutine
def _strongest(
    days: Ints, sums: Floats, start: int, stop: int, item: tuple[float, float, float], rule: _Rule
) -> tuple[int, int]:
    """The first and last entry of the stretch with the largest z, if it is a burst; else -1.

    z = (its mean − the Bayesian average of the rest) / (σ·√(1/n + 1/(the rest + m))).
    """
    item_count, item_total, item_square = item
    if item_count < _FEWEST_RATINGS:
        return -1, -1
    scatter = item_square - item_total**2 / item_count
    variance = (scatter + _BORROWED_RATINGS * rule.noise) / (item_count + _BORROWED_RATINGS)
    all_count = item_count + rule.prior_ratings
    all_total = item_total + rule.prior_ratings * rule.site_mean
    best = -1, -1
    to_beat = _STANDARD_ERRORS**2 * variance
    for first in range(start + (days[start] == 0), stop):
        count = total = 0.0
        for last in range(first, stop):
            if days[last] - days[first] >= rule.longest or not sums[0, last]:
                break
            count += sums[0, last]
            total += sums[1, last]
            if count < _FEWEST_RATINGS:
                continue
            gap = total / count - (all_total - total) / (all_count - count)
            strength = gap**2 * count * (all_count - count) / all_count
            # The margin keeps rounding from choosing between equal stretches.
            if strength > to_beat * (1 + 1e-9) and abs(gap) * count >= rule.least_move * all_count:
                best = first, last
                to_beat = strength
    return best
