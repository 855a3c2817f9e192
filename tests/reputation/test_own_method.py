"""A user's own ranking method runs like any other, and what it returns is checked."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

import evenrank as er

RATINGS = pl.DataFrame({"user_id": [1, 1, 2], "item_id": [7, 8, 7], "rating": [5, 3, 2]})


@dataclass(frozen=True)
class Own(er.RankingMethod):
    name = "own"
    weigh: object

    def fit(self, sharded, plain):
        return er.RankingFit(sharded.shards.then(self.weigh))


def giving(weights):
    return Own(lambda shard: er.WeighedShard(shard, weights))


@pytest.mark.parametrize(
    "weights", [[2, 1], [1e100, 5e99], [2e-100, 1e-100], np.array([1, 0.5], np.float32)]
)
def test_any_real_numbers_will_do(weights):
    board = er.rank(RATINGS, method=giving(weights))
    assert board.items["score"].to_list() == pytest.approx([4, 3])
    assert board.items["low"].is_finite().sum() == 2
    assert board.raters["weight"].to_list() == list(weights)


@pytest.mark.parametrize(
    "run", [er.rank, lambda ratings, method: er.attack(ratings, methods=[method])]
)
@pytest.mark.parametrize(
    ("method", "message"),
    [
        (giving(np.ones(3)), r"Own gave weights of shape \(3,\), for a shard with 2 raters"),
        (giving(np.ones((2, 1))), r"shape \(2, 1\)"),
        (giving(["a", "b"]), "Give real numbers"),
        (giving([1, np.nan]), "weights of Own must be a number of at least 0, not nan"),
        (giving([1, np.inf]), "not inf"),
        (giving([1, -1]), "not -1"),
        (giving([2e306, 1e306]), r"Own gave weights of up to 2e\+306, which would overflow"),
        (giving([2e200, 1e200]), "Divide them by a constant"),
        (giving([2e-200, 1e-200]), "or under 1e-100"),
        (Own(lambda shard: er.WeighedShard(shard.counts, shard)), "ndarray. The shard comes first"),
        (giving([0, 0]), "every rating a weight of 0"),
        (Own(lambda shard: shard.counts), r"into er.WeighedShard\(shard, weights\), not ndarray"),
        (Own(lambda shard: er.WeighedShard(shard, [1, 1], ([1, 1, 1],))), "its fit names 0"),
    ],
)
def test_wrong_weights_are_refused(run, method, message):
    with pytest.raises(er.InputError, match=message):
        run(RATINGS, method=method)


@pytest.mark.parametrize(("discount", "message"), [([1, 1], "3 ratings"), ([1, 2, 1], "0 to 1")])
def test_a_discount_is_a_share_for_each_rating(discount, message):
    class Discounting(er.RankingMethod):
        def fit(self, sharded, plain):
            weighed = sharded.shards.then(lambda shard: er.WeighedShard(shard, [1, 1], (discount,)))
            return er.RankingFit(weighed, discounts={"own": "A reason."})

    with pytest.raises(er.InputError, match=message):
        er.rank(RATINGS, method=Discounting())


def test_fit_must_return_a_fit():
    class Bare(er.RankingMethod):
        def fit(self, sharded, plain):
            return np.ones(2)

    with pytest.raises(er.InputError, match=r"Bare\.fit must return er\.RankingFit"):
        er.rank(RATINGS, method=Bare())
