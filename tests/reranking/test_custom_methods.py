"""A user's own method runs on every route, under the same rules, and its answers are checked."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

import evenrank as er

ITEMS = pl.DataFrame(
    {
        "item_id": range(8),
        "seller": list("aabbccdd"),
        "genre": ["x|y", "x", "y", None, "x", "y", "x", "y"],
    }
)


@dataclass(frozen=True)
class Stated(er.RerankingMethod):
    name = "stated"
    needs_protected = False
    answer: object

    def order(self, candidates, k):
        return self.answer(candidates) if callable(self.answer) else self.answer


def backwards(candidates):
    return np.arange(len(candidates.relevance))[::-1]


def test_positions_are_within_each_users_own_list_on_every_route():
    reranker = er.Reranker(ITEMS, method=Stated(backwards))
    ids = np.array([[0, 1, 2, 3], [4, 5, 6, 7]])
    scores = np.array([[4.0, 3, 2, 1], [1, 2, 3, 4]])
    table = pl.DataFrame(
        {"user_id": np.repeat([1, 2], 4), "item_id": ids.ravel(), "score": scores.ravel()}
    )
    assert reranker.rerank(table, k=2)["item_id"].to_list() == [3, 2, 4, 5]
    assert reranker.rerank_arrays([1, 2], ids, scores, k=2)[0].tolist() == [[3, 2], [4, 5]]
    assert reranker.rerank_one(2, ids[1], scores[1], k=2)[0].tolist() == [4, 5]


def test_pins_masks_and_caps_hold_under_it():
    reranker = er.Reranker(ITEMS, method=Stated(backwards), caps={"seller": 1})
    scores = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, -1e9]
    assert reranker.rerank_one(1, range(7), scores, pin=[2])[0].tolist() == [2, 5, 1, 6]


@pytest.mark.parametrize(("answer", "expected"), [([], [0, 1, 2]), ([3], [3, 0, 1])])
def test_what_it_leaves_out_follows_in_the_recommenders_order(answer, expected):
    reranker = er.Reranker(ITEMS, method=Stated(answer))
    assert reranker.rerank_one(1, range(4), [4, 3, 2, 1], k=3)[0].tolist() == expected


def test_it_is_told_of_the_candidates_and_the_user():
    told = []
    history = pl.DataFrame({"user_id": 1, "item_id": [1, 2]})
    method = Stated(lambda candidates: told.append(candidates) or [])
    reranker = er.Reranker(ITEMS, protect={"genre": "y"}, history=history, method=method)
    reranker.rerank_one(1, [3, 0, 99, 50], [1, 5, 2, 3], new_items={50: {"genre": "Y"}})
    (candidates,) = told
    assert candidates.relevance.tolist() == [1, 0.5, 0.25, 0]
    assert candidates.protected.tolist() == [True, True, False, False]
    assert dict(candidates.features) == {
        "seller": [["a"], [], [], ["b"]],
        "genre": [["x", "y"], ["y"], [], []],
    }
    assert candidates.tolerances == pytest.approx({"seller": np.log(2), "genre": np.log(2)})


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ([0, 4], "it gave 4"),
        ([-1], "it gave -1"),
        ([1, 1], "twice"),
        ([0.5, 0.1], "float64"),
        ([True, False], "bool"),
        ([[0, 1]], r"shape \(1, 2\)"),
        (None, "object"),
    ],
)
def test_an_answer_that_is_no_order_is_refused(answer, complaint):
    reranker = er.Reranker(ITEMS, method=Stated(answer))
    with pytest.raises(er.InputError, match=f"order of stated .* from 0 to 3.*{complaint}"):
        reranker.rerank_one(1, range(4), [4, 3, 2, 1])


def test_a_method_with_no_order_is_refused_at_once():
    class Unfinished(er.RerankingMethod):
        name = "unfinished"

    with pytest.raises(er.InputError, match="Unfinished needs a `name` and a method `order"):
        er.Reranker(ITEMS, protect={"genre": "y"}, method=Unfinished())
