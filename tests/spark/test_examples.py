"""The manual's examples, and MLlib's output."""

import doctest
import re
import runpy
from pathlib import Path

import polars as pl
import pytest
from bounds import OVERSHOOT
from pyspark.sql import SparkSession
from spark.checks import (
    PROTECT,
    assert_same_lists,
    down,
)

import evenrank as er
from evenrank.spark import fit, rank, rerank


@pytest.mark.every_spark
def test_mllib_output_is_taken_under_any_names(up, market):
    nested = market.candidates.group_by(shopper=pl.col("user_id").cast(pl.Int32)).agg(
        recommendations=pl.struct(sku=pl.col("item_id").cast(pl.Int32), rating="score")
    )
    local = er.Reranker(market.items, protect=PROTECT)
    expected = local.rerank(market.candidates.cast({"user_id": pl.Int32, "item_id": pl.Int32}))
    assert_same_lists(rerank(up(nested), local), expected)


@pytest.mark.parametrize(
    ("item", "user", "message"),
    [
        ("movieId", "shopper", "use recommendForAllUsers"),
        ("sku", "userId", "use recommendForAllUsers"),
        ("sku", "shopper", r"may be users.*columns=\{'user_id': 'sku'\}"),
    ],
)
def test_mllib_s_users_for_each_item_are_refused(up, market, item, user, message):
    nested = market.candidates.group_by(pl.col("item_id").alias(item)).agg(
        recommendations=pl.struct(pl.col("user_id").alias(user), rating="score")
    )
    with pytest.raises(er.InputError, match=message):
        rerank(up(nested), market.items, protect=PROTECT)


def test_the_als_example_reaches_its_target(spark, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/spark_als.py"))["main"](spark)
    before, after = (float(line.split()[-1][:-1]) for line in capsys.readouterr().out.splitlines())
    assert before < 25  # Far enough below the floor for the example to show something.
    assert 30 <= after < 30 * (1 + OVERSHOOT)


@pytest.mark.parametrize("function", [fit, rank, rerank])
def test_the_example_in_a_docstring_prints_what_it_shows(spark, function, monkeypatch):
    # Under Connect this process has the server's session too, so Spark will not choose one.
    monkeypatch.setattr(SparkSession.Builder, "getOrCreate", lambda _: spark)
    (example,) = doctest.DocTestFinder().find(function, globs={"spark": spark})
    results = doctest.DocTestRunner(verbose=False).run(example)
    assert results.attempted > 0
    assert results.failed == 0


def test_the_manual_s_examples_run(up, market_folder, market):
    page = (Path(__file__).parents[2] / "docs/spark.md").read_text()
    names = {
        name: up(getattr(market, name)) for name in ("ratings", "users", "items", "candidates")
    }
    Path("policy.toml").write_text(
        'protect = { seller_size = ["small"] }\n[method]\nname = "targets"\nshare = 0.4\n'
    )
    for block in re.findall(r"```py\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    assert names["board"].items.count() == market.ratings["item_id"].n_unique()
    assert_same_lists(names["lists"], down(names["same_lists"]))
