"""Whether lists kept a policy's floors, ceilings and caps, overall and in each period."""

from typing import Any

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints, owners, take_rows
from evenrank.audit.lists.exposure import Testing, binomial_variance
from evenrank.audit.lists.item_groups import ItemSets
from evenrank.audit.lists.log import Log
from evenrank.audit.lists.periods import Periods, units_by_period
from evenrank.audit.lists.promises import Promise, Promises
from evenrank.audit.lists.shares import ItemLists
from evenrank.audit.verdicts import LOWER, NOT_TESTED, margins, two_sided, verdicts
from evenrank.reputation.spread import CONFIDENCE
from evenrank.reranking.selection.constraints import Kind
from evenrank.reranking.selection.measures import slot_weights
from evenrank.tables.columns import LIFTED_CAPS, PINNED
from evenrank.tables.keys.numbering import number

FLOOR = "floor"
CEILING = "ceiling"
CAP = "cap"
BEST_EFFORT = "best-effort floor"

MET = "met"
NEARLY_MET = "within a tenth"
MISSED = "missed"
SHORT = "short"
"""A best-effort floor that is missed by over a tenth, which fails nothing."""

_TOLERANCE = 0.1
_ROUNDING = 1e-9
_BLOCKS = 64  # Of users, in each period.
_SCHEMA: dict[str, Any] = {
    "constraint": pl.String,
    "kind": pl.String,
    "start": pl.Datetime,
    "end": pl.Datetime,
    "target": pl.Float64,
    "achieved": pl.Float64,
    "achieved_low": pl.Float64,
    "achieved_high": pl.Float64,
    "lists": pl.Int64,
    "lists_over": pl.Int64,
    "verdict": pl.String,
}


def constraint_table(
    promises: Promises, log: Log, periods: Periods | None, testing: Testing
) -> pl.DataFrame:
    """A row for each constraint over the whole log and, unless it is best effort, in each period.

    The tests use the whole of `testing.allowance`.
    """
    spans = _Spans(log, periods)
    shown = log.read.shown
    weights = slot_weights(promises.file.stated.measure, shown.k)[shown.places]
    lists = ItemLists.of(shown.offsets, log.items, weights)
    tables = [pl.DataFrame(schema=_SCHEMA)]
    if strict := [each for each in promises.shares if each.strict]:
        sets = ItemSets([promises.members(strict)])
        tables.append(_strict_rows(strict, sets, lists, log, spans, testing))
    tables += [_cap_rows(promises, name, log, spans) for name in promises.catalogue.caps]
    if best_effort := [each for each in promises.shares if not each.strict]:
        by_item = lists.item_shares(promises.catalogue.unknown + 1)
        rows = _best_effort_rows(best_effort, by_item @ promises.members(best_effort))
        tables.append(rows.with_columns(lists=len(log.units.codes)))
    return pl.concat(tables, how="diagonal_relaxed").fill_nan(None)


class _Spans:
    """The whole log, and then each of its periods."""

    def __init__(self, log: Log, periods: Periods | None) -> None:
        self.table = pl.DataFrame([(None, None)], ["start", "end"], orient="row")
        self.period_of_list: Ints = np.zeros(len(log.units.codes), np.uint32)
        self.periods = 1
        self.units = np.array([len(log.units.keys)])
        if periods is not None:
            dates = periods.table.select("start", "end")
            self.table = pl.concat([self.table, dates], how="vertical_relaxed")
            self.period_of_list = periods.of_list
            self.periods = len(periods.table)
            self.units = np.append(self.units, units_by_period(log, periods.of_list, self.periods))
        self.table = self.table.with_columns(lists=self.counts(self.period_of_list))

    def from_periods(self, by_period: Floats, reduce: np.ufunc = np.add) -> Floats:
        """Turn a first axis of periods into one of spans."""
        whole = reduce.reduce(by_period, axis=0, keepdims=True)
        return np.asarray(np.concatenate([whole, by_period]) if self.periods > 1 else whole)

    def counts(self, periods: Ints) -> Ints:
        """How many of these period numbers are in each span."""
        return self.from_periods(np.bincount(periods, minlength=self.periods))


def _strict_rows(
    strict: list[Promise],
    sets: ItemSets,
    lists: ItemLists,
    log: Log,
    spans: _Spans,
    testing: Testing,
) -> pl.DataFrame:
    """Arrays here are [constraint, span]. Errors come from blocks of whole users."""
    blocks = testing.bootstrap.blocks(log.units.keys)[log.units.codes] % _BLOCKS
    buckets = spans.period_of_list * _BLOCKS + blocks
    by_bucket = lists.sums(sets, buckets, spans.periods * _BLOCKS)
    by_period = by_bucket.reshape(-1, spans.periods, _BLOCKS).swapaxes(0, 1)
    by_span = spans.from_periods(by_period).swapaxes(0, 1)
    amounts = by_span[:-1]
    totals = by_span[-1]
    whole = totals.sum(axis=1)
    achieved = amounts.sum(axis=2) / whole

    filled = np.count_nonzero(totals, axis=1)
    degrees = np.where((filled > 1) & (testing.units > 0), filled - 1, np.nan)
    residuals = amounts - achieved[..., None] * totals
    variances = (residuals**2).sum(axis=2) / whole**2 * filled / degrees
    # A share of 0 varies between no users, so slots filled at random set the least error.
    targets = np.array([each.target for each in strict])[:, None]
    observations = log.independent_slots * spans.units / spans.units[0]
    errors = np.sqrt(np.maximum(variances, binomial_variance(targets, observations)))
    margin = margins(np.sqrt(variances), degrees, 1 - CONFIDENCE)

    is_ceiling = np.array([each.kind == Kind.CEILING for each in strict])[:, None]
    room = np.where(is_ceiling, targets - achieved, achieved - targets).ravel()
    p_values = two_sided(achieved - targets, errors, degrees).ravel()
    in_a_period = np.tile(np.arange(len(whole)) > 0, len(strict))
    _, tested = verdicts(room, p_values, in_a_period, testing.allowance)
    beyond_tolerance = tested.replace({LOWER: MISSED}).to_numpy()

    names = pl.DataFrame({"constraint": [each.name for each in strict], "target": targets[:, 0]})
    names = names.with_columns(kind=np.where(is_ceiling[:, 0], CEILING, FLOOR))
    rows = names.join(spans.table, how="cross", maintain_order="left_right")
    return rows.with_columns(
        achieved=achieved.ravel(),
        achieved_low=np.maximum(achieved - margin, 0).ravel(),
        achieved_high=np.minimum(achieved + margin, 1).ravel(),
        verdict=_by_room(room, rows["target"].to_numpy(), beyond_tolerance.astype(str)),
    )


def _best_effort_rows(floors: list[Promise], achieved: Floats) -> pl.DataFrame:
    targets = np.array([each.target for each in floors])
    columns = {
        "constraint": [each.name for each in floors],
        "kind": BEST_EFFORT,
        "target": targets,
        "achieved": achieved,
        "verdict": _by_room(achieved - targets, targets, SHORT),
    }
    return pl.DataFrame(columns)


def _by_room(room: Floats, targets: Floats, otherwise: Any) -> pl.Series:
    """The verdicts, given how far each share is on the right side of its target."""
    cases = [room >= -_ROUNDING, room >= -_TOLERANCE * targets - _ROUNDING]
    return pl.Series(np.select(cases, [MET, NEARLY_MET], otherwise))


def _cap_rows(promises: Promises, feature: str, log: Log, spans: _Spans) -> pl.DataFrame:
    """`achieved` is the most items of one value in any list to which the cap applied."""
    cap = promises.catalogue.caps[feature]
    rows = spans.table.with_columns(constraint=pl.lit(feature), kind=pl.lit(CAP), target=cap)
    if not log.whole_lists:
        return rows.with_columns(verdict=pl.lit(NOT_TESTED))
    most = _most_of_one_value(promises, feature, log)
    by_period = np.zeros(spans.periods, np.int64)
    np.maximum.at(by_period, spans.period_of_list, most)
    lists_over = spans.counts(spans.period_of_list[most > cap])
    return rows.with_columns(
        achieved=spans.from_periods(by_period, np.maximum),
        lists_over=lists_over,
        verdict=np.where(lists_over > 0, MISSED, MET),
    )


def _most_of_one_value(promises: Promises, feature: str, log: Log) -> Ints:
    """For each list, the largest count of a value of which the policy itself placed an item.

    Items with no value and unknown ones do not count, since a request may have described them.
    """
    catalogue = promises.catalogue
    shown = log.read.shown
    offsets, entries = take_rows(catalogue.buckets.offsets, log.items)
    slots = owners(offsets)
    buckets = catalogue.buckets.entries[entries]
    last = catalogue.shared_buckets[list(catalogue.caps).index(feature)]
    counted = (buckets >= last - len(catalogue.bucket_labels[feature])) & (buckets < last)
    slots = slots[counted]
    lists = shown.owners[slots]
    cells = number(lists * len(catalogue.bucket_limits) + buckets[counted]).codes
    bound = ~_exempt(log, feature, promises.file.stated.guards.keep_top)[slots]
    most = np.zeros(len(log.units.codes), np.int64)
    np.maximum.at(most, lists[bound], np.bincount(cells)[cells[bound]])
    return most


def _exempt(log: Log, feature: str, keep_top: int) -> Flags:
    """The slots that a cap does not bind: pins, the `keep_top` after them, and lifted lists."""
    shown = log.read.shown
    pinned = log.flags(PINNED)
    exempt = pinned
    if keep_top:
        exempt = pinned | (shown.places < shown.per_list(pinned)[shown.owners] + keep_top)
    if log.has(LIFTED_CAPS):
        table = log.read.first_of_each_list(LIFTED_CAPS)
        cells = "|" + table.text(table.frame[LIFTED_CAPS]).str.to_lowercase() + "|"
        lifted = cells.str.contains(f"|{feature.lower()}|", literal=True).fill_null(False)
        exempt = exempt | lifted.to_numpy()[shown.owners]
    return np.asarray(exempt)
