"""The published method: Eq. 1 of Ramos, Boratto and Marras (2022), then Eq. 2 or 3."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from evenrank.arrays import Floats, ratio
from evenrank.errors import InputError, check_choice, check_number
from evenrank.options import Option
from evenrank.progress import announce
from evenrank.reputation import kernels
from evenrank.reputation.independence import TARGETS, Correction, Members, Target, fit_correction
from evenrank.reputation.methods.base import (
    ItemSums,
    RankingFit,
    RankingMethod,
    ShardedRatings,
    WeighedShard,
)
from evenrank.reputation.rating_shard import RatingShard

_SETTLED = 1e-9
_MOST_ITERATIONS = 1_000


@dataclass(frozen=True, kw_only=True)
class Agreement(RankingMethod):
    """A rater's reputation is 1 − penalty·(mean distance from the items' scores).

    Distances are in units of the top of the scale. Scores and reputations are iterated until they
    settle, and reputation is then given the same mean and deviation in every group.

    Attributes:
        penalty: The paper's λ.
        target: Give every group the `"least"` mean and deviation of any, which reproduces the
            paper's tables, or the `"overall"` ones.
    """

    name = "agreement"
    penalty: float = 0.5
    target: Target = "least"

    def __post_init__(self) -> None:
        check_number("penalty", self.penalty, 0, 1, ends=False)
        check_choice("target", self.target, TARGETS)

    def fit(self, sharded: ShardedRatings, plain: ItemSums) -> RankingFit:
        dimensions = sharded.dimensions
        bottom, top = dimensions.scale
        penalty = self.penalty / (top if top > 0 else dimensions.span)
        scores = self._settle(sharded, plain.mean + bottom, penalty)
        raw = sharded.shards.then(partial(_weigh, scores, penalty)).cached()
        weighed = raw
        if sharded.grouped:
            correction = fit_correction(
                raw.then(_members), dimensions.groups, sharded.min_group, self.target
            )
            weighed = raw.then(partial(_correct, correction))
        if weighed.total(_count_not_positive):
            raise self._too_harsh()
        return RankingFit(weighed, {"reputation": raw})

    def _settle(self, sharded: ShardedRatings, scores: Floats, penalty: float) -> Floats:
        for iteration in range(_MOST_ITERATIONS):
            announce("Settling reputations", iteration)
            sums = sharded.shards.total(partial(iterate, scores, penalty))
            if not (sums[0::2] > 0).all():
                raise self._too_harsh()
            previous, scores = scores, ratio(sums[1::2], sums[0::2])
            # No reputation moves by more than this, and shards need not remember the last ones.
            if penalty * np.abs(scores - previous).max() < _SETTLED:
                return scores
        raise InputError(
            f"Reputations did not settle in {_MOST_ITERATIONS:,} iterations.",
            f"Use a {{}} below {self.penalty:g}.",
            Option("penalty"),
        )

    def _too_harsh(self) -> InputError:
        return InputError(
            "Some raters would get a weight of 0 or less.",
            f"Use a {{}} below {self.penalty:g}.",
            Option("penalty"),
        )


def iterate(scores: Floats, penalty: float, shard: RatingShard) -> Floats:
    """One shard's Σc and Σc·R by item, side by side, given the last scores."""
    sums = np.zeros(2 * len(scores))
    kernels.agreement_pass(shard, scores, penalty, np.empty(len(shard.groups)), sums)
    return sums


def _weigh(scores: Floats, penalty: float, shard: RatingShard) -> WeighedShard:
    reputations = np.empty(len(shard.groups))
    kernels.agreement_pass(shard, scores, penalty, reputations, np.empty(0))
    return WeighedShard(shard, reputations, raw_reputation=reputations)


def _members(weighed: WeighedShard) -> Members:
    return Members(weighed.weights, weighed.shard.groups)


def _correct(correction: Correction, weighed: WeighedShard) -> WeighedShard:
    corrected = correction.apply(*_members(weighed))
    return weighed._replace(reputation=corrected, weights=corrected)


def _count_not_positive(weighed: WeighedShard) -> int:
    return int((np.minimum(weighed.weights, np.asarray(weighed.raw_reputation)) <= 0).sum())
