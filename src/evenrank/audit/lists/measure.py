"""The measurements of an audit of lists."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import polars as pl

from evenrank.audit.lists import baselines
from evenrank.audit.lists.baselines import Baseline, ShareOf, Stated
from evenrank.audit.lists.best_group import BestGroup
from evenrank.audit.lists.command import rerank_command
from evenrank.audit.lists.concentration import concentration_tables, most_shown
from evenrank.audit.lists.exposure import Testing, exposure_table
from evenrank.audit.lists.floor_search import FloorSearch
from evenrank.audit.lists.inputs import ListInputs
from evenrank.audit.lists.item_groups import VALUE, ItemGroups
from evenrank.audit.lists.log import Log, Unit
from evenrank.audit.lists.mitigation import mitigation_tables
from evenrank.audit.lists.periods import cut_into_periods, period_table
from evenrank.audit.lists.settings import ListAuditSettings
from evenrank.audit.lists.shares import ItemLists, Sample
from evenrank.audit.lists.users import UserTotals, compare_users
from evenrank.audit.measurements import AuditSummary, Measurements
from evenrank.errors import InputError
from evenrank.evaluation.offline import OfflineEvaluation
from evenrank.evaluation.read_lists import cut_lists
from evenrank.evaluation.resampling import Bootstrap
from evenrank.options import Option
from evenrank.tables.columns import TIMESTAMP, USER, naming
from evenrank.tables.table import TableLike

_ROUNDING = 1e-12


class ListsSummary(AuditSummary):
    """The settings and overall counts of an audit of lists.

    Attributes:
        lists: Their number; None where the log does not say which rows were shown together.
        users: Those who have an id.
        resampled_by: `"user"`, `"request"` or `"stretch"` of the log; None where nothing is tested.
        period: The length of a period; None where there are not two.
        all_users: The number of users compared by attribute, and each measure over all of them.
        unchanged: `ndcg`, `share` and `exposure` in the recommender's own order.
    """

    lists: int | None
    slots: int
    users: int
    resampled_by: Unit | None
    k: int
    protect: dict[str, list[str]]
    baseline: str
    baseline_chosen: bool
    provider: str | None
    intersections_left_out: int
    period: str | None
    by: list[str]
    all_users: dict[str, float]
    fail_under: float | None
    failed: list[str]
    max_loss: float | None
    step: float
    unchanged: dict[str, float]


def measure_lists(
    sources: Mapping[str, TableLike], settings: ListAuditSettings
) -> Measurements[ListsSummary]:
    """Measure the `lists` among the sources; the others, but for `items`, may be None."""
    settings.check(sources)
    bootstrap, inputs = Bootstrap(settings.seed), ListInputs.read(sources, settings)
    log, catalogue, groups = inputs.log, inputs.catalogue, ItemGroups(inputs.catalogue)
    if settings.period is not None and log.times is None:
        needs = Option("period"), naming(TIMESTAMP)
        raise InputError("", "{} needs the time of each row. Name its column with {}.", *needs)
    periods = cut_into_periods(log, settings.period)
    shown = _sample(log, bootstrap, settings)._replace(periods=periods and periods.of_list)
    before = inputs.before and _sample(inputs.before, bootstrap, settings)
    baseline = _baseline(inputs, groups, shown, bootstrap, settings)
    provider = None if settings.provider is None else inputs.items.feature(settings.provider)
    user_measures = 0 if sources["users"] is None else 1 + (inputs.relevant is not None)
    others = (1 + user_measures) * (1 + (before is not None)) - 1
    testing = Testing(
        bootstrap, settings.seed, len(log.units.keys) * log.testable, others, provider
    )

    by_item = shown.lists.item_shares(catalogue.unknown + 1)
    concentration, never_shown = concentration_tables(by_item[:-1], provider)
    tables = {
        "groups": exposure_table(groups, shown, by_item, baseline, before, testing),
        "concentration": concentration,
        "never_shown": never_shown,
        "most_shown": most_shown(by_item[:-1], log, inputs.items),
    }
    notes, side = inputs.notes(), None
    if periods is not None:
        tables["periods"] = period_table(periods, groups, shown, baseline)
    if sources["users"] is not None:
        now = UserTotals.of(log, catalogue, inputs.relevant)
        was = inputs.before and UserTotals.of(inputs.before, catalogue, inputs.relevant)
        reading = settings.reading_of("users")
        side = compare_users(now, was, sources["users"], settings.by, reading, testing)
        tables |= {"user_classes": side.classes, "user_groups": side.groups}
        notes["users"] = side.notes
    unchanged = {}
    if search := _floor_search(inputs, groups, bootstrap, settings):
        command = rerank_command(sources, inputs, settings)
        tables |= mitigation_tables(
            search, tables["groups"], settings.step, settings.max_loss, command
        )
        own_order = search.unchanged
        unchanged = {
            "ndcg": float(own_order.accuracy.ndcg[0]),
            "share": float(own_order.share[0]),
            "exposure": float(own_order.exposure[0]),
        }
    summary: ListsSummary = {
        "inputs": notes,
        "lists": len(log.units.codes) if log.whole_lists else None,
        "slots": len(log.items),
        "users": log.users,
        "resampled_by": log.unit if log.testable else None,
        "k": log.read.shown.k,
        "protect": catalogue.protect(),
        "baseline": settings.baseline_name,
        "baseline_chosen": settings.baseline is not None,
        "provider": provider.name if provider else None,
        "intersections_left_out": groups.intersections_left_out,
        "period": periods.name if periods else None,
        "by": side.by if side else [],
        "all_users": side.overall if side else {},
        "fail_under": settings.fail_under,
        "failed": _failed(tables, settings.fail_under),
        "max_loss": settings.max_loss,
        "step": settings.step,
        "unchanged": unchanged,
        "seed": settings.seed,
        "reading": asdict(settings.reading),
    }
    return Measurements(tables, summary, log.read.table.kind)


def _sample(log: Log, bootstrap: Bootstrap, settings: ListAuditSettings) -> Sample:
    lists, worth = ItemLists.discounted(log.read.shown, log.items), log.read.shown.worth
    evenness = worth.mean() ** 2 / (worth @ worth / len(worth))
    if settings.baseline == "best-group":  # To be selected is to be in the list, wherever.
        lists, evenness = lists.unweighted(), 1.0
    blocks = bootstrap.blocks(log.units.keys).astype(np.uint32)[log.units.codes]
    return Sample(lists, blocks, observations=evenness * log.independent_slots)


def _baseline(
    inputs: ListInputs,
    groups: ItemGroups,
    shown: Sample,
    bootstrap: Bootstrap,
    settings: ListAuditSettings,
) -> Baseline:
    log, catalogue, chosen = inputs.log, inputs.catalogue, settings.baseline
    if isinstance(chosen, Mapping):
        return Stated.of(chosen, catalogue, groups)
    if chosen == "demand" and inputs.relevant is not None:
        return ShareOf(groups, baselines.held_out_choices(inputs.relevant, catalogue, bootstrap))
    if chosen == "demand":
        return ShareOf(groups, baselines.clicked(log, shown))
    if inputs.candidates is None or chosen not in ("candidates", "best-group"):
        return ShareOf(groups, baselines.whole_catalogue(catalogue))
    candidates = baselines.candidates_of(log, shown, cut_lists(inputs.candidates), catalogue)
    if chosen == "best-group":
        return BestGroup.of(groups, candidates, shown, catalogue)
    return ShareOf(groups, baselines.drawn_at_random(candidates, log))


def _floor_search(
    inputs: ListInputs, groups: ItemGroups, bootstrap: Bootstrap, settings: ListAuditSettings
) -> FloorSearch | None:
    """The best group's rate moves as floors lift the others, so it can be no floor itself."""
    read, relevant, k = inputs.candidates, inputs.relevant, inputs.log.read.shown.k
    if read is None or relevant is None or settings.baseline == "best-group":
        return None
    if "unordered" in read.notes or not next(iter(read.chunks)).table.frame[USER].count():
        return None
    return FloorSearch(OfflineEvaluation(inputs.reranker, read, relevant, k, bootstrap), groups)


def _failed(tables: Mapping[str, pl.DataFrame], least: float | None) -> list[str]:
    if least is None:
        return []
    judged = tables["groups"].filter(kind=VALUE)
    if "periods" in tables:
        judged = tables["periods"].filter(start=pl.col("start").max())
    short = (pl.col("exposure_ratio") < least - _ROUNDING).fill_null(True)
    return judged.filter(short)["group"].to_list()
