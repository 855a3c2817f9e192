"""Pickled Python values in rows of a DataFrame, which every kind of session can shuffle and keep.

A value is addressed to a shard. The shard's values reach its task as a list, in order of `place`.
"""

import io
import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any
from uuid import uuid4

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

PICKLED_ROWS = "route int, shard int, place int, value_id long, start long, content binary"
"""The schema of such rows. Each holds the bytes of one value's pickle from `start` on."""
_IN_ARROW = pa.schema(
    dict.fromkeys(("route", "shard", "place"), pa.int32())
    | {"value_id": pa.int64(), "start": pa.int64(), "content": pa.binary()}
)

# Spark 3.5 hands Python 10,000 rows at once whatever their size, from the JVM's own memory.
BYTES_PER_ROW = 1 << 13
_BYTES_PER_BATCH = 1 << 22


class _NarrowingPickler(pickle.Pickler):
    """Sends tables' whole numbers in as few bytes as they need.

    The JVM copies every byte several times, which costs more than all the arithmetic.
    """

    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, pl.DataFrame):
            return NotImplemented
        narrow = [each.shrink_dtype() if each.dtype.is_integer() else each for each in value]
        return _widened, (narrow, value.schema)


def _widened(columns: list[pl.Series], schema: pl.Schema) -> pl.DataFrame:
    return pl.DataFrame({each.name: each for each in columns}).cast(schema)


def pickled_rows(shard: int, value: object, place: int = 0) -> Iterator[pa.RecordBatch]:
    """One value as `PICKLED_ROWS`."""
    file = io.BytesIO()
    _NarrowingPickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    content = file.getbuffer()
    address = {"route": route_to(shard), "shard": shard, "place": place}
    address["value_id"] = uuid4().int % 2**63
    for first in range(0, len(content), _BYTES_PER_BATCH):
        rows = [
            address | {"start": start, "content": content[start : start + BYTES_PER_ROW]}
            for start in range(first, min(first + _BYTES_PER_BATCH, len(content)), BYTES_PER_ROW)
        ]
        yield pa.RecordBatch.from_pylist(rows, _IN_ARROW)


def unpickled(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, list[Any]]]:
    """Each shard's number and values, from batches of `PICKLED_ROWS` in any order."""
    return values_by_shard(row for batch in batches for row in batch.to_pylist())


def values_by_shard(rows: Iterable[Any]) -> Iterator[tuple[int, list[Any]]]:
    """The same from single rows, as the driver gets them."""
    arrived: dict[int, dict[tuple[int, int], dict[int, bytes]]]
    arrived = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        arrived[row["shard"]][row["place"], row["value_id"]][row["start"]] = row["content"]
    for shard in sorted(arrived):
        pickles = arrived.pop(shard)
        yield shard, [_loaded(pickles.pop(key)) for key in sorted(pickles)]


def _loaded(by_start: dict[int, bytes]) -> Any:
    return pickle.loads(b"".join(by_start.pop(start) for start in sorted(by_start)))


def uploaded(spark: SparkSession, batches: Iterable[pa.RecordBatch]) -> DataFrame:
    """Send `PICKLED_ROWS` from the driver. Spark 3.5 takes no Arrow table."""
    return spark.createDataFrame(pa.Table.from_batches(batches).to_pandas(), PICKLED_ROWS)


def collected(rows: DataFrame) -> list[Any]:
    """Bring the values to the driver, in order of shard and place."""
    return [value for _, values in values_by_shard(rows.collect()) for value in values]


def route_to(partition: int) -> int:
    """The number whose hash in Spark is `partition`: Murmur3, seeded with 42, run backwards.

    Hashing the shards' own numbers would leave a third of the partitions empty, and crowd others.
    """
    bits = 2**32

    def divided(number: int, factor: int) -> int:
        return number * pow(factor, -1, bits) % bits

    def rotated(number: int, places: int) -> int:
        return (number >> places | number << 32 - places) % bits

    state = divided(partition ^ partition >> 16, 0xC2B2AE35)
    state = divided(state ^ state >> 13 ^ state >> 26, 0x85EBCA6B)
    state = divided((state ^ state >> 16 ^ 4) - 0xE6546B64, 5)
    key = divided(rotated(divided(rotated(state, 13) ^ 42, 0x1B873593), 15), 0xCC9E2D51)
    return key - bits * (key >= bits // 2)
