"""Ratings of items as ratings of the values of one of their columns, such as their sellers."""

from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.tables.columns import ITEM, STANDARD, matches
from evenrank.tables.features.items import Items, find_labels
from evenrank.tables.keys.ids import column_keys

_TAKEN = (
    *STANDARD,
    "mean",
    "count",
    "low",
    "high",
    "date",
    "kind",
    "reason",
    "discounted",
    "change",
)


class Rollup(NamedTuple):
    """Which items have which values of a column."""

    name: str
    """What results call the values' column."""
    labels: list[str]
    members: pl.DataFrame
    """An item's `key`, and its `value` as a position in `labels`."""
    source: str

    @classmethod
    def of(cls, items: Items, column: str) -> "Rollup":
        """Read one column of the items."""
        feature = items.feature(column)
        members = {"key": items.keys[feature.items], "value": feature.values.astype(np.int64)}
        is_taken = matches(feature.name, _TAKEN)
        name = f"item_{feature.name}" if is_taken else feature.name
        return cls(name, feature.labels, pl.DataFrame(members), items.table.source)

    def codes_of(self, values: pl.Series) -> pl.Series:
        """Each value's position in `labels`: -1 for an unknown one, and null for none."""
        codes = find_labels(self.labels, values.fill_null(""), self.name, strict=False)
        return pl.Series(codes, dtype=pl.Int64).set(values.is_null(), None)

    def relabelled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A copy of each row for each value of its item, with that value as its `item_id`."""
        keyed = rows.with_columns(key=column_keys(rows[ITEM]))
        joined = keyed.join(self.members, on="key", maintain_order="left_right")
        labels = pl.Series(ITEM, self.labels, pl.String)[joined["value"]]
        return joined.with_columns(labels).drop("key", "value")
