"""Review ids, columns of raters, and numbers that mean "not rated"."""

import shlex

import polars as pl
import pytest

import evenrank as er


def rated(*values):
    return pl.DataFrame({"item_id": "a", "rating": values})


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("x,,a,5,1\ny,,a,1,1\ny,,a,1,1\ny,,a,1,1\n", {"a": (3, 2)}),
        ("y,,a,2,3\nx,,a,5,1\ny,,a,1,2\n", {"a": (3.5, 2)}),
        ("x,,a,5,1\nx,,b,1,1\n", {"a": (5, 1), "b": (1, 1)}),
        (",,a,5,1\n,,a,5,1\n0,,a,1,1\n0,,a,1,1\nN/A,,a,3,1\nN/A,,a,3,2\n", {"a": (3, 6)}),
        ("x,7,a,5,1\ny,7,a,,2\nz,8,a,2,3\n", {"a": (3.5, 2)}),
        ("x,7,a,5,1\nx,7,a,,2\nz,8,a,2,3\n", {"a": (2, 1)}),
        ("x,7,a,5,1\n,7,a,,2\nz,8,a,2,3\n", {"a": (2, 1)}),
        ("x,,a,5,1\nx,,a,,2\nz,,a,2,3\n", {"a": (2, 1)}),
    ],
    ids=["repeated", "edited", "two items", "no ids", "reply", "emptied", "blank", "guest emptied"],
)
def test_a_review_counts_once_and_withdraws_no_other(rows, expected, write, board):
    assert board(write("r.csv", "Review ID,user_id,item_id,rating,date\n" + rows)) == expected


@pytest.mark.parametrize("other", [8, None])
def test_shops_may_number_their_reviews_alike(other, board):
    assert board(rated(5, 1).with_columns(review_id=1, user_id=pl.Series([7, other]))) == {
        "a": (3, 2)
    }


def test_versions_of_a_review_need_dates(board):
    with pytest.raises(er.InputError, match=r"review 'x' rates item 'a' 4, but 5 in row 1"):
        board(rated(5, 4).with_columns(review_id=pl.lit("x")))


@pytest.mark.parametrize("name", ["Consumer ID", "shopper", "hh_id"])
def test_a_column_of_raters_is_offered(name, board):
    rows = pl.DataFrame(
        {"item_id": list("aaaabb"), "rating": [5, 5, 1, 1, 3, 4], name: list("pqrrst")}
    )
    with pytest.raises(er.InputError, match=f"'{name}' may name the raters") as raised:
        board(rows)
    assert board(rows, **dict(raised.value.guesses))["a"] == (pytest.approx(11 / 3), 3)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Year", [2014, 2017, 2014, 2019]),
        ("made", [2014, 2017, 2014, 2019]),
        ("Title", ["Dune", "Emma", "Dune", "Heat"]),
        ("user_location", ["Oslo", "Rome", "Oslo", "Lima"]),
    ],
)
def test_years_and_titles_are_no_raters(name, cells, board):
    assert len(board(pl.DataFrame({"item_id": list("abcd"), "rating": 3, name: cells}))) == 4


@pytest.mark.parametrize(
    ("values", "mark"),
    [
        ([0, 0, 1, 5], 0),
        ([0] * 9 + [4, 5], 0),
        ([99, 1, 5], 99),
        ([-1, 1, 5], -1),
        ([-9.5, 9, 99], 99),
        ([-99, 0, 2], -99),
    ],
)
def test_a_number_that_may_mean_not_rated(values, mark, board):
    ratings = rated(*map(float, values))
    with pytest.raises(
        er.InputError, match=rf"row {values.index(mark) + 1}.*unrated={mark}.*scale="
    ) as raised:
        board(ratings)
    unrated, scale = raised.value.options
    assert board(ratings, unrated=unrated.value)["a"][1] == len(values) - values.count(mark)
    assert board(ratings, scale=scale.value)["a"][1] == len(values)


@pytest.mark.parametrize(
    "values",
    [
        [0, 0, 0, 1],
        [0, 0, 0, 1, 2],
        [-1, -1, 1],
        [-2, 0, 2],
        [0, 1, 1, 10],
        [0, 0, 0.5, 1, 5],
        [1, 2, 10],
        [0, 100],
        [35, 60, 100],
    ],
)
def test_scales_that_stay_as_they_are(values, board):
    assert board(rated(*map(float, values)))["a"][1] == len(values)


def test_a_first_run_fails_once_with_all_that_it_needs(write, cli):
    rows = [
        "p,A,5,ok,01/02/2024",
        "p,B,4,ok,02/02/2024",
        "q,A,0,ok,03/02/2024",
        "r,A,0,ok,03/02/2024",
        "s,A,1,spam,04/02/2024",
        "t,A,n/a,ok,04/02/2024",
    ]
    path = write("r.csv", "\n".join(["Author Name,SKU,Review Score,status,date", *rows]))
    refused = cli("rank", path, "--method", "mean")
    assert "--scale 0:5" in refused.err
    again = cli(*shlex.split(refused.err.splitlines()[-1])[1:])
    assert again.status == 0
    assert "from 2 ratings by 1 raters" in again.err
