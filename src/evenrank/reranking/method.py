"""What a re-ranking method is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, Sparse, offsets_of, owners, places, sums_by
from evenrank.errors import check_number
from evenrank.reranking import kernels, scratch
from evenrank.reranking.catalogue import Catalogue, Protect
from evenrank.reranking.tolerance import HistoryTotals, Profiles
from evenrank.shards import Shards
from evenrank.tables.lists import Lists


class Batch(NamedTuple):
    """A shard of cleaned lists, with its items and users looked up."""

    lists: Lists
    items: Ints
    """Each candidate's position in the catalogue."""
    profiles: Profiles
    rows: Ints
    """Each user's position in the profiles."""

    def top(self, k: int) -> Ints:
        """The picks that keep the recommender's order."""
        picks = self.lists.offsets[:-1, None] + np.arange(k)
        return np.where(picks < self.lists.offsets[1:, None], picks, -1)


Selector: TypeAlias = Callable[[Batch, int], Ints]
"""Picks k of each user's candidates: a row per user of positions in the batch, padded with -1."""


class Learned(NamedTuple):
    """What a fit learned, in a form that can be saved. Nothing in it is about one user."""

    k: int
    arrays: dict[str, Floats | Ints]
    report: dict[str, Any]


class RerankingMethod(ABC):
    """A way to pick each user's list."""

    name: ClassVar[str]
    needs_protected: ClassVar[bool] = True
    uses_tolerance: ClassVar[bool] = False
    learns: ClassVar[bool] = False

    @abstractmethod
    def selector(self, catalogue: Catalogue, learned: Learned | None) -> Selector:
        """Prepare whatever is the same for every list."""

    def named_values(self) -> Protect:
        """The features and values that the settings refer to."""
        return {}

    def uses_tastes(self) -> bool:
        """Whether profiles must keep each user's count of each value."""
        return False

    def learn(
        self, batches: Shards[Batch], catalogue: Catalogue, history: HistoryTotals | None, k: int
    ) -> Learned | None:
        """Learn from a batch of candidates, if the method does."""
        return None

    def unmet(self, protected: Flags, filled: Flags) -> int:
        """How many lists fall short of the method's own promise, given their protected slots."""
        return 0

    def remarks(self, k: int, unmet: int) -> list[str]:
        """What a user should know about the result."""
        return []


@dataclass(frozen=True, kw_only=True)
class Greedy(RerankingMethod):
    """Repeatedly picks the largest λ·relevance − (1 − λ)·penalty.

    Attributes:
        relevance_weight: λ, from 0 to 1; 1 keeps the recommender's order.
    """

    relevance_weight: float = 0.9

    def __post_init__(self) -> None:
        check_number("relevance_weight", self.relevance_weight, 0, 1)


class Penalty(NamedTuple):
    """How `kernels.greedy` works out a candidate's penalty."""

    kind: int
    item_offsets: Ints
    item_values: Ints
    value_features: Ints
    value_weights: Floats
    feature_weights: Floats
    """For each item and feature, the sum of its values' weights: a quicker way to its norm."""

    @classmethod
    def over(cls, kind: int, values: Sparse, features: Ints, weights: Floats) -> "Penalty":
        """A penalty on items' values, given each value's feature and weight."""
        shape = len(values.offsets) - 1, int(features.max(initial=0)) + 1
        items = owners(values.offsets)
        cells = items * shape[1] + features[values.entries]
        by_feature = sums_by(cells, weights[values.entries], shape[0] * shape[1]).reshape(shape)
        # Rows are filled up to whole lanes with one more value, which weighs nothing.
        offsets = kernels.LANES * offsets_of(-(-np.diff(values.offsets) // kernels.LANES))
        padded = np.full(offsets[-1], len(weights), np.uint32)
        padded[offsets[items] + places(values.offsets)] = values.entries
        features, weights = np.append(features, np.uint32(0)), np.append(weights, 0.0)
        return cls(kind, offsets, padded, features, weights, by_feature)


def pick_greedily(
    catalogue: Catalogue,
    penalty: Penalty,
    relevance_weight: float,
    batch: Batch,
    k: int,
    *,
    personal: bool = False,
    strengths: Floats = np.empty(0),  # noqa: B008
) -> Ints:
    """Run the greedy. `personal` weighs by tolerance; `strengths` scale users' penalties."""
    picks = kernels.no_picks(len(batch.rows), k)
    kernels.greedy(
        batch.lists.offsets, batch.items, batch.lists.relevance, float(relevance_weight), *penalty,
        personal, batch.profiles.tolerances, batch.rows, strengths,
        *catalogue.buckets, catalogue.bucket_limits,
        scratch.zeros(len(catalogue.bucket_limits) + len(penalty.value_weights)), picks,
    )  # fmt: skip
    return picks
