"""What every re-ranker promises, and each against its formula."""

from collections import Counter
from itertools import product

import formulas
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pyversity import diversify
from reranking.cases import FEATURE_OF, IS_PROTECTED, Case, seeds, weights
from scipy.stats import binom

import evenrank as er

MMR_FAMILY = [er.MMR, er.MMRTolerance, er.MMRFairness, er.OFAiR]
METHODS = [
    *(kind(relevance_weight=0.6) for kind in (er.Boost, *MMR_FAMILY, er.XQuAD, er.FAR, er.PFAR)),
    er.OFAiR(relevance_weight=0.5, similarity="max"),
    er.FairTopK(proportion=0.7),
    er.Targets(share=0.45),
]
every_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)


@given(seeds, weights, st.sampled_from(MMR_FAMILY), st.booleans(), st.booleans(), st.booleans())
def test_the_mmr_family_follows_equations_2_and_6(seed, weight, kind, classic, ties, capped):
    case = Case.random(seed, ties=ties)
    method = kind(relevance_weight=weight, similarity="max" if classic else "sum")
    found = case.positions(case.reranker(method, caps={"seller": 2} if capped else None))
    for user, ids in enumerate(case.ids):
        similar = formulas.wcos(case.one_hot[ids], case.z(kind, user))
        sellers = case.one_hot[ids][:, FEATURE_OF == "seller"]
        buckets = np.column_stack([sellers, ~sellers.any(axis=1)])
        expected = formulas.greedy(
            case.scores[user],
            8,
            weight,
            lambda chosen, v, s=similar: (
                -(s[v, chosen].max(initial=0) if classic else s[v, chosen].sum())
            ),
            lambda chosen, v, b=buckets: not capped or b[[*chosen, v]].sum(axis=0).max() <= 2,
        )
        assert found[user][found[user] >= 0].tolist() == expected


@given(seeds, st.sampled_from([0.3, 0.5, 0.8, 0.95]), st.sampled_from(MMR_FAMILY))
def test_pyversity_picks_the_same_lists(seed, weight, kind):
    case = Case.random(seed)
    found = case.positions(case.reranker(kind(relevance_weight=weight)))
    for user, ids in enumerate(case.ids):
        vectors = case.one_hot[ids] * np.sqrt(case.z(kind, user))
        relevance = formulas.scaled(case.scores[user])
        theirs = diversify(vectors, relevance, 8, strategy="msd", diversity=1 - weight)
        assert found[user].tolist() == theirs.indices.tolist()


@given(
    seeds, weights, st.sampled_from(["xquad", "far", "pfar"]), st.sampled_from([None, "country"])
)
def test_xquad_far_and_pfar_reward_what_the_list_lacks(seed, weight, name, feature):
    case = Case.random(seed, ties=seed % 2)
    protected = case.one_hot[:, IS_PROTECTED].any(axis=1)
    aspects = case.one_hot[:, feature == FEATURE_OF] if feature else np.c_[protected, ~protected]
    method = (er.PFAR if name == "pfar" else er.FAR)(relevance_weight=weight, feature=feature)
    if name == "xquad":
        method, aspects = er.XQuAD(relevance_weight=weight), case.one_hot
    found = case.positions(case.reranker(method))
    for user, ids in enumerate(case.ids):
        personal = name == "pfar" and len(case.had[user])
        tau = formulas.entropy(aspects[case.had[user]].sum(axis=0)) if personal else 1
        own = aspects[ids] > 0

        def bonus(chosen, v, own=own, tau=tau):
            return tau * (own[v] & ~own[chosen].any(axis=0)).any()

        assert found[user].tolist() == formulas.greedy(case.scores[user], 8, weight, bonus)


def test_tolerances_are_the_entropy_of_each_feature():
    case = Case.random(1)
    for row in case.reranker(er.OFAiR()).tolerances.to_dicts():
        user = row.pop("user_id")
        assert row == pytest.approx(case.entropies(user))


def test_fair_topk_quotas_are_the_papers_and_the_adjustment_holds_the_rate():
    # Table 2 of Zehlike and others (2017), at a significance of 0.1.
    plain = er.FairTopK(proportion=0.5, adjust=False).quotas(12)
    assert plain.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 3, 4]
    lists = np.array(list(product([0, 1], repeat=12))).cumsum(axis=1)
    for proportion in (0.3, 0.5, 0.8):
        chances = proportion ** lists[:, -1] * (1 - proportion) ** (12 - lists[:, -1])
        tables = [
            binom.ppf(level, np.arange(1, 13), proportion) for level in np.linspace(1e-4, 0.1, 999)
        ]
        rare = [table for table in tables if chances[(lists < table).any(axis=1)].sum() <= 0.1]
        assert er.FairTopK(proportion=proportion).quotas(12).tolist() == rare[-1].tolist()


@given(seeds)
def test_fair_topk_takes_the_best_that_its_quota_allows(seed):
    case, method = Case.random(seed), er.FairTopK(proportion=0.8)
    quotas, found = method.quotas(8), case.positions(case.reranker(method))
    for user, ids in enumerate(case.ids):
        protected = case.one_hot[ids][:, IS_PROTECTED].any(axis=1)

        def allowed(chosen, v, protected=protected):
            have = protected[chosen].sum()
            return protected[v] or have >= quotas[len(chosen)] or have == protected.sum()

        assert found[user].tolist() == formulas.greedy(
            case.scores[user], 8, 1, lambda *_: 0, allowed
        )


def test_fair_topk_says_when_it_does_nothing_or_runs_out():
    case = Case.random(0)
    with pytest.warns(UserWarning, match="demands nothing"):
        case.reranker(er.FairTopK(proportion=0.1)).rerank(case.frame())
    with pytest.warns(UserWarning, match="ran out of protected candidates in 6 lists"):
        case.reranker(er.FairTopK(proportion=0.99)).rerank(case.frame(), k=20)


@every_method
@pytest.mark.filterwarnings("ignore:fair-topk")
@given(seed=seeds)
def test_the_three_calls_agree_on_ragged_lists(method, seed):
    case = Case.random(seed, width=30, ties=seed % 2)
    case.ids[2, 3:], case.ids[3, 5] = -1, case.ids[3, 6]
    if method.learns:
        method = er.Targets(share=0.2)
    reranker = case.reranker(method).fit(case.frame(), k=5)
    ids, positions = reranker.rerank_arrays(range(6), case.ids, case.scores, k=5)
    lists = reranker.rerank(case.frame(), k=5)
    assert lists["item_id"].to_list() == ids[positions >= 0].tolist()
    for user in range(6):
        one, at = reranker.rerank_one(
            str(user), list(map(str, case.ids[user])), case.scores[user], 5
        )
        assert at.tolist() == positions[user][positions[user] >= 0].tolist()
        as_lists = str(user), list(map(str, case.ids[user])), case.scores[user].tolist()
        assert reranker.rerank_one(*as_lists, 5, exclude=[])[1].tolist() == at.tolist()
        assert list(map(int, one)) == case.ids[user][at].tolist()
        assert len(set(one)) == len(one) == (3 if user == 2 else 5)


@every_method
def test_rescaling_row_order_and_threads_change_no_list(method, market, monkeypatch):
    def lists(candidates):
        arguments = {
            "protect": {"seller_size": "small", "country": "DE"},
            "history": market.ratings,
        }
        reranker = er.Reranker(market.items, method=method, **arguments).fit(candidates)
        return reranker.rerank(candidates).drop("original_score").sort("user_id", "rank")

    candidates = market.candidates.cast({"score": pl.Float64})
    expected = lists(candidates)
    monkeypatch.setenv("EVENRANK_THREADS", "3")
    monkeypatch.setattr("evenrank.tables.candidates.chunks.ROWS_PER_SHARD", 1_000)
    rescaled = candidates.with_columns(100 * pl.col("score") + 7)
    assert_frame_equal(lists(rescaled.sample(fraction=1, shuffle=True, seed=0)), expected)


@every_method
@pytest.mark.filterwarnings("ignore:fair-topk")
def test_overlapping_caps_hold(method, market):
    method = er.Targets(share=0.25) if method.learns else method
    caps = {"seller": 1, "category": 3}
    reranker = er.Reranker(market.items, protect={"seller_size": "small"}, caps=caps, method=method)
    lists = reranker.fit(market.candidates).rerank(market.candidates).join(market.items, "item_id")
    # Short lists would keep any cap. These caps leave nearly every user ten items to show.
    assert len(lists) > 9.5 * market.n_users
    for feature, most in caps.items():
        counts = Counter(
            (user, value)
            for user, cell in lists.select("user_id", feature).rows()
            for value in cell.split("|")
        )
        assert max(counts.values()) == most


@every_method
def test_empty_and_unknown_requests(method):
    case = Case.random(0)
    reranker = case.reranker(method).fit(case.frame(), k=4)
    assert reranker.rerank_one(0, [], [], k=4)[0].tolist() == []
    assert reranker.rerank_one("new", ["x", "y", "x"], [1, 3, 2], k=4)[1].tolist() == [1, 2]
    ids, positions = reranker.rerank_arrays([], np.empty((0, 5), int), np.empty((0, 5)), k=4)
    assert ids.shape == positions.shape == (0, 4)
    assert reranker.rerank_arrays([0], [[-1, -1]], [[0, 0]], k=4)[0].tolist() == [[-1] * 4]


@pytest.mark.parametrize("method", [er.OFAiR(relevance_weight=0.5), er.PFAR(relevance_weight=0.3)])
def test_a_history_in_the_request_acts_as_a_stored_one(method):
    case = Case.random(5)
    reranker = case.reranker(method)
    for user, had in enumerate(case.had):
        request = case.ids[user], case.scores[user]
        expected = reranker.rerank_one(user, *request)[0]
        assert (reranker.rerank_one("new", *request, history=[*had, *had])[0] == expected).all()


def test_a_streamed_file_gives_the_same_lists(market, tmp_path, monkeypatch):
    reranker = er.Reranker(market.items, protect={"country": "DE"}, method=er.Targets(share=0.25))
    expected = reranker.fit(market.candidates).rerank(market.candidates)
    monkeypatch.setattr("evenrank.tables.candidates.chunks.STREAM_ABOVE_ROWS", 1_000)
    monkeypatch.setattr("evenrank.tables.candidates.chunks._ROWS_PER_READ", 5_000)
    path = tmp_path / "candidates.parquet"
    for order, read_as in [("user_id", "Parquet, streamed"), ("item_id", "Parquet")]:
        market.candidates.sort(order, maintain_order=True).write_parquet(path, row_group_size=999)
        lists, summary = reranker.fit(path).rerank_with_summary(path)
        assert summary["inputs"]["candidates"]["read_as"] == read_as
        assert_frame_equal(lists.sort("user_id", "rank"), expected)


def test_the_rarity_rule_protects_what_few_have_had(market):
    reranker = er.Reranker(market.items, history=market.ratings, protect_rare={"country": 0.08})
    shares = market.ratings.join(market.items, "item_id")["country"].value_counts(normalize=True)
    rare = shares.filter(pl.col("proportion") < 0.08)["country"].sort().to_list()
    assert rare
    assert reranker.protect == {"country": rare}


def test_nearly_unique_columns_are_left_out_unless_named(market):
    items = market.items.with_columns(title=pl.format("Item {}", "item_id"))
    summary = er.Reranker(items, method=er.MMR()).rerank_with_summary(market.candidates).summary
    assert summary["columns_left_out"] == ["title"]
    named = er.Reranker(items, method=er.MMR(), features="title")
    assert named.rerank_with_summary(market.candidates).summary["features"] == ["title"]
