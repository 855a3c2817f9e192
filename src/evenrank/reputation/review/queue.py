"""The queue of bursts and piles, with each one's reason and what a decision would do."""

from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl

from evenrank.arrays import Floats, owners, ratio, sums_by
from evenrank.errors import check_count
from evenrank.reputation.grouped_ratings import GroupedRatings
from evenrank.reputation.methods.base import WeighedShard
from evenrank.reputation.methods.robust import Robust
from evenrank.reputation.rating_shard import Dimensions, ShardedRatings, product
from evenrank.reputation.review.bursts import LEAST_MOVE, LONGEST, SELECTOR, find_bursts, selected
from evenrank.reputation.review.piles import find_piles
from evenrank.reputation.scoring import Scores, score_items
from evenrank.tables.columns import END, ITEM, SCORE, START
from evenrank.tables.frames import keeps_kind
from evenrank.tables.ratings.checked import Scale
from evenrank.tables.ratings.decision_matches import check_matches
from evenrank.tables.ratings.decision_tables import HIGH, LOW, read_decisions
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import TableLike
from evenrank.tables.usage import checks_keywords

_ENTRY = SELECTOR | {
    "kind": pl.String,
    "usual_mean": pl.Float64,
    "piled": pl.Int64,
    "worth": pl.Float64,
}
_COLUMNS = (
    *(ITEM, "kind", START, END, LOW, HIGH, "count", "mean", "usual_mean"),
    *(SCORE, "score_with", "score_without", "reason"),
)


@keeps_kind
@checks_keywords
def find_bombings(
    ratings: TableLike,
    *,
    scale: Scale | None = None,
    days: int = LONGEST,
    exclude: TableLike | None = None,
    accept: TableLike | None = None,
    **options: Unpack[ReadOptions],
) -> Any:
    """List the bursts and piles that a person should look at.

    A *burst* is a stretch of days whose ratings differ from the item's others by far more than
    chance. It may be a bombing or a real defect, and it counts unless `rank` holds it. A *pile* is
    one rating from unproven accounts, which `Robust` discounts. `rank(bombings=True)` gives this
    table beside a board, with all of that board's settings.

    Args:
        ratings: `item_id`, `rating` and, where there are any, `user_id` and `timestamp`.
        scale: The lowest and highest rating; by default, those found.
        days: The most days in a burst.
        exclude: Decisions already made, as in `rank`. Their ratings are not listed again.
        accept: Likewise.
        **options: The reading options, such as `columns`.

    Returns:
        A row for each, with the most at stake first. `item_id`, `start`, `end` (exclusive),
        `low_rating` and `high_rating` say which ratings it covers, so `rank` takes the row as
        `exclude` or `accept`. It also has its `kind`, the `count` and `mean` of those ratings, the
        item's `usual_mean`, its `score` now, `score_with` those ratings in full and
        `score_without` them, and the `reason` in words.

    Raises:
        InputError: If a table cannot be read, or a setting is out of range.

    Examples:
        >>> import polars as pl
        >>> import evenrank as er
        >>> rows = [("a", 5, f"{year}-06-01") for year in range(1980, 2024)]
        >>> rows += [("a", 1, "2024-03-01")] * 12
        >>> ratings = pl.DataFrame(rows, ["item_id", "rating", "timestamp"], orient="row")
        >>> er.find_bombings(ratings).select("kind", "start", "count", "mean").rows()
        [('burst', datetime.date(2024, 3, 1), 12, 1.0)]
    """
    check_count("days", days)
    reading = Reading(**options)
    decisions = read_decisions(reading, exclude=exclude, accept=accept)
    data = GroupedRatings.read(ratings, None, None, scale, 1, reading, decisions=decisions)
    check_matches(decisions, data.ratings.matches, data.ratings.notes["source"])
    sharded = data.sharded()
    queue = review_queue(sharded, score_items(sharded, Robust()), find_bursts(sharded, days))
    return data.ratings.kind.give_back(with_item_ids(queue, data.ratings.item_ids))


class _Covered(NamedTuple):
    """Sums over each entry's ratings x, measured from the bottom of the scale."""

    ratings: Floats
    total: Floats
    weight: Floats
    value: Floats
    full_weight: Floats
    full_value: Floats
    """With no rating held or discounted."""


def review_queue(
    sharded: ShardedRatings, scores: Scores, bursts: pl.DataFrame | None
) -> pl.DataFrame:
    """The table of `find_bombings`, with items as positions."""
    dimensions = sharded.dimensions
    found = {"burst": bursts, "pile": find_piles(dimensions, scores.fit)}
    parts = [
        each.with_columns(kind=pl.lit(kind)) for kind, each in found.items() if each is not None
    ]
    entries = pl.concat([pl.DataFrame(schema=_ENTRY), *parts], how="diagonal")
    own = scores.fit.weighed.total(partial(_covered_sums, dimensions, entries))
    item = entries[ITEM].to_numpy()
    bottom = dimensions.bottom
    rest_weight = np.maximum(scores.sums.weight[item] - own.weight, 0) + scores.prior.worth
    rest_value = scores.sums.value[item] - own.value + scores.prior.worth * scores.prior.mean
    rest_total = (scores.mean[item] - bottom) * scores.count[item] - own.total
    figures = {
        "count": own.ratings.astype(np.int64),
        "mean": bottom + own.total / own.ratings,
        "others": bottom + ratio(rest_total, scores.count[item] - own.ratings),
        SCORE: scores.score[item],
        "score_with": bottom + ratio(rest_value + own.full_value, rest_weight + own.full_weight),
        "score_without": bottom + ratio(rest_value, rest_weight * (rest_weight > 1e-9)),
    }
    queue = entries.hstack(pl.DataFrame(figures, nan_to_null=True)).with_columns(
        pl.col(START, END).cast(pl.Date),
        usual_mean=pl.when(kind="pile").then("others").otherwise("usual_mean"),
    )
    # A popular item often has a pile that is a shade over its quota.
    moved = (pl.col("score_with") - pl.col(SCORE)).abs() >= LEAST_MOVE * dimensions.span
    queue = queue.filter(
        (pl.col("kind") == "burst") | moved | (2 * pl.col("worth") < pl.col("piled"))
    )
    reasons = [_reason(row, sharded.holding) for row in queue.iter_rows(named=True)]
    at_stake = (pl.col("score_with") - pl.col("score_without")).abs().round(9)
    queue = queue.with_columns(reason=pl.Series(reasons, dtype=pl.String))
    return queue.sort(at_stake, descending=True, maintain_order=True).select(_COLUMNS)


def with_item_ids(table: pl.DataFrame, item_ids: pl.Series) -> pl.DataFrame:
    """A table with the items' own ids in place of their positions."""
    return table.with_columns(item_ids[table[ITEM]].alias(ITEM))


def _covered_sums(dimensions: Dimensions, entries: pl.DataFrame, weighed: WeighedShard) -> _Covered:
    shard = weighed.shard
    rows, entry = selected(shard, entries)
    x = shard.values[rows].astype(np.float64) - dimensions.bottom
    of_rater = product(weighed.final.weights[owners(shard.offsets)], weighed.final.factors)
    weight = product(of_rater, weighed.factors)[rows]
    full = product(of_rater, shard.trust, shard.decay)[rows]
    by_rating = _Covered(np.ones(len(x)), x, weight, weight * x, full, full * x)
    return _Covered._make(sums_by(entry, each, len(entries)) for each in by_rating)


def _reason(row: dict[str, Any], held: bool) -> str:
    if row["kind"] == "pile":
        given = " to ".join(f"{each:g}" for each in sorted({row[LOW], row[HIGH]}))
        return (
            f"{row['piled']:,} of these {row['count']:,} ratings of {given} came from "
            f"{row['accounts']}, far more than on other items. Those count as {row['worth']:,.1f}."
        )
    days = (row[END] - row[START]).days
    usual = row["usual_mean"]
    against = "and it has no others" if usual is None else f"against {usual:.2f} at other times"
    return (
        f"{row['count']:,} ratings in {days} day{'s' * (days > 1)} average {row['mean']:.2f}, "
        f"{against}. " + ("They are held." if held else "Their dates cost them no weight.")
    )
