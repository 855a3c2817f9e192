import json
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats

import evenrank as er
from evenrank.audit.pooling import pool
from evenrank.audit.results import audit_ratings
from evenrank.tables.ratings.groups import Groups

BY = ["gender", "age"]


def quick(market, **options):
    return audit_ratings(
        market.ratings, **{"users": market.users, "by": BY, "attacks": False} | options
    )


def of_class(audit, name):
    return audit.classes.row(by_predicate=pl.col("class") == name, named=True)


@pytest.mark.parametrize("method", [er.Robust(), er.Agreement()])
def test_figures_match_the_boards_before_and_after(market, method):
    audit = quick(market, method=method)
    found, young = of_class(audit, "18-24"), pl.col("age") == "18-24"
    boards = {
        "after": er.rank(market.ratings, users=market.users, by=BY, method=method, min_count=10),
        "before": er.rank(market.ratings, method=method, min_count=10),
    }
    for when, board in boards.items():
        raters = board.raters.join(market.users, on="user_id")
        weight = pl.col("weight") * pl.col("count")
        share = raters.select(weight.filter(young).sum() / weight.sum()).item()
        assert found[f"weight_share_{when}"] == pytest.approx(share)
        inside, outside = (raters.filter(side)["reputation"] for side in (young, ~young))
        assert found[f"reputation_{when}"] == pytest.approx(inside.mean())
        movers = audit.movers.join(board.items, on="item_id")
        assert movers[f"rank_{when}"].to_list() == movers["rank"].to_list() != []
    t = stats.ttest_ind(inside, outside).statistic
    assert found["effect_size"] == pytest.approx(t * np.sqrt(1 / len(inside) + 1 / len(outside)))
    assert found["p_holm"] > found["p"]


def test_the_interval_of_say_matches_a_bootstrap_over_raters(market):
    weights = np.random.default_rng(0).uniform(0.2, 1, market.n_users)
    audit = quick(market, weights=market.users.select("user_id", weight=weights), by="gender")
    counts = np.bincount(market.ratings["user_id"])

    def say(weights, counts, ours, axis):
        shares = [(each * ours).sum(axis) / each.sum(axis) for each in (weights * counts, counts)]
        return shares[0] / shares[1]

    raters = weights, counts, (market.users["gender"] == "woman").to_numpy()
    ends = stats.bootstrap(raters, say, paired=True, n_resamples=2_000, method="percentile", rng=0)
    found = of_class(audit, "woman")
    # An end of 2,000 resamples is itself uncertain by 0.06 standard errors; this allows four times
    # that, and as much again for the skew that a symmetric interval leaves out.
    assert (found["say_before_low"], found["say_before_high"]) == pytest.approx(
        tuple(ends.confidence_interval), abs=0.48 * ends.standard_error
    )


def test_less_say_is_found_where_mean_reputation_is_equal(market):
    """The platform mutes the busier half of the women, and trusts the other half the more."""
    counts = pl.Series(np.bincount(market.ratings["user_id"]))
    lean = pl.when(pl.lit(counts) > counts.median()).then(-0.6).otherwise(0.6)
    weights = market.users.select("user_id", weight=1 + lean * (pl.col("gender") == "woman"))
    audit = quick(market, weights=weights, by="gender")
    found = of_class(audit, "woman")
    assert abs(found["effect_size"]) < 0.2  # Cohen's least "small" effect.
    # The busier half give three quarters of the ratings, which leaves women near 0.8 of their say.
    assert found["say_before_high"] < 0.9
    assert (
        f"“gender: woman” have clearly lower say: {found['say_before']:.2f}×" in audit.findings[0]
    )


def test_a_signal_of_trust_that_one_class_lacks_costs_it_say(market):
    verified = (pl.col("age") != "60+") | (pl.col("user_id") % 2 == 0)
    audit = quick(market, users=market.users.with_columns(verified=verified), trust="verified")
    assert audit.classes.filter(verdict="lower")["class"].to_list() == ["60+"]


def test_guests_are_unknown_raters_and_have_no_weight_of_the_platforms(market):
    guests = market.ratings.head(50).with_columns(user_id=pl.lit(None, pl.Int64))
    ratings, options = (
        market.ratings.vstack(guests),
        {"users": market.users, "by": BY, "attacks": False},
    )
    classes = audit_ratings(ratings, **options).classes
    assert classes.filter(pl.col("class") == "unknown")["raters"].to_list() == [50, 50]
    weights = market.users.select("user_id", weight=1 + pl.col("user_id") % 3 / 10)
    audit = audit_ratings(ratings, weights=weights, **options)
    assert audit.classes.equals(quick(market, weights=weights).classes)
    assert audit.summary["inputs"]["ratings"]["guests_left_out_for_want_of_a_weight"] == 50


def test_items_that_move_have_their_titles(market):
    items = market.items.select("item_id", title=pl.format("No. {}", "item_id"))[::2]
    audit = quick(market, items=items, method=er.Agreement())
    expected = [None if item % 2 else f"No. {item}" for item in audit.movers["item_id"]]
    assert audit.movers["title"].to_list() == expected
    assert next(filter(None, expected)) in audit.html


def test_a_platforms_own_weights_are_audited(market):
    noise = np.random.default_rng(0).uniform(0, 0.2, market.n_users)
    weights = market.users.select(
        "user_id", weight=1.0 - 0.3 * (pl.col("gender") == "woman") + noise
    )
    audit = quick(market, weights=weights.reverse())
    assert audit.classes.filter(verdict="lower")["class"].to_list() == ["woman"]
    assert "own weights" in audit.findings[0]
    evened = er.make_independent(weights, market.users, by=BY)
    for when, each in {"before": weights, "after": evened}.items():
        votes = market.ratings.join(each, on="user_id").join(market.users, on="user_id")
        share = votes.filter(gender="woman")["weight"].sum() / votes["weight"].sum()
        assert of_class(audit, "woman")[f"weight_share_{when}"] == pytest.approx(share)
    with pytest.raises(er.InputError, match="no weight"):
        quick(market, weights=weights[1:])


def test_weights_that_cannot_be_corrected_leave_the_after_undefined(market):
    weights = market.users.select("user_id", weight=(pl.col("user_id") % 3 > 0) * 1.0)
    with pytest.raises(er.InputError, match="vary too widely"):
        er.make_independent(weights, market.users, by=BY)
    audit = quick(market, weights=weights)
    assert audit.classes["say_after"].is_null().all()
    assert "vary too widely" in audit.html


def test_equal_weights_are_undefined_not_fair(market):
    audit = quick(market, method=er.Mean(), by="age")
    assert set(audit.classes["verdict"]) == {"undefined"}
    assert "undefined" in audit.findings[0]
    assert len(audit.findings) == 3
    assert "the corrected say is not evidence" in audit.html


def test_a_gap_with_no_spread_is_still_reported(market):
    users = market.users.with_columns(young=pl.col("age") == "18-24")
    weights = users.select("user_id", weight=1 - 0.5 * pl.col("young"))
    audit = quick(market, users=users, by="young", weights=weights)
    assert "“young: true” have clearly lower say" in audit.findings[0]


def test_attacks_stand_beside_the_plain_mean(market):
    audit = audit_ratings(market.ratings.to_pandas(), users=market.users, by=BY)
    assert isinstance(audit.attacks, pd.DataFrame)
    found = audit.attacks.set_index(["attack", "direction"]).loc["hate-love", "down"]
    alone = er.attack(
        market.ratings, users=market.users, by=BY, attacks="hate-love", strengths=[0.2], repeats=1
    ).means
    assert found["shift_under_mean"] == pytest.approx(alone.filter(method="mean")["shift"].item())
    assert found["shift"] == pytest.approx(alone.filter(method="robust")["shift"].item())


def test_no_output_holds_a_user_id_a_rare_class_or_a_small_group(cli, market, market_folder):
    named = pl.format("person-{}", "user_id").alias("user_id")
    gender = pl.when(pl.col("user_id") < 3).then(pl.lit("rare-class"))
    gender = gender.when(pl.col("user_id") > 4).then("gender")
    market.users.with_columns(named, gender=gender).write_csv("users.csv")
    market.ratings.with_columns(named).write_csv("ratings.csv")
    options = "--users", "users.csv", "--by", "gender,age", "--no-attacks"
    ran = cli("audit", "ratings", "ratings.csv", *options, "--json", "-o", "report.html")
    for text in (ran.out, ran.err, (market_folder / "report.html").read_text()):
        for secret in ("person-", "rare-class", "unknown_gender", "unknown gender"):
            assert secret not in text
    tables = json.loads(ran.out)["tables"]
    assert min(row["raters"] for row in tables["classes"] + tables["groups"]) >= 10
    assert sum(row["raters"] for row in tables["groups"]) == market.n_users
    assert min(row["ratings"] for row in tables["movers"]) >= 10


def published(classes, sizes):
    """The sets of original groups whose totals a report shows, as rows of 0 and 1."""
    labels = tuple([str(code) for code in range(codes.max() + 1)] for codes in classes.T)
    of_user = np.repeat(np.arange(len(sizes)), sizes)
    pooled = pool(Groups(tuple(map(str, range(len(labels)))), labels, classes), of_user)
    merged = pooled.of_user[np.cumsum(sizes) - 1]
    rows = [codes == code for codes in pooled.groups.classes[merged].T for code in set(codes)]
    rows += [merged == group for group in np.flatnonzero(~pooled.hidden)]
    return np.array([*rows, pooled.hidden[merged]], float)


@given(
    shape=st.sampled_from([(2, 2), (3, 3), (2, 5), (3, 4), (2, 2, 3), (6,)]),
    sizes=st.lists(st.sampled_from([0, 0, 1, 2, 5, 9, 10, 14, 60]), min_size=12, max_size=12),
)
def test_no_sum_or_difference_of_shown_figures_isolates_under_ten_people(shape, sizes):
    classes = np.array(list(np.ndindex(shape)))
    sizes = np.array([sizes[0] + 10, *sizes[1 : len(classes)]])
    classes, sizes = classes[sizes > 0], sizes[sizes > 0]
    rows = published(classes, sizes)
    rank, small = np.linalg.matrix_rank(rows), np.flatnonzero(sizes < 10)
    for count in range(1, len(small) + 1):
        for few in map(list, combinations(small, count)):
            if sizes[few].sum() < 10:
                # The rank falls exactly when some combination involves these groups alone.
                assert np.linalg.matrix_rank(np.delete(rows, few, axis=1)) == rank


def test_one_small_group_costs_only_the_three_that_would_give_it_away():
    classes = np.array(list(np.ndindex(3, 3)))
    rows = published(classes, np.array([2, 20, 90, 20, 20, 90, 90, 90, 90]))
    recoverable = np.abs(linalg.null_space(rows)).sum(axis=1) < 1e-9
    assert np.flatnonzero(~recoverable).tolist() == [0, 1, 3, 4]


def test_an_attribute_may_share_a_name_with_a_column(market):
    users = market.users.rename({"gender": "group", "age": "raters"})
    groups = quick(market, users=users, by=["group", "raters"]).groups
    assert groups["raters"].sum() == market.n_users
    assert "woman" in groups["group_"]


def test_too_few_raters_and_no_users_table_are_refused(cli, market, market_folder):
    with pytest.raises(er.InputError, match="individuals"):
        audit_ratings(market.ratings.filter(pl.col("user_id") < 9), users=market.users, by="gender")
    assert "--users" in cli("audit", "ratings", "ratings.csv").err


def test_movielens_has_241_groups_and_a_small_report(data):
    audit = audit_ratings(
        data / "ml-1m/ratings.dat",
        users=data / "ml-1m/users.dat",
        by=["gender", "age", "job"],
        attacks=False,
    )
    assert audit.summary["groups"] == 241
    assert len(audit.classes) == 2 + 7 + 21
    assert audit.groups["raters"].min() >= 10
    assert len(audit.html.encode()) < 3_000_000
