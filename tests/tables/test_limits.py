"""Input at a limit is taken, and input that contradicts itself is not."""

import numpy as np
import polars as pl
import pytest

import evenrank as er

ITEMS = pl.DataFrame({"item_id": [1, 2], "seller": ["a", "b"]})


def test_a_list_may_have_100_000_candidates_and_no_more():
    reranker = er.Reranker(ITEMS, protect={"seller": "a"})
    ids = np.arange(100_001)
    assert len(reranker.rerank_one(0, ids[1:], ids[1:])[0]) == 10
    with pytest.raises(er.InputError, match="100,001 is over the limit of 100,000"):
        reranker.rerank_one(0, ids, ids)


@pytest.mark.parametrize(("again", "status"), [("25%", 0), ("0.3", 2)])
def test_a_floor_may_be_stated_twice_only_alike(cli, write, again, status):
    ran = cli(
        *("rerank", write("candidates.csv", "user_id,item_id,score\n1,1,0.5\n1,2,0.4\n")),
        *("--items", write("items.csv", ITEMS.write_csv())),
        *("--floors", write("floors.csv", f"seller,share\na,0.25\na,{again}\n")),
    )
    assert ran.status == status, ran.err
    assert ("two different shares" in ran.err) == bool(status)
