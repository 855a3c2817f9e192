"""Arms side by side, and each against its control, with intervals over users."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, ratio, sums_by
from evenrank.audit.lists.arms import Arm
from evenrank.audit.lists.exposure import binomial_variance, degrees_of, resampled_errors
from evenrank.audit.lists.inputs import ListInputs
from evenrank.audit.lists.item_groups import ItemGroups
from evenrank.audit.lists.log import Log
from evenrank.audit.lists.shares import Shown, by_resample
from evenrank.audit.lists.users import Totals, accuracy_by_list
from evenrank.audit.verdicts import margins, two_sided, verdicts
from evenrank.errors import InputError
from evenrank.evaluation.resampling import BLOCKS, Bootstrap, with_interval
from evenrank.options import Option
from evenrank.reputation.spread import CONFIDENCE
from evenrank.tables.columns import CLICK, matches, naming
from evenrank.tables.hit_values import read_values

MEASURES = ("share", "exposure", "ndcg", "clicks", "value")


class _Means(NamedTuple):
    """Some measures of one arm, each a row."""

    resampled: Floats
    """The real mean, then that of each resample of the users."""
    observations: Floats
    variances: Floats
    """Of one observation."""
    units: int
    """0 where there are too few for a test."""


class ArmComparison:
    """The table of arms, and the columns that compare each arm's groups with its control's."""

    def __init__(
        self,
        inputs: ListInputs,
        groups: ItemGroups,
        shown: Mapping[str, Shown],
        bootstrap: Bootstrap,
        allowance: float,
    ) -> None:
        """`allowance` is the part of the chance of a false verdict that all comparisons share."""
        self._inputs = inputs
        self._groups = groups
        self._shown = shown
        self._bootstrap = bootstrap
        # Each comparison has two sets of tests: the arm's measures, and its groups.
        self._part = allowance / max(2 * len(inputs.controls), 1)

    def table(self) -> pl.DataFrame:
        """A row for each arm."""
        arms = self._inputs.arms.shown
        by_list = {arm.name: self._by_list(arm) for arm in arms}
        measures = [name for name in MEASURES if all(name in each for each in by_list.values())]
        means = {
            arm.name: self._means(arm, [by_list[arm.name][name] for name in measures])
            for arm in arms
        }
        rows = []
        for arm in arms:
            own = means[arm.name]
            value, low, high = with_interval(own.resampled)
            by_suffix: dict[str, Any] = {"": value}
            if own.units:
                by_suffix |= {"_low": low, "_high": high}
            row = _counts(arm)
            if control := self._inputs.controls.get(arm.name):
                row["control"] = control.name
                against = self._differences(own, means[control.name], np.zeros(len(value), bool))
                by_suffix |= {f"_{name}": column for name, column in against.items()}
            for place, name in enumerate(measures):
                row |= {name + suffix: column[place] for suffix, column in by_suffix.items()}
            rows.append(row)
        table = pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)
        by_measure = [each for name in measures for each in table.columns if each.startswith(name)]
        return table.select(pl.exclude(by_measure), *by_measure)

    def group_columns(self, arm: Arm) -> pl.DataFrame:
        """Each group's part in the arm's control, and the arm's own less that."""
        control = self._inputs.controls[arm.name]
        theirs = self._group_means(control)
        against = self._differences(self._group_means(arm), theirs, self._groups.crossed)
        against["difference_verdict"] = against.pop("verdict")
        against["difference_p_holm"] = against.pop("p_holm")
        column = self._shown[arm.name].column
        return pl.DataFrame({f"{column}_control": theirs.resampled[:, 0], **against}).fill_nan(None)

    @cached_property
    def _accuracy(self) -> dict[str, Floats]:
        """Each list's nDCG, in the arms that the test table can judge. It must judge one."""
        if (relevant := self._inputs.relevant) is None:
            return {}
        by_arm = {}
        errors = []
        for arm in self._inputs.arms.shown:
            try:
                by_arm[arm.name] = accuracy_by_list(arm.log, relevant)
            except InputError as error:
                errors.append(error)
        if not by_arm:
            raise errors[0]
        return by_arm

    def _by_list(self, arm: Arm) -> dict[str, Totals]:
        inputs = self._inputs
        log = arm.log
        shown = log.read.shown
        each_once = np.ones(len(log.units.codes))
        undefined = Totals(np.zeros_like(each_once), np.zeros_like(each_once))
        totals = {}
        if len(inputs.catalogue.protected):
            protected = inputs.catalogue.protected_items[log.items]
            totals["share"] = Totals(shown.per_list(protected), np.diff(shown.offsets))
            exposure = shown.per_list(protected * log.worth)
            totals["exposure"] = Totals(exposure, shown.per_list(log.worth))
        if (ndcg := self._accuracy.get(arm.name)) is not None:
            totals["ndcg"] = Totals(np.nan_to_num(ndcg), ~np.isnan(ndcg))
        elif inputs.relevant is not None:
            totals["ndcg"] = undefined
        if inputs.has_clicks:
            clicks = log.amounts(CLICK) if log.has(CLICK) else np.zeros(len(log.items))
            totals["clicks"] = Totals(shown.per_list(np.maximum(clicks, 0)), each_once)
        if inputs.value is not None:
            if inputs.relevant is None or inputs.relevant.values is None:
                totals["value"] = Totals(shown.per_list(self._earned(log, inputs.value)), each_once)
            elif ndcg is None:
                totals["value"] = undefined
            else:
                totals["value"] = Totals(inputs.relevant.value(shown), totals["ndcg"].bases)
        return totals

    def _earned(self, log: Log, value: str) -> Floats:
        """Each slot's value, by the log or its item. Where there are clicks, only those earn."""
        table = log.read.table
        values = read_values(value, table, self._inputs.items)[log.read.rows]
        if self._inputs.has_clicks:
            return np.asarray(values * (log.amounts(CLICK) > 0 if log.has(CLICK) else 0))
        if not matches(value, table.frame.columns):
            raise InputError(
                f"nothing says which items were chosen, and so earned their {value}.",
                "Name the column of clicks with {}, or add {}.",
                naming(CLICK),
                Option("test"),
                source=table.source,
            )
        return np.asarray(values)

    def _means(self, arm: Arm, measures: list[Totals]) -> _Means:
        blocks = self._bootstrap.blocks(arm.log.units.keys)[arm.log.units.codes]
        by_block = [[sums_by(blocks, each, BLOCKS) for each in pair] for pair in measures]
        totals = self._bootstrap.totals(np.reshape(by_block, (len(measures), 2, BLOCKS)))
        own = [amounts[bases > 0] / bases[bases > 0] for amounts, bases in measures]
        return _Means(
            resampled=ratio(totals[:, 0], totals[:, 1]),
            observations=np.array([len(each) for each in own]),
            variances=np.array([each.var() if len(each) else np.nan for each in own]),
            units=_units(arm.log),
        )

    def _group_means(self, arm: Arm) -> _Means:
        sample = self._shown[arm.name].judged
        resampled = by_resample(self._bootstrap, sample, self._groups)
        has_items = self._groups.matrix.sum(axis=0) > 0
        return _Means(
            resampled=np.where(has_items[:, None], resampled, np.nan),
            observations=np.full(self._groups.count, sample.observations),
            variances=binomial_variance(resampled[:, 0], 1),
            units=_units(arm.log),
        )

    def _differences(self, own: _Means, control: _Means, crossed: Flags) -> dict[str, Any]:
        """The arm's means less the control's, with intervals and verdicts.

        A small arm with no click at all has no spread in the bootstrap. So the error is never
        taken as less than if both arms varied as they do on average.
        """
        differences = own.resampled - control.resampled
        squares = own.observations * own.variances + control.observations * control.variances
        least = ratio(squares, own.observations * control.observations)
        units = min(own.units, control.units)
        degrees = degrees_of(units)
        errors = resampled_errors(differences, units, least)
        observed = differences[:, 0]
        margin = margins(errors, degrees, 1 - CONFIDENCE)
        tests = verdicts(observed, two_sided(observed, errors, degrees), crossed, self._part)
        return {
            "difference": observed,
            "difference_low": observed - margin,
            "difference_high": observed + margin,
            **{each.name: each for each in tests},
        }


def _units(log: Log) -> int:
    return len(log.units.keys) if log.testable else 0


def _counts(arm: Arm) -> dict[str, Any]:
    log = arm.log
    return {
        "arm": arm.name,
        "checksum": arm.key.checksum,
        "users": log.users,
        "lists": len(log.units.codes),
        "slots": len(log.items),
    }
