"""Which rows of a test table are hits."""

import polars as pl
import pytest

import evenrank as er
from evenrank.tables.columns import TEST
from evenrank.tables.pairs import read_pairs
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
    assert read_pairs(test, TEST, Reading(**options))[1].notes["hit"] == f"a row with {hit}"


def test_one_click_among_impressions_is_a_hit():
    test = pl.DataFrame({"user_id": 1, "item_id": 3, "click": [0, 1, 0]})
    shown = pl.DataFrame({"user_id": 1, "item_id": [3, 4], "score": [0.9, 0.5]})
    assert er.evaluate_lists(shown, test=test, k=2).overall["ndcg"] == 1
