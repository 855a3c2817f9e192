"""How good a leaderboard is: its likeness to another, and how well it predicts unseen ratings."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, Unpack

import numpy as np
import polars as pl

from evenrank.arrays import Floats, ratio, sums_by
from evenrank.errors import InputError, check_count, check_number
from evenrank.options import checks_keywords
from evenrank.reputation.grouped_ratings import GroupedRatings
from evenrank.reputation.methods.base import RankingMethod
from evenrank.reputation.scoring import checked_method, compare_methods
from evenrank.tables.columns import BOARD, ITEM, SCORE
from evenrank.tables.frames import Frame, Source
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import Index
from evenrank.tables.loading import load
from evenrank.tables.ratings.checked import Dates, Scale
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import TableLike, check_coverage


def tau_b(first: Floats, second: Floats) -> float:
    """Kendall's τ-b, with scores rounded so that float noise breaks no tie."""
    from scipy.stats import kendalltau

    if len(first) < 2:
        return float("nan")
    rounded = (np.round(each / (np.abs(each).max() or 1), 10) for each in (first, second))
    return float(kendalltau(next(rounded), next(rounded)).statistic)


@checks_keywords
def kendall_tau(board: TableLike, other: TableLike, **options: Unpack[ReadOptions]) -> float:
    """Kendall's τ-b between two tables of `item_id` and `score`, over the items in both."""
    first, second = (load(each, BOARD, Reading(**options)) for each in (board, other))
    for table in (first, second):
        if table.frame[ITEM].is_duplicated().any() or np.isnan(table.numbers(SCORE)).any():
            raise InputError("each item needs one row, with a score.", source=table.source)
    rows = Index.of(column_keys(second.frame[ITEM])).find(column_keys(first.frame[ITEM]))
    shared = rows < len(second.frame)
    fewer, missing = min(len(rows), len(second.frame)), first.frame[ITEM].filter(~shared)
    check_coverage(int(shared.sum()), fewer, missing, first.source, "the other board")
    return tau_b(first.numbers(SCORE)[shared], second.numbers(SCORE)[rows[shared]])


class HeldOutError(NamedTuple, Generic[Frame]):
    """Root mean squared error, in the ratings' own units.

    Attributes:
        overall: Over all held-out ratings.
        by_class: Over those of each class of each attribute.
        by_group: Over those of each intersection of classes.
    """

    overall: float
    by_class: Frame
    by_group: Frame


@checks_keywords
def holdout_rmse(
    ratings: Source[Frame],
    *,
    users: TableLike | None = None,
    by: str | Sequence[str] | None = None,
    scale: Scale | None = None,
    method: RankingMethod | None = None,
    min_group: int = 2,
    test_share: float = 0.1,
    seed: int = 0,
    **options: Unpack[ReadOptions],
) -> HeldOutError[Frame]:
    """Rank on most ratings, and see how well the scores predict a random rest.

    An item with no rating left is predicted by the mean of all ratings. The other arguments are
    those of `rank`.
    """
    check_number("test_share", test_share, 0, 1, ends=False)
    check_count("seed", seed, 0)
    method, reading = checked_method(method), Reading(**options)
    dates: Dates = "optional" if method.reads_dates else "unused"
    everyone = GroupedRatings.read(ratings, users, by, scale, min_group, reading, dates=dates)
    triples, groups, count = everyone.triples(), everyone.groups, len(everyone.ratings.items)
    held = np.random.default_rng(seed).permutation(count) < test_share * count
    if held.all():
        raise InputError("There are too few ratings to hold any out.")
    train, items = everyone.only(~held)
    predictions = np.full(len(everyone.ratings.item_ids), triples.values[~held].mean())
    predictions[items] = compare_methods(train.sharded(), [method])[1][0]
    squares = (triples.values[held] - predictions[triples.items[held]]) ** 2

    def errors(codes: Any, size: int) -> dict[str, Any]:
        counts = np.bincount(codes, minlength=size)
        return {"ratings": counts, "rmse": np.sqrt(ratio(sums_by(codes, squares, size), counts))}

    held_groups = everyone.group_of_user[triples.users[held]]
    by_group = pl.DataFrame(groups.label_columns() | errors(held_groups, groups.size))
    by_class = [
        pl.DataFrame({"attribute": name, "class": labels} | errors(codes[held_groups], len(labels)))
        for name, labels, codes in zip(
            groups.attributes, groups.labels, groups.classes.T, strict=True
        )
    ]
    kind, rated = everyone.ratings.kind, pl.col("ratings") > 0
    tables = pl.concat(by_class or [by_group.clear()]).filter(rated), by_group.filter(rated)
    return HeldOutError(float(np.sqrt(squares.mean())), *map(kind.give_back, tables))
