"""The catalogue as one request changes it: new items, lifted caps, and caps partly used up."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from evenrank.arrays import Flags, Ints, Sparse, offsets_of, take_rows
from evenrank.errors import InputError, check_mapping, suggestion
from evenrank.options import Option
from evenrank.reranking.policy.catalogue import Catalogue, Protect
from evenrank.reranking.selection.batch import Within
from evenrank.tables.columns import matches
from evenrank.tables.features.availability import says_available
from evenrank.tables.features.cells import cell_labels
from evenrank.tables.keys.ids import array_keys, id_array
from evenrank.tables.keys.numbering import Index
from evenrank.tables.limits import VALUES_PER_ITEM, check_limit
from evenrank.tables.reading import Reading, names

_NO_LIMIT = 2**31


def for_items(
    catalogue: Catalogue,
    keys: Ints,
    new_items: Mapping[Any, Mapping[str, Any]],
    lifted: Sequence[str],
    reading: Reading,
) -> Catalogue:
    """A catalogue of these items alone, whose values and buckets are numbered as before.

    A value that the catalogue lacks has no floor and no similarity, but gets a bucket of its own.
    """
    caps = _caps(catalogue, lifted)
    new_keys = array_keys(id_array(list(new_items)))
    index = Index.of(np.append(new_keys, keys))
    if len(np.unique(new_keys)) < len(new_keys):
        raise InputError("new_items describes one item twice.")
    values = []
    buckets = list[list[int]]()
    added = dict[tuple[str, str], int]()
    sizes = np.diff(catalogue.shared_buckets, prepend=-1)
    limits = np.repeat(np.array(list(caps.values()), np.int64), sizes)
    for features in new_items.values():
        check_mapping("new_items", features, "{901: {'seller': 's7'}}")
        labels = {
            _feature(catalogue, str(name)): cell_labels(cell, str(name), reading)
            for name, cell in features.items()
        }
        count = sum(len(labels[name]) for name in labels if name in catalogue.labels)
        check_limit("Values of one new item", count, VALUES_PER_ITEM, "Give it fewer.")
        found = (
            catalogue.value_lookup.get((name, each)) for name in labels for each in labels[name]
        )
        values.append(sorted({value for value in found if value is not None}))
        buckets.append([])
        for name, shared in zip(catalogue.caps, catalogue.shared_buckets.tolist(), strict=True):
            own = labels.get(_feature(catalogue, name), ()) if catalogue.bucket_labels[name] else ()
            buckets[-1] += [
                catalogue.bucket_lookup[name, each]
                if (name, each) in catalogue.bucket_lookup
                else added.setdefault((name, each), len(limits) + len(added))
                for each in own
            ] or [shared]
    known = np.append(catalogue.index.find(index.keys[len(new_keys) :]), catalogue.unknown)
    return replace(
        catalogue,
        index=index,
        values=_rows(values, catalogue.values, known),
        buckets=_rows(buckets, catalogue.buckets, known),
        bucket_limits=np.append(limits, np.array([caps[name] for name, _ in added], np.int64)),
    )


def _rows(first: list[list[int]], rows: Sparse, taken: Ints) -> Sparse:
    offsets, entries = take_rows(rows.offsets, taken)
    lengths = np.append(np.array(list(map(len, first)), np.int64), np.diff(offsets))
    own = np.array([entry for row in first for entry in row], np.uint32)
    return Sparse(offsets_of(lengths), np.append(own, rows.entries[entries]))


def _feature(catalogue: Catalogue, name: str) -> str:
    known = [*catalogue.labels, *catalogue.left_out]
    if not (found := matches(name, known)):
        raise InputError(f"The items have no feature {name!r}. {suggestion(name, known)}")
    return found[0]


def values_within(catalogue: Catalogue, within: Protect | None) -> Within:
    """The values that inserts must have. One that the catalogue lacks admits no item."""
    if within is None:
        return ()
    check_mapping("within", within, "{'category': 'Drama'}")
    found = []
    for given, values in within.items():
        feature = _feature(catalogue, str(given))
        if feature not in catalogue.labels:
            advice = "Build it with that column among its {}."
            raise InputError(f"The policy left out {feature!r}.", advice, Option("features"))
        places = set(catalogue.find(feature, names(values))) - {-1}
        found.append(tuple(sorted(places)))
    return tuple(found)


def with_availability(
    own: Catalogue,
    catalogue: Catalogue,
    column: str,
    new_items: Mapping[Any, Mapping[str, Any]],
    reading: Reading,
) -> Catalogue:
    """A new item is available unless its own `column`, or failing that the catalogue, says not."""
    known = np.append(catalogue.index.find(own.index.keys), catalogue.unknown)
    available = cast(Flags, catalogue.available)[known]
    for place, features in enumerate(new_items.values()):
        stated = matches(column, list(map(str, features)))
        if stated:
            labels = cell_labels(features[stated[0]], column, reading)
            available[place] = any(says_available(label, column) for label in labels)
        elif known[place] == catalogue.unknown:
            available[place] = True
    return replace(own, available=available)


def with_limits(own: Catalogue, shown: Ints, pins: Ints) -> Catalogue:
    """Items that were shown use up their caps, and a pin always has room."""

    def used(keys: Ints) -> Ints:
        entries = own.buckets.entries[take_rows(own.buckets.offsets, own.index.find(keys))[1]]
        return np.bincount(entries, minlength=len(own.bucket_limits))

    return replace(own, bucket_limits=np.maximum(own.bucket_limits - used(shown), used(pins)))


def _caps(catalogue: Catalogue, lifted: Sequence[str]) -> dict[str, int]:
    caps = dict(catalogue.caps)
    for name in lifted:
        if not (found := matches(name, list(caps))):
            raise InputError(f"There is no cap on {name!r}. {suggestion(name, caps)}")
        caps[found[0]] = _NO_LIMIT
    return caps
