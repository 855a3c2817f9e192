"""What every ranking method promises, and each against its formula."""

import formulas
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import evenrank as er
from evenrank.datasets import Marketplace

METHODS = [er.Robust(), er.Agreement(), er.Mean(), er.Bayes()]
every_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
seeds = st.integers(0, 10**6)


def table(*rows, columns=("user_id", "item_id", "rating")):
    return pl.DataFrame(list(rows), list(columns), orient="row")


def random_case(seed, items=8):
    random = np.random.default_rng(seed)
    size = int(random.integers(12, 40))
    matrix = random.integers(1, 6, (size, items)).astype(float)
    matrix[random.random(matrix.shape) > random.random((size, 1)) ** 3] = np.nan
    matrix[np.arange(size), random.integers(items, size=size)] = 5
    matrix = matrix[:, ~np.isnan(matrix).all(axis=0)]
    users, rated = np.nonzero(~np.isnan(matrix))
    ratings = pl.DataFrame({"user_id": users, "item_id": rated, "rating": matrix[users, rated]})
    people = {"a": random.choice(list("xy"), size), "b": random.choice(list("pqr"), size)}
    return matrix, ratings, pl.DataFrame({"user_id": range(size), **people})


def by_item(board, column="score"):
    return board.items.sort("item_id")[column].to_numpy()


@given(seeds, st.floats(0.05, 0.6))
def test_agreement_follows_equations_1_and_3(seed, penalty):
    matrix, ratings, users = random_case(seed)
    board = er.rank(ratings, users=users, by=["a", "b"], method=er.Agreement(penalty=penalty))
    _, raw = formulas.agreement(matrix, 5, penalty)
    groups = users.select("a", "b").rows()
    spreads = board.raters.group_by(users["a"], users["b"]).agg(pl.col("raw_reputation").std())
    # Dividing by a tiny spread would magnify what is left of the iteration's error.
    assume(not spreads["raw_reputation"].is_between(1e-13, 1e-4).any())
    corrected = formulas.independent(raw, groups)
    assert board.raters["raw_reputation"].to_numpy() == pytest.approx(raw, abs=1e-8)
    assert board.raters["weight"].to_numpy() == pytest.approx(corrected, abs=1e-6)
    expected = corrected @ np.nan_to_num(matrix) / (corrected @ ~np.isnan(matrix))
    assert by_item(board) == pytest.approx(expected, abs=1e-6)


@given(seeds, st.sampled_from([er.Robust(), er.Agreement(), er.Agreement(target="overall")]))
def test_theorem_5_1_every_class_has_the_same_mean_reputation(seed, method):
    _, ratings, users = random_case(seed)
    raters = er.rank(ratings, users=users, by=["a", "b"], method=method).raters
    means = [part["reputation"].mean() for a in "ab" for _, part in raters.group_by(users[a])]
    assert max(means) - min(means) < 1e-12


def test_the_independence_step_takes_anyones_weights():
    _, _, users = random_case(3)
    weights = np.random.default_rng(0).uniform(2, 3, len(users))
    given_weights = pd.DataFrame({"user_id": users["user_id"], "weight": weights})
    least = er.make_independent(given_weights, users, by=["a", "b"])
    expected = formulas.independent(weights, users.select("a", "b").rows())
    assert least["weight"].to_numpy() == pytest.approx(expected)
    overall = er.make_independent(given_weights, users, by="a", target="overall")
    by_class = overall.groupby(users["a"].to_numpy())["weight"]
    assert by_class.mean().to_list() == pytest.approx([weights.mean()] * 2)
    assert by_class.std().to_list() == pytest.approx([weights.std(ddof=1)] * 2)


def test_mean_and_bayes(market):
    sums = market.ratings.group_by("item_id").agg(total=pl.col("rating").sum(), n=pl.len())
    total, count = sums.sort("item_id").select("total", "n").to_numpy().T
    assert by_item(er.rank(market.ratings, method=er.Mean())) == pytest.approx(total / count)
    expected = (total + 7 * market.ratings["rating"].mean()) / (count + 7)
    bayes = er.rank(market.ratings, method=er.Bayes(prior_ratings=7))
    assert by_item(bayes) == pytest.approx(expected)


@every_method
def test_neither_threads_nor_row_order_change_a_bit(method, monkeypatch):
    large = Marketplace(n_users=20_000, n_items=400)
    boards = []
    for threads in ("1", "3"):
        monkeypatch.setenv("EVENRANK_THREADS", threads)
        ratings = large.ratings.sample(fraction=1, shuffle=True, seed=int(threads))
        boards.append(er.rank(ratings, users=large.users, by="age", method=method))
    assert_frame_equal(boards[0].items, boards[1].items, check_exact=True)
    assert_frame_equal(boards[0].raters, boards[1].raters, check_exact=True)


@every_method
@pytest.mark.parametrize(
    "rows",
    [
        [(1, 1, 4)],
        [(1, 1, 4), (2, 1, 4), (2, 2, 4)],
        [(1, 1, 0), (2, 2, 0)],
        [(1, 1, -3), (2, 1, -3)],
    ],
)
def test_unanimous_ratings_are_the_score(method, rows):
    board = er.rank(table(*rows), method=method)
    assert board.items["score"].to_list() == [rows[0][2]] * len(board.items)
    assert board.raters["weight"].is_finite().all()


@every_method
def test_the_board_is_ordered_and_its_parts_add_up(method, market):
    board = er.rank(market.ratings, users=market.users, by="age", method=method, half_life=200)
    items = board.items
    assert items.columns == [
        "item_id",
        "rank",
        "score",
        "mean",
        "count",
        "low",
        "high",
        "discounted",
        "weighted_mean",
    ]
    assert items["rank"].to_list() == list(range(1, len(items) + 1))
    assert items["score"].round(9).is_sorted(descending=True)
    assert (items["score"].is_between(items["low"], items["high"])).all()
    for row in items.head(3).to_dicts():
        why = board.explain(str(row["item_id"]))
        assert why["change"].sum() == pytest.approx(row["score"] - row["mean"], abs=1e-12)
        assert why.filter(part="recency")["change"].item() != 0


@pytest.mark.parametrize("dtype", ["int32", "uint64", "Int64", "str", "category", "object"])
def test_pandas_ids_keep_their_type(dtype, market):
    ratings = market.ratings.to_pandas().astype({"item_id": dtype, "user_id": dtype})
    board = er.rank(ratings)
    assert board.items["item_id"].dtype == ratings["item_id"].dtype
    assert board.raters["user_id"].dtype == ratings["user_id"].dtype
    expected = er.rank(market.ratings).items["item_id"].to_list()
    assert list(map(int, board.items["item_id"])) == expected


def test_arrow_ids_keep_their_type():
    ids = pa.array(["a", "b"], pa.string())
    ratings = pa.table({"user_id": pa.array([1, 2], pa.int16()), "item_id": ids, "rating": [1, 5]})
    board = er.rank(ratings)
    assert board.items["item_id"].type == pa.string()
    assert board.raters["user_id"].type == pa.int16()
    assert board.items["item_id"].to_pylist() == ["b", "a"]


def test_min_count_and_boards_per_category(market):
    whole = er.rank(market.ratings).items
    board = er.rank(market.ratings, min_count=30, items=market.items, per="Category").items
    toys = market.items.filter(pl.col("category").str.contains("toys"))["item_id"].implode()
    expected = whole.filter(pl.col("item_id").is_in(toys), pl.col("count") >= 30)
    found = board.filter(category="toys")
    assert found["item_id"].to_list() == expected["item_id"].to_list()
    assert found["rank"].to_list() == list(range(1, len(expected) + 1))


def test_a_rating_one_half_life_old_counts_half():
    columns = ("user_id", "item_id", "rating", "timestamp")
    ratings = table((1, 1, 1, "2024-01-01"), (2, 1, 4, "2024-01-11"), columns=columns)
    assert er.rank(ratings, method=er.Mean(), half_life=10).items["score"][0] == pytest.approx(3)


def test_a_weight_of_zero_or_less_suggests_a_smaller_penalty():
    ratings = table(*[(user, 1, 1) for user in range(9)], (9, 1, -9))
    with pytest.raises(er.InputError, match=r"penalty below 0\.9"):
        er.rank(ratings, method=er.Agreement(penalty=0.9))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "a"}, "add users"),
        ({"method": "mean"}, "er.Robust"),
        ({"scale": (5, 1)}, "top of the scale"),
        ({"half_life": 3}, "timestamp"),
        ({"per": "genre"}, "both items and per"),
    ],
)
def test_settings_that_cannot_work(arguments, message):
    with pytest.raises(er.InputError, match=message):
        er.rank(table((1, 1, 4)), **arguments)


def test_no_group_large_enough_to_set_the_targets():
    _, ratings, users = random_case(0)
    with pytest.raises(er.InputError, match="min_group"):
        er.rank(ratings, users=users, by="a", method=er.Agreement(), min_group=100)


def test_a_tie_goes_to_more_ratings_and_then_to_the_lower_id():
    ratings = table((1, 9, 4), (2, 9, 4), (1, 5, 4), (1, 3, 4), (1, 1, 2))
    assert er.rank(ratings, method=er.Mean()).items["item_id"].to_list() == [9, 3, 5, 1]
