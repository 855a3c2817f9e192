"""Rules that only a case made for them shows, each through the public interface alone."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenrank as er

SAVED = Path(__file__).parents[1] / "saved/version-2.evenrank"
SMALL = {"size": "small"}
# Items under 100 are small sellers'.
ITEMS = pl.DataFrame({"item_id": range(200), "size": ["small"] * 100 + ["large"] * 100})


def table(ids, scores):
    """Candidates from arrays with a row for each user."""
    users = np.arange(len(ids)).repeat(ids.shape[1])
    return pl.DataFrame({"user_id": users, "item_id": ids.ravel(), "score": scores.ravel()})


@pytest.mark.parametrize("container", [list, np.array])
@pytest.mark.parametrize("count", [0, 2, 4])
def test_text_ids_need_one_score_each(container, count):
    reranker = er.Reranker(ITEMS, protect=SMALL)
    with pytest.raises(er.InputError, match="item_ids and scores"):
        reranker.rerank_one("u", ["1", "2", "3"], container([0.5] * count))


@pytest.mark.parametrize("rows", ["values", "buckets", "tastes"])
def test_a_saved_position_just_past_the_end_is_refused(rows, tmp_path):
    arrays = dict(np.load(SAVED))
    labels = json.loads(arrays["header"].tobytes())["labels"]
    width = len(arrays["bucket_limits"]) if rows == "buckets" else sum(map(len, labels.values()))
    path = tmp_path / "policy.npz"

    arrays[f"{rows}.entries"][0] = width - 1
    np.savez(path, **arrays)
    er.Reranker.load(path)

    arrays[f"{rows}.entries"][0] = width
    np.savez(path, **arrays)
    with pytest.raises(er.InputError, match="damaged"):
        er.Reranker.load(path)


def test_no_thread_sees_or_disturbs_a_list_that_is_half_counted():
    """Every item has every tag, so each share is 1, and counting one list takes long."""
    count = 400
    items = pl.DataFrame({"item_id": range(count), "tag": [list(range(count))] * count})
    live = er.Reranker(items, method=er.Targets(each={"tag": 0.001})).live()

    def shares_after_one_more(_):
        live.rerank_one(None, np.arange(count), np.arange(count), k=count)
        return set(live.prices["after"])

    with ThreadPoolExecutor(4) as pool:
        assert set().union(*pool.map(shares_after_one_more, range(200))) == {1}


KEPT_REQUEST = {"user_id": 7, "item_ids": [0, 1, 100, 101], "scores": [1.0, 0.99, 0.6, 0.1]}
KEPT_LIST = [0, 100, 101, 1]


def keeping_one_list(items=ITEMS, **arguments):
    """Only places 1 and 4 give 55.85% of the exposure, and no price parts two such close scores."""
    method = er.Targets(share=0.55, at_most={"size": {"small": 0.56}}, measure="exposure")
    candidates = pl.DataFrame(KEPT_REQUEST).rename({"item_ids": "item_id", "scores": "score"})
    reranker = er.Reranker(items, protect=SMALL, method=method, **arguments).fit(candidates, k=4)
    assert reranker.rerank(candidates)["item_id"].to_list() == KEPT_LIST
    return reranker


@pytest.mark.parametrize("options", [{}, {"exclude": [150]}], ids=["bare", "with an option"])
def test_one_request_gets_the_list_that_the_fit_kept_whole(options):
    assert keeping_one_list().rerank_one(**KEPT_REQUEST, **options)[0].tolist() == KEPT_LIST


@pytest.fixture(scope="module")
def two_lengths():
    """Fitted for 2 and 32, on scores that make a small seller's item dearer in a short list."""
    random = np.random.default_rng(0)
    ids = random.permuted(np.tile(np.arange(200), (300, 1)), axis=1)[:, :80]
    scores = random.normal(size=ids.shape) * np.where(ids < 100, 0.4, 1) - 0.4 * (ids < 100)
    reranker = er.Reranker(ITEMS, protect=SMALL, method=er.Targets(share=0.5))
    return reranker.fit(table(ids, scores), k=[2, 32])


@pytest.mark.parametrize("k", [2, 4, 16, 32])
def test_between_two_lengths_log_price_is_linear_in_log_k(two_lengths, k):
    short, long = two_lengths.prices["price"]
    assert short > 2 * long
    price = np.exp(np.interp(np.log(k), np.log([2, 32]), np.log([short, long])))

    def enters(cost):
        """Whether a guest is shown the small seller's item that is this far below the top k."""
        ids = [*range(100, 100 + k), 0, 199]
        return 0 in two_lengths.rerank_one(None, ids, [*[1] * k, 1 - cost, 0], k)[0]

    # The breaking of ties moves two values by up to 0.0002 each.
    assert enters(price - 0.0005)
    assert not enters(price + 0.0005)


def lists_with(share, users):
    """Ten candidates a user, which are thus their list. So much of them is small sellers'."""
    small = np.arange(10 * users) % 1_000 < round(1_000 * share)
    small = np.random.default_rng(0).permutation(small).reshape(users, 10)
    ids = np.arange(10) + 100 * ~small
    return table(ids, np.tile(-np.arange(10.0), (users, 1)))


@pytest.mark.filterwarnings("ignore:This batch misses")
@pytest.mark.parametrize(("fitted_users", "missed"), [(100, False), (5_000, True)])
def test_a_miss_is_beyond_the_chance_in_the_fit_too(fitted_users, missed):
    """Two points are ten standard errors of 5,000 lists, but under one and a half of 100."""
    reranker = er.Reranker(ITEMS, protect=SMALL, method=er.Targets(share=0.3))
    reranker.fit(lists_with(0.3, fitted_users))
    summary = reranker.rerank_with_summary(lists_with(0.28, 5_000)).summary
    assert summary["share"]["after"] == pytest.approx(0.28)
    assert bool(summary["missed"]) == missed


@pytest.mark.filterwarnings("ignore:This batch misses")
@pytest.mark.parametrize(("share", "missed"), [(0.498, False), (0.494, True)])
def test_a_miss_is_also_more_than_a_hundredth_of_the_floor(share, missed):
    """On 200,000 lists, chance explains no more than 0.0016."""
    reranker = er.Reranker(ITEMS, protect=SMALL, method=er.Targets(share=0.5))
    reranker.fit(lists_with(0.5, 200_000))
    summary = reranker.rerank_with_summary(lists_with(share, 200_000)).summary
    assert bool(summary["missed"]) == missed


def test_the_nearest_fitted_length_is_the_nearest_by_ratio(two_lengths):
    summary = two_lengths.rerank_with_summary(lists_with(0.5, 1), k=10).summary
    assert summary["fit"]["k"] == 32


def test_a_refresh_may_lose_half_of_the_items_and_no_more():
    reranker = er.Reranker(ITEMS, protect=SMALL)
    reranker.with_items(ITEMS[50:150])
    with pytest.raises(er.InputError, match="only 99 of the policy's 200 items"):
        reranker.with_items(ITEMS[50:149])


def test_a_value_that_one_item_has_lost_is_not_taken_for_renamed():
    def refresh(items_with_it):
        brand = pl.when(pl.col("item_id") < items_with_it).then(pl.lit("own")).otherwise("size")
        reranker = er.Reranker(ITEMS.with_columns(brand=brand), protect=SMALL | {"brand": "own"})
        reranker.with_items(ITEMS.with_columns(brand="size"))

    refresh(1)
    with pytest.raises(er.InputError, match="no item has brand 'own', though 2"):
        refresh(2)


def test_a_list_that_was_kept_whole_obeys_the_caps_after_a_refresh():
    items = ITEMS.with_columns(seller="item_id")
    reranker = keeping_one_list(items, caps={"seller": 1})
    merged = reranker.with_items(items.with_columns(pl.col("seller").replace(101, 100)))
    assert sorted(merged.rerank_one(**KEPT_REQUEST)[0]) == [0, 1, 100]


def test_a_new_item_on_the_edge_of_a_bin_is_in_the_upper_one():
    items = pl.DataFrame({"item_id": [1, 2], "price": [5, 50]})
    method = er.Boost(relevance_weight=0)
    reranker = er.Reranker(items, protect={"price": ">=10"}, bins={"price": [10]}, method=method)
    assert reranker.rerank_one(0, [1, 9], [2, 1], 1, new_items={9: {"price": 10}})[0] == [9]


def test_an_item_that_was_shown_twice_uses_its_cap_once():
    reranker = er.Reranker(ITEMS, caps={"size": 2})
    assert reranker.rerank_one(0, [1, 2, 100], [3, 2, 1], shown=[0, 0])[0].tolist() == [1, 100]
