"""Attacks add the ratings that they say they add, and each method's worst case is reported."""

import numpy as np
import polars as pl
import pytest
from reputation.sites import steady_site

import evenrank as er
from evenrank.evaluation.attacks import ATTACKS, AttackSetting, HonestSite
from evenrank.reputation.grouped_ratings import GroupedRatings
from evenrank.tables.reading import Reading


@pytest.fixture(scope="module")
def site(market):
    return HonestSite(GroupedRatings.read(market.ratings, None, None, None, 2, Reading()))


def attacked(site, kind):
    target = int(site.counts.argmax())
    setting = AttackSetting(site, target, False, 0.3, 10, None, np.random.default_rng(0))
    return ATTACKS[kind][0](setting), target


def profiles(data, target):
    """Each rater's ratings of the other items."""
    ratings = zip(data.ratings.items.tolist(), data.ratings.values.tolist(), strict=True)
    return [
        frozenset(each for each in (next(ratings) for _ in range(count)) if each[0] != target)
        for count in np.diff(data.ratings.offsets)
    ]


@pytest.mark.parametrize("kind", ATTACKS)
def test_no_account_votes_twice_and_every_vote_has_a_date(site, kind):
    data, _ = attacked(site, kind)
    users, items, _ = data.triples()
    assert (
        len(set(zip(users, items, strict=True)))
        == len(users)
        == data.ratings.days.astype(bool).sum()
    )
    assert len(data.group_of_user) == users[-1] + 1


@pytest.mark.parametrize(("kind", "in_30_days"), [("copied", False), ("burst", True)])
def test_copies_are_of_real_raters_and_only_a_burst_is_recent(site, kind, in_30_days):
    data, target = attacked(site, kind)
    honest, read = profiles(site.honest, target), data.ratings
    assert set(profiles(data, target)[len(honest) :]) <= set(honest)
    fake_days = read.days[read.items == target][site.counts[target] :]
    assert (fake_days > read.days.max() - 30).all() == in_30_days


def test_a_burst_needs_dates(market):
    undated, quick = market.ratings.drop("timestamp"), {"strengths": [0.3], "repeats": 1}
    assert "burst" not in er.attack(undated, methods=[er.Mean()], **quick).means["attack"]
    with pytest.raises(er.InputError, match="A burst needs timestamps"):
        er.attack(undated, attacks="burst")


def test_each_methods_worst_case(market_folder, cli):
    result = er.attack("ratings.csv", attacks=["burst", "patient"], strengths=[0.3], repeats=1)
    worst = {row["method"]: row for row in result.summary["worst"]}
    for method, row in worst.items():
        assert row["times_mean"] == pytest.approx(
            result.means.filter(method=method)["times_mean"].max()
        )
    said = cli("attack", "ratings.csv", "--attacks", "patient", "--repeats", "1").err
    assert "robust: patient" in said
    assert "only --trust or --hold-bursts stops a bombing" in said


def test_holding_bursts_and_trust_stop_what_the_default_lets_through():
    ratings = steady_site().with_columns(bought=pl.int_range(pl.len()) % 7 > 0)
    plan = {"methods": [er.Robust()], "attacks": "burst", "strengths": [0.3], "repeats": 1}
    results = [er.attack(ratings, **plan, **guard) for guard in ({}, {"hold_bursts": True})]
    results.append(er.attack(ratings, **plan, trust="bought"))
    plain, held, trusted = (
        each.means.filter(direction="down")["times_mean"][0] for each in results
    )
    assert plain > 0.9
    assert max(abs(held), abs(trusted)) < 0.15
    assert results[0].summary["one_time_share"] == 1
