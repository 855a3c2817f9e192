"""Applying a moderator's decisions: to a table's rows, and to the merged ratings of a rollup."""

from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, owners
from evenrank.errors import InputError
from evenrank.tables.columns import END, ITEM, RATING, REVIEW, START, TIMESTAMP, USER, naming
from evenrank.tables.ratings.arranged import Ratings
from evenrank.tables.ratings.decision_matches import Matches
from evenrank.tables.ratings.decision_tables import (
    ACCEPTS,
    HIGH,
    LOW,
    MERGED,
    NAMED_BY,
    Decisions,
    optional_keys,
)
from evenrank.tables.ratings.repeats import replaced_by
from evenrank.tables.ratings.rollup import Rollup
from evenrank.tables.table import Table
from evenrank.tables.times import DAY, seconds

_ROUNDING = 1e-6  # A rating in single precision is not quite the number that a table spells.


class Applied(NamedTuple):
    """What is known of a table once its excluded rows are gone."""

    decided: pl.DataFrame
    """All the decided rows, with those that are gone."""
    accepted: Flags
    matches: Matches
    times: Floats | None
    """The seconds of each row, if the decisions needed them."""


def covered(rated: pl.DataFrame, selectors: pl.DataFrame, on: str) -> pl.DataFrame:
    """Each `row` of `rated` that a `selector` covers, with that selector's other columns.

    `rated` has `rating`, `timestamp`, and the selectors' ids. Every selector has the id `on`.
    """
    rating = pl.col(RATING)
    fits = [
        pl.col(START).is_null() | pl.col(TIMESTAMP).is_between(START, END, closed="left"),
        pl.col(LOW).is_null() | (rating >= pl.col(LOW) - _ROUNDING),
        pl.col(HIGH).is_null() | (rating <= pl.col(HIGH) + _ROUNDING),
    ]
    for name in NAMED_BY:
        if name != on and name in selectors:
            named = pl.col(f"{name}_right")
            fits.append(named.is_null() | (named == pl.col(name)))
    pairs = (
        rated.lazy()
        .with_row_index("row")
        .join(selectors.lazy().with_row_index("selector"), on=on)
        .filter(fits)
    )
    return pairs.sort("row", "selector").collect()


def _pairs(rows: pl.DataFrame, selectors: pl.DataFrame, *, merged: bool) -> pl.DataFrame:
    """`covered`, for rows with their own ids and the selectors of one stage, each a `decision`."""
    rated = rows.select(RATING, TIMESTAMP).hstack([optional_keys(rows, name) for name in NAMED_BY])
    rest = selectors.with_row_index("decision").filter(pl.col(MERGED) == merged)
    found = []
    for name in NAMED_BY:
        pairs = covered(rated, rest.drop_nulls(name), name)
        found.append(pairs.select("row", "decision", ACCEPTS, START, END, of_account=name != ITEM))
        rest = rest.filter(pl.col(name).is_null())
    return pl.concat(found)


def _decided(rows: pl.DataFrame, pairs: pl.DataFrame) -> tuple[pl.DataFrame, Flags, Flags]:
    """The covered rows with their decisions, and which of all rows are accepted and excluded.

    To exclude overrules to accept.
    """
    decided = pairs.sort(ACCEPTS, maintain_order=True)
    decided = decided.unique("row", keep="first", maintain_order=True)
    accepted, excluded = np.zeros((2, len(rows)), bool)
    accepted[decided.filter(ACCEPTS)["row"].to_numpy()] = True
    excluded[decided.filter(~pl.col(ACCEPTS))["row"].to_numpy()] = True
    own = rows.select(USER, ITEM, RATING, TIMESTAMP)[decided["row"]]
    return decided.drop("row", "decision").hstack(own), accepted, excluded


def apply_decisions(table: Table, decisions: Decisions) -> Applied:
    """Drop the excluded rows, and the ratings that they had replaced."""
    selectors = decisions.selectors
    if selectors[REVIEW].count() and REVIEW not in table.frame:
        raise InputError(
            f"decisions name a {REVIEW}, but there is no such column.",
            "Name it with {}, or remove that column from the decisions.",
            naming(REVIEW),
            source=table.source,
        )
    # An account's rows go together, whatever their dates. Any other decision may split them.
    may_split = any(selectors[name].count() for name in (START, LOW, HIGH, REVIEW))
    is_dated = may_split and TIMESTAMP in table.frame
    times = seconds(table, TIMESTAMP) if is_dated else np.full(len(table.frame), np.nan)
    rows = table.frame.with_columns(
        pl.col(RATING).cast(pl.Float64), pl.Series(TIMESTAMP, times, nan_to_null=True)
    )
    pairs = _pairs(rows, selectors, merged=False)
    decided, accepted, excluded = _decided(rows, pairs)
    replaced = replaced_by(table, excluded, times)
    table.drop(excluded, "rows_excluded")
    table.drop(replaced[~excluded], "earlier_ratings_replaced")
    table.count("rows_accepted", int(accepted.sum()))
    matches = Matches.of(decisions, pairs["decision"].to_numpy(), rows)
    left = ~excluded & ~replaced
    return Applied(decided, accepted[left], matches, times[left] if is_dated else None)


def roll_up(ratings: Ratings, rollup: Rollup, decisions: Decisions | None) -> Ratings:
    """Merge ratings by value, and apply the decisions that name a value, as the queue's rows do."""
    ratings = ratings.rolled_up(rollup)
    if decisions is None or ratings.decided is None or ratings.matches is None:
        return ratings
    if not decisions.selectors[MERGED].any():
        return ratings
    days = ratings.days if len(ratings.days) else np.zeros(len(ratings.items))
    columns = {
        USER: ratings.user_ids[owners(ratings.offsets)],
        ITEM: ratings.item_ids[ratings.items],
        RATING: ratings.values.astype(np.float64),
        TIMESTAMP: np.where(days > 0, days.astype(np.float64) * DAY, np.nan),
    }
    rows = pl.DataFrame(columns, nan_to_null=True)
    pairs = _pairs(rows, decisions.selectors, merged=True)
    decided, accepted, excluded = _decided(rows, pairs)
    # A decision is not idle where an account's or an item's has removed its ratings already.
    of_any_rating = decisions.selectors.with_columns(pl.col(LOW, HIGH) * None)
    forestalled = _pairs(ratings.decided.filter(~pl.col(ACCEPTS)), of_any_rating, merged=True)
    covering = pl.concat([pairs, forestalled])["decision"].to_numpy()
    found = Matches.of(decisions, covering, rows)
    counts = {"merged_ratings_excluded": excluded.sum(), "merged_ratings_accepted": accepted.sum()}
    ratings = ratings._replace(
        accepted=ratings.accepted | accepted,
        decided=pl.concat([ratings.decided, decided]),
        matches=Matches._make(map(np.logical_or, ratings.matches, found)),
        notes=ratings.notes | {what: int(count) for what, count in counts.items() if count},
    )
    return ratings.only(~excluded).ratings
