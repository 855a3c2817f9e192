"""What the default leaderboard promises: its rule, attacks, groups, accuracy and intervals."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reputation import robust_rule
from reputation.sites import (
    DAY,
    heard,
    reviews,
    rough_site,
    score_of,
    site_of_regulars,
    steady_site,
    with_wave,
)

import evenrank as er
from evenrank.datasets import Marketplace

CHEAP_ACCOUNTS = ["love-hate", "hate-love", "single-rating", "one-group", "consensus"]


@pytest.mark.parametrize("seed", range(6))
def test_robust_follows_its_description(seed):
    site = rough_site(seed)
    users, items, stars, trust, times = (column.to_numpy() for column in site)
    groups = np.arange(users.max() + 1) % 7 // 3
    options = {"users": pl.DataFrame({"user_id": range(len(groups)), "a": groups}), "by": "a"}
    days, decay, accepted = times // DAY * (seed > 0), np.ones(len(site)), users < 0
    if seed > 3:
        options |= {"half_life": 200, "accept": pl.DataFrame({"user_id": range(0, 300, 5)})}
        decay, accepted = 0.5 ** ((days.max() - days) / 200), (users % 5 == 0) & (users < 300)
    board = er.rank(site if seed else site.drop("timestamp"), **options, trust="verified")
    x = (stars - 1) / 4
    scores, kept = robust_rule.robust(users, items, x, days, trust, decay, accepted, groups)
    found = board.items.sort("item_id")
    assert found["score"].to_numpy() == pytest.approx(1 + 4 * scores, abs=1e-9)
    discounted = 1 - np.bincount(items, kept / decay) / np.bincount(items)
    assert found["discounted"].to_numpy() == pytest.approx(discounted, abs=1e-9)
    weights = site.join(board.ratings, on=["user_id", "item_id"], maintain_order="left")["weight"]
    assert weights.to_numpy() == pytest.approx(kept, abs=1e-9)
    assert all(part > 0 for name, part in board.summary["discounted_by"].items() if name != "trust")


@given(
    seed=st.integers(0, 7),
    item=st.integers(0, 70),
    up=st.booleans(),
    accounts=st.lists(
        st.tuples(st.sampled_from([0, 2, 9, 65]), st.booleans()), min_size=1, max_size=4
    ),
    copies=st.sampled_from([1, 10]),
    half_life=st.sampled_from([None, 100]),
)
def test_ratings_at_one_end_never_move_an_item_the_other_way(
    seed, item, up, accounts, copies, half_life
):
    """The accounts' other ratings are there before too, so only the vote is new."""
    site, random = rough_site(seed), np.random.default_rng(seed)
    others, votes = [], []
    for user, (count, verified) in enumerate(accounts * copies, 1_000):
        rated = site.filter(pl.col("item_id") != item).unique("item_id", maintain_order=True)
        own = {"user_id": pl.lit(user, pl.Int64), "verified": 1.0 if verified else 0.5}
        others.append(rated[:count].with_columns(**own))
        vote = {"item_id": pl.lit(item, pl.Int64), "rating": 5.0 if up else 1.0}
        votes.append(site[int(random.integers(len(site)))].with_columns(**own, **vote))
    options = {"trust": "verified", "half_life": half_life, "method": er.Robust(prior_ratings=3)}
    before, after = (
        score_of(pl.concat([site, *others, *added]), item, **options) for added in ([], votes)
    )
    # Forty votes move the site's own mean, noise and shares a little: it has only 3,000 ratings.
    assert (after - before) * (1 if up else -1) > -0.01


def test_more_fans_after_a_bombing_only_ever_help():
    bombed = with_wave(site_of_regulars(), start=320, days=1, size=80)
    scores = [score_of(with_wave(bombed, 320, 1, (5,), fans)) for fans in (0, 9, 21, 100)]
    assert scores == sorted(scores)


def test_a_real_wave_of_complaints_is_heard():
    site = steady_site()
    assert heard(site, with_wave(site, size=400)) > 0.99
    site = site_of_regulars()
    wave = site.filter(pl.col("user_id") < 150).with_columns(
        pl.col("user_id") + 1_000, rating=pl.when(item_id=0).then(1).otherwise("rating")
    )
    assert heard(site, pl.concat([site, wave])) > 0.95


def test_two_bombings_do_not_excuse_each_other():
    site = with_wave(site_of_regulars(), size=600, item=1)
    assert heard(site, with_wave(site, size=600)) < 0.5


def test_unverified_accounts_are_a_pile_where_everyone_rates_once():
    site = steady_site().with_columns(trust=pl.when(pl.int_range(pl.len()) % 7 > 0).then(1.0))
    wave = reviews(0, np.full(120, 200), 1)
    after = pl.concat([site, wave], how="diagonal").with_columns(pl.col("trust").fill_null(0.3))
    # Trust alone would let 0.35 through.
    assert heard(site.with_columns(pl.col("trust").fill_null(0.3)), after, trust="trust") < 0.2


@pytest.fixture(scope="module")
def ml_1m(data):
    folder = data / "ml-1m"
    return {
        "ratings": folder / "ratings.dat",
        "users": folder / "users.dat",
        "by": ["gender", "age"],
    }


@pytest.fixture(scope="module")
def books(data):
    return {
        "ratings": data / "book-crossing/BX-Book-Ratings.csv",
        "users": data / "book-crossing/BX-Users.csv",
        "by": "age",
        "bins": {"age": [21, 41, 61]},
        "missing": "NULL",
        "unrated": 0,
    }


def times_the_mean(tables, **arguments):
    runs = er.attack(**tables, methods=[er.Robust()], repeats=1, **arguments)
    return runs.means["times_mean"].abs().max()


def test_cheap_accounts_move_a_film_of_ml_1m_a_tenth_as_far_as_its_mean(ml_1m):
    assert times_the_mean(ml_1m, attacks=CHEAP_ACCOUNTS, strengths=[0.3]) < 0.1


def test_a_long_history_buys_no_more_say_on_book_crossing(books):
    attacks = [*CHEAP_ACCOUNTS, "patient", "copied", "bribed"]
    # Its own light raters are a pile on the target, so a long history gains a little.
    assert times_the_mean(books, attacks=attacks, strengths=[0.03, 0.3]) < 1.3


def test_one_time_reviewers_join_the_generator_and_count_in_full():
    few, many = (Marketplace(n_users=200, one_time_reviewers=size) for size in (0, 3_000))
    for name in ("users", "ratings", "test", "candidates"):
        assert getattr(many, name).head(len(getattr(few, name))).equals(getattr(few, name))
    added = er.rank(many.ratings, users=many.users, by="age").raters[200:]
    assert added["count"].to_list() == [1] * 3_000
    complaints = added.join(many.ratings.filter(rating=1), on="user_id")
    assert complaints["weight"].mean() > 0.97


@pytest.mark.parametrize("one_time_reviewers", [0, 20_000])
def test_attacks_on_generated_data(one_time_reviewers):
    market = Marketplace(one_time_reviewers=one_time_reviewers)
    tables = {"ratings": market.ratings, "users": market.users, "by": ["gender", "age"]}
    assert times_the_mean(tables, attacks="burst", strengths=[0.3], hold_bursts=True) < 0.35
    assert times_the_mean(tables, attacks=["patient", "copied"], strengths=[0.03, 0.3]) < 1.2


def test_complaints_of_one_time_reviewers_count_on_amazon(data):
    names = ["item_id", "user_id", "rating", "timestamp"]
    path = data / "amazon-magazines/ratings.csv"
    ratings = pl.read_csv(path, has_header=False, new_columns=names)
    board = er.rank(ratings)
    assert board.items.filter(item_id="B00077B7M6")["score"].item() == pytest.approx(3.04, abs=0.1)
    once = board.raters.filter(count=1).join(ratings.filter(rating=1), on="user_id")
    assert once["weight"].mean() > 0.95


def test_ten_added_five_stars_make_no_cliff_on_amazon(data):
    names = ["item_id", "user_id", "rating", "timestamp"]
    ratings = pl.read_csv(
        data / "amazon-magazines/ratings.csv", has_header=False, new_columns=names
    )
    then = ratings.filter(pl.from_epoch("timestamp") <= pl.date(2014, 10, 17))
    fan = pl.DataFrame(
        [("B00009YETQ", None, 5.0, then["timestamp"].max())], then.schema, orient="row"
    )
    scores = [score_of(pl.concat([then, *[fan] * fans]), "B00009YETQ") for fans in (0, 5, 10, 20)]
    assert scores == sorted(scores)


@pytest.mark.parametrize("method", [er.Robust(), er.Mean()], ids=repr)
def test_one_rating_gets_a_wide_interval(method):
    lone = pl.DataFrame({"item_id": [1], "rating": [5]})
    assert er.rank(lone, scale=(1, 5), method=method).items["low"].item() < 2
    assert er.rank(lone, method=method).items["low"].item() is None


def test_groups_have_the_same_say_on_ml_1m(ml_1m):
    board = er.rank(**ml_1m)
    assert np.ptp(board.classes["reputation"].to_numpy()) < 1e-9
    lines = [line.split("::") for line in ml_1m["users"].read_text().splitlines()]
    raters = board.raters.with_columns(total=pl.col("weight") * pl.col("count"))
    everyone = raters["total"].sum() / raters["count"].sum()
    for column in (1, 2):
        for _, part in raters.group_by(pl.Series([line[column] for line in lines])):
            assert part["total"].sum() / part["count"].sum() == pytest.approx(everyone, rel=0.02)
    assert board.items["count"][:10].min() >= 20


def test_three_attributes_keep_the_spread(ml_1m):
    raters = er.rank(**ml_1m | {"by": ["gender", "age", "job"]}).raters
    assert raters["reputation"].std() > 0.8 * raters["raw_reputation"].std()


def test_held_out_error(ml_1m, books):
    for tables in (ml_1m, books):
        plain = er.holdout_rmse(**tables, method=er.Bayes()).overall
        assert er.holdout_rmse(**tables).overall < 1.003 * plain


def test_one_five_star_rating_does_not_top_the_board(market):
    lone = pl.DataFrame({"user_id": [0], "item_id": [-7], "rating": [5], "timestamp": [0]})
    board = er.rank(pl.concat([market.ratings, lone])).items
    assert board.filter(item_id=-7)["rank"].item() > 10


@pytest.mark.parametrize("method", [er.Robust(), er.Agreement(), er.Mean(), er.Bayes()], ids=repr)
@pytest.mark.parametrize("raters", [5, 40, 400])
def test_intervals_cover_the_truth(method, raters):
    random, items = np.random.default_rng(raters), 1_500
    chances = random.beta(6, 3, items)
    users = np.concatenate([random.choice(3_000, raters, replace=False) for _ in range(items)])
    rated = np.repeat(np.arange(items), raters)
    stars = 1 + random.binomial(4, chances[rated])
    ratings = pl.DataFrame({"user_id": users, "item_id": rated, "rating": stars})
    board = er.rank(ratings, method=method).items.sort("item_id")
    covered = pl.Series(1 + 4 * chances).is_between(board["low"], board["high"]).mean()
    assert 0.93 < covered < 0.99


def test_a_group_factor_is_at_most_two():
    raters = pl.DataFrame({"user_id": range(1_010)}).with_columns(few=pl.col("user_id") < 10)
    ratings = raters.with_columns(
        item_id=pl.col("user_id") % 2, rating=3, trust=pl.when("few").then(0.1).otherwise(1.0)
    )
    weights = er.rank(ratings, users=raters, by="few", trust="trust").raters["weight"]
    # Evening out would take a factor of ten. The large group's own factor is 0.99.
    assert weights[0] / weights[-1] == pytest.approx(0.1 * 2, rel=0.02)


@pytest.mark.parametrize("dated_items", [0, 1])
def test_an_account_with_undated_ratings_is_not_taken_for_a_new_one(dated_items):
    site = site_of_regulars()
    imported = site_of_regulars(raters=50).with_columns(
        pl.col("user_id", "item_id") + 1_000,
        timestamp=pl.when(pl.col("item_id") < dated_items).then("timestamp"),
    )
    # Every account has 30 ratings, so only its dates could set it apart.
    assert er.rank(pl.concat([site, imported])).summary["discounted_by"]["quotas"] == 0
