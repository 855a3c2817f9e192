"""What a history makes candidates worth, against a dense statement of the documented formulas."""

import numpy as np
import polars as pl
import pytest

import evenrank as er
from evenrank.reranking.selection.picking import Pricing
from evenrank.tables.candidates.cleaning import RawLists

USERS, ITEMS, WIDTH, K = 30, 1_200, 25, 5


def dense_values(had, has, ids, scores):
    """`had` is users × items, `has` is items × values, and candidates come best first."""
    spreads = scores[:, 0] - scores[:, -1]
    relevance = (scores - scores[:, -1:]) / spreads[:, None]
    n = had.sum(axis=1, keepdims=True)
    power = ((n + 1) / np.exp(np.log(n + 1).mean())) ** -0.1
    by_score = (
        np.sqrt(spreads / np.exp(np.log(spreads).mean()))[:, None]
        * ((n + 1) / (n.mean() + 1)) ** -0.15
    )
    by_score = by_score * ((relevance + 0.1) * (1 + np.arange(WIDTH) / 3) ** -0.1) ** power
    predicted = np.zeros(ITEMS)
    np.add.at(predicted, ids, n * relevance / relevance.sum(axis=1, keepdims=True))
    item_lift = 0.5 * np.log(had.sum(axis=0) + 3) - 0.35 * np.log(predicted + 3)
    expected = n * (has[ids].mean(axis=1) + had.sum(axis=0) @ has / had.sum()) / 2
    tastes = 0.2 * np.log((had @ has + 3) / (expected + 3))
    lift = item_lift[ids] + np.einsum("ucv,uv->uc", has[ids], tastes)
    by_history = by_score * np.exp(power * (lift - lift[:, :K].mean(axis=1, keepdims=True)))
    cut = by_score[:, K - 1 : K + 1].mean(axis=1, keepdims=True)
    guard = cut + 0.1 * (by_score - cut)
    inside = np.arange(WIDTH) < K
    values = np.where(inside, np.maximum(by_history, guard), np.minimum(by_history, guard))
    return by_score, by_history, values


@pytest.mark.parametrize("sizes", [(4, 3), (2, 3, 4, 5, 6), (50, 48, 40, 3, 2)], ids=str)
def test_the_valuation_follows_its_formula(sizes):
    random = np.random.default_rng(0)
    had = random.random((USERS, ITEMS)) < random.uniform(0.1, 0.6, (USERS, 1))
    features = {f"f{at}": random.permutation(ITEMS) % size for at, size in enumerate(sizes)}
    has = np.hstack([np.eye(each.max() + 1)[each] for each in features.values()])
    ids = np.array([random.choice(ITEMS, WIDTH, replace=False) for _ in range(USERS)])
    scores = -np.sort(-random.random(ids.shape)) * random.uniform(0.7, 1.4, (USERS, 1))
    users = np.arange(USERS)
    reranker = er.Reranker(
        pl.DataFrame({"item_id": range(ITEMS), **features}),
        protect={"f0": 0},
        history=pl.DataFrame(np.argwhere(had), ["user_id", "item_id"]),
        method=er.Targets(share=0.01),
    )
    rows = {"user_id": users.repeat(WIDTH), "item_id": ids.ravel(), "score": scores.ravel()}
    policy = reranker.fit(pl.DataFrame(rows), K).policy
    batch = policy.batch(RawLists(users, np.arange(USERS + 1) * WIDTH, ids.ravel(), scores.ravel()))
    rules = policy.select.pricing.rules._replace(may_enter=np.ones(ITEMS + 1, bool))
    valued = Pricing(rules).value(batch, K)
    by_score, by_history, values = dense_values(had.astype(float), has, ids, scores)
    np.testing.assert_allclose(valued.by_score, by_score.ravel())
    np.testing.assert_allclose(valued.by_history, by_history.ravel())
    # Ties are broken by a hash, which moves a value by up to 0.02% of the user's best.
    assert (np.abs(valued.values.reshape(ids.shape) - values) <= 2e-4 * by_score[:, :1]).all()


@pytest.mark.parametrize("method", [er.Boost(), er.Targets(share=0.45)], ids=repr)
def test_a_short_history_does_not_make_a_list_cheaper_to_change(method):
    """Twins get the same candidates and scores. One has had 3 other items, and one 200."""
    random = np.random.default_rng(0)
    twins = 100
    ids = np.array([random.choice(500, WIDTH, replace=False) for _ in range(twins)]).repeat(2, 0)
    scores = -np.sort(-random.random((twins, WIDTH))).repeat(2, 0)
    users = np.arange(2 * twins)
    had = [(user, 500 + item) for user in users for item in range(200 if user % 2 else 3)]
    reranker = er.Reranker(
        pl.DataFrame({"item_id": range(700), "kind": np.arange(700) % 3}),
        protect={"kind": 0},
        history=pl.DataFrame(np.array(had), ["user_id", "item_id"]),
        method=method,
    )
    rows = {"user_id": users.repeat(WIDTH), "item_id": ids.ravel(), "score": scores.ravel()}
    _, positions = reranker.fit(pl.DataFrame(rows), K).rerank_arrays(users, ids, scores, K)
    swaps_of_short, swaps_of_long = (positions >= K).reshape(twins, 2, K).sum(axis=(0, 2))
    assert 0 < swaps_of_short < swaps_of_long


def test_with_no_history_a_list_weighs_the_root_of_its_spread():
    """Ann's scores span 1 and Bob's 4. A swap costs her 0.6 of that, and him 0.2 or 0.4."""

    def who_swaps(bobs_second):
        candidates = pl.DataFrame(
            {
                "user_id": ["ann"] * 3 + ["bob"] * 3,
                "item_id": [1, 2, 3] * 2,
                "score": [1.0, 0.4, 0.0, -1.0, bobs_second, -5.0],
            }
        )
        items = pl.DataFrame({"item_id": [1, 2, 3], "kind": ["a", "b", "a"]})
        reranker = er.Reranker(items, protect={"kind": "b"}, method=er.Targets(share=0.5))
        return reranker.fit(candidates, 1).rerank(candidates, 1).filter(item_id=2)["user_id"].item()

    # By raw scores Ann would swap both times, and by scaled ones Bob would.
    assert who_swaps(-1.8) == "bob"
    assert who_swaps(-2.6) == "ann"
