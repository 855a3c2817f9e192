"""What one user can lose, against a plain statement of the rule."""

import json
from pathlib import Path

import numpy as np
import pytest
from reranking.cases import random_batch

import evenrank as er

SAVED = Path(__file__).parents[1] / "saved"
K = 5
WEIGHTS = {"slots": np.ones(K), "exposure": 1 / np.log2(np.arange(K) + 2)}


def losses(reranker, candidates, measure):
    """1 − Σ weight·relevance of each list as it is shown, over that of the recommender's."""
    shape = candidates["user_id"].n_unique(), -1
    users, ids, scores = (column.to_numpy().reshape(shape) for column in candidates)
    relevance = scores - scores.min(axis=1, keepdims=True)
    positions = reranker.rerank_arrays(users[:, 0], ids, scores)[1]
    shown = np.take_along_axis(relevance, positions, axis=1)
    best = -np.sort(-relevance)[:, :K]
    return 1 - shown @ WEIGHTS[measure] / (best @ WEIGHTS[measure])


@pytest.mark.parametrize("with_history", [False, True])
@pytest.mark.parametrize("measure", ["slots", "exposure"])
def test_the_bound_and_the_summary_weigh_the_list_as_it_is_shown(measure, with_history):
    catalogue, candidates = random_batch(4, 300)
    history = random_batch(5, 300)[1].drop("score") if with_history else None
    for bound in (None, 0.08):
        method = er.Targets(at_least={"b": {"yes": 0.28}}, measure=measure, max_user_loss=bound)
        reranker = er.Reranker(catalogue, history=history, method=method).fit(candidates, K)
        most = losses(reranker, candidates, measure).max()
        assert most <= 0.08 if bound else most > 0.08
        reported = reranker.rerank_with_summary(candidates).summary["user_loss"]["most"]
        assert reported == np.ceil(1_000 * most) / 1_000


def test_a_policy_of_format_2_keeps_its_own_rule_until_it_is_fitted_again(tmp_path):
    """The file has a floor on exposure and a bound of 8%, which 0.2.0 fitted to these lists."""
    candidates = random_batch(4, 40)[1]
    reranker = er.Reranker.load(SAVED / "version-2-bounded.evenrank")
    reranker.save(tmp_path / "policy")
    expected = json.loads((SAVED / "version-2-bounded.json").read_text())
    for each in (reranker, er.Reranker.load(tmp_path / "policy")):
        assert each.rerank(candidates)["item_id"].to_list() == expected
    assert losses(reranker, candidates, "exposure").max() > 0.08
    assert losses(reranker.fit(candidates, K), candidates, "exposure").max() <= 0.08
