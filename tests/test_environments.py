"""The same results from two threads, and in a forked worker."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import evenrank as er
from evenrank.shards import thread_count


@pytest.fixture(params=[er.OFAiR(), er.Targets(share=0.3)], ids=repr)
def work(request, market):
    arguments = {
        "protect": {"seller_size": "small"},
        "history": market.ratings,
        "caps": {"seller": 2},
    }
    reranker = er.Reranker(market.items, method=request.param, **arguments).fit(market.candidates)
    random = np.random.default_rng(0)
    users, ids = (
        np.arange(3_000) % market.n_users,
        random.integers(market.n_items, size=(3_000, 80)),
    )
    scores = random.random(ids.shape)

    def lists(_=None):
        one = reranker.rerank_one("new", list(map(str, ids[0])), scores[0], history=ids[1])
        return reranker.rerank_arrays(users, ids, scores)[0].tolist(), one[0].tolist()

    return lists


def test_calling_threads(work):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [work()] * 8


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker(work):
    expected, context = work(), multiprocessing.get_context("fork")
    worker = context.Process(target=lambda: os._exit(work() != expected), daemon=True)
    worker.start()
    worker.join(120)
    assert worker.exitcode == 0


# Lays a made-up cgroup, of version 1 or 2, over the real ones in a mount namespace of its own.
IN_A_CONTAINER = """
mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup || exit 77
if group=$(grep -E ':(.*,)?cpu(,.*)?:' /proc/self/cgroup); then
    mkdir -p "cpu${group##*:}" && cd "cpu${group##*:}"
    echo 100000 > cpu.cfs_quota_us; echo 100000 > cpu.cfs_period_us
else
    group=$(cat /proc/self/cgroup); mkdir -p ".${group##*:}" && cd ".${group##*:}"
    echo cpu > cgroup.controllers; echo 100000 100000 > cpu.max
fi
"$0" -c "from evenrank.shards import thread_count; print(thread_count())"
"""


@pytest.mark.skipif(not shutil.which("unshare"), reason="needs Linux's unshare")
def test_threads_follow_a_quota_of_one_cpu(monkeypatch):
    for name in ("EVENRANK_THREADS", "POLARS_MAX_THREADS"):
        monkeypatch.delenv(name, raising=False)
    if thread_count() == 1:
        pytest.skip("needs more than one core")
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", IN_A_CONTAINER, sys.executable]
    ran = subprocess.run(command, capture_output=True, text=True)
    if ran.returncode == 77 or ran.stderr.startswith("unshare:"):
        pytest.skip("needs leave to make a mount namespace")
    assert ran.stdout.split() == ["1"], ran.stderr
