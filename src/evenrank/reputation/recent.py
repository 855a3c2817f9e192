"""Each item's latest ratings, for a product page."""

import time
from functools import partial

import numpy as np
import polars as pl

from evenrank.arrays import Floats, ratio, sums_by
from evenrank.errors import InputError
from evenrank.reputation.rating_shard import RatingShard, ShardedRatings
from evenrank.tables.columns import END, ITEM, TIMESTAMP, naming
from evenrank.tables.times import DAY


def recent_columns(sharded: ShardedRatings, bursts: pl.DataFrame | None, days: int) -> pl.DataFrame:
    """By item, the plain mean and the count of the days up to the site's newest rating."""
    if bursts is None:
        raise InputError(
            "No rating is recent, since none has a date.",
            "Name the column of dates with {}.",
            naming(TIMESTAMP),
        )
    newest = max(sharded.shards.total(_newest))
    if newest > time.time() / DAY + 366:
        raise InputError(
            f"A rating is dated {np.datetime64(newest, 'D')}, and recent days count back from the "
            "newest. Correct that date."
        )
    first = max(newest - int(days) + 1, 1)
    items = sharded.dimensions.items
    count, total = sharded.shards.total(partial(_sums_since, first, items))
    columns = {
        "recent_mean": ratio(total, count),
        "recent_count": count.astype(np.int64),
        "recent_burst": np.isin(np.arange(items), bursts.filter(pl.col(END) > first)[ITEM]),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _newest(shard: RatingShard) -> list[int]:
    return [int(shard.days.max(initial=0))]


def _sums_since(first: int, items: int, shard: RatingShard) -> tuple[Floats, Floats]:
    rows = np.flatnonzero(shard.days >= first)
    rated = shard.items[rows]
    return np.bincount(rated, minlength=items), sums_by(rated, shard.values[rows], items)
