"""`keep_top`, `min_relevance`, `available` and `unseen` hold under every method, on every route."""

import asyncio
import json
import warnings

import numpy as np
import polars as pl
import pytest
from guards import USERS, GuardedJob, K, by_user
from hypothesis import given, settings
from hypothesis import strategies as st

import evenrank as er

pytestmark = pytest.mark.filterwarnings("ignore:fair-topk|This (batch|log)")


class Backwards(er.RerankingMethod):
    name = "backwards"

    def order(self, candidates, k):
        return np.arange(len(candidates.relevance))[::-1]


METHODS = [
    er.Boost(relevance_weight=0.2),
    er.OFAiR(relevance_weight=0.2),
    er.MMR(relevance_weight=0.2, similarity="max"),
    er.XQuAD(relevance_weight=0.2),
    er.PFAR(relevance_weight=0.2),
    er.FairTopK(proportion=0.9),
    er.Targets(floors={"size": {"small": 0.9}}),
    er.Targets(floors={"size": {"small": 0.9}}, each={"seller": 1}, measure="exposure"),
    Backwards(),
]
ITEMS = pl.DataFrame(
    {
        "item_id": range(1, 7),
        "seller": list("aaabbc"),
        "in_stock": ["yes", "no", "yes", "yes", "", "yes"],
    }
)
REQUEST = "ann", [1, 2, 3, 4, 5, 6, 7], [7, 6, 5, 4, 3, 2, 1]


def one_by_one(job, rerank_one, with_history=False):
    lists = []
    for user in range(USERS):
        history = {"history": job.had(user)} if with_history else {}
        lists.append(rerank_one(user, job.ids[user], job.scores[user], **history)[0].tolist())
    return lists


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
@settings(max_examples=12)
@given(seed=st.integers(0, 10**6))
def test_each_guard_holds_on_every_route(method, seed, tmp_path_factory):
    job = GuardedJob.random(seed)
    reranker = er.Reranker(job.items, method=method, **job.settings()).fit(job.table(), K)
    lists = by_user(reranker.rerank(job.table()))
    job.check(lists)
    rows = reranker.rerank_arrays(range(USERS), job.ids, job.scores)[0].tolist()
    assert [[item for item in row if item >= 0] for row in rows] == lists
    assert one_by_one(job, reranker.rerank_one) == lists
    if method.learns:
        job.check(one_by_one(job, reranker.live().rerank_one))
        job.check(by_user(reranker.live().replay(job.table()).lists))
    if not isinstance(method, Backwards):
        reranker.save(path := tmp_path_factory.mktemp("guards") / "policy")
        history = job.history if job.guards["unseen"] else None
        assert by_user(er.Reranker.load(path, history=history).rerank(job.table())) == lists
        job.check(one_by_one(job, er.Reranker.load(path).rerank_one, with_history=True))


@pytest.mark.parametrize("seed", range(4))
def test_each_guard_holds_in_the_service(seed, tmp_path):
    pytest.importorskip("fastapi")
    from evenrank.serve.access import RefusedError
    from evenrank.serve.messages import RerankRequest
    from evenrank.serve.service import Service
    from evenrank.serve.settings import ServiceSettings

    job = GuardedJob.random(seed, unseen=True, available="in_stock")
    reranker = er.Reranker(job.items, method=METHODS[-2], **job.settings()).fit(job.table(), K)
    reranker.save(tmp_path / "policy.evenrank")
    service = Service(ServiceSettings(path=tmp_path / "policy.evenrank", say=print))

    def ask(user, **more):
        ids, scores = job.ids[user].tolist(), job.scores[user].tolist()
        body = RerankRequest(user_id=user, item_ids=ids, scores=scores, **more)
        return asyncio.run(service.answer(None, body))["item_ids"]

    job.check([ask(user, history=job.had(user)) for user in range(USERS)])
    counts = service.counts()
    assert counts["policy", "", "candidates"] == job.ids.size
    assert counts["policy", "", "unknown_items"] == (job.ids >= len(job.items)).sum()
    with pytest.raises(RefusedError, match="history"):
        ask(1)


@pytest.mark.parametrize("seed", range(8))
def test_a_strict_floor_is_met_within_the_guards(seed):
    """The floor is what some lists within the guards give, which leaves the fit no slack."""
    job = GuardedJob.random(seed, keep_top=3)
    boosted = er.Reranker(job.items, method=er.Boost(relevance_weight=0.6), **job.settings())
    share = boosted.rerank_with_summary(job.table(), K).summary["share"]["after"]
    reranker = er.Reranker(job.items, method=er.Targets(share=share), **job.settings())
    lists, summary = reranker.fit(job.table(), K).rerank_with_summary(job.table())
    job.check(by_user(lists))
    assert summary["share"]["after"] >= share


def test_a_floor_that_a_guard_rules_out_names_the_guard():
    job = GuardedJob.random(0, keep_top=K, min_relevance=0)
    reranker = er.Reranker(job.items, method=er.Targets(share=0.6), **job.settings())
    with pytest.raises(er.InputError, match=r"cannot be met.* Or relax keep_top\.$"):
        reranker.fit(job.table(), K)


@pytest.mark.parametrize(("keep_top", "moves"), [(K, False), (1, True)])
def test_a_function_in_a_sweep_obeys_the_guards(keep_top, moves):
    job = GuardedJob.random(0, keep_top=keep_top, min_relevance=0)._replace(cap=None)
    custom = {"backwards": lambda user, ids, relevance, k, weight: ids[::-1][:k]}
    sweep = {"methods": [], "custom": custom, "k": K, "step": 0.5, **job.settings()}
    test = job.table().filter(pl.col("score") > 6).drop("score")
    curve = er.tradeoff(job.table(), job.items, test=test, **sweep).curve
    assert (curve["loss"] > 0).any() == moves


def test_removal_comes_before_pins_and_pins_before_the_kept_and_the_caps():
    guarded = er.Reranker(ITEMS, caps={"seller": 1}, keep_top=2, available="in_stock")
    assert guarded.rerank_one(*REQUEST)[0].tolist() == [1, 3, 4, 6]
    assert guarded.rerank_one(*REQUEST, pin=[2, 6, 7])[0].tolist() == [6, 1, 3, 4]
    # A pin that is removed makes no room under its cap.
    capped = er.Reranker(ITEMS, caps={"seller": 1}, available="in_stock")
    assert capped.rerank_one(*REQUEST, pin=[2, 3])[0].tolist() == [3, 4, 6]


def test_variety_counts_what_is_kept():
    method = er.MMR(relevance_weight=0.5)
    reranker = er.Reranker(ITEMS, features="seller", method=method, keep_top=1)
    assert reranker.rerank_one(*REQUEST, k=2)[0].tolist() == [1, 4]


@pytest.mark.parametrize(
    ("new_items", "shown"),
    [
        ({7: {"seller": "d"}}, [1, 3, 4, 6, 7]),
        ({7: {"IN_STOCK": False}, 1: {"in_stock": 0}}, [3, 4, 6]),
        ({2: {"seller": "d"}, 5: {"in_stock": "Yes"}}, [1, 3, 4, 5, 6]),
    ],
)
def test_new_items_are_available_unless_something_says_not(new_items, shown):
    reranker = er.Reranker(ITEMS, caps={"seller": 9}, available="in_stock")
    assert reranker.rerank_one(*REQUEST, new_items=new_items)[0].tolist() == shown


def test_a_refresh_takes_items_out_and_brings_them_back():
    reranker = er.Reranker(ITEMS, caps={"seller": 9}, available="in_stock")
    newer = ITEMS.with_columns(in_stock=pl.Series([3, 1, 0, 2, 5, 1])).filter(pl.col("item_id") < 6)
    assert reranker.with_items(newer).rerank_one(*REQUEST)[0].tolist() == [1, 2, 4, 5]


def test_what_is_unavailable_has_no_fair_share_and_its_column_is_no_feature():
    candidates = pl.DataFrame({"user_id": 1, "item_id": REQUEST[1], "score": REQUEST[2]})
    method = er.Targets(each={"seller": 1})
    reranker = er.Reranker(ITEMS, method=method, available="in_stock").fit(candidates, 4)
    assert reranker.prices["floor"].to_list() == [0.5, 0.25, 0.25]
    summary = reranker.rerank_with_summary(candidates).summary
    assert summary["features"] == ["seller"]
    assert summary["counts"]["unavailable_candidates_left_out"] == 3
    assert summary["counts"]["padding_or_repeats_dropped"] == 0


def test_ids_of_another_kind_are_refused_and_not_just_removed():
    job = GuardedJob.random(0, available="in_stock")
    candidates = job.table().with_columns(item_id=pl.format("sku-{}", "item_id"))
    with pytest.raises(er.InputError, match=r"sku-.*items table|items table.*sku-"):
        er.Reranker(job.items, **job.settings()).rerank(candidates)


@pytest.mark.parametrize(
    ("guards", "items", "complaint"),
    [
        ({"keep_top": -1}, ITEMS, "keep_top must be a whole number"),
        ({"min_relevance": 2}, ITEMS, "min_relevance must be a number from 0 to 1"),
        ({"unseen": "no"}, ITEMS, "unseen must be True or False"),
        ({"available": True}, ITEMS, "names a column"),
        ({"available": "in_stok"}, ITEMS, "in_stock"),
        ({"available": "seller"}, ITEMS, "'a' is neither true, false nor a number"),
        ({"available": "in_stock"}, ITEMS.with_columns(in_stock=False), "no item has in_stock"),
        ({"available": "in_stock"}, ITEMS.with_columns(item_id=1), "both true and false"),
    ],
)
def test_a_guard_that_cannot_hold_is_refused(guards, items, complaint):
    with pytest.raises(er.InputError, match=complaint):
        er.Reranker(items, caps={"seller": 1}, **guards)


def test_a_saved_policy_refuses_a_known_user_without_their_history(tmp_path):
    job = GuardedJob.random(0, unseen=True)
    er.Reranker(job.items, **job.settings()).save(tmp_path / "policy")
    loaded = er.Reranker.load(tmp_path / "policy")
    for call in (lambda: loaded.rerank(job.table()), lambda: loaded.rerank_one(1, [1], [1.0])):
        with pytest.raises(er.InputError, match="Give history"):
            call()
    assert len(loaded.rerank_one("new", job.ids[0], job.scores[0], K)[0]) == K
    strangers = job.history.with_columns(pl.col("user_id") + 100)
    with pytest.raises(er.InputError, match="none of the policy's users"):
        er.Reranker.load(tmp_path / "policy", history=strangers)


def test_a_history_that_would_go_unused_is_refused_and_a_missing_one_noted(tmp_path):
    job = GuardedJob.random(0, unseen=False)
    er.Reranker(job.items, **job.settings()).save(tmp_path / "policy")
    with pytest.raises(er.InputError, match="built with unseen"):
        er.Reranker.load(tmp_path / "policy", history=job.history)
    with pytest.warns(UserWarning, match="no history"):
        er.Reranker(job.items, caps={"seller": 2}, unseen=True).rerank(job.table())


@pytest.mark.parametrize("low", [0.0, -1.0])
def test_lifted_zeros_are_counted_until_a_guard_holds_them(low):
    items = pl.DataFrame({"item_id": range(6), "size": ["big"] * 4 + ["small"] * 2})
    scores = np.array(
        [[3, 2.5, 2, 1.5, low, low], [3, 2.5, 2, 1.5, 1, 0.5], [0, -0.2, -0.4, -0.6, -1, -1]]
    )
    ids = np.tile(np.arange(6), (3, 1))
    arguments = {"protect": {"size": "small"}, "method": er.Boost(relevance_weight=0.1)}
    with pytest.warns(UserWarning, match="0 or -1: 2. .*min_relevance.*unseen"):
        er.Reranker(items, **arguments).rerank_arrays([1, 2, 3], ids, scores, 3)
    with warnings.catch_warnings(action="error"):
        guarded = er.Reranker(items, min_relevance=0.01, **arguments)
        assert guarded.rerank_arrays([1, 2, 3], ids, scores, 3)[0][0].tolist() == [0, 1, 2]


def test_the_command_takes_the_guards_and_a_loaded_policy_its_history(cli, tmp_path, monkeypatch):
    job = GuardedJob.random(3, keep_top=2, min_relevance=0.2, available="in_stock", unseen=True)
    monkeypatch.chdir(tmp_path)
    for name, table in {"items": job.items, "had": job.history, "c": job.table()}.items():
        table.write_csv(f"{name}.csv")
    ran = cli(
        *("rerank", "c.csv", "--items", "items.csv", "--history", "had.csv", "-k", K, "--json"),
        *("--protect", "size=small", "--relevance-weight", 0.2, "--keep-top", 2),
        *("--min-relevance", 0.2, "--available", "in_stock", "--unseen"),
        *("--save", "p.evenrank", "-o", "lists.csv"),
    )
    assert json.loads(ran.out)["guards"] == job.guards
    job._replace(cap=None).check(by_user(pl.read_csv("lists.csv")))
    again = "rerank", "c.csv", "--load", "p.evenrank", "-o", "again.csv"
    assert "--history" in cli(*again).err
    assert "its own settings" in cli(*again, "--keep-top", 1).err
    assert cli(*again, "--history", "had.csv").status == 0
    assert pl.read_csv("again.csv").equals(pl.read_csv("lists.csv"))
