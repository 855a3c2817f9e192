"""Which rows of a test table are hits."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import ndcg_score

import evenrank as er
from evenrank.evaluation.accuracy import Relevant
from evenrank.tables.reading import Reading


@pytest.mark.parametrize(
    ("column", "values", "options", "hit"),
    [
        ("relevance", [0, -1, 2], {}, "relevance above 0"),
        ("Label", ["0", None, "1"], {}, "Label above 0"),
        ("click", [False, False, True], {}, "click above 0"),
        ("rating", [1.0, 3.5, 4.0], {"min_rating": 4}, "a rating of at least 4"),
    ],
)
def test_rows_judged_irrelevant_are_no_hits(column, values, options, hit):
    test = pl.DataFrame({"user_id": 1, "item_id": [0, 1, 2], column: values})
    shown = pl.DataFrame({"user_id": 1, "item_id": [0, 1, 2], "rank": [1, 2, 3]})
    assert er.evaluate_lists(shown, test=test, k=2, **options).overall["ndcg"] == 0
    metrics = er.evaluate_lists(shown, test=test, k=3, **options)
    assert (metrics.overall["ndcg"], metrics.overall["recall"]) == (0.5, 1)
    assert Relevant(test, Reading(**options)).table.notes["hit"] == f"a row with {hit}"


def test_one_click_among_impressions_is_a_hit():
    test = pl.DataFrame({"user_id": 1, "item_id": 3, "click": [0, 1, 0]})
    shown = pl.DataFrame({"user_id": 1, "item_id": [3, 4], "score": [0.9, 0.5]})
    assert er.evaluate_lists(shown, test=test, k=2).overall["ndcg"] == 1


@pytest.mark.parametrize("k", [2, 5])
def test_graded_relevance_has_linear_gain(k):
    grades = np.random.default_rng(0).integers(0, 4, (30, 8))
    rows = pl.DataFrame({"user_id": np.arange(240) // 8, "item_id": np.arange(240) % 8})
    test = rows.with_columns(relevance=grades.ravel())
    shown = rows.with_columns(rank=pl.col("item_id") + 1)
    expected = ndcg_score(grades, np.tile(-np.arange(8), (30, 1)), k=k)
    assert er.evaluate_lists(shown, test=test, k=k).overall["ndcg"] == pytest.approx(expected)
    binary = ndcg_score(grades > 0, np.tile(-np.arange(8), (30, 1)), k=k)
    for column, options in (("click", {}), ("rating", {"min_rating": 1})):
        metrics = er.evaluate_lists(shown, test=test.rename({"relevance": column}), k=k, **options)
        assert metrics.overall["ndcg"] == pytest.approx(binary)


SHOWN = pl.DataFrame({"user_id": 7, "request_id": ["x", "y"], "item_id": ["cup", "pan"], "rank": 1})
SWAPPED = pl.DataFrame({"user_id": 7, "request_id": ["x", "y"], "item_id": ["pan", "cup"]})


@pytest.mark.parametrize(
    ("shown", "test", "ndcg"),
    [
        (SHOWN, SWAPPED, 0),
        (SHOWN, SWAPPED.drop("user_id").rename({"request_id": "qid"}), 0),
        (SHOWN.drop("user_id"), SWAPPED, 0),
        (SHOWN, SHOWN.drop("user_id", "rank"), 1),
        (SHOWN, SWAPPED.with_columns(request_id=pl.col("request_id") + "-later"), 1),
        (SHOWN, SWAPPED.drop("request_id"), 1),
    ],
)
def test_lists_are_judged_by_request_where_both_tables_share_those_ids(shown, test, ndcg):
    assert er.evaluate_lists(shown, test=test).overall["ndcg"] == ndcg


def test_two_users_who_share_a_query_keep_their_own_judgements():
    shown = pl.DataFrame({"user_id": [1, 2], "request_id": "q", "item_id": "cup", "rank": 1})
    test = pl.DataFrame({"user_id": [1, 2], "request_id": "q", "item_id": ["cup", "pan"]})
    assert er.evaluate_lists(shown, test=test).per_user["ndcg"].to_list() == [1, 0]


def test_a_test_table_must_say_whose_hits_it_holds():
    with pytest.raises(er.InputError, match="whose hits"):
        er.evaluate_lists(SHOWN, test=SWAPPED.select("item_id"))
    with pytest.raises(er.InputError, match="the lists have no requests"):
        er.evaluate_lists(SHOWN[:1].drop("request_id"), test=SWAPPED.drop("user_id"))


@pytest.mark.parametrize(("suffix", "judged", "ndcg"), [("", "request", 0.5), ("+", "user", 1)])
def test_the_summary_of_a_sweep_says_how_lists_were_judged(suffix, judged, ndcg, write, cli):
    write("c.csv", "user_id,request_id,item_id,score\n7,x,cup,2\n7,x,pan,1\n7,y,cup,2\n7,y,pan,1\n")
    write("test.csv", f"user_id,request_id,item_id\n7,x{suffix},cup\n7,y{suffix},pan\n")
    write("items.csv", "item_id,size\ncup,big\npan,small\n")
    words = "tradeoff c.csv --items items.csv --test test.csv --protect size=small"
    words += " -k 1 --methods boost --step 0.5"
    summary = json.loads(cli(*words.split(), "--json").out)
    assert (summary["inputs"]["test"]["judged"], summary["before"]["ndcg"]) == (judged, ndcg)
    assert f"judged by {judged}" in cli(*words.split()).err
