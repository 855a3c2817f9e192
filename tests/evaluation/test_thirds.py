"""The worst third's loss, against a plain computation for each user."""

import json
from itertools import permutations

import numpy as np
import polars as pl
import pytest

import evenrank as er
from evenrank.evaluation.resampling import Bootstrap
from evenrank.evaluation.thirds import parts_in_thirds, worst_third

PROTECT = {"seller_size": "small"}
NAMES = ["shortest", "middle", "longest"]


def gains(lists, test):
    """Each test user's nDCG at 10, added up over their lists."""
    liked = {user: set(items) for user, items in test.group_by("user_id").agg("item_id").rows()}
    worth = 1 / np.log2(np.arange(10) + 2)
    found = {}
    for user, item, rank in lists.select("user_id", "item_id", "rank").rows():
        if user in liked:
            gain = worth[rank - 1] * (item in liked[user]) / worth[: len(liked[user])].sum()
            found[user] = found.get(user, 0) + gain
    return found


def plain_losses(candidates, lists, test, history):
    """Each third's loss. A user takes every place of those who tie with them equally often."""
    same_list = [name for name in ("user_id", "request_id") if name in candidates]
    rank = pl.col("score").rank("ordinal", descending=True).over(same_list)
    before = gains(candidates.with_columns(rank=rank).filter(pl.col("rank") <= 10), test)
    after = gains(lists, test)
    had = dict(history.group_by("user_id").agg(pl.col("item_id").n_unique()).rows())
    # With three places for each user, the thirds come out whole.
    places = np.sort([had.get(user, 0) for user in before]).repeat(3).reshape(3, -1)
    totals = np.zeros((2, 3))
    for user in before:
        own = (places == had.get(user, 0)).sum(axis=1)
        totals += np.outer([before[user], after[user]], own / own.sum())
    return dict(zip(NAMES, 1 - totals[1] / totals[0], strict=True))


def assert_worst(row, losses):
    assert row["worst_third"] == max(losses, key=losses.get)
    assert row["worst_third_loss"] == pytest.approx(max(losses.values()))
    assert row["worst_third_loss_low"] < row["worst_third_loss"] < row["worst_third_loss_high"]


@pytest.mark.parametrize("shape", ["long histories", "short or none", "a log"])
def test_a_sweep_gives_the_worst_thirds_loss(market, shape):
    candidates, history = market.candidates, market.ratings
    user = pl.col("user_id")
    test = market.test.filter(user % 7 > 0)
    if shape == "short or none":
        history = history.filter(pl.int_range(pl.len()).over(user) < (user % 10) ** 2 // 12)
    if shape == "a log":
        busy = history.group_by(user).len().top_k(100, by=["len", "user_id"])["user_id"]
        again = candidates.filter(user.is_in(busy.implode()))
        requests = enumerate([candidates, again, again])
        candidates = pl.concat(each.with_columns(request_id=user * 3 + at) for at, each in requests)
    tables = {"items": market.items, "protect": PROTECT, "history": history}
    swept = er.tradeoff(candidates, test=test, methods="boost", step=0.1, **tables)
    lists = er.Reranker(**tables, method=er.Boost(relevance_weight=0.8)).rerank(candidates)
    point = swept.curve.row(by_predicate=pl.col("setting") == 0.8, named=True)
    assert_worst(point, plain_losses(candidates, lists, test, history))


def test_each_third_is_interpolated_where_the_mean_passes_a_loss(market):
    tables = {"items": market.items, "protect": PROTECT, "history": market.ratings}
    sweep = {"test": market.test, "methods": "boost", "step": 0.1, "losses": 0.05}
    row = er.tradeoff(market.candidates, **sweep, **tables).at_loss.row(0, named=True)
    weights = np.floor(10 * row["setting"]) / 10 + np.array([0, 0.1])
    ends = []
    for weight in weights.round(1):
        reranker = er.Reranker(**tables, method=er.Boost(relevance_weight=weight))
        lists = reranker.rerank(market.candidates)
        ends.append(plain_losses(market.candidates, lists, market.test, market.ratings))
    between = {
        name: np.interp(row["setting"], weights, [end[name] for end in ends]) for name in NAMES
    }
    assert_worst(row, between)


def test_a_budget_reports_the_worst_third(cli, market, market_folder):
    inputs = "candidates.csv", "--items", "items.csv", "--history", "ratings.csv"
    budget = "--protect", "seller_size=small", "--max-loss", 0.1, "--test", "test.csv"
    command = "rerank", *inputs, *budget, "-o", "lists.csv"
    summary = json.loads(cli(*command, "--json").out)["budget"]
    losses = plain_losses(market.candidates, pl.read_csv("lists.csv"), market.test, market.ratings)
    assert_worst(summary, losses)
    assert f"the {summary['worst_third']}, {max(losses.values()):.2%}" in cli(*command).err


def test_an_audit_reports_the_worst_third_under_its_floors(market):
    tables = {"items": market.items, "protect": PROTECT, "history": market.ratings}
    priced = {"candidates": market.candidates, "test": market.test, "step": 0.5}
    audit = er.audit_lists(market.candidates, k=10, **priced, **tables)
    floor = audit.groups.filter(kind="value")["floor"].item()
    method = er.Targets(at_least={"seller_size": {"small": floor}}, measure="exposure")
    lists = er.Reranker(**tables, method=method).fit(market.candidates).rerank(market.candidates)
    losses = plain_losses(market.candidates, lists, market.test, market.ratings)
    assert_worst(audit.tradeoff.row(by_predicate=pl.col("chosen"), named=True), losses)
    assert f"{max(losses.values()):.1%} for the third of users" in audit.findings[-1]
    assert f"which gives up <b>{max(losses.values()):.1%}</b>" in audit.html


def test_there_are_no_thirds_without_a_history(market):
    tables = {"items": market.items, "protect": PROTECT, "test": market.test}
    swept = er.tradeoff(market.candidates, methods="boost", step=0.5, **tables)
    assert "worst_third_loss" not in [*swept.curve.columns, *swept.at_loss.columns]


@pytest.mark.parametrize("sizes", [[0], [1, 1, 1, 1], [1, 1, 5, 1, 1], [3, 0, 3, 9, 0, 3]], ids=str)
def test_ties_are_shared_as_over_all_ways_to_break_them(sizes):
    orders = [
        each
        for each in permutations(range(len(sizes)))
        if np.diff(np.take(sizes, each)).min(initial=0) >= 0
    ]
    expected = np.zeros((3, len(sizes)))
    for order in orders:
        for third, users in enumerate(np.repeat(order, 3).reshape(3, -1)):
            np.add.at(expected[third], users, 1 / 3 / len(orders))
    np.testing.assert_allclose(parts_in_thirds(np.array(sizes)), expected, atol=1e-12)


def test_a_third_with_no_hit_to_lose_is_passed_over():
    losses = np.array([np.nan, 0.01, 0.03])[:, None].repeat(5, axis=1)
    assert list(worst_third(losses).values()) == [0.03, 0.03, 0.03, "longest"]


def test_the_interval_holds_an_even_cost():
    """The percentiles of the resampled maximum would miss it about three times in ten."""
    bootstrap = Bootstrap()
    noise = np.random.default_rng(0).normal(size=(400, 3, 1_024))
    found = [worst_third(bootstrap.totals(each)) for each in noise]
    misses = sum(
        not row["worst_third_loss_low"] < 0 < row["worst_third_loss_high"] for row in found
    )
    # The lower end misses 2.5% of the time: 10 of 400, with a standard deviation of 3.
    assert misses <= 20
