"""What a fit keeps of the candidates, since it goes through them many times."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, offsets_of, take_rows
from evenrank.reranking.fitting import kernels
from evenrank.reranking.fitting.kernels import Kept
from evenrank.reranking.methods.base import Batch
from evenrank.reranking.selection.bundles import CandidateLists, PricedCandidates
from evenrank.reranking.selection.valuation_kernels import ValuedCandidates
from evenrank.shards import LocalShards, Shards

_LEAST_CANDIDATES = 2**15  # In a smaller shard, the calls cost more than the work.
_CANDIDATES_PER_KIND = 16  # A shard's sums cost time by the kind, so many kinds need large shards.


class FitShard(NamedTuple):
    """All that a fit keeps of a batch."""

    candidates: PricedCandidates
    places: Ints
    """Where each candidate stands in its whole list."""
    fingerprints: Ints
    weights: Floats
    """The factor that each list's cost weight has put on its values."""

    @classmethod
    def of(
        cls, batch: Batch, valued: ValuedCandidates, kind_of_item: Ints, per_kind: int
    ) -> "FitShard":
        """The valued candidates, less those that `per_kind` of their own kind always beat."""
        lists = valued.lists
        kinds = kind_of_item.take(lists.items[: lists.offsets[-1]])
        candidates = PricedCandidates(lists, kinds, valued.values)
        kept, by_kind = Kept.among(candidates), np.empty((2, int(kinds.max(initial=0)) + 1))
        size = kernels.undominated(candidates, per_kind, by_kind, kept)
        whole = cls(candidates, valued.sources, fingerprints(batch), valued.weights)
        shard = whole.keeping(np.arange(len(batch.rows)), kept.lengths, kept.positions[:size])
        places = shard.places - batch.lists.offsets[:-1].repeat(kept.lengths)
        return shard._replace(places=places.astype(np.int32))

    @classmethod
    def joined(cls, parts: list["FitShard"]) -> "FitShard":
        """Several shards as one."""
        if len(parts) == 1:
            return parts[0]
        columns = zip(*((*part._by_list(), *part._by_candidate()) for part in parts), strict=True)
        return cls._of_columns(*map(np.concatenate, columns))

    def with_values(self, factors: Floats) -> "FitShard":
        """The shard with each list's values times a factor."""
        lists, kinds, values = self.candidates
        values = values * factors.repeat(np.diff(lists.offsets))
        return self._replace(candidates=PricedCandidates(lists, kinds, values))

    def only(self, rows: Ints) -> "FitShard":
        """Some of the lists."""
        offsets, kept = take_rows(self.candidates.lists.offsets, rows)
        return self.keeping(rows, np.diff(offsets), kept)

    def keeping(self, rows: Ints, lengths: Ints, kept: Ints) -> "FitShard":
        """Some of the lists, with some of their candidates. All their pins and masks must stay."""
        by_list = (each[rows] for each in self._by_list()[1:])
        by_candidate = (each.take(kept) for each in self._by_candidate())
        return self._of_columns(lengths, *by_list, *by_candidate)

    def _by_list(self) -> tuple[Any, ...]:
        offsets, ordinary = self.candidates.lists.offsets, self.candidates.lists.ordinary
        pins, masks = ordinary[:, 0] - offsets[:-1], offsets[1:] - ordinary[:, 1]
        return np.diff(offsets), pins, masks, self.fingerprints, self.weights

    def _by_candidate(self) -> tuple[Any, ...]:
        lists, kinds, values = self.candidates
        return lists.items, lists.relevance, kinds, values, self.places

    @classmethod
    def _of_columns(cls, *columns: Any) -> "FitShard":
        lengths, pins, masks, prints, weights, items, relevance, kinds, values, places = columns
        offsets = offsets_of(lengths)
        ordinary = np.column_stack([offsets[:-1] + pins, offsets[1:] - masks])
        lists = CandidateLists(offsets, items, relevance, ordinary)
        return cls(PricedCandidates(lists, kinds, values), places, prints, weights)


def fingerprints(batch: Batch) -> Ints:
    """A key for each list, by which it is known again."""
    keys = np.empty(len(batch.rows), np.int64)
    kernels.fingerprints(batch.lists, keys)
    return keys


def kept_at_hand(shards: Shards[FitShard], kinds: int) -> Shards[FitShard]:
    """The shards, cached. Those on this machine are joined to a size that repays a call."""
    return gathered(shards, kinds) if isinstance(shards, LocalShards) else shards.cached()


def gathered(shards: Iterable[FitShard], kinds: int) -> LocalShards[FitShard]:
    """The shards in memory, with small ones joined."""
    least = max(_LEAST_CANDIDATES, _CANDIDATES_PER_KIND * kinds)
    return LocalShards(list(map(FitShard.joined, _runs(least, shards))))


def _runs(least: int, shards: Iterable[FitShard]) -> Iterator[list[FitShard]]:
    waiting, size = [], 0
    for shard in shards:
        waiting.append(shard)
        size += len(shard.places)
        if size >= least:
            yield waiting
            waiting, size = [], 0
    if waiting:
        yield waiting
