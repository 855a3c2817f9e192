import json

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
    for finding, words in zip(audit.findings[3:], ["less accurate", "fared"], strict=True):
        assert "“gender: woman”" in finding
        assert words in finding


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
    )
    assert audit.user_classes["ndcg"].round(2).to_list() == [0.36, 0.43]
    assert audit.user_classes["ndcg_verdict"].to_list() == ["lower", "higher"]
