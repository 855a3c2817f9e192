"""What a fit leaves out of its passes changes none of their sums."""

import numpy as np
import polars as pl
import pytest
from reranking.cases import fitted_lists, memberships, random_batch

import evenrank as er
from evenrank.reranking.fitting.problem import Problem
from evenrank.reranking.fitting.shortlists import Shortlists


def with_pins_masks_and_short_lists(candidates):
    place, user = pl.int_range(pl.len()).over("user_id"), pl.col("user_id")
    score = (
        pl.when((user % 5 == 0) & (place == 0))
        .then(1e9)
        .when((user % 7 == 0) & (place > 17))
        .then(-1e9)
        .otherwise("score")
    )
    return candidates.with_columns(score=score).filter((user % 11 > 0) | (place < user % 8))


@pytest.mark.parametrize("measure", ["slots", "exposure"])
@pytest.mark.parametrize("caps", [None, {"seller": 1}])
@pytest.mark.parametrize("each", [{}, {"seller": 0.9}])
def test_every_pass_equals_one_over_all_the_lists(monkeypatch, measure, caps, each):
    sizes, at, narrowed_at = [], Problem.at, Shortlists.at

    def checked(self, prices, temperature):
        trial, whole = narrowed_at(self, prices, temperature), at(self._whole, prices, temperature)
        for ours, theirs in zip(trial, whole, strict=True):
            # Sums in another order differ by rounding alone; a slot counts for 0.38 or more.
            np.testing.assert_allclose(ours, theirs, atol=1e-6)
        sizes.append(sum(len(shard.places) for shard in self._nested[-1].problem.shards))
        return trial

    monkeypatch.setattr(Shortlists, "at", checked)
    catalogue, candidates = random_batch(7, 700)
    method = er.Targets(share=0.45, at_most={"c": {"yes": 0.2}}, each=each, measure=measure)
    fitted_lists(catalogue, with_pins_masks_and_short_lists(candidates), method, caps=caps)
    assert min(sizes) < sizes[0] / 2


def test_the_fitted_share_is_that_of_the_lists_though_most_candidates_are_left_out():
    catalogue, candidates = random_batch(8, 500, width=100)
    history = random_batch(9, 500)[1].drop("score")
    arguments = {"protect": {"a": "yes", "b": "yes"}, "history": history}
    reranker = er.Reranker(catalogue, method=er.Targets(share=0.9), **arguments)
    lists = reranker.fit(candidates, 3).rerank(candidates)
    assert reranker.prices["after"].item() == memberships(lists, catalogue)[:, 0].mean() >= 0.9
