import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import evenrank as er
from evenrank.audit.results import audit_lists

SMALL = {"size": ["small"]}
MONDAY = datetime(2025, 3, 3)
WORTH = 1 / (pl.col("rank") + 1).log(2)


def make_log(small_by_day, users=30, requests=60):
    """Lists of ten, each with so many small items at its top, and scores that favour them."""
    random, rows = np.random.default_rng(0), []
    for day, small in enumerate(small_by_day):
        for at in range(requests):
            items = [*random.permutation(10)[:small], *10 + random.permutation(30)[: 10 - small]]
            when = MONDAY + timedelta(days=day, minutes=20 * at)
            rows += [
                (when, f"r{day}-{at}", f"u{at % users}", int(item), rank, 1 / rank)
                for rank, item in enumerate(items, 1)
            ]
    names = ["timestamp", "request_id", "user_id", "item_id", "rank", "score"]
    return pl.DataFrame(rows, names, orient="row")


def small(audit):
    return audit.groups.row(by_predicate=pl.col("kind") == "value", named=True)


def exposure(log):
    return log.select(WORTH.filter(pl.col("item_id") < 10).sum() / WORTH.sum()).item()


@pytest.mark.parametrize(
    ("absent", "unit", "lists"),
    [
        ([], "user", 120),
        (["rank"], "user", 120),
        (["rank", "timestamp"], "user", 120),
        (["user_id"], "request", 120),
        (["request_id"], "user", 120),
        (["request_id", "rank"], "user", 120),
        (["request_id", "user_id"], "request", 120),
        (["request_id", "user_id", "timestamp"], "stretch", None),
    ],
)
def test_every_form_of_a_log_gives_the_true_share(shop, absent, unit, lists):
    log = make_log([1, 1])
    audit = audit_lists(
        log.drop(absent).sample(fraction=1, shuffle=True, seed=0), shop, protect=SMALL
    )
    assert small(audit)["share"] == pytest.approx(0.1)
    assert small(audit)["exposure"] == pytest.approx(exposure(log))
    assert (audit.summary["resampled_by"], audit.summary["lists"]) == (unit, lists)


def test_requests_that_share_a_time_are_never_merged(shop):
    log = make_log([1, 3]).drop("request_id").with_columns(pl.col("timestamp").dt.date())
    audit = audit_lists(log, shop, protect=SMALL)
    assert small(audit)["exposure"] == pytest.approx(exposure(log))
    assert audit.summary["lists"] is None
    for ambiguous in (log.drop("rank"), log.drop("timestamp"), log.drop("rank", "timestamp")):
        with pytest.raises(er.InputError, match="request_id"):
            audit_lists(ambiguous, shop, protect=SMALL)


def test_the_services_log_is_read_with_its_guests(cli, shop, tmp_path):
    log = make_log([2, 2]).with_columns(
        pl.col("timestamp").dt.strftime("%Y-%m-%dT%H:%M:%S.123456+00:00"),
        user_id=pl.when(pl.col("user_id").str.len_chars() > 2).then("user_id"),
        policy=pl.lit("home"),
    )
    log.drop("score").write_ndjson(tmp_path / "shown.jsonl")
    shop.write_csv(tmp_path / "items.csv")
    options = "--items", tmp_path / "items.csv", "--protect", "size=small", "--json"
    found = json.loads(cli("audit", "lists", tmp_path / "shown.jsonl", *options).out)
    assert (found["users"], found["lists"], found["period"]) == (20, 120, "day")
    assert found["tables"]["groups"][1]["share"] == pytest.approx(0.2)


@pytest.mark.parametrize("baseline", ["catalogue", "candidates", "demand", "best-group", "stated"])
def test_repeating_every_request_changes_no_verdict(market, lists, baseline):
    protect = {"seller_size": ["small"], "country": ["CA", "IN"]}
    if baseline == "stated":
        baseline = {"seller_size": {"small": 0.06}, "country": {"CA": 0.08, "IN": 0.05}}
    lists = lists.filter(pl.col("user_id") < 40)
    lists = lists.with_columns(click=(pl.col("user_id") + pl.col("item_id")) % 7 == 0)
    repeated = lists.join(pl.DataFrame({"request_id": range(20)}), how="cross")
    once, often = (
        audit_lists(
            each,
            market.items,
            protect=protect,
            baseline=baseline,
            candidates=market.candidates,
            users=market.users,
            by="gender",
        )
        for each in (lists, repeated)
    )
    assert often.summary["lists"] == 20 * once.summary["lists"]
    assert often.groups["verdict"].equals(once.groups["verdict"])
    for column in ("p_holm", "exposure_ratio_low"):
        assert often.groups[column].to_list() == pytest.approx(once.groups[column].to_list())
    assert often.user_classes["exposure_p_holm"].to_list() == pytest.approx(
        once.user_classes["exposure_p_holm"].to_list()
    )


@pytest.mark.parametrize("column", ["rank", "score"])
def test_a_single_ranking_is_described_without_a_test(shop, column):
    ranking = make_log([1], requests=1).select("item_id", column)
    audit = audit_lists(ranking, shop, protect=SMALL, baseline="catalogue", fail_under=0.9)
    assert small(audit)["share"] == pytest.approx(0.1)
    assert small(audit)["verdict"] == "not tested"
    assert small(audit)["exposure_low"] is small(audit)["p_holm"] is None
    assert "not tested" in audit.findings[2]
    assert "clearly" not in audit.html.lower()
    assert audit.failed == ["size: small"]


def test_the_check_is_of_the_latest_period(shop):
    def audit(log, **options):
        return audit_lists(
            log, shop, protect=SMALL, baseline="catalogue", fail_under=0.8, **options
        )

    log = make_log([3, 3, 3, 0])
    fell = audit(log)
    days = [
        exposure(day) / 0.25
        for _, day in log.group_by(pl.col("timestamp").dt.date(), maintain_order=True)
    ]
    assert fell.periods["exposure_ratio"].to_list() == pytest.approx(days)
    assert fell.periods["start"].to_list() == [MONDAY + timedelta(days=day) for day in range(4)]
    assert small(fell)["exposure_ratio"] > 1
    assert fell.failed == ["size: small"]
    assert "the latest day (from 6 Mar 2025)" in fell.findings[0]
    unchecked = audit_lists(log, shop, protect=SMALL)
    assert unchecked.findings[0].startswith("In the latest day")
    assert audit(make_log([0, 0, 0, 3])).failed == []
    assert audit(log, period="week").periods is None
    with pytest.raises(er.InputError, match="timestamp"):
        audit(log.drop("timestamp"), period="day")


def test_a_few_people_or_a_stray_time_make_no_period(shop):
    log = make_log([3, 3, 3, 0])
    late = pl.col("timestamp") >= MONDAY + timedelta(days=3)
    few = log.filter(~late | pl.col("user_id").str.contains("^u[0-8]$"))
    stray = (
        pl.when(pl.col("request_id") == "r0-0").then(datetime(1970, 1, 1)).otherwise("timestamp")
    )
    periods = audit_lists(few.with_columns(timestamp=stray), shop, protect=SMALL).periods
    assert periods["slots"].to_list() == [600, 600, 780]
    assert (periods["start"][0], periods["end"][-1]) == (MONDAY, MONDAY + timedelta(days=4))
    # Each hour has three users, so it takes four hours to make a period.
    hourly = audit_lists(make_log([1]), shop, protect=SMALL, period="hour").periods
    assert hourly["slots"].to_list() == [120] * 5


def test_a_log_in_which_no_item_repeats_is_no_single_ranking(shop):
    log = pl.DataFrame({"item_id": range(40), "rank": [1] * 10 + [2, 3, 4] * 10})
    assert small(audit_lists(log, shop, protect=SMALL))["exposure"] == pytest.approx(exposure(log))


def test_a_real_log_with_no_ids(data):
    log, items = (pl.read_csv(data / "zozo" / name) for name in ("log.csv", "items.csv"))
    audit = audit_lists(
        data / "zozo/log.csv", items, protect={"category": ["c1"]}, baseline="demand"
    )
    rows, ours = (
        log.join(items, on="item_id").rename({"position": "rank"}),
        pl.col("category") == "c1",
    )
    assert small(audit)["exposure"] == pytest.approx(
        rows.select(WORTH.filter(ours).sum() / WORTH.sum()).item()
    )
    assert small(audit)["baseline"] == pytest.approx(
        rows.filter(click=1).select(ours.mean()).item()
    )
    assert (audit.summary["resampled_by"], len(audit.periods)) == ("stretch", 7)
