"""A table of candidates or finished lists as shards of whole users, in memory or streamed."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints
from evenrank.errors import InputError
from evenrank.shards import LocalShards, user_ranges
from evenrank.tables import columns
from evenrank.tables.columns import CANDIDATES, ITEM, LISTS, RANK, SCORE, USER, Role
from evenrank.tables.delimited import Parsed
from evenrank.tables.files import PARQUET, scan_parquet, unreadable
from evenrank.tables.frames import FrameKind
from evenrank.tables.ids import column_keys, group_rows, number
from evenrank.tables.lists import BadScoreError, Lists, RawLists, check_list_length, clean
from evenrank.tables.reading import Reading
from evenrank.tables.table import Notes, Table, TableLike, load, standardise

ROWS_PER_SHARD = 1 << 16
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
        if isinstance(self.rows, int):
            return positions.astype(np.int64) + self.rows
        return self.rows[positions]

    def clean(self) -> Lists:
        """The cleaned lists, with any error naming its row."""
        try:
            return clean(self.raw)
        except BadScoreError as error:
            row = int(self.table_rows(np.array([error.position]))[0])
            raise self.table.error(row, str(error)) from None


class Candidates(NamedTuple):
    """Chunks that can be gone through any number of times."""

    chunks: LocalShards[Chunk]
    notes: Notes
    kind: FrameKind


def read_candidates(source: TableLike, reading: Reading, role: Role = CANDIDATES) -> Candidates:
    """Read candidates. A large Parquet file that is grouped by user is streamed."""
    if isinstance(source, Candidates):
        return source
    may_stream = role is CANDIDATES and isinstance(source, str | os.PathLike)
    if may_stream and (stream := _stream(Path(source), role, reading)):
        notes = {"source": str(source), "read_as": "Parquet, streamed", "rows": stream.length}
        return Candidates(LocalShards(stream), notes, FrameKind())
    table = load(source, role, reading)
    if role is LISTS and RANK in table.frame.columns:
        # In a finished list the rank is the order shown, whatever the scores were.
        table.frame = table.frame.drop(SCORE, strict=False)
    return Candidates(LocalShards(split_by_user(table, ROWS_PER_SHARD)), table.notes, table.kind)


def split_by_user(table: Table, rows_per_shard: int) -> list[Chunk]:
    """Cut a table into chunks, with users in order of first appearance."""
    scores, ranks = _scores_and_ranks(table)
    users, items = column_keys(table.frame[USER]), column_keys(table.frame[ITEM])
    offsets = np.concatenate([[0], np.flatnonzero(users[1:] != users[:-1]) + 1, [len(users)]])
    runs = number(users[offsets[:-1]])
    order = None
    if len(runs.keys) < len(runs.codes):
        offsets, order = group_rows(np.repeat(runs.codes, np.diff(offsets)), len(runs.keys))
        items, scores, ranks = items[order], scores[order], None if ranks is None else ranks[order]
    check_list_length(int(np.diff(offsets).max()))
    chunks = []
    for first, last in user_ranges(offsets, rows_per_shard):
        part = slice(int(offsets[first]), int(offsets[last]))
        raw = RawLists(
            runs.keys[first:last],
            offsets[first : last + 1] - part.start,
            items[part],
            scores[part],
            None if ranks is None else ranks[part],
        )
        chunks.append(Chunk(table, raw, part.start if order is None else order[part]))
    return chunks


def _scores_and_ranks(table: Table) -> tuple[Floats, Floats | None]:
    present = [name for name in (SCORE, RANK) if name in table.frame.columns]
    given = {name: table.numbers(name) for name in present if table.frame[name].count()}
    if not given:
        raise InputError(
            f"{table.source}: no score or rank column says which items come first. "
            "Name it with --columns score=NAME or --columns rank=NAME."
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
    """Rows at which a user starts, about one read apart."""
    role: Role
    reading: Reading

    def __iter__(self) -> Iterator[Chunk]:
        for start, end in zip(self.cuts, [*self.cuts[1:], self.length], strict=True):
            try:
                frame = self.rows.slice(start, end - start).collect()
            except pl.exceptions.PolarsError as error:
                raise unreadable(self.path, error) from None
            parsed = Parsed(frame, "Parquet", header_row=start)
            table = standardise(parsed, self.role, self.reading, str(self.path))
            yield from split_by_user(table, ROWS_PER_SHARD)


def _stream(path: Path, role: Role, reading: Reading) -> _Stream | None:
    if path.suffix.lower() not in PARQUET or not path.is_file():
        return None
    try:
        rows = scan_parquet(path, role, reading)
        length = rows.select(pl.len()).collect().item()
        if length <= STREAM_ABOVE_ROWS:
            return None
        user = columns.resolve(rows.collect_schema().names(), role, reading.columns, "")[USER]
        runs = rows.select(pl.col(user).rle().head(length // 4)).unnest(user).collect()
    except pl.exceptions.PolarsError as error:
        raise unreadable(path, error) from None
    if runs["len"].cast(pl.Int64).sum() < length or runs["value"].n_unique() < len(runs):
        return None
    offsets = np.append(0, np.cumsum(runs["len"].to_numpy(), dtype=np.int64))
    cuts = [int(offsets[first]) for first, _ in user_ranges(offsets, _ROWS_PER_READ)]
    return _Stream(path, rows, length, cuts, role, reading)
