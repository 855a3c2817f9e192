"""State the exposure you want: each constraint gets a price, and each list is a plain top k."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from evenrank.arrays import Flags, Floats, Ints
from evenrank.errors import InputError, check_choice, check_mapping, check_number, listed
from evenrank.options import Option
from evenrank.reranking.fitting.fit import Fitted
from evenrank.reranking.fitting.refusals import OutOfReachError
from evenrank.reranking.methods.base import Batch, Context, Learned, RerankingMethod
from evenrank.reranking.policy.catalogue import Catalogue, Protect
from evenrank.reranking.selection.constraints import Constraints, ConstraintSet, Kind, Measure
from evenrank.reranking.selection.priced_selector import PricedSelector
from evenrank.reranking.selection.valuation import CandidateSums
from evenrank.reranking.selection.valuation_kernels import Typical
from evenrank.shards import Shards
from evenrank.tables import limits
from evenrank.tables.features.floors import read_floors
from evenrank.tables.reading import Reading
from evenrank.tables.table import TableLike

Shares: TypeAlias = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True, kw_only=True)
class Targets(RerankingMethod):
    """Floors and ceilings on parts of all slots, met at the least cost in relevance. Needs `fit`.

    `share`, `at_least` and `at_most` are strict: a fit meets them or fails. `each` and `floors` are
    best effort: a value out of reach gets what a bounded price buys, and is in `shortfalls`.

    Attributes:
        share: The least share of slots whose item has any protected value.
        at_least: Floors for single values, such as `{"country": {"CA": 0.03}}`.
        at_most: Ceilings, such as `{"own_brand": {"yes": 0.3}}`.
        each: For every value of a feature, the least part of its fair share, which is its share of
            the items: `{"seller": 0.25}`.
        floors: Stated shares for any number of values, as in `at_least`, or as a table of
            `feature`, `value` and `share`, or of one feature and `share`.
        measure: Count `"slots"`, or `"exposure"`, which weighs a slot by 1/log2(1 + rank).
        max_user_loss: The most of their list's scaled relevance that any one user gives up.
        costs: Estimate what a swap costs from the `"history"` too, where there is one, or from
            the `"scores"` alone.
    """

    name = "targets"
    learns = True
    share: float | None = None
    at_least: Shares = field(default_factory=dict, hash=False)
    at_most: Shares = field(default_factory=dict, hash=False)
    each: Mapping[str, float] = field(default_factory=dict, hash=False)
    floors: Shares | TableLike = field(default_factory=dict, hash=False)
    measure: Measure = "slots"
    max_user_loss: float | None = None
    costs: Literal["history", "scores"] = "history"

    def __post_init__(self) -> None:
        if not isinstance(self.floors, Mapping):
            object.__setattr__(self, "floors", read_floors(self.floors, Reading()))
        for name in ("at_least", "at_most", "floors"):
            object.__setattr__(self, name, _checked_shares(name, getattr(self, name)))
        check_mapping("each", self.each, "{'seller': 0.25}")
        object.__setattr__(self, "each", dict(self.each))
        for feature, part in self.each.items():
            check_number(f"The part of its fair share for each {feature}", part, 0, 1)
        if self.share is not None:
            check_number("share", self.share, 0, 1)
        strict = (self.share is not None) + _count(self.at_least) + _count(self.at_most)
        if not (strict or self.each or _count(self.floors)):
            options = map(Option, ("share", "at_least", "at_most", "each", "floors"))
            raise InputError("Targets needs", "a {}, or {}, {}, {} or {}.", *options)
        advice = "Merge values into fewer classes, or make them best effort with {}."
        limits.check_limit("Floors and ceilings", strict, limits.FLOORS, advice, Option("floors"))
        check_choice("measure", self.measure, ("slots", "exposure"))
        if self.max_user_loss is not None:
            check_number("max_user_loss", self.max_user_loss, 0, 1)
        check_choice("costs", self.costs, ("history", "scores"))

    @property
    def needs_protected(self) -> bool:  # type: ignore[override]
        return self.share is not None

    def named_values(self) -> Protect:
        named: dict[str, list[str]] = {feature: [] for feature in (*self.each, *self.floors)}
        for feature, shares in (*self.at_least.items(), *self.at_most.items()):
            named.setdefault(feature, []).extend(shares)
        return named

    def favoured_values(self) -> Protect:
        return {feature: list(floors) for feature, floors in self.at_least.items()}

    def uses_tastes(self) -> bool:
        return self.costs == "history"

    def selector(self, catalogue: Catalogue, context: Context) -> PricedSelector:
        most_loss = 1.0 if self.max_user_loss is None else float(self.max_user_loss)
        offered = context.learned.arrays.get("offered_parts") if context.learned else None
        return PricedSelector(catalogue, self._constraints(catalogue, offered), most_loss, context)

    def _constraints(self, catalogue: Catalogue, offered_parts: Floats | None) -> ConstraintSet:
        """`offered_parts` gives, for `each`, the part of the items whose value has a candidate."""
        parts = [
            *_stated(catalogue, Kind.FLOOR, self.at_least),
            *_stated(catalogue, Kind.CEILING, self.at_most),
        ]
        for place, (feature, part) in enumerate(self.each.items()):
            values = catalogue.values_of(feature)
            items = catalogue.items_per_value[values]
            offered = items.sum() * (1.0 if offered_parts is None else offered_parts[place])
            names = [f"{name}={label}" for name, label in catalogue.describe(values)]
            parts.append(Constraints(Kind.FAIR_SHARE, names, values, part * items / (offered or 1)))
        parts += _stated(catalogue, Kind.STATED_SHARE, self.floors)
        constraints = ConstraintSet.of(catalogue, self.share, parts, self.measure)
        size, advice = len(constraints.names), "Set them on a feature with fewer values."
        limits.check_limit("Best-effort floors", size, limits.BEST_EFFORT_FLOORS, advice)
        return constraints

    def learn(
        self, batches: Shards[Batch], catalogue: Catalogue, context: Context, lengths: Sequence[int]
    ) -> Learned:
        history = context.history if self.uses_tastes() else None
        best_effort = bool(self.each or self.floors)
        sums = CandidateSums.of(batches, catalogue, by_item=best_effort or history is not None)
        arrays: dict[str, Floats | Ints] = sums.learned(catalogue, history)
        offered = np.ones(len(catalogue.value_features), bool)
        if best_effort:
            self._check_floors(catalogue)
            offered = catalogue.value_totals(sums.occurs) > 0
            sizes = [catalogue.items_per_value[catalogue.values_of(each)] for each in self.each]
            shown = [offered[catalogue.values_of(each)] for each in self.each]
            arrays["offered_parts"] = np.array(
                [size @ its / max(size.sum(), 1) for size, its in zip(sizes, shown, strict=True)]
            )
        typical = Typical(*arrays["typical"])
        try:
            selector, fits = self._fit(batches, catalogue, context, arrays, offered, lengths)
        except OutOfReachError:
            if not sums.unsure_pins:
                raise
            arrays["typical"] = np.array(typical := typical._replace(only_sure_pins=1))
            selector, fits = self._fit(batches, catalogue, context, arrays, offered, lengths)
        constraints, factor = selector.constraints, np.mean([fit.newcomer_factor for fit in fits])
        weight = selector.valuation.weight_for(float(factor))
        arrays["typical"] = np.array(typical._replace(newcomer_weight=weight))
        arrays |= {"kinds": constraints.kinds, "shares": constraints.shares}
        for name in ("prices", "before", "after"):
            arrays[name] = np.stack([getattr(fit, name) for fit in fits])
        for k, fit in zip(lengths, fits, strict=True):
            if fit.exceptions:
                parts = fit.exceptions._asdict().items()
                arrays |= {f"exceptions.{k}.{name}": part for name, part in parts}
        source = {"costs_from": "scores" if history is None else "history"}
        source |= {"pins": "only the surest"} if typical.only_sure_pins else {}
        return Learned(
            tuple(lengths), constraints.names, arrays, [fit.report | source for fit in fits]
        )

    def _fit(
        self,
        batches: Shards[Batch],
        catalogue: Catalogue,
        context: Context,
        arrays: dict[str, Floats | Ints],
        offered: Flags,
        lengths: Sequence[int],
    ) -> tuple[PricedSelector, list[Fitted]]:
        selector = self.selector(catalogue, context._replace(learned=Learned((), [], arrays, [])))
        constraints = selector.constraints
        # A value with no candidate at the fit would otherwise win every slot once it has one.
        has_candidate = constraints.by_value.totals(offered, len(constraints.names)) > 0
        return selector, [
            selector.fit(batches, k, constraints.strict | has_candidate) for k in lengths
        ]

    def _check_floors(self, catalogue: Catalogue) -> None:
        """A seller may well be out of stock, but not most of those that have a floor."""
        for feature, shares in self.floors.items():
            found = catalogue.find(feature, shares)
            absent = [value for value, place in zip(shares, found, strict=True) if place < 0]
            if 2 * len(absent) > len(found):
                raise InputError(
                    f"No item has {len(absent):,} of the {len(found):,} values of {feature} that "
                    f"have a floor, such as {listed(absent, 5)}. Are they spelt alike?"
                )


def _checked_shares(name: str, given: Shares) -> dict[str, dict[str, float]]:
    example = "{'country': {'CA': 0.03}}"
    check_mapping(name, given, example)
    for feature, shares in given.items():
        check_mapping(name, shares, example)
        for value, share in shares.items():
            check_number(f"The share for {feature}={value}", share, 0, 1)
    return {
        feature: {str(value): share for value, share in shares.items()}
        for feature, shares in given.items()
    }


def _count(shares: Shares) -> int:
    return sum(map(len, shares.values()))


def _stated(catalogue: Catalogue, kind: Kind, given: Shares) -> list[Constraints]:
    return [
        Constraints(
            kind,
            [f"{feature}={value}" for value in shares],
            np.array(catalogue.find(feature, shares), np.int64),
            np.array(list(shares.values()), float),
        )
        for feature, shares in given.items()
    ]
