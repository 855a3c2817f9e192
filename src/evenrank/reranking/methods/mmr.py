"""OFAiR (Sonboli, Eskandanian, Burke, Liu and Mobasher 2020), MMR, and the two ablations.

All pick the largest λ·rel(v) − (1 − λ)·Σ over chosen s of wcos(v, s, z), Eq. 2 and 6 of that paper.
They differ only in the weight z of a feature value.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from evenrank.errors import InputError, check_choice
from evenrank.options import Option
from evenrank.reranking.methods.base import Context
from evenrank.reranking.methods.greedy import Greedy, GreedyPick, penalty_over
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection.batch import Pick
from evenrank.reranking.selection.greedy_kernels import LARGEST_SIMILARITY, SUM_OF_SIMILARITIES
from evenrank.reranking.selection.selector import Selector

_UNPROTECTED_WEIGHT = 0.01
_PENALTIES = {"sum": SUM_OF_SIMILARITIES, "max": LARGEST_SIMILARITY}


@dataclass(frozen=True, kw_only=True)
class _Marginal(Greedy):
    similarity: Literal["sum", "max"] = "sum"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("similarity", self.similarity, _PENALTIES)

    def _selector(self, catalogue: Catalogue, context: Context) -> Selector:
        if not catalogue.labels:
            raise InputError(
                f"{self.name} needs item features.", "Name some with {}.", Option("features")
            )
        return Selector(catalogue, self._prepare)

    def _prepare(self, catalogue: Catalogue) -> Pick:
        others = _UNPROTECTED_WEIGHT if self.needs_protected else 1.0
        weights = np.where(catalogue.flags(catalogue.protected), 1.0, others)
        kind = _PENALTIES[self.similarity]
        penalty = penalty_over(kind, catalogue.values, catalogue.value_features, weights)
        return GreedyPick(self, catalogue, penalty, personal=self.uses_tolerance)


@dataclass(frozen=True, kw_only=True)
class OFAiR(_Marginal):
    """Seeks variety in protected values, and in the features that each user varies.

    It picks the largest λ·rel(v) − (1 − λ)·Σ over chosen s of wcos(v, s, z), where a value weighs
    z = the user's tolerance for its feature × (1 if it is protected, else 0.01). Sonboli and others
    2020, doi:10.1145/3340631.3394846.

    Attributes:
        relevance_weight: λ, from 0 to 1; 1 keeps the recommender's order.
        similarity: Penalise the `"sum"` of similarities to chosen items, or the classic `"max"`.

    Raises:
        InputError: If a setting is outside its range.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> genres = ["Drama", "Drama", "Comedy", "Horror"]
        >>> items = pl.DataFrame({"item_id": [1, 2, 3, 4], "genre": genres})
        >>> method = er.OFAiR(relevance_weight=0.5)
        >>> reranker = er.Reranker(items, protect={"genre": "Horror"}, method=method)
        >>> reranker.rerank_one("ann", [1, 2, 3, 4], [1.0, 0.9, 0.8, 0.0], k=2)[0].tolist()
        [1, 3]
    """

    name = "ofair"
    uses_tolerance = True


@dataclass(frozen=True, kw_only=True)
class MMR(_Marginal):
    """Seeks variety in all features alike: `OFAiR` with z = 1.

    Attributes:
        relevance_weight: λ, from 0 to 1; 1 keeps the recommender's order.
        similarity: Penalise the `"sum"` of similarities to chosen items, or the classic `"max"`.

    Raises:
        InputError: If a setting is outside its range.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> genres = ["Drama", "Drama", "Comedy", "Horror"]
        >>> items = pl.DataFrame({"item_id": [1, 2, 3, 4], "genre": genres})
        >>> method = er.MMR(relevance_weight=0.5)
        >>> reranker = er.Reranker(items, method=method)
        >>> reranker.rerank_one("ann", [1, 2, 3, 4], [1.0, 0.9, 0.8, 0.0], k=2)[0].tolist()
        [1, 3]
    """

    name = "mmr"
    needs_protected = False


@dataclass(frozen=True, kw_only=True)
class MMRTolerance(_Marginal):
    """Seeks variety where each user varies: `OFAiR` with z = their tolerance for the feature.

    Attributes:
        relevance_weight: λ, from 0 to 1; 1 keeps the recommender's order.
        similarity: Penalise the `"sum"` of similarities to chosen items, or the classic `"max"`.

    Raises:
        InputError: If a setting is outside its range.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> genres = ["Drama", "Drama", "Comedy", "Horror"]
        >>> items = pl.DataFrame({"item_id": [1, 2, 3, 4], "genre": genres})
        >>> history = pl.DataFrame({"user_id": "ann", "item_id": [2, 4]})
        >>> method = er.MMRTolerance(relevance_weight=0.5)
        >>> reranker = er.Reranker(items, history=history, method=method)
        >>> reranker.rerank_one("ann", [1, 2, 3, 4], [1.0, 0.9, 0.8, 0.0], k=2)[0].tolist()
        [1, 3]
    """

    name = "mmr-tolerance"
    needs_protected = False
    uses_tolerance = True


@dataclass(frozen=True, kw_only=True)
class MMRFairness(_Marginal):
    """Seeks variety in protected values: `OFAiR` with z = 1 if a value is protected, else 0.01.

    Attributes:
        relevance_weight: λ, from 0 to 1; 1 keeps the recommender's order.
        similarity: Penalise the `"sum"` of similarities to chosen items, or the classic `"max"`.

    Raises:
        InputError: If a setting is outside its range.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> genres = ["Drama", "Drama", "Comedy", "Horror"]
        >>> items = pl.DataFrame({"item_id": [1, 2, 3, 4], "genre": genres})
        >>> method = er.MMRFairness(relevance_weight=0.5)
        >>> reranker = er.Reranker(items, protect={"genre": "Horror"}, method=method)
        >>> reranker.rerank_one("ann", [1, 2, 3, 4], [1.0, 0.9, 0.8, 0.0], k=2)[0].tolist()
        [1, 3]
    """

    name = "mmr-fairness"
