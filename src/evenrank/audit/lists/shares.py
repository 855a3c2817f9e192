"""Each set's share of some weighted lists, by resample, by period or by anything else."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from evenrank.arrays import Floats, Ints, Sparse, ratio
from evenrank.audit.lists.item_groups import ItemSets
from evenrank.audit.lists.log import Log
from evenrank.compiled import kernel
from evenrank.evaluation.resampling import BLOCKS, Bootstrap
from evenrank.tables.keys.long_columns import in_parts

_EQUAL = np.empty(0)
_LISTS_AT_ONCE = 1 << 17


class ItemLists(NamedTuple):
    """Lists as ranges of `items`, which they may share. An entry weighs its scale × its weight."""

    starts: Ints
    ends: Ints
    scales: Floats
    items: Ints
    weights: Floats = _EQUAL

    @classmethod
    def of(cls, offsets: Ints, items: Ints, weights: Floats = _EQUAL) -> "ItemLists":
        """Lists that lie end to end."""
        return cls(
            starts=offsets[:-1],
            ends=offsets[1:],
            scales=np.ones(len(offsets) - 1),
            items=items.astype(np.uint32, copy=False),
            weights=weights,
        )

    def unweighted(self) -> "ItemLists":
        """The same lists, with every place worth the same."""
        return self._replace(weights=_EQUAL)

    def sums(self, sets: ItemSets, buckets: Ints | None = None, size: int = 1) -> Floats:
        """As [set, bucket], given each list's bucket. Everything together is one more set."""
        buckets = np.zeros(len(self.starts), np.uint32) if buckets is None else buckets
        by_item, to_sets = sets.factors

        def add_up(part: slice) -> Floats:
            lists = self._replace(
                starts=self.starts[part], ends=self.ends[part], scales=self.scales[part]
            )
            sums = np.zeros((size, to_sets.shape[0]))
            _add_by_set(lists, buckets[part].astype(np.uint32, copy=False), by_item, sums)
            return sums

        return np.asarray(sum(in_parts(len(buckets), add_up, _LISTS_AT_ONCE)) @ to_sets).T

    def shares(self, sets: ItemSets, buckets: Ints | None = None, size: int = 1) -> Floats:
        """Each set's part of each bucket."""
        return _parts(self.sums(sets, buckets, size))

    def item_sums(self, size: int) -> Floats:
        """Each item's weight."""
        sums = np.zeros(size)
        _add_by_item(self, sums)
        return sums

    def item_shares(self, size: int) -> Floats:
        """Each item's part of the whole."""
        sums = self.item_sums(size)
        return ratio(sums, sums.sum(), 0.0)


class Sample(NamedTuple):
    """Lists with the bootstrap block and the period of each, where they have one."""

    lists: ItemLists
    blocks: Ints | None = None
    periods: Ints | None = None
    observations: float = np.inf
    """How many independent entries the lists have."""


Column = Literal["share", "exposure"]
"""The name that tables give to a part of the slots, and to a part of the exposure."""


class Shown(NamedTuple):
    """A log's lists with their slots counted in both ways, and the way that is judged."""

    samples: dict[Column, Sample]
    column: Column

    @classmethod
    def of(
        cls, log: Log, worth: Floats, column: Column, bootstrap: Bootstrap, periods: Ints | None
    ) -> "Shown":
        """`worth` is what each slot counts for in exposure."""
        lists = ItemLists.of(log.read.shown.offsets, log.items, worth)
        blocks = bootstrap.blocks(log.units.keys).astype(np.uint32)[log.units.codes]
        # Slots of uneven worth say as much as fewer equal ones.
        evenness = worth.mean() ** 2 / (worth @ worth / len(worth))
        share = Sample(lists.unweighted(), blocks, periods, log.independent_slots)
        exposure = Sample(lists, blocks, periods, evenness * log.independent_slots)
        return cls({"share": share, "exposure": exposure}, column)

    @property
    def judged(self) -> Sample:
        """The lists in the measure that verdicts and checks are about."""
        return self.samples[self.column]


Breakdown: TypeAlias = Callable[[Sample, ItemSets], Floats]
"""Gives shares as [set, column], with a single column for a sample that does not vary."""


def by_resample(bootstrap: Bootstrap, sample: Sample, sets: ItemSets) -> Floats:
    """The real shares, then each resample's."""
    if sample.blocks is None:
        return sample.lists.shares(sets)
    return _parts(bootstrap.totals(sample.lists.sums(sets, sample.blocks, BLOCKS)))


def by_period(count: int, sample: Sample, sets: ItemSets) -> Floats:
    """Each period's shares."""
    return sample.lists.shares(sets, sample.periods, 1 if sample.periods is None else count)


def _parts(sums: Floats) -> Floats:
    return ratio(sums[:-1], sums[-1])


@kernel
def _add_by_set(lists: ItemLists, buckets: Ints, sets: Sparse, sums: Floats) -> None:
    starts, ends, scales, items, weights = lists
    offsets, entries = sets
    for row in range(len(starts)):
        bucket = buckets[row]
        for at in range(np.uint64(starts[row]), np.uint64(ends[row])):
            weight, item = scales[row] * (weights[at] if len(weights) else 1.0), items[at]
            for entry in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
                sums[bucket, entries[entry]] += weight


@kernel
def _add_by_item(lists: ItemLists, sums: Floats) -> None:
    starts, ends, scales, items, weights = lists
    for row in range(len(starts)):
        for at in range(np.uint64(starts[row]), np.uint64(ends[row])):
            sums[items[at]] += scales[row] * (weights[at] if len(weights) else 1.0)
