"""Whether the ids of a batch of candidates are those that a policy knows."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from evenrank.arrays import Ints
from evenrank.reranking.policy.guards import Removal
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.selection.batch import Batch
from evenrank.tables.candidates.chunks import Chunk
from evenrank.tables.columns import ITEM, USER
from evenrank.tables.keys.ids import NOBODY
from evenrank.tables.table import check_coverage

_EXAMPLES = 5
IdsAt: TypeAlias = Callable[[str, Ints], list[object]]
"""Gives the ids in a column at some raw positions."""


class Coverage(NamedTuple):
    """How many candidates' items and users were found, with some that were not."""

    users: int
    rows: int
    unknown_items: int
    """Among the rows, which are those that no guard removed."""
    removed: Ints
    """How many candidates had each `Removal`."""
    rows_of_guests: int
    rows_without_history: int
    users_without_history: int
    item_examples: list[object] = []  # noqa: RUF012  Never changed.
    user_examples: list[object] = []  # noqa: RUF012

    @classmethod
    def of(cls, policy: Policy, batch: Batch, ids_at: IdsAt) -> "Coverage":
        """Count one batch, with examples if it would be refused."""
        lists = batch.lists
        unknown = batch.items == policy.catalogue.unknown
        guests = lists.user_keys == NOBODY
        lengths = np.diff(lists.offsets)
        strangers = (batch.profiles.sizes[batch.rows] == 0) & ~guests
        removals = np.empty(0, np.uint8) if batch.removals is None else batch.removals
        counted = cls(
            users=len(lengths),
            rows=len(unknown),
            unknown_items=int(np.count_nonzero(unknown)),
            removed=np.bincount(removals[removals > 0], minlength=len(Removal)),
            rows_of_guests=int(lengths[guests].sum()),
            rows_without_history=int(lengths[strangers].sum()),
            users_without_history=int(strangers.sum()),
        )
        unprofiled = (counted.rows_of_guests + counted.rows_without_history) * bool(policy.history)
        if 2 * max(counted.not_in_catalogue, unprofiled) <= counted.rows:
            return counted
        firsts = lists.positions[lists.offsets[:-1][strangers & (lengths > 0)]]
        lost = np.append(lists.positions[unknown], np.flatnonzero(removals == Removal.UNKNOWN))
        return counted._replace(
            item_examples=ids_at(ITEM, lost[:_EXAMPLES]),
            user_examples=ids_at(USER, firsts[:_EXAMPLES]),
        )

    @property
    def not_in_catalogue(self) -> int:
        """How many candidates are unknown, whether or not a guard removed them."""
        return self.unknown_items + int(self.removed[Removal.UNKNOWN])

    def check(self, policy: Policy, source: str) -> None:
        """Refuse a batch whose ids are mostly unknown. One user's list is never refused."""
        if self.users > 1:
            rows = self.rows + int(self.removed.sum())
            missing = pl.Series(ITEM, self.item_examples, strict=False)
            check_coverage(rows - self.not_in_catalogue, rows, missing, source, "the items table")
        if self.users > 1 and policy.history:
            rows = self.rows - self.rows_of_guests
            missing = pl.Series(USER, self.user_examples, strict=False)
            check_coverage(rows - self.rows_without_history, rows, missing, source, "the history")


def ids_in(chunk: Chunk) -> IdsAt:
    """The ids of one chunk of a table."""
    return lambda column, at: chunk.table.frame[column][chunk.table_rows(at)].to_list()
