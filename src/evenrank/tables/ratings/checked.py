"""A ratings table, checked: one vote per user and item, each on the scale."""

import time
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints, frozen
from evenrank.errors import InputError, check_number
from evenrank.options import Option
from evenrank.tables.columns import (
    RATING,
    RATINGS,
    REVIEW,
    START,
    TIMESTAMP,
    USER,
    Role,
    naming,
)
from evenrank.tables.files.cells import narrowed
from evenrank.tables.keys.long_columns import mapped, take
from evenrank.tables.loading import load_once
from evenrank.tables.pairs import arrange
from evenrank.tables.ratings import placeholders
from evenrank.tables.ratings.arranged import (
    DAYS,
    NO_DAYS,
    NO_FACTORS,
    NO_FLAGS,
    WITH_NO_VALUE,
    Ratings,
)
from evenrank.tables.ratings.arranged import Scale as Scale
from evenrank.tables.ratings.decision_tables import Decisions
from evenrank.tables.ratings.decisions import apply_decisions
from evenrank.tables.ratings.guests import check_no_rater_column, check_no_shared_id, guests_apart
from evenrank.tables.ratings.repeats import latest_votes, withdrawn
from evenrank.tables.ratings.trust import read_trust, trust_column
from evenrank.tables.reading import Reading, names
from evenrank.tables.retries import failing_once
from evenrank.tables.table import Notes, Table, TableLike
from evenrank.tables.times import DAY, complete_seconds, seconds

Dates = Literal["unused", "optional", "complete"]
"""What a job asks of timestamps: nothing, any that there are, or one in every row."""

REVIEWS = replace(RATINGS, may_have=(TIMESTAMP, REVIEW), compact=True, guests="keep")
_LARGEST_RATING = 1e12


class RatingOptions(NamedTuple):
    """What a job asks of its ratings."""

    scale: Scale | None = None
    dates: Dates = "optional"
    trust: str | None = None
    """The column of trust, which may be in the users table instead."""
    decisions: Decisions | None = None
    """What to exclude and accept, from `read_decisions`."""

    @property
    def role(self) -> Role:
        """The columns to read."""
        return replace(REVIEWS, extras=names(self.trust))


def read_ratings(source: TableLike, reading: Reading, asked: RatingOptions) -> Ratings:
    """Read and check ratings."""
    return failing_once(partial(_read_once, source, asked), reading, source)


def _read_once(source: TableLike, asked: RatingOptions, reading: Reading) -> Ratings:
    table = load_once(source, asked.role, reading)
    if table.frame[USER].null_count() == len(table.frame):
        check_raters_unnamed(source, reading)
    ratings = check_ratings(table, asked)
    check_some_left(len(ratings.values), table.notes)
    if asked.scale is None and placeholders.may_hold_placeholder(*ratings.scale):
        counts = placeholders.whole_counts(ratings.values)
        if (value := placeholders.placeholder(counts)) is not None:
            rows = (table.frame[RATING] == value).arg_true()
            row = table.row_number(rows[0]) if len(rows) else None
            raise placeholders.unrated_or_scale(value, counts, reading, table.source, row)
    return ratings


def check_raters_unnamed(source: TableLike, reading: Reading) -> None:
    """Look through the other columns of ratings that have no users, unless told of none."""
    if USER not in reading.columns:
        check_no_rater_column(load_once(source, replace(REVIEWS, keeps_others=True), reading))


def check_some_left(count: int, notes: Notes) -> None:
    """Refuse a job whose every rating was dropped. No single shard can tell."""
    if not count:
        problem = "no rating is left once the unrated and excluded rows are dropped."
        if WITH_NO_VALUE in notes and not any(what.endswith("_excluded") for what in notes):
            problem = "no rated item has a value to roll up. Are the items' ids of the same kind?"
        raise InputError(problem, source=notes["source"])


def check_ratings(table: Table, asked: RatingOptions) -> Ratings:
    """Check a table that holds all the ratings of its users."""
    in_thumbs = _make_numeric(table)
    _drop_unrated(table)
    dates = asked.dates
    decided = matches = times = None
    accepted = NO_FLAGS
    if asked.decisions is not None:
        if asked.decisions.selectors[START].count():
            _check_dated(table)
            dates = "optional" if dates == "unused" else dates  # A rollup is decided by its days.
        decided, accepted, matches, times = apply_decisions(table, asked.decisions)
    values = table.frame[RATING].to_numpy()
    stated = (0, 1) if in_thumbs and asked.scale is None else asked.scale
    scale = _checked_scale(table, values, stated)
    column = trust_column(table, asked.trust)
    trust = NO_FACTORS if column is None else read_trust(table, column)
    pairs = arrange(table)
    if times is None or dates != "optional":  # Dates in text are too slow to read twice.
        times = _times_asked_for(table, dates)
    by_row = [each for each in (values, times, trust, accepted) if each is not None and len(each)]
    pairs = guests_apart(table, pairs, by_row)
    table.count("ratings_by_guests", pairs.user_ids.null_count())
    if (repeats := pairs.repeats()).any():
        check_no_shared_id(table, pairs, repeats)
        moments = _times(table) if times is None else times
        pairs, values = latest_votes(table, pairs, values, repeats, moments, trust)

    def in_order(by_row: Floats) -> Floats:
        return by_row if pairs.rows is None or not len(by_row) else take(by_row, pairs.rows)

    days = NO_DAYS if times is None else in_order(_days(times))
    table.count("ratings_without_a_date", int(len(days) - np.count_nonzero(days)))
    days = days if days.any() else NO_DAYS
    exact = in_order(times) if times is not None and asked.dates == "complete" else NO_FACTORS
    return Ratings(
        user_ids=pairs.user_ids,
        item_ids=pairs.item_ids,
        offsets=pairs.offsets,
        items=pairs.items,
        values=frozen(in_order(values)),
        times=exact,
        days=days,
        trust=in_order(trust),
        accepted=in_order(accepted),
        decided=decided,
        scale=scale,
        notes=table.notes,
        kind=table.kind,
        matches=matches,
    )


def _make_numeric(table: Table) -> bool:
    """Turn the ratings into narrow numbers, and say whether they were thumbs."""
    cells = table.frame[RATING]
    first = cells.drop_nulls().head(100)
    in_words = not first.dtype.is_numeric() and not table.text(first).str.contains(r"[\d★⭐]").any()
    if table.reading.missing or not cells.dtype.is_numeric():
        cells = pl.Series(RATING, table.numbers(RATING))
    table.frame = table.frame.with_columns(narrowed(cells))
    return in_words and bool(cells.drop_nans().is_in([0.0, 1.0]).all())


def _drop_unrated(table: Table) -> None:
    """Drop the rows that hold no rating, and the ratings that they withdraw."""
    cells = table.frame[RATING]
    reasons = {}
    if cells.has_nulls() or cells.dtype.is_float():
        reasons["rows_without_a_rating_dropped"] = np.isnan(cells.to_numpy())
    if table.reading.unrated is not None:
        reasons["unrated_rows_dropped"] = cells.to_numpy() == float(table.reading.unrated)
    unrated = np.logical_or.reduce(list(reasons.values()))
    can_be_traced = table.frame[USER].count() or REVIEW in table.frame
    if unrated.any() and can_be_traced and TIMESTAMP in table.frame:
        reasons["withdrawn_ratings_dropped"] = withdrawn(table, unrated, seconds(table, TIMESTAMP))
    dropped = np.zeros(len(cells), bool)
    for reason, rows in reasons.items():
        table.drop(rows[~dropped], reason)
        dropped |= rows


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


def _times_asked_for(table: Table, dates: Dates) -> Floats | None:
    if dates == "complete":
        _check_dated(table)
        return _past_times(table)
    try:
        return _times(table) if dates == "optional" else None
    except InputError as error:
        raise InputError(
            error.problem,
            f"{error.advice} To rank without dates, add {{}}.".lstrip(),
            *error.options,
            Option("columns", {TIMESTAMP: ""}),
            source=error.source,
            row=error.row,
            guesses=error.guesses,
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
