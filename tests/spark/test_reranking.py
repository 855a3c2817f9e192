"""`rerank` on Spark against one machine."""

import numpy as np
import polars as pl
import pytest
from spark.checks import (
    PROTECT,
    assert_same_lists,
    cached_rdds,
    changed,
    down,
    shifted,
)

import evenrank as er
from evenrank.reranking.policy.policy import METHODS as RERANKING_METHODS
from evenrank.spark import rerank

SETTINGS = {
    "fair-topk": {"proportion": 0.5},
    "targets": {"share": 0.45, "at_least": {"country": {"IN": 0.08}}},
}


@pytest.mark.parametrize("name", RERANKING_METHODS)
@pytest.mark.filterwarnings("ignore:fair-topk ran out")
def test_every_reranking_method_matches_one_machine(spark, up, market, name):
    method = RERANKING_METHODS[name](**SETTINGS.get(name, {"relevance_weight": 0.7}))
    settings = {"protect": PROTECT, "method": method, "caps": {"seller": 2}}
    # Some users have no history, and the history spells its ids as text.
    history = market.ratings.filter(pl.col("user_id") % 9 > 0).cast({"user_id": pl.String})
    local = er.Reranker(market.items, history=history, **settings).fit(market.candidates, k=8)
    before = cached_rdds(spark)
    lists = rerank(
        up(market.candidates), market.items, history=up(history), k=8, partitions=2, **settings
    )
    assert cached_rdds(spark) == before
    assert_same_lists(lists, local.rerank(market.candidates, k=8))


@pytest.mark.parametrize("method", [er.OFAiR(), er.Targets(share=0.4)], ids=["ofair", "targets"])
def test_movie_lists_match(spark, data, movie_lists, method, tmp_path):
    candidates = pl.read_parquet(data / "movie-lists/candidates-nmf.parquet")
    candidates = candidates.with_columns(rank=pl.int_range(1, pl.len() + 1).over("user_id"))
    candidates.write_parquet(tmp_path / "candidates.parquet")
    expected = er.Reranker(**movie_lists, method=method).fit(candidates).rerank(candidates)
    settings = movie_lists | {"history": spark.read.parquet(str(movie_lists["history"]))}
    on_spark = spark.read.parquet(str(tmp_path / "candidates.parquet"))
    assert_same_lists(rerank(on_spark, method=method, partitions=2, **settings), expected)


def test_a_loaded_reranker_is_applied_with_no_refit(up, market, tmp_path):
    method = er.Targets(share=0.5)
    local = er.Reranker(market.items, protect=PROTECT, history=market.ratings, method=method)
    local.fit(market.candidates).save(tmp_path / "policy.evenrank")
    loaded = er.Reranker.load(tmp_path / "policy.evenrank")
    later = market.candidates.filter(pl.col("item_id") % 3 > 0)
    assert_same_lists(rerank(up(later), loaded), local.rerank(later))
    with pytest.raises(er.InputError, match="The prices are for k=10, not 5"):
        rerank(up(later), loaded, k=5, partitions=1)
    with pytest.raises(er.InputError, match="Leave out 'caps'"):
        rerank(up(later), loaded, caps={"seller": 1})


def test_ties_go_to_score_then_rank_then_item_id(up):
    candidates = pl.DataFrame(
        {"item_id": list("edcba"), "score": [2, 1, 1, 1, 1], "rank": [9, 1, 2, 2, 3]}
    ).with_columns(user_id=pl.lit("007"))
    items = pl.DataFrame({"item_id": list("abcde"), "kind": "x"})
    lists = rerank(up(candidates), up(items), method=er.MMR(relevance_weight=1), partitions=1)
    assert down(lists).sort("rank")["item_id"].to_list() == list("edbca")


def test_a_method_s_remarks_are_warnings(up, market):
    method = er.FairTopK(proportion=0.9)
    with pytest.warns(UserWarning, match=r"ran out of protected candidates in \d+ lists"):
        rerank(up(market.candidates), market.items, protect={"country": "CA"}, method=method)


BAD_RERANKINGS = {
    r"^candidates, user_id 0, item_id \d+: score nan is not a finite": lambda m: {
        "candidates": changed(m.candidates, score=np.nan)
    },
    r"^candidates: only 0% of the rows have their item_id in the items table": lambda m: {
        "candidates": shifted(m.candidates, "item_id")
    },
    r"^candidates: only 0% of the rows have their user_id in the history": lambda m: {
        "history": shifted(m.ratings, "user_id")
    },
    r"^history: only 0% of the rows have their item_id in the items table": lambda m: {
        "history": shifted(m.ratings, "item_id")
    },
    r"^candidates: there are columns but no rows": lambda m: {"candidates": m.candidates.clear()},
}


@pytest.mark.parametrize("message", BAD_RERANKINGS)
def test_bad_candidates_are_a_clean_error(up, market, message):
    tables = {"candidates": market.candidates, "history": market.ratings}
    tables = {name: up(each) for name, each in (tables | BAD_RERANKINGS[message](market)).items()}
    with pytest.raises(er.InputError, match=message):
        rerank(**tables, items=market.items, protect=PROTECT, partitions=2)
