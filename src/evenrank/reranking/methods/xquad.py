"""xQuAD as the OFAiR paper describes it: λ·rel + (1 − λ)·[brings a value that the list lacks]."""

from dataclasses import dataclass

import numpy as np

from evenrank.arrays import Sparse
from evenrank.reranking.methods.base import Context, Pick, Selector
from evenrank.reranking.methods.greedy import Greedy, penalty_over
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection.bundles import NothingNew, WeightedValues


@dataclass(frozen=True, kw_only=True)
class XQuAD(Greedy):
    """Rewards an item for any feature value that the list lacks.

    Attributes:
        relevance_weight: λ, from 0 to 1; 1 keeps the recommender's order.
    """

    name = "xquad"
    needs_protected = False

    def selector(self, catalogue: Catalogue, context: Context) -> Selector:
        return Selector(catalogue, self._prepare)

    def _prepare(self, catalogue: Catalogue) -> Pick:
        penalty = novelty(catalogue.values, len(catalogue.value_features))
        return self._pick(catalogue, penalty)


def novelty(aspects: Sparse, count: int) -> WeightedValues:
    """A penalty of 1 for an item all of whose aspects are in the list already."""
    return penalty_over(NothingNew, aspects, np.zeros(count, np.uint32), np.ones(count))
