"""An items table as sparse features: which items have which values."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Ints
from evenrank.errors import InputError, suggestion
from evenrank.options import Option
from evenrank.tables.columns import ITEM, ITEMS
from evenrank.tables.features.classes import (
    check_not_joined,
    fold_values,
    holds_values,
    read_classes,
)
from evenrank.tables.features.quantities import is_quantity
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import number_sorted
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading
from evenrank.tables.table import Table, TableLike

TOTAL = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)
_NO_WORDS = re.compile(r"[\d\W]*|nan")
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
        return _nearly_unique(len(self.labels), len(self.items))


def _nearly_unique(distinct: int, filled: int) -> bool:
    return filled > _TOO_FEW_TO_JUDGE and distinct > _NEARLY_UNIQUE * filled


def find_labels(labels: list[str], wanted: Iterable[str], name: str, *, strict: bool) -> list[int]:
    """The position of each wanted value, in any letter case; -1 for one that is not there."""
    wanted = list(wanted)
    folded = fold_values(pl.Series([*labels, *wanted], dtype=pl.String)).to_list()
    places = {label: place for place, label in enumerate(folded[: len(labels)])}
    found = [places.get(value, -1) for value in folded[len(labels) :]]
    if strict and -1 in found:
        value = wanted[found.index(-1)]
        folded_value = folded[len(labels) + found.index(-1)]
        problem = f"No item has {name} {value!r}."
        for mark in ",;/":
            if any(folded_value in map(str.strip, label.split(mark)) for label in places):
                advice = "If a cell holds several values, add {}."
                raise InputError(problem, advice, Option("split", {name: mark}))
        raise InputError(f"{problem} {suggestion(value, labels)}")
    return found


def _ends_with_a_total(table: Table) -> bool:
    """Whether the last row is a spreadsheet's sum: named so, and with nothing else but numbers."""
    name, *cells = table.frame.row(-1)
    if len(table.frame) == 1 or not TOTAL.fullmatch(str(name)):
        return False
    return all(cell in (None, []) or _NO_WORDS.fullmatch(str(cell)) for cell in cells)


class Items:
    """The items of a table that has one row per item, or one row per value."""

    def __init__(self, source: TableLike, reading: Reading) -> None:
        self.table = load(source, ITEMS, reading)
        if _ends_with_a_total(self.table):
            is_last = np.arange(len(self.table.frame)) == len(self.table.frame) - 1
            self.table.drop(is_last, "total_rows_dropped")
        self._codes, self.keys, first_rows = number_sorted(column_keys(self.table.frame[ITEM]))
        self.ids = self.table.frame[ITEM][first_rows]
        self.table.count("rows_of_one_item_merged", len(self._codes) - len(self.keys))
        self._features: dict[str, Feature] = {}
        for name in reading.split:
            self.table.column_named(name)

    def feature(self, wanted: str) -> Feature:
        """One column, named in any letter case."""
        feature = self._feature(self.table.column_named(wanted))
        check_not_joined(self.table, feature.name, feature.labels)
        return feature

    def _feature(self, name: str) -> Feature:
        if name not in self._features:
            rows, codes, labels = read_classes(self.table, name, several=True)
            width = max(len(labels), 1)
            pairs = pl.Series(self._codes[rows].astype(np.int64) * width + codes).unique().sort()
            items, values = np.divmod(pairs.to_numpy(), width)
            self._features[name] = Feature(name, items, values, labels)
        return self._features[name]

    def telling_columns(self, named: Collection[str] = ()) -> list[str]:
        """The columns that say something about what items have in common.

        A quantity, such as a price, does so only if it is `named`, or has bins or a separator.
        """
        frame = self.table.frame
        usable = [name for name in self.table.other_columns() if holds_values(frame[name])]
        # Titles share words, so it is whole cells that show what RecBole's sequences are.
        titles = {
            name
            for name in self.table.sequences & set(usable)
            if _nearly_unique(frame[name].n_unique(), frame[name].count())
            or "title" in name.lower()
        }
        features = (self._feature(name) for name in usable if name not in titles)
        shared = [each for each in features if each.labels and not each.nearly_unique()]
        return [
            each.name
            for each in shared
            if each.name in named or not is_quantity(self.table, each.name, each.labels)
        ]


def read_items(source: TableLike, reading: Reading) -> Items:
    """Read an items table, unless it has been read already."""
    return source if isinstance(source, Items) else Items(source, reading)
