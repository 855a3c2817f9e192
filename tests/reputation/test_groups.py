"""`Robust` evens out groups without revealing who is in them."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from reputation.sites import reviews, rough_site, score_of

import evenrank as er

SMALL = range(100, 111)


def site_with_small_items():
    """Items 100 to 108 have 1 to 9 ratings; 109 has 30 with no trust, and 110 one more that has."""
    site = rough_site(2)
    rows = [(item, user) for item in SMALL[:9] for user in range(item - 99)]
    rows += [(item, user) for item in SMALL[9:] for user in range(item - 79)]
    items, users = np.transpose(rows)
    small = reviews(items, users, 1 + users % 5, users)
    small = small.with_columns(verified=pl.Series((items < 109) | (users == 30)).cast(pl.Float64))
    return pl.concat([site, small.select(site.columns)], how="vertical_relaxed")


def people(site, seed):
    users = site["user_id"].unique().sort()
    return pl.DataFrame({"user_id": users, "a": (users % 3).shuffle(seed)})


@pytest.mark.parametrize(
    "options", [{}, {"half_life": 100}, {"method": er.Robust(prior_ratings=0)}], ids=str
)
def test_permuting_attributes_changes_no_figure_of_a_small_item(options):
    site = site_with_small_items()
    boards = [
        er.rank(site, users=people(site, seed), by="a", trust="verified", **options)
        for seed in (0, 1)
    ]
    one, other = (board.items.drop("rank").sort("item_id") for board in boards)
    assert_frame_equal(one[-len(SMALL) :], other[-len(SMALL) :], check_exact=True)
    assert (one["score"] != other["score"]).sum() > 20
    for item in SMALL:
        # The last row is the place, which depends on the other items.
        assert_frame_equal(*(board.explain(item)[:-1] for board in boards), check_exact=True)


def test_the_queue_has_no_group_factor_for_a_small_item():
    site = rough_site(0).drop("verified")
    pile = reviews(100, np.zeros(9), 5, 1_000 + np.arange(9))
    site = pl.concat([site, pile], how="diagonal_relaxed")
    one, other = (
        er.rank(site, users=people(site, seed), by="a", bombings=True).bombings.filter(item_id=100)
        for seed in (0, 1)
    )
    assert len(one) == 1
    assert_frame_equal(one, other, check_exact=True)


def test_the_raters_file_is_the_same_without_attributes(cli, market_folder):
    by = "--users", "users.csv", "--by", "gender,age"
    for method, same in {"robust": True, "agreement": False}.items():
        command = "rank", "ratings.csv", "--method", method, "--raters-out"
        assert cli(*command, "with.csv", *by).status == cli(*command, "without.csv").status == 0
        assert pl.read_csv("with.csv").equals(pl.read_csv("without.csv")) == same


@pytest.mark.parametrize(("large_items", "say"), [(1, [1, 1]), (0, [4 / 3, 2 / 3])])
def test_large_items_make_up_for_the_say_that_a_group_lacks_on_small_ones(large_items, say):
    """Each rater has an item to themselves, on which group 1 has a trust of a half."""
    users = np.arange(400)
    columns = {"user_id": users, "item_id": 1 + users, "rating": 3, "trust": 1 - users % 2 / 2}
    small = pl.DataFrame(columns)
    large = small.with_columns(item_id=0, rating=users % 2, trust=1.0)
    ratings = pl.concat([small, *[large] * large_items], how="vertical_relaxed")
    attributes = pl.DataFrame({"user_id": users, "a": users % 2})
    accept = attributes.select("user_id")  # Leaves trust as the only discount.
    board = er.rank(ratings, users=attributes, by="a", trust="trust", accept=accept)
    assert board.classes["weight_per_rating"].to_list() == pytest.approx(say)
    assert board.raters["weight"][0] / board.raters["weight"][1] == pytest.approx(say[0] / say[1])
    # Each group is due 1.75 a rater, so group 1 counts 1.25 on item 0, and group 0 counts 0.75.
    means = board.items.filter(item_id=0)["weighted_mean"].to_list()
    assert means == pytest.approx([1.25 / 2] * large_items)


@pytest.mark.parametrize("trust", [1, 0.01])
def test_the_rating_that_starts_the_group_factor_moves_an_item_its_own_way(trust):
    """Item 0's critics are of a group whose factor is near 2, and its fans of one near ½."""
    rows = [(user, 1, 3, 1.0 if user < 100 else 0.1) for user in range(400)]
    rows += [(user, 0, 5, 1.0) for user in range(5)]
    rows += [(user, 0, 1, 1.0) for user in range(100, 104)]
    rows += [(user, 0, 5, float(trust)) for user in range(5, 9)]
    site = pl.DataFrame(rows, ["user_id", "item_id", "rating", "trust"], orient="row")
    users = pl.DataFrame({"user_id": range(400), "a": np.arange(400) < 100})
    options = {"users": users, "by": "a", "trust": "trust", "accept": users.select("user_id")}
    method = er.Robust(prior_ratings=1)
    scores = [score_of(site[:end], method=method, **options) for end in range(409, 414)]
    assert np.diff(scores).min() > 0
