"""The service as its callers meet it: a real process on 127.0.0.1."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle
from threading import Event

import httpx
import polars as pl
import pytest
from serve.running import (
    MAX_BODY,
    ask_all,
    bodies,
    install,
    lists_by_user,
    scrape,
    serving,
    wait_for,
)

import evenrank as er

pytest.importorskip("fastapi")

PROTECT = {"seller_size": ["small"], "country": ["IN"]}
TOKEN = "a-token-for-this-test"
GOOD = {"user_id": 1, "item_ids": [1, 2], "scores": [0.5, 0.4]}
JSON = {"content-type": "application/json"}


def bare_connection(client):
    return closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=60))


@pytest.fixture(scope="module")
def rerankers(market):
    methods = {
        "ofair": er.OFAiR(relevance_weight=0.7),
        "targets": er.Targets(share=0.5, at_least={"country": {"CA": 0.1}}),
    }
    return {
        name: er.Reranker(
            market.items, protect=PROTECT, history=market.ratings, caps={"seller": 2}, method=method
        ).fit(market.candidates, k=8)
        for name, method in methods.items()
    }


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("serve") / "policy.evenrank"


@pytest.fixture(scope="module")
def running(rerankers, path):
    rerankers["ofair"].save(path)
    with serving(path, "--fixed-prices") as client:
        yield client


@pytest.fixture
def client(running, rerankers, path):
    install(running, rerankers["ofair"], path)
    return running


@pytest.mark.parametrize("name", ["ofair", "targets"])
def test_lists_are_those_of_the_batch_call(running, path, rerankers, market, name):
    install(running, rerankers[name], path)
    shuffled = market.candidates.sample(fraction=1, shuffle=True, seed=0)
    expected = lists_by_user(rerankers[name].rerank(shuffled, k=8))
    assert ask_all(running, bodies(shuffled)) == expected


@pytest.mark.parametrize("method", [er.OFAiR(relevance_weight=0.8), er.Targets(share=0.4)])
def test_lists_are_those_of_the_batch_call_on_movie_lists(running, path, data, movie_lists, method):
    candidates = pl.read_parquet(data / "movie-lists/candidates-nmf.parquet")
    candidates = candidates.with_columns(rank=pl.int_range(1, pl.len() + 1).over("user_id"))
    reranker = er.Reranker(**movie_lists, method=method).fit(candidates)
    install(running, reranker, path)
    assert ask_all(running, bodies(candidates)) == lists_by_user(reranker.rerank(candidates))


def test_ids_come_back_as_they_came(client):
    ids = ["007", 7, "8", 2**53 + 1, 2**64 + 3, "<é>", "7", -1]
    body = {"user_id": "new", "item_ids": ids, "scores": list(range(8, 0, -1))}
    uncapped = [client.post("/rerank", json=body | {"item_ids": [i], "scores": [1]}) for i in ids]
    assert [each.json()["item_ids"] for each in uncapped] == [[i] for i in ids[:-1]] + [[]]
    answer = client.post("/rerank", json=body).json()
    # Unknown items share a capped bucket, "7" repeats 7, and -1 is padding.
    assert sorted(answer["positions"]) == [0, 1, 2, 3]
    assert answer["item_ids"] == [ids[at] for at in answer["positions"]]


@pytest.mark.parametrize("name", ["ofair", "targets"])
def test_a_request_takes_the_fields_of_rerank_one(running, path, rerankers, market, name):
    install(running, rerankers[name], path)
    before, body = scrape(running), bodies(market.candidates)[0]
    ids, scores = [*body["item_ids"], 901], [*body["scores"], 99.0]
    options = {
        "shown": ids[:3],
        "exclude": ids[3:5],
        "pin": ["elsewhere", ids[30]],
        "new_items": {"901": {"seller_size": "small", "country": ["IN", "CA"], "seller": 7}},
        "lift_caps": ["seller"],
    }
    asked = {"item_ids": ids, "scores": scores, "request_id": "r1", **options}
    shown, positions = rerankers[name].rerank_one(None, ids, scores, **options)
    assert running.post("/rerank/policy", json=asked).json() == {
        "item_ids": shown.tolist(),
        "positions": positions.tolist(),
        "policy": "policy",
        "request_id": "r1",
    }
    assert shown[:3].tolist() == ["elsewhere", ids[30], 901]
    small = 1 + (market.items[[shown[1], *shown[3:]]]["seller_size"] == "small").sum()
    after, series = scrape(running), ("value_slots_total", "seller_size", "small")
    assert after[series] - before[series] == small
    assert after["unknown_items_total",] - before["unknown_items_total",] == 2


def test_an_answer_can_give_its_reasons(running, path, rerankers, market):
    install(running, rerankers["targets"], path)
    expected = rerankers["targets"].rerank(market.candidates, explain=True)[:160]
    answers = [
        running.post("/rerank", json=body | {"explain": True}).json()
        for body in bodies(market.candidates)[:40]
    ]
    for field, column in {"reasons": "reason", "original_ranks": "original_rank"}.items():
        given = [each for answer in answers for each in answer[field]]
        assert given[:160] == expected[column].to_list()
    assert "up: any protected value" in expected["reason"]


def test_a_history_stands_in_for_a_new_user(client, market):
    had = dict(market.ratings.group_by("user_id").agg("item_id").rows())
    known = bodies(market.candidates)[:40]
    strangers = [each | {"user_id": f"new {each['user_id']}"} for each in known]
    told = [
        new | {"history": had[old["user_id"]]} for new, old in zip(strangers, known, strict=True)
    ]
    expected = list(ask_all(client, known).values())
    assert list(ask_all(client, told).values()) == expected
    assert list(ask_all(client, strangers).values()) != expected


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        (b"", 400, "Invalid JSON"),
        (b'{"user_id": "\xff"}', 400, "Invalid JSON"),
        (b"[]", 422, "such as"),
        ({"user_id": 1.5}, 422, "user_id: An id is"),
        ({"request_id": "x" * 1_001}, 422, "at most 1,000 characters"),
        ({"inserts": -1}, 422, "inserts: Give true, false, or a whole number"),
        ({"new_items": {"9": {"seller": {}}}}, 422, "new_items: Give features by id"),
        ({"new_items": {"9": {"seler": "a"}}}, 422, "Did you mean 'seller'"),
        ({"lift_caps": ["country"]}, 422, "no cap on 'country'"),
        ({"item_ids": [1, 2.5]}, 422, "item_ids[1]: An id is"),
        ({"item_ids": [True, 2]}, 422, "item_ids[0]: An id is"),
        ({"item_ids": ["a\0b", 2]}, 422, "NUL"),
        ({"scores": [1]}, 422, "one score for each item"),
        ({"scores": [1, "2"]}, 422, "scores[1]"),
        ({"scores": [1, float("nan")]}, 422, "scores[1]: score nan"),
        ({"scores": [10**400, 1]}, 422, "scores[0]"),
        ({"k": 0}, 422, "k: "),
        ({"k": 10**30}, 422, "k: "),
        ({"K": 3}, 422, "K: No such field"),
        ({"history": [[1]]}, 422, "history[0]"),
        ({"user_id": "x" * MAX_BODY}, 413, "--max-body"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_gets_the_reason(running, body, status, reason):
    content = body if isinstance(body, bytes) else json.dumps(GOOD | body)
    response = running.post("/rerank", content=content, headers=JSON)
    assert response.status_code == status
    assert reason in response.json()["detail"]


@pytest.mark.parametrize(("size", "status"), [(MAX_BODY, 200), (MAX_BODY + 1, 413)])
def test_a_body_may_be_as_large_as_the_limit(running, size, status):
    content = json.dumps(GOOD).ljust(size)
    assert running.post("/rerank", content=content, headers=JSON).status_code == status


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused_before_its_end(running, chunked):
    with bare_connection(running) as connection:
        size = {"transfer-encoding": "chunked"} if chunked else {"content-length": str(10**9)}
        connection.request("POST", "/rerank", headers=JSON | size)
        if chunked:
            connection.send(b"%x\r\n%s\r\n" % (MAX_BODY + 1, b" " * (MAX_BODY + 1)))
        assert connection.getresponse().status == 413


def test_a_caller_who_hangs_up_is_counted(running):
    before = scrape(running).get(("requests_total", "400"), 0)
    with bare_connection(running) as connection:
        connection.request("POST", "/rerank", b"{", JSON | {"content-length": "99"})
    wait_for(lambda: scrape(running).get(("requests_total", "400")) == before + 1)


def test_what_a_web_page_could_send_is_refused(client):
    def status(**headers):
        return client.post("/rerank", content=json.dumps(GOOD), headers=JSON | headers).status_code

    assert [status(host=host) for host in ("localhost:1", "127.0.0.1", "[::1]:1")] == [200] * 3
    assert [status(host=host) for host in ("shop.test", "localhost.shop.test:1")] == [421] * 2
    assert client.get("/metrics", headers={"host": "shop.test"}).status_code == 421
    assert status(**{"content-type": "text/plain"}) == 415


def test_metrics_count_what_was_served(running, path, rerankers, market):
    install(running, rerankers["ofair"], path)  # Shares start again only with another policy.
    install(running, rerankers["targets"], path)
    before = scrape(running)
    odd = {"user_id": "new", "item_ids": ["x", "y", "z", "z"], "scores": [4, 3, 2, 1]}
    lists = ask_all(running, [*bodies(market.candidates), odd])
    assert "k=8" in running.post("/rerank", json=GOOD | {"k": 3}).json()["detail"]
    after = scrape(running)
    rise = {key: after[key] - before.get(key, 0) for key in after}

    slots = sum(map(len, lists.values()))
    shown = market.items[[item for user, ids in lists.items() if user != "new" for item in ids]]
    small, indian = shown["seller_size"] == "small", shown["country"] == "IN"
    assert rise["requests_total", "200"] == rise["request_seconds_count",] == len(lists)
    assert rise["requests_total", "422"] == 1
    assert rise["lists_total",] == len(lists)
    assert rise["short_lists_total",] == sum(len(ids) < 8 for ids in lists.values()) > 0
    assert rise["lists_without_history_total",] == 1
    assert rise["candidates_total",] == len(market.candidates) + 3
    assert rise["unknown_items_total",] == 3
    assert rise["slots_total",] == slots
    assert rise["value_slots_total", "seller_size", "small"] == small.sum()
    assert after["protected_share",] == pytest.approx((small | indian).sum() / slots)
    canadian = (shown["country"] == "CA").sum()
    assert after["value_share", "country", "CA"] == pytest.approx(canadian / slots)
    own = market.candidates.group_by("user_id", maintain_order=True).head(8)
    own = own.filter(
        pl.int_range(pl.len()).over("user_id")
        < pl.col("user_id").replace_strict(
            {user: len(ids) for user, ids in lists.items() if user != "new"}
        )
    )
    had = market.items[own["item_id"]]
    before_share = ((had["seller_size"] == "small") | (had["country"] == "IN")).sum() / slots
    assert after["protected_share_before",] == pytest.approx(before_share)
    floor = "any protected value", "8", "floor"
    assert after["constraint_share_before", *floor] == pytest.approx(before_share)
    assert after["constraint_share", *floor] == after["protected_share",]
    assert after["constraint_price", *floor] == pytest.approx(
        rerankers["targets"].prices["price"][0]
    )
    assert (after["protected_floor",], after["value_floor", "country", "CA"]) == (0.5, 0.1)

    install(running, rerankers["ofair"], path)
    assert scrape(running)["slots_total",] == after["slots_total",]
    assert ("protected_floor",) not in scrape(running)


def test_a_swap_under_load_fails_no_request(client, path, rerankers, market):
    expected = {
        name: lists_by_user(reranker.rerank(market.candidates, k=8))
        for name, reranker in rerankers.items()
    }
    asked = [
        body | {"k": 8}
        for body in bodies(market.candidates)
        if len({tuple(lists[body["user_id"]]) for lists in expected.values()}) == 2
    ]
    answered_by, stop = [], Event()

    def keep_asking():
        for body in cycle(asked):
            ids = client.post("/rerank", json=body).raise_for_status().json()["item_ids"]
            [name] = [name for name in expected if expected[name][body["user_id"]] == ids]
            answered_by.append(name)
            if stop.is_set():
                return

    with ThreadPoolExecutor(6) as pool:
        callers = [pool.submit(keep_asking) for _ in range(6)]
        try:
            for name in ["targets", "ofair"] * 3:
                rerankers[name].save(path)
                wait_for(
                    lambda name=name: (
                        answered_by[-30:] == [name] * 30 or any(each.done() for each in callers)
                    )
                )
        finally:
            stop.set()
    assert [each.exception() for each in callers] == [None] * 6


@pytest.mark.parametrize("fault", ["cut off", "not a policy", "removed"])
def test_a_bad_replacement_keeps_the_old_policy(client, path, rerankers, market, fault):
    asked, logged = bodies(market.candidates)[:20], len(client.log.read_text())
    lists, health = ask_all(client, asked), client.get("/health").json()
    if fault == "removed":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:-100] if fault == "cut off" else b"user_id\n1\n")
    wait_for(lambda: client.get("/health").json()["stale"])
    health["stale"] = health["policies"]["policy"]["stale"] = True
    health["refused"] = [path.name]
    assert client.get("/health").json() == health
    assert ask_all(client, asked) == lists
    assert scrape(client)["policy_stale",] == 1
    assert re.search(f"Kept policy .*{path.name}", client.log.read_text()[logged:])
    install(client, rerankers["targets"], path)
    assert not client.get("/health").json()["stale"]


def test_a_token_guards_lists_and_metrics(rerankers, tmp_path):
    rerankers["ofair"].save(path := tmp_path / "policy.evenrank")
    with serving(path, EVENRANK_TOKEN=TOKEN) as client:
        for wrong in (
            b"",
            b"Bearer",
            b"Bearer \xe9",
            b"Basic " + TOKEN.encode(),
            b"Bearer a-token",
        ):
            refused = client.post("/rerank", json=GOOD, headers={"authorization": wrong})
            assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
        assert client.get("/metrics").status_code == 401
        assert client.get("/health").status_code == 200
        assert client.get("/openapi.json").json()["paths"]["/rerank"]["post"]["security"]
        client.headers.update({"authorization": f"Bearer {TOKEN}", "host": "shop.test"})
        assert client.post("/rerank", json=GOOD).status_code == 200
        assert scrape(client)["requests_total", "401"] == 5
    assert TOKEN not in client.log.read_text()


def test_a_request_in_hand_outlasts_a_stop(rerankers, tmp_path):
    rerankers["ofair"].save(path := tmp_path / "policy.evenrank")
    body = json.dumps(GOOD).encode()
    with serving(path, "--behind-proxy") as client, bare_connection(client) as connection:
        headers = {"host": "shop.test", "content-length": str(len(body))}
        connection.request("POST", "/rerank", body[:5], JSON | headers)
        client.get("/health")
        client.process.send_signal(signal.SIGTERM)
        with pytest.raises(httpx.TransportError):
            wait_for(lambda: client.get("/health") is None)
        connection.send(body[5:])
        assert connection.getresponse().status == 200


def test_the_reference_page_stands_alone(running):
    page = running.get("/docs").text
    assert all(word in page for word in ("POST /rerank", "GET /metrics", "history", "positions"))
    assert not re.search(r"<script|<link|src=|https?:|//", page)


@pytest.mark.parametrize("name", ["ofair", "targets"])
def test_schemathesis_finds_no_server_error(running, path, rerankers, name, tmp_path):
    pytest.importorskip("schemathesis")
    install(running, rerankers[name], path)
    before = scrape(running)["requests_total", "200"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{running.base_url}/openapi.json"]
    # A schema cannot say that two lists are equally long, so some bodies that fit it are refused.
    checks = ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]
    options = ["--max-examples", os.environ.get("EVENRANK_EXAMPLES", "60"), "--seed", "1"]
    direct = os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    run = subprocess.run(
        [*command, *checks, *options], cwd=tmp_path, env=direct, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    after = scrape(running)
    assert after["requests_total", "200"] > before
    assert ("requests_total", "500") not in after
