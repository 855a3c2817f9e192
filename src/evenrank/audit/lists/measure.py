"""The measurements of an audit of lists: each arm's, and what they come to together."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import cast

import numpy as np
import polars as pl

from evenrank.audit.lists.comparison import ArmComparison
from evenrank.audit.lists.inputs import ListInputs
from evenrank.audit.lists.item_groups import ItemGroups
from evenrank.audit.lists.judged import judged_column
from evenrank.audit.lists.measure_arm import ArmMeasurements, ListsJob
from evenrank.audit.lists.owners import find_owners
from evenrank.audit.lists.providers import likely_provider
from evenrank.audit.lists.settings import ListAuditSettings
from evenrank.audit.lists.summary import ArmSummary, ListsSummary, PolicySummary, SharedSummary
from evenrank.audit.measurements import Measurements, today
from evenrank.evaluation.resampling import Bootstrap
from evenrank.reranking.methods.targets import Targets
from evenrank.tables.columns import PINNED
from evenrank.tables.keys.ids import NOBODY
from evenrank.tables.table import TableLike

# Parts of the chance of a false verdict, where the audit has these questions.
_FOR_THE_POLICY = 0.2
_FOR_COMPARISONS = 0.4


def measure_lists(
    sources: Mapping[str, TableLike], settings: ListAuditSettings
) -> Measurements[ListsSummary]:
    """Measure the `lists` among the sources; the others, but for `items`, may be None."""
    settings.check(sources)
    inputs = ListInputs.read(sources, settings)
    job = _job(sources, settings, inputs)
    arms = {arm.name: ArmMeasurements(job, arm) for arm in inputs.arms.shown}
    errors = [arm.users_error for arm in arms.values() if arm.users_error]
    if len(errors) == len(arms):
        raise errors[0]
    tables = {name: dict(arm.tables) for name, arm in arms.items()}
    summaries = {name: arm.summary() for name, arm in arms.items()}
    kind = inputs.arms.shown[0].log.read.table.kind
    if not inputs.arms.several:
        (name,) = arms
        return Measurements(tables[name], _joined(_shared(job), summaries[name]), kind)

    shown = {name: arm.shown for name, arm in arms.items()}
    comparison = ArmComparison(inputs, job.groups, shown, job.bootstrap, _FOR_COMPARISONS)
    for arm in inputs.arms.shown:
        if arm.name in inputs.controls:
            own = tables[arm.name]
            own["groups"] = own["groups"].hstack(comparison.group_columns(arm))
    failed = pl.Series("failed", [bool(each["failed"]) for each in summaries.values()])
    together = {"arms": comparison.table().with_columns(failed), **_stacked(tables)}
    shared = _shared(job)
    each_arm = {
        name: Measurements(tables[name], _joined(shared, summaries[name]), kind) for name in arms
    }
    return Measurements(together, _joined(shared, _added_up(summaries, inputs)), kind, each_arm)


def _job(
    sources: Mapping[str, TableLike], settings: ListAuditSettings, inputs: ListInputs
) -> ListsJob:
    groups = ItemGroups(inputs.catalogue)
    provider = None if settings.provider is None else inputs.items.feature(settings.provider)
    owners = find_owners(inputs.items, groups, provider)
    for_policy = _FOR_THE_POLICY if inputs.promises else 0
    for_comparisons = _FOR_COMPARISONS if inputs.controls else 0
    return ListsJob(
        sources=sources,
        settings=settings,
        inputs=inputs,
        groups=groups,
        bootstrap=Bootstrap(settings.seed),
        provider=provider,
        statements_by=provider or likely_provider(inputs.items, inputs.promises, owners),
        owners=owners,
        allowance=(1 - for_policy - for_comparisons) / len(inputs.arms.shown),
        allowance_for_policy=for_policy / max(len(inputs.under_policy), 1),
    )


def _stacked(by_arm: Mapping[str, Mapping[str, pl.DataFrame]]) -> dict[str, pl.DataFrame]:
    """The arms' tables of each name one below the other, with a first column `arm`."""
    parts: dict[str, list[pl.DataFrame]] = {}
    for arm, tables in by_arm.items():
        for name, table in tables.items():
            named = table.with_columns(arm=pl.lit(arm)).select("arm", pl.exclude("arm"))
            parts.setdefault(name, []).append(named)
    return {name: pl.concat(each, how="diagonal_relaxed") for name, each in parts.items()}


def _joined(shared: SharedSummary, own: ArmSummary) -> ListsSummary:
    return cast(ListsSummary, {**shared, **own})


def _added_up(by_arm: Mapping[str, ArmSummary], inputs: ListInputs) -> ArmSummary:
    """Counts over all the arms. No measure is pooled, and what failed has its arm's name."""
    arms = list(by_arm.values())
    users = np.concatenate([arm.log.read.shown.user_keys for arm in inputs.arms.shown])
    dates = [date for arm in arms for date in arm["dates"]]
    lists = [arm["lists"] for arm in arms]
    whole = next((arm for arm in arms if arm["by"]), arms[0]).copy()
    whole.update({
        "lists": None if None in lists else sum(filter(None, lists)),
        "slots": sum(arm["slots"] for arm in arms),
        "unknown_slots": sum(arm["unknown_slots"] for arm in arms),
        "users": len(np.unique(users[users != NOBODY])),
        "k": max(arm["k"] for arm in arms),
        "dates": [min(dates), max(dates)] if dates else [],
        "choices": None,
        "all_users": {},
        "checked": any(arm["checked"] for arm in arms),
        "under": [f"{name}: {each}" for name, arm in by_arm.items() for each in arm["under"]],
        "failed": [f"{name}: {each}" for name, arm in by_arm.items() for each in arm["failed"]],
    })  # fmt: skip
    return whole


def _shared(job: ListsJob) -> SharedSummary:
    settings = job.settings
    inputs = job.inputs
    values = job.groups.names["group"][job.groups.single]
    return {
        "title": settings.title,
        "date": today(),
        "inputs": inputs.notes(),
        "protect": inputs.catalogue.protect(),
        "baseline": settings.baseline_name,
        "baseline_chosen": settings.baseline is not None,
        "measure": settings.measure if isinstance(settings.measure, str) else [*settings.measure],
        "column": settings.column,
        "provider": job.provider.name if job.provider else None,
        "statements_by": job.statements_by.name if job.statements_by else None,
        "drawn_by": {
            each.feature.name: values.filter(each.groups[job.groups.single]).to_list()
            for each in job.owners
            if each.feature is not job.provider and settings.baseline_name != "stated"
        },
        "intersections_left_out": job.groups.intersections_left_out,
        "policy": _policy_summary(inputs),
        "arms_left_out": [arm.name for arm in inputs.arms.left_out],
        "value": settings.value,
        "fail_under": settings.fail_under,
        "max_loss": settings.max_loss,
        "step": settings.step,
        "seed": settings.seed,
        "reading": asdict(settings.reading),
    }


def _policy_summary(inputs: ListInputs) -> PolicySummary | None:
    if (promises := inputs.promises) is None:
        return None
    stated = promises.file.stated
    unjudged = []
    if not promises.is_saved:
        if isinstance(stated.method, Targets) and stated.method.each:
            unjudged.append("each")
        if stated.catalogue.protect_rare and inputs.reranker.policy.history is None:
            unjudged.append("protect_rare")
    judged = [arm for arm in inputs.arms.shown if arm.name in inputs.under_policy]
    return {
        "source": promises.file.path.name,
        "checksum": stated.checksum,
        "column": judged_column(stated.measure),
        "by_checksum": any(arm.key.checksum for arm in judged),
        "unjudged": unjudged,
        "knows_pins": all(arm.log.has(PINNED) for arm in judged),
    }
