"""A log's arms: the lists of each policy, version of a policy, or side of an experiment."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.audit.lists.log import Log, distinct_rows, read_log, too_few_users
from evenrank.errors import InputError, suggestion
from evenrank.options import Option
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection.measures import Measure
from evenrank.tables.columns import (
    ITEM,
    POLICY,
    POLICY_CHECKSUM,
    RANK,
    REQUEST,
    TIMESTAMP,
    USER,
    matches,
)
from evenrank.tables.features.cells import fold_label
from evenrank.tables.limits import check_limit
from evenrank.tables.table import Table

_MOST_ARMS = 100
_NONE = "(none)"


class ArmKey(NamedTuple):
    """What the rows of one arm share; None where they do not say."""

    label: str | None
    """The value in the experiment's column, which is by default that of policies."""
    policy: str | None
    checksum: str | None

    @property
    def any_version(self) -> tuple[str | None, str | None]:
        """What stays the same when a policy's file changes."""
        return self.label, self.policy


class Arm(NamedTuple):
    """Lists that may be pooled."""

    name: str
    key: ArmKey
    log: Log
    replaced: bool
    """Whether another version of the same policy served later, and is large enough to check."""


class Arms(NamedTuple):
    """A log's arms, in the order of their names."""

    shown: list[Arm]
    left_out: list[Arm]
    """Those that have too few users, or too few lists beside the others, to be described."""

    @property
    def several(self) -> bool:
        """Whether the log has more than one, so that results must name theirs."""
        return len(self.shown) + len(self.left_out) > 1


def read_arms(
    table: Table, column: str | None, catalogue: Catalogue, k: int | None, measure: Measure
) -> Arms:
    """Read a log apart by the experiment's column, by policy and by checksum."""
    parts = _split(table, POLICY if column is None else _header(table, column))
    logs = {key: read_log(part, catalogue, k, measure) for key, part in parts.items()}
    described = sorted(_described(logs), key=lambda key: _last_served(logs[key]))
    latest = {key.any_version: key for key in described}
    arms = [
        Arm(name, key, logs[key], replaced=key in described and latest[key.any_version] != key)
        for name, key in sorted(zip(_names(list(logs)), logs, strict=True), key=itemgetter(0))
    ]
    if len(arms) == 1 and len(arms[0].log.units.codes) == 1:  # A single list is taken as public.
        return Arms(arms, [])
    shown = [arm for arm in arms if arm.key in described]
    if not shown:
        largest = max(arms, key=lambda arm: arm.log.users)
        raise too_few_users(largest.log, " in any one arm" if arms[1:] else "")
    return Arms(shown, [arm for arm in arms if arm.key not in described])


def _described(logs: Mapping[ArmKey, Log]) -> list[ArmKey]:
    """The arms that can be tested or, if none can, those with no users: public rankings."""
    testable = [key for key, log in logs.items() if log.testable]
    return testable or [key for key, log in logs.items() if not log.of_few_users]


def _header(table: Table, column: str) -> str:
    if not (found := matches(column, table.frame.columns)):
        problem = f"no column {column!r} tells the arms apart."
        raise InputError(problem, "Check {}.", Option("arm"), source=table.source)
    return found[0]


def _split(table: Table, column: str) -> dict[ArmKey, Table]:
    """Each arm's rows. The parts share the table's notes, so what they count adds up."""
    headers = {"label": column, "policy": POLICY, "checksum": POLICY_CHECKSUM}
    present = {field: header for field, header in headers.items() if header in table.frame}
    if not present:
        return {ArmKey(None, None, None): table}
    cells = pl.DataFrame({field: table.frame[header] for field, header in present.items()})
    found = cells.with_row_index("rows").group_by(list(present)).agg("rows")
    if len(found) > 1 and list(present.values()) == [POLICY, POLICY] and _is_of_items(table):
        table.count("values_of_policy_within_lists", len(found))
        return {ArmKey(None, None, None): table}
    check_limit(
        f"Arms in {table.source}",
        len(found),
        _MOST_ARMS,
        "Choose some with {}. If the column of policies means something else, give {}.",
        Option("where"),
        Option("columns", {POLICY: ""}),
    )
    labels = {field: table.text(found[field]).to_list() for field in present}
    rows_by_key: dict[ArmKey, list[pl.Series]] = {}
    for place, rows in enumerate(found["rows"]):
        key = ArmKey._make(labels[field][place] if field in labels else None for field in headers)
        rows_by_key.setdefault(key, []).append(rows)
    if len(rows_by_key) == 1:
        return dict.fromkeys(rows_by_key, table)
    parts = {}
    for key, pieces in rows_by_key.items():
        kept = pl.concat(pieces).sort().to_numpy()
        parts[key] = replace(table, frame=table.frame[kept], kept_rows=table.in_source(kept))
    return parts


def _is_of_items(table: Table) -> bool:
    """Whether the column of policies varies within single lists, as a policy on returns would."""
    frame = table.frame
    if REQUEST not in frame and (TIMESTAMP in frame or not frame[USER].count()):
        return False
    whose = [name for name in (USER, REQUEST) if name in frame]
    slot = RANK if RANK in frame else ITEM
    varies = distinct_rows(frame, *whose, POLICY) > distinct_rows(frame, *whose)
    return varies and distinct_rows(frame, *whose, slot) == len(frame)


def _last_served(log: Log) -> float:
    """The time of the last list or, with no times, its row in the source."""
    if log.times is not None:
        return float(log.times.max())
    return float(log.read.table.in_source(log.read.first_rows).max())


def _names(keys: Sequence[ArmKey]) -> list[str]:
    """Each arm's label, with its policy and checksum where those alone tell it from another."""
    versions = Counter(key.any_version for key in keys)
    policies = Counter(label for label, _ in versions)
    names = []
    for key in keys:
        details = []
        if policies[key.label] > 1:
            details.append(key.policy or "no policy")
        if versions[key.any_version] > 1:
            details.append(key.checksum or "no checksum")
        label = key.label or _NONE
        names.append(f"{label} ({', '.join(details)})" if details else label)
    return names


def controls_of(arms: Arms, control: object) -> dict[str, Arm]:
    """For each other arm by name, the arm that it is compared with.

    Where the control is in several parts, it is the largest of those under the arm's own policy,
    or else the largest of all.
    """
    wanted = fold_label(str(control))

    def is_control(arm: Arm) -> bool:
        return fold_label(arm.key.label or _NONE) == wanted

    controls = list(filter(is_control, arms.shown))
    if not controls and (small := next(filter(is_control, arms.left_out), None)):
        raise too_few_users(small.log, " in the control")
    source = arms.shown[0].log.read.table.source
    if not controls:
        labels = [arm.key.label or _NONE for arm in arms.shown + arms.left_out]
        problem = f"no row is in the arm {str(control)!r}. {suggestion(str(control), labels)}"
        raise InputError(problem, "Check {}.", Option("arm"), source=source)
    others = [arm for arm in arms.shown if not is_control(arm)]
    if not others:
        problem = "no arm but the control has enough users to be compared with it."
        raise InputError(problem, "Leave out {}.", Option("arm"), source=source)

    def best_for(arm: Arm) -> Arm:
        alike = [each for each in controls if each.key.policy == arm.key.policy] or controls
        return alike[int(np.argmax([len(each.log.items) for each in alike]))]

    return {arm.name: best_for(arm) for arm in others}


def earlier_lists(arms: Arms, before: Arms) -> dict[str, Log]:
    """For each arm by name, the earlier lists of the same policy, or the only ones there are."""
    if not before.several:
        return {arm.name: before.shown[0].log for arm in arms.shown}
    last = {arm.key.any_version: arm.log for arm in before.shown if not arm.replaced}
    found = {
        arm.name: last[arm.key.any_version] for arm in arms.shown if arm.key.any_version in last
    }
    if not found:
        raise InputError(
            "it has several arms, and none is an arm of the later lists.",
            "Give {} the rows of just one.",
            Option("before"),
            source=before.shown[0].log.read.table.source,
        )
    return found
