"""What an audit of lists is asked, and whether the tables that it was given can answer."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from evenrank.audit.lists.activity import ACTIVITY
from evenrank.audit.lists.baselines import BASELINES, StatedShares
from evenrank.audit.lists.judged import judged_column
from evenrank.audit.lists.periods import PERIODS
from evenrank.audit.lists.promises import PolicyFile
from evenrank.audit.lists.shares import Column
from evenrank.errors import InputError, check_choice, check_number
from evenrank.options import Option
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.policy.building import CatalogueSettings
from evenrank.reranking.policy.opening import open_policy
from evenrank.reranking.selection.measures import Measure, checked_measure
from evenrank.tables.columns import CANDIDATES, IDS, LISTS, POLICY, fold, matches
from evenrank.tables.ratings.groups import check_attributes_given
from evenrank.tables.reading import Reading
from evenrank.tables.table import TableLike


class PolicySettings(NamedTuple):
    """The settings that a policy can state, with the caller's own added."""

    policy: PolicyFile | None
    catalogue: CatalogueSettings
    reading: Reading
    own_reading: Reading
    """The caller's alone."""
    measure: Measure


def policy_settings(
    path: str | os.PathLike[str] | None,
    measure: Measure | None,
    k: int | None,
    options: Mapping[str, Any],
) -> PolicySettings:
    """Open the policy, if there is one, and refuse a setting that contradicts it."""
    given = dict(options)
    catalogue = CatalogueSettings._make(given.pop(name, None) for name in CatalogueSettings._fields)
    own_reading = Reading(**given)
    measure = None if measure is None else checked_measure(measure)
    if path is None:
        return PolicySettings(None, catalogue, own_reading, own_reading, measure or "exposure")
    stated = open_policy(path)
    stated.length(k)
    if isinstance(stated.method, Targets):
        if measure not in (None, stated.measure):
            advice = "and {} says otherwise. Leave that out, or change the policy."
            problem = f"it has measure = {stated.measure!r},"
            raise InputError(problem, advice, Option("measure"), source=path)
        measure = stated.measure
    merged = open_policy(path, {name: each for name, each in options.items() if name != "header"})
    # The main table of a policy is its candidates, and that of an audit is its lists.
    theirs = cast(Mapping[str, Any], stated.reading.header)
    ours = cast(Mapping[str, Any], own_reading.header)
    headers = {name or CANDIDATES.name: each for name, each in theirs.items()}
    headers |= {name or LISTS.name: each for name, each in ours.items()}
    return PolicySettings(
        policy=PolicyFile(Path(path), stated),
        catalogue=merged.catalogue,
        reading=replace(merged.reading, header=headers),
        own_reading=own_reading,
        measure=measure or "exposure",
    )


@dataclass(frozen=True, kw_only=True)
class ListAuditSettings:
    """The arguments of `audit_lists` that are not tables."""

    policy: PolicyFile | None
    catalogue: CatalogueSettings
    reading: Reading
    own_reading: Reading
    measure: Measure
    baseline: str | StatedShares | None
    provider: str | None
    arm: Mapping[str, object] | None
    value: str | None
    by: tuple[str, ...]
    period: str | None
    k: int | None
    max_loss: float | None
    step: float
    fail_under: float | None
    title: str | None
    seed: int

    @property
    def baseline_name(self) -> str:
        """One of the named baselines, or "stated"."""
        return "stated" if isinstance(self.baseline, Mapping) else self.baseline or "catalogue"

    @property
    def by_rate(self) -> bool:
        """Whether groups are compared by their rates of selection."""
        return self.baseline == "best-group"

    @property
    def column(self) -> Column:
        """The figure that verdicts and `fail_under` are about."""
        return judged_column(self.measure)

    @property
    def arm_column(self) -> str | None:
        """The log's column of an experiment's arms, unless it is that of policies."""
        column = None if self.arm is None else str(next(iter(self.arm)))
        own_name = self.reading.columns.get(POLICY, POLICY)
        return POLICY if column is not None and fold(column) == fold(own_name) else column

    @property
    def control(self) -> object:
        """The control's value in that column."""
        return next(iter((self.arm or {}).values()), None)

    def reading_of(self, role: str) -> Reading:
        """How to read the `users` or the `items`: each refuses bins for a column that it lacks."""
        bins = {
            name: edges
            for name, edges in self.reading.bins.items()
            if bool(matches(name, self.by)) == (role == "users")
        }
        return replace(self.reading, bins=bins)

    def reading_of_logs(self) -> tuple[Reading, dict[str, str]]:
        """How to read lists, and apart from that, the names that only the policy gives columns."""
        columns = self.reading.columns
        kept = [name for name in columns if name in IDS or name in self.own_reading.columns]
        reading = replace(self.reading, columns={name: columns[name] for name in kept})
        return reading, {name: each for name, each in columns.items() if each and name not in kept}

    def check(self, sources: Mapping[str, TableLike]) -> None:
        """Refuse settings that are wrong, or that these tables cannot serve."""
        if self.max_loss is not None:
            check_number("max_loss", self.max_loss, 0, 1, ends=False)
        check_number("step", self.step, 0.01, 1)
        if self.period is not None:
            check_choice("period", self.period, PERIODS)
        if sources["users"] is not None or any(fold(name) != ACTIVITY for name in self.by):
            check_attributes_given(sources["users"], self.by)
        self._check_baseline()
        self._check_arm()
        if sources["candidates"] is not None:
            return
        if self.baseline in ("candidates", "best-group"):
            advice = "{} needs what the lists were chosen from: add {}."
            raise InputError("", advice, Option("baseline", self.baseline), Option("candidates"))
        if sources["test"] is not None and not (self.by or self.arm or self.baseline == "demand"):
            raise InputError(
                "",
                "{} needs a use: add {} to price floors, {}, {} or {} to compare accuracy, or {}.",
                Option("test"),
                Option("candidates"),
                Option("users"),
                Option("by", ACTIVITY),
                Option("arm"),
                Option("baseline", "demand"),
            )

    def _check_arm(self) -> None:
        example = Option("arm", {POLICY: "control"})
        if self.arm is not None and not (isinstance(self.arm, Mapping) and len(self.arm) == 1):
            raise InputError("Name one column and its control,", "as in {}.", example)
        if self.value is not None and self.arm is None:
            raise InputError("", "{} compares arms: add such as {}.", Option("value"), example)

    def _check_baseline(self) -> None:
        if self.fail_under is not None:
            check_number("fail_under", self.fail_under, 0)
            if self.baseline is None:
                raise InputError(
                    "",
                    "{} needs an explicit {}, because that choice can flip the verdict: "
                    "catalogue, candidates, demand, best-group (for the four-fifths rule), "
                    "or shares as in {}.",
                    Option("fail_under"),
                    Option("baseline"),
                    Option("baseline", {"country": {"CA": 0.03}}),
                )
        if isinstance(self.baseline, Mapping):
            if not all(isinstance(shares, Mapping) for shares in self.baseline.values()):
                raise InputError("State shares by feature and value: {'country': {'CA': 0.03}}.")
        elif self.baseline is not None:
            check_choice("Unless it states shares, the baseline", self.baseline, BASELINES)
