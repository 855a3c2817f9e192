"""FAR and PFAR (Liu and others 2019): λ·rel + (1 − λ)·τ·[the item's group is not in the list]."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from evenrank.arrays import Floats, Ints, Sparse, owners
from evenrank.reranking.methods.base import Context
from evenrank.reranking.methods.greedy import Greedy, GreedyPick
from evenrank.reranking.methods.xquad import novelty
from evenrank.reranking.policy.catalogue import Catalogue, Protect
from evenrank.reranking.selection.batch import Batch, Pick
from evenrank.reranking.selection.greedy_kernels import Penalty
from evenrank.reranking.selection.selector import Selector


@dataclass(frozen=True, kw_only=True)
class FAR(Greedy):
    """Rewards the first item of each group; τ = 1.

    Attributes:
        relevance_weight: λ, from 0 to 1; 1 keeps the recommender's order.
        feature: The groups are this feature's values; by default, protected and unprotected.

    Raises:
        InputError: If `relevance_weight` is not from 0 to 1.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> genres = ["Drama", "Drama", "Comedy", "Horror"]
        >>> items = pl.DataFrame({"item_id": [1, 2, 3, 4], "genre": genres})
        >>> method = er.FAR(relevance_weight=0.5)
        >>> reranker = er.Reranker(items, protect={"genre": "Horror"}, method=method)
        >>> reranker.rerank_one("ann", [1, 2, 3, 4], [1.0, 0.9, 0.8, 0.0], k=2)[0].tolist()
        [1, 4]
    """

    name = "far"
    feature: str | None = None

    @property
    def needs_protected(self) -> bool:  # type: ignore[override]
        return self.feature is None

    def _named_values(self) -> Protect:
        return {} if self.feature is None else {self.feature: ()}

    def _selector(self, catalogue: Catalogue, context: Context) -> Selector:
        return Selector(catalogue, self._prepare)

    def _prepare(self, catalogue: Catalogue) -> Pick:
        return GreedyPick(self, catalogue, self._penalty(catalogue))

    def _penalty(self, catalogue: Catalogue) -> Penalty:
        height = catalogue.unknown + 1
        if self.feature is None:
            groups = catalogue.protected_items.astype(np.uint32)
            return novelty(Sparse(np.arange(height + 1), groups), 2)
        offsets, values = catalogue.values
        its = catalogue.value_features[values] == catalogue.feature_place(self.feature)
        aspects = Sparse.from_pairs(owners(offsets)[its], values[its], height)
        return novelty(aspects, len(catalogue.value_features))


@dataclass(frozen=True, kw_only=True)
class PFAR(FAR):
    """`FAR` with τ the entropy of the user's history over the groups; 1 with no history.

    Attributes:
        relevance_weight: λ, from 0 to 1; 1 keeps the recommender's order.
        feature: The groups are this feature's values; by default, protected and unprotected.

    Raises:
        InputError: If `relevance_weight` is not from 0 to 1.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> genres = ["Drama", "Drama", "Comedy", "Horror"]
        >>> items = pl.DataFrame({"item_id": [1, 2, 3, 4], "genre": genres})
        >>> method = er.PFAR(relevance_weight=0.5, feature="genre")
        >>> reranker = er.Reranker(items, method=method)
        >>> reranker.rerank_one("ann", [1, 2, 3, 4], [1.0, 0.9, 0.8, 0.0], k=2)[0].tolist()
        [1, 3]
    """

    name = "pfar"
    uses_tolerance = True

    def _prepare(self, catalogue: Catalogue) -> Pick:
        pick = GreedyPick(self, catalogue, self._penalty(catalogue))
        return partial(self._by_entropy, catalogue, pick)

    def _by_entropy(self, catalogue: Catalogue, pick: GreedyPick, batch: Batch, k: int) -> Ints:
        profiles = batch.profiles
        rows = batch.rows
        if self.feature is None:
            entropy = _entropy_of_two(profiles.protected_shares[rows])
        else:
            entropy = profiles.tolerances[rows, catalogue.feature_place(self.feature)]
        strengths = np.where(profiles.sizes[rows] > 0, entropy, 1.0)
        return pick(batch, k, strengths)


def _entropy_of_two(share: Floats) -> Floats:
    shares = np.stack([share, 1 - share])
    return np.asarray(-(shares * np.log(np.where(shares > 0, shares, 1.0))).sum(axis=0))
