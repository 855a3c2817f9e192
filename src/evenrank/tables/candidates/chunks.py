"""A table of candidates or finished lists as shards of whole users, in memory or streamed."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints, offsets_of
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.shards import LocalShards, user_ranges
from evenrank.tables import columns, selection, where
from evenrank.tables.candidates import checks
from evenrank.tables.candidates.arrays import with_padding_marked
from evenrank.tables.candidates.cleaning import Lists, RawLists, check_list_length, clean
from evenrank.tables.columns import (
    CANDIDATES,
    DISTANCE,
    ITEM,
    LISTS,
    RANK,
    REQUEST,
    SCORE,
    USER,
    Role,
    naming,
)
from evenrank.tables.files.delimited import Parsed
from evenrank.tables.files.formats import reading_errors
from evenrank.tables.files.parts import scan_parquet
from evenrank.tables.frames import FrameKind
from evenrank.tables.keys.ids import column_keys, paired_keys
from evenrank.tables.keys.long_columns import keyed_runs, long_column_keys, take
from evenrank.tables.keys.numbering import group_rows, number
from evenrank.tables.loading import load, standardise
from evenrank.tables.nested import list_column
from evenrank.tables.reading import Reading
from evenrank.tables.table import Notes, Table, TableLike

ROWS_PER_SHARD = 1 << 17
STREAM_ABOVE_ROWS = 1 << 23
_ROWS_PER_READ = 1 << 20


class Chunk(NamedTuple):
    """Some users' rows of a table."""

    table: Table
    raw: RawLists
    rows: Ints | int
    """The table's row for each raw candidate or, where they are consecutive, the first."""

    def table_rows(self, positions: Ints) -> Ints:
        """The table's rows for positions in the raw lists."""
        return _table_rows(self.rows, positions)

    def first_rows(self) -> Ints:
        """A row of the table for each list, for whatever a whole list shares."""
        return self.table_rows(self.raw.offsets[:-1])

    def request_keys(self) -> Ints | None:
        """The key of each list's request, where the table has requests."""
        frame = self.table.frame
        return column_keys(frame[REQUEST][self.first_rows()]) if REQUEST in frame else None

    def list_columns(self) -> list[str]:
        """The columns that tell the table's lists apart."""
        if REQUEST not in self.table.frame.columns:
            return [USER]
        return [REQUEST] if self.table.frame[USER].dtype == pl.Null else [USER, REQUEST]

    def clean(self) -> Lists:
        """The cleaned lists."""
        return clean(self.raw)


def _table_rows(rows: Ints | int, positions: Ints) -> Ints:
    return positions.astype(np.int64) + rows if isinstance(rows, int) else rows[positions]


def _error_at(table: Table, rows: Ints | int, position: int, problem: str) -> InputError:
    return table.error(int(_table_rows(rows, np.array([position]))[0]), problem)


class Candidates(NamedTuple):
    """Chunks that can be gone through any number of times."""

    chunks: LocalShards[Chunk]
    notes: Notes
    kind: FrameKind
    first_rank: float | None = None
    """In finished lists with ranks, the rank of the first position: 1, or 0."""
    streamed: bool = False


def read_candidates(source: TableLike, reading: Reading, role: Role = CANDIDATES) -> Candidates:
    """Read candidates. Large Parquet, in one file or many, is streamed if it is grouped by list."""
    if isinstance(source, Candidates):
        return source
    may_stream = role is CANDIDATES and isinstance(source, str | os.PathLike)
    if may_stream and (stream := _stream(Path(source), role, reading)):
        notes = {"source": str(source), "read_as": "Parquet, streamed", "rows": stream.length}
        notes |= {where.LEFT_OUT: stream.left_out} if stream.left_out else {}
        return Candidates(LocalShards(stream), notes, FrameKind(), streamed=True)
    table = load(source, role, reading)
    ranked = role is LISTS and RANK in table.frame.columns and table.frame[RANK].count()
    if ranked:  # In a finished list the rank is the order shown, whatever the scores were.
        table.frame = table.frame.drop(SCORE, strict=False)
    chunks = split_by_user(table, ROWS_PER_SHARD)
    count = sum(len(chunk.raw.user_keys) for chunk in chunks)
    first_rank = checks.first_rank(table, count) if ranked else None
    return Candidates(LocalShards(chunks), table.notes, table.kind, first_rank)


def split_by_user(table: Table, rows_per_shard: int) -> list[Chunk]:
    """Cut a table into chunks, with lists in order of first appearance."""
    scores, ranks = _scores_and_ranks(table)
    _check_lists_named(table)
    items = long_column_keys(table.frame[ITEM])
    named_by = [table.frame[name] for name in (USER, REQUEST) if name in table.frame]
    offsets, whose = keyed_runs(named_by)
    lists = number(reduce(paired_keys, whose))
    users = whose[0][lists.first_rows]
    order = None
    if len(lists.keys) < len(lists.codes):
        offsets, order = group_rows(np.repeat(lists.codes, np.diff(offsets)), len(lists.keys))
        items = take(items, order)
        scores = take(scores, order)
        ranks = None if ranks is None else take(ranks, order)
    check_list_length(int(np.diff(offsets).max()))
    if SCORE in table.frame.columns and table.frame[SCORE].count():
        scores = with_padding_marked(offsets, items, scores)
        checked = checks.Ordered(offsets, items, scores, ranks)
    else:
        checked = checks.Ordered(offsets, items, None, -scores)
    checks.check_one_list_each(table, checked, order)
    checks.check_same_direction(table, checked)
    chunks = []
    for first, last in user_ranges(offsets, rows_per_shard):
        part = slice(int(offsets[first]), int(offsets[last]))
        rows = part.start if order is None else order[part]
        raw = RawLists(
            users[first:last],
            offsets[first : last + 1] - part.start,
            items[part],
            scores[part],
            None if ranks is None else ranks[part],
            partial(_error_at, table, rows),
        )
        chunks.append(Chunk(table, raw, rows))
    return chunks


def _check_lists_named(table: Table) -> None:
    """A row may lack its user or its request, but not both."""
    if REQUEST not in table.frame.columns and (ids := table.frame[USER]).has_nulls():
        raise InputError(
            f"{USER} is empty." if ids.count() else "no column says whose list a row is in.",
            "Name a user or request column with {} or {}.",
            naming(USER),
            naming(REQUEST),
            source=table.source,
            row=table.row_number(ids.is_null().arg_true()[0]) if ids.count() else None,
        )


def _scores_and_ranks(table: Table) -> tuple[Floats, Floats | None]:
    present = [name for name in (SCORE, RANK) if name in table.frame.columns]
    given = {name: table.numbers(name) for name in present if table.frame[name].count()}
    if not given:
        guessed = columns.best_guesses(table.headers, CANDIDATES, table.reading.columns)
        guesses = [Option("columns", guessed)] if guessed else []
        raise InputError(
            "no score or rank column says which items come first.",
            "Name it with {} or {}; where lower is better, with {}.",
            *(guesses or [naming(SCORE)]),
            naming(RANK),
            naming(DISTANCE),
            source=table.source,
            guesses=guesses,
        )
    if RANK in given and len(absent := np.flatnonzero(~np.isfinite(given[RANK]))):
        raise table.error(int(absent[0]), "rank is not a finite number. Give every row a rank.")
    if SCORE not in given:
        return -given[RANK], None
    table.frame = table.frame.with_columns(pl.Series(SCORE, given[SCORE]))
    return given[SCORE], given.get(RANK)


@dataclass(frozen=True)
class _Stream(Iterable[Chunk]):
    path: Path
    rows: pl.LazyFrame
    length: int
    cuts: list[int]
    """Rows at which a list starts, about one read apart, and the number of rows."""
    role: Role
    reading: Reading
    left_out: int = 0
    """The rows that do not meet the user's condition."""

    def __iter__(self) -> Iterator[Chunk]:
        for start, end in pairwise(self.cuts):
            with reading_errors(self.path):
                frame = self.rows.slice(start, end - start).collect()
            parsed = Parsed(frame, "Parquet", header_row=start, is_part=True)
            table = standardise(parsed, self.role, self.reading, str(self.path))
            yield from split_by_user(table, ROWS_PER_SHARD) if len(table.frame) else ()


def _stream(path: Path, role: Role, reading: Reading) -> _Stream | None:
    with reading_errors(path):
        if (rows := scan_parquet(path, role, reading)) is None:
            return None
        schema = rows.collect_schema()
        height = rows.select(pl.len()).collect().item()
        if height > STREAM_ABOVE_ROWS and selection.request_headers(schema.names(), role, reading):
            # Lists are together here, so the first rows show what tells them apart.
            header = selection.serving_as_request(
                rows.head(_ROWS_PER_READ).collect(), role, reading
            )
            reading = replace(reading, columns={**reading.columns, REQUEST: header or ""})
        headers = columns.id_headers(schema.names(), role, reading.columns)
        whose = [headers[name] for name in (USER, REQUEST) if name in headers]
        nested = list_column(schema, role, reading)
        per_row = 1.0
        if nested and height:
            lengths = rows.head(1_000).select(pl.col(nested).cast(pl.List(schema[nested].inner)))  # type: ignore[attr-defined]
            per_row = max(lengths.select(pl.first().list.len().mean()).collect().item() or 0, 1)
        if height * per_row <= STREAM_ABOVE_ROWS or not whose:
            return None
        lists = pl.col(whose[0]) if len(whose) == 1 else pl.struct(whose)
        found = (
            rows.select(run=lists.rle().head(int(height * per_row) // 4)).unnest("run").collect()
        )
    offsets = offsets_of(found["len"].to_numpy())
    if offsets[-1] < height or found["value"].n_unique() < len(found):
        return None
    ranges = user_ranges(offsets, max(int(_ROWS_PER_READ / per_row), 1))
    cuts = [*(int(offsets[first]) for first, _ in ranges), height]
    left_out = 0
    if condition := reading.where_of(role):
        named = where.mentioned(schema.names(), condition) or schema.names()[:1]
        for start, end in pairwise(cuts):
            part = rows.slice(start, end - start).select(map(pl.selectors.by_name, named)).collect()
            left_out += int((~where.chosen_rows(part, condition, str(path))).sum())
        if left_out == height:
            raise where.none_chosen(str(path))
    return _Stream(path, rows, height, cuts, role, reading, left_out)
