"""A ratings table, checked: one vote per user and item, each on the scale."""

import time
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints
from evenrank.errors import InputError, check_number
from evenrank.options import Option
from evenrank.tables.columns import (
    RATING,
    RATINGS,
    TIMESTAMP,
    USER,
    Role,
    naming,
)
from evenrank.tables.files.cells import narrowed
from evenrank.tables.frames import FrameKind
from evenrank.tables.keys.ids import frozen
from evenrank.tables.keys.long_columns import mapped, take
from evenrank.tables.loading import load
from evenrank.tables.pairs import arrange
from evenrank.tables.ratings.guests import check_no_rater_column, check_no_shared_id, guests_apart
from evenrank.tables.ratings.periods import in_periods, rated_periods
from evenrank.tables.ratings.repeats import latest_votes, withdrawn
from evenrank.tables.ratings.trust import read_trust, trust_column
from evenrank.tables.reading import Reading, names
from evenrank.tables.table import Notes, Table, TableLike
from evenrank.tables.times import DAY, complete_seconds, seconds

Scale = tuple[float, float]
Dates = Literal["unused", "optional", "needed", "complete"]
"""What a job asks of timestamps: nothing, any that there are, a column, or one in every row."""

DAYS = 1 << 16
"""Days are counted from 1970 to below this. Day 0 is a rating with no date."""
NO_DAYS = np.empty(0, np.uint16)
NO_FACTORS = np.empty(0)
FEWEST_FOR_A_BURST = 15
REVIEWS = replace(RATINGS, compact=True, guests="keep")
_LARGEST_RATING = 1e12


class Ratings(NamedTuple):
    """Ratings by user. Users and items are positions in `user_ids` and `item_ids`.

    A guest is a user with a null id and one rating. `items` and `values` are as narrow as they
    can be, so widen them before any arithmetic. `days` and `trust` may be empty.
    """

    user_ids: pl.Series
    item_ids: pl.Series
    offsets: Ints
    items: Ints
    values: Floats
    times: Floats | None
    """Seconds, where complete dates were asked for."""
    days: Ints
    trust: Floats
    scale: Scale
    notes: Notes
    kind: FrameKind


class RatingOptions(NamedTuple):
    """What a job asks of its ratings."""

    scale: Scale | None = None
    dates: Dates = "optional"
    trust: str | None = None
    """The column of trust, which may be in the users table instead."""
    periods: pl.DataFrame | None = None
    """The periods to leave out, from `read_periods`."""

    @property
    def role(self) -> Role:
        """The columns to read."""
        return replace(REVIEWS, extras=names(self.trust))


def read_ratings(source: TableLike, reading: Reading, asked: RatingOptions) -> Ratings:
    """Read and check ratings."""
    table = load(source, asked.role, reading)
    if table.frame[USER].null_count() == len(table.frame):
        check_raters_unnamed(source, reading)
    matched = rated_periods(table, asked.periods)
    ratings = check_ratings(table, asked)
    check_all_ratings(len(ratings.values), matched, table.notes)
    return ratings


def check_raters_unnamed(source: TableLike, reading: Reading) -> None:
    """Look through the other columns of ratings that have no users, unless told of none."""
    if USER not in reading.columns:
        check_no_rater_column(load(source, replace(REVIEWS, keeps_others=True), reading))


def check_all_ratings(count: int, matched_periods: Flags, notes: Notes) -> None:
    """The checks that no single shard can make."""
    if len(matched_periods) and not matched_periods.any():
        raise InputError(f"No item in the excluded periods is rated in {notes['source']}.")
    if not matched_periods.all():
        notes["excluded_periods_of_unrated_items"] = int((~matched_periods).sum())
    if not count:
        problem = "no rating is left once the unrated rows are dropped."
        raise InputError(problem, source=notes["source"])


def check_ratings(table: Table, asked: RatingOptions) -> Ratings:
    """Check a table that holds all the ratings of its users."""
    in_thumbs = _make_numeric(table)
    _drop_unwanted(table, asked.periods)
    values = table.frame[RATING].to_numpy()
    stated = (0, 1) if in_thumbs and asked.scale is None else asked.scale
    scale = _checked_scale(table, values, stated)
    column = trust_column(table, asked.trust)
    trust = NO_FACTORS if column is None else read_trust(table, column)
    pairs = arrange(table)
    times = _times_asked_for(table, asked.dates, pairs.items)
    table.count("ratings_by_guests", table.frame[USER].null_count())
    by_row = [each for each in (values, times, trust) if each is not None and len(each)]
    pairs = guests_apart(pairs, by_row)
    if (repeats := pairs.repeats()).any():
        check_no_shared_id(table, pairs, repeats)
        moments = _times(table) if times is None else times
        pairs, values = latest_votes(table, pairs, values, repeats, moments, trust)

    def in_order(by_row: Floats) -> Floats:
        return by_row if pairs.rows is None or not len(by_row) else take(by_row, pairs.rows)

    days = NO_DAYS if times is None else in_order(_days(times))
    table.count("ratings_without_a_date", int(len(days) - np.count_nonzero(days)))
    days = days if days.any() else NO_DAYS
    exact = in_order(times) if times is not None and asked.dates == "complete" else None
    return Ratings(
        user_ids=pairs.user_ids,
        item_ids=pairs.item_ids,
        offsets=pairs.offsets,
        items=pairs.items,
        values=frozen(in_order(values)),
        times=exact,
        days=days,
        trust=in_order(trust),
        scale=scale,
        notes=table.notes,
        kind=table.kind,
    )


def _make_numeric(table: Table) -> bool:
    """Turn the ratings into narrow numbers, and say whether they were thumbs."""
    cells = table.frame[RATING]
    first = cells.drop_nulls().head(100)
    in_words = not first.dtype.is_numeric() and not table.text(first).str.contains(r"\d").any()
    if table.reading.missing or not cells.dtype.is_numeric():
        cells = pl.Series(RATING, table.numbers(RATING))
    table.frame = table.frame.with_columns(narrowed(cells))
    return in_words and bool(cells.drop_nans().is_in([0.0, 1.0]).all())


def _drop_unwanted(table: Table, periods: pl.DataFrame | None) -> None:
    """Drop the rows that hold no rating, the ratings that they withdraw, and excluded periods."""
    cells = table.frame[RATING]
    reasons = {}
    if cells.has_nulls() or cells.dtype.is_float():
        reasons["rows_without_a_rating_dropped"] = np.isnan(cells.to_numpy())
    if table.reading.unrated is not None:
        reasons["unrated_rows_dropped"] = cells.to_numpy() == float(table.reading.unrated)
    unrated = np.logical_or.reduce(list(reasons.values()))
    if unrated.any() and table.frame[USER].count() and TIMESTAMP in table.frame.columns:
        reasons["withdrawn_ratings_dropped"] = withdrawn(table, unrated, seconds(table, TIMESTAMP))
    dropped = np.zeros(len(cells), bool)
    for reason, rows in reasons.items():
        table.drop(rows[~dropped], reason)
        dropped |= rows
    if periods is not None:
        _check_dated(table)
        table.drop(in_periods(table, periods), "rows_in_excluded_periods")


def _checked_scale(table: Table, values: Floats, scale: Scale | None) -> Scale:
    if scale is not None:
        if np.shape(scale) != (2,):
            raise InputError(f"scale must be the lowest and the highest rating, not {scale!r}.")
        check_number("The bottom of the scale", scale[0], -_LARGEST_RATING, _LARGEST_RATING)
        check_number("The top of the scale", scale[1], scale[0], _LARGEST_RATING, ends=False)
        scale = float(scale[0]), float(scale[1])
    low, high = scale or (-_LARGEST_RATING, _LARGEST_RATING)
    least, most = (values.min(), values.max()) if len(values) else (np.inf, -np.inf)
    if least < low or most > high:
        row = int(np.argmax((values < low) | (values > high)))
        if scale is None:
            raise table.error(row, f"rating {values[row]:g} is too large to be one. Correct it.")
        raise table.error(
            row,
            f"rating {values[row]:g} is outside the scale {low:g}:{high:g}.",
            "Correct it or {}; if it means 'not rated', add {}.",
            Option("scale"),
            Option("unrated", float(values[row]) if values[row] % 1 else int(values[row])),
        )
    return scale or (float(least), float(most))


def _times(table: Table) -> Floats | None:
    return seconds(table, TIMESTAMP) if TIMESTAMP in table.frame.columns else None


def _times_asked_for(table: Table, dates: Dates, items: Ints) -> Floats | None:
    if dates in ("needed", "complete"):
        _check_dated(table)
        return _past_times(table) if dates == "complete" else _times(table)
    try:
        return _times(table) if dates == "optional" else None
    except InputError as error:
        if np.bincount(items).max() < FEWEST_FOR_A_BURST:  # Dates could change no score.
            return None
        raise InputError(
            error.problem,
            f"{error.advice} To rank without dates, and so with no guard against bursts, "
            "add {}.".lstrip(),
            *error.options,
            Option("columns", {TIMESTAMP: ""}),
            source=error.source,
            row=error.row,
        ) from None


def _days(times: Floats) -> Ints:
    """Days since 1970; 0 for the marks that sites use for no date, such as 0 or the year 9999."""

    def days_of(part: slice) -> Floats:
        days = times[part] / DAY
        return np.where((days >= 1) & (days < DAYS), days, 0.0)

    return mapped(len(times), np.uint16, days_of)


def _check_dated(table: Table) -> None:
    if TIMESTAMP not in table.frame.columns:
        raise InputError(
            "this needs a timestamp column.",
            "Name it with {}.",
            naming(TIMESTAMP),
            source=table.source,
        )


def _past_times(table: Table) -> Floats:
    """Complete times, with none in the future: ages count from the newest rating."""
    times = complete_seconds(table, TIMESTAMP)
    if len(late := np.flatnonzero(times > time.time() + 366 * DAY)):
        row = int(late[0])
        raise table.error(row, f"timestamp {table.frame[TIMESTAMP][row]} is in the future.")
    if len(times) and 0 < times.max() < DAY and np.ptp(times) > 0:
        raise InputError(
            "as seconds since 1970, the timestamps all fall on its first day. "
            "Give dates, or seconds since 1970.",
            source=table.source,
        )
    return times
