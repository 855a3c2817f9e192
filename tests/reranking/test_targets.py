"""Floors hold, at nearly the least cost, and prices carry to other batches."""

import numpy as np
import polars as pl
import pytest
from bounds import OVERSHOOT, PROMISED_GAP, SOLVER_TOLERANCE, one_list, standard_error
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from reranking.cases import fitted_lists, memberships, random_batch, targets
from scipy import sparse
from scipy.optimize import linprog

import evenrank as er
from evenrank.datasets import Marketplace


@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 5, 30, 200]),
    st.sampled_from(["real", "ranks", "equal"]),
    st.sampled_from([None, {"seller": 2}]),
    st.floats(0, 1),
)
def test_floors_that_some_lists_meet_are_met(seed, users, scores, caps, pull):
    catalogue, candidates = random_batch(seed, users, scores)
    # Lists that favour some values prove that their own shares can be reached.
    favour = memberships(candidates, catalogue) @ np.random.default_rng(seed).random(4)
    tilted = candidates.with_columns(
        pl.col("score").rank("ordinal").over("user_id") / 20 + pull * favour
    )
    proof = fitted_lists(catalogue, tilted, er.OFAiR(relevance_weight=1), caps=caps)
    floors = memberships(proof, catalogue).mean(axis=0).tolist()
    lists = fitted_lists(catalogue, candidates, targets(floors), caps=caps)
    assert (memberships(lists, catalogue).mean(axis=0) >= floors).all()
    if caps:
        assert (
            lists.join(catalogue, "item_id").group_by("user_id", "seller").len()["len"].max() <= 2
        )


@pytest.mark.parametrize("unit", [1, 1.1, 3, 7, 13])
def test_tied_lists_do_not_all_swap_whatever_the_unit_of_the_scores(unit):
    """A hundred of these lists swap at nearly one price, and the floor needs fourteen of them."""
    catalogue, candidates = random_batch(1, 500, "ranks")
    candidates = candidates.with_columns(pl.col("score") * unit)
    lists = fitted_lists(catalogue, candidates, targets([0.5, 0, 0, 0]))
    assert 0.5 <= memberships(lists, catalogue)[:, 0].mean() <= 0.5 * (1 + OVERSHOOT)


@pytest.mark.parametrize("scores", ["real", "ranks"])
@pytest.mark.parametrize("capped", [False, True])
@pytest.mark.parametrize("floors", [[0.5, 0, 0, 0], [0.55, 0.3, 0.25, 0.45], [0, 0.35, 0.4, 0.5]])
def test_the_objective_is_within_a_thousandth_of_the_lp_bound(scores, capped, floors):
    users = 500
    catalogue, candidates = random_batch(1, users, scores)
    worst = pl.col("score").min().over("user_id")
    spread = pl.col("score").max().over("user_id") - worst
    worth = candidates.select("user_id", "item_id", worth=(pl.col("score") - worst) / spread.sqrt())
    slots, owners = np.arange(len(candidates)), candidates["user_id"].to_numpy()
    rows, limits = (
        [-memberships(candidates, catalogue).T.astype(float)],
        [-np.array(floors) * 5 * users],
    )
    if capped:
        buckets = owners * 12 + catalogue["seller"].to_numpy()[candidates["item_id"]]
        rows.append(sparse.coo_array((np.ones(len(slots)), (buckets, slots))))
        limits.append(np.full(buckets.max() + 1, 2))
    bound = -linprog(
        -worth["worth"].to_numpy(),
        sparse.vstack([sparse.coo_array(each) for each in rows]),
        np.concatenate(limits),
        sparse.coo_array((np.ones(len(slots)), (owners, slots))),
        np.full(users, 5),
        bounds=(0, 1),
    ).fun
    lists = fitted_lists(
        catalogue, candidates, targets(floors), caps={"seller": 2} if capped else None
    )
    assert (memberships(lists, catalogue).mean(axis=0) >= floors).all()
    reached = lists.join(worth, ["user_id", "item_id"])["worth"].sum()
    assert (1 - PROMISED_GAP) * bound <= reached <= bound + SOLVER_TOLERANCE


@pytest.mark.parametrize("scores", ["ranks", "equal"])
def test_tied_users_do_not_overshoot(scores):
    catalogue, candidates = random_batch(2, 2_000, scores)
    lists = fitted_lists(catalogue, candidates, er.Targets(share=0.45))
    assert 0.45 <= memberships(lists, catalogue)[:, 0].mean() < 0.45 * (1 + OVERSHOOT)


def test_a_floor_that_is_met_already_changes_nothing(market):
    arguments = {"protect": {"country": "US"}, "history": market.ratings}
    reranker = er.Reranker(market.items, method=er.Targets(share=0.1), **arguments)
    lists = reranker.fit(market.candidates).rerank(market.candidates)
    assert lists["item_id"].equals(
        market.candidates.group_by("user_id", maintain_order=True).head(10)["item_id"]
    )
    assert reranker.prices["price"].to_list() == [0]


def test_prices_survive_a_recommender_on_another_scale(market):
    arguments = {"protect": {"seller_size": "small"}, "history": market.ratings}
    reranker = er.Reranker(market.items, method=er.Targets(share=0.3), **arguments)
    expected = reranker.fit(market.candidates).rerank(market.candidates).drop("original_score")
    rescaled = market.candidates.with_columns(
        pl.col("score").cast(float) * (1 + pl.col("user_id")) + 7
    )
    assert_frame_equal(reranker.rerank(rescaled).drop("original_score"), expected)
    with pytest.raises(er.InputError, match="k=10, not 5"):
        reranker.rerank(rescaled, k=5)


def test_rerank_never_fits(market):
    reranker = er.Reranker(market.items, method=er.Targets(at_least={"country": {"CA": 0.1}}))
    with pytest.raises(er.InputError, match=r"reranker\.fit"):
        reranker.rerank(market.candidates)


def test_a_floor_out_of_reach_says_the_most_that_can_be_reached():
    catalogue, candidates = random_batch(3, 100)
    per_user = memberships(candidates, catalogue)[:, 1].reshape(100, -1).sum(axis=1)
    most = np.minimum(per_user, 5).sum() / 500
    with pytest.raises(er.InputError, match=f"a=yes cannot be met.*at most {most:.2%}"):
        fitted_lists(catalogue, candidates, targets([0, 0.9, 0, 0]))
    lists = fitted_lists(catalogue, candidates, targets([0, most, 0, 0]))
    assert memberships(lists, catalogue)[:, 1].mean() == most


def test_floors_that_exclude_each_other():
    catalogue, candidates = random_batch(3, 100)
    method = er.Targets(at_least={"c": {"yes": 0.5, "no": 0.6}})
    with pytest.raises(er.InputError, match=r"together.*c=yes 45\.\d\d%, c=no 54\.\d\d%"):
        fitted_lists(catalogue, candidates, method)


def test_no_user_loses_more_than_the_bound():
    catalogue, candidates = random_batch(4, 400)
    score = pl.col("score")
    scaled = candidates.with_columns((score - score.min()).over("user_id"))
    best = scaled.group_by("user_id").agg(best=score.top_k(5).sum())

    def worst_loss(**settings):
        lists = fitted_lists(catalogue, candidates, er.Targets(share=0.45, **settings))
        assert memberships(lists, catalogue)[:, 0].mean() >= 0.45
        kept = lists.join(scaled, ["user_id", "item_id"]).group_by("user_id").agg(score.sum())
        return kept.join(best, "user_id").select((1 - score / pl.col("best")).max()).item()

    assert worst_loss(max_user_loss=0.08) <= 0.08 < worst_loss()


def test_prices_from_half_the_users_meet_the_floors_on_the_rest(data, movie_lists):
    floors = {
        "genre": {"Horror": 0.07, "Music": 0.05, "Mystery": 0.11, "History": 0.08},
        "country": {"CA": 0.03, "ES": 0.005, "DE": 0.05, "HK": 0.01},
    }
    candidates = pl.read_parquet(data / "movie-lists/candidates-nmf.parquet")
    halves = candidates.with_columns(half=pl.col("user_id") % 2).partition_by("half")
    reranker = er.Reranker(**movie_lists, method=er.Targets(at_least=floors)).fit(halves[0])
    lists = reranker.rerank(halves[1]).join(pl.read_csv(movie_lists["items"]), "item_id")
    for feature, values in floors.items():
        for value, floor in values.items():
            has = pl.col(feature).str.split("|").list.contains(value).fill_null(False)
            shares = lists.group_by("user_id").agg(has.mean())[feature]
            # Both halves are samples, hence the factor of √2.
            assert shares.mean() > floor - 3 * 2**0.5 * shares.std() / len(shares) ** 0.5


def test_a_loss_budget_buys_exposure_and_lowers_no_value(market):
    tables = {"protect": {"country": ["CA", "IN", "DE"]}, "test": market.test}
    found = er.targets_for_loss(market.candidates, market.items, max_loss=0.03, **tables)
    before, after = (
        er.evaluate_lists(lists, items=market.items, k=10, **tables)
        for lists in (market.candidates, found.reranker.rerank(market.candidates))
    )
    chance = 3 * standard_error(before.overall["share"], 10 * market.n_users)
    assert after.overall["share"] >= found.targets.share > before.overall["share"] + chance
    assert (after.by_value["share"] >= before.by_value["share"]).all()
    summary, loss = found.summary, 1 - after.overall["ndcg"] / before.overall["ndcg"]
    assert summary["held_out_low"] < summary["held_out_loss"] == pytest.approx(loss)
    assert loss < 0.03
    assert summary["held_out_users"] == market.test["user_id"].n_unique()


@pytest.mark.parametrize(
    "settings", [{}, {"share": 40}, {"at_least": {"a": 0.1}}, {"share": 0.1, "costs": "x"}]
)
def test_settings_are_checked(settings):
    with pytest.raises(er.InputError):
        er.Targets(**settings)


def test_floors_under_a_cap_on_a_feature_with_several_values(data, movie_lists):
    floors = {
        "genre": {"Horror": 0.12, "Music": 0.06, "Mystery": 0.12, "History": 0.06},
        "country": {"CA": 0.04, "ES": 0.01, "DE": 0.05, "HK": 0.01},
    }
    candidates = data / "movie-lists/candidates-nmf.parquet"
    reranker = er.Reranker(**movie_lists, caps={"genre": 5}, method=er.Targets(at_least=floors))
    for row in reranker.fit(candidates).rerank_with_summary(candidates).summary["by_value"]:
        floor = floors[row["feature"]][row["value"]]
        assert floor <= row["after"] < (1 + OVERSHOOT) * floor


@pytest.mark.parametrize("seed", range(4))
def test_floors_that_leave_no_slack_on_ranks_alone(seed):
    catalogue, candidates = random_batch(seed, 600, "ranks")
    floors = dict(zip("wxyz", [0.4, 0.3, 0.2, 0.1], strict=True))
    catalogue = catalogue.with_columns(kind=pl.Series(list("wxyz") * 50))
    lists = fitted_lists(catalogue, candidates, er.Targets(at_least={"kind": floors}))
    counts = lists.join(catalogue, "item_id")["kind"].value_counts(normalize=True)
    assert dict(counts.rows()) == pytest.approx(floors)


def test_one_users_huge_scores_leave_the_others_lists_sensible():
    catalogue, candidates = random_batch(5, 600)
    huge = candidates.with_columns(pl.col("score") * pl.when(user_id=0).then(1e7).otherwise(1))
    usual, skewed = (
        fitted_lists(catalogue, each, er.Targets(share=0.5)) for each in (candidates, huge)
    )
    # That user's own list, the slots that make up for it, and one list past the floor.
    assert len(usual.join(skewed, ["user_id", "item_id"], "anti")) < 3 * 5


def test_a_share_near_the_most_is_met_by_a_price_alone():
    market, method = Marketplace(n_users=2_000), er.Targets(share=0.99)
    reranker = er.Reranker(market.items, protect={"seller_size": "small"}, method=method)
    summary = reranker.fit(market.candidates).rerank_with_summary(market.candidates).summary
    assert 0.99 <= summary["share"]["after"] < 0.99 + one_list(2_000)
    assert summary["fit"]["gap_to_bound"] < PROMISED_GAP
    assert summary["fit"]["lists_kept_whole"] == 0
