"""A policy with a newer items table, unless that would ruin its lists."""

from dataclasses import replace

import numpy as np

from evenrank.errors import InputError
from evenrank.reranking.policy.catalogue import Catalogue, build_catalogue
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.selection.kept_lists import SAVED_AS
from evenrank.tables.features.items import Items
from evenrank.tables.reading import names

_LEAST_PROTECTED = 0.25  # Of the part of the items that was protected.


def with_items(policy: Policy, items: Items) -> Policy:
    """The same tolerances and prices over a refreshed catalogue."""
    old = policy.catalogue
    learned = policy.learned
    new = build_catalogue(
        items,
        protect=old.protect(),
        features=list(old.labels),
        caps=old.caps,
        named=policy.method._named_values(),
        available=policy.guards.available,
        refreshing=True,
        keep_ids=policy.method._inserts(),
    )
    named = [
        at
        for name, its in policy.method._named_values().items()
        for at in old.find(name, names(its))
    ]
    if problem := _ruin(old, new, [*old.protected.tolist(), *named]):
        raise InputError(
            f"{problem} Is this the whole table, with its ids and values spelt as before? If the "
            "change is meant, build the policy anew.",
            source=items.table.source,
        )
    if learned and not all(map(np.array_equal, old.buckets, new.buckets)):
        # A list that is kept whole may no longer be within the caps.
        arrays = {name: each for name, each in learned.arrays.items() if SAVED_AS not in name}
        learned = learned._replace(arrays=arrays)
    profiles = policy.profiles.for_catalogue(old, new)
    return replace(policy, catalogue=new, profiles=profiles, learned=learned)


def _ruin(old: Catalogue, new: Catalogue, values: list[int]) -> str | None:
    """Items may come and go, and a value may be out of stock, but not on this scale."""
    stays = np.append(new.index.find(old.index.keys) < new.unknown, False)
    if 2 * stays.sum() < old.unknown:
        return f"it has only {stays.sum():,} of the policy's {old.unknown:,} items."
    stayed = old.value_totals(stays)
    for value, (feature, label) in zip(values, old.describe(values), strict=True):
        # One item may well have changed its value; all of several have had it renamed.
        if stayed[value] > 1 and not new.items_per_value[new.find(feature, [label])[0]]:
            return f"no item has {feature} {label!r}, though {stayed[value]:,.0f} of these did."
    was, now = (each.protected_items[:-1].mean() for each in (old, new))
    if now < _LEAST_PROTECTED * was:
        return f"{now:.2%} of its items are protected, against {was:.2%} in the policy."
    for name, was, now in zip(old.caps, _unfilled(old), _unfilled(new), strict=True):
        if now > was + 0.25:
            return f"{now:.0%} of its items have no {name}, and would all share one cap."
    return None


def _unfilled(catalogue: Catalogue) -> list[float]:
    """For each cap, the part of the items that is in the bucket of unknown ones."""
    offsets, buckets = catalogue.buckets
    sizes = np.bincount(buckets[: offsets[-2]], minlength=len(catalogue.bucket_limits))
    return list(sizes[buckets[offsets[-2] :]] / catalogue.unknown)
