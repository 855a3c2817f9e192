"""The items' features, protected values and caps, as sparse arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenrank.arrays import Flags, Floats, Ints, Sparse, offsets_of, owners, sums_by, take_rows
from evenrank.errors import InputError, check_mapping
from evenrank.options import Option
from evenrank.reranking.selection.bundles import Caps
from evenrank.tables import limits
from evenrank.tables.columns import ITEM, fold, matches
from evenrank.tables.features.availability import read_availability
from evenrank.tables.features.cells import fold_label
from evenrank.tables.features.classes import check_bins_used
from evenrank.tables.features.items import Feature, Items, find_labels
from evenrank.tables.keys.numbering import ByKey, Index
from evenrank.tables.reading import names

Protect: TypeAlias = Mapping[str, str | Sequence[object]]
"""Values by feature, such as `{"genre": ["Horror", "Music"]}`."""


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Items are positions in `index`; one more position, with no features, is any unknown item.

    The values of all features are numbered in one sequence, feature after feature.
    """

    index: Index
    labels: dict[str, list[str]]
    values: Sparse
    protected: Ints
    """The protected values."""
    caps: dict[str, int]
    buckets: Sparse
    """The capped buckets that each item counts against."""
    bucket_limits: Ints
    left_out: list[str] = field(default_factory=list)
    bucket_labels: dict[str, list[str]] = field(default_factory=dict)
    """For each cap, the values of its buckets, which the bucket of all other items follows."""
    available: Flags | None = None
    """The items that may be shown, where a guard says so. An unknown one may not."""
    text_ids: NDArray[Any] | None = None
    """The items' ids, where a method may have to name them and they are not their own keys."""

    @property
    def unknown(self) -> int:
        """The position of any item that is not in the catalogue."""
        return len(self.index.keys)

    @cached_property
    def feature_starts(self) -> Ints:
        """Each feature's first value, and the number of values."""
        return offsets_of(np.array([len(labels) for labels in self.labels.values()], np.int64))

    @cached_property
    def value_features(self) -> Ints:
        """The feature of each value."""
        features = np.arange(len(self.labels), dtype=np.uint32)
        return np.repeat(features, np.diff(self.feature_starts))

    @cached_property
    def protected_items(self) -> Flags:
        """Which items have any protected value."""
        return self.items_with(self.protected)

    @cached_property
    def cap_arrays(self) -> Caps:
        """The caps, as the kernels take them."""
        return Caps(self.buckets.offsets, self.buckets.entries, self.bucket_limits)

    @cached_property
    def items_per_value(self) -> Ints:
        """How many items have each value."""
        return np.bincount(self.values.entries, minlength=len(self.value_features))

    @property
    def may_be_shown(self) -> Flags:
        """Which items are known and available."""
        known = np.arange(self.unknown + 1) < self.unknown
        return known if self.available is None else self.available

    @cached_property
    def available_per_value(self) -> Floats | Ints:
        """How many items that may be shown have each value, which is what a fair share goes by."""
        return self.items_per_value if self.available is None else self.value_totals(self.available)

    @property
    def shared_buckets(self) -> Ints:
        """For each cap, the bucket of unknown items and of those with no value. It is its last."""
        return self.buckets.entries[self.buckets.offsets[-2] :].astype(np.int64)

    @cached_property
    def value_lookup(self) -> dict[tuple[str, str], int]:
        """Values by feature and folded label."""
        return _lookup(self.labels, self.feature_starts)

    @cached_property
    def bucket_lookup(self) -> dict[tuple[str, str], int]:
        """Buckets by cap and folded label."""
        return _lookup(self.bucket_labels, np.append(0, self.shared_buckets + 1))

    def values_of(self, feature: str) -> Ints:
        """The positions of all of a feature's values."""
        place = self.feature_place(feature)
        return np.arange(self.feature_starts[place], self.feature_starts[place + 1])

    def flags(self, values: Ints | Sequence[int]) -> Flags:
        """Some values as a flag for every value."""
        flags = np.zeros(len(self.value_features), bool)
        flags[values] = True
        return flags

    def items_with(self, values: Ints | Sequence[int]) -> Flags:
        """Which items have any of the values."""
        return self.values.rows_with(self.flags(values))

    def value_totals(self, item_weights: Floats | Ints | Flags) -> Floats:
        """For each value, the sum of the weights of the items that have it."""
        return self.values.totals(item_weights, len(self.value_features))

    @cached_property
    def protected_by_item(self) -> Sparse:
        """Each item's protected values, as positions in `protected`."""
        places = np.full(len(self.value_features), -1)
        places[self.protected] = np.arange(len(self.protected))
        found = places[self.values.entries]
        items = owners(self.values.offsets)
        return Sparse.from_pairs(items[found >= 0], found[found >= 0], self.unknown + 1)

    def feature_place(self, feature: str) -> int:
        """The position of a feature, named in any letter case."""
        return list(self.labels).index(matches(feature, list(self.labels))[0])

    def find(self, feature: str, values: Iterable[str]) -> list[int]:
        """The positions of some of a feature's values; -1 for one that is not there."""
        name = list(self.labels)[self.feature_place(feature)]
        return [self.value_lookup.get((name, fold_label(value)), -1) for value in values]

    def describe(self, values: Iterable[int]) -> list[tuple[str, str]]:
        """The feature and the label of each value."""
        names = list(self.labels)
        values = np.fromiter(values, np.int64)
        places = zip(self.value_features[values].tolist(), values.tolist(), strict=True)
        return [(names[feature], self._all_labels[value]) for feature, value in places]

    @cached_property
    def _all_labels(self) -> list[str]:
        return [label for labels in self.labels.values() for label in labels]

    def extended(self, other: "Catalogue", items: Ints) -> "Catalogue":
        """With some more items, from a catalogue whose values and buckets are numbered alike."""

        def joined(own: Sparse, others: Sparse) -> Sparse:
            offsets, entries = take_rows(others.offsets, np.append(items, other.unknown))
            end = own.offsets[-2]
            return Sparse(
                np.append(own.offsets[:-2], end + offsets),
                np.append(own.entries[:end], others.entries[entries]),
            )

        return replace(
            self,
            index=Index.of(np.append(self.index.keys, other.index.keys[items])),
            values=joined(self.values, other.values),
            buckets=joined(self.buckets, other.buckets),
            available=None,
        )

    def protect(self) -> dict[str, list[str]]:
        """The protected values by feature."""
        protect: dict[str, list[str]] = {}
        for feature, label in self.describe(self.protected):
            protect.setdefault(feature, []).append(label)
        return protect


def _lookup(labels: Mapping[str, list[str]], starts: Ints) -> dict[tuple[str, str], int]:
    return {
        (name, fold_label(label)): place
        for (name, its), start in zip(labels.items(), starts.tolist(), strict=False)
        for place, label in enumerate(its, start)
    }


def build_catalogue(
    items: Items,
    *,
    protect: Protect | None = None,
    features: str | Sequence[str] | None = None,
    caps: Mapping[str, int] | None = None,
    named: Protect | None = None,
    available: str | None = None,
    refreshing: bool = False,
    keep_ids: bool = False,
) -> Catalogue:
    """Build the catalogue.

    `named` holds values that a method refers to. They must exist, as protected ones must, unless
    `refreshing`: a value may well be out of stock for a while.
    """
    protect = checked_protect(protect)
    named = checked_protect(named)
    caps = dict(caps or {})
    table = items.table
    wanted: Sequence[str] = names(features)
    if features is None:
        flag = available and table.column_named(available)
        in_options = [_name(items, name) for name in (*protect, *named, *caps)]
        wanted = [name for name in items.telling_columns(in_options) if name != flag]
    used = list(dict.fromkeys(map(partial(_name, items), [*wanted, *protect, *named])))
    limits.check_limit(
        "Features", len(used), limits.FEATURES, "Pick some with {}.", Option("features")
    )
    check_bins_used(table, [*used, *caps])
    chosen = {name: _feature(items, name) for name in used}
    for feature, values in [*protect.items(), *named.items()]:
        known = chosen[_name(items, feature)]
        found = find_labels(known.labels, values, known.name, strict=not refreshing)
        absent = [value for value, place in zip(values, found, strict=True) if place < 0]
        chosen[known.name] = known._replace(labels=known.labels + absent)

    height = len(items.keys) + 1
    values_by_item = _side_by_side(list(chosen.values()), height)
    widths = np.diff(values_by_item.offsets)
    way_out = "Leave the feature with the most values out, using {}."
    limits.check_limit(
        "Values of one item", int(widths.max()), limits.VALUES_PER_ITEM, way_out, Option("features")
    )
    table.count("items_without_features", int((widths[:-1] == 0).sum()))

    capped = [_with_shared_bucket(items.feature(name), height) for name in caps]
    sizes = np.array([len(feature.labels) for feature in capped], np.int64)
    starts = offsets_of(np.array([len(feature.labels) for feature in chosen.values()], np.int64))
    protected = [
        starts[used.index(name)] + place
        for feature, values in protect.items()
        for name in [_name(items, feature)]
        for place in find_labels(chosen[name].labels, values, name, strict=True)
    ]
    return Catalogue(
        index=Index.of(items.keys),
        labels={name: feature.labels for name, feature in chosen.items()},
        values=values_by_item,
        protected=np.array(list(dict.fromkeys(protected)), np.int64),
        caps=caps,
        buckets=_side_by_side(capped, height),
        bucket_limits=np.repeat(np.array(list(caps.values()), np.int64), sizes),
        left_out=[name for name in table.other_columns() if name not in used],
        bucket_labels={name: each.labels[:-1] for name, each in zip(caps, capped, strict=True)},
        available=None
        if available is None
        else np.append(read_availability(items, available), False),
        text_ids=_text_ids(items) if keep_ids else None,
    )


def _text_ids(items: Items) -> NDArray[Any] | None:
    if items.ids.dtype.is_float() or items.ids.dtype.is_decimal():
        return None  # They are whole numbers, since they were checked.
    ids = items.ids.cast(pl.String)
    return None if (ids == pl.Series(items.keys).cast(pl.String)).all() else ids.to_numpy()


def _name(items: Items, wanted: str) -> str:
    return ITEM if fold(wanted) == fold(ITEM) else items.table.column_named(wanted)


def _feature(items: Items, name: str) -> Feature:
    """An item's id is a feature too, so that every item can have a floor."""
    if name != ITEM:
        return items.feature(name)
    each = np.arange(len(items.keys))
    return Feature(ITEM, each, each, list(map(str, items.ids)))


def checked_protect(protect: Protect | None) -> dict[str, tuple[str, ...]]:
    """Each feature's values as text, if they are within the limit."""
    check_mapping("protect", protect or {}, "{'genre': ['Horror']}")
    checked = {feature: names(values) for feature, values in (protect or {}).items()}
    count = sum(map(len, checked.values()))
    way_out = "Mark those items in one column, and protect that mark."
    limits.check_limit("Protected values", count, limits.PROTECTED_VALUES, way_out)
    return checked


def _side_by_side(features: Sequence[Feature], height: int) -> Sparse:
    starts = np.cumsum([0, *(len(feature.labels) for feature in features)])
    none = [np.empty(0, np.int64)]
    rows = np.concatenate(none + [feature.items for feature in features])
    shifted = [feature.values + start for feature, start in zip(features, starts[:-1], strict=True)]
    return Sparse.from_pairs(rows, np.concatenate(none + shifted), height)


def _with_shared_bucket(feature: Feature, height: int) -> Feature:
    """Items with no value, and unknown ones, might all be one seller's, so they share a bucket."""
    rest = np.flatnonzero(np.bincount(feature.items, minlength=height) == 0)
    values = np.append(feature.values, np.full(len(rest), len(feature.labels)))
    return Feature(feature.name, np.append(feature.items, rest), values, [*feature.labels, ""])


def with_rare_values(
    protect: Protect | None, items: Items, under: Mapping[str, float], popularity: ByKey | None
) -> dict[str, tuple[str, ...]]:
    """Also protect the values that under a share of the history, or else of the items, has."""
    extended = checked_protect(protect)
    weights = np.ones(len(items.keys)) if popularity is None else popularity.get(items.keys)
    for name, share in under.items():
        feature = items.feature(name)
        totals = sums_by(feature.values, weights[feature.items], len(feature.labels))
        rare = [feature.labels[place] for place in np.flatnonzero(totals < share * weights.sum())]
        if not rare:
            raise InputError(f"No {name} is rarer than {share:.2%}. Raise that share.")
        extended[name] = (*extended.get(name, ()), *rare)
    return extended
