"""What a product or seller page needs: the weighted mean, recent ratings, and roll-ups."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from reputation.sites import (
    DAY,
    FIRST_DAY,
    day,
    liked_site,
    reviews,
    site_of_regulars,
    steady_site,
    with_wave,
)

import evenrank as er

SELLERS = pl.DataFrame({"item_id": range(29)}).with_columns(
    Seller=pl.format("s{}", pl.col("item_id") // 3)
)


def test_the_weighted_mean_has_no_pull_to_the_sites_mean():
    board = er.rank(with_wave(steady_site(), size=3, item=99))
    assert board.items.filter(item_id=99)["weighted_mean"].item() == 1
    board = er.rank(with_wave(site_of_regulars()))
    mean = (pl.col("rating") * pl.col("weight")).sum() / pl.col("weight").sum()
    expected = board.ratings.group_by("item_id").agg(weighted_mean=mean)
    assert_frame_equal(board.items["item_id", "weighted_mean"], expected, check_row_order=False)


@pytest.mark.parametrize(("start", "in_them"), [(334, False), (335, True)])
def test_recent_ratings_and_whether_a_burst_falls_among_them(start, in_them):
    ratings = pl.concat([with_wave(liked_site(), start, days=1), reviews(99, [3], 4)])
    board = er.rank(ratings, recent=30).items.sort("item_id")
    late = ratings.filter(pl.col("timestamp") >= (FIRST_DAY + 335) * DAY).group_by("item_id")
    expected = late.agg(mean=pl.col("rating").mean(), count=pl.len()).sort("item_id")
    assert board["recent_count"].to_list() == [*expected["count"], 0]
    assert board["recent_mean"].to_list() == pytest.approx([*expected["mean"], None])
    assert board["recent_burst"].to_list() == [in_them] + [False] * 20


def test_a_mistyped_year_does_not_make_everything_old():
    with pytest.raises(er.InputError, match="A rating is dated 2133-"):
        er.rank(pl.concat([steady_site(), reviews(0, [40_000], 4)]), recent=30)


def test_a_rollup_is_the_board_of_each_raters_mean_within_each_value():
    ratings = with_wave(site_of_regulars()).with_columns(seen=pl.col("rating") / 5)
    board = er.rank(ratings, items=SELLERS, rollup="seller", trust="seen", half_life=300)
    guests_apart = pl.col("user_id").fill_null(1_000 + pl.int_range(pl.len()))
    by_hand = (
        ratings.with_columns(guests_apart)
        .join(SELLERS, on="item_id")
        .group_by("user_id", item_id="Seller")
        .agg(pl.col("rating", "seen").mean(), pl.col("timestamp").max())
    )
    expected = er.rank(by_hand, trust="seen", half_life=300, scale=(1, 5)).items
    assert_frame_equal(board.items, expected.rename({"item_id": "Seller"}))
    assert board.summary["inputs"]["ratings"]["ratings_of_items_with_no_value_dropped"] == 200
    assert board.explain("s1")["score"][-1] == pytest.approx(
        expected.filter(item_id="s1")["score"][0]
    )


def test_an_item_counts_for_each_of_its_values():
    ratings = pl.DataFrame({"user_id": [1, 1, 2], "item_id": [1, 2, 2], "rating": [5, 2, 4]})
    items = pl.DataFrame({"item_id": [1, 2], "genre": ["a|b", "b"]})
    board = er.rank(ratings.to_pandas(), items=items, rollup="genre").items
    assert board[["genre", "mean", "count"]].values.tolist() == [["a", 5, 1], ["b", 3.75, 2]]


def test_a_rollups_own_outputs_go_back_in():
    ratings, options = with_wave(steady_site(), size=400), {"items": SELLERS, "rollup": "Seller"}
    first = er.rank(ratings, bombings=True, **options)
    assert first.bombings["Seller", "start"].rows() == [("s0", day(200))]
    board = er.rank(ratings, exclude=first.bombings, previous=first.items, bombings=True, **options)
    assert board.bombings.is_empty()
    assert board.items.filter(Seller="s0")["previous_rank"].item() == len(first.items)
    assert board.explain("s0")["ratings"][1] == first.bombings["count"].item()
    assert board.items["count"].sum() == len(ratings) - first.bombings["count"].item()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "both items and rollup"),
        ({"items": SELLERS, "per": "Seller"}, "per or rollup, not both"),
        ({"items": SELLERS.with_columns(pl.col("item_id") + 100)}, "no rated item has a value"),
    ],
)
def test_rollups_that_cannot_work(options, message):
    with pytest.raises(er.InputError, match=message):
        er.rank(steady_site(), rollup="Seller", **options)


def test_a_pile_of_raters_means_can_be_decided_under_a_rollup():
    """Each of 30 two-time accounts averages 1.5 for one seller, which no single rating is."""
    items = pl.DataFrame({"item_id": range(20), "seller": [f"s{item // 2}" for item in range(20)]})
    rows = [(user, item, 4 + user % 2) for user in range(40) for item in range(20)]
    rows += [(100 + user, item, 1 + item) for user in range(30) for item in range(2)]
    ratings = pl.DataFrame(rows, ["user_id", "item_id", "rating"], orient="row")
    settings = {"items": items, "rollup": "seller"}
    (pile,) = er.rank(ratings, bombings=True, **settings).bombings.iter_slices(1)
    assert pile.select("seller", "low_rating", "count").row(0) == ("s0", 1.5, 30)
    accepted = er.rank(ratings, accept=pile, **settings).items.filter(seller="s0")
    assert accepted["discounted"].item() == 0
    excluded = er.rank(ratings, exclude=pile, **settings).items.filter(seller="s0")
    assert excluded.select("count", "mean").row(0) == (40, 4.5)
