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
