"""What a policy promises, in terms of the items table that the audit was given."""

from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from evenrank.arrays import owners
from evenrank.audit.lists.item_groups import column_of, value_columns
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.policy import saving
from evenrank.reranking.policy.catalogue import Catalogue, build_catalogue
from evenrank.reranking.policy.guards import Guards
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.policy.profiles import HistoryTotals
from evenrank.reranking.policy.stated import StatedPolicy
from evenrank.reranking.selection.constraints import ConstraintSet, Kind
from evenrank.reranking.selection.priced_selector import PricedSelector
from evenrank.tables.features.items import Items


class PolicyFile(NamedTuple):
    """A policy's text or saved form, and what it states."""

    path: Path
    stated: StatedPolicy


class Promise(NamedTuple):
    """One floor or ceiling. That on all protected items together has no feature."""

    name: str
    kind: Kind
    target: float
    feature: str | None
    value: int
    """Its position in the catalogue of the promises; after the last, for all protected items."""

    @property
    def strict(self) -> bool:
        """Whether a miss fails the audit."""
        return self.kind <= Kind.CEILING


@dataclass(frozen=True, eq=False)
class Promises:
    """A policy's floors, ceilings and caps."""

    file: PolicyFile
    is_saved: bool
    catalogue: Catalogue
    """The audit's items, with the policy's protected values and caps."""
    shares: list[Promise]

    @classmethod
    def of(cls, file: PolicyFile, items: Items, history: HistoryTotals | None) -> "Promises":
        """A fair share depends on what had candidates, so only a saved policy has those floors."""
        method = file.stated.method
        binned = list(items.table.reading.bins)  # A catalogue refuses bins that it does not use.
        is_saved = saving.is_saved(file.path)
        if is_saved:
            policy, _ = saving.load(file.path)
        else:
            settings = file.stated.catalogue._replace(features=binned)
            policy = settings.policy(items, method, Guards(), history)
        catalogue = build_catalogue(
            items,
            protect=policy.catalogue.protect(),
            features=binned,
            caps=policy.catalogue.caps,
            named=method._named_values(),
            refreshing=True,
        )
        shares = []
        if isinstance(policy.select, PricedSelector):
            shares = _shares(policy, policy.select.constraints, catalogue)
        if not is_saved:
            shares = [each for each in shares if each.kind != Kind.FAIR_SHARE]
        return cls(file, is_saved, catalogue, shares)

    @property
    def best_effort_features(self) -> list[str]:
        """The features whose values have best-effort floors."""
        method = self.file.stated.method
        return [*method.each, *method.floors] if isinstance(method, Targets) else []

    def members(self, promises: list[Promise]) -> Any:
        """A sparse 0/1 matrix of the items by some of the floors and ceilings."""
        from scipy.sparse import hstack

        protected = column_of(self.catalogue.protected_items)
        columns = hstack([value_columns(self.catalogue), protected], format="csc")
        return columns[:, [each.value for each in promises]]

    def floors_on(self, feature: str) -> dict[str, float]:
        """The highest floor of each value of a feature that has any, by its label."""
        own = [each for each in self.shares if each.feature == feature]
        floors = sorted(
            (each for each in own if each.kind != Kind.CEILING), key=attrgetter("target")
        )
        labels = self.catalogue.describe(each.value for each in floors)
        return {label: each.target for (_, label), each in zip(labels, floors, strict=True)}


def _shares(policy: Policy, constraints: ConstraintSet, catalogue: Catalogue) -> list[Promise]:
    """The constraints, but for the best-effort floors of values that no item has now."""
    described = policy.catalogue.describe(owners(constraints.by_value.offsets))
    value_of = dict(zip(constraints.by_value.entries.tolist(), described, strict=True))
    promises = []
    for place, name in enumerate(constraints.names):
        feature = None
        value = len(catalogue.value_features)
        if place in value_of:
            its_feature, label = value_of[place]
            (value,) = catalogue.find(its_feature, [label])
            feature = list(catalogue.labels)[catalogue.feature_place(its_feature)]
        elif not (constraints.any_protected and place == 0):
            continue
        if value >= 0:
            kind = Kind(constraints.kinds[place])
            promises.append(Promise(name, kind, float(constraints.shares[place]), feature, value))
    return promises
