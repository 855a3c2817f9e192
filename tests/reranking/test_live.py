"""Prices that follow traffic."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from bounds import FITTED_DEBT, LEAST_DEBT, LISTS_IN_A_DEBT, owed, standard_error
from hypothesis import given
from hypothesis import strategies as st

import evenrank as er
from benchmarks.pacing import MemoryStore
from evenrank.reranking.pacing.replica import Replica

ITEMS = pl.DataFrame({"item_id": range(400)}).with_columns(
    size=pl.when(pl.col("item_id") < 100).then(pl.lit("small")).otherwise(pl.lit("large")),
    brand=pl.when(pl.col("item_id") % 3 == 0).then(pl.lit("own")).otherwise(pl.lit("other")),
    seller=pl.format("s{}", pl.col("item_id") // 4),
)
WHOLE_POLICY = {"share": 0.3, "at_most": {"brand": {"own": 0.2}}, "each": {"seller": 0.5}}
FAR_BELOW = 0.25
"""A miss of the floor of 0.3 by over twice any that is allowed here: traffic that needs pacing."""


def traffic(count, taste=-0.5, seed=0):
    """Generated requests. `taste` is how much more their users like small sellers."""
    random = np.random.default_rng(seed)
    ids = np.argsort(random.random((count, 400)))[:, :60]
    return ids, random.normal(size=ids.shape) + taste * (ids < 100) + 0.6 * np.sin(ids // 4)


def table(ids, scores):
    requests = np.arange(len(ids)).repeat(ids.shape[1])
    return pl.DataFrame({"request_id": requests, "item_id": ids.ravel(), "score": scores.ravel()})


def reranker(k=10, items=ITEMS, **targets):
    made = er.Reranker(items, protect={"size": "small"}, method=er.Targets(**targets))
    return made.fit(table(*traffic(600, seed=9)), k) if k else made


def served(by, requests, k=None):
    return np.array([by.rerank_one(None, *each, k)[0] for each in zip(*requests, strict=True)])


@pytest.mark.parametrize("fit", [10, None])
def test_a_whole_policy_holds_after_a_change_of_traffic(fit):
    requests, live = traffic(6_000, taste=-1.2), reranker(fit, **WHOLE_POLICY).live()
    lists = served(live, requests)
    start = FITTED_DEBT if fit else 0
    assert (lists < 100).mean() == pytest.approx(0.3, abs=owed(6_000, start))
    either_way = max(owed(6_000, start), owed(6_000, start, LEAST_DEBT))
    assert (lists % 3 == 0).mean() == pytest.approx(0.2, abs=either_way)
    # Below the highest price, a seller's debt is under 1, which is 220·f·(1 − f) lists' worth.
    floor = 0.5 / 100
    assert np.bincount(lists.ravel() // 4).min() > floor * lists.size - 10 * 220 * floor
    assert live.prices["after"][0] == (lists < 100).mean()
    if fit:
        assert (served(reranker(**WHOLE_POLICY), requests) < 100).mean() < FAR_BELOW


def test_a_floor_on_exposure_is_paced_in_exposure():
    lists = served(reranker(share=0.3, measure="exposure").live(), traffic(4_000, taste=-1.2))
    weights = 1 / np.log2(np.arange(2, 12))
    exposure = np.average((lists < 100).mean(axis=0), weights=weights)
    assert exposure == pytest.approx(0.3, abs=owed(4_000))


def test_the_first_list_is_at_the_fitted_prices():
    made, requests = reranker(**WHOLE_POLICY), traffic(1)
    assert made.live().prices["price"].to_numpy() == pytest.approx(made.prices["price"].to_numpy())
    assert (served(made.live(), requests) == served(made, requests)).all()


@pytest.fixture(scope="module")
def whole():
    return reranker(**WHOLE_POLICY)


@given(st.lists(st.lists(st.integers(0, 399), unique=True, max_size=14), max_size=40))
def test_prices_are_those_of_the_rule_applied_to_every_constraint_after_every_list(whole, lists):
    live, fit = whole.live(), whole.prices
    shares, start = fit["floor"].fill_null(fit["ceiling"]).to_numpy(), fit["price"].to_numpy()
    signs = np.where(fit["floor"].is_null(), -1, 1)
    counts_for = np.column_stack(
        [np.arange(400) < 100, np.arange(400) % 3 == 0]
        + [ITEMS["seller"] == name.removeprefix("seller=") for name in fit["value"][2:]]
    )
    units, spans = (
        np.maximum(start, 0.11),
        np.clip(2_200 * shares * (1 - shares), 5, 310),
    )
    debts = np.array([np.roots([1, r**2, -(r**2)]).max() for r in start / units])
    backlogs = np.zeros(len(debts))
    for ids in filter(None, lists):
        shown = live.rerank_one(None, ids, -np.arange(len(ids)), k=14)[0].astype(int)
        counts, part = counts_for[shown].sum(axis=0), 10 / max(len(shown), 10)
        debts = np.where(
            (counts > 0) | (np.arange(len(debts)) < 2), np.maximum(debts, -0.05), debts
        )
        owing = signs * (shares * len(shown) - counts) / spans
        backlogs += (1 - part) * owing
        released = backlogs * (1 - np.exp(-1 / 1_000))
        backlogs -= released
        debts += part * owing + released
    debts = np.maximum(debts, 0)
    assert live.prices["price"].to_numpy() == pytest.approx(units * debts / np.sqrt(1 - debts))


def test_an_outage_or_a_bad_caller_is_soon_forgotten():
    live = reranker(share=0.3).live()
    for _ in range(3_000):
        live.rerank_one(None, np.arange(100, 400), np.arange(300), k=300)
    assert live.prices.row(0)[-2:] == (3.0, True)
    lists = served(live, traffic(1_500))
    assert not live.prices["at_limit"].any()
    assert (lists < 100).sum() - 0.3 * lists.size < 10 * LISTS_IN_A_DEBT
    # A price that has settled corrects chance, so it strays less than slots drawn by lot would.
    chance = standard_error(0.3, 12_000)
    # Until the debt stopped, 29 slots were deferred for each that counted. 3,300 lists follow.
    backlog = 29 * owed(1_200) * np.exp(-3.3)
    assert -chance < (lists[300:] < 100).mean() - 0.3 < chance + backlog


def test_a_surplus_is_not_saved_up():
    live = reranker(share=0.3).live()
    served(live, traffic(2_000, taste=2))
    assert live.prices["price"][0] == 0
    # The debt climbs from its least back to the fitted one, around which chance moves it.
    allowed = owed(2_000, LEAST_DEBT, FITTED_DEBT) + standard_error(0.3, 20_000)
    assert (served(live, traffic(2_000)) < 100).mean() > 0.3 - allowed


def test_each_fitted_length_keeps_the_floor_by_itself():
    live, (ids, scores) = reranker([5, 20], share=0.3).live(), traffic(4_000, taste=-1)
    lists = [live.rerank_one(None, ids[at], scores[at], (5, 20)[at % 2])[0] for at in range(4_000)]
    shares = [(np.array(lists[first::2]) < 100).mean() for first in (0, 1)]
    assert shares == pytest.approx([0.3, 0.3], abs=owed(2_000))
    assert live.prices.select("k", "after").rows() == [(5, shares[0]), (20, shares[1])]


def in_mixed_lengths(live, lengths):
    """The items in all slots. Each request has 200 candidates, of which about 50 are small."""
    random = np.random.default_rng(1)
    shown = []
    for k in lengths:
        ids = random.permutation(400)[:200]
        scores = random.normal(size=200) - 0.5 * (ids < 100) + 0.6 * np.sin(ids // 4)
        shown.append(live.rerank_one(None, ids, scores, k)[0])
    return np.concatenate(shown)


@pytest.mark.parametrize("lengths", [[10, 10, 100], [10] * 19 + [120], [5, 10, 50, 100]], ids=str)
def test_floors_and_ceilings_hold_over_all_slots_at_mixed_lengths(lengths):
    live = reranker(share=0.4, at_most={"brand": {"own": 0.2}}).live()
    in_mixed_lengths(live, np.resize(lengths, 3_000).tolist())
    shown = in_mixed_lengths(live, np.resize(lengths, 3_000).tolist())
    # The backlog has settled, which leaves chance, and prices correct most of that.
    assert (shown < 100).mean() > 0.4 - 2 * standard_error(0.4, len(shown))
    assert (shown % 3 == 0).mean() < 0.2 + 2 * standard_error(0.2, len(shown))


def test_a_floor_that_long_lists_put_out_of_reach_stays_at_its_limit():
    """Even with short lists of nothing else, small sellers get (20 + 50)/220 of the slots."""
    live = reranker(share=0.4).live()
    in_mixed_lengths(live, [10, 10, 200] * 500)
    for k in [200, 10, 10, 10, 10, 10, 10] * 10:
        in_mixed_lengths(live, [k])
        assert live.prices["at_limit"][0]


def test_one_huge_request_moves_the_price_as_one_list_does_and_is_repaid_slowly():
    made = reranker(share=0.3)
    usual, huge = made.live(), made.live()
    large = np.arange(100, 400)
    usual.rerank_one(None, large, large, k=10)
    huge.rerank_one(None, large, large, k=300)
    # The thousandth of the other 290 slots that is released at once is 3% of one list.
    start = made.prices["price"][0]
    assert huge.prices["price"][0] - start == pytest.approx(usual.prices["price"][0] - start, 0.04)
    huge = made.live(previous=huge)
    requests = traffic(3_000)
    more = (served(huge, requests) < 100).sum(axis=1) - (served(usual, requests) < 100).sum(axis=1)
    # It owes 0.3 of 290 slots more, and 95% of that is released within 3,000 lists.
    assert 0.8 * 87 < more.sum() < 87
    assert more[:100].sum() <= 0.1 * 87


def test_new_items_and_pins_count(whole):
    live, new = whole.live(), {901: {"size": "small", "seller": "s70"}}
    live.rerank_one(None, [901, 200], [2, 1], pin=[3], new_items=new)
    after = dict(live.prices.select("value", "after").rows())
    assert after["any protected value"] == 2 / 3
    assert after["seller=s70"] == after["seller=s0"] == after["brand=own"] == 1 / 3


def test_threads_lose_no_count(whole):
    live = whole.live()
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda seed: served(live, traffic(1_000, -1, seed)), range(4))
    lists = np.concatenate(list(parts))
    assert live.prices["after"][0] == (lists < 100).mean() == pytest.approx(0.3, abs=owed(4_000))


def test_a_new_policy_takes_over_the_prices_of_the_constraints_that_it_keeps(whole):
    served(old := whole.live(), traffic(1_000, taste=-1.5))
    changed = WHOLE_POLICY | {"at_most": {"brand": {"own": 0.25}}}
    newer = pl.concat(
        [pl.DataFrame([(999, "small", "own", "a")], ITEMS.schema, orient="row"), ITEMS]
    )
    refit = reranker(items=newer, **changed)
    was, fitted, now = (
        dict(each.prices.select("value", "price").rows()) for each in (old, refit, refit.live(old))
    )
    # Prices far apart, so that the next line shows which of them was taken.
    assert was["any protected value"] > 1.5 * fitted["any protected value"]
    assert now == pytest.approx(was | {name: fitted[name] for name in ("brand=own", "seller=a")})


def test_a_policy_with_no_fit_is_saved_and_paced(tmp_path):
    (made := reranker(None, **WHOLE_POLICY)).save(path := tmp_path / "policy.evenrank")
    requests = traffic(200)
    assert (served(er.Reranker.load(path).live(), requests) == served(made.live(), requests)).all()


def test_other_methods_have_nothing_to_pace():
    with pytest.raises(er.InputError, match=r"Boost.* has no prices.*Targets"):
        er.Reranker(ITEMS, protect={"size": "small"}).live()


def test_machines_keep_a_floor_together_that_none_keeps_alone():
    made = reranker(share=0.3)
    fleet = [made.live() for _ in range(3)]
    store = MemoryStore(fleet[0].paced.pacers[0])
    replicas = [Replica(live.paced.pacers[0], store) for live in fleet]

    def rounds(count, *, synced=True):
        lists = [[] for _ in fleet]
        for seed in range(count):
            for at, (taste, size) in enumerate([(-1.5, 40), (-0.5, 20), (0.5, 20)]):
                replicas[at].sync() if synced else replicas[at].go_alone()
                lists[at] += list(served(fleet[at], traffic(size, taste, 3 * seed + at)) < 100)
        return np.concatenate(lists).mean(), np.mean(lists[0])

    together, first = rounds(50)
    assert together == pytest.approx(0.3, abs=owed(50 * 80))
    assert first < FAR_BELOW
    assert rounds(40, synced=False)[1] > 0.3 - owed(40 * 40)
    store.common = None
    # Each machine has found a debt of its own, so the common one starts anywhere.
    assert rounds(50)[0] == pytest.approx(0.3, abs=owed(50 * 80, LEAST_DEBT))
    for replica in replicas * 2:
        replica.sync()
    prices = [live.prices["price"][0] for live in fleet]
    assert prices == pytest.approx([prices[0]] * 3)


@pytest.fixture(scope="module")
def log():
    """In no order, with a change of taste halfway through its time."""
    rows = table(*map(np.concatenate, zip(traffic(1_500), traffic(1_500, -1.3, 1), strict=True)))
    moment = pl.datetime(2026, 3, 1) + pl.duration(minutes=pl.col("request_id"))
    return rows.with_columns(timestamp=moment).sample(fraction=1, shuffle=True, seed=0)


def test_a_replay_serves_requests_in_order_of_time(whole, log):
    lists, shares, summary = whole.live().replay(log)
    in_order = log.sort("timestamp")
    requests = (in_order[name].to_numpy().reshape(3_000, 60) for name in ("item_id", "score"))
    expected = served(whole.live(), tuple(requests))
    assert lists.sort("timestamp", "rank")["item_id"].to_list() == expected.ravel().tolist()
    last = shares.filter(value="any protected value").row(-1, named=True)
    assert last["live"] == pytest.approx((expected[-shares["requests"][0] :] < 100).mean())
    assert last["before"] < last["fixed"] < FAR_BELOW
    assert last["timestamp"] == log["timestamp"].max()
    assert shares["live"][-1] == 1
    assert summary["missed"] == []


def test_the_command_replays_explains_and_draws(cli, whole, log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole.save("policy.evenrank")
    log.filter(pl.col("request_id") % 10 == 0).write_csv("log.csv")
    command = "rerank", "log.csv", "--load", "policy.evenrank", "-o", "lists.csv"
    ran = cli(*command, "--live", "--explain", "--plot", "shares.svg")
    assert ran.status == 0, ran.err
    assert "at fixed prices" in ran.err
    assert "ceiling 20%" in (tmp_path / "shares.svg").read_text()
    lists = pl.read_csv("lists.csv")
    assert lists["item_id"].equals(whole.live().replay("log.csv").lists["item_id"])
    assert (lists["reason"].is_null() == (lists["rank"] == lists["original_rank"])).all()
    assert "--live" in cli(*command, "--plot", "shares.svg").err


def test_a_floor_that_a_log_cannot_meet_fails_the_command(cli, whole, log, tmp_path):
    whole.save(policy := tmp_path / "policy.evenrank")
    scarce = log.filter(pl.col("item_id") >= 90, pl.col("request_id") < 500).drop("timestamp")
    scarce.write_parquet(path := tmp_path / "log.parquet")
    ran = cli("rerank", path, "--load", policy, "--live", "--json")
    assert ran.status == 1
    assert "misses the floor of 30.00%" in json.loads(ran.out)["missed"][0]
