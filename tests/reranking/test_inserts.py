"""Items that were no candidates fill floors, obey every rule, and suit their users."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inserts import USERS, InsertJob, K, by_user

import evenrank as er
from evenrank.reranking.inserts import factors
from evenrank.reranking.inserts.factors import HistorySample, ItemFactors
from evenrank.reranking.policy.stated import StatedPolicy
from evenrank.reranking.policy.text_writing import policy_text

pytestmark = pytest.mark.filterwarnings("ignore:This (batch|log)|Inserts are unmatched")


def market(users=300, offered=20, items=60):
    """Each item is its own seller, and only the first few are ever candidates."""
    random = np.random.default_rng(0)
    catalogue = pl.DataFrame({"item_id": range(items), "taste": np.arange(items) % 2})
    candidates = pl.DataFrame(
        {
            "user_id": np.arange(users).repeat(offered),
            "item_id": np.tile(np.arange(offered), users),
            "score": random.random(users * offered),
        }
    )
    return catalogue, candidates


def slots_by_item(lists, items=60):
    return np.bincount(lists["item_id"], minlength=items)


@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), text=st.booleans())
def test_every_route_gives_the_same_lists_within_the_rules(seed, text, tmp_path_factory):
    job = InsertJob.random(seed, text=text)
    reranker = job.fitted()
    table, summary = reranker.rerank_with_summary(job.candidates, explain=True)
    lists = by_user(table)
    inserts = [job.check(user, listed) for user, listed in enumerate(lists)]
    marked = table.filter("inserted")
    assert by_user(marked) == inserts
    assert summary["counts"]["inserts"] == len(marked) > 0
    assert marked["original_score"].count() == marked["original_rank"].count() == 0
    assert marked["reason"].str.starts_with("inserted: ").all()

    # What the fit reports is what the lists give.
    weights = 1 / (table["rank"] + 1).log(2) if job.method.measure == "exposure" else pl.lit(1.0)
    given = table.with_columns(weight=weights).join(job.items, "item_id")
    shares = dict(given.group_by("seller").agg(pl.sum("weight") / given["weight"].sum()).rows())
    for value, after in reranker.prices.select("value", "after").rows():
        assert after == pytest.approx(shares.get(int(value.removeprefix("seller=")), 0))

    reranker.save(path := tmp_path_factory.mktemp("inserts") / "policy")
    assert by_user(er.Reranker.load(path, history=job.history).rerank(job.candidates)) == lists
    saved = er.Reranker.load(path)
    for user, listed in enumerate(lists):
        _, ids, scores = request = job.request(user)
        found, positions = reranker.rerank_one(*request)
        assert found.tolist() == listed
        assert (positions < 0).sum() == len(inserts[user])
        assert saved.rerank_one(*request, history=job.had(user))[0].tolist() == listed
        row = reranker.rerank_arrays([user], [ids], [scores])[0][0].tolist()
        assert [item for item in row if item not in (-1, None)] == listed


@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), text=st.booleans())
def test_no_insert_is_unavailable_excluded_repeated_or_over_a_cap(seed, text):
    job = InsertJob.random(seed, text=text)
    reranker = job.fitted()
    random = np.random.default_rng(seed)
    category = dict(job.items.select("item_id", "category").rows())
    seen = 0
    for rerank_one in (reranker.rerank_one, reranker.live().rerank_one):
        for user in range(USERS):
            request = job.request(user)
            usual = job.check(user, rerank_one(*request)[0].tolist())
            others = random.choice(job.items["item_id"], 2, replace=False).tolist()
            for options in ({"exclude": usual + others}, {"shown": usual[:1] + others}):
                listed = rerank_one(*request, **options)[0].tolist()
                seen += len(job.check(user, listed, **options))
            toys = job.check(user, rerank_one(*request, within={"category": "Toy"})[0].tolist())
            assert {category[item] for item in toys} <= {"toy"}
            assert not job.check(user, rerank_one(*request, inserts=False)[0].tolist())
            assert len(job.check(user, rerank_one(*request, inserts=1)[0].tolist())) <= 1
    assert seen
    replayed = reranker.live().replay(job.candidates, explain=True).lists
    inserts = [job.check(user, listed) for user, listed in enumerate(by_user(replayed))]
    assert by_user(replayed.filter("inserted")) == inserts


@pytest.mark.parametrize("measure", ["slots", "exposure"])
def test_floors_are_met_with_no_history_and_the_summary_says_so(measure):
    items, candidates = market()
    method = er.Targets(each={"item_id": 0.2}, inserts=3, measure=measure)
    reranker = er.Reranker(items, method=method).fit(candidates)
    lists, summary = reranker.rerank_with_summary(candidates)
    weights = 1 / np.log2(lists["rank"] + 1) if measure == "exposure" else np.ones(len(lists))
    parts = 60 * np.bincount(lists["item_id"], weights, 60) / weights.sum()
    # A floor is ten slots, or 16 last ones by exposure, where ties can leave it two short.
    assert parts.min() >= (0.2 if measure == "slots" else 0.175) - 1e-9
    assert parts[20:].mean() <= 0.22
    assert summary["counts"]["unmatched_inserts"] == summary["counts"]["inserts"]
    assert any("unmatched" in remark for remark in summary["remarks"])


def test_nothing_is_inserted_by_default_or_without_a_need():
    items, candidates = market()
    plain = er.Reranker(items, method=er.Targets(each={"item_id": 0.2})).fit(candidates)
    assert "inserted" not in plain.rerank(candidates).columns
    met = er.Targets(each={"taste": 0.5}, inserts=3)
    reranker = er.Reranker(items, method=met, caps={"taste": 2}).fit(candidates)
    assert not reranker.rerank(candidates)["inserted"].any()


def test_a_request_with_no_candidates_gets_no_list():
    items, candidates = market()
    method = er.Targets(each={"item_id": 0.2}, inserts=2)
    reranker = er.Reranker(items, method=method).fit(candidates)
    assert len(reranker.rerank_one(1, [3], [0.5])[0]) == 3
    assert len(reranker.rerank_one(1, [], [])[0]) == 0


def test_a_strict_floor_for_one_item_among_many_is_met_and_a_ceiling_holds():
    items, candidates = market(items=3_000)
    items = items.with_columns(new=pl.col("item_id") == 2_500)
    strict = {"at_least": {"new": {"true": 0.05}}, "at_most": {"taste": {"0": 0.4}}}
    with pytest.raises(er.InputError, match="cannot be met"):
        er.Reranker(items, method=er.Targets(**strict)).fit(candidates)
    method = er.Targets(**strict, each={"item_id": 0.01}, inserts=2)
    lists = er.Reranker(items, method=method).fit(candidates).rerank(candidates)
    assert (lists["item_id"] == 2_500).mean() >= 0.05
    assert (lists["item_id"] % 2 == 0).mean() <= 0.4


@pytest.mark.parametrize("inserts", [0, 1])
def test_floors_that_cannot_all_be_met_are_lowered_alike(inserts):
    """The last slots are a tenth of all, and the floors ask for four tenths."""
    items, candidates = market(offered=20 if inserts else 60)
    candidates = candidates.with_columns(pl.col("score") + (pl.col("item_id") < 20))
    method = er.Targets(each={"item_id": 0.6}, inserts=inserts)
    reranker = er.Reranker(items, method=method, keep_top=9).fit(candidates)
    lists, summary = reranker.rerank_with_summary(candidates)
    # 300 slots shared by 40 items are 7 each, and the search may end one step short of that.
    assert slots_by_item(lists).min() >= 6
    assert summary["fit"]["best_effort"]["ration"] < 0.25
    assert reranker.shortfalls["floor"].to_list() == pytest.approx([0.01] * 40)


def test_a_few_floors_that_no_price_meets_do_not_lower_the_others():
    """Eight items are candidates only below a gap that the bound on loss cannot cross."""
    items, candidates = market(offered=40, items=40)
    score = pl.when(pl.col("item_id") < 32).then(pl.col("score") + 2).otherwise(pl.col("score") / 9)
    method = er.Targets(each={"item_id": 0.9}, max_user_loss=0.05)
    reranker = er.Reranker(items, method=method).fit(candidates.with_columns(score=score))
    assert reranker.shortfalls["value"].sort().to_list() == [f"item_id={n}" for n in range(32, 40)]


def two_tastes(users=300, items=60):
    """Even users have had even items, and odd users odd ones. Nobody has had the last ten."""
    random = np.random.default_rng(1)
    had = 2 * random.integers((items - 10) // 2, size=(users, 6)) + np.arange(users)[:, None] % 2
    return pl.DataFrame({"user_id": np.arange(users).repeat(6), "item_id": had.ravel()})


def test_inserts_suit_their_users_and_new_items_go_by_their_features():
    items, candidates = market()
    method = er.Targets(each={"item_id": 0.1}, inserts=2)
    reranker = er.Reranker(items, history=two_tastes(), method=method).fit(candidates)
    inserts = reranker.rerank(candidates).filter("inserted")
    suits = (pl.col("user_id") % 2 == pl.col("item_id") % 2).mean()
    by_age = inserts.group_by(new=pl.col("item_id") >= 50).agg(suits=suits)
    # By lot it would be a half, give or take 0.07 for the fifty inserts of new items.
    assert len(by_age) == 2
    assert by_age["suits"].min() > 0.8


def test_the_factors_are_those_of_an_exact_svd():
    random = np.random.default_rng(2)
    had = random.random((200, 40)) < 0.2
    had[:, 0] = True
    users, items = np.nonzero(had)
    found = ItemFactors.of(HistorySample(users, items))
    weights = 1 / np.sqrt(had.sum(axis=0) + 3)
    matrix = had / np.sqrt(had.sum(axis=1))[:, None] * weights
    popular = had.sum(axis=0) * weights
    matrix -= np.outer(matrix @ popular, popular) / (popular @ popular)
    _, singular_values, directions = np.linalg.svd(matrix, full_matrices=False)
    assert np.sort(found.singular_values) == pytest.approx(np.sort(singular_values[:39]))
    expected = directions[:39].T
    assert found.vectors @ found.vectors.T == pytest.approx(expected @ expected.T, abs=1e-6)


def test_a_long_history_is_sampled_by_user_whatever_its_order(monkeypatch):
    monkeypatch.setattr(factors, "_MOST_PAIRS", 500)
    items, _ = market()
    method = er.Targets(each={"item_id": 0.1}, inserts=2)
    history = two_tastes()
    first, second = (
        er.Reranker(items, history=rows, method=method).policy.profiles.vectors
        for rows in (history, history.reverse())
    )
    assert np.array_equal(first, second)
    assert np.linalg.norm(first[:-1], axis=1) == pytest.approx(1, abs=1e-6)


def test_a_new_seller_takes_part_after_a_refresh():
    items, candidates = market()
    method = er.Targets(each={"item_id": 0.3}, inserts=2)
    reranker = er.Reranker(items, history=two_tastes(), method=method).fit(candidates)
    lists = reranker.with_items(market(items=64)[0]).rerank(candidates)
    assert slots_by_item(lists, 64)[60:].min() > 0


@pytest.mark.parametrize("fitted", [False, True])
def test_live_prices_reach_every_seller_though_all_requests_are_alike(fitted):
    items, candidates = market(items=120)
    reranker = er.Reranker(items, method=er.Targets(each={"item_id": 0.2}, inserts=3))
    live = (reranker.fit(candidates) if fitted else reranker).live()
    for _ in range(4_000):
        live.rerank_one(None, np.arange(20), -np.arange(20.0))
    assert (live.prices["after"] >= 0.9 * live.prices["floor"]).all()


def test_ids_that_the_candidates_column_cannot_hold_widen_it():
    items, candidates = market()
    method = er.Targets(each={"item_id": 0.2}, inserts=2)
    candidates = candidates.with_columns(pl.col("item_id").cast(pl.Int8))
    for last, kind in {59: pl.Int8, 1_000: pl.Int64, "007": pl.String}.items():
        ids = pl.Series([*range(59), last], strict=False)
        reranker = er.Reranker(items.with_columns(item_id=ids), method=method).fit(candidates)
        listed = reranker.rerank(candidates)["item_id"]
        assert listed.dtype == kind
        assert last in listed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": {"categry": "toy"}}, "category"),
        ({"within": "toy"}, "within"),
        ({"inserts": -1}, "inserts"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    job = InsertJob.random(0)
    with pytest.raises(er.InputError, match=message):
        job.fitted().rerank_one(*job.request(1), K, **options)


def test_float_ids_that_become_text_stay_the_same_ids():
    items, candidates = market()
    items = items.with_columns(item_id=pl.Series([*map(str, range(59)), "new"]))
    candidates = candidates.with_columns(pl.col("item_id").cast(pl.Float64))
    reranker = er.Reranker(items, method=er.Targets(each={"item_id": 0.2}, inserts=2))
    assert set(reranker.fit(candidates).rerank(candidates)["item_id"]) == set(items["item_id"])


@pytest.mark.parametrize("measure", ["slots", "exposure"])
def test_the_bound_on_loss_counts_what_inserts_take_from_under_min_relevance(measure):
    """About half of the lists have fewer than ten candidates over min_relevance."""
    items, candidates = market()
    candidates = candidates.with_columns(pl.col("score") ** 2)
    method = er.Targets(each={"item_id": 0.1}, inserts=3, max_user_loss=0.1, measure=measure)
    reranker = er.Reranker(items, method=method, min_relevance=0.3).fit(candidates)
    summary = reranker.rerank_with_summary(candidates).summary
    assert summary["counts"]["inserts"] > 0
    assert summary["user_loss"]["most"] <= 0.1


def test_a_saved_policy_says_when_inserts_may_be_in_the_history(tmp_path):
    items, candidates = market()
    method = er.Targets(each={"item_id": 0.1}, inserts=2)
    reranker = er.Reranker(items, history=two_tastes(), method=method).fit(candidates)
    reranker.save(path := tmp_path / "policy.evenrank")
    loaded = er.Reranker.load(path)
    with pytest.warns(UserWarning, match="may have had already"):
        loaded.rerank(candidates)
    assert "may have had already" in loaded.live().replay(candidates).summary["remarks"][-1]
    for informed in (reranker, er.Reranker.load(path, history=two_tastes())):
        assert informed.rerank_with_summary(candidates).summary["remarks"] == []


def test_live_shares_before_reranking_hold_no_insert():
    items, _ = market()
    live = er.Reranker(items, method=er.Targets(each={"item_id": 0.2}, inserts=3)).live()
    for _ in range(20):
        live.rerank_one(None, [0, 1], [2.0, 1.0])
    never_offered = live.prices[2:]
    assert never_offered["after"].sum() > 0
    assert never_offered["before"].sum() == 0


def test_live_reports_go_by_the_stated_floors_where_those_were_lowered():
    items, candidates = market()
    method = er.Targets(each={"item_id": 0.6}, inserts=1)
    reranker = er.Reranker(items, method=method, keep_top=9).fit(candidates)
    live = reranker.live()
    within, lowered, _ = live.replay(candidates).summary["remarks"]
    # Only the 20 items that are candidates can get a hundredth of the slots.
    assert within == "Best-effort floors within a tenth: live 33.3%, at fixed prices 33.3%."
    assert "lowered" in lowered
    assert live.prices["floor"].to_list() == pytest.approx([0.01] * 60)
    stated = StatedPolicy.of(reranker.policy, reranker.sources.reading)
    assert lowered in policy_text(stated, reranker.policy.learned)


def test_items_that_are_out_of_stock_do_not_count_as_never_shown():
    items, candidates = market()
    items = items.with_columns(in_stock=pl.col("item_id") < 50)
    method = er.Targets(each={"item_id": 0.2}, inserts=3)
    reranker = er.Reranker(items, method=method, available="in_stock").fit(candidates)
    counts = reranker.rerank_with_summary(candidates).summary["fit"]["best_effort"]
    assert (counts["never_shown_before"], counts["never_shown_after"]) == (30, 0)


def test_a_budget_is_not_spent_on_the_slots_of_best_effort_floors():
    items, candidates = market(users=100, items=20)
    found = er.targets_for_loss(
        candidates,
        items,
        test=candidates.filter(pl.col("score") > 0.5).drop("score"),
        protect={"taste": 1},
        max_loss=0.9,
        start=er.Targets(each={"item_id": 0.5}),
        k=5,
    )
    # The budget would buy every slot, but the other taste's floors take a quarter of them.
    assert 0.7 < found.summary["share"] < 0.8


INTERPRETED = """
import evenrank as er, polars as pl
method = er.Targets(each={"item_id": 1}, inserts=1)
live = er.Reranker(pl.DataFrame({"item_id": range(9)}), method=method).live()
print([len(live.rerank_one(user, [0], [1.0], k=2)[0]) for user in range(4)])
"""


def test_interpreted_kernels_insert_too():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    printed = subprocess.check_output([sys.executable, "-c", INTERPRETED], env=environment)
    # Prices start at 0, so the first list has no insert.
    assert printed.strip() == b"[1, 2, 2, 2]"


def test_inserts_with_no_floor_ask_for_one(tmp_path):
    (tmp_path / "policy.toml").write_text("[method]\ninserts = 2\n")
    with pytest.raises(er.InputError, match="needs an outcome"):
        er.Reranker.from_file(tmp_path / "policy.toml", market()[0])
