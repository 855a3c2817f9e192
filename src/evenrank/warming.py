"""Filling the cache of kernels ahead of time, by running small jobs on generated data.

Numba compiles a kernel once for each set of argument types, so the jobs differ wherever those do.
"""

import multiprocessing
import warnings
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import evenrank as er
from evenrank import compiled
from evenrank.datasets import Marketplace
from evenrank.errors import InputError
from evenrank.progress import announce
from evenrank.shards import thread_count

_MARKET = Marketplace(n_users=200, n_items=100, candidates_per_user=30)
_SHUFFLED = _MARKET.candidates.sample(fraction=1, shuffle=True, seed=0)
_PROTECT = {"seller_size": "small"}
_LOCKS = 61  # Enough that two kernels seldom share one.
_INSERTS = er.Targets(each={"item_id": 0.5}, inserts=1)


def _rerank(method: er.RerankingMethod, *, with_history: bool) -> None:
    """A policy fitted, and applied to a table and to live requests."""
    history = _MARKET.ratings if with_history else None
    reranker = er.Reranker(_MARKET.items, protect=_PROTECT, history=history, method=method)
    reranker.fit(_MARKET.candidates).rerank(_SHUFFLED, explain=True)
    reranker.rerank_one("new", ["1", "2"], [1, 2], history=["3"])
    if isinstance(method, er.Targets):
        live = reranker.live()
        live.replay(_MARKET.candidates.with_columns(request_id="user_id"))
        _ = live.prices


def _rank(stars: Sequence[float], items: int) -> None:
    """Ratings are held as narrowly as their values and the number of items allow."""
    rows = np.arange(max(items, 1_000))
    ratings = pl.DataFrame(
        {
            "user_id": rows // 5,
            "item_id": rows % items,
            "rating": np.resize(stars, len(rows)),
            "timestamp": 10**9 + rows * 1_000,
        }
    )
    er.rank(ratings, bombings=True)
    er.rank(ratings, method=er.Agreement())


def _sweep(**options: Any) -> None:
    er.tradeoff(_MARKET.candidates, _MARKET.items, test=_MARKET.test, step=0.5, **options)


def _audit() -> None:
    er.audit_lists(_MARKET.candidates, _MARKET.items, k=10, protect=_PROTECT, provider="seller")
    er.audit_ratings(_MARKET.ratings, users=_MARKET.users, by=["gender", "age"])


# The longest come first, and neighbours share few kernels, so that no process waits for another.
JOBS: list[Callable[[], None]] = [
    partial(_rerank, er.Targets(share=0.3), with_history=True),
    partial(_rank, (1, 5), 10),
    partial(_rerank, er.OFAiR(), with_history=True),
    partial(_rank, (1, 4.5), 10),
    _audit,
    partial(_rank, (1, 4.1), 10),
    partial(_rerank, _INSERTS, with_history=True),
    partial(_rerank, er.Targets(share=0.3), with_history=False),
    partial(_sweep, methods="targets", protect=_PROTECT, history=_MARKET.ratings),
    partial(_sweep, methods="targets", protect=_PROTECT),
    *(partial(_rank, stars, 2**16) for stars in ((1, 5), (1, 4.5), (1, 4.1))),
    partial(_rerank, er.FairTopK(), with_history=False),
    partial(_sweep, each="seller"),
    partial(_rerank, _INSERTS, with_history=False),
]


def warm() -> list[Path]:
    """Run the jobs on all cores, and give the folders that now hold the kernels."""
    context = multiprocessing.get_context("spawn")  # Polars can hang in a forked child.
    locks = [context.Lock() for _ in range(_LOCKS)]
    processes = min(thread_count(), len(JOBS))
    folders: set[Path] = set()
    announce("Compiling kernels", 0, len(JOBS))
    with ProcessPoolExecutor(processes, context, _start_worker, (locks,)) as pool:
        running = [pool.submit(_run, place) for place in range(len(JOBS))]
        try:
            for done, job in enumerate(as_completed(running), 1):
                folders |= job.result()
                announce("Compiling kernels", done, len(JOBS))
        finally:
            pool.shutdown(cancel_futures=True)
    return sorted(folders)


def _start_worker(locks: Sequence[AbstractContextManager[Any]]) -> None:
    warnings.simplefilter("ignore", UserWarning)  # They are about the generated data.
    compiled.Kernel.lock_for = lambda name: locks[zlib.crc32(name.encode()) % len(locks)]


def _run(place: int) -> set[Path]:
    JOBS[place]()
    kernels = compiled.kernels.values()
    if not all(each.is_kept for each in kernels):
        raise InputError(
            "The compiled kernels could not be saved. "
            "Set NUMBA_CACHE_DIR to a folder that you can write to, on a disk with room."
        )
    return {each.locator.folder.parent for each in kernels if each.locator}
