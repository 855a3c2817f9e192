"""Awkward ids, groups and values each give the right result."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

import evenrank as er
from evenrank.tables.reading import Reading
from evenrank.tables.table import Table

ITEMS = pl.DataFrame(
    {"item_id": [1, 2, 3, 4], "genre": ["Drama", "Drama", "Horror|Drama", "Horror"]}
)


def ratings(*rows):
    return pl.DataFrame(
        list(rows), ["user_id", "item_id", "rating", "timestamp"][: len(rows[0])], orient="row"
    )


def candidates(items, scores, user=1, column="score"):
    return pl.DataFrame(
        {"user_id": [user] * len(items), "item_id": items, column: np.array(scores)}
    )


def reranker(items=ITEMS, weight=0.5, **arguments):
    method = er.OFAiR(relevance_weight=weight)
    return er.Reranker(items, **{"protect": {"genre": "Horror"}, "method": method} | arguments)


def classes(users, by, **arguments):
    rated = ratings(*[(user, 1, 1 + user % 5) for user in range(len(users["user_id"]))])
    board = er.rank(rated, users=pl.DataFrame(users), by=by, **arguments)
    return board, dict(board.classes.select("class", "raters").rows())


def test_numbers_join_text_and_unlisted_raters_are_unknown():
    board, found = classes(
        {"user_id": ["0", "1", "2", "3", "9"], "g": ["a", "a", "a", None, "b"]}, "g"
    )
    assert found == {"a": 3, "unknown": 2}
    notes = board.summary["inputs"]["users"]
    assert (notes["raters_not_listed"], notes["unknown_g"], notes["users_without_ratings"]) == (
        1,
        1,
        1,
    )


def test_users_of_another_id_space():
    with pytest.raises(er.InputError, match=r"only 25% .* user_id .* 1, 2, 3"):
        classes({"user_id": [0, 11, 12, 13], "g": list("aabb")}, "g")
    batch = pl.concat([candidates([1, 2], [2, 1], user) for user in (1, 7, 8)])
    with_history = reranker(history=ratings((1, 1, 5)))
    with pytest.raises(er.InputError, match=r"only 33% .* history.* 7, 8"):
        with_history.rerank(batch)
    assert len(with_history.rerank(batch.filter(user_id=7))) == 2


def test_items_of_another_id_space():
    batch = pl.concat([candidates([1, 98, 99], [3, 2, 1], user) for user in (1, 2)])
    with pytest.raises(er.InputError, match=r"only 33% .* 98, 99"):
        reranker().rerank(batch)
    with pytest.raises(er.InputError, match="only 33%"):
        reranker().rerank_arrays([1, 2], [[1, 98, 99]] * 2, [[3, 2, 1]] * 2)
    assert reranker().rerank_one(1, [1, 98, 99], [3, 2, 1])[0].tolist() == [1, 98, 99]
    lists, summary = reranker().rerank_with_summary(batch.filter(pl.col("item_id") != 98))
    assert lists["item_id"].to_list() == [1, 99, 1, 99]
    assert summary["counts"]["candidates_not_in_the_catalogue"] == 2
    assert summary["counts"]["candidates_without_features"] == 2
    assert summary["counts"]["users_given_equal_tolerances"] == 2


def test_unknown_items_and_empty_sellers_share_one_capped_bucket():
    capped = reranker(
        ITEMS.with_columns(seller=pl.Series([None, " ", "x", "x"])), 1, caps={"seller": 2}
    )
    assert capped.rerank_one(1, [1, 99, 2, 98, 3], [5, 4, 3, 2, 1])[0].tolist() == [1, 99, 3]


def test_only_an_empty_cell_is_missing(tmp_path):
    regions = ["NA", "None", "no", ""] * 2
    rows = "".join(f"{user},{region}\n" for user, region in enumerate(regions))
    (tmp_path / "users.csv").write_text("user_id,region\n" + rows)
    rated = ratings(*[(user, 1, 3) for user in range(8)])

    def found(**arguments):
        board = er.rank(rated, users=tmp_path / "users.csv", by="region", **arguments)
        return dict(board.classes.select("class", "raters").rows())

    assert found() == {"NA": 2, "no": 2, "None": 2, "unknown": 2}
    assert found(missing=["None"]) == {"NA": 2, "no": 2, "unknown": 4}


def test_letter_case_and_spaces_make_no_new_class():
    assert classes({"user_id": range(6), "g": ["F", "f", " F", "M", "m ", "M"]}, "g")[1] == {
        "F": 3,
        "M": 3,
    }


def test_classes_that_would_join_to_one_label_are_two_groups():
    users = {"user_id": range(4), "x": ["a-b", "a"] * 2, "y": ["c", "b-c"] * 2}
    assert classes(users, ["x", "y"])[0].summary["groups"] == 2


def test_raw_ages_need_bins():
    users = {"user_id": range(6), "age": [16, 17, 18, 24, 25, 70]}
    with pytest.raises(er.InputError, match=r"bins={'age'"):
        classes(users, "age")
    assert classes(users, "age", bins={"age": [18, 25]})[1] == {"<18": 2, "18 to <25": 2, ">=25": 2}
    with pytest.raises(er.InputError, match="Did you mean 'age'"):
        classes(users, "age", bins={"agee": [18]})


def test_a_user_listed_with_two_classes():
    with pytest.raises(er.InputError, match="row 4: user 1 has other attributes in row 2"):
        classes({"user_id": [0, 1, 2, 1], "g": list("aaab")}, "g")


def test_misspelt_values_and_options():
    with pytest.raises(er.InputError, match="Did you mean 'Horror'"):
        reranker(protect={"genre": ["Horor"]})
    with pytest.raises(er.InputError, match="Did you mean 'genre'"):
        reranker(protect={"genra": ["Horror"]})
    assert reranker(protect={"Genre": ["horror "]}).protect == {"genre": ["Horror"]}
    with pytest.raises(TypeError, match="relevance_wieght"):
        er.OFAiR(relevance_wieght=0.5)
    with pytest.raises(TypeError, match="protec"):
        reranker(protec={})


def test_every_form_of_several_values_gives_the_same_lists():
    as_list = ITEMS.with_columns(pl.col("genre").str.split("|"))
    recbole = ITEMS.select(
        "item_id", pl.col("genre").str.replace(r"\|", " ").alias("genre:token_seq")
    )
    forms = [
        ITEMS,
        as_list,
        as_list.explode("genre"),
        as_list.to_pandas().set_index("item_id"),
        recbole,
    ]
    for items in forms:
        assert reranker(items).rerank_one(1, [4, 3, 1, 2], [4, 3.9, 2, 1])[0].tolist() == [
            4,
            1,
            3,
            2,
        ]


def test_rating_an_item_twice_is_never_two_votes():
    board = er.rank(
        ratings((1, 1, 5, 30), (1, 1, 1, 10), (1, 1, 5, 30), (2, 1, 3, 0)), method=er.Mean()
    )
    assert board.items.select("score", "count").row(0) == (4, 2)
    notes = board.summary["inputs"]["ratings"]
    assert (notes["earlier_ratings_replaced"], notes["repeated_rows_merged"]) == (1, 1)
    assert er.rank(ratings((1, 1, 5), (1, 1, 5))).items["count"][0] == 1
    for rows in [
        [(1, 1, 5), (1, 1, 4)],
        [(1, 1, 5, 7), (1, 1, 4, None)],
    ]:
        with pytest.raises(er.InputError, match="user 1 rates item 1"):
            er.rank(ratings(*rows))


def test_the_scale_and_zeros():
    rated = ratings((1, 1, 0), (2, 1, 2), (3, 1, None))
    assert er.rank(rated, method=er.Mean()).items["score"][0] == 1
    assert er.rank(rated, method=er.Mean(), scale=(1, 5), unrated=0).items["score"][0] == 2
    with pytest.raises(er.InputError, match=r"row 1: rating 0 is outside the scale 1:5.*unrated=0"):
        er.rank(rated, scale=(1, 5))


def test_ids_that_pandas_turned_into_decimals():
    frame = pd.DataFrame({"user_id": [1.0, 2.0], "item_id": [3.0, 2.0**53 + 2], "rating": [1, 2]})
    with pytest.raises(er.InputError, match=r"row 2: item_id .* decimal"):
        er.rank(frame)
    assert reranker().rerank(candidates([4.0, 3.0, 1.0, 2.0], [4, 3.9, 2, 1]))[
        "item_id"
    ].to_list() == [4, 1, 3, 2]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite(bad):
    with pytest.raises(er.InputError, match=r"row 2: score .* not a finite number"):
        reranker().rerank(candidates([1, 2, 3], [1.0, bad, 2.0]))
    with pytest.raises(er.InputError, match=r"scores\[0, 1\]"):
        reranker().rerank_arrays([1], [[1, 2]], [[1, bad]])
    with pytest.raises(er.InputError, match="not a finite number"):
        reranker().rerank_one(1, [1], [bad])


@pytest.mark.parametrize(
    ("items", "scores", "weight", "expected"),
    [
        ([4, 3, 1, 2], [-6, -6.1, -8, -9], 0.5, [4, 1, 3, 2]),
        ([4, 3, 1, 2], [407, 397, 207, 107], 0.5, [4, 1, 3, 2]),
        ([2, 1, 3, 4], [1, 2, 3.9, 4], 0.5, [4, 1, 3, 2]),
        ([4, 3, 1, 2], [7, 7, 7, 7], 1, [4, 3, 1, 2]),
        ([4, 3, 1, 2], [4, 3.9, 2, 1], 1, [4, 3, 1, 2]),
        ([4, 3, 1, 2], [4, 3.9, 2, 1], 0, [4, 1, 2, 3]),
        ([4, 3, 1, 2, -1], [4, 3.9, 2, 1, -1e6], 0.5, [4, 1, 3, 2]),
        ([4, 3, 1, 2, 0], np.float32([4, 3.9, 2, 1, -3.4028235e38]), 0.5, [4, 1, 3, 2]),
        ([4, 3, 1, 2, 0], np.float32([4, 3.9, 2, 1, -3.4e38]), 0.5, [4, 1, 3, 2]),
        ([3, 4, 3, 1, 2, 4], [-50, 4, 3.9, 2, 1, 4], 0.5, [4, 1, 3, 2]),
    ],
)
def test_scores_padding_and_repeats(items, scores, weight, expected):
    ranker = reranker(weight=weight)
    assert ranker.rerank_one(1, items, scores)[0].tolist() == expected
    assert ranker.rerank(candidates(items, scores))["item_id"].to_list() == expected


def test_interleaved_users_with_ranks_alone_or_to_break_ties():
    rows = pl.DataFrame({"user_id": list("abab"), "item_id": [1, 2, 3, 4], "rank": [2, 1, 1, 2]})
    for given_rows in (rows, rows.with_columns(score=1.0)):
        lists = reranker(weight=1).rerank(given_rows)
        assert lists.columns == ["user_id", "item_id", "rank", "original_score"]
        assert lists[:, :3].rows() == [("a", 3, 1), ("a", 1, 2), ("b", 2, 1), ("b", 4, 2)]


def test_ndcg_of_a_short_list_and_a_repeated_test_row():
    for test_items in (["a", "b"], ["a", "b", "a"]):
        test = pl.DataFrame({"user_id": 1, "item_id": test_items})
        metrics = er.evaluate_lists(candidates(["a"], [1], column="rank"), test=test, k=2)
        assert metrics.overall["ndcg"] == pytest.approx(0.6131, abs=5e-5)


def test_memory_follows_the_rows_with_100_000_users_and_sellers():
    size = 100_000
    items = pl.DataFrame({"item_id": np.arange(2 * size), "seller": np.arange(2 * size) // 2})
    pairs = {"user_id": np.arange(4 * size) // 4, "item_id": np.arange(4 * size) % (2 * size)}
    rows = pl.DataFrame(pairs).with_columns(score=-pl.col("item_id"))
    tracemalloc.start()
    ranker = er.Reranker(items, protect={"seller": [7]}, history=rows, caps={"seller": 1})
    lists = ranker.rerank(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lists["item_id"].to_list() == rows["item_id"][::2].to_list()
    # Fifty numbers a row. Anything by users × sellers would take 25,000 bytes a row, or more.
    assert peak < 400 * len(rows)


def test_limits_are_refused_with_the_limit():
    with pytest.raises(er.InputError, match=r"k must be .* 1,000"):
        reranker().rerank_one(1, [1], [1], k=1_001)
    with pytest.raises(er.InputError, match="limit of 100,000"):
        reranker().rerank(candidates(np.arange(100_001), np.ones(100_001)))
    with pytest.raises(er.InputError, match="limit of 1,000"):
        reranker(pl.DataFrame({"item_id": [1], "genre": [["Horror", *map(str, range(1_000))]]}))
    with pytest.raises(er.InputError, match=r"Groups.*limit of 100,000"):
        classes({"user_id": range(200_002), "g": np.arange(200_002) // 2}, "g")


def test_scores_that_are_distances(market):
    rank = pl.int_range(1, pl.len() + 1).over("user_id")
    distances = market.candidates.with_columns(-pl.col("score"), rank=rank)
    with pytest.raises(er.InputError, match="as a distance does"):
        er.Reranker(market.items, method=er.MMR()).rerank(distances)


def test_containers_and_numpy_values_as_arguments(market):
    ranker, ids, scores = reranker(weight=0.3), [4, 3, 1, 2], np.array([4, 3.9, 2, 1])
    expected = ranker.rerank_one(1, ids, scores, history=[1, 3])[0].tolist()
    found = ranker.rerank_one(
        np.uint8(1), iter(ids), scores.astype(">f8"), np.int8(127), history={1, 3}
    )
    assert found[0].tolist() == expected
    with pytest.raises(er.InputError, match="not an id"):
        ranker.rerank_one(np.array([1]), ids, scores)
    arrow = market.ratings.to_arrow()
    arrow = arrow.set_column(1, "item_id", arrow["item_id"].dictionary_encode())
    board = pickle.loads(pickle.dumps(er.rank(arrow, scale=np.array([1, 5]))))
    assert board.items["item_id"].type == arrow["item_id"].type
    assert len(board.raters) == market.n_users


def test_one_stray_date_cannot_make_every_other_rating_ancient(market):
    stray = pl.when(pl.int_range(pl.len()) == 0).then(0).otherwise(-(10**9))
    with pytest.raises(er.InputError, match="newest timestamp"):
        er.rank(market.ratings.with_columns(pl.col("timestamp") + stray), half_life=180)


def test_a_column_of_few_spellings_keeps_its_values_and_its_row_numbers():
    stars = {"4,5": 4.5, " 3": 3, "−1": -1, "": np.nan, None: np.nan, "n/a": np.nan}
    cells = np.random.default_rng(0).choice(list(stars), 400).tolist()
    cells[200] = cells[301] = cells[350] = "good"
    table = Table(pl.DataFrame({"rating": cells}), "r", Reading(missing=["n/a"]), first_row=2)
    table.drop(np.arange(400) % 4 == 0, "left_out")
    with pytest.raises(er.InputError, match="row 303: rating 'good'"):
        table.numbers("rating")
    table.drop(table.frame["rating"].eq_missing("good").to_numpy(), "left_out")
    expected = [stars[cell] for row, cell in enumerate(cells) if row % 4 and cell != "good"]
    np.testing.assert_array_equal(table.numbers("rating"), expected)
