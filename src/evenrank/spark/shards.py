"""`Shards` on executors. A shard is pickled in rows of a DataFrame, and run by `mapInArrow`."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeAlias

import polars as pl
import pyarrow as pa
from pyspark import StorageLevel, cloudpickle
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from evenrank.errors import InputError
from evenrank.shards import Part, Shard, Shards, add
from evenrank.spark import pickles
from evenrank.spark.frames import arrow_schema
from evenrank.spark.gathered import result_of, run_loop
from evenrank.spark.pickles import PICKLED_ROWS, collected, pickled_rows, unpickled

BYTES_IN_ONE_TASK = 1 << 28
_PARTS_AT_ONCE = 8

Task: TypeAlias = Callable[[Any], Any]
_Output: TypeAlias = Callable[..., Iterator[pa.RecordBatch]]


@dataclass(eq=False)
class SparkShards(Shards[Shard]):
    """At most `size` shards, each a Spark partition.

    Attributes:
        source: What the task is given: other shards, or each shard's `PICKLED_ROWS`.
        caches: Closing it releases every cache; the shards are then worked out from the start.
        may_gather: Whether a loop over shards that are small enough runs in one task.
    """

    source: "SparkShards[Any] | DataFrame"
    task: Task
    size: int
    caches: ExitStack
    may_gather: bool = False
    _kept: DataFrame | None = field(default=None, init=False)
    _bytes: int = field(default=0, init=False)

    def then(self, task: Callable[[Shard], Part]) -> "SparkShards[Part]":
        return SparkShards(self, task, self.size, self.caches, self.may_gather)

    def cached(self) -> "SparkShards[Shard]":
        if self._kept is not None:
            return self
        kept = replace(self)
        kept._kept = self._mapped(_as_pickles)
        # On disk, the system's page cache holds them and the JVM's heap does not.
        with suppress(AnalysisException):  # Serverless Spark keeps nothing.
            kept._kept.persist(StorageLevel.DISK_ONLY)
        self.caches.callback(kept.release)
        kept._bytes = kept._kept.count() * pickles.BYTES_PER_ROW
        return kept

    def release(self) -> None:
        """Give up the cache, if these shards have one."""
        if self._kept is not None:
            with suppress(AnalysisException):
                self._kept.unpersist()
            self._kept = None

    def __iter__(self) -> Iterator[Shard]:
        for _, rows in groupby(self._mapped(_as_pickles).toLocalIterator(), itemgetter("shard")):
            for _, values in pickles.values_by_shard(rows):
                yield from map(_accepted, values)

    def total(self, task: Callable[[Shard], Part]) -> Part:
        """Add up in a tree of fixed shape, so that the driver gets a few parts of many."""
        parts = self.then(task)
        size = self.size
        while size > _PARTS_AT_ONCE:
            size = -(-size // _PARTS_AT_ONCE)
            rows = parts._mapped(partial(_as_pickles, among=size))
            parts = SparkShards(shuffled(rows, size), _add_up, size, self.caches)
        results = collected(parts._mapped(_as_pickles))
        if not results:
            raise InputError("The DataFrame has columns but no rows.")
        total: Part = _add_up(map(_accepted, results))
        return total

    def loop(self, passes: Callable[[Shards[Shard]], Part]) -> Part:
        """In one task where the shards fit; otherwise each pass is a job over their cache."""
        shards = self if self._fits_one_task() else self.cached()
        if not shards._fits_one_task():
            return passes(shards)
        rows, tasks = shards._plan()
        task = partial(_as_one_loop, tasks, passes)
        (pickled,) = collected(rows.coalesce(1).mapInArrow(task, PICKLED_ROWS))
        result: Part = result_of(_accepted(pickled), shards)
        return result

    def to_frame(self, task: Callable[[Shard], pl.DataFrame], schema: StructType) -> DataFrame:
        """The rows that the task makes of every shard, as a lazy DataFrame."""
        return self.then(task)._mapped(partial(_as_rows, arrow_schema(schema)), schema)

    def _fits_one_task(self) -> bool:
        """Judged by the nearest cache, since no task makes a shard much larger."""
        if self._kept is not None:
            return self.may_gather and self._bytes <= BYTES_IN_ONE_TASK
        return isinstance(self.source, SparkShards) and self.source._fits_one_task()

    def _plan(self) -> tuple[DataFrame, Sequence[Task]]:
        """The nearest cache or shuffle, and the tasks from there to these shards."""
        if self._kept is not None:
            return self._kept, [itemgetter(0)]
        if not isinstance(self.source, SparkShards):
            return self.source, [self.task]
        rows, tasks = self.source._plan()
        return rows, [*tasks, self.task]

    def _mapped(self, give: _Output, schema: StructType | str = PICKLED_ROWS) -> DataFrame:
        """The DataFrame that `give` makes of each partition, given the tasks that are to run."""
        # The tasks travel in the function, since Connect has no broadcasts.
        rows, tasks = self._plan()
        # Connect pickles it at each use, and finds a cache only if the bytes have not changed.
        pickled = cloudpickle.dumps(partial(give, tasks))  # type: ignore[no-untyped-call]
        return rows.mapInArrow(partial(_call, pickled), schema)


def shuffled(rows: DataFrame, size: int) -> DataFrame:
    """Bring each shard's pickled rows to the partition of its number."""
    return rows.repartition(size, "route")


def _call(pickled: bytes, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    yield from pickle.loads(pickled)(batches)


def _add_up(parts: Iterable[Any]) -> Any:
    return reduce(add, parts)


def _accepted(result: Any) -> Any:
    """A task's result, or the raising of the error that it sent in its place."""
    if isinstance(result, InputError):
        raise result
    return result


def _outcome(tasks: Sequence[Task], values: list[Any]) -> Any:
    """What the tasks make of some values, or the error in them."""
    if errors := [each for each in values if isinstance(each, InputError)]:
        return min(errors, key=str)
    try:
        return reduce(lambda value, task: task(value), tasks, values)
    except InputError as error:
        return error  # Raised here, it would be retried and then wrapped.


def _as_pickles(
    tasks: Sequence[Task], batches: Iterable[pa.RecordBatch], among: int | None = None
) -> Iterator[pa.RecordBatch]:
    for shard, values in unpickled(batches):
        yield from pickled_rows(shard % among if among else shard, _outcome(tasks, values), shard)


def _as_one_loop(
    tasks: Sequence[Task], passes: Task, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    shards = [_outcome(tasks, values) for _, values in unpickled(batches)]
    yield from pickled_rows(0, _outcome([partial(run_loop, passes)], shards))


def _as_rows(
    schema: pa.Schema, tasks: Sequence[Task], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for _, values in unpickled(batches):
        yield from _accepted(_outcome(tasks, values)).to_arrow().cast(schema).to_batches()
