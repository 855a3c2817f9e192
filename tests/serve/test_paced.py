"""Floors on live traffic, with real workers and a real Redis on 127.0.0.1."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from pathlib import Path
from threading import Event

import httpx
import numpy as np
import polars as pl
import pytest
from bounds import one_list, owed, standard_error
from serve.redis_server import PASSWORD, Redis
from serve.running import (
    bodies,
    health,
    install,
    linux,
    scrape,
    serving,
    shared_folder_of,
    wait_for,
    workers_of,
)

import evenrank as er

pytest.importorskip("fastapi")

FLOOR = "any protected value", "10", "floor"
PRICE = "constraint_price", *FLOOR


def fitted(market, candidates=None, **targets):
    method = er.Targets(share=0.3, **targets)
    made = er.Reranker(market.items, protect={"seller_size": "small"}, method=method)
    return made.fit(market.candidates if candidates is None else candidates)


@pytest.fixture(scope="module")
def small(market):
    return market.items.filter(seller_size="small")["item_id"].to_list()


@pytest.fixture(scope="module")
def drifted(market, small):
    """Requests from a recommender that has come to like small sellers less."""
    sunk = pl.col("item_id").is_in(small) * pl.col("score").std().over("user_id")
    return bodies(market.candidates.with_columns(pl.col("score") - sunk))


def ask(client, body, path="/rerank"):
    return client.post(path, json=body).raise_for_status().json()


@pytest.fixture
def store(tmp_path):
    with Redis(tmp_path) as server:
        yield server


def test_a_folder_is_served_paced_and_logged(market, drifted, small, tmp_path):
    (folder := tmp_path / "policies").mkdir()
    (home := fitted(market, each={"seller": 0.2})).save(folder / "home.evenrank")
    (boost := er.Reranker(market.items, protect=home.protect)).save(folder / "é b.evenrank")
    (log := tmp_path / "shown.jsonl").touch(0o644)
    with serving(folder, "--log", log) as client:
        live, asked = home.live(), [*drifted[:300], drifted[0] | {"user_id": None}]
        answers = [ask(client, body, "/rerank/home") for body in asked]
        expected = [live.rerank_one(**body)[0].tolist() for body in asked]
        assert [answer["item_ids"] for answer in answers] == expected
        other = ask(client, drifted[0] | {"request_id": 7}, "/rerank/é b")
        assert other["item_ids"] == boost.rerank_one(**drifted[0])[0].tolist()
        assert (other["policy"], other["request_id"]) == ("é b", 7)
        for path in ("/rerank", "/rerank/search"):
            refused = client.post(path, json=drifted[0])
            assert (refused.status_code, "'home'" in refused.text) == (404, True)

        metrics, (price, share) = scrape(client, "home"), live.prices["price", "after"].row(0)
        assert (metrics[PRICE], metrics["constraint_share", *FLOOR]) == (price, share)
        assert metrics["constraint_shortfall", *FLOOR] == pytest.approx(0.3 - share)
        assert metrics["best_effort_floors", "10"] == market.items["seller"].n_unique()
        assert scrape(client, "é b")["lists_total",] == 1

        rows = pl.read_ndjson(log)
        assert log.stat().st_mode & 0o777 == 0o600
        assert rows.columns[:5] == ["timestamp", "request_id", "user_id", "item_id", "rank"]
        assert set(rows["policy"]) == {"home", "é b"}
        logged = rows.group_by("request_id", maintain_order=True).agg(pl.col("item_id").cast(int))
        assert logged.rows() == [(str(a["request_id"]), a["item_ids"]) for a in [*answers, other]]
        assert rows["user_id"].null_count() == 10
        assert er.audit_lists(log, market.items, protect=home.protect).findings
        audited = er.evaluate_lists(log, items=market.items, protect=home.protect).overall["share"]
        assert audited == pytest.approx(rows["item_id"].cast(int).is_in(small).mean())
        log.rename(tmp_path / "yesterday.jsonl")
        wait_for(log.exists)

        hopeless = {"item_ids": sorted(set(range(60)) - set(small))}
        for _ in range(150):
            ask(client, hopeless | {"scores": hopeless["item_ids"]}, "/rerank/home")
        assert health(client)["policies"]["home"]["at_limit"] == ["any protected value"]
        assert len(pl.read_ndjson(log)) == 1_500
        for body in drifted[:30]:
            ask(client, body, "/rerank/home")
        assert health(client)["policies"]["home"]["at_limit"] == []

        price = scrape(client, "home")[PRICE]
        fitted(market, at_most={"country": {"US": 0.9}}).save(folder / "home.evenrank")
        (folder / "é b.evenrank").rename(folder / "search.evenrank")
        (folder / "torn.evenrank").write_text("PK")
        # A poll that overlaps the rename finds the old name stale, so the names come first.
        wait_for(lambda: sorted(health(client)["policies"]) == ["home", "search"])
        wait_for(lambda: health(client)["stale"])
        wait_for(lambda: scrape(client, "home")["policy_reloads_total", "loaded"] == 1)
        assert sorted(health(client)["policies"]) == ["home", "search"]
        assert scrape(client, "home")[PRICE] == pytest.approx(price)
        assert ask(client, drifted[0], "/rerank/search")["item_ids"] == other["item_ids"]


def test_machines_share_prices_and_go_on_without_redis(market, drifted, small, store, tmp_path):
    paths = [tmp_path / name / "policy.evenrank" for name in "ab"]
    for path in paths:
        path.parent.mkdir()
        fitted(market).save(path)
    with (
        serving(paths[0], "--counters", store.url) as one,
        serving(paths[1], EVENRANK_COUNTERS=store.url) as other,
    ):

        def become(state):
            wait_for(lambda: health(one)["counters"] == health(other)["counters"] == state)

        def agree(lists):
            wait_for(lambda: store.lists() == lists)
            wait_for(lambda: scrape(one)[PRICE] == pytest.approx(scrape(other)[PRICE]))

        become("shared")
        start = scrape(other)[PRICE]
        for body in drifted[:200]:
            ask(one, body)
        agree(200)
        # The other machine has served nothing, so any rise beyond rounding came through Redis.
        assert scrape(other)[PRICE] > 1.2 * start

        store.process.send_signal(signal.SIGSTOP)
        become("unreachable")
        lists = [ask(one, body)["item_ids"] for body in drifted]
        for body in bodies(market.candidates)[:100]:
            ask(other, body)
        # The price has mostly risen already, which leaves chance.
        chance = 2.5 * standard_error(0.3, np.size(lists))
        assert np.isin(lists, small).mean() == pytest.approx(0.3, abs=chance)
        assert scrape(one)[PRICE] > scrape(other)[PRICE]
        assert scrape(one)["counters_unreachable",] == 1
        store.process.send_signal(signal.SIGCONT)
        become("shared")
        agree(900)

        price = scrape(one)[PRICE]
        store.stop()
        become("unreachable")
        store.start()
        agree(900)
        [total] = store.client.keys("*:total")
        store.client.set(total, b"not ours")
        wait_for(lambda: store.client.get(total) != b"not ours")
        agree(900)
        assert scrape(one)[PRICE] == pytest.approx(price)
        told = one.log.read_text() + one.get("/health").text + one.get("/metrics").text
    assert "out of reach" in told
    assert PASSWORD not in told


def has_ended(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return "zombie" in Path(f"/proc/{pid}/status").read_text()
    return True


@contextmanager
def load(client, asked, connections):
    """Gives the answers so far, and the requests that got none."""
    answers, failures, stop = [], [], Event()

    def keep_asking(first):
        with httpx.Client(base_url=client.base_url, trust_env=False, timeout=60) as own:
            for body in cycle(asked[first::connections]):
                try:
                    answers.append(ask(own, body))
                except httpx.HTTPError as error:
                    failures.append(error)
                if stop.is_set():
                    return

    with ThreadPoolExecutor(connections) as pool, ExitStack() as stack:
        stack.callback(stop.set)
        callers = [pool.submit(keep_asking, first) for first in range(connections)]
        yield answers, failures
    assert [each.exception() for each in callers] == [None] * connections


@linux
def test_floors_hold_through_the_loss_of_a_worker_of_redis_and_of_the_policy(
    market, drifted, small, store, tmp_path
):
    fitted(market).save(path := tmp_path / "policy.evenrank")
    refitted, log = fitted(market, market.candidates[:9_000]), tmp_path / "shown.jsonl"
    with serving(path, "--workers", "2", "--counters", store.url, "--log", log) as client:
        client.headers["connection"] = "close"
        with load(client, drifted, 4) as (answers, failures):

            def go_on():
                enough = len(answers) + 400
                wait_for(lambda: len(answers) > enough)

            go_on()
            store.stop()
            wait_for(lambda: health(client)["counters"] == "unreachable")
            go_on()
            store.start()
            wait_for(lambda: health(client)["counters"] == "shared")
            install(client, refitted, path)
            go_on()
            assert failures == []
            for killed, pid in enumerate(workers_of(client), 1):  # One of the two is the leader.
                os.kill(pid, signal.SIGKILL)
                wait_for(lambda n=killed: client.log.read_text().count("its place") == n)
                go_on()
        # A connection to a killed worker fails once, and is then made to another.
        assert len(failures) <= 2 * 4
        assert all(isinstance(each, httpx.TransportError) for each in failures)
        shares = np.isin([answer["item_ids"] for answer in answers], small).mean(axis=1)
        # A list may have been counted though its answer was lost.
        allowed = owed(2_000) + len(failures) * one_list(2_000)
        assert np.convolve(shares, np.ones(2_000) / 2_000, "valid").min() > 0.3 - allowed

        assert health(client)["counters"] == "shared"
        rows = [json.loads(line) for line in log.read_text().splitlines()]
        assert {answer["request_id"] for answer in answers} <= {row["request_id"] for row in rows}
        assert [row["rank"] for row in rows] == [*range(1, 11)] * (len(rows) // 10)
        wait_for(lambda: len({scrape(client)["lists_total",] for _ in range(10)}) == 1)
        # A killed worker takes with it the counts of its last fifth of a second.
        assert 0.8 * len(answers) < scrape(client)["lists_total",] <= len(rows) / 10

        workers = workers_of(client)
        folder = shared_folder_of(workers[0])
        assert folder.stat().st_mode & 0o777 == 0o700
        client.process.kill()
        wait_for(lambda: all(map(has_ended, workers)))
        assert not folder.exists()


def test_workers_are_one_service(market, drifted, tmp_path):
    (reranker := fitted(market)).save(path := tmp_path / "policy.evenrank")
    with serving(path, "--workers", "2") as client:
        client.headers["connection"] = "close"
        live = reranker.live()
        for body in drifted[:200]:
            assert ask(client, body)["item_ids"] == live.rerank_one(**body)[0].tolist()
        wait_for(lambda: {scrape(client)["requests_total", "200"] for _ in range(10)} == {200})
        client.process.terminate()
        assert client.process.wait(60) == 128 + signal.SIGTERM
