"""xQuAD as the OFAiR paper describes it: λ·rel + (1 − λ)·[brings a value that the list lacks]."""

from dataclasses import dataclass

import numpy as np

from evenrank.arrays import Sparse
from evenrank.reranking.methods.base import Context
from evenrank.reranking.methods.greedy import Greedy, GreedyPick, penalty_over
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection.batch import Pick
from evenrank.reranking.selection.greedy_kernels import NOTHING_NEW, Penalty
from evenrank.reranking.selection.selector import Selector


@dataclass(frozen=True, kw_only=True)
class XQuAD(Greedy):
    """Rewards an item for any feature value that the list lacks.

    Attributes:
        relevance_weight: λ, from 0 to 1; 1 keeps the recommender's order.

    Raises:
        InputError: If `relevance_weight` is not from 0 to 1.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> genres = ["Drama", "Drama", "Comedy", "Horror"]
        >>> items = pl.DataFrame({"item_id": [1, 2, 3, 4], "genre": genres})
        >>> method = er.XQuAD(relevance_weight=0.5)
        >>> reranker = er.Reranker(items, method=method)
        >>> reranker.rerank_one("ann", [1, 2, 3, 4], [1.0, 0.9, 0.8, 0.0], k=2)[0].tolist()
        [1, 3]
    """

    name = "xquad"
    needs_protected = False

    def _selector(self, catalogue: Catalogue, context: Context) -> Selector:
        return Selector(catalogue, self._prepare)

    def _prepare(self, catalogue: Catalogue) -> Pick:
        penalty = novelty(catalogue.values, len(catalogue.value_features))
        return GreedyPick(self, catalogue, penalty)


def novelty(aspects: Sparse, count: int) -> Penalty:
    """A penalty of 1 for an item all of whose aspects are in the list already."""
    return penalty_over(NOTHING_NEW, aspects, np.zeros(count, np.uint32), np.ones(count))
