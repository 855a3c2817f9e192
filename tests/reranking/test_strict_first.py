"""Best-effort floors never cost a strict constraint, and the clock never decides a fit."""

import numpy as np
import polars as pl
import pytest
import scipy.optimize
from bounds import owed
from reranking.cases import memberships, random_batch

import evenrank as er
from evenrank.reranking.fitting import fit, rationing
from evenrank.reranking.fitting.search import PriceSearch

STRICT = {"at_least": {"a": {"yes": 0.21}, "b": {"yes": 0.25}}, "at_most": {"c": {"yes": 0.24}}}


def fitted(users=400, **settings):
    catalogue, candidates = random_batch(4, users, width=30)
    method = er.Targets(**STRICT, max_user_loss=0.05, **settings)
    reranker = er.Reranker(catalogue, method=method).fit(candidates, 5)
    _, a, b, c = memberships(reranker.rerank(candidates), catalogue).mean(axis=0)
    assert a >= 0.21
    assert b >= 0.25
    assert c <= 0.24
    return reranker


def lacking(reranker):
    """The share of all slots that best-effort floors lack."""
    return (reranker.shortfalls["floor"] - reranker.shortfalls["after"]).sum()


@pytest.fixture
def no_rations(monkeypatch):
    """Leave the search to cope with floors that ask for too much."""
    monkeypatch.setattr(rationing, "_HALVINGS", 0)


def fail_searches(monkeypatch, above):
    """Have a search find nothing if a best-effort price may be above this."""
    run = PriceSearch.run
    monkeypatch.setattr(PriceSearch, "run", lambda self: self.limits[-1] > above or run(self))
    monkeypatch.setattr(fit, "settle", lambda *arguments: None)


def test_prices_alone_share_out_what_users_may_lose(monkeypatch, no_rations):
    monkeypatch.setattr(fit, "settle", lambda *arguments: None)
    reranker = fitted(each={"item_id": 1.0})
    assert reranker.shortfalls["price"].max() == 3


def test_a_search_that_fails_gives_best_effort_less_and_at_worst_nothing(monkeypatch, no_rations):
    fail_searches(monkeypatch, above=1)
    less = fitted(each={"item_id": 1.0})
    assert less.shortfalls["price"].max() == pytest.approx(0.3)
    fail_searches(monkeypatch, above=0)
    nothing = fitted(each={"item_id": 1.0})
    assert nothing.shortfalls["price"].max() == 0
    assert lacking(less) < lacking(nothing)


def test_five_constraints_and_every_company_within_a_loss_of_5_percent(data):
    folder = data / "movie-lists"
    items = pl.read_csv(folder / "items.csv").join(pl.read_csv(folder / "companies.csv"), "item_id")
    candidates = pl.read_parquet(folder / "candidates-als.parquet").filter(pl.col("user_id") < 600)
    method = er.Targets(
        at_least={"genre": {"Horror": 0.077, "Mystery": 0.115}, "country": {"FR": 0.027}},
        at_most={"genre": {"Comedy": 0.24, "Thriller": 0.195}},
        each={"company": 0.25},
        max_user_loss=0.05,
    )
    summary = er.Reranker(items, method=method).fit(candidates).rerank_with_summary(candidates)[1]
    assert all(row["after"] >= row["floor"] for row in summary["fit"]["floors"])
    assert all(row["after"] <= row["ceiling"] for row in summary["fit"]["ceilings"])
    assert summary["user_loss"]["most"] <= 0.05
    best_effort = summary["fit"]["best_effort"]
    assert best_effort["never_shown_after"] < best_effort["never_shown_before"]


def test_live_best_effort_prices_give_way_to_a_strict_floor():
    catalogue, candidates = random_batch(4, 3_000, width=30)

    def share(**settings):
        method = er.Targets(at_least={"a": {"yes": 0.24}}, max_user_loss=0.05, **settings)
        lists = er.Reranker(catalogue, method=method).live().replay(candidates, k=5)[0]
        return memberships(lists, catalogue)[:, 1].mean()

    # Best effort may raise the floor's debt to the top, but must take no more than that.
    assert share(each={"item_id": 1.0}) > share() - owed(3_000)


def test_the_integer_programme_is_limited_by_work_and_obeys_the_bound_on_loss(monkeypatch):
    options = []
    milp = scipy.optimize.milp

    def noted(*arguments, **keywords):
        options.append(dict(keywords["options"]))
        return milp(*arguments, **keywords)

    monkeypatch.setattr(scipy.optimize, "milp", noted)
    monkeypatch.setattr(PriceSearch, "run", lambda self: None)
    catalogue, candidates = random_batch(4, 10, width=12)
    method = er.Targets(at_least={"b": {"yes": 0.15}}, measure="exposure", max_user_loss=0.06)
    reranker = er.Reranker(catalogue, method=method).fit(candidates, 5)
    summary = reranker.rerank_with_summary(candidates).summary
    assert summary["exposure"]["before"] < 0.15 <= summary["exposure"]["after"]
    assert summary["user_loss"]["most"] <= 0.06
    assert options
    assert all("node_limit" in each and "time_limit" not in each for each in options)


def test_a_floor_of_less_than_a_slot_costs_a_whole_one_in_the_bound():
    catalogue, candidates = random_batch(4, 30, width=12)
    rare = candidates.sort("score")["item_id"].unique(maintain_order=True)[:10].to_list()
    method = er.Targets(floors={"item_id": dict.fromkeys(rare, 1e-4)}, measure="exposure")
    reranker = er.Reranker(catalogue, method=method).fit(candidates, 3)
    assert np.isin(rare, reranker.rerank(candidates)["item_id"]).all()
    assert reranker.policy.learned.reports[0]["gap_to_bound"] < 1e-3
