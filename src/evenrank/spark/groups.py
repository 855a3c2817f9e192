"""Raters' groups. Executors find who has which attributes; the driver sees the combinations."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Ints
from evenrank.spark.merging import COUNT, Counts
from evenrank.tables import columns
from evenrank.tables.columns import USER
from evenrank.tables.features.classes import fold_values
from evenrank.tables.ratings.arranged import Ratings
from evenrank.tables.ratings.groups import (
    Groups,
    check_not_alone,
    check_raters_named,
    classes_by_row,
    form_groups,
    match_raters,
)
from evenrank.tables.table import Table, check_coverage

GROUP = " group"
_EXAMPLES = 5


class Census(NamedTuple):
    """What the driver learns of the raters."""

    combinations: Counts | tuple[()]
    notes: Counter[str]
    named_ratings: int
    unlisted_ratings: int
    unlisted_examples: list[object]


def attributes_of_raters(
    users: Table, attributes: tuple[str, ...], trust: str | None, ratings: Ratings
) -> tuple[pl.DataFrame | None, Ratings, Census]:
    """A row of attributes for each of a shard's raters, with nulls for one who is not listed.

    The ratings come back with their raters' trust, if its column is named.
    """
    # Which of a user's rows is first must not depend on the shuffle.
    users.frame = users.frame.sort(users.frame.columns)
    labels, classes, trusted, rows, unlisted = match_raters(
        users, attributes, trust, ratings.user_ids
    )
    counts = np.diff(ratings.offsets)
    if trusted is not None:
        ratings = ratings._replace(trust=np.repeat(trusted[rows], counts))
    census = Census(
        (),
        Counter(users.notes),
        len(ratings.items) - ratings.user_ids.null_count(),
        int(counts[unlisted].sum()),
        ratings.user_ids.filter(unlisted).head(_EXAMPLES).to_list(),
    )
    if not attributes:
        return None, ratings, census
    # Refuses an attribute such as an address before its values reach the driver.
    form_groups(users, attributes, labels, classes[:-1])
    cells = pl.DataFrame(
        [_cells(users, name, codes) for name, codes in zip(attributes, classes[:-1].T, strict=True)]
    )
    of_rater = pl.concat([cells, cells.clear(1)])[rows]
    combinations = Counts.of(of_rater, np.ones(len(rows), np.int64))
    return of_rater, ratings, census._replace(combinations=combinations)


def _cells(users: Table, name: str, codes: Ints) -> pl.Series:
    """An attribute as text or, where it has bins, as the lower edge of each value's bin."""
    for binned, edges in users.reading.bins.items():
        if columns.fold(binned) == columns.fold(name):
            return pl.Series(name, np.array([-np.inf, *edges, np.nan])[codes], nan_to_null=True)
    return users.text(users.frame[name])


def form_all_groups(
    census: Census, users: Table, source: str
) -> tuple[Groups, pl.DataFrame | None]:
    """The groups, and a table from each combination of attributes to its `GROUP`."""
    missing = pl.Series(USER, census.unlisted_examples, strict=False)
    named = census.named_ratings
    check_raters_named(named, source)
    check_coverage(named - census.unlisted_ratings, named, missing, source, users.source)
    if not census.combinations:
        return Groups(), None
    counted = census.combinations.frame
    attributes = tuple(counted.drop(COUNT).columns)
    spelt = pl.DataFrame([_commonest_spelling(counted, name) for name in attributes])
    table = Table(spelt, users.source, replace(users.reading, missing=()))
    labels, classes = classes_by_row(table, attributes)
    groups, codes = form_groups(table, attributes, labels, classes[:-1])
    check_not_alone(groups, np.bincount(codes, counted[COUNT].to_numpy()))
    return groups, counted.drop(COUNT).with_columns(pl.Series(GROUP, codes))


def _commonest_spelling(counted: pl.DataFrame, name: str) -> pl.Series:
    """A class is labelled as most raters spell it, not as most combinations do."""
    cells = counted[name]
    if cells.dtype != pl.String:
        return cells
    frame = pl.DataFrame({"cell": cells, "folded": fold_values(cells), "raters": counted[COUNT]})
    frame = frame.with_columns(pl.col("raters").sum().over("cell"))
    best = pl.col("cell").sort_by("raters", "cell", descending=[True, False]).first()
    return frame.select(best.over("folded").alias(name)).to_series()


def groups_of(attributes: pl.DataFrame, known: pl.DataFrame) -> pl.Series:
    """Each rater's group; null for a combination that is not known."""
    on = attributes.columns
    return attributes.join(known, on, "left", nulls_equal=True, maintain_order="left")[GROUP]
