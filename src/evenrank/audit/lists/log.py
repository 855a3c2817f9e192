"""Lists in whichever form a site keeps them: by user, by request, with no ids, or just one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints
from evenrank.audit.pooling import FEWEST_PEOPLE
from evenrank.errors import InputError
from evenrank.evaluation.read_lists import ReadLists, each_row, first_k
from evenrank.options import Option
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection.measures import Measure, exposure_weights
from evenrank.tables.candidates.chunks import Candidates, read_candidates
from evenrank.tables.columns import (
    CANDIDATES,
    CLICK,
    INSERTED,
    ITEM,
    LIFTED_CAPS,
    LISTS,
    ORIGINAL_ITEM,
    PINNED,
    POLICY,
    POLICY_CHECKSUM,
    RANK,
    REQUEST,
    SCORE,
    TIMESTAMP,
    USER,
    matches,
    naming,
)
from evenrank.tables.keys.ids import NOBODY, column_keys
from evenrank.tables.keys.long_columns import long_column_keys
from evenrank.tables.keys.numbering import Numbered, number
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading
from evenrank.tables.table import Table, TableLike, check_coverage
from evenrank.tables.times import complete_seconds

_LOG = replace(LISTS, may_have=(*LISTS.may_have, TIMESTAMP, CLICK, POLICY))
_FROM_THE_SERVICE = (POLICY_CHECKSUM, ORIGINAL_ITEM, PINNED, LIFTED_CAPS, INSERTED)
# The names that are given for a log's columns need not be those of its candidates.
_CANDIDATES = replace(CANDIDATES, needs_renamed=False)
_STRETCHES = 200
_LAST_SECOND = 3e10

Unit = Literal["user", "request", "stretch"]


@dataclass(frozen=True, eq=False)
class Log:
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
    measure: Measure

    @cached_property
    def worth(self) -> Floats:
        """What each slot counts for in exposure."""
        shown = self.read.shown
        return exposure_weights(self.measure, shown.k)[shown.places]

    @property
    def testable(self) -> bool:
        """Whether there are enough units to say anything about chance."""
        return len(self.units.keys) >= FEWEST_PEOPLE

    @property
    def of_few_users(self) -> bool:
        """Whether figures about these lists would describe individuals."""
        return self.unit == "user" and not self.testable

    @property
    def users(self) -> int:
        """The number of users who have an id."""
        return int((self.read.shown.user_keys[self.units.first_rows] != NOBODY).sum())

    @property
    def independent_slots(self) -> float:
        """One list's worth for each unit, since a user's lists may all be the same."""
        lists = len(self.units.codes)
        return len(self.items) * (1 if self.unit == "stretch" else len(self.units.keys) / lists)

    def has(self, column: str) -> bool:
        """Whether the log has this column, with any cell filled."""
        frame = self.read.table.frame
        return column in frame and frame[column].count() > 0

    def amounts(self, column: str) -> Floats:
        """A column's number in each slot; 0 where it is empty."""
        numbers = self.read.table.numbers(column)[self.read.rows].astype(np.float64)
        return np.where(np.isnan(numbers), 0, numbers)

    def flags(self, column: str) -> Flags:
        """The slots for which a column says true; none where the log lacks it."""
        if not self.has(column):
            return np.zeros(len(self.items), bool)
        return self.read.table.flags(column)[self.read.rows]

    def clicks(self) -> Floats | None:
        """The clicks on each slot, where the log has them."""
        return np.maximum(self.amounts(CLICK), 0) if self.has(CLICK) else None

    @cached_property
    def was_clicked(self) -> bool:
        """Whether any slot has a click."""
        return self.has(CLICK) and bool((self.amounts(CLICK) > 0).any())

    def in_own_order(self, catalogue: Catalogue) -> "Log | None":
        """The same slots as the recommender had filled them, if the log says so of them all."""
        if not self.has(ORIGINAL_ITEM):
            return None
        table = self.read.table
        keys = long_column_keys(table.frame[ORIGINAL_ITEM])[self.read.rows]
        # Only an insert can stand past the end of the recommender's own list.
        if unsaid := int(((keys == NOBODY) & ~self.flags(INSERTED)).sum()):
            table.count("slots_without_an_original_item", unsaid)
            return None
        read = self.read._replace(shown=replace(self.read.shown, item_keys=keys))
        items = catalogue.index.find(keys)
        is_known = items < catalogue.unknown
        is_filled = keys != NOBODY
        missing = table.frame[ORIGINAL_ITEM][self.read.rows[is_filled & ~is_known]]
        check_coverage(
            int(is_known.sum()), int(is_filled.sum()), missing, table.source, "the items table"
        )
        return replace(self, read=read, items=items)


def load_log(
    source: TableLike, reading: Reading, wanted: Sequence[str], other_names: Mapping[str, str]
) -> Table:
    """A log's rows, with those of the `wanted` columns that it has.

    `other_names` are a policy's for standard columns. They hold only where the log has no such
    column, since the service and `rerank` write the standard names whatever they read.
    """
    extras = (*_FROM_THE_SERVICE, *wanted, *other_names.values())
    table = load(source, replace(_LOG, extras=extras), reading)
    for column, name in [*other_names.items(), *((each, each) for each in _FROM_THE_SERVICE)]:
        found = matches(name, table.frame.columns)
        if found and column not in table.frame and column in (*_LOG.may_have, *_FROM_THE_SERVICE):
            table.frame = table.frame.with_columns(table.frame[found[0]].alias(column))
    return table


def read_log(table: Table, catalogue: Catalogue, k: int | None, measure: Measure) -> Log:
    """Read the first k places of each list."""
    table.frame = table.frame.drop(
        name for name in _LOG.may_have if name in table.frame and not table.frame[name].count()
    )
    if RANK in table.frame and table.frame[RANK].dtype.is_integer():
        # Ranks are compared as decimals several times; these are exact, and never copied.
        table.frame = table.frame.cast({RANK: pl.Float32})
    whole_lists = REQUEST in table.frame or _find_requests(table)
    if whole_lists:
        read = first_k(read_candidates(table, table.reading, LISTS), k)
    else:
        read = each_row(table, k)
    items = read.positions_in(catalogue, table.source)
    if not len(items):
        raise InputError(f"no row is in the first {read.shown.k} places.", source=table.source)
    table.count("rows_beyond_k_or_repeated", len(table.frame) - len(items))
    table.count("slots_with_unknown_items", int((items == catalogue.unknown).sum()))
    times = _seconds(read.first_of_each_list(TIMESTAMP)) if TIMESTAMP in table.frame else None
    unit, keys = _units(read, times, whole_lists)
    return Log(read, items, whole_lists, unit, number(keys), times, measure)


def too_few_users(log: Log, of_what: str = "") -> InputError:
    """The refusal of an arm that is too small to be described."""
    source = log.read.table.source
    if log.unit != "user":
        problem = (
            f"there are too few lists{of_what}: {len(log.units.keys)}. Beside larger arms, an arm "
            f"needs {FEWEST_PEOPLE} or more."
        )
        return InputError(problem, "To describe it alone, add {}.", Option("where"), source=source)
    problem = (
        f"too few users have a list{of_what}: {log.users}. An audit needs {FEWEST_PEOPLE} or more, "
        "or it would describe individuals."
    )
    if log.whole_lists:
        return InputError(problem, source=source)
    advice = "If these are public pages, say so with {}."
    return InputError(problem, advice, naming(REQUEST), source=source)


def read_log_candidates(source: TableLike, reading: Reading) -> Candidates:
    """Candidates. Those of a single ranking need no ids, and none need an order to be counted."""
    table = load(source, _CANDIDATES, reading.only_where_named())
    if REQUEST not in table.frame and not table.frame[USER].count():
        _as_one_list(table)
    if SCORE not in table.frame and RANK not in table.frame:
        table.frame = table.frame.with_columns(pl.lit(0.0).alias(SCORE))
        table.notes["unordered"] = "no score or rank"
    return read_candidates(table, reading)


def distinct_rows(frame: pl.DataFrame, *columns: str) -> int:
    """How many combinations of these columns occur."""
    return frame.select(columns).hash_rows().n_unique()


def _as_one_list(table: Table) -> None:
    table.frame = table.frame.with_columns(pl.lit(0).alias(REQUEST))


def _find_requests(table: Table) -> bool:
    """Tell the lists of a table with no request id apart, if its other columns can.

    Rows with ranks can always stand alone. Rows with only scores are refused where they are
    ambiguous, here or by `read_candidates`.
    """
    frame = table.frame
    ranked = RANK in frame
    has_users = frame[USER].count() > 0
    slot = RANK if ranked else ITEM
    moments = 0
    if TIMESTAMP in frame:
        if (
            ranked
            and not frame[USER].has_nulls()
            and distinct_rows(frame, USER, RANK) == len(frame)
        ):
            return True
        microseconds = np.rint(_seconds(table) * 1e6).astype(np.int64)
        timed = frame.with_columns(pl.Series(REQUEST, microseconds))
        moments = distinct_rows(timed, USER, REQUEST)
        if 2 * moments <= len(frame) == distinct_rows(timed, USER, REQUEST, slot):
            table.frame = timed
            table.count("lists_told_apart_by_time", moments)
            return True
    # A single ranking may have some ties, or a stray repeat.
    if not has_users and distinct_rows(frame, slot) > (0.5 if ranked else 0.9) * len(frame):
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
