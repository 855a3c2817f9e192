"""Users' tables as shards: all that the tables say of one user comes together on one executor."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, TypeGuard

import numpy as np
import polars as pl
import pyarrow as pa
from narwhals.dependencies import is_pyspark_connect_dataframe, is_pyspark_dataframe
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import DataType, NullType

from evenrank.arrays import Ints
from evenrank.errors import InputError, check_count
from evenrank.options import Option
from evenrank.spark.choices import (
    check_values,
    chosen_rows,
    unused_dates,
    with_named_fields,
    with_request_settled,
)
from evenrank.spark.frames import arrow_schema, by_position, from_spark
from evenrank.spark.pickles import PICKLED_ROWS, pickled_rows, uploaded
from evenrank.spark.shards import SparkShards, shuffled
from evenrank.tables import columns, where
from evenrank.tables.arrow import from_arrow
from evenrank.tables.columns import ITEM, REQUEST, TIMESTAMP, USER, Role
from evenrank.tables.files.delimited import Parsed
from evenrank.tables.id_checks import check_few_without_an_item
from evenrank.tables.keys.ids import NOBODY, column_keys
from evenrank.tables.keys.numbering import group_rows
from evenrank.tables.loading import load, standardise
from evenrank.tables.ratings.groups import attribute_columns
from evenrank.tables.reading import Reading
from evenrank.tables.retries import failing_once
from evenrank.tables.table import Notes, Table, TableLike
from evenrank.tables.times import spelling_sample

ROWS_PER_PARTITION = 2_000_000
_ROWS_AT_ONCE = 1 << 20
_MOST_PARTITIONS = 1 << 20
_READ_AS = "Spark DataFrame"
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class ShardTable(Table):
    """One shard's rows of a table. They have no numbers, so an error names their ids."""

    def error(
        self, row: int, problem: str, advice: str = "", *options: Option, guess: bool = False
    ) -> InputError:
        ids = [name for name in (USER, ITEM) if name in self.frame.columns]
        place = "".join(f", {name} {self.frame[name][int(row)]!r}" for name in ids)
        return InputError(
            problem,
            advice,
            *options,
            source=self.source + place,
            guesses=options[:1] if guess else (),
        )

    def row_name(self, row: int) -> str:
        return "another row"


class _Piece(NamedTuple):
    """Some rows of one of a job's tables, on their way to their shard."""

    table: int
    """The table's place among the inputs."""
    frame: pl.DataFrame
    counts: Counter[str]
    """The rows that were read, and what became of any that are not here."""


class Input(NamedTuple):
    """A table whose columns are known to be right."""

    role: Role
    blank: Table
    """The table without its rows."""
    rows: DataFrame | pl.DataFrame
    headers: Sequence[str] = ()
    """The user's names for the columns of a Spark DataFrame."""
    types: Mapping[str, DataType] = {}
    left_out: int = 0
    """The rows of a Spark DataFrame that do not meet the user's condition."""

    def type_of(self, column: str) -> DataType:
        """The Spark type of a standard column."""
        return self.types.get(column, NullType())

    def notes(self, counts: Counter[str]) -> Notes:
        """How the table was read, given what its shards counted."""
        if not counts["rows"]:
            raise InputError("there are columns but no rows.", source=self.blank.source)
        notes = self.blank.notes | dict(sorted(counts.items()))
        if self.left_out:
            notes |= {"rows": notes["rows"] + self.left_out, where.LEFT_OUT: self.left_out}
        check_few_without_an_item(self.blank, self.role, notes, row=None)
        return notes


def is_spark(table: object) -> TypeGuard[DataFrame]:
    """Whether this is a DataFrame of either kind of session, which share no class in Spark 3.5."""
    return is_pyspark_dataframe(table) or is_pyspark_connect_dataframe(table)


def session_of(table: object, role: Role) -> SparkSession:
    """The session of a job's main table."""
    if not is_spark(table):
        raise InputError(
            f"{role.name} must be a Spark DataFrame, not {type(table).__name__}. "
            "Read it with spark.read, or use er.rank or er.Reranker on one machine."
        )
    return table.sparkSession


def on_driver(table: TableLike) -> TableLike:
    """A table by item, as one that a single machine reads."""
    return from_spark(table) if is_spark(table) else table


def open_input(
    source: TableLike, role: Role, reading: Reading, by: str | Sequence[str] | None = None
) -> Input:
    """Check a table's columns, and keep those in use. `by` names a users table's attributes."""
    if not is_spark(source):
        table = load(source, role, reading)
        frame = table.frame.select(USER, *attribute_columns(table, by)) if by else table.frame
        return Input(role, replace(table, frame=frame.clear(), kept_rows=None), frame)
    return failing_once(partial(_open_spark, source, role, by=by), reading, source)


def _open_spark(
    source: DataFrame, role: Role, reading: Reading, by: str | Sequence[str] | None
) -> Input:
    source, left_out = chosen_rows(with_named_fields(source, reading), role, reading)
    check_values(source, role, reading)
    dates = unused_dates(source, role, reading)
    # The executors get only the columns in use, and the rows that are chosen already.
    reading = replace(with_request_settled(source, role, reading), where=None)
    headers = source.columns
    standard = columns.resolve(headers, role, reading.columns, role.name)
    used = list(standard.values())
    if role.extras:
        used += [header for header in columns.others(headers, role) if header not in used]
    if by:
        named = pl.DataFrame(schema=dict.fromkeys(headers, pl.String))
        wanted = attribute_columns(_standard(named, role, reading), by)
        used += [header for header in headers if columns.bare_name(header) in wanted]
    rows = by_position(source).select(*(f"c{headers.index(header)}" for header in used))
    no_rows = pl.DataFrame(arrow_schema(rows.schema).empty_table().rename_columns(used))
    types = dict(zip(standard, (column.dataType for column in rows.schema), strict=False))
    blank = _standard(no_rows, role, reading)
    blank.notes |= {"unused_dates": dates} if dates else {}
    return Input(role, blank, rows, headers=used, types=types, left_out=left_out)


def _standard(frame: pl.DataFrame, role: Role, reading: Reading) -> Table:
    return standardise(Parsed(frame, _READ_AS, is_part=True), role, reading, role.name)


def shard_by_user(
    spark: SparkSession, inputs: Sequence[Input], partitions: int | None, caches: ExitStack
) -> SparkShards[list[Table]]:
    """Shards that each hold some users' rows of every input.

    Rows cross the shuffle as whole Arrow columns, sent by the key that one machine joins on.
    """
    size = _partitions_for(inputs) if partitions is None else partitions
    check_count("partitions", size, 1, _MOST_PARTITIONS)
    size = int(size)
    sent = (_sent(spark, each, place, size) for place, each in enumerate(inputs))
    rows = reduce(lambda rows, more: rows.union(more), sent)
    assemble = partial(_assemble, [each.blank for each in inputs])
    return SparkShards(shuffled(rows, size), assemble, size, caches, may_gather=partitions is None)


def with_one_spelling_of_times(
    shards: SparkShards[list[Table]], blank: Table
) -> SparkShards[list[Table]]:
    """Have every shard read the first table's dates as the whole table would be read."""
    if blank.frame.schema.get(TIMESTAMP) != pl.String or blank.reading.time_format:
        return shards
    shards = shards.cached()
    return shards.then(partial(_with_time_sample, pl.concat(shards.total(_time_sample)).unique()))


def _time_sample(tables: list[Table]) -> list[pl.Series]:
    return [spelling_sample(tables[0], TIMESTAMP)]


def _with_time_sample(sample: pl.Series, tables: list[Table]) -> list[Table]:
    return [replace(tables[0], time_sample=sample.drop_nulls().sort()), *tables[1:]]


def _partitions_for(inputs: Sequence[Input]) -> int:
    rows = sum(
        len(each.rows) if isinstance(each.rows, pl.DataFrame) else each.rows.count()
        for each in inputs
    )
    return max(1, -(-rows // ROWS_PER_PARTITION))


def _sent(spark: SparkSession, table: Input, place: int, size: int) -> DataFrame:
    """An input in pieces, each addressed to one of `size` shards."""
    if isinstance(table.rows, pl.DataFrame):
        return uploaded(spark, _send(table.rows, table.blank.notes, place, size))
    send = partial(_check_and_send, table.role, table.blank.reading, table.headers, place, size)
    return table.rows.mapInArrow(send, PICKLED_ROWS)


def _check_and_send(
    role: Role,
    reading: Reading,
    headers: Sequence[str],
    place: int,
    size: int,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for rows in _in_bulk(batches):
        try:
            frame, _ = from_arrow(rows.rename_columns(headers), role, reading)
            table = _standard(frame, role, reading)
            yield from _send(table.frame, table.notes, place, size)
        except InputError as error:
            error.row = None  # It counts from the start of some partition.
            yield from pickled_rows(0, error)


def _in_bulk(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Spark's small batches, joined so that each shard gets few pieces."""
    waiting, rows = [], 0
    for batch in batches:
        waiting.append(batch)
        rows += len(batch)
        if rows >= _ROWS_AT_ONCE:
            yield pa.Table.from_batches(waiting)
            waiting, rows = [], 0
    if rows:
        yield pa.Table.from_batches(waiting)


def _send(frame: pl.DataFrame, notes: Notes, place: int, size: int) -> Iterator[pa.RecordBatch]:
    """Each shard's rows of a frame. The counts of rows that were dropped go to the first shard."""
    counts = Counter({what: count for what, count in notes.items() if isinstance(count, int)})
    counts["rows"] -= len(frame)
    if +counts or frame.is_empty():
        yield from pickled_rows(0, _Piece(place, frame.clear(), +counts))
    offsets, order = group_rows(_shard_of_rows(frame, size), size)
    for shard in np.flatnonzero(np.diff(offsets)).tolist():
        rows = frame[order[offsets[shard] : offsets[shard + 1]]]
        yield from pickled_rows(shard, _Piece(place, rows, Counter(rows=len(rows))))


def _shard_of_rows(frame: pl.DataFrame, size: int) -> Ints:
    """A user's rows stay together. Guests are spread: by request, or else by item."""
    keys = column_keys(frame[USER])
    if frame[USER].has_nulls():
        others = column_keys(frame[REQUEST if REQUEST in frame.columns else ITEM])
        keys = np.where(keys == NOBODY, others, keys)
    # Multiplying by the golden ratio spreads ids that count up in steps evenly over the shards.
    mixed = keys.view(np.uint64) * _GOLDEN >> np.uint64(32)
    return (mixed * np.uint64(size) >> np.uint64(32)).astype(np.uint32)


def _assemble(blanks: Sequence[Table], pieces: list[_Piece]) -> list[Table]:
    """One shard's table for each input, from the pieces that were sent to it."""
    tables: list[Table] = []
    for place, blank in enumerate(blanks):
        own = [piece for piece in pieces if piece.table == place]
        frames = [piece.frame for piece in own if len(piece.frame)]
        frame = pl.concat(frames or [blank.frame], rechunk=True)
        notes = dict(sum((piece.counts for piece in own), Counter[str]()))
        tables.append(
            ShardTable(
                frame, blank.source, blank.reading, notes=notes, decimal_comma=blank.decimal_comma
            )
        )
    return tables
