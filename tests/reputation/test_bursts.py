"""The queue of bursts and piles, and bursts that are held for review."""

import numpy as np
import polars as pl
import pytest
from reputation import robust_rule
from reputation.sites import (
    DAY,
    day,
    heard,
    liked_site,
    reviews,
    rough_site,
    score_of,
    site_of_regulars,
    steady_site,
    with_wave,
)

import evenrank as er
from evenrank.reputation.grouped_ratings import GroupedRatings
from evenrank.reputation.review.bursts import find_bursts
from evenrank.tables.reading import Reading


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("rows_per_shard", [1, 10**6])
def test_bursts_follow_their_description(seed, rows_per_shard):
    site = rough_site(seed)
    _, items, stars, _, times = (column.to_numpy() for column in site)
    expected = robust_rule.bursts(items, (stars - 1) / 4, times // DAY)
    data = GroupedRatings.read(site, None, None, None, 2, Reading())
    found = find_bursts(data.sharded(None, rows_per_shard))
    assert found["item_id", "start", "end"].rows() == expected != []


@pytest.mark.parametrize("start", [0, 200, 344])
@pytest.mark.parametrize("days", [1, 21])
def test_a_wave_is_listed_with_its_dates_and_counts_unless_it_is_held(start, days):
    site = liked_site()
    bombed = with_wave(site, start, days, size=240)
    (row,) = er.find_bombings(bombed).to_dicts()
    assert (row["kind"], row["start"], row["end"]) == ("burst", day(start), day(start + days))
    assert row["score"] == pytest.approx(row["score_with"], abs=1e-3)
    assert heard(site, bombed) > 0.99
    # Only the honest ratings of those days are lost with it.
    assert abs(heard(site, bombed, hold_bursts=True)) < 0.05


def test_chance_alone_lists_next_to_nothing():
    # 2,000 items have about 300,000 stretches of ten ratings or more.
    assert len(er.find_bombings(steady_site(items=2_000, each=150))) <= 10


@pytest.mark.parametrize("days", [21, 45])
def test_honest_months_beside_a_huge_wave_are_not_listed(days):
    queue = er.find_bombings(with_wave(liked_site(), days=days, size=3_000))
    assert (queue["start"].min(), queue["end"].max()) == (day(200), day(200 + days))
    assert queue["usual_mean"].min() > 3.8


def test_an_item_with_nothing_but_a_wave_is_listed():
    (row,) = er.find_bombings(with_wave(steady_site(), item=99)).to_dicts()
    assert (row["item_id"], row["count"], row["usual_mean"]) == (99, 120, None)
    board = er.rank(with_wave(steady_site(), item=99), hold_bursts=True)
    assert board.items.filter(item_id=99)["discounted", "weighted_mean"].row(0) == (1, None)


def test_a_wave_that_barely_moves_a_large_item_is_not_listed():
    site = steady_site(items=2, each=20_000)
    assert er.find_bombings(with_wave(site, start=400, days=1, size=100)).is_empty()
    assert len(er.find_bombings(with_wave(site, start=400, days=1, size=200))) == 1


def test_ratings_with_no_trust_cannot_get_honest_ones_held():
    bombed = with_wave(steady_site()).with_columns(bought=pl.int_range(pl.len()) < 8_000)
    assert er.rank(bombed, trust="bought", hold_bursts=True).summary["bursts"] == 0


def test_the_queue_the_score_and_the_explanation_agree_on_a_held_burst():
    ratings = with_wave(liked_site(), days=10, size=300)
    board = er.rank(ratings, bombings=True, hold_bursts=True)
    (row,) = board.bombings.to_dicts()
    dates = pl.from_epoch("timestamp").dt.date()
    then = ratings.filter(dates.is_between(day(200), day(209)), item_id=0)
    assert (row["count"], row["mean"]) == (len(then), pytest.approx(then["rating"].mean()))
    assert row["score"] == pytest.approx(row["score_without"])
    assert row["reason"].endswith("They are held.")
    held = board.explain(0).filter(part="held").row(0, named=True)
    assert (held["start"], held["end"], held["ratings"]) == (day(200), day(210), len(then))
    assert "from 2024-07-19 to 2024-07-28 did not count" in held["reason"]
    assert len(board.ratings.filter(reason="held", weight=0)) == len(then)


@pytest.mark.parametrize("dated", [True, False])
def test_a_pile_is_listed_and_is_not_held(dated):
    fans = reviews(99, np.arange(11) * 33, 5)
    ratings = pl.concat([site_of_regulars(), fans]).drop([] if dated else "timestamp")
    (row,) = er.find_bombings(ratings).to_dicts()
    assert (row["item_id"], row["kind"], row["count"]) == (99, "pile", 11)
    assert (row["start"], row["end"]) == ((day(0), day(331)) if dated else (None, None))
    assert row["reason"].startswith(
        "11 of these 11 ratings of 5 came from accounts with one rating"
    )
    assert row["score_without"] < row["score"] < row["score_with"]
    assert er.rank(ratings, method=er.Bayes(), bombings=True).bombings.is_empty()
    if dated:
        assert score_of(ratings, 99, hold_bursts=True) == row["score"]


def test_a_pile_that_changes_next_to_nothing_is_not_listed(data):
    board = er.rank(data / "ml-1m/ratings.dat", bombings=True)
    assert board.summary["discounted_by"]["quotas"] > 0
    assert board.bombings.is_empty()


def test_the_films_that_movietweetings_should_show_a_person(data):
    queue = er.find_bombings(data / "movietweetings/ratings.dat")
    assert "0091042" in queue.filter(kind="burst")["item_id"], "Ferris Bueller's Day Off"
    assert queue.filter(kind="pile", item_id="2370718")["count"].item() == 11, "Artifact"
    assert len(queue) <= 20


@pytest.mark.parametrize("constant", [0, 1_700_000_000, None])
def test_one_date_for_all_ratings_is_as_good_as_none(constant):
    ratings = rough_site(0)
    same = ratings.with_columns(timestamp=pl.lit(constant, pl.Int64))
    assert er.rank(same).items.equals(er.rank(ratings.drop("timestamp")).items)


def test_ratings_with_no_date_count_and_hide_no_burst():
    undated = steady_site(1).with_columns(timestamp=pl.lit(None, pl.Int64))
    site = pl.concat([steady_site(), undated])
    assert abs(heard(site, with_wave(site), hold_bursts=True)) < 0.15
    assert er.rank(site).summary["inputs"]["ratings"]["ratings_without_a_date"] == len(undated)


@pytest.mark.parametrize("option", [{"hold_bursts": True}, {"recent": 30}])
def test_options_that_need_dates_say_so(option):
    with pytest.raises(er.InputError, match=r"has a date\. Name the column"):
        er.rank(steady_site().drop("timestamp"), **option)


def test_a_site_with_every_rating_held_says_so():
    with pytest.raises(er.InputError, match="Every rating is held"):
        er.rank(pl.concat([reviews(0, [1] * 50, 1), reviews(0, [200] * 50, 5)]), hold_bursts=True)


def test_dates_that_cannot_be_read_have_a_way_out():
    ratings = steady_site().with_columns(timestamp=pl.lit("last spring"))
    with pytest.raises(er.InputError, match=r"last spring.*columns={'timestamp': ''}"):
        er.rank(ratings)
    assert er.rank(ratings, columns={"timestamp": ""}, bombings=True).summary["bursts"] is None
