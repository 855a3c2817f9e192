"""The first sentence is the weightiest finding, and the test is sound with no option."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import evenrank as er

SIZE = 400


def drawn(weights, users=300, seed=0):
    """Each user's ten items, drawn by these weights."""
    with np.errstate(divide="ignore"):
        keys = np.log(weights) + np.random.default_rng(seed).gumbel(size=(users, len(weights)))
    picks = np.argsort(-keys)[:, :10].ravel()
    slots = np.arange(len(picks))
    return pl.DataFrame({"user_id": slots // 10, "item_id": picks, "rank": slots % 10 + 1})


@pytest.fixture(scope="module")
def items():
    """50 sellers of eight items. The first is the house, and every fifth is small."""
    item = pl.col("item_id")
    return pl.DataFrame({"item_id": range(SIZE)}).with_columns(
        seller=item // 8,
        brand=pl.when(item < 8).then(pl.lit("house")).otherwise(pl.lit("other")),
        size=pl.when(item // 8 % 5 == 4).then(pl.lit("small")).otherwise(pl.lit("large")),
        colour=pl.Series(["red", "green", "blue", "grey"])[np.arange(SIZE) % 4],
        origin=pl.when(item % 50 == 13).then(pl.lit("ES")).otherwise(pl.lit("US")),
    )


def weights(items, **factors):
    result = np.ones(SIZE)
    for name, (value, factor) in factors.items():
        result[(items[name] == value).to_numpy()] *= factor
    return result


def value(audit, name):
    return audit.groups.row(by_predicate=pl.col("value") == name, named=True)


def test_a_house_brand_is_the_headline_though_one_seller_cannot_be_tested(items):
    lists = drawn(weights(items, brand=("house", 200), colour=("red", 0.3)))
    audit = er.audit_lists(lists, items, protect={"colour": "red", "brand": "house"})
    house = value(audit, "house")
    assert (house["verdict"], house["drawn_by"], house["drawn_count"]) == (
        "too small to test",
        "seller",
        1,
    )
    assert audit.findings[0].startswith(f"“brand: house” has {house['exposure']:.1%}")
    assert "one seller" in audit.findings[0]


@pytest.mark.parametrize(("red", "blue", "first"), [(3, 0.7, "red"), (1.5, 0.1, "blue")])
def test_the_wider_of_a_higher_and_a_lower_group_comes_first(items, red, blue, first):
    lists = drawn(weights(items, colour=("red", red)) * weights(items, colour=("blue", blue)))
    audit = er.audit_lists(lists, items, protect={"colour": ["blue", "red"]})
    assert (value(audit, "red")["verdict"], value(audit, "blue")["verdict"]) == ("higher", "lower")
    word = value(audit, first)["verdict"]
    assert audit.findings[0].startswith(f"“colour: {first}” has clearly {word} exposure")


def test_a_ban_outweighs_a_large_groups_old_gap(items):
    usual = weights(items, colour=("red", 0.4))
    banned = drawn(usual * weights(items, origin=("ES", 0)))
    protect = {"colour": "red", "origin": "ES"}
    audit = er.audit_lists(banned, items, protect=protect, before=drawn(usual))
    assert audit.findings[0].startswith("“origin: ES” is never shown")
    assert "clearly lower than in the earlier lists" in audit.findings[0]
    assert audit.findings[1].startswith("“colour: red” has clearly lower")


def test_a_clear_change_is_the_headline_where_the_baseline_shows_nothing(items):
    before = drawn(weights(items, colour=("red", 3)))
    audit = er.audit_lists(drawn(np.ones(SIZE)), items, protect={"colour": "red"}, before=before)
    assert value(audit, "red")["verdict"] == "no clear difference"
    assert "clearly lower exposure than in the earlier lists" in audit.findings[0]


def test_a_group_that_could_miss_every_list_by_chance_is_too_small_to_test(items):
    """Half of the items are never shown, so one pair in four is not either."""
    lists = drawn(np.arange(SIZE) % 2)
    marked = items.with_columns(mark=pl.col("item_id").is_in([100, 202]))
    audit = er.audit_lists(lists, marked, protect={"mark": "true"})
    found = value(audit, "true")
    assert (found["verdict"], found["clear_below"]) == ("too small to test", None)
    assert "never shown" in audit.findings[0]
    assert "too small to test" in audit.findings[0]


def test_the_gap_that_could_have_been_found_is_where_the_verdict_turns(items):
    popularity = np.random.default_rng(1).gamma(2, size=SIZE)

    def audit(factor):
        lists = drawn(popularity * weights(items, colour=("red", factor)), users=1_000)
        return er.audit_lists(lists, items, protect={"colour": "red"})

    rows = [value(audit(factor), "red") for factor in (0.6, 0.7, 1, 1.4, 1.6)]
    for row in rows:
        outside = not row["clear_below"] < row["exposure_ratio"] < row["clear_above"]
        assert (row["verdict"] != "no clear difference") == outside
    assert {row["verdict"] for row in rows} == {"lower", "no clear difference", "higher"}
    assert f"under about {rows[2]['clear_below']:.2f}×" in " ".join(audit(1).findings)


def test_a_sellers_label_is_drawn_by_the_coarsest_column_that_decides_it(items):
    """Two of the forty large sellers take nearly everything, which is no doing of size."""
    lists = drawn(np.where(np.arange(SIZE) < 16, 300, 1))
    finer = items.with_columns(shelf=pl.col("item_id") // 4, title=pl.col("item_id"))
    protect = {"size": "small", "colour": "red"}
    audit = er.audit_lists(lists, finer, protect=protect)
    assert audit.summary["drawn_by"] == {"seller": ["size: small"]}
    assert (value(audit, "small")["drawn_count"], value(audit, "red")["drawn_by"]) == (10, None)
    assert value(audit, "small")["verdict"] != "lower"
    assert any("drawn by seller" in each for each in audit.findings)
    by_item = er.audit_lists(lists, items.drop("seller"), protect=protect)
    assert value(by_item, "small")["random_low"] > value(audit, "small")["random_low"]


@pytest.mark.parametrize(
    ("column", "found"),
    [
        (pl.col("item_id") // 20, True),
        (pl.col("item_id") // 20 % 19, False),  # Too few values.
        ((pl.col("item_id") + 1) // 20, False),  # The label varies within one.
        (pl.col("item_id").clip(0, 330), False),  # Nearly unique.
    ],
)
def test_which_columns_are_drawn_by(column, found):
    items = pl.DataFrame({"item_id": range(SIZE)}).with_columns(
        owner=column, mark=pl.col("item_id").is_between(40, 99)
    )
    audit = er.audit_lists(drawn(np.ones(SIZE), users=20), items, protect={"mark": "true"})
    assert ("owner" in audit.summary["drawn_by"]) == found


@pytest.mark.parametrize(("every", "few"), [(100, True), (5, False)])
def test_a_result_that_rests_on_few_clicks_says_so(items, every, few):
    lists = drawn(np.ones(SIZE)).with_columns(click=pl.int_range(pl.len()) % every == 0)
    audit = er.audit_lists(lists, items, protect={"colour": "red"}, baseline="demand")
    on_red = len(lists.filter("click", pl.col("item_id") % 4 == 0))
    assert (f"few clicks: 30 in all, and {on_red} on this group" in audit.findings[0]) == few
    assert ("few clicks" in audit.html) == few


def test_a_failed_check_gives_slots_and_exposure(cli, shop, requests_of, tmp_path):
    """Small items have three slots in ten, and they are the last three."""
    requests_of([*range(10, 17), 0, 1, 2]).write_csv(tmp_path / "lists.csv")
    shop.write_csv(tmp_path / "items.csv")
    audit = "audit", "lists", tmp_path / "lists.csv", "--items", tmp_path / "items.csv"
    check = "--baseline", "size=small:0.3", "--fail-under", 0.95
    worth = 1 / np.log2(np.arange(10) + 2)
    ran = cli(*audit, *check)
    assert ran.status == 1
    assert f"{worth[7:].sum() / worth.sum():.1%} of the exposure and 30.0% of the slots" in ran.err
    assert cli(*audit, *check, "--measure", "slots").status == 0
    own = json.loads(cli(*audit, *check, "--measure", "3,1", "--json").out)
    assert own["tables"]["groups"][1]["exposure"] == pytest.approx(3 / 12)


def test_both_reports_have_their_date_and_title(market, lists):
    days = {datetime.now(UTC).date().isoformat()}
    title = "Q3 <b>audit</b>"
    audits = [
        er.audit_lists(lists, market.items, protect={"seller_size": "small"}, title=title),
        er.audit_ratings(market.ratings, users=market.users, by="age", attacks=False, title=title),
    ]
    days.add(datetime.now(UTC).date().isoformat())
    for audit in audits:
        assert audit.summary["date"] in days
        assert f'<time datetime="{audit.summary["date"]}">' in audit.html
        assert "<h1>Q3 &lt;b&gt;audit&lt;/b&gt;</h1>" in audit.html
        for other_name in ("attention", "unclear<", "could be chance<", "clearly less"):
            assert other_name not in audit.html.lower()
