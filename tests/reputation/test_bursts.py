"""A burst is discounted and reported, and a change of opinion is heard."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import evenrank as er

DAY = 86_400
FIRST_DAY = 19_723  # 2024-01-01


def reviews(item, days, stars):
    columns = {"item_id": item, "rating": stars, "timestamp": (FIRST_DAY + days) * DAY}
    return pl.DataFrame(columns).cast(pl.Int64)


def steady_site(seed=0, items=20, each=400):
    """A year of one-time reviewers, in which nothing happens."""
    random = np.random.default_rng(seed)
    stars = random.choice([1, 2, 3, 4, 5], items * each, p=[0.08, 0.07, 0.1, 0.25, 0.5])
    return reviews(np.arange(items * each) % items, random.integers(365, size=len(stars)), stars)


def heard(before, after, item=0):
    """The item's change of score, over that of its Bayesian average."""
    robust, bayes = (
        np.diff(
            [
                er.rank(each, method=method).items.filter(item_id=item)["score"][0]
                for each in (before, after)
            ]
        )
        for method in (er.Robust(), er.Bayes())
    )
    return (robust / bayes).item()


def bombed(site, start=200, days=30, stars=(1,), size=120):
    return pl.concat([site, reviews(0, start + np.arange(size) % days, np.resize(stars, size))])


@pytest.mark.parametrize("start", [40, 200, 335])
@pytest.mark.parametrize("days", [1, 30])
@pytest.mark.parametrize("stars", [(1,), (2,), (1, 2)])
def test_a_bombing_gets_little_through(start, days, stars):
    assert abs(heard(steady_site(), bombed(steady_site(), start, days, stars))) < 0.15


@pytest.mark.parametrize(
    "change",
    [(pl.col("rating") - 1).clip(1), pl.lit(1), pl.when(pl.col("timestamp") % 7 < 2).then(1)],
    ids=["a star less", "all one star", "some one star"],
)
@pytest.mark.parametrize("since", [274, 335])
def test_a_decline_in_the_usual_number_of_ratings_is_heard(change, since):
    site = steady_site()
    late = (pl.col("item_id") == 0) & (pl.col("timestamp") >= (FIRST_DAY + since) * DAY)
    after = site.with_columns(rating=pl.when(late).then(change).fill_null(pl.col("rating")))
    assert heard(site, after) > 0.95


def test_a_surge_of_complaints_is_heard_once_it_lasts():
    assert heard(steady_site(), bombed(steady_site(), 215, days=150, size=600)) > 0.95


def test_a_busy_month_for_the_whole_site_is_no_burst():
    sale = reviews(np.arange(2_000) % 20, 200 + np.arange(2_000) % 29, np.full(2_000, 1))
    assert er.find_bombings(pl.concat([steady_site(), sale])).is_empty()


def test_chance_alone_discounts_next_to_nothing():
    board = er.rank(steady_site(items=2_000, each=60))
    assert board.summary["discounted_by"]["bursts"] < 0.001


def test_the_flags_the_score_and_the_explanation_agree():
    ratings = bombed(steady_site(), days=10, size=300)
    board = er.rank(ratings, bombings=True)
    (flag,) = board.bombings.to_dicts()
    assert board.bombings.equals(er.find_bombings(ratings))
    assert (flag["item_id"], flag["start"]) == (0, date(2024, 7, 18))
    assert date(2024, 7, 28) < flag["end"] < date(2024, 8, 4)
    day = pl.from_epoch("timestamp").dt.date()
    own = ratings.filter(item_id=0)
    then = own.filter(day.is_between(flag["start"], flag["end"], closed="left"))
    assert (flag["count"], flag["mean"]) == (len(then), pytest.approx(then["rating"].mean()))
    item = board.items.filter(item_id=0).row(0, named=True)
    assert item["discounted"] * len(own) == pytest.approx(flag["discounted"], abs=0.5)
    why = board.explain(0)
    burst = why.filter(part="bursts").row(0, named=True)
    assert (burst["start"], burst["ratings"]) == (flag["start"], len(then.filter(rating=1)))
    assert f"from 2024-07-18 to {flag['end'] - timedelta(1)}" in burst["reason"]
    assert why["reason"][-1] == f"Its place is {item['rank']} of 20."
    assert why["score"][-1] == pytest.approx(item["score"])


def test_a_burst_of_nines_is_flagged_and_a_release_is_not(data):
    flagged = er.find_bombings(data / "movietweetings/ratings.dat")["item_id"]
    assert flagged[0] == "0091042", "Ferris Bueller's Day Off"
    assert "2357129" not in flagged, "Jobs"


def test_little_is_flagged_among_real_films(data):
    path = data / "the-movies-dataset/ratings_small.csv"
    popular = (pl.read_csv(path)["movieId"].value_counts()["count"] >= 20).sum()
    assert er.find_bombings(path)["item_id"].n_unique() < 0.01 * popular


def test_a_reviewed_period_can_be_left_out(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bombed(steady_site(), days=3).write_csv("bombed.csv")
    assert cli("rank", "bombed.csv", "--method", "mean", "--bombings-out", "review.csv").status == 0
    assert pl.read_csv("review.csv")["item_id"].to_list() == [0]
    before, after = (
        er.rank(table, method=er.Mean(), **arguments).items.filter(item_id=0)["score"].item()
        for table, arguments in [(steady_site(), {}), ("bombed.csv", {"exclude": "review.csv"})]
    )
    assert after == pytest.approx(before, abs=0.03)


def test_excluded_periods_of_items_that_nobody_rated(market):
    periods = pl.DataFrame({"item_id": ["3", "x"], "start": "2024-01-01", "end": "2025-01-01"})
    notes = er.rank(market.ratings, exclude=periods).summary["inputs"]["ratings"]
    assert notes["excluded_periods_of_unrated_items"] == 1
    with pytest.raises(er.InputError, match="No item in the excluded periods"):
        er.rank(market.ratings, exclude=periods[1:])


@pytest.mark.parametrize("constant", [0, 1_700_000_000, None])
def test_one_date_for_all_ratings_is_as_good_as_none(constant):
    ratings = bombed(steady_site())
    same = ratings.with_columns(timestamp=pl.lit(constant, pl.Int64))
    assert er.rank(same).items.equals(er.rank(ratings.drop("timestamp")).items)


def test_ratings_with_no_date_count_and_hide_no_burst():
    undated = steady_site(1).with_columns(timestamp=pl.lit(None, pl.Int64))
    site = pl.concat([steady_site(), undated])
    assert abs(heard(site, bombed(site))) < 0.15
    assert er.rank(site).summary["inputs"]["ratings"]["ratings_without_a_date"] == len(undated)


def test_dates_that_cannot_be_read_stop_only_a_board_that_they_could_change():
    ratings = steady_site().with_columns(timestamp=pl.lit("last spring"))
    assert len(er.rank(ratings.head(100)).items) == len(er.rank(ratings, method=er.Bayes()).items)
    with pytest.raises(er.InputError, match=r"last spring.*columns={'timestamp': ''}"):
        er.rank(ratings)
    assert er.rank(ratings, columns={"timestamp": ""}).summary["bursts"] is None
