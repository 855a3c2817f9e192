import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.decomposition import NMF

from evenrank import InputError, evaluate_lists, recommend, tune_factors
from evenrank.datasets import random_split
from evenrank.recommender import top_items

IDS = ["user_id", "item_id"]


@pytest.fixture(scope="module")
def clubs():
    """Each user has a random half of the twelve items of one of six clubs."""
    random = np.random.default_rng(0)
    rows = [
        (user, 12 * (user % 6) + item)
        for user in range(240)
        for item in random.choice(12, 6, replace=False).tolist()
    ]
    return pl.DataFrame(rows, IDS, orient="row")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_candidates_are_the_best_unseen_cells_of_the_dense_product(market):
    users, rows = np.unique(market.ratings["user_id"], return_inverse=True)
    items, columns = np.unique(market.ratings["item_id"], return_inverse=True)
    dense = np.zeros((len(users), len(items)))
    dense[rows, columns] = market.ratings["rating"]
    model = NMF(6, init="nndsvd", max_iter=100, random_state=0)
    product = np.where(dense > 0, -np.inf, model.fit_transform(dense) @ model.components_)
    found = recommend(market.ratings, 15, factors=6)
    scores = found["score"].to_numpy()
    # Scores are 32-bit sums, whose last digits depend on the order of adding.
    np.testing.assert_allclose(scores, -np.sort(-product)[:, :15].ravel(), atol=1e-6)
    cells = np.searchsorted(users, found["user_id"]), np.searchsorted(items, found["item_id"])
    np.testing.assert_allclose(scores, product[cells], atol=1e-6)


def test_planted_tastes_are_found_without_ratings(clubs):
    found = recommend(clubs, 6, factors=6)
    assert (found["item_id"] // 12 == found["user_id"] % 6).all()
    assert found.join(clubs, on=IDS).is_empty()


def test_row_order_threads_and_blocks_change_nothing(market, monkeypatch):
    monkeypatch.setenv("EVENRANK_THREADS", "1")
    whole = recommend(market.ratings, 10, factors=4)
    monkeypatch.setenv("EVENRANK_THREADS", "3")
    monkeypatch.setattr(top_items, "_CELLS_AT_ONCE", 5_000)
    assert_frame_equal(recommend(market.ratings.reverse(), 10, factors=4), whole)


def test_a_tiny_table_with_text_ids_and_a_scale_through_zero():
    ratings = pl.DataFrame(
        {
            "user_id": ["a", "a", "a", "b"],
            "item_id": ["007", "7", "x", "7"],
            "rating": [0, -1, 2, 0],
        }
    )
    found = recommend(ratings.to_pandas())
    assert sorted(zip(found["user_id"], found["item_id"], strict=True)) == [
        ("b", "007"),
        ("b", "x"),
    ]
    with pytest.raises(InputError, match="every user has every item"):
        recommend(ratings.head(3))
    with pytest.raises(InputError, match="enough ratings to tune"):
        tune_factors(ratings.tail(2))


def test_tuning_finds_the_planted_rank(clubs):
    tuned = tune_factors(clubs, factors=[1, 6, 50])
    assert tuned.factors == 6
    assert tuned.tried["factors"].to_list() == [1, 6, 50]


@pytest.mark.parametrize("split", ["random", "temporal"])
def test_ratings_alone_lead_to_a_tradeoff(market_folder, cli, split):
    ran = cli(
        *("recommend", "ratings.csv", "-n", 30, "--factors", 5, "--core", 3, "--split", split),
        *("-o", "c.parquet", "--train-out", "train.csv", "--test-out", "held.csv", "--json"),
    )
    assert ran.status == 0, ran.err
    summary, train, held = json.loads(ran.out), pl.read_csv("train.csv"), pl.read_csv("held.csv")
    assert len(train) + len(held) + summary["rows_outside_the_core"] == len(
        pl.read_csv("ratings.csv")
    )
    assert pl.read_parquet("c.parquet").join(train, on=IDS).is_empty()
    swept = cli(
        *("tradeoff", "c.parquet", "--items", "items.csv", "--history", "train.csv", "--json"),
        *("--test", "held.csv", "--protect", "seller_size=small", "--methods", "ofair"),
    )
    assert json.loads(swept.out)["before"]["ndcg"] == pytest.approx(summary["test"]["ndcg"])


def test_the_command_tunes_on_the_training_ratings_only(clubs, cli, tmp_path):
    clubs.write_csv(tmp_path / "had.csv")
    ran = cli("recommend", tmp_path / "had.csv", "--tune", "--test-share", 0.3, "--json")
    expected = tune_factors(random_split(clubs, test_share=0.3).train)
    assert json.loads(ran.out)["tried"] == expected.tried.to_dicts()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--train-out", "ratings.csv"], "one of the inputs"),
        (["-o", "a.csv", "--test-out", "a.csv"], "two outputs"),
        (["--test-out", "a.txt"], "extension"),
        (["--tune", "--factors", 5], "Leave out"),
        (["--test-share", 0], "--test-share must"),
        (["--core", 10_000], "smaller core"),
        (["--factors", 0], "factors must be"),
        (["-n", 0], "n must be"),
    ],
)
def test_bad_usage(market_folder, cli, arguments, message):
    ran = cli("recommend", "ratings.csv", *arguments)
    assert ran.status == 2
    assert message in ran.err


def test_as_accurate_as_independently_made_nmf_candidates(data):
    folder = data / "movie-lists"
    ours, theirs = (
        evaluate_lists(lists, test=folder / "test.parquet", k=10).overall["ndcg"]
        for lists in (recommend(folder / "train.parquet", 10), folder / "candidates-nmf.parquet")
    )
    # Three standard errors of a mean over 6,040 users, whose nDCG deviates by 0.27.
    assert ours == pytest.approx(theirs, abs=0.01)


def test_ties_for_the_last_place_go_to_the_first_items():
    scores = np.random.default_rng(0).integers(5, size=(50, 300)).astype(float)
    expected = np.sort(np.argsort(-scores, axis=1, kind="stable")[:, :70], axis=1)
    np.testing.assert_array_equal(top_items._largest(scores, 70), expected)
