"""A statement for each provider. A row names no other provider and no user, so it can be sent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints, offsets_of, owners, places, ratio, take_rows
from evenrank.audit.lists.item_groups import feature_columns
from evenrank.audit.lists.log import Log
from evenrank.audit.lists.owners import Owners
from evenrank.audit.lists.promises import Promises
from evenrank.audit.lists.shares import ItemLists
from evenrank.reranking.selection.measures import exposure_weights
from evenrank.tables.columns import INSERTED, ITEM, fold
from evenrank.tables.features.items import Feature, Items
from evenrank.tables.keys.ids import paired_keys
from evenrank.tables.keys.numbering import Index, number


class Slots(NamedTuple):
    """Some lists' slots, to be compared with others."""

    items: Ints
    worth: Floats
    lists: Ints | None
    """Each slot's list among those that were shown; None where they do not pair up."""

    @classmethod
    def of(cls, log: Log) -> "Slots":
        """Those of the audited lists, or of the same lists in another order."""
        return cls(log.items, log.worth, log.read.shown.owners if log.whole_lists else None)

    @classmethod
    def top_of(cls, candidates: ItemLists, log: Log) -> "Slots":
        """For each list, as many of its best candidates as it has slots."""
        shown = log.read.shown
        lengths = np.minimum(np.diff(shown.offsets), candidates.ends - candidates.starts)
        offsets = offsets_of(lengths)
        lists = owners(offsets)
        at = places(offsets)
        worth = exposure_weights(log.measure, shown.k)[at]
        return cls(candidates.items[candidates.starts[lists] + at], worth, lists)

    @classmethod
    def earlier(cls, before: Log, log: Log) -> "Slots":
        """Those of earlier lists, which pair up if they are for just the same requests."""
        ours = Index.of(_list_keys(log))
        found = ours.find(_list_keys(before))
        paired = np.array_equal(np.sort(found), np.arange(len(log.units.codes)))
        lists = found[before.read.shown.owners] if paired and before.whole_lists else None
        return cls(before.items, before.worth, lists)


def _list_keys(log: Log) -> Ints:
    shown = log.read.shown
    if shown.request_keys is None:
        return shown.user_keys
    return paired_keys(shown.user_keys, shown.request_keys)


def likely_provider(
    items: Items, promises: Promises | None, found: Sequence[Owners]
) -> Feature | None:
    """The column that statements are for, where none was named.

    It is the one with best-effort floors, or else one that decides a protected label, or else a
    capped one. Among equals it is one that is both of the last two, and then the finest.
    """
    deciding = {each.feature.name for each in found}
    with_floors = set[str]()
    capped = set[str]()
    if promises is not None:
        with_floors = {
            items.feature(name).name
            for name in promises.best_effort_features
            if fold(name) != fold(ITEM)
        }
        capped = {items.feature(name).name for name in promises.catalogue.caps}

    def likelihood(name: str) -> tuple[bool, bool, bool, int]:
        values = len(items.feature(name).labels)
        return name in with_floors, name in deciding, name in capped, values

    name = max(sorted(with_floors | deciding | capped), key=likelihood, default=None)
    return None if name is None else items.feature(name)


def provider_table(
    provider: Feature,
    height: int,
    log: Log,
    own_order: Slots | None,
    candidates: ItemLists | None,
    floors: dict[str, float],
) -> pl.DataFrame:
    """A row for each provider. `height` counts the items, with the unknown one.

    An item with several providers counts in full for each.
    """
    owned = feature_columns(provider, height).tocsr()

    def count(items: Ints) -> Ints:
        return np.asarray(np.bincount(items, minlength=height) @ owned).astype(np.int64)

    def parts(slots: Slots, suffix: str) -> dict[str, Any]:
        counts = count(slots.items)
        exposure = np.bincount(slots.items, slots.worth, height) @ owned
        return {
            f"slots{suffix}": counts,
            f"share{suffix}": ratio(counts, len(slots.items)),
            f"exposure{suffix}": ratio(exposure, slots.worth.sum()),
        }

    shown = Slots.of(log)
    columns = {"provider": provider.labels, "items": count(np.arange(height)), **parts(shown, "")}
    if own_order is not None:
        columns |= parts(own_order, "_before")
        if shown.lists is not None and own_order.lists is not None:
            now = shown.lists.astype(np.int64) * height + shown.items
            was = own_order.lists.astype(np.int64) * height + own_order.items
            columns["gained"] = count(shown.items[_absent(now, was)])
            columns["lost"] = count(own_order.items[_absent(was, now)])
    if log.has(INSERTED):
        columns["inserted"] = count(log.items[log.flags(INSERTED)])
    if floors:
        columns["floor"] = pl.Series(
            [floors.get(each) for each in provider.labels], dtype=pl.Float64
        )
    if candidates is not None:
        columns["offered"] = _lists_offered(candidates, owned)
    return pl.DataFrame(columns).filter(pl.col("items") > 0)


def _absent(keys: Ints, among: Ints) -> Flags:
    index = Index.of(among)
    return np.asarray(index.find(keys) == len(index.keys))


def _lists_offered(candidates: ItemLists, owned: Any) -> Ints:
    """For each provider, the number of lists that had a candidate of its own."""
    from scipy.sparse import csr_array

    # Lists may share their candidates, which are then gone through once.
    filled = np.flatnonzero(candidates.ends > candidates.starts)
    shared = number(candidates.starts[filled])
    examples = filled[shared.first_rows]
    bounds = np.column_stack([candidates.starts[examples], candidates.ends[examples]]).ravel()
    offsets, entries = take_rows(bounds, np.arange(0, len(bounds), 2))
    shape = len(examples), owned.shape[0]
    sets = csr_array((np.ones(len(entries)), candidates.items[entries], offsets), shape)
    return np.asarray(np.bincount(shared.codes) @ ((sets @ owned) > 0)).astype(np.int64)
