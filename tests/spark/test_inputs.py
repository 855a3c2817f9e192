"""Awkward input on Spark, where no executor sees the whole table."""

import polars as pl
import pytest
from spark.checks import down

import evenrank as er
from evenrank.spark import rank, rerank

REVIEWS = pl.DataFrame({"user_id": range(4), "item_id": "a", "rating": [5, 4, 1, 1]})


def means(ratings, **options):
    board = rank(ratings, method=er.Mean(), partitions=2, **options)
    return down(board.items)["mean", "count"].rows(), board.summary["inputs"]["ratings"]


def test_a_status_asks_for_a_condition_that_spark_applies(up):
    reviews = up(REVIEWS.with_columns(pl.Series("Is Deleted", [False, None, True, True])))
    with pytest.raises(er.InputError, match="Is Deleted is 'True'") as raised:
        means(reviews)
    found, notes = means(reviews, **dict(raised.value.guesses))
    assert (found, notes["rows"], notes["rows_left_out_by_where"]) == ([(4.5, 2)], 4, 2)
    with pytest.raises(er.InputError, match="cannot be applied"):
        means(reviews, where="removed = 1")


def test_rules_that_need_the_whole_table(up):
    with pytest.raises(er.InputError, match="one scale"):
        means(up(REVIEWS[:2].with_columns(rating=pl.Series(["4/5", "8/10"]))))
    with pytest.raises(er.InputError, match="unrated=0"):
        means(up(REVIEWS.with_columns(rating=pl.Series([5, 4, 0, 0]))))
    twice = pl.concat([REVIEWS.rename({"user_id": "review_id"})[1:]] * 2)
    assert means(up(twice))[0] == [(2, 3)]
    with pytest.raises(er.InputError, match="empty in 3 of 4"):
        means(up(REVIEWS.with_columns(item_id=pl.Series(["a", None, None, None]))))


def test_a_query_id_a_distance_and_a_field_of_a_record(up):
    rows = pl.DataFrame(
        {"user_id": 1, "qid": [8, 8, 9, 9], "id": list("abab"), "distance": [2.0, 1, 1, 2]}
    )
    rows = rows.select(pl.exclude("id"), hit=pl.struct("id"))
    items = pl.DataFrame({"item_id": ["a", "b"], "size": ["big", "small"]})
    options = {"protect": {"size": "small"}, "columns": {"item_id": "hit.id"}}
    lists = down(rerank(up(rows), items, k=1, partitions=2, **options))
    assert sorted(lists["request_id", "item_id"].rows()) == [(8, "b"), (9, "a")]
