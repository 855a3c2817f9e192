"""The bursts that `Robust` discounts, as a table for a person to review."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import polars as pl

from evenrank.arrays import Floats, sums_by
from evenrank.errors import check_count
from evenrank.reputation.grouped_ratings import GroupedRatings
from evenrank.reputation.methods.averages import Mean
from evenrank.reputation.methods.base import Dimensions, ShardedRatings
from evenrank.reputation.rating_shard import RatingShard
from evenrank.reputation.review.bursts import LONGEST, Bursts, find_bursts, ratings_by_day
from evenrank.reputation.scoring import Scores, score_items
from evenrank.tables.columns import END, ITEM, START
from evenrank.tables.frames import keeps_kind
from evenrank.tables.ratings.checked import Scale
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import TableLike
from evenrank.tables.usage import checks_keywords


@keeps_kind
@checks_keywords
def find_bombings(
    ratings: TableLike,
    *,
    scale: Scale | None = None,
    days: int = LONGEST,
    exclude: TableLike | None = None,
    **options: Unpack[ReadOptions],
) -> Any:
    """List the periods in which an item got extra ratings, piled at one end of the scale.

    By default these are the bursts that `Robust` discounts. `rank(bombings=True)` gives the same
    table beside a board.

    Args:
        ratings: `user_id`, `item_id`, `rating` and `timestamp`.
        scale: The lowest and highest rating; by default, those found.
        days: About how long a burst may last.
        exclude: Periods that are left out already.

    Returns:
        `item_id`, `start`, `end`, the period's `count`, the `expected` count, its `mean`, the
        item's `usual_mean`, and how many ratings' worth is `discounted`, most striking first.
        `rank(exclude=...)` takes the rows you confirm.
    """
    check_count("days", days)
    data = GroupedRatings.read(
        ratings, None, None, scale, 1, Reading(**options), dates="needed", exclude=exclude
    )
    sharded = data.sharded()
    table = bombing_table(sharded, score_items(sharded, Mean()), days)
    return data.ratings.kind.give_back(with_item_ids(table, data.ratings.item_ids))


def bombing_table(sharded: ShardedRatings, scores: Scores, days: int = LONGEST) -> pl.DataFrame:
    """The table of `find_bombings`, with items as positions. It uses the scores' bursts, if any."""
    bursts = scores.bursts
    if bursts is None:
        bursts = find_bursts(sharded, scores.count, sharded.shards.total(ratings_by_day), days)
    count, total, lost = sharded.shards.total(partial(_sums, sharded.dimensions, bursts))
    item = np.repeat(np.arange(len(scores.count)), np.diff(bursts.offsets))
    columns = {
        ITEM: item,
        START: pl.Series(bursts.start).cast(pl.Date),
        END: pl.Series(bursts.end).cast(pl.Date),
        "count": count.astype(np.int64),
        "expected": bursts.expected,
        "mean": total / count,
        "usual_mean": ((scores.mean * scores.count)[item] - total) / (scores.count[item] - count),
        "discounted": lost,
    }
    return pl.DataFrame(columns)[np.argsort(-bursts.evidence.round(6), kind="stable")]


def with_item_ids(table: pl.DataFrame, item_ids: pl.Series) -> pl.DataFrame:
    """A `bombing_table` with the items' own ids."""
    return table.with_columns(item_ids[table[ITEM]].alias(ITEM))


def _sums(dimensions: Dimensions, bursts: Bursts, shard: RatingShard) -> Floats:
    rows, burst = bursts.holding(shard)
    values = shard.values[rows]
    lost = 1 - bursts.kept_of(burst, dimensions.bins(values))
    lost *= shard.trust[rows] if len(shard.trust) else 1
    fields = np.ones(len(rows)), values, lost
    return np.stack([sums_by(burst, each, len(bursts.start)) for each in fields])
