"""What an audit of lists is asked, and whether the tables that it was given can answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from evenrank.audit.lists.baselines import BASELINES, StatedShares
from evenrank.audit.lists.periods import PERIODS
from evenrank.errors import InputError, check_choice, check_number
from evenrank.options import Option
from evenrank.reranking.policy.building import CatalogueSettings
from evenrank.tables.columns import matches
from evenrank.tables.ratings.groups import check_attributes_given
from evenrank.tables.reading import Reading, names
from evenrank.tables.table import TableLike


class ListAuditSettings(NamedTuple):
    """The arguments of `audit_lists` that are not tables."""

    catalogue: CatalogueSettings
    reading: Reading
    baseline: str | StatedShares | None
    provider: str | None
    by: str | Sequence[str] | None
    period: str | None
    k: int | None
    max_loss: float | None
    step: float
    fail_under: float | None
    seed: int

    @property
    def baseline_name(self) -> str:
        """One of the named baselines, or "stated"."""
        return "stated" if isinstance(self.baseline, Mapping) else self.baseline or "catalogue"

    def with_stated_protected(self) -> CatalogueSettings:
        """A value with a stated share is protected too."""
        protect = self.catalogue.protect or {}
        if not isinstance(self.baseline, Mapping) or not isinstance(protect, Mapping):
            return self.catalogue
        joined = {feature: names(values) for feature, values in protect.items()}
        for feature, shares in self.baseline.items():
            joined[feature] = (*joined.get(feature, ()), *names(list(shares)))
        return self.catalogue._replace(protect=joined)

    def reading_of(self, role: str) -> Reading:
        """How to read the `users` or the `items`: each refuses bins for a column that it lacks."""
        bins = {
            name: edges
            for name, edges in self.reading.bins.items()
            if bool(matches(name, names(self.by))) == (role == "users")
        }
        return replace(self.reading, bins=bins)

    def check(self, sources: Mapping[str, TableLike]) -> None:
        """Refuse settings that are wrong, or that these tables cannot serve."""
        if self.max_loss is not None:
            check_number("max_loss", self.max_loss, 0, 1, ends=False)
        check_number("step", self.step, 0.01, 1)
        if self.period is not None:
            check_choice("period", self.period, PERIODS)
        check_attributes_given(sources["users"], self.by)
        self._check_baseline()
        if not ((settings := self.with_stated_protected()).protect or settings.protect_rare):
            raise InputError(
                "Say which items to look at,",
                "as in {}.",
                Option("protect", {"genre": ["Horror", "Music"]}),
            )
        if sources["candidates"] is not None:
            return
        if self.baseline in ("candidates", "best-group"):
            needs = Option("baseline", self.baseline), Option("candidates")
            raise InputError("", "{} needs what the lists were chosen from: add {}.", *needs)
        if sources["test"] is not None and sources["users"] is None and self.baseline != "demand":
            raise InputError(
                "",
                "{} needs a use: add {} to price floors, {} to compare accuracy, or {}.",
                *map(Option, ("test", "candidates", "users")),
                Option("baseline", "demand"),
            )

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
