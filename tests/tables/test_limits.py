"""Input at a limit is taken, and input that contradicts itself is not."""

import numpy as np
import polars as pl
import pytest

import evenrank as er
from evenrank.tables.files import delimited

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


def test_a_new_item_may_have_1_000_values_and_no_more():
    reranker = er.Reranker(ITEMS, protect={"seller": "a"})
    sellers = [f"s{number}" for number in range(1_001)]
    assert reranker.rerank_one(0, [9], [1], new_items={9: {"seller": sellers[1:]}})[0] == [9]
    with pytest.raises(er.InputError, match="1,001 is over the limit of 1,000"):
        reranker.rerank_one(0, [9], [1], new_items={9: {"seller": sellers}})


def test_a_closed_quoted_cell_over_the_limit_is_told_the_limit(write, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(delimited, "_LONGEST_ROW", 1 << 20)

    def ratings(lines):
        review = "some words here\n" * lines
        return write("ratings.csv", f'user_id,item_id,rating,text\n1,a,4,\n2,a,5,"{review}"\n')

    assert er.rank(ratings(60_000)).summary["ratings"] == 2
    with pytest.raises(er.InputError, match=r"row 3: .* the limit of 1 MB.* Parquet"):
        er.rank(ratings(80_000))
