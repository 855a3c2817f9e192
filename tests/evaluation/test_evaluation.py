"""Metrics against outside libraries and plain statements; sweeps and attacks."""

import json
import os
import subprocess
import sys
from itertools import combinations

import formulas
import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

import evenrank as er
from evenrank.evaluation.reputation_gaps import holm

PROTECT = {"seller_size": ["small"], "category": ["toys"]}


@pytest.fixture(scope="module")
def lists(market):
    reranker = er.Reranker(market.items, protect=PROTECT, method=er.OFAiR(relevance_weight=0.7))
    # Some lists are short, and some test users have none.
    ragged = pl.col("rank") <= 10 - pl.col("user_id") % 3
    return reranker.rerank(market.candidates).filter(ragged, pl.col("user_id") % 11 > 0)


RANX = """
import json, sys, ranx
relevant, ranked = json.load(sys.stdin)
metrics = ["precision@10", "recall@10", "ndcg@10"]
found = ranx.evaluate(ranx.Qrels(relevant), ranx.Run(ranked), metrics, make_comparable=True)
print(json.dumps(found))
"""


def test_accuracy_agrees_with_ranx(market, lists):
    def nested(frame, value):
        rows = {}
        for user, item, number in frame.select("user_id", "item_id", value=value).rows():
            rows.setdefault(str(user), {})[str(item)] = number
        return rows

    # In a process of its own, ranx can run as plain Python. Compiling it takes half a minute.
    printed = subprocess.check_output(
        [sys.executable, "-c", RANX],
        input=json.dumps([nested(market.test, 1), nested(lists, 1 / pl.col("rank"))]),
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        text=True,
    )
    theirs = json.loads(printed)
    ours = er.evaluate_lists(lists, test=market.test, k=10).overall
    assert {f"{name}@10": value for name, value in ours.items()} == pytest.approx(theirs)


def test_diversity_exposure_and_concentration(market, lists):
    metrics = er.evaluate_lists(lists.to_pandas(), items=market.items, protect=PROTECT)
    split = market.items.with_columns(pl.col("category").str.split("|")).explode("category")
    dummies = split.to_dummies(market.items.columns[1:]).group_by("item_id").max().sort("item_id")
    one_hot = dummies.drop("item_id").to_numpy().astype(float)
    categories = dummies.select("^category_.*$").to_numpy()
    protected = (dummies["seller_size_small"] | dummies["category_toys"]).to_numpy()
    for row in metrics.per_user.head(30).to_dict("records"):
        items = lists.filter(user_id=row["user_id"])["item_id"].to_numpy()
        worth = 1 / np.log2(np.arange(len(items)) + 2)
        assert row["intra_list_distance"] == pytest.approx(pdist(one_hot[items], "cosine").mean())
        assert row["entropy_category"] == pytest.approx(formulas.entropy(categories[items].sum(0)))
        assert row["share"] == pytest.approx(protected[items].mean())
        assert row["exposure"] == pytest.approx(np.average(protected[items], weights=worth))
    shown, worth = lists["item_id"].to_numpy(), 1 / np.log2(lists["rank"].to_numpy() + 1)
    counts, toys = np.bincount(shown, minlength=market.n_items), dummies["category_toys"][shown]
    differences = np.abs(np.subtract.outer(counts, counts))
    assert metrics.overall["gini"] == pytest.approx(differences.mean() / 2 / counts.mean())
    assert metrics.overall["coverage"] == len(set(shown)) / market.n_items
    assert metrics.overall["share"] == pytest.approx(protected[shown].mean())
    assert metrics.by_value.iloc[1].to_list() == pytest.approx(
        ["category", "toys", toys.mean(), np.average(toys, weights=worth)]
    )


def test_in_a_finished_list_the_rank_outweighs_the_score(market, lists):
    scored = lists.rename({"original_score": "score"})
    assert (
        er.evaluate_lists(scored, test=market.test).overall
        == er.evaluate_lists(lists, test=market.test).overall
    )


def test_disparity_tests_every_pair(market):
    raters = er.rank(market.ratings, users=market.users, by="age", method=er.Agreement()).raters
    result = er.disparity(raters, market.users, by="age", column="raw_reputation")
    samples = {
        age: raters["raw_reputation"].filter(market.users["age"] == age).to_numpy()
        for age in sorted(set(market.users["age"]))
    }
    for row, (a, b) in zip(result.pairs.to_dicts(), combinations(samples, 2), strict=True):
        x, y = samples[a], samples[b]
        assert (row["class_a"], row["class_b"]) == (a, b)
        assert row["welch_p"] == pytest.approx(stats.ttest_ind(x, y, equal_var=False).pvalue)
        assert row["mann_whitney_p"] == pytest.approx(stats.mannwhitneyu(x, y).pvalue)
        cell = result.matrix("age").filter(pl.col("class") == b)[a].item()
        assert cell == pytest.approx(y.mean() - x.mean())
        # Holm's correction leaves a false find at this level to one market in 1,000.
        assert (row["welch_p_holm"] < 0.001) == (a == "18-24"), "only the planted gap is found"


def test_holm():
    corrected = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    assert corrected == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.9], nan_ok=True)


def test_held_out_error_by_group_adds_up(market):
    error = er.holdout_rmse(market.ratings, users=market.users, by=["gender", "age"])
    for table in (error.by_group, error.by_class.filter(attribute="age")):
        assert table["ratings"].sum() == np.ceil(len(market.ratings) / 10)
        assert np.average(table["rmse"] ** 2, weights=table["ratings"]) == pytest.approx(
            error.overall**2
        )
    assert error.by_class.filter(attribute="age").sort("rmse")["class"][-1] == "18-24"


def test_a_sweep_matches_single_runs_and_takes_a_plain_python_reranker(market):
    small = set(market.items.filter(seller_size="small")["item_id"])

    def bonus(user_id, item_ids, relevance, k, relevance_weight):
        merit = {
            item: relevance_weight * value + (1 - relevance_weight) * (item in small)
            for item, value in zip(item_ids, relevance, strict=True)
        }
        return sorted(item_ids, key=merit.get, reverse=True)[:k]

    protect = {"seller_size": "small"}
    tables = {"protect": protect, "test": market.test}
    result = er.tradeoff(
        market.candidates, market.items, custom={"mine": bonus}, step=0.05, **tables
    )
    assert result.curve["method"].n_unique() == 11
    single = er.Reranker(market.items, protect=protect).rerank(market.candidates)
    expected = er.evaluate_lists(single, items=market.items, **tables).overall
    point = result.curve.filter(method="boost", setting=0.9).row(0, named=True)
    for name in ("ndcg", "precision", "share", "exposure"):
        assert point[name] == pytest.approx(expected[name])
    mine = result.curve.filter(method="mine")
    row = result.at_loss.filter(method="mine", loss=0.03).row(0, named=True)
    past = (mine["loss"] >= 0.03).arg_true()[0]
    between = mine[past - 1 : past + 1]
    assert row["share"] == pytest.approx(np.interp(0.03, between["loss"], between["share"]))
    assert row["share_low"] < row["share"] < row["share_high"]

    with pytest.raises(er.InputError, match="each once"):
        er.tradeoff(
            market.candidates, market.items, methods=[], custom={"bad": lambda *_: [-5]}, **tables
        )


def test_attacks_on_the_mean_move_it_as_arithmetic_says(market):
    target = market.ratings["item_id"].mode()[0]
    own = market.ratings.filter(item_id=target)["rating"]
    arguments = {"users": market.users, "by": "gender", "methods": [er.Mean()], "target": target}
    result = er.attack(market.ratings, strengths=[0.5], repeats=2, **arguments)
    fakes = round(len(own) / 2)
    for row in result.means.to_dicts():
        end = 5 if row["direction"] == "up" else 1
        if row["attack"] == "random":
            # Ratings are added by whole accounts.
            assert row["added_ratings"] == pytest.approx(len(market.ratings) / 2, abs=10)
        elif row["attack"] == "bribed":
            assert 0 < row["added_ratings"] < fakes
            assert row["shift"] * (end - 3) > 0
        else:
            assert row["shift"] == pytest.approx(
                (own.sum() + fakes * end) / (len(own) + fakes) - own.mean()
            )
            each = {"single-rating": 1, "patient": 101}.get(row["attack"], 11)
            assert row["attack"] in ("copied", "burst") or row["added_ratings"] == fakes * each
            assert row["times_mean"] == pytest.approx(1)
            assert row["places"] * row["shift"] > 0
    again = er.attack(market.ratings, strengths=[0.5], repeats=2, attacks="bribed", **arguments)
    assert again.runs.equals(result.runs.filter(attack="bribed"))


def test_only_the_chosen_group_is_bribed(market):
    result = er.attack(
        market.ratings,
        users=market.users,
        by=["gender", "age"],
        attacks="bribed",
        strengths=[5],
        group={"gender": "Nonbinary"},
    )
    members = market.users.filter(gender="nonbinary")["user_id"]
    for row in result.means.to_dicts():
        raters = market.ratings.filter(item_id=row["item_id"])["user_id"]
        assert row["added_ratings"] == len(set(members) - set(raters))


@pytest.mark.parametrize("first", [0, 1])
def test_a_gap_in_the_ranks_is_a_slot_that_others_took(first):
    rows = pl.DataFrame(
        {"user_id": 1, "item_id": list("abc"), "rank": np.array([0, 2, 49]) + first}
    )
    overall = er.evaluate_lists(rows, test=rows[1:], k=10).overall
    assert overall["ndcg"] == pytest.approx(0.5 / (1 + 1 / np.log2(3)))


def test_ranks_that_are_not_positions_in_one_list(market, lists):
    two_days = pl.concat([lists, lists.with_columns(pl.col("item_id") + 1)])
    running_on = lists.with_columns(rank=pl.int_range(pl.len()))
    for table, message in [(two_days, "several lists"), (running_on, "from 1")]:
        with pytest.raises(er.InputError, match=message):
            er.evaluate_lists(table, test=market.test, k=10)


def test_test_tables_that_would_measure_nothing(market, lists):
    with pytest.raises(er.InputError, match="same kind of id"):
        er.evaluate_lists(lists, test=market.test.with_columns(pl.col("item_id") + 10**6))
    with pytest.raises(er.InputError, match="is the history"):
        er.tradeoff(
            market.candidates, market.items, protect=PROTECT, history=market.test, test=market.test
        )


def test_a_sweep_never_reports_a_loss_that_the_caps_alone_exceed(market):
    tables = {"protect": PROTECT, "test": market.test, "caps": {"category": 1}}
    with pytest.raises(er.InputError, match="caps alone lose"):
        er.tradeoff(market.candidates, market.items, methods="ofair", **tables)


def test_the_lists_of_guests_are_resampled_one_by_one(market):
    """Every other user sees no protected item, which would swing a block that held them all."""
    named = pl.col("user_id") % 2 == 0
    large = market.items.filter(seller_size="large")["item_id"].to_list()
    log = market.candidates.filter(named | pl.col("item_id").is_in(large))
    log = log.with_columns(request_id="user_id")
    tables = {"protect": {"seller_size": "small"}, "test": market.test.filter(named)}
    widths = [
        er.tradeoff(each, market.items, methods="boost", losses=0.99, step=0.5, **tables)
        .at_loss.select(pl.col("share_high") - pl.col("share_low"))
        .item()
        for each in (log, log.with_columns(pl.when(named).then("user_id")))
    ]
    # Each width is of 1,000 resamples, so their ratio is uncertain by about 4%.
    assert widths[1] == pytest.approx(widths[0], rel=0.25)


def test_a_coarse_sweep_of_fair_topk_starts_from_no_change(market):
    tables = {"protect": PROTECT, "test": market.test}
    swept = er.tradeoff(market.candidates, market.items, methods="fair-topk", step=0.5, **tables)
    assert swept.curve["loss"][0] == 0
    assert swept.curve["share"][0] == swept.summary["before"]["share"] < swept.curve["share"][1]


def test_held_out_error_reads_dates_only_for_a_method_that_uses_them(market):
    odd = market.ratings.with_columns(timestamp=pl.lit("last week"))
    errors = [er.holdout_rmse(each, method=er.Mean()).overall for each in (odd, market.ratings)]
    assert errors[0] == errors[1]
