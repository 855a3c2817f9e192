import polars as pl
import pytest

import evenrank as er

SMALL = {"seller_size": ["small"]}
WORTH = 1 / (pl.col("rank") + 1).log(2)
SLOT = ["user_id", "item_id"]


@pytest.fixture(scope="module")
def fair(market):
    reranker = er.Reranker(market.items, protect=SMALL, method=er.Boost(relevance_weight=0.6))
    return reranker.rerank(market.candidates).select("user_id", "item_id", "rank")


@pytest.mark.parametrize("own_order", ["log", "candidates", "before"])
def test_statements_match_plain_joins(market, lists, fair, own_order):
    def by_seller(rows, figure):
        figures = dict(rows.join(market.items, "item_id").group_by("seller").agg(figure).rows())
        return [figures.get(seller, 0) for seller in found["provider"]]

    originals = lists.rename({"item_id": "original_item_id"}).cast({"rank": fair["rank"].dtype})
    log = fair.join(originals, ["user_id", "rank"]) if own_order == "log" else fair
    tables = {
        "candidates": {"candidates": market.candidates},
        "before": {"before": lists.reverse()},
    }
    audit = er.audit_lists(log, market.items, protect=SMALL, **tables.get(own_order, {}))
    found = audit.providers
    assert sorted(found["provider"]) == sorted(set(market.items["seller"]))
    for suffix, rows in {"": fair, "_before": lists}.items():
        assert found[f"slots{suffix}"].to_list() == by_seller(rows, pl.len())
        exposure = by_seller(rows, WORTH.sum() / rows.select(WORTH.sum()).item())
        assert found[f"exposure{suffix}"].to_list() == pytest.approx(exposure)
    assert found["gained"].to_list() == by_seller(fair.join(lists, SLOT, how="anti"), pl.len())
    assert found["lost"].to_list() == by_seller(lists.join(fair, SLOT, how="anti"), pl.len())
    assert found["gained"].sum() > 0
    if own_order == "candidates":
        offered = by_seller(market.candidates, pl.col("user_id").n_unique())
        assert found["offered"].to_list() == offered


def test_offers_are_counted_for_each_request_that_shares_them(market, fair):
    twice = fair.join(pl.DataFrame({"request_id": [1, 2]}), how="cross")
    once, often = (
        er.audit_lists(each, market.items, protect=SMALL, candidates=market.candidates).providers
        for each in (fair, twice)
    )
    assert (often["offered", "gained"] == 2 * once["offered", "gained"]).to_numpy().all()


def test_other_traffic_gives_no_gains_and_losses(market, lists, fair):
    before = lists.filter(pl.col("user_id") < 300)
    found = er.audit_lists(fair, market.items, protect=SMALL, before=before).providers
    assert (found["slots_before"].sum(), "gained" in found.columns) == (3_000, False)


def test_inserts_are_counted_and_may_stand_where_nothing_did(shop, requests_of):
    item = pl.col("item_id")
    log = requests_of([11, 12, 0]).with_columns(
        inserted=item == 0, original_item_id=pl.when(item != 0).then(item)
    )
    options = {"protect": {"size": "small"}, "provider": "size"}
    found = er.audit_lists(log, shop, **options).providers.sort("provider")
    assert found["inserted", "gained", "slots_before"].rows() == [(0, 0, 120), (60, 60, 0)]
    unexplained = er.audit_lists(log.drop("inserted"), shop, **options)
    assert "slots_before" not in unexplained.providers.columns
    assert "change" not in unexplained.groups.columns


def test_statements_go_only_to_their_own_file(cli, market, market_folder):
    items = market.items.with_columns(seller="=shop-" + pl.col("seller"))
    items.write_csv("items.csv")
    audit = "audit", "lists", "candidates.csv", "-k", 10, "--items", "items.csv"
    small = "--protect", "seller_size=small"
    ran = cli(*audit, *small, "--providers-out", "sellers.csv", "--json", "-o", "report.html")
    assert "shop-" not in ran.out + (market_folder / "report.html").read_text()
    rows = (market_folder / "sellers.csv").read_text().splitlines()[1:]
    assert [(row.count("shop-"), row[0]) for row in rows] == [(1, "'")] * items["seller"].n_unique()
    unknown = cli(*audit, "--protect", "category=books", "--providers-out", "other.csv")
    assert (unknown.status, "--provider" in unknown.err) == (2, True)
    assert cli(*audit, *small, "--providers-out", "items.csv").status == 2
