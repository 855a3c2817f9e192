"""State the exposure you want: each constraint gets a price, and each list is then a top k."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from evenrank.arrays import Flags, Floats, Ints
from evenrank.errors import (
    InputError,
    check_choice,
    check_count,
    check_mapping,
    check_number,
    listed,
)
from evenrank.options import Option
from evenrank.reranking.fitting.candidate_sums import CandidateSums
from evenrank.reranking.fitting.fit import fit_lengths
from evenrank.reranking.fitting.rationing import rationed
from evenrank.reranking.fitting.refusals import OutOfReachError
from evenrank.reranking.inserts.pool import InsertPool, pool_arrays
from evenrank.reranking.methods.base import Context, RerankingMethod
from evenrank.reranking.policy.catalogue import Catalogue, Protect
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.selection.batch import Batch
from evenrank.reranking.selection.constraints import Constraints, ConstraintSet, Kind
from evenrank.reranking.selection.measures import Measure, checked_measure
from evenrank.reranking.selection.priced_selector import PricedSelector
from evenrank.reranking.selection.valuation import Valuation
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
        measure: Count `"slots"`, or `"exposure"`, which weighs a slot by 1/log2(1 + rank). Or give
            your page's own weights, such as `[1, 1, 0.6, 0.2]`: above 0, and never rising. Only
            their ratios matter, and later slots weigh as the last does.
        max_user_loss: The most of their list's scaled relevance that any one user gives up.
        costs: Estimate what a swap costs from the `"history"` too, where there is one, or from
            the `"scores"` alone.
        inserts: The most slots of a list that may go to items which were no candidates, for floors
            that the candidates cannot fill. With a history, they suit their user. They go last.

    Raises:
        InputError: If no floor or ceiling is given, or a share is not from 0 to 1.

    Examples:
        One slot in four goes to the small seller, in the list where that costs least.

        >>> import evenrank as er, polars as pl
        >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
        >>> candidates = pl.DataFrame({
        ...     "user_id": ["ann"] * 3 + ["bob"] * 3,
        ...     "item_id": [1, 2, 3] * 2,
        ...     "score": [1.0, 0.9, 0.1, 1.0, 0.2, 0.1],
        ... })
        >>> method = er.Targets(at_least={"seller": {"small": 0.25}})
        >>> reranker = er.Reranker(items, method=method).fit(candidates, k=2)
        >>> reranker.rerank(candidates)["item_id"].to_list()
        [1, 2, 1, 3]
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
    inserts: int = 0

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
        object.__setattr__(self, "measure", checked_measure(self.measure))
        if self.max_user_loss is not None:
            check_number("max_user_loss", self.max_user_loss, 0, 1)
        check_choice("costs", self.costs, ("history", "scores"))
        check_count("inserts", self.inserts, 0, limits.INSERTS)
        object.__setattr__(self, "inserts", int(self.inserts))

    @property
    def needs_protected(self) -> bool:  # type: ignore[override]
        return self.share is not None

    def _named_values(self) -> Protect:
        named: dict[str, list[str]] = {feature: [] for feature in (*self.each, *self.floors)}
        for feature, shares in (*self.at_least.items(), *self.at_most.items()):
            named.setdefault(feature, []).extend(shares)
        return named

    def _favoured_values(self) -> Protect:
        return {feature: list(floors) for feature, floors in self.at_least.items()}

    def _uses_tastes(self) -> bool:
        return self.costs == "history"

    def _inserts(self) -> bool:
        return self.inserts > 0

    def _selector(self, catalogue: Catalogue, context: Context) -> PricedSelector:
        arrays = context.learned.arrays if context.learned else {}
        return self._priced_selector(catalogue, arrays, context)

    def _priced_selector(
        self, catalogue: Catalogue, arrays: Mapping[str, Floats], context: Context
    ) -> PricedSelector:
        constraints = self._constraints(catalogue, arrays.get("offered_parts"))
        constraints = constraints.rationed(float(arrays.get("ration", 1.0)))
        most_loss = 1.0 if self.max_user_loss is None else float(self.max_user_loss)
        valuation = Valuation(catalogue, arrays, context.constants)
        pool = None
        if self.inserts:
            factors = context.history and context.history.factors
            pool = InsertPool(catalogue, constraints, arrays, factors, self.inserts)
        return PricedSelector(catalogue, constraints, valuation, most_loss, context.learned, pool)

    def _constraints(self, catalogue: Catalogue, offered_parts: Floats | None) -> ConstraintSet:
        """`offered_parts` gives, for `each`, the part of the items whose value has a candidate."""
        parts = [
            *_stated(catalogue, Kind.FLOOR, self.at_least),
            *_stated(catalogue, Kind.CEILING, self.at_most),
        ]
        for place, (feature, part) in enumerate(self.each.items()):
            values = catalogue.values_of(feature)
            items = catalogue.available_per_value[values]
            offered = items.sum() * (1.0 if offered_parts is None else offered_parts[place])
            names = [f"{name}={label}" for name, label in catalogue.describe(values)]
            parts.append(Constraints(Kind.FAIR_SHARE, names, values, part * items / (offered or 1)))
        parts += _stated(catalogue, Kind.STATED_SHARE, self.floors)
        constraints = ConstraintSet.of(catalogue, self.share, parts, self.measure)
        size = len(constraints.names)
        advice = "Set them on a feature with fewer values."
        limits.check_limit("Best-effort floors", size, limits.BEST_EFFORT_FLOORS, advice)
        return constraints

    def _learn(
        self, batches: Shards[Batch], catalogue: Catalogue, context: Context, lengths: Sequence[int]
    ) -> Learned:
        history = context.history if self._uses_tastes() else None
        best_effort = bool(self.each or self.floors)
        context = context._replace(learned=None)
        by_item = best_effort or history is not None or self.inserts > 0
        sums = CandidateSums.of(batches, catalogue, by_item=by_item)
        arrays: dict[str, Floats | Ints] = sums.learned(catalogue, history)
        per_slot = sums.unmasked / (sums.lists * max(lengths))
        offered = np.ones(len(catalogue.value_features), bool)
        if best_effort:
            self._check_floors(catalogue)
            offered = catalogue.value_totals(sums.occurs) > 0
        if self.inserts:  # Every item can then be shown, so all count towards fair shares.
            arrays |= pool_arrays(catalogue, per_slot)
        elif best_effort:
            parts = [_part_offered(catalogue, feature, offered) for feature in self.each]
            arrays["offered_parts"] = np.array(parts)

        def fit(ration: float) -> Learned:
            known = arrays | {"ration": np.array(ration)}
            selector = self._priced_selector(catalogue, known, context)
            try:
                return fit_lengths(selector, batches, lengths, offered, known)
            except OutOfReachError:
                if not sums.unsure_pins:
                    raise
            known["typical"] = np.array(selector.valuation.typical._replace(only_sure_pins=1))
            selector = self._priced_selector(catalogue, known, context)
            return fit_lengths(selector, batches, lengths, offered, known)

        if not best_effort:
            return fit(1.0)
        constraints = self._constraints(catalogue, arrays.get("offered_parts"))
        reach = per_slot
        if self.inserts:
            reach = reach + catalogue.may_be_shown / max(lengths)
        return rationed(fit, constraints.lacking_reach(catalogue, reach) == 0)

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


def _part_offered(catalogue: Catalogue, feature: str, offered: Flags) -> float:
    """The part of the items whose value of the feature has a candidate."""
    values = catalogue.values_of(feature)
    sizes = catalogue.available_per_value[values]
    return float(sizes @ offered[values] / max(sizes.sum(), 1))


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
