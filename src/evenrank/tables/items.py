"""An items table as sparse features: which items have which values."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Ints
from evenrank.errors import InputError, suggestion
from evenrank.tables.classes import fold_values, read_classes
from evenrank.tables.columns import ITEM, ITEMS
from evenrank.tables.ids import column_keys, number_sorted
from evenrank.tables.reading import Reading
from evenrank.tables.table import TableLike, is_plain, load

_NEARLY_UNIQUE = 0.8
_TOO_FEW_TO_JUDGE = 5


class Feature(NamedTuple):
    """The distinct (item, value) pairs of one column, in order; values index `labels`."""

    name: str
    items: Ints
    values: Ints
    labels: list[str]

    def nearly_unique(self) -> bool:
        """Whether hardly any items share a value, as with titles, addresses and raw prices."""
        filled = len(self.items)
        return filled > _TOO_FEW_TO_JUDGE and len(self.labels) > _NEARLY_UNIQUE * filled


def find_labels(labels: list[str], wanted: Iterable[str], name: str, *, strict: bool) -> list[int]:
    """The position of each wanted value, in any letter case; -1 for one that is not there."""
    wanted = list(wanted)
    folded = fold_values(pl.Series([*labels, *wanted], dtype=pl.String)).to_list()
    places = {label: place for place, label in enumerate(folded[: len(labels)])}
    found = [places.get(value, -1) for value in folded[len(labels) :]]
    if strict and -1 in found:
        value = wanted[found.index(-1)]
        raise InputError(f"No item has {name} {value!r}. {suggestion(value, labels)}")
    return found


class Items:
    """The items of a table that has one row per item, or one row per value."""

    def __init__(self, source: TableLike, reading: Reading) -> None:
        self.table = load(source, ITEMS, reading)
        self._codes, self.keys, first_rows = number_sorted(column_keys(self.table.frame[ITEM]))
        self.ids = self.table.frame[ITEM][first_rows]
        self.table.count("rows_of_one_item_merged", len(self._codes) - len(self.keys))
        self._features: dict[str, Feature] = {}

    def feature(self, wanted: str) -> Feature:
        """One column, named in any letter case."""
        name = self.table.column_named(wanted)
        if name not in self._features:
            rows, codes, labels = read_classes(self.table, name, several=True)
            width = max(len(labels), 1)
            pairs = pl.Series(self._codes[rows].astype(np.int64) * width + codes).unique().sort()
            items, values = np.divmod(pairs.to_numpy(), width)
            self._features[name] = Feature(name, items, values, labels)
        return self._features[name]

    def telling_columns(self) -> list[str]:
        """The columns that say something about what items have in common."""
        usable = [
            name
            for name in self.table.other_columns()
            if is_plain(getattr(kind := self.table.frame[name].dtype, "inner", kind))
        ]
        features = map(self.feature, usable)
        return [each.name for each in features if each.labels and not each.nearly_unique()]
