"""A service that nobody watches, as files, folders and workers go missing."""

import asyncio
import os
import shutil
import signal

import polars as pl
import pytest
from serve.running import (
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

from evenrank.serve.messages import RerankRequest
from evenrank.serve.service import Service
from evenrank.serve.settings import ServiceSettings
from evenrank.serve.sharing import SharedFolder

BODY = {"item_ids": [1, 2], "scores": [0.5, 0.4]}
ITEMS = pl.DataFrame({"item_id": [1, 2, 3], "size": ["large", "large", "small"]})


def policy(share=0.3):
    return er.Reranker(ITEMS, protect={"size": "small"}, method=er.Targets(share=share))


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "policies").mkdir()
    policy().save(folder / "policy.evenrank")
    return folder


@pytest.fixture
def worker(folder, tmp_path):
    """Starts one more worker of a service, in this process."""
    (tmp_path / "shared").mkdir()

    def start(say=print, **settings):
        settings = ServiceSettings(path=folder, say=say, **settings)
        return Service(settings, SharedFolder(tmp_path / "shared"))

    return start


def ask(service):
    asyncio.run(service.answer("policy", RerankRequest(**BODY)))


@linux
def test_junk_stops_no_worker_and_with_none_left_the_service_ends(folder):
    (folder / "junk.evenrank").write_text("junk")
    with serving(folder, "--workers", "2") as client:
        client.headers["connection"] = "close"
        assert health(client)["refused"] == ["junk.evenrank"]
        assert client.log.read_text().count("junk.evenrank is damaged") == 1
        os.kill(workers_of(client)[0], signal.SIGKILL)
        wait_for(lambda: "its place" in client.log.read_text())
        client.post("/rerank/policy", json=BODY).raise_for_status()

        (folder / "policy.evenrank").write_text("junk")
        for pid in workers_of(client):
            os.kill(pid, signal.SIGKILL)
        assert client.process.wait(180) == 2
    assert "No worker is left" in client.log.read_text()


def test_a_folder_of_junk_alone_is_an_error(folder, worker):
    (folder / "policy.evenrank").write_text("junk")
    with pytest.raises(er.InputError, match=r"policy\.evenrank is damaged"):
        worker()


def test_no_worker_starts_without_a_policy_that_the_others_serve(folder, worker):
    policy().save(path := folder / "home.evenrank")
    first = worker()
    path.write_text("junk")
    with pytest.raises(er.InputError, match=r"home\.evenrank is damaged"):
        worker()
    path.unlink()
    asyncio.run(first.policies.refresh())
    path.write_text("junk")
    assert worker().health().refused == ["home.evenrank"]


def logs(*services):
    return {(each.log, each.lists_not_logged) for each in map(Service.health, services)}


def test_a_log_whose_folder_is_removed_counts_its_loss_for_all_workers(worker, tmp_path):
    (log := tmp_path / "logs" / "shown.jsonl").parent.mkdir()
    said = []
    one = worker(said.append, log=log)
    other = worker(said.append, log=log)
    shutil.rmtree(log.parent)
    assert other.health().log == "failing"
    for service in (one, one, other):
        ask(service)
    assert logs(one, other) == {("failing", 3)}
    assert len(said) == 1
    log.parent.mkdir()
    assert logs(one, other) == {("on", 3)}
    log.unlink()
    ask(one)
    assert len(pl.read_ndjson(log)) == 2


def test_workers_agree_on_a_full_disk(worker, tmp_path):
    resource = pytest.importorskip("resource")
    one, other = (worker([].append, log=tmp_path / "shown.jsonl") for _ in "ab")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (9, limits[1]))
    try:
        ask(one)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    asyncio.run(other.answer("policy", RerankRequest(item_ids=[], scores=[])))
    assert other.health().log == "failing"
    assert logs(one, other) == {("failing", 1)}
    ask(other)
    assert logs(one, other) == {("on", 1)}


def test_a_removed_shared_folder_is_put_back_with_its_prices_and_counts(worker, tmp_path):
    one, other, dead = (worker(log=tmp_path / "shown.jsonl") for _ in range(3))
    for service in (dead, other, one):
        ask(service)
        service.counts()
    debt = one.policy("policy").pacers[0].snapshot().debts
    shutil.rmtree(tmp_path / "shared")
    assert one.counts()["policy", "", "lists"] == 3
    assert (tmp_path / "shared").stat().st_mode & 0o777 == 0o700

    for service in (one, other):
        asyncio.run(service.policies.refresh())
    new = worker(log=tmp_path / "shown.jsonl")
    assert new.counts()["policy", "", "lists"] == 3
    assert new.policy("policy").pacers[0].snapshot().debts == pytest.approx(debt)
    ask(new)
    [shared] = {each.policy("policy").pacers[0].snapshot().debts[0] for each in (one, other, new)}
    assert shared > debt
    new.log._failing.value = True
    assert one.log.failing


def test_another_users_folder_in_its_place_is_not_used(worker, tmp_path, monkeypatch):
    ask(one := worker())
    shutil.rmtree(tmp_path / "shared")
    (tmp_path / "shared").mkdir()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert one.counts()["policy", "", "lists"] == 1
    assert list((tmp_path / "shared").iterdir()) == []


@linux
def test_workers_carry_on_without_their_shared_folder(folder):
    with serving(path := folder / "policy.evenrank", "--workers", "2") as client:
        client.headers["connection"] = "close"
        client.post("/rerank", json=BODY).raise_for_status()
        shared = shared_folder_of(workers_of(client)[0])
        shutil.rmtree(shared.rename(shared.with_suffix(".gone")))
        wait_for(lambda: scrape(client)["lists_total",] == 1)
        install(client, policy(share=0.2), path)
    assert not shared.exists()
