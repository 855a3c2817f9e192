"""What the methods that pick one item after another share."""

from dataclasses import dataclass

import numpy as np

from evenrank.arrays import Floats, Ints, Sparse, owners, sums_by
from evenrank.compiled import unboxed
from evenrank.errors import check_number
from evenrank.reranking.methods.base import RerankingMethod
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection import scratch
from evenrank.reranking.selection.batch import Batch
from evenrank.reranking.selection.greedy_kernels import GreedyRules, Penalty, greedy

_EVEN = np.empty(0)


@dataclass(frozen=True, kw_only=True)
class Greedy(RerankingMethod):
    """Repeatedly picks the largest λ·relevance − (1 − λ)·penalty.

    Attributes:
        relevance_weight: λ, from 0 to 1; 1 keeps the recommender's order.
    """

    relevance_weight: float = 0.9

    def __post_init__(self) -> None:
        check_number("relevance_weight", self.relevance_weight, 0, 1)


class GreedyPick:
    """The greedy with one penalty. `personal` weighs values by the user's tolerance."""

    def __init__(
        self, method: Greedy, catalogue: Catalogue, penalty: Penalty, *, personal: bool = False
    ) -> None:
        weight = float(method.relevance_weight)
        self._rules = unboxed(GreedyRules(penalty, catalogue.cap_arrays, weight, personal))
        self._zeros = len(catalogue.bucket_limits) + len(penalty.weights)

    def __call__(self, batch: Batch, k: int, strengths: Floats = _EVEN) -> Ints:
        """`strengths` scale each user's penalties."""
        picks = np.empty((len(batch.rows), k), np.int64)
        zeros = scratch.zeros(self._zeros)
        tolerances = batch.profiles.tolerances
        lists = tuple(batch.candidates())
        greedy(lists, self._rules, tolerances, batch.rows, strengths, zeros, picks)
        return picks


def penalty_over(kind: int, values: Sparse, features: Ints, weights: Floats) -> Penalty:
    """A penalty on items' values, given each value's feature and weight."""
    height = len(values.offsets) - 1
    width = int(features.max(initial=0)) + 1
    cells = owners(values.offsets) * width + features[values.entries]
    by_feature = sums_by(cells, weights[values.entries], height * width).reshape(height, width)
    offsets, padded = values.padded(len(weights))  # With one more value, which weighs nothing.
    features = np.append(features, np.uint32(0))
    return Penalty(kind, offsets, padded, features, np.append(weights, 0.0), by_feature)
