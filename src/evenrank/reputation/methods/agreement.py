"""The published method: Eq. 1 of Ramos, Boratto and Marras (2022), then Eq. 2 or 3."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from evenrank.arrays import Floats, Ints, ratio
from evenrank.compiled import summing_kernel
from evenrank.errors import InputError, check_choice, check_number
from evenrank.options import Option
from evenrank.progress import announce
from evenrank.reputation.independence import TARGETS, Correction, Members, Target, fit_correction
from evenrank.reputation.methods.base import Evened, RankingFit, RankingMethod, WeighedShard
from evenrank.reputation.rating_shard import RatingShard, ShardedRatings
from evenrank.reputation.sums import ItemSums

_SETTLED = 1e-9
_MOST_ITERATIONS = 1_000


@dataclass(frozen=True, kw_only=True)
class Agreement(RankingMethod):
    """A rater's reputation is 1 − penalty·(mean distance from the items' scores).

    Distances are in units of the top of the scale. Scores and reputations are iterated until they
    settle, and reputation is then given the same mean and deviation in every group. This is the
    method of Ramos, Boratto and Marras (2022), exactly.

    Attributes:
        penalty: The paper's λ.
        target: Give every group the `"least"` mean and deviation of any, which reproduces the
            paper's tables, or the `"overall"` ones.

    Raises:
        InputError: If a setting is out of range or, from `rank`, if the penalty leaves a rater
            no weight.

    Examples:
        >>> import polars as pl
        >>> import evenrank as er
        >>> ratings = pl.DataFrame({"user_id": [1, 2, 3], "item_id": "a", "rating": [5, 5, 1]})
        >>> board = er.rank(ratings, method=er.Agreement(penalty=0.5))
        >>> board.raters["reputation"].round(2).to_list()
        [0.88, 0.88, 0.72]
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
        return RankingFit(weighed)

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
    reputations = np.empty(len(shard.groups))
    _step(shard.offsets, shard.items, shard.values, scores, penalty, reputations, sums)
    return sums


def _weigh(scores: Floats, penalty: float, shard: RatingShard) -> WeighedShard:
    reputations = np.empty(len(shard.groups))
    _step(shard.offsets, shard.items, shard.values, scores, penalty, reputations, np.empty(0))
    return WeighedShard(shard, reputations)


def _members(weighed: WeighedShard) -> Members:
    return Members(weighed.weights, weighed.shard.groups)


def _correct(correction: Correction, weighed: WeighedShard) -> WeighedShard:
    corrected = correction.apply(weighed.weights, weighed.shard.groups)
    return weighed._replace(evened=Evened(weights=corrected, reputation=corrected))


def _count_not_positive(weighed: WeighedShard) -> int:
    return int((np.minimum(weighed.weights, weighed.final.weights) <= 0).sum())


@summing_kernel
def _step(
    offsets: Ints,
    items: Ints,
    values: Floats,
    scores: Floats,
    penalty: float,
    reputations: Floats,
    sums: Floats,
) -> None:
    """One step of Eq. 1: c_u = 1 − penalty·mean|R_ui − r_i|, then Σc_u and Σc_u·R_ui by item.

    `sums` holds the two side by side, and is left alone if it is empty.
    """
    for user in range(len(reputations)):
        start = np.uint64(offsets[user])
        end = np.uint64(offsets[user + 1])
        distance = 0.0
        for at in range(start, end):
            distance += abs(values[at] - scores[items[at]])
        reputation = 1.0 - penalty * distance / (end - start)
        reputations[user] = reputation
        if len(sums):
            for at in range(start, end):
                cell = np.uint64(items[at]) << np.uint64(1)
                sums[cell] += reputation
                sums[cell + np.uint64(1)] += reputation * values[at]
