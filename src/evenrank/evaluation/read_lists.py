"""Finished lists, read from a table and cut at k."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, offsets_of, places
from evenrank.evaluation.top_k_lists import TopKLists
from evenrank.options import Option
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.policy import checked_k
from evenrank.tables.candidates.chunks import Candidates, Chunk
from evenrank.tables.candidates.cleaning_kernels import PADDING_KEY
from evenrank.tables.columns import ITEM, RANK, USER
from evenrank.tables.keys.long_columns import long_column_keys
from evenrank.tables.limits import LIST_LENGTH, check_limit
from evenrank.tables.table import Table, check_coverage

_NO_CUT = 2**31 - 1
_EXAMPLES = 1_000


class ReadLists(NamedTuple):
    """Lists, and where they stand in the table that they came from."""

    shown: TopKLists
    table: Table
    first_rows: Ints
    """A row of each list."""
    rows: Ints
    """The row of each slot."""

    def first_of_each_list(self, column: str) -> Table:
        """One column, with a row for each list."""
        rows = self.first_rows
        kept = rows if self.table.kept_rows is None else self.table.kept_rows[rows]
        return replace(self.table, frame=self.table.frame.select(column)[rows], kept_rows=kept)

    def positions_in(self, catalogue: Catalogue, source: str) -> Ints:
        """Each slot's item in the catalogue; refused if most are not there."""
        items = catalogue.index.find(self.shown.item_keys)
        unknown = self.rows[items == catalogue.unknown]
        missing = self.table.frame[ITEM][unknown[:_EXAMPLES]]
        check_coverage(len(items) - len(unknown), len(items), missing, source, "the items table")
        return items


def first_k(read: Candidates, k: int | None) -> ReadLists:
    """The items in the first k positions of each list in a table; by default, whole lists."""
    lists = cut_lists(read, _NO_CUT if k is None else checked_k(k))
    return lists._replace(shown=replace(lists.shown, k=_length(k, lists.shown.places)))


def cut_lists(read: Candidates, k: int = _NO_CUT) -> ReadLists:
    """The cleaned lists of a table that is in memory, of any length."""
    parts = list(read.chunks.then(partial(_cut, read.first_rank, k)))
    return ReadLists(
        shown=TopKLists.joined([part.shown for part in parts]),
        table=parts[0].table,
        first_rows=np.concatenate([part.first_rows for part in parts]),
        rows=np.concatenate([part.rows for part in parts]),
    )


def each_row(table: Table, k: int | None) -> ReadLists:
    """A log of ranks whose lists cannot be told apart, with each row as a list of one."""
    ranks = table.numbers(RANK)
    if len(absent := np.flatnonzero(~np.isfinite(ranks))):
        raise table.error(int(absent[0]), "rank is not a finite number. Give every row a rank.")
    at = _places(ranks, min(ranks.min(), 1))
    k = _length(k, at)
    items = long_column_keys(table.frame[ITEM])
    rows = np.flatnonzero((at < k) & (items != PADDING_KEY))
    users = long_column_keys(table.frame[USER])[rows]
    shown = TopKLists(users, np.arange(len(rows) + 1), items[rows], k, at[rows])
    return ReadLists(shown, table, first_rows=rows, rows=rows)


def _length(k: int | None, at: Ints) -> int:
    """The given k or, by default, the length that takes in every place."""
    if k is None:
        k = 1 + int(at.max(initial=0))
        check_limit(
            "Positions in a list", k, LIST_LENGTH, "Say how many count, with {}.", Option("k")
        )
    return checked_k(k)


def _places(ranks: Floats, first_rank: float) -> Ints:
    """Ranks as places in a list, counted from 0."""
    return np.asarray(np.minimum(ranks - first_rank, _NO_CUT // 2).astype(np.int32))


def _cut(first_rank: float | None, k: int, chunk: Chunk) -> ReadLists:
    """One chunk's lists, cut at k. A gap in the ranks stays: it is a slot that others took."""
    lists = chunk.clean()
    at = places(lists.offsets).astype(np.int32)
    if first_rank is not None:
        at = np.maximum(at, _places(-chunk.raw.scores[lists.positions], first_rank))
    kept = at < k
    offsets = offsets_of(kept)[lists.offsets]
    shown = TopKLists(
        lists.user_keys, offsets, lists.item_keys[kept], k, at[kept], chunk.request_keys()
    )
    rows = chunk.table_rows(lists.positions[kept]).astype(np.uint32)
    return ReadLists(shown, chunk.table, chunk.first_rows(), rows)
