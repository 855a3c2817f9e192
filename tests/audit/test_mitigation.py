import json
import shlex

import polars as pl
import pytest
from bounds import OVERSHOOT

import evenrank as er
from evenrank.audit.results import audit_lists

AUDIT = "audit", "lists", "candidates.csv", "-k", 10, "--items", "items.csv"
PRICED = "--candidates", "candidates.csv", "--test", "test.csv", "--history", "ratings.csv"
WITHIN_REACH = 0.95
"""The part of its baseline to which floors bring a group that the audit calls within reach."""


def priced(market, **options):
    tables = {"candidates": market.candidates, "test": market.test}
    return audit_lists(market.candidates, market.items, k=10, **tables, **options)


def values(audit):
    return audit.groups.filter(kind="value")


def test_the_printed_command_brings_each_low_group_to_its_baseline(cli, market, market_folder):
    protect = {"seller_size": ["small"], "country": ["CA", "DE", "IN", "US"]}
    flags = (
        "--protect",
        "seller_size=small",
        "--protect",
        "country=CA,DE,IN,US",
        "--cap",
        "seller=3",
    )
    tables = json.loads(cli(*AUDIT, *flags, *PRICED, "--json", "-o", "r.html").out)["tables"]
    chosen = tables["tradeoff"][-1]
    assert chosen["chosen"]
    assert cli(*shlex.split(chosen["command"])[1:]).status == 0
    promised = pl.DataFrame(tables["groups"], infer_schema_length=None).filter(kind="value")
    reached = values(audit_lists("fair.csv", "items.csv", protect=protect))["exposure_ratio"]
    assert promised["exposure_ratio"].min() < 0.6  # Some group needs a large rise.
    assert promised["within_reach"].all()
    assert reached.min() >= WITHIN_REACH
    assert reached.to_list() == pytest.approx(promised["exposure_ratio_reranked"].to_list())
    assert reached.filter(promised["exposure_ratio"] < 1).max() < 1 + OVERSHOOT
    assert 0 < promised["floor"].count() < len(promised)
    after, before = (
        er.evaluate_lists(each, test=market.test, k=10).overall["ndcg"]
        for each in ("fair.csv", market.candidates)
    )
    assert chosen["loss"] == pytest.approx(1 - after / before)


@pytest.mark.parametrize(
    "shares", [{"IN": 0.9, "DE": 0.2}, {"US": 0.75, "GB": 0.45}], ids=["alone", "together"]
)
def test_floors_that_cannot_be_met_are_named_and_the_rest_are_met(market, shares):
    audit = priced(market, baseline={"country": shares}, step=1)
    beyond, within = (values(audit).filter(within_reach=each) for each in (False, True))
    assert len(beyond) >= 1
    assert f"“{beyond['group'][0]}”" in audit.findings[-1]
    assert "out of reach" in audit.findings[-1]
    assert (within["exposure_ratio_reranked"] >= WITHIN_REACH).all()
    assert (values(audit)["exposure_ratio_reranked"] > values(audit)["exposure_ratio"]).all()
    assert (values(audit)["exposure_ratio_most"] >= values(audit)["exposure_ratio_reranked"]).all()


def test_a_budget_lowers_the_floors(market):
    whole = priced(market, protect={"seller_size": "small"}).tradeoff
    budget = whole["loss"][-2:].mean()
    audit = priced(market, protect={"seller_size": "small"}, max_loss=budget)
    assert audit.tradeoff.filter("chosen")["level"].item() == 0.8
    assert values(audit)["exposure_ratio_reranked"].item() == pytest.approx(0.8, rel=OVERSHOOT)


def test_nothing_is_proposed_where_no_group_is_low(market):
    audit = priced(market, protect={"seller_size": "large"})
    assert "No floor is needed" in audit.findings[-1]
    assert "--at-least" not in audit.html


def test_lists_that_meet_a_floor_on_exposure_pass_the_check_for_it(market):
    floor = {"seller_size": {"small": 0.25}}
    reranker = er.Reranker(market.items, method=er.Targets(at_least=floor, measure="exposure"))
    lists = reranker.fit(market.candidates).rerank(market.candidates)
    assert audit_lists(lists, market.items, baseline=floor, fail_under=1).failed == []
    assert audit_lists(lists, market.items, baseline=floor, fail_under=1.05).failed != []


def test_the_command_takes_only_the_reading_options_of_its_own_files(
    cli, market, lists, market_folder
):
    lists.rename({"rank": "slot"}).with_columns(timestamp=pl.lit("03/04/2025")).write_csv("log.csv")
    market.candidates.rename({"score": "p"}).write_csv("candidates.csv")
    market.items.write_csv("items.csv", include_header=False)
    reading = "--columns", "rank=slot,score=p", "--time-format", "%d/%m/%Y", "--min-rating", 3
    items = "--items", "items.csv", "--header", f"items:{','.join(market.items.columns)}"
    options = *PRICED, *reading, "--protect", "seller_size=small", "--step", 1, "--json"
    tables = json.loads(cli("audit", "lists", "log.csv", *items, *options).out)["tables"]
    ran = cli(*shlex.split(tables["tradeoff"][0]["command"])[1:])
    assert ran.status == 0, ran.err
