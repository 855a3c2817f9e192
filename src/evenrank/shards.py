"""Shards of whole users: the one interface that every method's outer loop is written against.

A task is a function of one shard. Values are broadcast by binding them with `functools.partial`,
so that a task can be pickled. Its result is an array, a number or a named tuple of those.
"""

import math
import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, reduce
from itertools import chain, islice, pairwise
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl

from evenrank.arrays import Ints
from evenrank.errors import InputError

Shard = TypeVar("Shard")
Part = TypeVar("Part")


class Shards(ABC, Generic[Shard]):
    """Data split so that all the rows of a user are in one shard."""

    @abstractmethod
    def then(self, task: Callable[[Shard], Part]) -> "Shards[Part]":
        """Shards that hold the task's results, worked out again whenever they are used."""

    @abstractmethod
    def cached(self) -> "Shards[Shard]":
        """The same shards, worked out once and kept where they are."""

    @abstractmethod
    def __iter__(self) -> Iterator[Shard]:
        """Bring each shard to the caller, in a fixed order. Methods do so only through `total`."""

    def total(self, task: Callable[[Shard], Part]) -> Part:
        """Run the task on every shard and add up the parts."""
        return reduce(add, self.then(task))

    def loop(self, passes: "Callable[[Shards[Shard]], Part]") -> Part:
        """Call a function that makes many passes over these shards, wherever passes cost least.

        It may run in another process, so it and its result must pickle. That result may hold
        shards which it made from those given.
        """
        return passes(self)


def add(left: Any, right: Any) -> Any:
    """Add two partial results; tuples add field by field."""
    if isinstance(left, tuple):
        return tuple.__new__(type(left), map(add, left, right))
    return left + right


class LocalShards(Shards[Shard]):
    """Shards on this machine, run from a thread pool.

    `source` is iterated once per pass, so it may be a list or a file that is streamed.
    """

    def __init__(self, source: Iterable[Any], tasks: tuple[Callable[[Any], Any], ...] = ()) -> None:
        self._source = source
        self._tasks = tasks

    def then(self, task: Callable[[Shard], Part]) -> "LocalShards[Part]":
        return LocalShards(self._source, (*self._tasks, task))

    def cached(self) -> "LocalShards[Shard]":
        return LocalShards(list(self))

    def __iter__(self) -> Iterator[Shard]:
        source = iter(self._source)
        first = list(islice(source, 2))
        threads = thread_count() if len(first) > 1 and self._tasks else 1
        if threads == 1:
            yield from map(self._run, chain(first, source))
            return
        pool = _pool(threads, os.getpid())
        running: deque[Future[Shard]] = deque()
        for shard in chain(first, source):
            running.append(pool.submit(self._run, shard))
            if len(running) > 2 * threads:  # Bounds the memory of a streamed source.
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def _run(self, shard: Any) -> Any:
        for task in self._tasks:
            shard = task(shard)
        return shard


def thread_count() -> int:
    """`EVENRANK_THREADS` or, by default, the cores that this process and its container may use."""
    wanted = os.environ.get("EVENRANK_THREADS")
    if not wanted:
        return pl.thread_pool_size()  # It heeds the CPU quota, which `os` does not.
    if not wanted.isdecimal() or int(wanted) < 1:
        raise InputError(f"EVENRANK_THREADS must be a whole number above 0, not {wanted!r}.")
    return int(wanted)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(threads, thread_name_prefix=f"evenrank-{process}")


def user_ranges(offsets: Ints, rows_per_shard: int) -> list[tuple[int, int]]:
    """Cut users into ranges of about equal rows. The cuts never depend on the thread count."""
    users, rows = len(offsets) - 1, int(offsets[-1])
    # A power of two shares out evenly over the usual numbers of cores.
    count = 2 ** round(math.log2(max(rows / rows_per_shard, 1)))
    if count == 1:
        return [(0, users)]
    marks = np.linspace(0, rows, count + 1)[1:-1]
    cuts = {0, users, *np.searchsorted(offsets, marks).tolist()}
    return list(pairwise(sorted(cuts)))
