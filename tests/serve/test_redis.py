"""Machines that share prices through a real Redis, when it or the way to it misbehaves."""

import re
import shutil
import subprocess
import threading
from contextlib import ExitStack
from functools import partialmethod

import pytest
from serve.redis_server import PASSWORD, Proxy, Redis, free_port, redis
from serve.running import wait_for

import evenrank as er

pytest.importorskip("fastapi")

from evenrank.serve import redis_sync
from evenrank.serve.service import Service
from evenrank.serve.settings import ServiceSettings


class Machine:
    """A service in this process, which syncs in a thread."""

    def __init__(self, path, url, large):
        self.said = []
        self.service = Service(ServiceSettings(path=path, say=self.said.append, counters=url))
        self.large = large
        self.stop = threading.Event()
        threading.Thread(target=self.service.sync.run, args=[self.stop], daemon=True).start()

    def become(self, state):
        wait_for(lambda: self.service.health().counters == state)

    def serve_one(self):
        """A list with no small seller, which raises the debt by `DEBT_OF_A_LIST`."""
        self.service.policy(None).reranker.rerank(None, [self.large], [1], None, False, {})

    def debt(self):
        return self.service.policy(None).pacers[0].snapshot().debts[0]


DEBT_OF_A_LIST = 0.3 / 310
"""The floor's share of one slot, over 31 lists' worth of slots."""


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def store(stack, tmp_path):
    return stack.enter_context(Redis(tmp_path))


@pytest.fixture
def machine(market, stack, tmp_path):
    method = er.Targets(share=0.3)
    made = er.Reranker(market.items, protect={"seller_size": "small"}, method=method)
    made.fit(market.candidates).save(path := tmp_path / "policy.evenrank")
    large = market.items.filter(seller_size="large")["item_id"][0]

    def start(url):
        started = Machine(path, url, large)
        stack.callback(started.stop.set)
        return started

    return start


def test_a_far_machine_is_heard_beside_a_near_one(machine, store, stack):
    near = machine(store.url)
    near.become("shared")
    start = near.debt()
    served = []

    def after_the_near_one(_):
        """So far away that the near machine writes during every round trip."""
        if len(served) < 30:
            before = store.writes()
            served.append(None)
            near.serve_one()
            wait_for(lambda: near.stop.is_set() or store.writes() > before)

    far = machine(stack.enter_context(Proxy(store, after_the_near_one)).url)
    far.become("shared")
    far.serve_one()
    wait_for(lambda: near.debt() > start + (len(served) + 0.5) * DEBT_OF_A_LIST)
    assert len(served) < 30
    assert far.said == []


def test_paused_writes_are_reported_and_made_up_for(machine, store, monkeypatch):
    monkeypatch.setattr(redis_sync, "_SECONDS_TO_ANSWER", 0.5)
    one = machine(store.url)
    one.become("shared")
    store.client.execute_command("CLIENT PAUSE", 600_000, "WRITE")
    one.serve_one()
    one.become("unreachable")
    assert "out of reach (TimeoutError)" in "".join(one.said)
    one.serve_one()
    store.client.execute_command("CLIENT UNPAUSE")
    one.become("shared")
    assert store.lists() == 2


@pytest.mark.parametrize(
    ("earlier_lists", "losses"),
    [(0, [True, True]), (3, [False, True])],
    ids=["the change, twice", "the total that a fourth change brings"],
)
def test_a_write_whose_reply_is_lost_counts_once(machine, store, stack, earlier_lists, losses):
    to_lose = []
    transactions = []

    def lose(sent):
        if b"EXEC" in sent:
            transactions.append(sent)
        return re.search(rb"\n(RPUSH|SET)\r", sent) and to_lose and to_lose.pop(0)

    one = machine(stack.enter_context(Proxy(store, lose)).url)
    one.become("shared")
    other = machine(store.url)
    other.become("shared")
    start = other.debt()

    def serve_until_heard():
        before = other.debt()
        one.serve_one()
        wait_for(lambda: other.debt() > before + DEBT_OF_A_LIST / 2)

    for _ in range(earlier_lists):
        serve_until_heard()
    to_lose.extend(losses)
    serve_until_heard()
    wait_for(lambda: not to_lose)
    # After any repeat, and a sync of its own, the machine has what the server has.
    enough = len(transactions) + 4
    wait_for(lambda: len(transactions) >= enough)
    assert one.debt() == pytest.approx(start + (earlier_lists + 1) * DEBT_OF_A_LIST)


def test_an_idle_machine_reads_but_does_not_write(machine, store):
    machine(store.url).become("shared")

    def reads():
        return store.client.info("commandstats")["cmdstat_get"]["calls"]

    writes = store.writes()
    enough = reads() + 10
    wait_for(lambda: reads() >= enough)
    assert store.writes() - writes <= 1  # The keys may be due for renewal.


def test_changes_do_not_pile_up(machine, store):
    one = machine(store.url)
    one.become("shared")
    for lists in range(1, 10):
        one.serve_one()
        wait_for(lambda lists=lists: store.lists() == lists)
    assert sum(map(store.client.llen, store.client.keys("*:changes"))) <= 4
    assert all(0 < store.client.ttl(key) <= 60 for key in store.client.keys("*"))


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
@pytest.mark.parametrize(
    ("name", "option", "state"),
    [
        ("IP:127.0.0.1", "", "shared"),
        ("DNS:shop.test", "", "unreachable"),
        ("DNS:shop.test", "&ssl_cert_reqs=none", "shared"),
    ],
)
def test_tls_checks_the_host_name(machine, stack, tmp_path, monkeypatch, name, option, state):
    as_version_5 = partialmethod(redis.SSLConnection.__init__, ssl_check_hostname=False)
    monkeypatch.setattr(redis.SSLConnection, "__init__", as_version_5)
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key"
    command += f" -out certificate -subj /CN=test -addext subjectAltName={name}"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    port = free_port()
    tls = f"--tls-port {port} --tls-cert-file certificate --tls-key-file key --tls-auth-clients no"
    stack.enter_context(Redis(tmp_path, *tls.split()))
    one = machine(
        f"rediss://:{PASSWORD}@127.0.0.1:{port}?ssl_ca_certs={tmp_path}/certificate{option}"
    )
    wait_for(lambda: one.said or one.service.health().counters == "shared")
    assert one.service.health().counters == state
    assert ("SSLCertVerificationError" in "".join(one.said)) == (state == "unreachable")
