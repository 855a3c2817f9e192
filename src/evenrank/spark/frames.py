"""Small tables between the driver and Spark, by means that Spark 3.5 and Connect both have."""

from collections.abc import Iterable, Iterator

import polars as pl
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type
from pyspark.sql.types import StructType, TimestampType

from evenrank.spark.pickles import PICKLED_ROWS, collected, pickled_rows, unpickled, uploaded

_MOMENT = pa.timestamp("us", "UTC")


def from_spark(frame: DataFrame) -> pa.Table:
    """A DataFrame's rows, in its own order."""
    batches = collected(by_position(frame).mapInArrow(_as_pickles, PICKLED_ROWS))
    if not batches:
        return arrow_schema(frame.schema).empty_table()
    return pa.Table.from_batches(batches).rename_columns(frame.columns)


def _as_pickles(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    task = TaskContext.get()
    for place, batch in enumerate(batches):
        yield from pickled_rows(task.partitionId() if task else 0, batch, place)


def by_position(frame: DataFrame) -> DataFrame:
    """Columns `c0`, `c1` and so on, since Spark takes a dot in a name for a field of a struct."""
    return frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))


def arrow_schema(schema: StructType) -> pa.Schema:
    """The Arrow types in which Spark gives and takes these columns."""
    # Versions of Spark disagree on how to be told a time zone.
    types = [
        (each.name, _MOMENT if each.dataType == TimestampType() else to_arrow_type(each.dataType))
        for each in schema
    ]
    return pa.schema(types)


def to_spark(spark: SparkSession, frame: pl.DataFrame) -> DataFrame:
    """A DataFrame of these rows, in their order."""
    if not frame.width:
        return spark.createDataFrame([], StructType())
    schema = from_arrow_schema(as_arrow(frame.clear()).schema)
    return (
        uploaded(spark, pickled_rows(0, as_arrow(frame))).coalesce(1).mapInArrow(_as_rows, schema)
    )


def _as_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for _, (table,) in unpickled(batches):
        yield from table.to_batches()


def as_arrow(frame: pl.DataFrame) -> pa.Table:
    """A table with the types that Spark expects: signed integers, and 32-bit offsets."""
    table = frame.to_arrow()
    return table.cast(pa.schema([_for_spark(field) for field in table.schema]))


def _for_spark(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_large_list(kind):
        kind = pa.list_(_for_spark(kind.value_field))
    elif pa.types.is_struct(kind):
        kind = pa.struct([_for_spark(each) for each in kind])
    elif pa.types.is_large_string(kind) or pa.types.is_dictionary(kind) or pa.types.is_null(kind):
        kind = pa.string()
    elif pa.types.is_large_binary(kind):
        kind = pa.binary()
    elif pa.types.is_unsigned_integer(kind):
        kind = pa.int64()
    elif pa.types.is_timestamp(kind):
        kind = _MOMENT
    return field.with_type(kind)
