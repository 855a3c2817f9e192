"""A page's own weights hold in the fit, the summary, a saved policy and live prices."""

import numpy as np
import polars as pl
import pytest
from bounds import OVERSHOOT
from polars.testing import assert_frame_equal
from reranking.cases import fitted_lists, memberships, random_batch

import evenrank as er

WEIGHTS = [40, 40, 10, 2]  # The fifth slot weighs as the fourth.
PROTECT = {"a": "yes", "b": "yes"}


def weighted_share(lists, catalogue):
    weights = np.array([40, 40, 10, 2, 2])[lists["rank"].to_numpy() - 1]
    return weights @ memberships(lists, catalogue)[:, 0] / weights.sum()


def test_a_floor_is_met_by_the_stated_weights(tmp_path):
    catalogue, candidates = random_batch(1, 600)
    method = er.Targets(share=0.55, measure=WEIGHTS)
    reranker = er.Reranker(catalogue, protect=PROTECT, method=method).fit(candidates, 5)
    lists, summary = reranker.rerank_with_summary(candidates)
    assert 0.55 <= weighted_share(lists, catalogue) < 0.55 * (1 + OVERSHOOT)
    assert summary["exposure"]["after"] == pytest.approx(weighted_share(lists, catalogue))
    reranker.save(tmp_path / "policy.evenrank")
    loaded = er.Reranker.load(tmp_path / "policy.evenrank")
    assert loaded.method == method
    assert_frame_equal(loaded.rerank(candidates), lists)


def test_live_prices_follow_the_stated_weights():
    catalogue, candidates = random_batch(2, 3_000)
    method = er.Targets(share=0.55, measure=WEIGHTS)
    live = er.Reranker(catalogue, protect=PROTECT, method=method).live()
    log = candidates.with_columns(timestamp=pl.col("user_id"))
    lists = live.replay(log, 5).lists
    # A pacer may owe 31 lists' worth, and a little more: 1% of this log.
    assert weighted_share(lists, catalogue) == pytest.approx(0.55, abs=0.015)


@pytest.mark.parametrize(
    ("name", "weights"), [("slots", [3, 3]), ("exposure", 4 / np.log2(np.arange(2, 7)))]
)
def test_weights_that_spell_out_a_named_measure_give_its_lists(name, weights):
    catalogue, candidates = random_batch(3, 200)
    named, spelt = (
        fitted_lists(catalogue, candidates, er.Targets(share=0.5, measure=measure))
        for measure in (name, weights)
    )
    assert_frame_equal(named, spelt)


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        ([], "number of weights"),
        ([1, 0], "slot 2 in measure must be a number above 0"),
        ([1, "a"], "slot 2"),
        ([1, 0.5, 0.6], "Slot 3 weighs 0.6"),
        ([1, 1e-9], "last slot"),
        ("views", "one of slots, exposure"),
    ],
)
def test_weights_are_checked(measure, message):
    with pytest.raises(er.InputError, match=message):
        er.Targets(share=0.2, measure=measure)
