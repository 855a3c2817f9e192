"""OFAiR (Sonboli, Eskandanian, Burke, Liu and Mobasher 2020), MMR, and the two ablations.

All pick the largest λ·rel(v) − (1 − λ)·Σ over chosen s of wcos(v, s, z), Eq. 2 and 6 of that paper.
They differ only in the weight z of a feature value.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from evenrank.errors import InputError, check_choice
from evenrank.options import Option
from evenrank.reranking.methods.base import Context, Pick, Selector
from evenrank.reranking.methods.greedy import Greedy, penalty_over
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection.bundles import LargestSimilarity, SumOfSimilarities

_UNPROTECTED_WEIGHT = 0.01
_PENALTIES = {"sum": SumOfSimilarities, "max": LargestSimilarity}


@dataclass(frozen=True, kw_only=True)
class _Marginal(Greedy):
    similarity: Literal["sum", "max"] = "sum"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("similarity", self.similarity, _PENALTIES)

    def selector(self, catalogue: Catalogue, context: Context) -> Selector:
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
        return self._pick(catalogue, penalty, personal=self.uses_tolerance)


@dataclass(frozen=True, kw_only=True)
class OFAiR(_Marginal):
    """z = the user's tolerance for the feature × (1 if the value is protected, else 0.01).

    Attributes:
        relevance_weight: λ, from 0 to 1; 1 keeps the recommender's order.
        similarity: Penalise the `"sum"` of similarities to chosen items, or the classic `"max"`.
    """

    name = "ofair"
    uses_tolerance = True


@dataclass(frozen=True, kw_only=True)
class MMR(_Marginal):
    """z = 1: diversity alone. Takes the settings of `OFAiR`."""

    name = "mmr"
    needs_protected = False


@dataclass(frozen=True, kw_only=True)
class MMRTolerance(_Marginal):
    """z = the user's tolerance for the feature. Takes the settings of `OFAiR`."""

    name = "mmr-tolerance"
    needs_protected = False
    uses_tolerance = True


@dataclass(frozen=True, kw_only=True)
class MMRFairness(_Marginal):
    """z = 1 if the value is protected, else 0.01. Takes the settings of `OFAiR`."""

    name = "mmr-fairness"
