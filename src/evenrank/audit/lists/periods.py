"""A log cut into calendar periods, and each protected value's exposure in each."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints, ratio
from evenrank.audit.lists.baselines import Baseline
from evenrank.audit.lists.item_groups import ItemGroups
from evenrank.audit.lists.log import Log
from evenrank.audit.lists.shares import Shown, by_period
from evenrank.audit.pooling import FEWEST_PEOPLE
from evenrank.options import Option
from evenrank.tables.keys.numbering import group_rows, number, number_sorted
from evenrank.tables.limits import check_limit

_HOUR = 3_600
# Each period's spelling in Polars, and the most hours of log that it is the default for.
PERIODS = {
    "hour": ("1h", 36),
    "day": ("1d", 45 * 24),
    "week": ("1w", 280 * 24),
    "month": ("1mo", 1_830 * 24),
    "year": ("1y", np.inf),
}
_MOST_PERIODS = 1_000
_LEAST_TRAFFIC = 0.1


class Periods(NamedTuple):
    """The period of each list. One that has too little traffic is part of the one before."""

    name: str
    of_list: Ints
    table: pl.DataFrame
    """Each period's `start` and `end` in UTC, and its `slots`."""


def cut_into_periods(log: Log, name: str | None) -> Periods | None:
    """None where the log has no times, or too little traffic for two periods."""
    if log.times is None:
        return None
    hours = number_sorted(np.floor(log.times / _HOUR).astype(np.int64))
    lengths = np.diff(log.read.shown.offsets)
    traffic = np.bincount(hours.codes, lengths)
    if name is None:
        # A few stray times must not stretch the periods.
        ends = hours.keys[np.searchsorted(traffic.cumsum() / traffic.sum(), [0.01, 0.99])]
        span = np.ptp(ends) if (hours.keys % 24).any() else max(np.ptp(ends), 48)  # Dates alone.
        name = next(name for name, (_, most) in PERIODS.items() if span < most)
    every = PERIODS[name][0]
    starts = pl.from_epoch(pl.Series(hours.keys * _HOUR)).dt.truncate(every)
    of_hour = starts.rle_id().to_numpy()
    starts = starts.unique(maintain_order=True)
    check_limit("Periods", len(starts), _MOST_PERIODS, "Choose a longer {}.", Option("period"))
    of_list = of_hour[hours.codes]
    slots = np.bincount(of_hour, traffic)
    opens = _opens_a_period(log, of_list, slots)
    if opens.sum() < 2:
        return None
    merged = np.maximum(opens.cumsum() - 1, 0).astype(np.uint32)
    columns = {
        "start": starts.filter(opens),
        "end": starts.dt.offset_by(every).filter(np.append(np.diff(merged) > 0, True)),
        "slots": np.bincount(merged, slots).astype(np.int64),
    }
    return Periods(name, merged[of_list], pl.DataFrame(columns))


def _opens_a_period(log: Log, of_list: Ints, slots: Floats) -> Flags:
    """Going back in time, join calendar periods until they have enough traffic and users.

    A few people must not be described, and the first minutes of a day must not fail a check.
    """
    count = len(slots)
    least_traffic = _LEAST_TRAFFIC * np.median(slots)
    visits = _visits(log, of_list, count)
    offsets, order = group_rows((visits % count).astype(np.uint32), count)
    opens = np.zeros(count, bool)
    traffic = 0.0
    people = set[int]()
    for period in reversed(range(count)):
        some = order[offsets[period] : offsets[period + 1]][:FEWEST_PEOPLE]
        traffic += slots[period]
        people.update(visits[some] // count)
        if traffic >= least_traffic and (log.unit != "user" or len(people) >= FEWEST_PEOPLE):
            opens[period] = True
            traffic = 0.0
            people.clear()
    return opens


def _visits(log: Log, of_list: Ints, count: int) -> Ints:
    """Each distinct pair of a unit and a period, as unit × count + period."""
    return number(log.units.codes.astype(np.int64) * count + of_list).keys


def units_by_period(log: Log, of_list: Ints, count: int) -> Ints:
    """How many of the log's units have a list in each period."""
    return np.bincount(_visits(log, of_list, count) % count, minlength=count)


def period_table(
    periods: Periods, groups: ItemGroups, shown: Shown, baseline: Baseline
) -> pl.DataFrame:
    """A row for each protected value in each period."""
    breakdown = partial(by_period, len(periods.table))
    expected = np.broadcast_to(baseline.shares(breakdown), (groups.count, len(periods.table)))
    columns = {"baseline": expected}
    for name, sample in shown.samples.items():
        columns[name] = breakdown(sample, groups)
        columns[f"{name}_ratio"] = ratio(columns[name], expected)
    names = groups.names[groups.single].drop("kind")
    rows = names.join(periods.table, how="cross", maintain_order="left_right")
    return rows.with_columns(
        pl.Series(name, values[groups.single].ravel(), nan_to_null=True)
        for name, values in columns.items()
    )
