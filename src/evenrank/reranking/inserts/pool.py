"""The items that may be inserted, and the options that each list gets of them."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, owners, ratio, sums_by
from evenrank.compiled import Unboxed, unboxed
from evenrank.reranking.inserts.factors import ItemFactors
from evenrank.reranking.inserts.kernels import Ring, find_options, lots_of
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection import scratch
from evenrank.reranking.selection.batch import Batch, Within
from evenrank.reranking.selection.bundles import InsertOptions
from evenrank.reranking.selection.constraints import ConstraintSet
from evenrank.tables.keys.numbering import ByKey, Index

_LEAST_DRAWN = 8
_DRAWN_PER_INSERT = 3
_MATCHED = 24
_RUN = 42
_RINGS_KEPT = 256
_NO_VECTORS = np.zeros((1, 0), np.float32)


def pool_arrays(catalogue: Catalogue, per_slot: Floats) -> dict[str, Floats | Ints]:
    """What a pool needs of a fit, given how often each item was a candidate for each slot."""
    offered = np.flatnonzero(per_slot[:-1])
    return {"reach.keys": catalogue.index.keys[offered], "reach.values": per_slot[offered]}


class InsertPool:
    """The available items that count for a floor which the candidates cannot fill.

    With no fit, nothing is known of the candidates, so that is every floor.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        constraints: ConstraintSet,
        arrays: Mapping[str, Floats],
        factors: ItemFactors | None,
        most: int,
    ) -> None:
        self._catalogue = catalogue
        self._factors = factors
        self.most = most
        self._nobody = Index.of(np.empty(0, np.int64))
        self._rings: dict[Within, Unboxed[Ring]] = {}
        size = len(constraints.names)
        members = constraints.members(catalogue)
        available = catalogue.may_be_shown
        per_slot = np.zeros(len(available))
        if "reach.keys" in arrays:
            by_key = ByKey.of(arrays["reach.keys"], arrays["reach.values"], 0.0)
            per_slot[:-1] = by_key.get(catalogue.index.keys)
        lacking = constraints.lacking_reach(catalogue, per_slot)
        per_item = ratio(lacking, members.totals(available, size), 0.0)
        self.floors: Flags = per_item > 0
        """Which constraints inserts can serve."""
        self._unoffered = self.floors & (members.totals(per_slot, size) == 0)
        self._needs = available * sums_by(
            owners(members.offsets), per_item[members.entries], len(available)
        )

    def usual_price(self, prices: Floats, fitted: Flags) -> float:
        """For a floor that is newer than the fit: the lower quartile of those with no candidates.

        Too high a price would take many times its share, and from the others.
        """
        alike = prices[fitted & self._unoffered]
        return float(np.quantile(alike, 0.25)) if len(alike) else 0.0

    @cached_property
    def ring(self) -> Unboxed[Ring]:
        """The whole pool. Its order goes by ids, so new stock leaves most options as they were."""
        catalogue = self._catalogue
        items = np.flatnonzero(self._needs)
        items = items[np.argsort(lots_of(catalogue.index.keys[items]), kind="stable")]
        vectors = _NO_VECTORS.repeat(len(items), axis=0)
        if self._factors is not None:
            vectors = self._factors.of_items(catalogue, items)
        return self._ring_of(items, np.arange(len(items)), vectors)

    def _ring_of(self, items: Ints, rows: Ints, vectors: Floats) -> Unboxed[Ring]:
        ring = Ring(
            items=items.astype(np.uint32),
            keys=self._catalogue.index.keys[items],
            rows=rows.astype(np.uint32),
            vectors=vectors,
            needs=self._needs[items].cumsum(),
            drawn=max(_LEAST_DRAWN, _DRAWN_PER_INSERT * self.most),
            matched=_MATCHED,
            run=_RUN,
        )
        return unboxed(ring)

    def _ring_within(self, within: Within) -> Unboxed[Ring]:
        if (ring := self._rings.get(within)) is not None:
            return ring
        whole = self.ring.value
        wanted = [self._catalogue.items_with(list(values))[whole.items] for values in within]
        rows = np.flatnonzero(np.all(wanted, axis=0))
        if len(self._rings) >= _RINGS_KEPT:
            self._rings = {}
        ring = self._rings[within] = self._ring_of(whole.items[rows], rows, whole.vectors)
        return ring

    def offered_to(self, batch: Batch, salt: int) -> Batch:
        """The batch with each list's options. Another `salt` gives other options."""
        limits = batch.insert_limits
        most = min(self.most, limits.most)
        if not most:
            return batch
        catalogue = self._catalogue
        own = batch.own_catalogue
        items = batch.items
        barred = limits.barred
        if own is not None:
            items = catalogue.index.find(batch.lists.item_keys)
            barred = np.append(barred, catalogue.index.find(own.index.keys))
        profiles = batch.profiles
        had = profiles.had or self._nobody
        offsets, items, keys, affinities, lots = find_options(
            tuple(batch.lists),
            items,
            batch.rows,
            _NO_VECTORS if profiles.vectors is None else profiles.vectors,
            had.slots,
            had.keys,
            barred,
            salt,
            self._ring_within(limits.within) if limits.within else self.ring,
            scratch.zeros(catalogue.unknown + 1),
        )
        if own is not None:
            own = own.extended(catalogue, items)
            # The position of unknown items has moved.
            batch = batch._replace(own_catalogue=own, items=own.index.find(batch.lists.item_keys))
            items = own.index.find(keys)
        return batch._replace(inserts=InsertOptions(offsets, items, keys, affinities, lots, most))
