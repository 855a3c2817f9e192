"""What a fit keeps of the candidates, since it goes through them many times."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenrank.arrays import Floats, Ints, offsets_of, take_rows
from evenrank.reranking.fitting.pruning_kernels import undominated
from evenrank.reranking.selection.batch import Batch
from evenrank.reranking.selection.bundles import CandidateLists, PricedCandidates
from evenrank.reranking.selection.kept_lists import fingerprints
from evenrank.reranking.selection.picking import Pricing
from evenrank.shards import LocalShards, Shards
from evenrank.tables.candidates.cleaning_kernels import MOVABLE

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
    def of(cls, pricing: Pricing, kind_of_item: Ints, k: int, batch: Batch) -> "FitShard":
        """The valued candidates, less those that k of their own kind always beat."""
        valued = pricing.value(batch, k)
        lists = valued.lists
        kinds = kind_of_item.take(lists.items[: lists.offsets[-1]])
        candidates = PricedCandidates(lists, kinds, valued.values)
        # A cap can refuse any number of a kind's best.
        per_kind = len(batch.items) if len(pricing.rules.caps.limits) else k
        kept, lengths = undominated(candidates, per_kind, int(kinds.max(initial=0)) + 1)
        whole = cls(candidates, valued.sources, fingerprints(batch), valued.weights)
        shard = whole.keeping(np.arange(len(lengths)), lengths, kept)
        places = batch.places_of(shard.places, np.arange(len(lengths)).repeat(lengths))
        return shard._replace(places=places.astype(np.int32))

    @classmethod
    def joined(cls, parts: list["FitShard"]) -> "FitShard":
        """Several shards as one."""
        if len(parts) == 1:
            return parts[0]
        tables = [part._by_list() | part._by_candidate() for part in parts]
        return cls._of(
            {name: np.concatenate([each[name] for each in tables]) for name in tables[0]}
        )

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
        by_list = {name: each[rows] for name, each in self._by_list().items()}
        by_candidate = {name: each.take(kept) for name, each in self._by_candidate().items()}
        return self._of(by_list | by_candidate | {"length": lengths})

    def _by_list(self) -> dict[str, NDArray[Any]]:
        lists = self.candidates.lists
        return {
            "length": np.diff(lists.offsets),
            "pins": lists.movable["start"] - lists.offsets[:-1],
            "kept": lists.movable["kept"],
            "inserts": lists.movable["inserts"],
            "masks": lists.offsets[1:] - lists.movable["end"],
            "fingerprint": self.fingerprints,
            "weight": self.weights,
        }

    def _by_candidate(self) -> dict[str, NDArray[Any]]:
        lists, kinds, values = self.candidates
        of_lists = {"item": lists.items, "relevance": lists.relevance}
        return of_lists | {"kind": kinds, "value": values, "place": self.places}

    @classmethod
    def _of(cls, columns: dict[str, NDArray[Any]]) -> "FitShard":
        offsets = offsets_of(columns["length"])
        movable = np.zeros(len(offsets) - 1, MOVABLE)
        movable["start"] = offsets[:-1] + columns["pins"]
        movable["end"] = offsets[1:] - columns["masks"]
        movable["kept"] = columns["kept"]
        movable["inserts"] = columns["inserts"]
        lists = CandidateLists(offsets, columns["item"], columns["relevance"], movable)
        candidates = PricedCandidates(lists, columns["kind"], columns["value"])
        return cls(candidates, columns["place"], columns["fingerprint"], columns["weight"])


def kept_at_hand(shards: Shards[FitShard], kinds: int) -> Shards[FitShard]:
    """The shards, cached. Those on this machine are joined to a size that repays a call."""
    return gathered(shards, kinds) if isinstance(shards, LocalShards) else shards.cached()


def gathered(shards: Iterable[FitShard], kinds: int) -> LocalShards[FitShard]:
    """The shards in memory, with small ones joined."""
    least = max(_LEAST_CANDIDATES, _CANDIDATES_PER_KIND * kinds)
    return LocalShards(list(map(FitShard.joined, _runs(least, shards))))


def _runs(least: int, shards: Iterable[FitShard]) -> Iterator[list[FitShard]]:
    waiting = []
    size = 0
    for shard in shards:
        waiting.append(shard)
        size += len(shard.places)
        if size >= least:
            yield waiting
            waiting = []
            size = 0
    if waiting:
        yield waiting
