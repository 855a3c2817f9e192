"""What the default leaderboard promises: its rule, attacks, groups, accuracy and intervals."""

import numpy as np
import polars as pl
import pytest
from reputation import robust_rule

import evenrank as er
from evenrank.datasets import Marketplace

CHEAP_ACCOUNTS = ["love-hate", "hate-love", "single-rating", "one-group", "consensus"]


def rough_site(seed):
    """Raters of every kind, with piles of cheap accounts and bursts of many sizes."""
    random = np.random.default_rng(seed)
    size, span = 10, 900 if seed == 4 else [30, 90][seed % 2]
    counts = random.choice([1, 2, 5, size], 100, p=[0.1, 0.1, 0.2, 0.6] if seed % 2 else None)
    users = np.repeat(np.arange(len(counts)), counts)
    items = np.concatenate([random.choice(size, count, replace=False) for count in counts])
    noise = random.choice([0.1, 0.6, 3], len(counts), p=[0.2, 0.7, 0.1])[users]
    stars = np.clip(np.rint(random.normal(random.uniform(2, 4.5, size)[items], noise)), 1, 5)
    days = random.integers(span, size=len(users))
    for item in [*random.integers(size, size=7), size]:
        extra, start, ends = random.integers(5, 60), random.integers(span), [[1], [1, 2], [5]]
        users = np.append(users, users.max() + 1 + np.arange(extra))
        items = np.append(items, np.full(extra, item))
        stars = np.append(stars, random.choice(ends[random.integers(3)], extra))
        days = np.append(days, start + random.integers(random.choice([2, 25]), size=extra))
    trust = random.choice([0.25, 1], len(users), p=[0.2, 0.8] if seed % 4 > 1 else [0, 1])
    columns = {"user_id": users, "item_id": items, "rating": stars, "verified": trust}
    return pl.DataFrame(columns).with_columns(timestamp=(19_000 + days) * 86_400)


@pytest.mark.parametrize("seed", range(7))
def test_robust_follows_its_description(seed):
    site = rough_site(seed)
    users, items, stars, trust, times = (column.to_numpy() for column in site)
    groups = np.arange(users.max() + 1) % 7 // 3
    people = {"users": pl.DataFrame({"user_id": range(len(groups)), "a": groups}), "by": "a"}
    days = times // 86_400 if seed else None
    ratings = site if seed else site.drop("timestamp")
    board = er.rank(ratings, **people, scale=(1, 5), trust="verified")
    scores, discounted = robust_rule.robust(users, items, (stars - 1) / 4, days, trust, groups)
    found = board.items.sort("item_id")
    assert found["score"].to_numpy() == pytest.approx(1 + 4 * scores, abs=1e-9)
    assert found["discounted"].to_numpy() == pytest.approx(discounted, abs=1e-9)
    assert board.summary["discounted"] == pytest.approx(discounted @ np.bincount(items) / len(site))
    assert all(part > 0 for name, part in board.summary["discounted_by"].items() if name != "trust")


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


def test_cheap_accounts_move_a_film_of_ml_1m_a_twentieth_as_far_as_its_mean(ml_1m):
    assert times_the_mean(ml_1m, attacks=CHEAP_ACCOUNTS, strengths=[0.3]) < 0.05


def test_a_long_history_buys_no_more_say_on_book_crossing(books):
    attacks = [*CHEAP_ACCOUNTS, "patient", "copied", "bribed"]
    assert times_the_mean(books, attacks=attacks, strengths=[0.03, 0.3]) < 1.2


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
    assert times_the_mean(tables, attacks="burst", strengths=[0.3]) < 0.35
    assert times_the_mean(tables, attacks=["patient", "copied"], strengths=[0.03, 0.3]) < 1.2


def test_complaints_of_one_time_reviewers_count_on_amazon(data):
    names = ["item_id", "user_id", "rating", "timestamp"]
    path = data / "amazon-magazines/ratings.csv"
    ratings = pl.read_csv(path, has_header=False, new_columns=names)
    board = er.rank(ratings)
    assert board.items.filter(item_id="B00077B7M6")["score"].item() == pytest.approx(3.04, abs=0.1)
    once = board.raters.filter(count=1).join(ratings.filter(rating=1), on="user_id")
    assert once["weight"].mean() > 0.95


@pytest.mark.parametrize("regulars", [0, 1])
def test_300_guests_outrank_two_regulars_where_everyone_else_rates_much(market, regulars):
    busiest = market.ratings["user_id"].value_counts(sort=True)["user_id"].to_list()
    rows = [(None, -1, 5)] * 300 + [(user, -2, 5) for user in busiest[:2]]
    rows += [(busiest[2], -1, 4)] * regulars
    added = pl.DataFrame(rows, dict.fromkeys(market.ratings.columns[:3], pl.Int64), orient="row")
    board = er.rank(pl.concat([market.ratings, added], how="diagonal")).items
    assert board["item_id"][0] == -1
    assert board["discounted"][0] < 0.2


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
        item_id=pl.col("user_id") % 10, rating=3, trust=pl.when("few").then(0.1).otherwise(1.0)
    )
    weights = er.rank(ratings, users=raters, by="few", trust="trust").raters["weight"]
    # Evening out would take a factor of ten. The large group's own factor is 0.99.
    assert weights[0] / weights[-1] == pytest.approx(0.1 * 2, rel=0.02)
