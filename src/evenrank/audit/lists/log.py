"""Lists in whichever form a site keeps them: by user, by request, with no ids, or just one."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints
from evenrank.audit.pooling import FEWEST_PEOPLE
from evenrank.errors import InputError
from evenrank.evaluation.read_lists import ReadLists, each_row, first_k
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.tables.candidates.chunks import Candidates, read_candidates
from evenrank.tables.columns import (
    CANDIDATES,
    CLICK,
    ITEM,
    LISTS,
    RANK,
    REQUEST,
    SCORE,
    TIMESTAMP,
    USER,
    naming,
)
from evenrank.tables.keys.ids import NOBODY, column_keys
from evenrank.tables.keys.numbering import Numbered, number
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading
from evenrank.tables.table import Table, TableLike
from evenrank.tables.times import complete_seconds

_LOG = replace(LISTS, may_have=(*LISTS.may_have, TIMESTAMP, CLICK))
# The names that are given for a log's columns need not be those of its candidates.
_CANDIDATES = replace(CANDIDATES, needs_renamed=False)
_STRETCHES = 200
_LAST_SECOND = 3e10

Unit = Literal["user", "request", "stretch"]


class Log(NamedTuple):
    """Lists, and the units that are resampled: users or, failing that, what stands in for them."""

    read: ReadLists
    items: Ints
    """Each slot's item in the catalogue."""
    whole_lists: bool
    """False where nothing says which rows were shown together, so that each is a list of one."""
    unit: Unit
    units: Numbered
    """The unit of each list."""
    times: Floats | None
    """The time of each list, in seconds."""

    @property
    def testable(self) -> bool:
        """Whether there are enough units to say anything about chance."""
        return len(self.units.keys) >= FEWEST_PEOPLE

    @property
    def users(self) -> int:
        """The number of users who have an id."""
        return int((self.read.shown.user_keys[self.units.first_rows] != NOBODY).sum())

    @property
    def independent_slots(self) -> float:
        """One list's worth for each unit, since a user's lists may all be the same."""
        lists = len(self.units.codes)
        return len(self.items) * (1 if self.unit == "stretch" else len(self.units.keys) / lists)

    def clicks(self) -> Floats | None:
        """The clicks on each slot, where the log has them."""
        table = self.read.table
        if CLICK not in table.frame.columns:
            return None
        return np.fmax(table.numbers(CLICK)[self.read.rows], 0).astype(np.float64)


def read_log(source: TableLike, catalogue: Catalogue, k: int | None, reading: Reading) -> Log:
    """Read the first k places of each list."""
    table = load(source, _LOG, reading)
    table.frame = table.frame.drop(
        name for name in _LOG.may_have if name in table.frame and not table.frame[name].count()
    )
    if RANK in table.frame and table.frame[RANK].dtype.is_integer():
        # Ranks are compared as decimals several times; these are exact, and never copied.
        table.frame = table.frame.cast({RANK: pl.Float32})
    whole_lists = REQUEST in table.frame or _find_requests(table)
    read = first_k(read_candidates(table, reading, LISTS), k) if whole_lists else each_row(table, k)
    items = read.positions_in(catalogue, table.source)
    if not len(items):
        raise InputError(f"no row is in the first {read.shown.k} places.", source=table.source)
    table.count("rows_beyond_k_or_repeated", len(table.frame) - len(items))
    table.count("slots_with_unknown_items", int((items == catalogue.unknown).sum()))
    times = None
    if TIMESTAMP in table.frame:
        times = _seconds(read.first_of_each_list(TIMESTAMP))
    unit, keys = _units(read, times, whole_lists)
    log = Log(read, items, whole_lists, unit, number(keys), times)
    if unit == "user" and not log.testable and len(keys) > 1:
        problem = (
            f"too few users have a list: {log.users}. An audit needs {FEWEST_PEOPLE} or more, or "
            "it would describe individuals."
        )
        advice = "If these are public pages, say so with {}.", naming(REQUEST)
        raise InputError(problem, *(() if whole_lists else advice), source=table.source)
    return log


def read_log_candidates(source: TableLike, reading: Reading) -> Candidates:
    """Candidates. Those of a single ranking need no ids, and none need an order to be counted."""
    table = load(source, _CANDIDATES, reading.only_where_named())
    if REQUEST not in table.frame and not table.frame[USER].count():
        _as_one_list(table)
    if SCORE not in table.frame and RANK not in table.frame:
        table.frame = table.frame.with_columns(pl.lit(0.0).alias(SCORE))
        table.notes["unordered"] = "no score or rank"
    return read_candidates(table, reading)


def _distinct(frame: pl.DataFrame, *columns: str) -> int:
    return frame.select(columns).hash_rows().n_unique()


def _as_one_list(table: Table) -> None:
    table.frame = table.frame.with_columns(pl.lit(0).alias(REQUEST))


def _find_requests(table: Table) -> bool:
    """Tell the lists of a table with no request id apart, if its other columns can.

    Rows with ranks can always stand alone. Rows with only scores are refused where they are
    ambiguous, here or by `read_candidates`.
    """
    frame, ranked, has_users = table.frame, RANK in table.frame, table.frame[USER].count() > 0
    slot, moments = RANK if ranked else ITEM, 0
    if TIMESTAMP in frame:
        if ranked and not frame[USER].has_nulls() and _distinct(frame, USER, RANK) == len(frame):
            return True
        microseconds = np.rint(_seconds(table) * 1e6).astype(np.int64)
        timed = frame.with_columns(pl.Series(REQUEST, microseconds))
        moments = _distinct(timed, USER, REQUEST)
        if 2 * moments <= len(frame) == _distinct(timed, USER, REQUEST, slot):
            table.frame = timed
            table.count("lists_told_apart_by_time", moments)
            return True
    # A single ranking may have some ties, or a stray repeat.
    if not has_users and _distinct(frame, slot) > (0.5 if ranked else 0.9) * len(frame):
        _as_one_list(table)
        return True
    if not ranked and moments > frame[USER].n_unique():
        raise InputError(
            "the rows have scores and several times, and nothing says which were shown together.",
            "Name the column of requests with {}, or that of positions with {}.",
            naming(REQUEST),
            naming(RANK),
            source=table.source,
        )
    return not ranked or (has_users and TIMESTAMP not in frame)


def _seconds(table: Table) -> Floats:
    """A stray time that no calendar holds stays first or last."""
    return np.clip(complete_seconds(table, TIMESTAMP), -_LAST_SECOND, _LAST_SECOND)


def _units(read: ReadLists, times: Floats | None, whole_lists: bool) -> tuple[Unit, Ints]:
    users = read.shown.user_keys
    guests = users == NOBODY
    if not guests.any():
        return "user", users
    unit: Unit = "request" if whole_lists else "stretch"
    if whole_lists:
        others = column_keys(read.first_of_each_list(REQUEST).frame[REQUEST])
    else:
        # Rows that are close in time may be one visitor's, so they are resampled together.
        others = np.arange(len(users)) // max(len(users) // _STRETCHES, read.shown.k)
        if times is not None:
            others[np.argsort(times, kind="stable")] = others.copy()
    return unit if guests.all() else "user", np.where(guests, ~others, users)
