import numpy as np
import polars as pl
import pytest
from scipy import stats

import evenrank as er

SMALL = {"size": ["small"]}
CONTROL = {"policy": "control"}


def arm(name, small, first_user, users=400, click_rate=0.1, seed=0):
    """Lists of four, in which each slot is a small seller's with this chance."""
    random = np.random.default_rng([seed, first_user])
    slots = np.arange(4 * users)
    is_small = random.random(len(slots)) < small
    return pl.DataFrame(
        {
            "user_id": first_user + slots // 4,
            "item_id": slots % 4
            + np.where(is_small, 0, 10)
            + 4 * random.integers(2, size=len(slots)),
            "rank": slots % 4 + 1,
            "click": random.random(len(slots)) < click_rate,
            "policy": name,
        }
    )


@pytest.fixture(scope="module")
def log():
    return pl.concat([arm("fair", 0.25, 0, click_rate=0.05), arm("control", 0.13, 400)])


def test_two_policies_are_never_pooled(shop, log):
    audit = er.audit_lists(log, shop, baseline={"size": {"small": 0.25}}, fail_under=0.8)
    for name in ("control", "fair"):
        alone = er.audit_lists(log.filter(policy=name), shop, baseline={"size": {"small": 0.25}})
        figures = "share", "exposure", "exposure_low", "verdict"
        assert audit.groups.filter(arm=name)[figures].equals(alone.groups[figures])
        assert audit.arms.filter(arm=name)["share"].item() == pytest.approx(
            alone.groups["share"][0]
        )
        assert alone.arms is None
    assert audit.arms["arm", "failed"].rows() == [("control", True), ("fair", False)]
    assert audit.failed == ["control: size: small"]
    assert audit.findings[0].startswith("In the arm “control”: The check failed")
    pooled = er.audit_lists(log, shop, protect=SMALL, columns={"policy": ""})
    assert f"{pooled.groups['exposure'][0]:.1%}" not in " ".join(audit.findings)


def test_arms_share_the_chance_of_a_false_verdict(shop, log):
    stated = {"baseline": {"size": {"small": 0.15}}}
    alone = er.audit_lists(log.filter(policy="control"), shop, **stated).groups["p_holm"][1]
    together = er.audit_lists(log, shop, **stated).groups.filter(arm="control")["p_holm"][1]
    assert together == pytest.approx(2 * alone)


def test_differences_and_their_intervals_are_those_of_a_t_test_over_users(shop, log):
    items = shop.with_columns(margin=pl.col("item_id") / 10)
    audit = er.audit_lists(log, items, protect=SMALL, arm=CONTROL, value="margin")
    by_user = log.group_by("policy", "user_id").agg(
        share=(pl.col("item_id") < 10).mean(),
        clicks=pl.col("click").sum(),
        value=(pl.col("click") * pl.col("item_id") / 10).sum(),
    )
    row = audit.arms.row(by_predicate=pl.col("arm") == "fair", named=True)
    for name, verdict in {"share": "higher", "clicks": "lower", "value": "lower"}.items():
        own, control = (by_user.filter(policy=each)[name] for each in ("fair", "control"))
        low, high = stats.ttest_ind(own, control, equal_var=False).confidence_interval()
        assert row[f"{name}_difference"] == pytest.approx(own.mean() - control.mean())
        width = row[f"{name}_difference_high"] - row[f"{name}_difference_low"]
        # 1,000 resamples of 1,024 blocks give a standard error to within about 3%.
        assert width == pytest.approx(high - low, rel=0.1)
        assert row[f"{name}_verdict"] == verdict
    assert audit.findings[0].startswith("Against the control “control”, the arm “fair” has clearly")
    assert "margin per list" in audit.html


def test_a_users_repeated_requests_add_no_evidence(shop, log):
    often = log.join(pl.DataFrame({"request_id": range(10)}), how="cross")
    once, repeated = (
        er.audit_lists(each, shop, protect=SMALL, arm=CONTROL).arms["share_difference_low"][1]
        for each in (log, often)
    )
    assert repeated == pytest.approx(once, abs=0.003)  # A tenth of the interval's half-width.


def test_a_small_arm_with_no_click_is_no_clear_loss(shop):
    log = pl.concat(
        [
            arm("new", 0.2, 0, users=15, click_rate=0),
            arm("control", 0.2, 20, 3_000, click_rate=0.01),
        ]
    )
    audit = er.audit_lists(log, shop, protect=SMALL, arm=CONTROL)
    assert audit.arms["clicks_verdict"][1] == "no clear difference"
    assert any("few clicks: 0 against" in each for each in audit.findings)


def test_accuracy_and_the_value_of_hits_come_from_a_test_table(market, lists):
    worst = market.candidates.select(
        "user_id", "item_id", rank=pl.col("score").rank("ordinal").over("user_id")
    )
    log = pl.concat(
        [
            lists.filter(pl.col("user_id") % 2 == 0).with_columns(bucket=0),
            worst.filter(pl.col("user_id") % 2 == 1, pl.col("rank") <= 10).with_columns(bucket=1),
        ]
    )
    test = market.test.with_columns(margin=pl.col("item_id") % 7)
    options = {"protect": {"seller_size": "small"}, "arm": {"bucket": 0}, "value": "margin"}
    arms = er.audit_lists(log, market.items, test=test, **options).arms
    for row in arms.to_dicts():
        own = test.filter(pl.col("user_id") % 2 == int(row["arm"]))
        its_lists = log.join(own, "user_id", how="semi")
        assert row["ndcg"] == pytest.approx(er.evaluate_lists(its_lists, test=own).overall["ndcg"])
        earned = its_lists.join(own, ["user_id", "item_id"])["margin"].sum()
        assert row["value"] == pytest.approx(earned / own["user_id"].n_unique())
    assert arms["ndcg_verdict"].to_list() == [None, "lower"]


def test_groups_that_move_in_opposite_ways_are_found(shop, requests_of):
    items = shop.with_columns(origin=pl.Series(["ES", "CA", "US", "US"] * 10))
    log = pl.concat(
        [requests_of([0, 1, 2], policy="control"), requests_of([5, 1, 2], policy="new")]
    )
    audit = er.audit_lists(log, items, protect={"origin": ["ES", "CA"]}, arm=CONTROL)
    assert audit.arms["exposure_verdict"][1] == "no clear difference"
    assert audit.groups.filter(arm="new")["difference_verdict"][1:].to_list() == ["lower", "higher"]
    assert "“origin: ES”" in audit.findings[0]


def test_an_experiment_on_two_pages_compares_like_with_like(shop):
    parts = [("home", "a", 400), ("home", "b", 400), ("search", "a", 50), ("search", "b", 50)]
    log = pl.concat(
        arm(page, 0.2, 1_000 * place, users).with_columns(side=pl.lit(side))
        for place, (page, side, users) in enumerate(parts)
    )
    arms = er.audit_lists(log, shop, protect=SMALL, arm={"side": "A"}).arms
    assert arms.drop_nulls("control")["arm", "control"].rows() == [
        ("b (home)", "a (home)"),
        ("b (search)", "a (search)"),
    ]


def test_an_arm_of_a_few_users_is_named_and_not_described(shop, log):
    audit = er.audit_lists(pl.concat([log, arm("staff", 1, 900, users=9)]), shop, protect=SMALL)
    assert audit.arms["arm"].to_list() == ["control", "fair"]
    assert audit.summary["slots"] == len(log)
    assert "“staff” has under 10 users" in " ".join(audit.findings)


def test_earlier_lists_are_matched_by_arm(shop, log):
    audit = er.audit_lists(log, shop, protect=SMALL, before=log.reverse())
    assert audit.groups["change"].abs().max() < 1e-12
    with pytest.raises(er.InputError, match="several arms"):
        er.audit_lists(log.drop("policy"), shop, protect=SMALL, before=log)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arm": {"policy": "contrl"}}, "Did you mean 'control'"),
        ({"arm": {"bucket": "a"}}, "no column 'bucket'"),
        ({"arm": "policy"}, "one column and its control"),
        ({"value": "margin"}, "compares arms"),
        ({"arm": CONTROL, "value": "margn"}, "Did you mean 'margin'"),
        ({"arm": CONTROL, "value": "margin", "columns": {"click": ""}}, "column of clicks"),
        ({"arm": CONTROL, "where": "policy = 'control'"}, "no arm but the control"),
    ],
)
def test_bad_usage_names_the_way_out(shop, log, options, message):
    with pytest.raises(er.InputError, match=message):
        er.audit_lists(log, shop.with_columns(margin=1), protect=SMALL, **options)


def test_a_policy_that_varies_within_lists_makes_no_arms(shop, log):
    returns = log.with_columns(policy=pl.format("{} days", pl.col("item_id") % 2 * 30))
    audit = er.audit_lists(returns, shop, protect=SMALL)
    assert (audit.arms, audit.summary["lists"]) == (None, 800)


def as_guests(log, name):
    """The log with no user ids in this arm."""
    user = pl.when(pl.col("policy") != name).then("user_id")
    return log.with_columns(request_id="user_id", user_id=user)


@pytest.mark.parametrize(("guests", "other"), [("control", "fair"), ("fair", "control")])
def test_an_arm_whose_users_cannot_be_compared_stops_no_other(shop, log, guests, other):
    log = as_guests(log, guests)
    users = pl.DataFrame({"user_id": range(800)}).with_columns(odd=pl.col("user_id") % 2)
    options = {"protect": SMALL, "users": users, "by": "odd"}
    audit = er.audit_lists(log, shop, **options)
    assert audit.arms["arm"].to_list() == ["control", "fair"]
    assert audit.user_classes["arm", "users"].rows() == [(other, 200)] * 2
    assert audit.summary["by"] == ["odd"]
    assert f"Groups of users are not compared in “{guests}”" in audit.html
    with pytest.raises(er.InputError, match="only 0 users"):
        er.audit_lists(log.filter(policy=guests), shop, **options)
    with pytest.raises(er.InputError, match="no column 'age'"):
        er.audit_lists(log, shop, **options | {"by": "age"})


@pytest.mark.parametrize(("guests", "other"), [("control", "fair"), ("fair", "control")])
def test_an_arm_that_the_test_table_lacks_has_no_accuracy(shop, log, guests, other):
    log = as_guests(log, guests)
    test = log.filter(policy=other, rank=1).select("user_id", "item_id", margin=2)
    options = {"protect": SMALL, "arm": CONTROL, "value": "margin"}
    audit = er.audit_lists(log, shop, test=test, **options)
    assert audit.arms.filter(arm=guests)["ndcg", "value"].row(0) == (None, None)
    assert audit.arms.filter(arm=other)["ndcg", "value"].row(0) == pytest.approx((1, 2))
    assert "accuracy" not in audit.findings[0]
    assert f"Accuracy is undefined in “{guests}”" in audit.html
    with pytest.raises(er.InputError, match="same kind of id"):
        er.audit_lists(log, shop, test=test.with_columns(pl.col("user_id") + 900), **options)


@pytest.mark.parametrize("no_click", [False, None])
def test_an_arm_with_no_clicks_has_no_demand(shop, log, no_click):
    log = log.with_columns(
        click=pl.when(policy="fair").then("click").otherwise(no_click),
        timestamp=pl.datetime(2025, 3, 3 + pl.col("user_id") % 3),
    )
    options = {"protect": SMALL, "baseline": "demand", "period": "day", "fail_under": 0.1}
    audit = er.audit_lists(log, shop, arm=CONTROL, **options)
    alone = er.audit_lists(log.filter(policy="fair"), shop, **options)
    assert audit.groups.filter(arm="fair")["baseline"].equals(alone.groups["baseline"])
    assert set(audit.groups.filter(arm="control")["verdict"]) == {"undefined"}
    assert audit.failed == ["control: size: small"]
    assert "“control” has no clicks" in audit.html


@pytest.mark.parametrize("absent", ["user_id", "request_id"])
def test_the_latest_version_that_is_large_enough_is_checked(shop, requests_of, absent):
    log = pl.concat(
        [
            requests_of([10, 11], policy="home", policy_checksum="first"),
            requests_of([10, 11], policy="home", policy_checksum="second"),
            requests_of([0, 1], users=9, policy="home", policy_checksum="third"),
        ]
    )
    log = log.drop(absent)
    audit = er.audit_lists(log, shop, protect=SMALL, baseline="catalogue", fail_under=0.8)
    assert audit.failed == ["home (second): size: small"]
    assert "“home (third)” has under 10" in " ".join(audit.findings)


def test_a_stray_request_gives_no_headline(shop, requests_of):
    stray = requests_of([10, 11], users=1, policy="stray").drop("user_id")
    home = requests_of([0, 10], [11, 12], policy="home").drop("user_id")
    audit = er.audit_lists(pl.concat([home, stray]), shop, protect=SMALL)
    assert "stray" not in audit.findings[0]
    assert audit.summary["arms_left_out"] == ["stray"]
    with pytest.raises(er.InputError, match="too few lists in the control: 1"):
        er.audit_lists(pl.concat([home, stray]), shop, protect=SMALL, arm={"policy": "stray"})


def test_public_rankings_are_described_side_by_side(shop, requests_of):
    log = pl.concat(requests_of([item, 11], users=1, policy=f"chart {item}") for item in (0, 10))
    audit = er.audit_lists(log.drop("user_id"), shop, protect=SMALL)
    assert audit.arms["share"].to_list() == [0.5, 0]
