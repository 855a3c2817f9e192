"""Whole policies, logs of requests, and fits that are saved and served."""

import warnings

import numpy as np
import polars as pl
import pytest
from bounds import one_list
from polars.testing import assert_frame_equal
from spark.checks import PROTECT, assert_same_lists, cached_rdds, down

import evenrank as er
from evenrank.spark import fit, rerank

WHOLE_POLICY = {
    "protect": {"seller_size": ["small"]},
    "caps": {"seller": 2},
    "method": er.Targets(
        share=0.3, at_most={"country": {"US": 0.25}}, each={"seller": 0.1}, measure="exposure"
    ),
}


@pytest.fixture(scope="module")
def log(market):
    """Up to three requests a user, with text ids. A seventh of the users are guests."""
    user, random = pl.col("user_id"), np.random.default_rng(0)
    requests = [
        market.candidates.filter(user % (turn + 1) == 0).with_columns(
            request_id=pl.format("r{}-{}", user, pl.lit(turn))
        )
        for turn in range(3)
    ]
    rows = pl.concat(requests)
    noise = pl.Series(random.normal(0, rows["score"].std() / 3, len(rows)))
    return rows.with_columns(pl.col("score") + noise, user_id=pl.when(user % 7 > 0).then(user))


def assert_same_requests(found, expected):
    order = ["request_id", "rank"]
    assert_frame_equal(down(found).sort(order), expected.sort(order))


@pytest.mark.parametrize("partitions", [None, 2], ids=["in one task", "spread"])
def test_a_log_matches_one_machine(up, market, log, partitions):
    settings = {"protect": PROTECT, "history": market.ratings, "method": er.Targets(share=0.4)}
    expected = er.Reranker(market.items, **settings).fit(log).rerank(log, explain=True)
    lists = rerank(up(log), market.items, explain=True, partitions=partitions, **settings)
    assert_same_requests(lists, expected)


def test_guests_and_newcomers_fare_as_on_one_machine(up, market, log):
    settings = {"protect": PROTECT, "method": er.Targets(share=0.4)}
    earlier = log.filter(pl.col("user_id").fill_null(0) < 400)
    expected = er.Reranker(market.items, **settings).fit(earlier).rerank(log)
    spread = fit(up(earlier), market.items, partitions=2, **settings)
    assert_frame_equal(spread.rerank(log), expected)
    assert_same_requests(rerank(up(log), spread, partitions=2), expected)


def test_a_log_needs_no_users(up, market, log):
    pages = log.drop("user_id")
    expected = er.Reranker(market.items, protect=PROTECT).rerank(pages)
    assert_same_requests(rerank(up(pages), market.items, protect=PROTECT, partitions=3), expected)


@pytest.mark.every_spark
def test_a_whole_policy_is_fitted_saved_and_served(spark, up, market, tmp_path, many_shards):
    history = market.ratings.with_columns(pl.format("u{}", "user_id").alias("user_id"))
    batch = market.candidates.with_columns(pl.format("u{}", "user_id").alias("user_id"))
    local = er.Reranker(market.items, history=history, **WHOLE_POLICY).fit(batch, k=[5, 10])
    before = cached_rdds(spark)
    spread = fit(up(batch), up(market.items), history=up(history), k=[5, 10], **WHOLE_POLICY)
    assert cached_rdds(spark) == before
    spread.save(tmp_path / "policy.evenrank")
    loaded = er.Reranker.load(tmp_path / "policy.evenrank")

    assert_frame_equal(loaded.prices, local.prices)
    assert_frame_equal(loaded.shortfalls, local.shortfalls)
    assert_frame_equal(loaded.tolerances, local.tolerances)
    lists = loaded.rerank(batch, k=10)
    assert_frame_equal(lists, local.rerank(batch, k=10))
    assert_same_lists(rerank(up(batch), loaded, k=10), lists)
    own = batch.filter(user_id="u7")
    served, _ = loaded.rerank_one("u7", own["item_id"], own["score"], k=10)
    assert served.tolist() == lists.filter(user_id="u7")["item_id"].to_list()


@pytest.mark.parametrize("personal", [True, False], ids=["history", "no history"])
def test_a_method_that_learns_nothing_is_saved_too(up, market, personal):
    settings = {"protect": PROTECT, "history": market.ratings if personal else None}
    local = er.Reranker(market.items, **settings).fit(market.candidates, k=4)
    spread = fit(up(market.candidates), market.items, k=4, partitions=2, **settings)
    expected = local.rerank(market.candidates)
    assert_frame_equal(spread.rerank(market.candidates), expected)
    assert_same_lists(rerank(up(market.candidates), spread, partitions=2), expected)


def test_profiles_that_are_too_large_are_left_out_and_the_floor_holds(up, market, tmp_path):
    settings = {"protect": PROTECT, "history": market.ratings, "method": er.Targets(share=0.45)}
    with pytest.warns(UserWarning, match="MB, so this re-ranker has none") as caught:
        spread = fit(up(market.candidates), market.items, max_profile_mb=0.01, **settings)
    assert [each.filename for each in caught if each.category is UserWarning] == [__file__]
    spread.save(tmp_path / "policy.evenrank")
    loaded = er.Reranker.load(tmp_path / "policy.evenrank")
    assert loaded.tolerances.is_empty()
    with warnings.catch_warnings(action="error"):
        lists = loaded.rerank(market.candidates)
    protected = (pl.col("seller_size") == "small") | (pl.col("country") == "CA")
    share = lists.join(market.items, "item_id").select(protected.mean()).item()
    assert 0.45 <= share < 0.45 + one_list(market.n_users)
    assert_same_lists(rerank(up(market.candidates), loaded), lists)


def test_a_floor_out_of_reach_is_a_clean_error_from_one_task(up, market):
    with pytest.raises(er.InputError, match="cannot be met: these candidates give at most"):
        fit(
            up(market.candidates),
            market.items,
            protect={"country": "CA"},
            method=er.Targets(share=1),
        )


def test_a_policy_file_gives_the_lists_of_one_machine(up, market, tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text(
        'k = [8, 4]\nprotect = { seller_size = "small" }\ncaps = { seller = 2 }\nkeep_top = 1\n'
        "[method]\nshare = 0.3\nmeasure = [3, 3, 1]\n[reading]\nmin_rating = 4\n"
    )
    local = er.Reranker.from_file(path, market.items, history=market.ratings).fit(market.candidates)
    arguments = {"policy": path, "history": market.ratings}
    spread = fit(up(market.candidates), market.items, **arguments)
    assert_frame_equal(spread.rerank(market.candidates), local.rerank(market.candidates))
    assert spread.policy.catalogue_settings == local.policy.catalogue_settings
    short = rerank(up(market.candidates), market.items, k=4, **arguments)
    assert_same_lists(short, local.rerank(market.candidates, 4))
    with pytest.raises(er.InputError, match="keep_top says otherwise"):
        fit(up(market.candidates), market.items, keep_top=2, **arguments)
