"""The protocols on generated files in the public sets' layouts, and on the real ones if present."""

import json

import numpy as np
import polars as pl
import pytest

from evenrank import Agreement, progress, rank
from evenrank.datasets import Marketplace, load_kiva, load_movielens
from evenrank.experiments import reproduce_ofair, reproduce_reputation
from evenrank.report.papers import ofair_figures, reputation_figures


def figures_in(folder):
    pictures = sorted(folder.glob("*.png"))
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in pictures)
    return [path.stem for path in pictures]


def measured(comparison, **wanted):
    return comparison.filter(**wanted)["measured"].item()


@pytest.fixture
def movielens(tmp_path):
    folder, random = tmp_path / "sets" / "films", np.random.default_rng(0)
    folder.mkdir(parents=True)
    ratings = Marketplace(n_users=300, n_items=40, ratings_per_user=15).ratings
    votes = [f"{user}::{item}::{stars:.0f}::0" for user, item, stars, *_ in ratings.rows()]
    (folder / "ratings.dat").write_text("\n".join(votes))
    people = [
        f"{user}::{random.choice(['F', 'M'])}::{random.choice([1, 18, 56])}::{user % 3}::0"
        for user in range(300)
    ]
    (folder / "users.dat").write_text("\n".join(people))
    return folder


def write_loans(folder, sectors):
    random, count = np.random.default_rng(0), 400
    loans = {
        "id": np.arange(count),
        "gender": random.choice(["female", "male"], count),
        "country": random.choice(["Kenya", "Peru"], count),
        "sector": np.resize(sectors, count),
        "loan_amount": random.integers(1, 100, count) * 25,
        "posted_time": np.full(count, "2020-01-01"),
        "funded_time": [f"2020-01-{day:02}" for day in random.integers(1, 30, count)],
    }
    pl.DataFrame(loans).write_csv(folder / "loans.csv")


def write_lenders(folder):
    random = np.random.default_rng(0)
    lent = {"user_id": np.arange(6_000) // 30, "item_id": random.integers(400, size=6_000)}
    pl.DataFrame(lent).write_csv(folder / "lenders.csv")


def test_reputation_command_draws_what_it_has_and_says_what_it_lacks(movielens, cli, tmp_path):
    ran = cli("reproduce", "reputation", "--data", movielens.parent, "-o", tmp_path / "out")
    assert ran.status == 0, ran.err
    assert "grouplens.org/datasets/book-crossing" in ran.err
    assert "not expected to match" in ran.err
    assert figures_in(tmp_path / "out") == [f"figure-{number}" for number in (1, 3, 4, 5, 6, 8)]
    assert not any("user_id" in pl.read_csv(path).columns for path in tmp_path.glob("out/*.csv"))

    comparison = pl.read_csv(tmp_path / "out/comparison.csv")
    # The paper prints four decimals.
    assert comparison.filter(data="example")["difference"].abs().max() < 5e-5
    ratings, users, _ = load_movielens(movielens)
    raters = rank(ratings, method=Agreement(), scale=(1, 5)).raters.join(users, on="user_id")
    means = dict(raters.group_by("age").agg(pl.col("reputation").mean()).rows())
    for one, other in [("<18", "18-24"), ("18-24", ">55")]:
        gap = measured(comparison, quantity=f"age {one} less {other}")
        assert gap == pytest.approx(means[one] - means[other])
    assert measured(comparison, quantity="age <18 less 25-34") is None


def test_progress_is_counted_off(movielens):
    heard = []
    token = progress.listener.set(lambda doing, done, total: heard.append((done, total)))
    try:
        result = reproduce_reputation(movielens, repeats=1)
    finally:
        progress.listener.reset(token)
    counted = [step for step in heard if step[1]]
    assert counted == [(done, len(counted)) for done in range(len(counted))] != []
    assert "figure-8" in reputation_figures(result)


@pytest.mark.parametrize(("paper", "host"), [("reputation", "grouplens"), ("ofair", "kaggle")])
def test_a_folder_with_no_data_says_where_to_get_it(cli, tmp_path, paper, host):
    ran = cli("reproduce", paper, "--data", tmp_path)
    assert (ran.status, ran.err.count(host)) == (2, 2)
    assert "is not a folder" in cli("reproduce", paper, "--data", tmp_path / "absent").err


def test_generated_lenders_are_labelled_everywhere(cli, tmp_path):
    write_loans(tmp_path, ["Food", "Retail", "Arts"] * 44 + ["$\\rare$"])
    ran = cli("reproduce", "ofair", "--data", tmp_path, "-o", tmp_path / "out", "--json")
    assert ran.status == 0, ran.err
    name = "kiva-generated-lenders"
    assert figures_in(tmp_path / "out") == [f"figure-{number}-{name}" for number in (2, 4, 6)]
    for path in tmp_path.glob("out/*.csv"):
        assert set(pl.read_csv(path)["data"]) == {name}
    assert "The Movies Dataset" in json.loads(ran.out)["missing"][0]
    assert set(pl.read_csv(tmp_path / "out/by_value.csv")["value"]) == {"$\\rare$"}


def test_own_lenders_are_used_and_nothing_rare_is_said(cli, tmp_path):
    write_loans(tmp_path, ["Food", "Retail"])
    write_lenders(tmp_path)
    ratings = load_kiva(tmp_path).ratings
    assert ratings["user_id"].max() < 200
    assert min(ratings.group_by(side).len()["len"].min() for side in ratings.columns) >= 10
    ran = cli("reproduce", "ofair", "--data", tmp_path, "-o", tmp_path / "out")
    assert "nothing to re-rank for" in ran.err
    assert (
        figures_in(tmp_path / "out")
        == ["figure-2-kiva"]
        == [*ofair_figures(reproduce_ofair(tmp_path))]
    )


def test_real_movielens_gives_the_published_tables(data):
    comparison = reproduce_reputation(data / "ml-1m", repeats=1).comparison
    # Table 3 is one off in its last digit, Table 6 agrees to three decimals, and Proposition 1 to
    # all six: see docs/paper-reputation.md.
    for part, tolerance in {"Table 3": 1.5e-4, "Table 6": 1e-3, "Proposition 1": 5e-7}.items():
        assert comparison.filter(part=part)["difference"].abs().max() < tolerance


def test_real_films_put_the_fairness_weights_far_ahead(data):
    result = reproduce_ofair(data / "the-movies-dataset", step=0.02)
    shares = dict(result.tables["at_loss"].filter(loss=0.03).select("method", "share").rows())
    # "Far" is ten points, about the whole width of the widest of these shares' 95% intervals.
    assert min(shares["ofair"], shares["mmr-fairness"]) > shares["mmr"] + 0.1 > shares["far"] + 0.1
    printed = result.comparison.filter(quantity="share of ofair at 3% loss")
    assert printed.select("published", "measured").row(0) == (0.4134, shares["ofair"])
