"""The default never works against the user, extreme scores change nothing else, and misses show."""

import warnings

import formulas
import numpy as np
import polars as pl
import pytest
from bounds import one_list
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from reranking.cases import IS_PROTECTED, PROTECT, Case, seeds, weights

import evenrank as er
from evenrank.datasets import Marketplace

SMALL = {"seller_size": "small"}
METHODS = [er.Boost(), er.OFAiR(), er.FairTopK(proportion=0.6), er.Targets(share=0.3)]
pytestmark = pytest.mark.filterwarnings("ignore:fair-topk")


@given(seeds, weights, st.booleans())
def test_boost_follows_its_formula(seed, weight, ties):
    case = Case.random(seed, ties=ties)
    method = er.Boost(relevance_weight=weight)
    found = case.positions(er.Reranker(case.items(), protect=PROTECT, method=method))
    for user, ids in enumerate(case.ids):
        protected = case.one_hot[ids][:, IS_PROTECTED].any(axis=1)
        chosen = formulas.greedy(case.scores[user], 8, weight, lambda _, v, p=protected: p[v])
        ordered = formulas.greedy(
            case.scores[user],
            8,
            weight,
            lambda _, v, p=protected: 0.4 * p[v],
            lambda _, v, c=chosen: v in c,
        )
        assert found[user].tolist() == ordered


@given(seeds, weights, st.booleans(), st.integers(1, 25))
def test_no_protected_item_loses_a_place_under_the_default(seed, weight, ties, k):
    case = Case.random(seed, ties=ties)
    found = case.positions(case.reranker(er.Boost(relevance_weight=weight)), k)
    for user, ids in enumerate(case.ids):
        protected = case.one_hot[ids][:, IS_PROTECTED].any(axis=1)
        before = np.argsort(-case.scores[user], kind="stable")[:k].tolist()
        after = found[user][: len(before)].tolist()
        assert all(after.index(at) <= was for was, at in enumerate(before) if protected[at])
        assert weight < 1 or after == before


def test_the_default_raises_common_values_too_whatever_the_other_columns(market):
    def share(**arguments):
        reranker = er.Reranker(market.items, protect={"seller_size": "large"}, **arguments)
        return reranker.rerank_with_summary(market.candidates).summary

    usual = share()
    assert usual["method"].startswith("Boost")
    assert usual["share"]["after"] > usual["share"]["before"]
    assert share(features=["seller_size"])["share"] == usual["share"]
    assert "share fell" in share(method=er.OFAiR())["remarks"][0]


def test_caps_alone_keep_the_order_of_what_they_allow(market):
    reranker = er.Reranker(market.items, caps={"seller": 1}, history=market.ratings)
    sold = market.candidates.join(market.items, "item_id", maintain_order="left")
    allowed = sold.unique(["user_id", "seller"], keep="first", maintain_order=True)
    expected = allowed.group_by("user_id", maintain_order=True).head(10)
    assert reranker.rerank(market.candidates)["item_id"].equals(expected["item_id"])
    with pytest.raises(er.InputError, match="protect, or set a cap"):
        er.Reranker(market.items)


def lists_of(market, method, candidates, k=10):
    reranker = er.Reranker(market.items, protect=SMALL, history=market.ratings, method=method)
    return reranker.fit(candidates, k).rerank(candidates).drop("original_score")


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
@pytest.mark.parametrize(
    ("part", "mask"),
    [(0.02, pl.lit(-1e9)), (0.15, pl.col("score") - 1e6), (0.6, pl.lit(-1e30)), (0.6, -9999)],
)
def test_masked_candidates_change_nothing(market, method, part, mask):
    candidates = market.candidates.cast({"score": pl.Float64})
    masked = pl.Series(np.random.default_rng(0).random(len(candidates)) < part)
    with_masks = candidates.with_columns(score=pl.when(masked).then(mask).otherwise("score"))
    expected = lists_of(market, method, candidates.filter(~masked))
    assert_frame_equal(lists_of(market, method, with_masks), expected)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_a_mask_comes_last_and_a_pin_first_whatever_the_price(market, method):
    small = market.items.filter(seller_size="small")["item_id"].to_list()
    large = market.items.filter(seller_size="large")["item_id"].to_list()
    method = er.Targets(share=0.6) if method.learns else method
    reranker = er.Reranker(market.items, protect=SMALL, method=method).fit(market.candidates, 5)
    ids, scores = [small[0], *large[:4], small[1]], [-1e9, 0.9, 0.5, 0.4, 1e9, 0.3]
    found = reranker.rerank_one(0, ids, scores)[0].tolist()
    assert found[0] == large[3]
    assert small[0] not in found
    assert reranker.rerank_one(0, ids[:4], scores[:4])[0].tolist() == [*large[:3], small[0]]


@pytest.mark.parametrize("method", METHODS[:2], ids=lambda method: method.name)
@pytest.mark.parametrize("times", [10, 1e9])
def test_a_pin_leaves_the_rest_as_they_were(market, method, times):
    reranker = er.Reranker(market.items, protect=SMALL, history=market.ratings, method=method)
    for (user,), own in market.candidates.head(3_000).group_by("user_id"):
        ids, scores = own["item_id"].to_list(), own["score"].to_list()
        rest = reranker.rerank_one(user, ids[:-1], scores[:-1], 9)[0].tolist()
        found = reranker.rerank_one(user, ids, [*scores[:-1], times * scores[0]])[0].tolist()
        assert found == [ids[-1], *rest]


@pytest.mark.parametrize(
    "scores",
    [
        [0.9, 0.1, 0.09],
        [1, 1, 1, 0, 0, 0],
        [0.0, -25, -26, -31],
        [5_000, 3_000, 10, -2_000],
        [*np.linspace(1, 0.1, 30), *np.linspace(1e-9, 0, 60)],
        [*(1 - np.geomspace(1e-9, 0.5, 40))],
    ],
)
def test_odd_but_ordinary_scores_are_neither_pins_nor_masks(scores):
    last = len(scores) - 1
    items = pl.DataFrame({"item_id": range(last + 1), "kind": ["a"] * last + ["b"]})
    reranker = er.Reranker(items, protect={"kind": "b"}, method=er.Boost(relevance_weight=0))
    assert reranker.rerank_one(0, range(last + 1), scores, 1)[0].tolist() == [last]


def test_steep_scores_still_meet_the_floor_and_no_more(market):
    steep = market.candidates.with_columns((10 * pl.col("score").cast(pl.Float64)).exp())
    lists = lists_of(market, er.Targets(share=0.3), steep)
    share = er.evaluate_lists(lists, items=market.items, protect=SMALL).overall["share"]
    assert 0.3 <= share < 0.3 + one_list(market.n_users)


@pytest.mark.parametrize("bend", [lambda s: (3 * s).exp(), lambda s: s.log()], ids=["exp", "log"])
def test_prices_mostly_survive_bent_scores(market, bend):
    reranker = er.Reranker(market.items, protect=SMALL, method=er.Targets(share=0.3))
    bent = market.candidates.with_columns(score=bend(pl.col("score")))
    with warnings.catch_warnings(action="ignore"):
        summary = reranker.fit(market.candidates).rerank_with_summary(bent).summary
    # "Mostly": the price still buys what it was fitted to buy, give or take a quarter.
    before, after = (summary["share"][when] for when in ("before", "after"))
    assert after - before == pytest.approx(0.3 - before, rel=0.25)


def test_a_missed_or_overshot_floor_warns_and_the_command_exits_with_1(market, cli, market_folder):
    method = er.Targets(share=0.3, at_least={"country": {"CA": 0.01}})
    reranker = er.Reranker(market.items, protect=SMALL, method=method).fit(market.candidates)
    reranker.save("policy")
    sold = market.candidates.join(market.items, "item_id", maintain_order="left")
    with pytest.warns(
        UserWarning, match=r"misses the floor of 1.00% for country=CA: it gives 0.00"
    ):
        reranker.rerank(sold.filter(pl.col("country") != "CA"))
    rich = sold.filter((pl.col("seller_size") == "small") | (pl.col("item_id") % 2 == 0))
    with pytest.warns(UserWarning, match="pays to overshoot the floor of 30.00%"):
        reranker.rerank(rich)
    sold.filter(pl.col("country") != "CA").select(market.candidates.columns).write_csv("few.csv")
    ran = cli("rerank", "few.csv", "--load", "policy", "-o", "lists.csv")
    assert (ran.status, len(pl.read_csv("lists.csv"))) == (1, 6_000)
    assert "misses the floor" in ran.err
    assert cli("rerank", "candidates.csv", "--load", "policy", "-o", "lists.csv").status == 0


def test_chance_alone_seldom_counts_as_a_miss():
    market = Marketplace(n_users=1_200, n_items=300, candidates_per_user=40, seed=2)
    method = er.Targets(share=0.3, at_least={"country": {"CA": 0.08}})
    reranker, alarms = er.Reranker(market.items, protect=SMALL, method=method), 0
    for seed in range(20):
        fitted = np.random.default_rng(seed).random(1_200) < 0.5
        halves = [
            market.candidates.filter(side[market.candidates["user_id"]])
            for side in (fitted, ~fitted)
        ]
        with warnings.catch_warnings(record=True, action="always") as caught:
            reranker.fit(halves[0]).rerank(halves[1])
        alarms += bool(caught)
    # At one false alarm in 500 batches, under one run in 1,000 has two in twenty.
    assert alarms <= 1


@pytest.mark.parametrize("method", [er.Boost(), er.Targets(share=0.3)], ids=repr)
def test_k_follows_the_fit(market, method, tmp_path):
    reranker = er.Reranker(market.items, protect=SMALL, method=method).fit(market.candidates, k=5)
    reranker.save(tmp_path / "policy")
    for each in (reranker, er.Reranker.load(tmp_path / "policy")):
        assert each.rerank(market.candidates)["rank"].max() == 5
        assert len(each.rerank_one(0, range(20), range(20))[0]) == 5


def test_a_policy_keeps_the_constants_it_was_saved_with(market, tmp_path, monkeypatch):
    arguments = {"protect": SMALL, "history": market.ratings}
    er.Reranker(market.items, **arguments).save(tmp_path / "policy")
    expected = er.Reranker(market.items, **arguments).rerank(market.candidates)
    monkeypatch.setattr(er.Boost, "constants", er.Boost.constants._replace(popularity=2.0))
    assert not er.Reranker(market.items, **arguments).rerank(market.candidates).equals(expected)
    assert_frame_equal(er.Reranker.load(tmp_path / "policy").rerank(market.candidates), expected)
