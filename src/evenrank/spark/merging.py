"""Partial results that are not sums of numbers, with the `+` that `Shards.total` needs."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints
from evenrank.tables.columns import ITEM
from evenrank.tables.keys.ids import column_keys

COUNT = " count"  # No user's column starts with a space once it has been read.


@dataclass(frozen=True)
class Counts:
    """How often each distinct row occurs, in no order."""

    frame: pl.DataFrame

    @classmethod
    def of(cls, rows: pl.DataFrame, counts: Ints) -> "Counts":
        """Add up the counts of equal rows."""
        return cls._merged(rows.with_columns(pl.Series(COUNT, counts, pl.Int64)))

    @classmethod
    def of_items(cls, item_ids: pl.Series, items: Ints) -> "Counts":
        """Count positions in `item_ids`."""
        return cls.of(item_ids.to_frame(), np.bincount(items, minlength=len(item_ids)))

    @classmethod
    def _merged(cls, frame: pl.DataFrame) -> "Counts":
        return cls(frame.group_by(frame.columns[:-1]).agg(pl.col(COUNT).sum()))

    def __add__(self, other: "Counts") -> "Counts":
        return self._merged(pl.concat([self.frame, other.frame]))

    def by_item(self) -> tuple[pl.Series, Ints]:
        """Item ids in the order that one machine gives them, and their counts."""
        frame = self.frame[np.argsort(column_keys(self.frame[ITEM]))]
        return frame[ITEM], frame[COUNT].to_numpy()


@dataclass(frozen=True)
class Extent:
    """The least and the greatest of some numbers."""

    least: float = np.inf
    most: float = -np.inf

    @classmethod
    def of(cls, numbers: Floats) -> "Extent":
        """The extent of one shard's numbers, if it has any."""
        if not len(numbers):
            return cls()
        return cls(float(numbers.min()), float(numbers.max()))

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(min(self.least, other.least), max(self.most, other.most))
