"""What a running service cannot be made to show for certain: its start, its routes, its labels."""

import asyncio
import socket
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import evenrank as er
from evenrank.reranking.policy.policy import METHODS
from evenrank.serve.access import Access, RefusedError

pytest.importorskip("fastapi")

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from evenrank.reranking.policy.opening import open_policy
from evenrank.serve.counters import MOST_VALUES
from evenrank.serve.messages import RerankRequest
from evenrank.serve.metrics import Metrics
from evenrank.serve.service import Service
from evenrank.serve.settings import ServiceSettings
from evenrank.serve.sharing import SharedFolder, WorkerState
from evenrank.serve.shown_log import ShownList, ShownLog

TOKEN = "a-token-for-this-test"


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("EVENRANK_TOKEN", raising=False)
    monkeypatch.delenv("EVENRANK_COUNTERS", raising=False)


@pytest.fixture
def nothing_binds(monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It listened."))


def fitted(market, name):
    method = er.Targets(share=0.5) if name == "targets" else METHODS[name]()
    settings = {"protect": {"seller_size": "small"}, "caps": {"seller": 2}, "method": method}
    return er.Reranker(market.items, history=market.ratings, **settings).fit(market.candidates)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.shop.test"])
def test_off_loopback_needs_a_token_or_a_proxy(cli, nothing_binds, tmp_path, host):
    absent, token = tmp_path / "absent.evenrank", tmp_path / "token"
    token.write_text(TOKEN + "\n")
    refused = cli("serve", absent, "--host", host)
    assert refused.status == 2
    assert all(way in refused.err for way in ("EVENRANK_TOKEN", "--token-file", "--behind-proxy"))
    # With either, it gets as far as the policy.
    assert "no such file" in cli("serve", absent, "--host", host, "--behind-proxy").err
    assert "no such file" in cli("serve", absent, "--host", host, "--token-file", token).err


def test_a_token_file_wins_over_the_variable(monkeypatch, tmp_path):
    monkeypatch.setenv("EVENRANK_TOKEN", "another-" + TOKEN)
    (file := tmp_path / "token").write_text(TOKEN + "\r\n")
    assert Access.for_host("::1", token_file=file, behind_proxy=False).token == TOKEN.encode()


@pytest.mark.parametrize("token", ["", "brief", "two words that are long enough"])
def test_a_weak_token_is_an_error(cli, nothing_binds, monkeypatch, token):
    monkeypatch.setenv("EVENRANK_TOKEN", token)
    status, _, err = cli("serve", "absent.evenrank")
    assert status == 2
    assert "EVENRANK_TOKEN must hold a token" in err


def test_a_missing_extra_gives_the_install_line(cli, nothing_binds, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    status, _, err = cli("serve", "absent.evenrank")
    assert status == 2
    assert 'pip install ".[serve]"' in err


def test_a_port_in_use_is_an_error(cli, market, tmp_path):
    fitted(market, "ofair").save(path := tmp_path / "policy.evenrank")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = cli("serve", path, "--port", taken.getsockname()[1])
    assert status == 2
    assert "another --host or --port" in err


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--fixed-prices"], "no fitted prices. Fit it, or leave out --fixed-prices"),
        (["--fixed-prices", "--workers", 2], "leave out --fixed-prices"),
        (["--fixed-prices", "--counters", "redis://:hunter2@127.0.0.1"], "only one"),
        (["--counters", "http://:hunter2@127.0.0.1"], "--counters must be a URL"),
        (["--counters", "redis://127.0.0.1:hunter2/x@127.0.0.1"], "Percent-encode"),
        (["--counters", "redis://127.0.0.1?hunter2=1"], "--counters must be a URL"),
        (["--log", "policy.evenrank"], ".jsonl"),
        (["--log", "absent/shown.jsonl"], "cannot be written"),
    ],
)
def test_options_that_cannot_work_are_errors(cli, nothing_binds, market_folder, options, reason):
    made = er.Reranker("items.csv", protect={"seller_size": "small"}, method=er.Targets(share=0.4))
    made.save("policy.evenrank")
    status, out, err = cli("serve", "policy.evenrank", *options)
    assert status == 2
    assert reason in err
    assert "hunter2" not in out + err


def test_a_folder_with_no_policy_is_an_error(cli, nothing_binds, tmp_path):
    assert "no file here ends in .evenrank" in cli("serve", tmp_path).err


def test_workers_agree_again_after_a_change_that_only_one_saw(market, tmp_path):
    fitted(market, "targets").save(first := tmp_path / "first")
    fitted(market, "boost").save(second := tmp_path / "second")
    (link := tmp_path / "policy.evenrank").symlink_to(first)
    (folder := tmp_path / "shared").mkdir()
    one, other = (
        Service(ServiceSettings(path=link, say=print), SharedFolder(folder)) for _ in "ab"
    )
    for target in (second, first):
        link.unlink()
        link.symlink_to(target)
        asyncio.run(one.policies.refresh())
    asyncio.run(other.policies.refresh())
    asyncio.run(other.answer(None, RerankRequest(item_ids=[1], scores=[1])))
    assert one.policy(None).pacers[0].snapshot().lists == 1


def unchanged(items):
    return ShownList(None, items, range(1, len(items) + 1), items, [False] * len(items), [])


def test_the_log_tells_the_policys_doing_from_the_requests(tmp_path):
    items = pl.DataFrame({"item_id": [1, 2, 3, 4], "seller": ["a", "a", "b", "c"]})
    er.Reranker(items, caps={"seller": 1}).save(path := tmp_path / "policy.evenrank")
    service = Service(ServiceSettings(path=path, say=print, log=tmp_path / "shown.jsonl"))
    asked = {"item_ids": [4, 3, 2, 1], "scores": [0.1, 0.7, 0.8, 0.9], "k": 3}
    for options in ({}, {"pin": ["4", 9]}, {"lift_caps": ["Seller", "seller"]}, {"k": 4}):
        asyncio.run(service.answer(None, RerankRequest(**asked | options)))
    rows = pl.read_ndjson(tmp_path / "shown.jsonl").group_by("request_id", maintain_order=True)
    lists = rows.agg(pl.all()).to_dict(as_series=False)
    assert list(map("".join, lists["item_id"])) == ["134", "491", "123", "134"]
    assert list(map("".join, lists["original_item_id"])) == ["123", "491", "123", "123"]
    assert lists["original_rank"] == [[1, 3, 4], [1, 2, 3], [1, 2, 3], [1, 3, 4]]
    assert lists["policy_checksum"] == [[open_policy(path).checksum] * 3] * 4
    assert lists["pinned"] == [[False] * 3, [True, True, False], [False] * 3, [False] * 3]
    assert lists["lifted_caps"] == [[""] * 3, [""] * 3, ["seller"] * 3, [""] * 3]


def test_a_full_disk_loses_whole_lists_and_says_so_once(tmp_path):
    resource, said = pytest.importorskip("resource"), []
    log = ShownLog(path := tmp_path / "shown.jsonl", said.append, WorkerState())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_500, limits[1]))
    try:
        for request in range(4):
            log.write("policy", "0a", request, unchanged([1, "a\nb", 3]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (log.failing, log.lists_lost, len(said)) == (True, 2, 1)
    log.write("policy", "0a", 4, unchanged([1]))
    assert not log.failing
    assert pl.read_ndjson(path)["item_id"].to_list() == ["1", "a\nb", "3"] * 2 + ["1"]


def service_of(reranker, folder):
    reranker.save(path := folder / "policy.evenrank")
    return Service(ServiceSettings(path=path, say=print, fixed_prices=True))


def ask_at_once(service, bodies):
    async def ask():
        asked = (service.answer(None, body) for body in bodies)
        return await asyncio.gather(*asked, return_exceptions=True)

    return [each["positions"] if isinstance(each, dict) else each for each in asyncio.run(ask())]


def awkward_questions(count):
    random = np.random.default_rng(0)
    for user in range(count):
        ids = random.integers(-1, 330, random.choice([0, 1, 5, 60])).tolist()
        padding = [0] * 3 * (user % 3 == 0)
        yield RerankRequest(
            user_id=[user, str(user), f"new {user}", 2**64, None][user % 5],
            item_ids=[*map(str, ids + padding)] if user % 7 == 0 else ids + padding,
            scores=random.normal(size=len(ids)).round(1).tolist() + padding,
        )


@pytest.mark.parametrize("name", METHODS)
def test_plain_requests_get_the_lists_and_counts_of_any_other(market, tmp_path, name):
    reranker, bodies = fitted(market, name), list(awkward_questions(120))
    plain, full = (service_of(reranker, tmp_path) for _ in "ab")
    lists = ask_at_once(plain, bodies)
    assert lists == ask_at_once(full, [q.model_copy(update={"exclude": []}) for q in bodies])
    assert lists == [
        reranker.rerank_one(q.user_id, q.item_ids, q.scores)[1].tolist() for q in bodies
    ]
    counts = plain.policy(None).counters.settled()
    assert counts == full.policy(None).counters.settled()
    assert counts["lists",] == 120


def test_the_zeros_that_implicit_ends_a_list_with_are_padding(market, tmp_path):
    body = RerankRequest(item_ids=[5, 0, 0], scores=[-1, 0, 0])
    assert ask_at_once(service_of(fitted(market, "boost"), tmp_path), [body] * 3) == [[0]] * 3


def test_a_bad_request_fails_alone_and_each_k_is_honoured(market, tmp_path):
    reranker, ids = fitted(market, "ofair"), list(range(300))
    scores = np.random.default_rng(0).random(300).tolist()
    bodies = [RerankRequest(user_id=1, item_ids=ids, scores=scores, k=k) for k in (3, 5, 3, 1_000)]
    bad = RerankRequest(user_id=1, item_ids=[1, 2], scores=[1, np.inf], k=3)
    error, *lists = ask_at_once(service := service_of(reranker, tmp_path), [bad, *bodies])
    assert isinstance(error, RefusedError)
    assert "scores[1]" in str(error)
    assert lists == [reranker.rerank_one(1, ids, scores, each.k)[1].tolist() for each in bodies]
    assert service.policy(None).counters.settled()["lists",] == 4


def test_labels_stay_text_and_few(tmp_path):
    labels = ['a"} 1\\n{x="', "two\nlines", "é", *(f"s{n}" for n in range(MOST_VALUES + 4))]
    items = pl.DataFrame({"item_id": range(len(labels)), 'sel"ler': labels})
    service = service_of(er.Reranker(items, protect={'sel"ler': labels}), tmp_path)
    ask_at_once(service, [RerankRequest(user_id=1, item_ids=[0, 1], scores=[1, 2])])
    text = generate_latest(Metrics(service)).decode()
    samples = {family.name: family.samples for family in text_string_to_metric_families(text)}
    shares = {sample.labels["value"]: sample.value for sample in samples["evenrank_value_share"]}
    assert len(shares) == MOST_VALUES
    assert [shares[label] for label in labels[:3]] == [0.5, 0.5, 0]
    assert samples["evenrank_values_left_out"][0].value == 7


WARMTH = """
import asyncio, gc, sys
from pathlib import Path
from numba.core.dispatcher import Dispatcher
from evenrank.serve.service import Service
from evenrank.serve.settings import ServiceSettings
from evenrank.reranking.policy.opening import open_policy
from evenrank.serve.messages import RerankRequest

def compiled():
    return sum(len(each.signatures) for each in gc.get_objects() if isinstance(each, Dispatcher))

async def ask(service, bodies):
    for body in bodies:
        few = body.item_ids[:2]
        ways = {"pin": few, "explain": True}, {"shown": few}, {"lift_caps": ["seller"]}
        for more in ({}, {"k": 7}, {"history": body.item_ids}, *ways):
            await service.answer(None, body.model_copy(update=more))

service = Service(ServiceSettings(path=Path(sys.argv[1]), say=print))
print(compiled())
asyncio.run(ask(service, [RerankRequest.model_validate_json(line) for line in sys.stdin]))
print(compiled())
"""


@pytest.mark.parametrize("name", ["boost", "ofair", "pfar", "fair-topk", "targets"])
def test_no_request_waits_for_a_kernel(market, tmp_path, name):
    fitted(market, name).save(path := tmp_path / "policy.evenrank")
    lines = "\n".join(body.model_dump_json(exclude_unset=True) for body in awkward_questions(40))
    command = [sys.executable, "-c", WARMTH, path]
    at_start, at_end = map(int, subprocess.check_output(command, input=lines, text=True).split())
    assert at_end == at_start > 0
