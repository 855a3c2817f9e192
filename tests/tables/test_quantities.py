"""A price is no feature, unless it is asked for."""

import numpy as np
import polars as pl
import pytest

import evenrank as er
from evenrank.tables.features.items import Items
from evenrank.tables.reading import Reading

PROTECT = {"seller_size": "small"}


def is_feature(name, cells, **options):
    items = pl.DataFrame({"item_id": range(3 * len(cells)), name: cells * 3})
    return Items(items, Reading(**options)).telling_columns() == [name]


@pytest.fixture(scope="module")
def priced(market):
    """Five items at each of 60 prices, which is enough for a taste in one."""
    prices = np.random.default_rng(0).permutation(market.n_items) % 60 + 0.99
    return market.items.with_columns(price=prices)


@pytest.mark.parametrize(
    "form", ["{}", " {}.99", "-{},5", "$1,{:03}.00", "1 {:03},50 €", "{}e-3", "{}%"]
)
def test_over_fifty_numbers_are_a_quantity_however_they_are_written(form):
    assert is_feature("price", [form.format(number) for number in range(50)])
    assert not is_feature("price", [form.format(number) for number in range(51)])
    assert not is_feature("price", [*map(form.format, range(60)), "on request", "", None])


@pytest.mark.parametrize("cells", ["s{}", "{}b", "{}|7", "[{}, 7]", "{}-{}"])
def test_codes_and_lists_of_numbers_are_no_quantity(cells):
    assert is_feature("tags", [cells.format(number, number) for number in range(60)])


def test_a_name_that_ends_in_id_holds_classes():
    ids = [
        "seller_id",
        "sellerId",
        "SellerID",
        "SELLER ID",
        "sellerid",
        "clubid",
        "tag_ids",
        "tagIDs",
    ]
    words = ["paid", "amountPaid", "PREPAID", "bid", "top_bid", "bids", "id_count", "width", "价格"]
    assert [name for name in ids + words if is_feature(name, list(range(60)))] == ids


@pytest.mark.parametrize("method", [er.Boost(), er.OFAiR(), er.Targets(share=0.3)], ids=repr)
def test_random_prices_change_no_list(market, priced, method, tmp_path):
    def rerank(items, **options):
        tables = {"protect": PROTECT, "history": market.ratings, "method": method}
        reranker = er.Reranker(items, **tables, **options).fit(market.candidates)
        return reranker.rerank_with_summary(market.candidates)

    priced.write_csv(tmp_path / "items.csv")
    plain = rerank(market.items)
    for items in (priced, tmp_path / "items.csv"):
        lists, summary = rerank(items)
        assert lists.equals(plain.lists)
        assert summary["columns_left_out"] == [*plain.summary["columns_left_out"], "price"]
    named = rerank(priced, features=[*plain.summary["features"], "price"])
    assert not named.lists.equals(plain.lists)


@pytest.mark.parametrize(
    "options",
    [
        {"bins": {"Price": list(range(1, 60))}},
        {"split": {"price": ";"}},
        {"caps": {"PRICE": 2}},
        {"protect": {"price": 0.99}},
        {"method": er.Targets(each={"price": 0.1})},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_option_that_names_a_quantity_keeps_it(priced, options):
    reranker = er.Reranker(priced, **{"protect": PROTECT} | options)
    assert "price" in reranker.policy.catalogue.labels


def test_a_saved_policy_keeps_a_quantity_through_new_items(market, priced, tmp_path):
    tables = {"protect": PROTECT, "history": market.ratings, "features": ["category", "price"]}
    reranker = er.Reranker(priced, **tables)
    reranker.save(tmp_path / "policy.evenrank")
    refreshed = er.Reranker.load(tmp_path / "policy.evenrank").with_items(priced)
    lists, summary = refreshed.rerank_with_summary(market.candidates)
    assert "price" in summary["features"]
    assert lists.equals(reranker.rerank(market.candidates))
