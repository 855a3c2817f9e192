"""How good a leaderboard is: its likeness to another, and how well it predicts unseen ratings."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, Unpack

import numpy as np
import polars as pl

from evenrank.arrays import Floats, ratio, sums_by
from evenrank.errors import InputError, check_count, check_number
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
from evenrank.tables.usage import checks_keywords


def tau_b(first: Floats, second: Floats) -> float:
    """Kendall's τ-b, with scores rounded so that float noise breaks no tie."""
    from scipy.stats import kendalltau

    if len(first) < 2:
        return float("nan")
    first, second = (np.round(each / (np.abs(each).max() or 1), 10) for each in (first, second))
    return float(kendalltau(first, second).statistic)


@checks_keywords
def kendall_tau(board: TableLike, other: TableLike, **options: Unpack[ReadOptions]) -> float:
    """How alike two leaderboards' orders are, over the items that are in both.

    Args:
        board: `item_id` and `score`, such as a board's `items`.
        other: Another such table.
        **options: The reading options, such as `columns`.

    Returns:
        Kendall's τ-b: 1 for the same order and -1 for its reverse. It is NaN with under two items.

    Raises:
        InputError: An item has several rows or no score, or the boards share under half of the
            shorter one's items.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> board = pl.DataFrame({"item_id": ["a", "b", "c"], "score": [5, 4, 3]})
        >>> other = pl.DataFrame({"item_id": ["a", "b", "c"], "score": [5, 3, 4]})
        >>> round(er.kendall_tau(board, other), 2)
        0.33
    """
    first, second = (load(each, BOARD, Reading(**options)) for each in (board, other))
    for table in (first, second):
        if table.frame[ITEM].is_duplicated().any() or np.isnan(table.numbers(SCORE)).any():
            raise InputError("each item needs one row, with a score.", source=table.source)
    rows = Index.of(column_keys(second.frame[ITEM])).find(column_keys(first.frame[ITEM]))
    shared = rows < len(second.frame)
    fewer = min(len(rows), len(second.frame))
    missing = first.frame[ITEM].filter(~shared)
    check_coverage(int(shared.sum()), fewer, missing, first.source, "the other board")
    return tau_b(first.numbers(SCORE)[shared], second.numbers(SCORE)[rows[shared]])


class HeldOutError(NamedTuple, Generic[Frame]):
    """Root mean squared error in the ratings' own units, as `holdout_rmse` gives it.

    Attributes:
        overall: Over all held-out ratings.
        by_class: The held-out `ratings` and their `rmse` for each class of each attribute.
        by_group: The same for each intersection of classes.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> ratings = pl.DataFrame({"user_id": range(20), "item_id": 1, "rating": [3, 5] * 10})
        >>> users = pl.DataFrame({"user_id": range(20), "age": ["old"] * 10 + ["young"] * 10})
        >>> error = er.holdout_rmse(ratings, users=users, by="age", test_share=0.5)
        >>> error.by_class["class"].to_list(), error.by_class["ratings"].sum()
        (['old', 'young'], 10)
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

    An item with no rating left is predicted by the mean of all ratings.

    Args:
        ratings: `user_id`, `item_id` and `rating`.
        users: `user_id` and attributes.
        by: The attributes that reputation is made independent of, and that errors are split by.
        scale: The lowest and highest possible rating; by default, those that occur.
        method: How to score the items; by default, as in `rank`.
        min_group: The fewest raters that a group needs to be corrected, as in `rank`.
        test_share: The share of the ratings to hold out.
        seed: The seed of the split.
        **options: The reading options, such as `columns`.

    Returns:
        The error `overall`, `by_class` and `by_group`.

    Raises:
        InputError: `rank` would refuse the tables, or no rating is left to rank on.

    Examples:
        The 19 ratings that stay have a mean of 4 ± 1/19, on the far side of the one held out.

        >>> import evenrank as er, polars as pl
        >>> ratings = pl.DataFrame({"user_id": range(20), "item_id": 1, "rating": [3, 5] * 10})
        >>> round(er.holdout_rmse(ratings, method=er.Mean(), test_share=0.05).overall, 2)
        1.05
    """
    check_number("test_share", test_share, 0, 1, ends=False)
    check_count("seed", seed, 0)
    method = checked_method(method)
    reading = Reading(**options)
    dates: Dates = "optional" if method.reads_dates else "unused"
    everyone = GroupedRatings.read(ratings, users, by, scale, min_group, reading, dates=dates)
    triples = everyone.triples()
    groups = everyone.groups
    count = len(triples.values)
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
    of_groups = pl.DataFrame(groups.label_columns() | errors(held_groups, groups.size))
    of_classes = [
        pl.DataFrame({"attribute": name, "class": labels} | errors(codes[held_groups], len(labels)))
        for name, labels, codes in zip(
            groups.attributes, groups.labels, groups.classes.T, strict=True
        )
    ]
    by_class, by_group = (
        everyone.ratings.kind.give_back(table.filter(pl.col("ratings") > 0))
        for table in (pl.concat(of_classes or [of_groups.clear()]), of_groups)
    )
    return HeldOutError(float(np.sqrt(squares.mean())), by_class, by_group)
