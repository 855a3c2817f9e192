"""Periods of items whose ratings are left out."""

import numpy as np
import polars as pl

from evenrank.arrays import Flags
from evenrank.tables.columns import (
    END,
    ITEM,
    PERIODS,
    START,
    TIMESTAMP,
)
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading
from evenrank.tables.table import Table, TableLike
from evenrank.tables.times import complete_seconds, seconds


def rated_periods(table: Table, periods: pl.DataFrame | None) -> Flags:
    """Which excluded periods are of an item that this table rates."""
    if periods is None:
        return np.zeros(0, bool)
    return np.isin(periods["key"], column_keys(table.frame[ITEM].unique()))


def read_periods(source: TableLike | None, reading: Reading) -> pl.DataFrame | None:
    """Item-periods as `key`, `start` and `end` in seconds; the end is not part of a period."""
    if source is None:
        return None
    table = load(source, PERIODS, reading)
    start, end = complete_seconds(table, START), complete_seconds(table, END)
    if len(backwards := np.flatnonzero(end <= start)):
        raise table.error(int(backwards[0]), "a period must end after it starts.")
    return pl.DataFrame({"key": column_keys(table.frame[ITEM]), START: start, END: end})


def in_periods(table: Table, periods: pl.DataFrame) -> Flags:
    """Which ratings fall in a period of their item."""
    times = pl.Series(seconds(table, TIMESTAMP), nan_to_null=True)
    rated = pl.DataFrame({"key": column_keys(table.frame[ITEM]), "time": times})
    inside = pl.col("time").is_between(START, END, closed="left")
    rows = rated.lazy().with_row_index().join(periods.lazy(), on="key").filter(inside)
    flags = np.zeros(len(rated), bool)
    flags[rows.select("index").collect().to_series().to_numpy()] = True
    return flags
