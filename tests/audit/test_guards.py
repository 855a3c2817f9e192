"""An audit under a policy keeps that policy's guards."""

import json
import shlex
from pathlib import Path

import polars as pl
import pytest

import evenrank as er

PROTECT = 'protect = { size = ["small"] }\n'
OWN_ORDER = '[method]\nname = "boost"\nrelevance_weight = 1\n'


@pytest.fixture
def policy(tmp_path):
    def write(guards):
        (path := tmp_path / "policy.toml").write_text(f"{PROTECT}{guards}\n{OWN_ORDER}")
        return path

    return write


@pytest.fixture(scope="module")
def items(shop):
    """Each seller has five items. Those of the first, a small one, are out of stock."""
    return shop.with_columns(seller=pl.col("item_id") // 5, in_stock=pl.col("item_id") >= 5)


@pytest.mark.parametrize(
    ("guards", "shown", "offered"),
    [
        ('available = "in_stock"', [5, 10], [0, 60, 60, 60]),
        ("unseen = true", [0, 10], [60, 0, 60, 60]),
        ('available = "in_stock"\nunseen = true', [10, 15], [0, 0, 60, 60]),
    ],
)
def test_the_own_order_is_among_what_the_guards_leave(
    items, requests_of, policy, guards, shown, offered
):
    providers = er.audit_lists(
        requests_of(shown),
        items,
        policy=policy(guards),
        candidates=requests_of([0, 5, 10, 15]),
        history=requests_of([5]).select("user_id", "item_id"),
        provider="seller",
    ).providers.sort("provider")
    assert providers["gained"].sum() == providers["lost"].sum() == 0
    assert providers["offered"].head(4).to_list() == offered


@pytest.mark.parametrize(
    ("shown", "small", "stocked", "sellers"), [([5, 10], 5, 35, 7), ([0, 10], 6, 36, 8)]
)
def test_the_catalogue_is_what_is_available_or_was_shown(
    items, requests_of, policy, shown, small, stocked, sellers
):
    guarded = policy('available = "in_stock"')
    audit = er.audit_lists(requests_of(shown), items, policy=guarded, provider="seller")
    row = audit.groups.filter(kind="value").row(0, named=True)
    assert (row["items"], row["items_never_shown"]) == (small, small - 1)
    assert row["baseline"] == pytest.approx(small / stocked)
    assert row["share"] == pytest.approx(0.5)
    counts = audit.concentration["count", "never_shown"].rows()
    assert counts == [(stocked, stocked - 2), (sellers, sellers - 2)]
    assert "0" not in audit.never_shown["provider"]


@pytest.mark.parametrize("baseline", ["catalogue", "candidates", "best-group"])
@pytest.mark.parametrize("first_in_stock", [10, 39])
def test_a_group_with_nothing_in_stock_is_not_called_never_shown(
    items, requests_of, policy, baseline, first_in_stock
):
    audit = er.audit_lists(
        requests_of([10, 15]),
        items.with_columns(in_stock=pl.col("item_id") >= first_in_stock),
        policy=policy('available = "in_stock"'),
        candidates=requests_of([0, 10, 15]),
        baseline=baseline,
    )
    assert "” is never shown" not in audit.html


def test_the_priced_floors_and_their_command_keep_the_guards(cli, market, market_folder):
    items = market.items.with_columns(in_stock=pl.int_range(pl.len()) % 5 > 0)
    items.write_csv("stock.csv")
    Path("guarded.toml").write_text(
        'protect = { seller_size = ["small"] }\ncaps = { seller = 3 }\navailable = "in_stock"\n'
        f"unseen = true\nkeep_top = 1\nmin_relevance = 0.01\n{OWN_ORDER}"
    )
    given = "--items", "stock.csv", "--policy", "guarded.toml", "--json"
    priced = "--candidates", "candidates.csv", "--test", "test.csv", "--history", "ratings.csv"
    before = cli("audit", "lists", "candidates.csv", "-k", 10, *given, *priced, "--step", 1)
    tables = json.loads(before.out)["tables"]
    command = tables["tradeoff"][-1]["command"]
    assert "--cap seller=3" in command
    assert "--keep-top 1 --min-relevance 0.01 --available in_stock --unseen" in command
    assert cli(*shlex.split(command)[1:]).status == 0
    assert pl.read_csv("fair.csv").join(items, on="item_id")["in_stock"].all()
    after = json.loads(cli("audit", "lists", "fair.csv", *given).out)["tables"]
    assert after["groups"][0]["exposure"] == pytest.approx(tables["tradeoff"][-1]["exposure"])
