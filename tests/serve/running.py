"""A real service on 127.0.0.1, and the ways that tests talk to it."""

import hashlib
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

MAX_BODY = 200_000
SETTINGS = ("EVENRANK_TOKEN", "EVENRANK_COUNTERS")
linux = pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux")


@contextmanager
def serving(path, *options, **variables):
    environment = {name: text for name, text in os.environ.items() if name not in SETTINGS}
    options = ["--port", "0", "--poll", "0.02", "--max-body", str(MAX_BODY), *options]
    command = [sys.executable, "-m", "evenrank", "serve", path, *options]
    log = path.with_suffix(".log")
    with log.open("w") as errors:
        process = subprocess.Popen(command, stderr=errors, env=environment | variables)
    try:
        wait_for(lambda: re.search("Serving .*\n", log.read_text()) or process.poll() is not None)
        address = re.search(r"http://127\.0\.0\.1:\d+", log.read_text())
        assert address, log.read_text()
        with httpx.Client(base_url=address[0], trust_env=False, timeout=60) as client:
            client.process, client.log = process, log
            yield client
    finally:
        process.terminate()
        process.wait(60)
    assert "Traceback" not in log.read_text()


def wait_for(condition):
    for _ in range(18_000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("It never happened.")


def install(client, reranker, path):
    reranker.save(path)
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    wait_for(lambda: client.get("/health").json()["policy_sha256"] == checksum)


def bodies(candidates):
    rows = candidates.group_by("user_id", maintain_order=True).agg("item_id", "score").rows()
    return [{"user_id": user, "item_ids": ids, "scores": scores} for user, ids, scores in rows]


def lists_by_user(lists):
    return dict(lists.sort("rank").group_by("user_id").agg("item_id").rows())


def ask_all(client, asked):
    def ask(body):
        answer = client.post("/rerank", json=body).raise_for_status().json()
        assert answer["item_ids"] == [body["item_ids"][at] for at in answer["positions"]]
        return body["user_id"], answer["item_ids"]

    with ThreadPoolExecutor(8) as pool:
        return dict(pool.map(ask, asked))


def scrape(client, policy="policy"):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.name.removeprefix("evenrank_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
        if sample.labels.pop("policy", policy) == policy
    }


def workers_of(client):
    children = Path(f"/proc/{client.process.pid}/task/{client.process.pid}/children").read_text()
    commands = {int(pid): Path(f"/proc/{pid}/cmdline").read_text() for pid in children.split()}
    return [pid for pid, command in commands.items() if "spawn_main" in command]


def shared_folder_of(worker):
    return Path(re.search(r"(/\S*evenrank-\w+)/", Path(f"/proc/{worker}/maps").read_text())[1])


def health(client):
    return client.get("/health").json()
