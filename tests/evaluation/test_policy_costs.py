"""A policy's sweep ends at its own lists, and a loss of value is that of a plain join."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenrank as er

TOP = 'k = [6, 3]\nprotect = { seller_size = "small" }\ncaps = { seller = 1 }\n'
TARGETS = "[method]\nshare = 0.4\nat_most = { country = { US = 0.3 } }\nmeasure = [4, 4, 1]\n"


@pytest.fixture
def tables(market, tmp_path):
    """Some items were bought twice, some rows are no purchase, and some margins are losses."""
    random = np.random.default_rng(0)
    test = pl.concat([market.test, market.test.head(300)]).select("user_id", "item_id")
    test = test.with_columns(
        margin=random.normal(5, 4, len(test)), click=random.random(len(test)) < 0.9
    )
    items = market.items.with_columns(price=random.lognormal(3, 1, len(market.items)))
    (tmp_path / "policy.toml").write_text(TOP + TARGETS)
    return {"items": items, "test": test, "policy": tmp_path / "policy.toml"}


def lists_of(candidates, tables, history, k=None):
    reranker = er.Reranker.from_file(tables["policy"], tables["items"], history=history)
    return reranker.fit(candidates).rerank(candidates, k)


def own_top(candidates, k, by=("user_id",)):
    return candidates.filter(pl.col("score").rank("ordinal", descending=True).over(by) <= k)


def joined(lists, tables):
    bought = tables["test"].filter("click")
    return lists.join(bought, ["user_id", "item_id"]).join(tables["items"], "item_id")


@pytest.mark.filterwarnings("ignore:fair-topk")
@pytest.mark.parametrize(
    ("method", "value", "k"),
    [
        (TARGETS, "margin", None),
        (TARGETS, "price", 3),
        ("[method]\nrelevance_weight = 0.6", "margin", None),
        ('[method]\nname = "fair-topk"\nproportion = 0.8', "price", None),
    ],
)
def test_the_losses_are_those_of_a_plain_join(method, value, k, market, tables):
    tables["policy"].write_text(TOP + method)
    arguments = {"history": market.ratings, "value": value, "k": k, "step": 0.5}
    curve = er.tradeoff(market.candidates, **tables, **arguments).curve
    before = joined(own_top(market.candidates, k or 6), tables)
    after = joined(lists_of(market.candidates, tables, market.ratings, k), tables)
    last = curve.row(-1, named=True)
    assert last["value_loss"] == pytest.approx(1 - after[value].sum() / before[value].sum())
    hits = [len(each.unique(["user_id", "item_id"])) for each in (before, after)]
    assert last["hits_loss"] == pytest.approx(1 - hits[1] / hits[0])
    assert last["value_loss_low"] < last["value_loss"] < last["value_loss_high"]
    assert curve["method", "setting"].rows() == [
        ("unchanged", 0),
        *(("policy", part) for part in (0, 0.5, 1)),
    ]
    assert curve["value_loss"][0] == 0
    assert curve["share"][1] < curve["share"][2] < curve["share"][3]


@pytest.mark.parametrize("method", [TARGETS, "[method]\nrelevance_weight = 0.6"])
def test_in_a_log_each_request_earns_its_own(method, market, tables):
    tables["policy"].write_text(TOP + method)
    again = market.candidates.filter(pl.col("user_id") % 2 == 0)
    again = again.with_columns(pl.col("score") * 3 + pl.col("item_id") % 2, request_id=1)
    log = pl.concat([market.candidates.with_columns(request_id=0), again], how="vertical_relaxed")
    curve = er.tradeoff(log, **tables, history=market.ratings, value="margin", step=0.5).curve
    before = joined(own_top(log, 6, ("user_id", "request_id")), tables)["margin"].sum()
    after = joined(lists_of(log, tables, market.ratings), tables)["margin"].sum()
    assert curve["value_loss"][-1] == pytest.approx(1 - after / before)


def test_exposure_is_by_the_weights_of_the_policy(market, tables):
    result = er.tradeoff(market.candidates, **tables, step=0.5)
    lists = lists_of(market.candidates, tables, None).join(market.items, "item_id")
    weights = np.where(lists["rank"] <= 2, 4, 1)
    expected = weights @ (lists["seller_size"] == "small").to_numpy() / weights.sum()
    assert result.curve["exposure"][-1] == pytest.approx(expected)
    assert result.by_value["exposure"][-1] == pytest.approx(expected)
    # Each fit ends within a few slots of its floor.
    assert result.curve["exposure"][2] == pytest.approx(
        (result.curve["exposure"][1] + 0.4) / 2, abs=0.005
    )


def test_a_budget_keeps_each_value_where_its_weights_began(market):
    start = er.Targets(share=0, measure=[9, 1])
    arguments = {"test": market.test, "protect": {"seller_size": "small"}, "k": 5}
    found = er.targets_for_loss(
        market.candidates, market.items, max_loss=0.2, start=start, **arguments
    )
    began = found.reranker.prices.filter(value="seller_size=small")
    assert began["floor"][0] == pytest.approx(began["before"][0])


def test_a_loss_under_that_of_the_caps_is_not_reached(market, tables):
    result = er.tradeoff(market.candidates, **tables, step=0.5, losses=[1e-6])
    assert result.curve["loss"][1] > 1e-6
    assert result.at_loss["reached"].to_list() == [False]


def test_what_cannot_be_measured_is_refused(market, tables):
    twice = pl.concat([tables["items"], tables["items"].head(1).with_columns(price=1.0)])
    for change, message in [
        ({"value": "prize"}, "Did you mean 'price'"),
        ({"value": "country"}, "is not a number"),
        ({"value": "price", "items": twice}, "two values of price"),
        ({"value": "margin", "test": tables["test"].with_columns(margin=0)}, "earn nothing"),
        ({"methods": "ofair"}, "its own method"),
        ({"k": 4}, "k says otherwise"),
        ({"each": "brand"}, "no feature 'brand'"),
    ]:
        with pytest.raises(er.InputError, match=message):
            er.tradeoff(market.candidates, **tables | change)


@pytest.mark.parametrize(
    "words", [["--policy", "policy.toml"], ["--protect", "country=CA", "--methods", "boost"]]
)
def test_the_command_draws_the_losses_and_says_what_they_are(words, market_folder, tables, cli):
    tables["test"].write_csv("test.csv")
    command = "tradeoff", "candidates.csv", "--items", "items.csv", "--test", "test.csv"
    ran = cli(*command, *words, "--value", "margin", "--step", 0.5, "-o", "out")
    assert "estimates from past behaviour" in ran.err
    assert Path("out/tradeoff.png").stat().st_size > 0
    assert pl.read_csv("out/at_loss.csv")["value_loss_high"].is_finite().all()
    if "--policy" in words:
        last = pl.read_csv("out/curve.csv")["value_loss"][-1]
        assert f"{last:.2%} of the margin" in ran.err
        summary = json.loads(cli(*command, *words, "--value", "margin", "--json").out)
        assert summary["as_stated"]["value_loss"] == pytest.approx(last)
