"""What the methods that pick one item after another share."""

from dataclasses import dataclass

import numpy as np

from evenrank.arrays import Floats, Ints, Sparse, owners, sums_by
from evenrank.errors import check_number
from evenrank.reranking.methods.base import Batch, RerankingMethod
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection import kernels, scratch
from evenrank.reranking.selection.bundles import Caps, Preferences, WeightedValues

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

    def _pick(
        self, catalogue: Catalogue, penalty: WeightedValues, *, personal: bool = False
    ) -> "GreedyPick":
        return GreedyPick(penalty, catalogue.cap_arrays, float(self.relevance_weight), personal)


def penalty_over(
    kind: type[WeightedValues], values: Sparse, features: Ints, weights: Floats
) -> WeightedValues:
    """A penalty on items' values, given each value's feature and weight."""
    shape = len(values.offsets) - 1, int(features.max(initial=0)) + 1
    cells = owners(values.offsets) * shape[1] + features[values.entries]
    by_feature = sums_by(cells, weights[values.entries], shape[0] * shape[1]).reshape(shape)
    # The filler is one more value, which weighs nothing.
    lanes = values.in_lanes(len(weights))
    features, weights = np.append(features, np.uint32(0)), np.append(weights, 0.0)
    return kind(*lanes, features, weights, by_feature)


@dataclass(frozen=True, eq=False)
class GreedyPick:
    """The greedy with one penalty. `personal` weighs values by the user's tolerance."""

    penalty: WeightedValues
    caps: Caps
    relevance_weight: float
    personal: bool = False

    @property
    def scratch_size(self) -> int:
        """How many zeros the kernel needs."""
        return len(self.caps.limits) + len(self.penalty.weights)

    def __call__(self, batch: Batch, k: int, strengths: Floats = _EVEN) -> Ints:
        """`strengths` scale each user's penalties."""
        picks, tolerances = kernels.no_picks(len(batch.rows), k), batch.profiles.tolerances
        users = Preferences(self.relevance_weight, self.personal, tolerances, batch.rows, strengths)
        zeros = scratch.zeros(self.scratch_size)
        kernels.greedy(batch.candidates(), self.penalty, users, self.caps, zeros, picks)
        return picks
