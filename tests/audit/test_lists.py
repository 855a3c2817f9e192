import hashlib
import json
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import evenrank as er
from evenrank.audit.results import audit_lists

PROTECT = {"seller_size": ["small"], "country": ["CA", "DE"]}
AUDIT = ("audit", "lists", "candidates.csv", "-k", 10, "--items", "items.csv")
SMALL = ("--protect", "seller_size=small")
WORTH = 1 / (pl.col("rank") + 1).log(2)


def row(audit, group):
    return audit.groups.row(by_predicate=pl.col("group") == group, named=True)


def exposure(lists, items, condition):
    slots = lists.join(items, on="item_id")
    return slots.select(WORTH.filter(condition).sum() / WORTH.sum()).item()


@pytest.mark.parametrize(
    ("group", "condition"),
    [
        ("country: CA", pl.col("country") == "CA"),
        (
            "seller_size: small & country: DE",
            (pl.col("seller_size") == "small") & (pl.col("country") == "DE"),
        ),
        (
            "All protected items",
            (pl.col("seller_size") == "small") | pl.col("country").is_in(["CA", "DE"]),
        ),
    ],
)
def test_figures_match_a_plain_join(market, lists, group, condition):
    found = row(audit_lists(lists, market.items, protect=PROTECT), group)
    baseline = market.items.select(condition.mean()).item()
    share = lists.join(market.items, on="item_id").select(condition.mean()).item()
    assert found["share_ratio"] == pytest.approx(share / baseline)
    expected = exposure(lists, market.items, condition) / baseline
    assert found["exposure_ratio"] == pytest.approx(expected)
    assert found["exposure_ratio_low"] < expected < found["exposure_ratio_high"]
    unseen = market.items.filter(condition).join(lists, on="item_id", how="anti")
    assert found["items_never_shown"] == len(unseen)


def test_candidates_baseline_is_the_mean_over_the_users_with_lists(market, lists):
    some = lists.filter(pl.col("user_id") < 100)
    uneven = market.candidates.filter((pl.col("user_id") % 2 == 0) | (pl.col("item_id") % 3 == 0))
    audit = audit_lists(
        some, market.items, protect=PROTECT, candidates=uneven, baseline="candidates"
    )
    joined = uneven.filter(pl.col("user_id") < 100).join(market.items, on="item_id")
    by_user = joined.group_by("user_id").agg(part=(pl.col("country") == "CA").mean())
    assert row(audit, "country: CA")["baseline"] == pytest.approx(by_user["part"].mean())
    assert "share of the candidates" in audit.findings[0]


def test_providers_never_shown_and_concentration(market, lists):
    lists = lists.filter(pl.col("user_id") < 20)
    audit = audit_lists(lists, market.items, protect=PROTECT, provider="seller")
    seen = set(lists.join(market.items, on="item_id")["seller"])
    assert set(audit.never_shown["provider"]) == set(market.items["seller"]) - seen != set()
    by_item = lists.group_by("item_id").agg(worth=WORTH.sum())["worth"]
    top_tenth = by_item.top_k(len(market.items) // 10).sum() / by_item.sum()
    assert audit.concentration["top_tenth"][0] == pytest.approx(top_tenth)


def test_the_change_is_paired_by_user(market, lists):
    same = audit_lists(lists, market.items, protect=PROTECT, before=lists.reverse())
    assert same.groups["change_high"].abs().max() < 1e-12
    assert any(
        each.endswith("in the earlier lists: no clear difference.") for each in same.findings
    )
    fairer = er.Reranker(market.items, protect=PROTECT).rerank(market.candidates)
    audit = audit_lists(fairer, market.items, protect={"seller_size": "small"}, before=lists)
    was, now = (
        exposure(each, market.items, pl.col("seller_size") == "small") for each in (lists, fairer)
    )
    assert row(audit, "seller_size: small")["change"] == pytest.approx(now - was)
    assert "clearly higher exposure than in the earlier lists" in audit.findings[0]


def test_an_empty_group_is_undefined_and_fails_the_check():
    items = pl.DataFrame({"item_id": [1, 2, 3], "a": ["x", "y", "z"], "b": ["p", "q", "q"]})
    lists = pl.DataFrame(
        [(u, i, i) for u in range(20) for i in (1, 2)], ["user_id", "item_id", "rank"], orient="row"
    )
    audit = audit_lists(
        lists,
        items,
        protect={"a": ["x", "z"], "b": ["q"]},
        candidates=lists,
        baseline="candidates",
        fail_under=0.1,
    )
    for group in ("a: z", "a: x & b: q"):
        assert row(audit, group)["verdict"] == "undefined"
        assert row(audit, group)["exposure_ratio"] is None
    assert audit.failed == ["a: z"]
    assert "undefined" in audit.findings[0]
    assert "Check failed" in audit.html


def test_the_baseline_can_flip_the_nightly_check(cli, market_folder):
    def status(*baseline):
        return cli(*AUDIT, *SMALL, "--fail-under", 0.8, *baseline, "-o", "report.html")

    assert status("--baseline", "catalogue").status == 1
    assert "Check failed" in (market_folder / "report.html").read_text()
    assert status("--baseline", "seller_size=small:0.1%").status == 0
    refused = status()
    assert refused.status == 2
    assert "explicit --baseline" in refused.err


def test_the_most_shown_items_have_their_titles(market, lists):
    items = market.items.with_columns(Title=pl.format("No. {}", "item_id")).reverse()
    audit = audit_lists(lists, items, protect=PROTECT)
    top = lists.group_by("item_id").agg(worth=WORTH.sum()).top_k(5, by="worth")["item_id"]
    assert audit.most_shown["title"].to_list() == [f"No. {item}" for item in top]
    assert f"No. {top[0]} " in audit.html


def test_a_group_that_misses_the_one_hit_is_low_but_not_clearly(shop):
    """Everyone is shown the same item first, which three groups in four would lack."""
    rows = [(user, item, 2) for user in range(390) for item in [user % 39]]
    rows += [(user, 39, 1) for user in range(390)]
    lists = pl.DataFrame(rows, ["user_id", "item_id", "rank"], orient="row")
    audit = audit_lists(lists, shop, protect={"size": "small"})
    found = row(audit, "size: small")
    # By arithmetic, a group has 0.40 of its share without the hit, and 2.8 times it with the hit.
    assert found["exposure_ratio_high"] < 0.5 < 2 < found["random_high"]
    assert found["verdict"] == "no clear difference"
    assert "0.40×. That is no clear difference" in audit.findings[0]
    stated = audit_lists(lists, shop, baseline={"size": {"small": 0.25}})
    assert row(stated, "size: small")["verdict"] == "lower"


def test_groups_too_small_to_be_clear_can_be_so_together(shop):
    rows = [(user, 10 + user % 30, 1) for user in range(300)]
    lists = pl.DataFrame(rows, ["user_id", "item_id", "rank"], orient="row")
    audit = audit_lists(lists, shop.with_columns(seller="item_id"), protect={"seller": range(10)})
    assert audit.groups.filter(verdict="lower")["kind"].to_list() == ["any"]
    assert "all protected items has clearly lower" in audit.findings[0]


def test_inputs_are_hashed_and_named_without_folders(cli, market_folder):
    files = [market_folder / "candidates.csv", "--items", market_folder / "items.csv"]
    ran = cli("audit", "lists", *files, *SMALL, "--json", "-o", "report.html")
    digest = hashlib.sha256(files[0].read_bytes()).hexdigest()
    for text in (ran.out, (market_folder / "report.html").read_text()):
        assert digest in text
        assert market_folder.name not in text
    assert 3 <= len(json.loads(ran.out)["findings"]) <= 5


@pytest.mark.parametrize(("convert", "kind"), [("to_pandas", pd.DataFrame), ("to_arrow", pa.Table)])
def test_tables_are_of_the_callers_kind(market, lists, convert, kind):
    audit = audit_lists(getattr(lists, convert)(), market.items, protect=PROTECT)
    assert isinstance(audit.groups, kind)
    assert isinstance(audit.never_shown, kind)
    assert audit.tradeoff is None


def test_too_many_intersections_are_counted_not_hidden(market, lists):
    protect = {name: market.items[name].unique().to_list() for name in ("seller", "country")}
    protect |= {"category": ["books", "toys", "food"], "seller_size": ["small", "large"]}
    audit = audit_lists(lists, market.items, protect=protect)
    combinations = math.prod(len(values) + 1 for values in protect.values())
    assert audit.summary["intersections_left_out"] > 0
    assert len(audit.groups) + audit.summary["intersections_left_out"] == combinations


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "--protect"),
        ((*SMALL, "--baseline", "catalog"), "catalogue, candidates"),
        ((*SMALL, "--baseline", "candidates"), "--candidates"),
        ((*SMALL, "--baseline", "country=CA:0.1"), "no share for seller_size"),
        (("--baseline", "country=CA:7"), "from 0 to 1"),
        ((*SMALL, "--test", "test.csv"), "--candidates"),
        ((*SMALL, "--baseline", "best-group"), "--candidates"),
        ((*SMALL, "--by", "age"), "--users"),
        ((*SMALL, "--period", "daily"), "hour, day"),
        ((*SMALL, "--provider", "seler"), "'seller'"),
        ((*SMALL, "-o", "items.csv"), "one of the inputs"),
        ((*SMALL, "-o", "report.csv"), ".html"),
    ],
)
def test_bad_usage_names_the_way_out(cli, market_folder, arguments, message):
    ran = cli(*AUDIT, *arguments)
    assert ran.status == 2
    assert message in ran.err


def test_python_refuses_a_few_users_and_an_input_as_output(market_folder, market, lists):
    with pytest.raises(er.InputError, match="individuals"):
        audit_lists(lists.filter(pl.col("user_id") < 9), market.items, protect=PROTECT)
    with pytest.raises(er.InputError, match="one of the inputs"):
        audit_lists(lists, "items.csv", protect=PROTECT).write("items.csv")


def test_items_in_very_many_combinations_of_groups(market, lists):
    flags = np.random.default_rng(0).random((len(market.items), 12)) < 0.5
    tags = [[f"t{tag}" for tag in np.flatnonzero(each)] for each in flags]
    items = market.items.with_columns(tags=pl.Series(tags))
    audit = audit_lists(lists, items, protect={"tags": [f"t{tag}" for tag in range(12)]})
    expected = exposure(lists, items, pl.col("tags").list.contains("t3"))
    assert row(audit, "tags: t3")["exposure"] == pytest.approx(expected)
