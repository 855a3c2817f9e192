"""Guests, trust and bursts on Spark, against one machine."""

import numpy as np
import polars as pl
import pytest
from reputation.sites import review_versions, reviews, rough_site
from spark.checks import assert_close, assert_same_board, down

import evenrank as er
from evenrank.spark import rank


def test_guests_bursts_and_trust_in_the_ratings(up):
    user = pl.col("user_id")
    ratings = rough_site(3).with_columns(pl.when(user % 3 > 0).then(user).otherwise(-1))
    ratings = pl.concat([ratings, ratings.head(40).with_columns(rating=pl.lit(3.0))])
    users = pl.DataFrame({"user_id": range(999)}).with_columns(parity=user % 2)
    previous = er.rank(ratings[::2], guest=-1).items
    settings = {"by": "parity", "guest": -1, "trust": "Verified", "bombings": True}
    expected = er.rank(ratings, users=users, previous=previous, **settings)
    board = rank(up(ratings), users=up(users), previous=up(previous), partitions=3, **settings)
    assert_same_board(board, expected)
    assert_close(down(board.bombings), expected.bombings)
    bombed = expected.bombings["item_id"][0]
    assert_close(down(board.explain(bombed)), expected.explain(bombed))


@pytest.mark.every_spark
@pytest.mark.parametrize("rollup", [None, "seller"])
def test_a_moderators_decisions(up, rollup):
    ratings = rough_site(1)
    items = pl.DataFrame({"item_id": range(69)}).with_columns(seller=pl.col("item_id") // 2)
    settings = {
        "items": items,
        "rollup": rollup,
        "hold_bursts": True,
        "bombings": True,
        "recent": 60,
    }
    queue = er.rank(ratings, **settings | {"hold_bursts": False}).bombings
    decided = {"accept": [queue[:1]], "exclude": [queue[1:2], pl.DataFrame({"user_id": [3, 4]})]}
    expected = er.rank(ratings, **decided, **settings)
    assert set(expected.ratings["reason"]) >= {"held", "accepted", "excluded", "full"}
    tables = {name: list(map(up, each)) for name, each in decided.items()}
    board = rank(up(ratings), partitions=None if rollup else 3, **tables, **settings)
    assert_same_board(board, expected)
    assert_close(down(board.bombings), expected.bombings)
    order = expected.ratings.columns[:3]
    assert_close(down(board.ratings).sort(order), expected.ratings.sort(order))
    assert_close(down(board.explain(queue[0, 0])), expected.explain(queue[0, 0]))


def test_shards_that_decisions_and_a_rollup_leave_empty(up):
    ratings = reviews([1, 1, 2, 3, 1, 2], np.arange(6), [5, 4, 3, 2, 1, 5], users=np.arange(6))
    settings = {
        "items": pl.DataFrame({"item_id": [1, 2], "seller": ["a", "b"]}),
        "rollup": "seller",
        "exclude": pl.DataFrame({"user_id": [0, 1]}),
        "hold_bursts": True,
        "bombings": True,
        "half_life": 30,
    }
    board, expected = rank(up(ratings), partitions=6, **settings), er.rank(ratings, **settings)
    assert_same_board(board, expected)
    assert_close(down(board.ratings).sort("user_id"), expected.ratings.sort("user_id"))


def test_trust_in_the_users_table(up, market):
    users = market.users.select("user_id", trusted=pl.col("user_id") % 3 > 0)[5:]
    board = rank(up(market.ratings), users=up(users), trust="trusted", partitions=2)
    assert_same_board(board, er.rank(market.ratings, users=users, trust="trusted"))


def test_thumbs_with_no_rater_column(up, market):
    thumbs = market.ratings.select("item_id", rating=pl.col("rating") > 3)
    assert_close(down(rank(up(thumbs), partitions=2).items), er.rank(thumbs).items)
    with pytest.raises(er.InputError, match="'member' may name the raters"):
        rank(up(market.ratings.rename({"user_id": "member"})))


@pytest.mark.every_spark
def test_a_reviews_latest_status_decides(up):
    ratings = review_versions().rename({"review_id": "Review ID"})
    board = rank(up(ratings), where="status = 'approved'")
    assert_same_board(board, er.rank(ratings, where="status = 'approved'"))
    assert board.summary["ratings"] == 3


def test_too_many_versions_for_the_driver(up, monkeypatch):
    monkeypatch.setattr("evenrank.spark.choices.VERSIONS_ON_A_DRIVER", 1)
    with pytest.raises(er.InputError, match="latest row only"):
        rank(up(review_versions()), where="status = 'approved'")


def test_what_a_decision_covers_is_settled_over_all_shards(up):
    ratings = reviews([1, 1, 2, 3, 1, 2], np.arange(6), [5, 4, 3, 2, 1, 5], users=np.arange(6))
    ratings = ratings.with_columns(user_id=pl.format("0{}", "user_id"))
    rows = {"seller": ["a", "b"], "start": "2024-01-02", "end": ["2024-02-01", "2024-01-03"]}
    settings = {
        "items": pl.DataFrame({"item_id": [1, 2], "seller": ["a", "b"]}),
        "rollup": "seller",
        "exclude": pl.DataFrame(rows),
    }
    board = rank(up(ratings), partitions=4, **settings)
    assert_same_board(board, er.rank(ratings, **settings))
    assert board.summary["inputs"]["ratings"]["merged_ratings_excluded"] == 2
    assert board.summary["inputs"]["exclude"]["first_such_row"] == 2
    with pytest.raises(er.InputError, match="leading zeros"):
        rank(up(ratings), partitions=2, exclude=pl.DataFrame({"user_id": ["01", "2"]}))
