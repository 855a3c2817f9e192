"""The quick route for one request, whose kernel checks no types, against the route for any."""

import pickle

import numpy as np
import polars as pl
import pytest

import evenrank as er

ITEMS = pl.DataFrame({"item_id": range(60), "size": ["small", "large", "large"] * 20})
IDS, SCORES = np.arange(60)[::-1], np.random.default_rng(0).permutation(60)


@pytest.fixture(scope="module")
def reranker():
    return er.Reranker(ITEMS, protect={"size": "small"})


@pytest.mark.parametrize("id_type", ["i8", ">i8", "u2", "f8", "U2", "O"])
@pytest.mark.parametrize("score_type", ["f8", ">f8", "f4", "i1"])
def test_arrays_of_any_type_and_stride_give_one_list(reranker, id_type, score_type):
    ids, scores = IDS.astype(id_type).repeat(2)[::2], SCORES.astype(score_type).repeat(2)[::2]
    expected = reranker.rerank_one(1, IDS, SCORES, exclude=[])[1]
    assert reranker.rerank_one(1, ids, scores)[1].tolist() == expected.tolist()


def test_masked_scores_are_left_out_among_text_ids_too(reranker):
    scores = np.ma.array([3.0, 2.0, 1.0], mask=[True, False, False])
    assert reranker.rerank_one("u", ["a", "b", "c"], scores)[0].tolist() == ["b", "c"]


def test_a_bad_score_among_an_iterators_ids_is_named(reranker):
    with pytest.raises(er.InputError, match=r"scores\[1\]"):
        reranker.rerank_one(1, iter([1, 2]), [1, np.nan])


def test_a_reranker_that_has_served_can_be_pickled(reranker):
    ids = reranker.rerank_one(1, IDS, SCORES)[0]
    assert (pickle.loads(pickle.dumps(reranker)).rerank_one(1, IDS, SCORES)[0] == ids).all()


@pytest.mark.parametrize(
    ("price", "tags"), [(1, "a, b"), (np.nan, "n/a"), ("n/a", np.nan), (None, None), (9.0, "b")]
)
@pytest.mark.parametrize("protect", [{"price": ">=5"}, {"tags": "b"}, {"tags": "nan"}])
def test_a_new_item_is_read_as_the_items_table_was(protect, price, tags):
    rows = {"item_id": [1, 2, 3], "price": ["1", "9", "1"], "tags": ["a", "b", "nan"]}
    reading = {"bins": {"price": [5]}, "split": {"tags": ","}, "missing": ["n/a"]}
    made = er.Reranker(pl.DataFrame(rows), protect=protect, features=["price", "tags"], **reading)
    cells = 4, *(None if each is None or each is np.nan else str(each) for each in (price, tags))
    grown = pl.DataFrame({name: [*rows[name], at] for name, at in zip(rows, cells, strict=True)})
    request = None, [1, 4, 99], [1, 0.99, 0], 1
    found = made.rerank_one(*request, new_items={4: {"price": price, "tags": tags}})[0]
    assert found == made.with_items(grown).rerank_one(*request)[0]


@pytest.mark.filterwarnings("ignore:This batch misses")
def test_the_guests_id_is_nobodys_as_in_a_batch(market):
    method, protect = er.Targets(share=0.5), {"seller_size": "small"}
    made = er.Reranker(market.items, protect=protect, method=method, guest="guest")
    made.fit(market.candidates)
    pages = market.candidates.with_columns(request_id="user_id", user_id=pl.lit("guest"))
    expected = made.rerank(pages).sort("request_id", "rank")["item_id"].to_list()
    requests = pages.group_by("request_id").agg("item_id", "score").sort("request_id").rows()
    for options in ({}, {"exclude": []}):
        lists = [made.rerank_one("guest", *each[1:], **options)[0] for each in requests]
        assert np.concatenate(lists).tolist() == expected
    ids, scores = ([each[part][:30] for each in requests] for part in (1, 2))
    singly = [made.rerank_one(None, *each)[0] for each in zip(ids, scores, strict=True)]
    assert np.array_equal(made.rerank_arrays(["guest"] * len(ids), ids, scores)[0], singly)


@pytest.mark.parametrize("method", [er.OFAiR(relevance_weight=0.6), er.Targets(share=0.5)], ids=str)
def test_one_request_is_explained_as_its_batch_is(market, method):
    protect = {"seller_size": ["small"]}
    reranker = er.Reranker(market.items, protect=protect, method=method, caps={"seller": 2})
    lists = reranker.fit(market.candidates).rerank(market.candidates, explain=True)
    assert lists["reason"].count() > 0
    for (user,), own in market.candidates.head(1_200).group_by("user_id"):
        one = reranker.rerank_one(user, own["item_id"], own["score"], explain=True)
        expected = lists.filter(user_id=user).select("item_id", "original_rank", "reason")
        assert [*zip(one.item_ids, one.original_ranks, one.reasons, strict=True)] == expected.rows()
