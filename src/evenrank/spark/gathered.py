"""A loop of many passes inside one task, where a pass costs no job."""

import io
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from pyspark import cloudpickle

from evenrank.shards import LocalShards, Part, Shard, Shards


@dataclass(frozen=True)
class _Gathered(Shards[Shard]):
    """Shards in memory, and the tasks that made them from those that the loop was given."""

    in_memory: Shards[Shard]
    tasks: tuple[Callable[[Any], Any], ...] = ()

    def then(self, task: Callable[[Shard], Part]) -> "_Gathered[Part]":
        return _Gathered(self.in_memory.then(task), (*self.tasks, task))

    def cached(self) -> "_Gathered[Shard]":
        return _Gathered(self.in_memory.cached(), self.tasks)

    def __iter__(self) -> Iterator[Shard]:
        return iter(self.in_memory)


def run_loop(passes: Callable[[Shards[Shard]], object], shards: list[Shard]) -> bytes:
    """The loop's result, pickled with tasks in place of any shards that it holds."""

    class Pickler(cloudpickle.CloudPickler):
        def persistent_id(self, value: object) -> object:
            return list(value.tasks) if isinstance(value, _Gathered) else None

    file = io.BytesIO()
    Pickler(file).dump(passes(_Gathered(LocalShards(shards))))  # type: ignore[no-untyped-call]
    return file.getvalue()


def result_of(pickled: bytes, given: Shards[Any]) -> Any:
    """What `run_loop` pickled, with its shards made again from those given."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, tasks: list[Callable[[Any], Any]]) -> Shards[Any]:
            return reduce(lambda shards, task: shards.then(task), tasks, given)

    return Unpickler(io.BytesIO(pickled)).load()
