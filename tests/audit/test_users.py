import json

import numpy as np
import polars as pl
import pytest

import evenrank as er
from evenrank.audit.results import audit_lists

SMALL = {"seller_size": ["small"]}


def spoilt(market, lists, who):
    """These users get their worst candidates."""
    worst = market.candidates.join(market.users.filter(who), on="user_id").select(
        "user_id", "item_id", rank=pl.col("score").rank("ordinal").over("user_id")
    )
    return pl.concat(
        [lists.join(worst, on="user_id", how="anti"), worst.filter(pl.col("rank") <= 10)]
    )


def test_accuracy_exposure_and_who_paid_match_each_groups_own_evaluation(market, lists):
    now = spoilt(market, lists, pl.col("gender") == "woman")
    audit = audit_lists(
        now,
        market.items,
        protect=SMALL,
        users=market.users,
        by=["gender", "age"],
        test=market.test,
        before=lists,
    )
    for table, where in [
        (audit.user_classes.rename({"class": "gender"}), {"gender": "woman"}),
        (audit.user_groups, {"gender": "man", "age": "25-39"}),
    ]:
        test = market.test.join(market.users.filter(**where), on="user_id", how="semi")
        after, before = (
            er.evaluate_lists(
                each.join(test, on="user_id", how="semi"),
                test=test,
                items=market.items,
                protect=SMALL,
            ).overall
            for each in (now, lists)
        )
        found = table.filter(**where).row(0, named=True)
        assert found["users"] == test["user_id"].n_unique()
        for name in ("ndcg", "exposure"):
            assert found[name] == pytest.approx(after[name])
            assert found[f"{name}_change"] == pytest.approx(after[name] - before[name])
    for verdict in ("ndcg_verdict", "ndcg_change_verdict"):
        assert audit.user_classes.filter(pl.col(verdict) == "lower")["class"].to_list() == ["woman"]
    about_women = [each for each in audit.findings if "“gender: woman”" in each]
    for words in ("clearly lower accuracy", "clearly lower change"):
        assert sum(words in each for each in about_women) == 1


def test_no_output_holds_a_user_id_a_rare_class_or_a_small_group(cli, market, lists, market_folder):
    named = pl.format("person-{}", "user_id").alias("user_id")
    gender = pl.when(pl.col("user_id") < 3).then(pl.lit("rare-class"))
    gender = gender.when(pl.col("user_id") > 4).then("gender")
    years = 18 + pl.col("user_id") % 50
    market.users.with_columns(named, gender=gender, age=years).write_csv("users.csv")
    market.test.with_columns(named).write_csv("test.csv")
    lists.with_columns(named).write_csv("lists.csv")
    items = "--items", "items.csv", "--protect", "seller_size=small", "--test", "test.csv"
    users = "--users", "users.csv", "--by", "gender,age", "--bins", "age=25,40,60"
    ran = cli("audit", "lists", "lists.csv", *items, *users, "--json", "-o", "report.html")
    for text in (ran.out, ran.err, (market_folder / "report.html").read_text()):
        for secret in ("person-", "rare-class", "unknown_gender", "unknown gender"):
            assert secret not in text
    tables = json.loads(ran.out)["tables"]
    assert min(row["users"] for row in tables["user_classes"] + tables["user_groups"]) >= 10
    assert sum(row["users"] for row in tables["user_groups"]) == market.test["user_id"].n_unique()


def test_users_without_a_list_are_counted_once(market, lists):
    some = lists.filter(pl.col("user_id") > 99)
    tables = {"users": market.users, "by": "gender", "test": market.test, "before": some}
    notes = audit_lists(some, market.items, protect=SMALL, **tables).summary["inputs"]["test"]
    assert notes["users_without_a_list"] == len(set(market.test["user_id"]) & set(range(100)))


def test_a_few_users_with_test_items_are_refused(market, lists):
    test = market.test.filter(pl.col("user_id") < 9)
    with pytest.raises(er.InputError, match="10 or more"):
        audit_lists(lists, market.items, protect=SMALL, users=market.users, by="gender", test=test)


def test_als_serves_women_less_well_on_movie_lists(data, movie_lists):
    audit = audit_lists(
        data / "movie-lists/candidates-als.parquet",
        movie_lists["items"],
        k=10,
        protect=movie_lists["protect"],
        users=data / "ml-1m/users.dat",
        by="gender",
        test=data / "movie-lists/test.parquet",
        history=movie_lists["history"],
    )
    assert audit.user_classes["ndcg"].round(2).to_list() == [0.36, 0.43]
    assert audit.user_classes["ndcg_verdict"].to_list() == ["lower", "higher"]
    gaps = audit.user_classes.select(pl.col("ndcg_gap", "ndcg_gap_equally_active").round(3))
    assert gaps.row(0) == (-0.066, -0.034)


@pytest.mark.parametrize("source", ["history", "test", "lists"])
def test_light_and_heavy_users_need_no_users_table(market, lists, source):
    visits = pl.DataFrame({"request_id": range(3)})
    log = lists.join(visits, how="cross").filter(pl.col("request_id") <= pl.col("user_id") % 3)
    table = {"history": market.ratings, "test": market.test, "lists": log.filter(rank=1)}[source]
    given = {} if source == "lists" else {source: table}
    audit = audit_lists(log, market.items, protect=SMALL, by="activity", **given)
    classes = audit.user_classes
    assert classes["class"].to_list() == ["light", "medium", "heavy"]
    assert audit.summary["activity"] == source
    by_activity = table.group_by("user_id").len().sort("len")
    heavy = by_activity.tail(classes["users"][2])
    assert heavy["len"].min() > by_activity["len"][-len(heavy) - 1]
    own = er.evaluate_lists(
        log.join(heavy, "user_id", how="semi"), items=market.items, protect=SMALL
    )
    assert classes["exposure"][2] == pytest.approx(own.overall["exposure"])


def test_activity_is_crossed_with_attributes_unless_the_users_table_has_its_own(market, lists):
    def classes(users):
        options = {"users": users, "by": ["gender", "activity"], "history": market.ratings}
        found = audit_lists(lists, market.items, protect=SMALL, **options).user_classes
        return set(found.filter(attribute="activity")["class"])

    assert classes(market.users) == {"light", "medium", "heavy"}
    assert classes(market.users.with_columns(activity="age")) == set(market.users["age"])
    with pytest.raises(er.InputError, match=r"as active as any other.*history"):
        audit_lists(lists, market.items, protect=SMALL, by="activity")


def test_the_gap_among_equally_active_users_is_a_regressions_coefficient(shop):
    """Heavy users are easier to match and are mostly men; gender itself costs nothing."""
    random = np.random.default_rng(0)
    heavy = np.arange(2_000) % 2 == 1
    woman = random.random(2_000) < np.where(heavy, 0.2, 0.7)
    hit = random.random(2_000) < np.where(heavy, 0.7, 0.2)
    users = pl.DataFrame({"user_id": range(2_000), "gender": np.where(woman, "woman", "man")})
    history = pl.concat(
        [users.with_columns(item_id=5), users.filter(heavy).with_columns(item_id=6)]
    )
    audit = audit_lists(
        users.select("user_id", item_id=1, rank=1),
        shop,
        protect={"size": "small"},
        users=users,
        by="gender",
        history=history,
        test=users.select("user_id", item_id=np.where(hit, 1, 2)),
    )
    row = audit.user_classes.row(by_predicate=pl.col("class") == "woman", named=True)
    design = np.column_stack([woman, heavy, ~heavy]).astype(float)
    coefficients, squares, *_ = np.linalg.lstsq(design, hit.astype(float), rcond=None)
    error = np.sqrt(squares[0] / 1_997 * np.linalg.inv(design.T @ design)[0, 0])
    assert row["ndcg_gap"] == pytest.approx(hit[woman].mean() - hit[~woman].mean())
    assert row["ndcg_gap_equally_active"] == pytest.approx(coefficients[0])
    # The two strata's variances, 0.16 and 0.21, are near enough for the textbook error to hold.
    margin = row["ndcg_gap_equally_active_high"] - coefficients[0]
    assert margin == pytest.approx(1.96 * error, rel=0.1)
    assert any("among equally active users" in each for each in audit.findings)
