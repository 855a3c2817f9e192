"""Accounts that lift the same items together are listed, and no score changes."""

import numpy as np
import polars as pl
import pytest
from reputation import robust_rule

import evenrank as er
from evenrank.datasets import Marketplace


@pytest.fixture(scope="module")
def honest():
    return Marketplace(n_users=3_000, n_items=1_500).ratings.select("user_id", "item_id", "rating")


def ring(honest, first_user, seed, stars=5):
    """Fifty accounts that each rate 12 of the same 20 middling items."""
    random = np.random.default_rng(seed)
    items = honest.group_by("item_id").agg(pl.col("rating").mean(), pl.len()).sort("item_id")
    middling = items.filter(pl.col("rating") < 3.6, pl.col("len") < 60)["item_id"]
    targets = random.choice(middling[seed::2], 20, replace=False)
    rows = [
        (first_user + user, item, stars)
        for user in range(50)
        for item in random.choice(targets, 12, replace=False)
    ]
    return pl.DataFrame(rows, honest.schema, orient="row")


def test_rings_follow_their_description(honest):
    """Rings of five to twenty accounts have links on both sides of every threshold."""
    planted = [ring(honest, 3_000 + 50 * seed, seed)[: 60 + 36 * seed] for seed in range(6)]
    ratings = pl.concat([honest, *planted])
    users, items, stars = (column.to_numpy() for column in ratings)
    expected = robust_rule.suspects(users, items, (stars - 1) / 4)
    found = er.find_rings(ratings)
    assert set(found["user_id"]) == set(expected) != set()
    suspicion, order = np.array([expected[user] for user in found["user_id"]]).T
    assert found["suspicion"].to_numpy() == pytest.approx(suspicion)
    assert (np.diff(order) < 1e-6).all()


def test_two_planted_rings_come_first_and_apart(honest):
    first, second = ring(honest, 10_000, 0), ring(honest, 20_000, 1)
    ratings = pl.concat([honest, first, second])
    board = er.rank(ratings, rings=True)
    assert board.items.equals(er.rank(ratings).items)
    assert board.rings.equals(er.find_rings(ratings.sample(fraction=1, shuffle=True, seed=0)))
    top = board.rings[:100]
    assert top["user_id"].min() >= 10_000
    assert top.select("ring", pl.col("user_id") // 10_000).n_unique() == top["ring"].n_unique()
    # An early account may share too few items with the first to join its ring.
    assert top["ring"].value_counts(sort=True)["count"][:2].sum() >= 95
    own = first.filter(user_id=10_000)["item_id"].cast(pl.String).sort().str.join("|").item()
    assert top.filter(user_id=10_000)["items"].item() == own


@pytest.mark.parametrize("decision", ["accept", "exclude"])
def test_a_decided_ring_leaves_the_queue(honest, decision):
    ratings = pl.concat([honest, ring(honest, 10_000, 0)])
    decided = er.find_rings(ratings)[:50]
    assert (er.find_rings(ratings, **{decision: decided})["user_id"] < 10_000).all()


def test_accounts_that_agree_on_a_middling_rating_are_no_ring(honest):
    assert (
        er.find_rings(pl.concat([honest, ring(honest, 10_000, 0, 4)]))["user_id"] < 10_000
    ).all()


def test_fans_of_items_that_everyone_likes_are_no_ring(honest):
    planted = ring(honest, 10_000, 0)
    liked = pl.col("item_id").is_in(planted["item_id"].implode())
    others = planted.with_columns(user_id=pl.lit(None, pl.Int64))
    ratings = pl.concat([honest.filter(~liked), others, planted])
    assert (er.find_rings(ratings)["user_id"] < 10_000).all()


def test_ratings_drawn_by_lot_have_no_ring(honest):
    shuffled = honest.with_columns(pl.col("item_id", "rating").shuffle(seed=0))
    assert er.find_rings(shuffled.unique(["user_id", "item_id"], keep="first")).is_empty()


def test_a_ring_comes_before_the_heavy_fans_of_ml_1m(data):
    honest = er.rank(data / "ml-1m/ratings.dat").ratings.select("user_id", "item_id", "rating")
    rings = er.find_rings(pl.concat([honest, ring(honest, 10_000, 0)]))
    assert (rings["user_id"][:50] >= 10_000).sum() >= 45


def test_guests_have_no_ring(honest):
    rings = er.find_rings(honest.drop("user_id"))
    assert (len(rings), rings.columns[:2]) == (0, ["user_id", "ring"])
