"""The measurements of one arm, which is the whole log unless that has several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from evenrank.audit.lists import baselines
from evenrank.audit.lists.activity import Activity
from evenrank.audit.lists.arms import Arm
from evenrank.audit.lists.baselines import Baseline, Offered, ShareOf, Stated
from evenrank.audit.lists.best_group import BestGroup
from evenrank.audit.lists.command import rerank_command
from evenrank.audit.lists.concentration import concentration_tables, most_shown
from evenrank.audit.lists.constraints import MISSED, constraint_table
from evenrank.audit.lists.exposure import Testing, change_columns, exposure_table
from evenrank.audit.lists.floor_search import FloorSearch
from evenrank.audit.lists.inputs import ListInputs
from evenrank.audit.lists.item_groups import VALUE, ItemGroups
from evenrank.audit.lists.log import Log
from evenrank.audit.lists.mitigation import mitigation_tables
from evenrank.audit.lists.owners import Owners
from evenrank.audit.lists.periods import Periods, cut_into_periods, period_table
from evenrank.audit.lists.providers import Slots, provider_table
from evenrank.audit.lists.settings import ListAuditSettings
from evenrank.audit.lists.shares import Shown
from evenrank.audit.lists.summary import ArmSummary
from evenrank.audit.lists.users import UsersSide, compare_users, unit_totals
from evenrank.errors import InputError
from evenrank.evaluation.offline import OfflineEvaluation
from evenrank.evaluation.resampling import Bootstrap
from evenrank.options import Option
from evenrank.tables.columns import TIMESTAMP, USER, naming
from evenrank.tables.features.items import Feature
from evenrank.tables.table import TableLike

_ROUNDING = 1e-12
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class ListsJob:
    """What the arms of one audit share. The allowances are each arm's."""

    sources: Mapping[str, TableLike]
    settings: ListAuditSettings
    inputs: ListInputs
    groups: ItemGroups
    bootstrap: Bootstrap
    provider: Feature | None
    statements_by: Feature | None
    owners: Sequence[Owners]
    allowance: float
    allowance_for_policy: float


class ArmMeasurements:
    """One arm's tables and summary."""

    def __init__(self, job: ListsJob, arm: Arm) -> None:
        self._job = job
        self._settings = job.settings
        self._inputs = job.inputs
        self._arm = arm
        self._log = arm.log
        self._periods = self._cut_into_periods()
        self.shown = self._shown(arm.log, self._periods)
        self._own_order = arm.log.in_own_order(job.inputs.catalogue)
        self._earlier = job.inputs.before.get(arm.name)
        self._before = self._earlier or self._own_order
        self._users_side: UsersSide | None = None
        self.users_error: InputError | None = None
        """Why this arm's users cannot be compared, which need not be true of another's."""
        try:
            self._users_side = self._compare_users() if job.settings.by else None
        except InputError as error:
            if error.source not in (None, arm.log.read.table.source):
                raise
            self.users_error = error

    @cached_property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Those that apply, by name."""
        job = self._job
        inputs = self._inputs
        tables = {"groups": self._groups_table()}
        by_item = self.shown.samples["exposure"].lists.item_shares(inputs.catalogue.unknown + 1)
        tables["concentration"], tables["never_shown"] = concentration_tables(
            by_item, inputs.in_stock, job.provider
        )
        tables["most_shown"] = most_shown(by_item[:-1], self._log, inputs.items)
        if self._periods is not None:
            tables["periods"] = period_table(self._periods, job.groups, self.shown, self._baseline)
        if inputs.promises is not None and self._arm.name in inputs.under_policy:
            testing = self._testing._replace(allowance=job.allowance_for_policy)
            tables["constraints"] = constraint_table(
                inputs.promises, self._log, self._periods, testing
            )
        if job.statements_by is not None:
            tables["providers"] = self._statements(job.statements_by)
        if side := self._users_side:
            tables |= {"user_classes": side.classes, "user_groups": side.groups}
        if search := self._floor_search:
            tables |= mitigation_tables(
                search,
                tables["groups"],
                column=self.shown.column,
                step=self._settings.step,
                max_loss=self._settings.max_loss,
                command=rerank_command(job.sources, inputs, self._settings, self._log.read.shown.k),
            )
        return tables

    def summary(self) -> ArmSummary:
        """The arm's overall counts, and what it failed."""
        log = self._log
        side = self._users_side
        checked = self._settings.fail_under is not None and not self._arm.replaced
        under = self._under(self._settings.fail_under or 0) if checked else []
        compared_with = "before" if self._earlier else "own order"
        return {
            "lists": len(log.units.codes) if log.whole_lists else None,
            "slots": len(log.items),
            "unknown_slots": int((log.items == self._inputs.catalogue.unknown).sum()),
            "users": log.users,
            "resampled_by": log.unit if log.testable else None,
            "k": log.read.shown.k,
            "dates": [] if log.times is None else [_date(log.times.min()), _date(log.times.max())],
            "period": self._periods.name if self._periods else None,
            "choices": self._choices(),
            "compared_with": compared_with if self._before else None,
            "by": side.by if side else [],
            "activity": self._activity.source if side else None,
            "all_users": side.overall if side else {},
            "unchanged": self._unchanged(),
            "checked": checked,
            "under": under,
            "failed": self._missed() + under,
        }

    def _cut_into_periods(self) -> Periods | None:
        if self._settings.period is not None and self._log.times is None:
            advice = "{} needs the time of each row. Name its column with {}."
            raise InputError("", advice, Option("period"), naming(TIMESTAMP))
        return cut_into_periods(self._log, self._settings.period)

    def _shown(self, log: Log, periods: Periods | None = None) -> Shown:
        # For the best group's rate, to be selected is to be in the list, wherever.
        worth = np.ones(len(log.items)) if self._settings.by_rate else log.worth
        of_list = periods.of_list if periods else None
        return Shown.of(log, worth, self._settings.column, self._job.bootstrap, of_list)

    @cached_property
    def _testing(self) -> Testing:
        user_measures = (1 + (self._inputs.relevant is not None)) if self._settings.by else 0
        with_changes = 1 + (self._before is not None)
        return Testing(
            bootstrap=self._job.bootstrap,
            seed=self._settings.seed,
            units=len(self._log.units.keys) if self._log.testable else 0,
            allowance=self._job.allowance,
            other_measures=(1 + user_measures) * with_changes - 1,
        )

    def _groups_table(self) -> pl.DataFrame:
        job = self._job
        by_item = self.shown.judged.lists.item_shares(self._inputs.catalogue.unknown + 1)
        table = exposure_table(
            job.groups,
            self.shown,
            by_item,
            self._inputs.in_stock,
            self._baseline,
            job.owners,
            self._testing,
        )
        if self._before is None:
            return table
        before = self._shown(self._before)
        return table.hstack(
            change_columns(job.groups, self.shown, before, self._baseline, self._testing)
        )

    @cached_property
    def _offered(self) -> Offered | None:
        if (candidates := self._inputs.candidate_lists) is None:
            return None
        policy = self._inputs.reranker.policy
        return baselines.candidates_of(self._log, self.shown.judged, candidates, policy)

    @cached_property
    def _baseline(self) -> Baseline:
        chosen = self._settings.baseline
        groups = self._job.groups
        catalogue = self._inputs.catalogue
        relevant = self._inputs.relevant
        shown = self.shown.judged
        if isinstance(chosen, Mapping):
            return Stated.of(chosen, catalogue, groups)
        if chosen == "demand" and relevant is not None:
            choices = baselines.held_out_choices(relevant, catalogue, self._job.bootstrap)
            return ShareOf(groups, choices)
        if self._lacks_clicks:
            return Stated(np.full((groups.count, 1), np.nan))
        if chosen == "demand":
            return ShareOf(groups, baselines.clicked(self._log, shown))
        if chosen == "best-group" and self._offered:
            return BestGroup.of(groups, self._offered.sample, shown, catalogue)
        if chosen == "candidates" and self._offered:
            by_lot = baselines.drawn_at_random(self._offered.sample, self._log, shown)
            return ShareOf(groups, by_lot)
        return ShareOf(groups, baselines.whole_catalogue(self._inputs.in_stock))

    @cached_property
    def _lacks_clicks(self) -> bool:
        """Whether demand is that of clicks, and only other arms have any."""
        if self._settings.baseline != "demand" or self._inputs.relevant is not None:
            return False
        return not self._log.was_clicked and any(
            arm.log.was_clicked for arm in self._inputs.arms.shown
        )

    def _choices(self) -> int | None:
        if self._lacks_clicks:
            return 0
        if self._settings.baseline != "demand" or not isinstance(self._baseline, ShareOf):
            return None
        by_item = self._baseline.basis.lists.item_sums(self._inputs.catalogue.unknown + 1)
        return round(float(by_item.sum()))

    def _statements(self, provider: Feature) -> pl.DataFrame:
        log = self._log
        offered = self._offered
        own_order = None
        if self._own_order is not None:
            own_order = Slots.of(self._own_order)
        elif offered is not None and offered.in_order:
            own_order = Slots.top_of(offered.sample.lists, log)
        elif self._earlier is not None:
            own_order = Slots.earlier(self._earlier, log)
        promises = self._inputs.promises if self._arm.name in self._inputs.under_policy else None
        return provider_table(
            provider,
            height=self._inputs.catalogue.unknown + 1,
            log=log,
            own_order=own_order,
            candidates=offered.sample.lists if offered else None,
            floors=promises.floors_on(provider.name) if promises else {},
        )

    @cached_property
    def _activity(self) -> Activity:
        return Activity.of(self._log, self._inputs.reranker.policy, self._inputs.relevant)

    def _compare_users(self) -> UsersSide:
        inputs = self._inputs
        totals = unit_totals(self._log, self._before, inputs.catalogue, inputs.relevant)
        return compare_users(
            self._log, totals, inputs.users, self._settings.by, self._activity, self._testing
        )

    @cached_property
    def _floor_search(self) -> FloorSearch | None:
        """The best group's rate moves as floors lift the others, so it can be no floor itself."""
        inputs = self._inputs
        read = inputs.candidates
        if read is None or inputs.relevant is None or self._settings.by_rate:
            return None
        if "unordered" in read.notes or not next(iter(read.chunks)).table.frame[USER].count():
            return None
        if not len(inputs.catalogue.protected):
            return None
        k = self._log.read.shown.k
        evaluation = OfflineEvaluation(
            inputs.reranker, read, inputs.relevant, k, self._job.bootstrap
        )
        return FloorSearch(evaluation, self._job.groups, self._settings.measure)

    def _unchanged(self) -> dict[str, float]:
        if self._floor_search is None:
            return {}
        own_order = self._floor_search.unchanged
        return {
            "ndcg": float(own_order.accuracy.ndcg[0]),
            "share": float(own_order.share[0]),
            "exposure": float(own_order.exposure[0]),
        }

    def _under(self, least: float) -> list[str]:
        judged = self.tables["groups"].filter(kind=VALUE)
        if "periods" in self.tables:
            judged = self.tables["periods"].filter(start=pl.col("start").max())
        short = pl.col(f"{self.shown.column}_ratio") < least - _ROUNDING
        return judged.filter(short.fill_null(True))["group"].to_list()

    def _missed(self) -> list[str]:
        if "constraints" not in self.tables:
            return []
        missed = self.tables["constraints"].filter(verdict=MISSED)
        names = missed.select(pl.format("{} on {}", "kind", "constraint")).to_series()
        return names.unique(maintain_order=True).to_list()


def _date(seconds: float) -> str:
    return (_EPOCH + timedelta(seconds=float(seconds))).date().isoformat()
