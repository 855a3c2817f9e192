"""Lists judged against a policy, and the service's log from end to end."""

import asyncio
import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import evenrank as er
from evenrank.reranking.policy.opening import open_policy
from evenrank.serve.messages import RerankRequest
from evenrank.serve.service import Service
from evenrank.serve.settings import ServiceSettings

FLOOR = 'protect = { size = ["small"] }\n[method]\nshare = 0.3\n'
MONDAY = datetime(2025, 3, 3)


def with_small(count):
    """Ten items of ten sellers, of which so many at the end are small."""
    return [*range(10, 20 - count), *range(count)]


@pytest.fixture
def policy(tmp_path):
    def write(text, name="policy.toml"):
        (path := tmp_path / name).write_text(text)
        return path

    return write


@pytest.fixture(scope="module")
def items(shop):
    """Items 20 to 39 belong to four sellers, and each other item to its own."""
    item = pl.col("item_id")
    return shop.with_columns(seller=pl.when(item < 20).then(item).otherwise(item // 5 * 5))


def overall(audit):
    return audit.constraints.filter(pl.col("start").is_null())


@pytest.mark.parametrize(
    ("counts", "users", "verdict"),
    [
        ([3], 600, "met"),
        ([3, 3, 3, 2], 6_000, "within a tenth"),  # 27.5% is far beyond chance.
        ([3, 2], 600, "missed"),
        ([5, 0], 12, "no clear difference"),
    ],
)
def test_a_floor_fails_only_by_over_a_tenth_and_beyond_chance(
    items, requests_of, policy, counts, users, verdict
):
    lists = requests_of(*map(with_small, counts), users=users)
    audit = er.audit_lists(lists, items, policy=policy(FLOOR))
    assert overall(audit)["achieved", "verdict"].row(0) == (
        pytest.approx(np.mean(counts) / 10),
        verdict,
    )
    assert audit.failed == ["floor on any protected value"] * (verdict == "missed")
    assert ("was missed: it has 25.0% of the slots" in audit.findings[0]) == (verdict == "missed")
    assert any("policy was kept" in each for each in audit.findings) == (
        counts[0] == 3 and not audit.failed
    )


@pytest.mark.parametrize(
    ("measure", "weights"),
    [
        ('"slots"', np.ones(10)),
        ('"exposure"', 1 / np.log2(np.arange(10) + 2)),
        ("[4, 2, 1]", np.array([4, 2, *[1] * 8])),
    ],
)
def test_floors_and_ceilings_are_in_the_policys_measure(
    items, requests_of, policy, measure, weights
):
    text = f"{FLOOR}measure = {measure}\nat_most = {{ size = {{ large = 0.7 }} }}\n"
    audit = er.audit_lists(requests_of(with_small(3), users=2_000), items, policy=policy(text))
    small = weights[7:].sum() / weights.sum()
    assert overall(audit)["achieved"].to_list() == pytest.approx([small, 1 - small])
    both = ["floor on any protected value", "ceiling on size=large"]
    assert audit.failed == {'"slots"': [], '"exposure"': both, "[4, 2, 1]": both}[measure]
    assert audit.groups[audit.summary["column"]][1] == pytest.approx(small)


def test_one_bad_day_fails_though_the_whole_log_passes(items, requests_of, policy):
    days = [
        requests_of(with_small(count), users=200, timestamp=MONDAY + timedelta(days=day))
        .with_columns(pl.col("request_id") + f"-{day}")
        for day, count in enumerate([4, 1, 4, 4])
    ]  # fmt: skip
    audit = er.audit_lists(pl.concat(days), items, policy=policy(FLOOR))
    assert audit.constraints["achieved"].to_list() == pytest.approx([0.325, 0.4, 0.1, 0.4, 0.4])
    assert audit.constraints["verdict"].to_list() == ["met", "met", "missed", "met", "met"]
    assert "missed in the day from 4 Mar 2025: it has 10.0%" in audit.findings[0]
    assert audit.failed


@pytest.mark.parametrize(
    ("guard", "columns", "over"),
    [
        ("", {}, 30),
        ("", {"pinned": pl.col("rank") <= 3}, 0),
        ("", {"pinned": pl.col("rank") <= 2}, 30),  # The policy itself added the third.
        ("", {"lifted_caps": pl.lit("size|seller")}, 0),
        ("", {"lifted_caps": pl.lit("reseller")}, 30),
        ("keep_top = 3", {}, 0),
        ("keep_top = 2", {}, 30),
        ("keep_top = 2", {"pinned": pl.col("rank") == 1}, 0),
    ],
)
def test_a_cap_is_broken_only_by_what_the_policy_placed(
    items, requests_of, policy, guard, columns, over
):
    """Every other list starts with three of one seller. Unknown items may be anybody's."""
    lists = requests_of([20, 21, 22, 1, 2, 3], [20, 21, 25, 97, 98, 99]).with_columns(**columns)
    audit = er.audit_lists(lists, items, policy=policy(f"caps = {{ seller = 2 }}\n{guard}"))
    assert audit.constraints["kind", "lists", "lists_over"].rows() == [("cap", 60, over)]
    assert audit.failed == ["cap on seller"] * (over > 0)
    assert ("missed in 30 of 60 lists, with up to 3" in audit.findings[0]) == (over > 0)
    assert "per seller" in audit.html


def test_only_the_rows_with_the_policys_checksum_are_judged(items, requests_of, policy):
    """The file was replaced twice: first came rows with no checksum, then a lower floor."""
    old, new = policy(FLOOR.replace("0.3", "0.1"), "old.toml"), policy(FLOOR)
    parts = [(0, None), (1, open_policy(old).checksum), (3, open_policy(new).checksum)]
    log = pl.concat(
        [
            requests_of(with_small(count), policy="home", policy_checksum=checksum, timestamp=count)
            for count, checksum in parts
        ],
        how="vertical_relaxed",
    )
    for path, share in ((old, 0.1), (new, 0.3)):
        audit = er.audit_lists(log, items, policy=path)
        name = f"home ({open_policy(path).checksum})"
        assert audit.constraints["arm", "achieved"].rows() == [(name, pytest.approx(share))]
        assert audit.failed == []
        assert "“home (no checksum)”" in audit.findings[-1]
    # The versions that were replaced are reported, and fail no nightly check.
    nightly = er.audit_lists(log, items, baseline={"size": {"small": 0.3}}, fail_under=0.9)
    assert nightly.failed == [f"{name}: size: small"]
    with pytest.raises(er.InputError, match=f"no row is from other.toml.*{parts[1][1]}"):
        er.audit_lists(log, items, policy=policy(FLOOR.replace("0.3", "0.2"), "other.toml"))


@pytest.mark.parametrize(("name", "failed"), [("home.toml", 0), ("policy.toml", 1)])
def test_an_old_log_is_matched_by_the_policys_name(items, requests_of, policy, name, failed):
    arms = {"home": 3, "search": 1}
    log = pl.concat(requests_of(with_small(count), policy=arm) for arm, count in arms.items())
    audit = er.audit_lists(log, items, policy=policy(FLOOR, name))
    assert audit.failed == ["search: floor on any protected value"] * failed


@pytest.mark.parametrize(
    "flag",
    [
        ("--protect", "size=large"),
        ("--measure", "exposure"),
        ("--cap", "seller=3"),
        ("-k", 5),
        ("--columns", "item_id=code"),
    ],
)
def test_a_flag_that_contradicts_the_file_is_an_error(
    cli, items, requests_of, policy, tmp_path, flag
):
    path = policy(f'caps = {{ seller = 2 }}\n{FLOOR}[reading]\ncolumns = {{ item_id = "sku" }}')
    requests_of(with_small(3)).write_csv(tmp_path / "lists.csv")
    items.rename({"item_id": "sku"}).write_csv(tmp_path / "items.csv")
    audit = "audit", "lists", tmp_path / "lists.csv", "--items", tmp_path / "items.csv"
    agreeing = "--protect", "size=small", "--measure", "slots", "-k", 10
    assert cli(*audit, "--policy", path, *agreeing).status == 0
    ran = cli(*audit, "--policy", path, *flag)
    assert ran.status == 2
    assert flag[0] in ran.err


def test_the_policys_column_names_hold_only_where_the_log_lacks_the_usual_ones(
    items, requests_of, policy
):
    path = policy(f'{FLOOR}[reading]\ncolumns = {{ request_id = "page", rank = "pos" }}')
    log = requests_of(with_small(3)).drop("user_id")
    for each in (log, log.rename({"request_id": "page", "rank": "pos"})):
        assert er.audit_lists(each, items, policy=path).summary["lists"] == 60


def test_a_stated_baseline_does_not_widen_the_policys_floor(items, requests_of, policy):
    baseline = {"size": {"small": 0.3, "large": 0.7}}
    audit = er.audit_lists(
        requests_of(with_small(1)), items, policy=policy(FLOOR), baseline=baseline
    )
    assert audit.constraints["achieved"].to_list() == pytest.approx([0.1])


def test_the_services_log_needs_no_other_table_than_the_items(cli, market, market_folder, policy):
    text = 'protect = { seller_size = ["small"] }\ncaps = { seller = 2 }\n[method]\nshare = 0.3\n'
    path = policy(text + "each = { seller = 0.5 }\n")
    reranker = er.Reranker.from_file(path, market.items).fit(market.candidates)
    reranker.save(saved := market_folder / "home.evenrank")
    service = Service(ServiceSettings(path=saved, say=print, log=market_folder / "shown.jsonl"))
    seller = market.items["seller"].mode().min()
    pins = market.items.filter(seller=seller)["item_id"][:3].to_list()
    options = [{}] * 18 + [{"pin": pins}, {"lift_caps": ["seller"]}]
    asked = market.candidates.group_by("user_id", maintain_order=True).agg("item_id", "score")

    async def serve():
        for user, ids, scores in asked.rows():
            body = RerankRequest(user_id=user, item_ids=ids, scores=scores, **options[user % 20])
            await service.answer(None, body)

    asyncio.run(serve())
    audit = "audit", "lists", "shown.jsonl", "--items", "items.csv", "--json"
    ran = cli(*audit, "--policy", saved, "--providers-out", "sellers.csv", "-o", "report.html")
    assert ran.status == 0
    found = json.loads(ran.out)
    rows = pl.DataFrame(found["tables"]["constraints"], infer_schema_length=None)
    rows = rows.filter(pl.col("start").is_null())
    log = pl.read_ndjson("shown.jsonl").cast({"item_id": int, "original_item_id": int})
    small = market.items.filter(seller_size="small")["item_id"].to_list()
    assert rows["achieved"][0] == pytest.approx(log["item_id"].is_in(small).mean())
    was = log["original_item_id"].is_in(small).mean()
    assert found["tables"]["groups"][1]["share_before"] == pytest.approx(was)
    assert "than in the recommender's own order" in found["findings"][0]

    best_effort = rows.filter(kind="best-effort floor")
    assert len(best_effort) == market.items["seller"].n_unique()
    statements = pl.read_csv("sellers.csv")
    assert statements["floor"].to_list() == pytest.approx(best_effort["target"].to_list())
    assert statements["share"].to_list() == pytest.approx(best_effort["achieved"].to_list())

    from_text = json.loads(cli(*audit, "--policy", path).out)
    assert {row["kind"] for row in from_text["tables"]["constraints"]} == {"floor", "cap"}
    assert any("give the saved policy" in each for each in from_text["findings"])
    log.drop("pinned").write_ndjson("shown.jsonl")
    assert cli(*audit, "--policy", path).status == 1


def test_a_best_effort_floor_fails_nothing(items, requests_of, policy):
    policy("seller,share\n10,0.1\n11,0.105\n12,0.5\ngone,0.1\n", "floors.csv")
    path = policy('[method]\nfloors = "floors.csv"')
    audit = er.audit_lists(requests_of(with_small(0)), items, policy=path)
    assert audit.constraints["verdict"].to_list() == ["met", "within a tenth", "short"]
    assert audit.failed == []
    assert audit.providers.drop_nulls("floor")["floor"].to_list() == [0.1, 0.105, 0.5]


@pytest.mark.parametrize("form", ["csv", "pandas"])
def test_an_export_of_the_log_is_read_alike(items, requests_of, policy, tmp_path, form):
    log = requests_of([20, 21, 22, 1], policy="home", lifted_caps="").with_columns(
        pinned=pl.col("rank") < 4, original_item_id=pl.col("item_id") + 1
    )
    path = policy("caps = { seller = 2 }")
    log = pl.concat(
        log.with_columns(policy_checksum=pl.lit(each))
        for each in (open_policy(path).checksum, "001234567e89")
    )
    log.write_csv(tmp_path / "log.csv")
    audit = er.audit_lists(
        tmp_path / "log.csv" if form == "csv" else log.to_pandas(), items, policy=path
    )
    assert audit.failed == []
    assert "home (001234567e89)" in list(audit.arms["arm"])
    assert sum(audit.providers["gained"]) == 2 * 60 * 2
    assert "per seller" in audit.html


@pytest.fixture
def pinned_log(requests_of):
    """Three pins of one seller, then an insert past the end of the recommender's list."""
    is_pin = pl.col("rank") < 4
    return requests_of([20, 21, 22, 1]).with_columns(
        pinned=is_pin, inserted=~is_pin, original_item_id=pl.when(is_pin).then("item_id")
    )


def with_flags(log, true, false):
    return log.with_columns(pl.col("pinned", "inserted").replace_strict({True: true, False: false}))


@pytest.mark.parametrize(("true", "false"), [("TRUE", "FALSE"), ("yes", None), (1.0, 0.0)])
def test_a_log_that_pandas_saved_keeps_its_flags_and_own_order(
    items, pinned_log, policy, tmp_path, true, false
):
    path = tmp_path / "log.csv"
    with_flags(pinned_log, true, false).to_pandas().to_csv(path, index=False)
    assert ",20.0" in path.read_text()
    audit = er.audit_lists(path, items, policy=policy("caps = { seller = 2 }"))
    assert audit.failed == []
    changed = audit.providers.filter(pl.col("slots") > 0)
    assert changed["slots_before", "gained", "inserted"].rows() == [(0, 60, 60), (180, 0, 0)]


@pytest.mark.parametrize(("true", "false"), [("WAHR", "FALSCH"), (-1, 0)])
def test_other_flags_are_refused(items, pinned_log, policy, true, false):
    log = with_flags(pinned_log, true, false)
    with pytest.raises(er.InputError, match="neither true nor false"):
        er.audit_lists(log, items, policy=policy("caps = { seller = 2 }"))


def test_original_items_of_another_kind_are_refused(items, pinned_log):
    log = pinned_log.with_columns(original_item_id=pl.format("sku{}", "original_item_id"))
    with pytest.raises(er.InputError, match="0% of the rows have their original_item_id"):
        er.audit_lists(log, items, protect={"size": "small"})


def test_no_checksum_looks_like_a_number(policy):
    for k in range(1, 20):
        assert open_policy(policy(f"k = {k}\n{FLOOR}")).checksum[0].isalpha()


def test_a_policy_of_caps_alone_leaves_arms_nothing_to_compare(items, requests_of, policy):
    log = pl.concat([requests_of([20, 21], policy="a"), requests_of([20, 25], policy="b")])
    audit = er.audit_lists(log, items, policy=policy("caps = { seller = 1 }"), arm={"policy": "a"})
    assert audit.failed == ["a: cap on seller"]
    assert "nothing to compare" in audit.html


def test_a_ceiling_can_be_on_a_class_that_the_policys_bins_make(items, requests_of, policy):
    text = '[method]\nat_most = { price = { "<20" = 0.3 } }\n[reading]\nbins = { price = [20] }'
    priced = items.with_columns(price=pl.col("item_id") + 0.5)
    audit = er.audit_lists(requests_of([19, 20]), priced, policy=policy(text))
    assert audit.constraints["achieved", "verdict"].rows() == [(0.5, "missed")]
