"""What each row of a test table was worth, such as its margin: by its own column, or its item's."""

import numpy as np

from evenrank.arrays import Floats
from evenrank.errors import InputError, suggestion
from evenrank.options import Option
from evenrank.tables.columns import ITEM, REQUEST, USER, matches
from evenrank.tables.features.items import Items
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.long_columns import long_column_keys
from evenrank.tables.keys.numbering import ByKey
from evenrank.tables.table import Table


def read_values(name: str, test: Table, items: Items) -> Floats:
    """The column of the test table if it has one, or else that of the items. A gap is worth 0."""
    amounts = [column for column in test.frame.columns if column not in (USER, REQUEST, ITEM)]
    if own := [column for column in amounts if matches(name, [test.header_of(column)])]:
        table = test
        values = _amounts(test, own[0])
    elif matches(name, items.table.other_columns()):
        table = items.table
        values = _by_item(table, name).get(long_column_keys(test.frame[ITEM]))
    else:
        problem = f"Neither {test.source} nor {items.table.source} has a column {name!r}."
        raise InputError(
            f"{problem} {suggestion(name, items.table.other_columns())}",
            "Check {}.",
            Option("value"),
        )
    test.notes["value"] = f"{name} in {table.source}"
    test.count("rows_with_no_value_read_as_0", np.isnan(values).sum())
    return np.nan_to_num(values)


def _amounts(table: Table, column: str) -> Floats:
    if column in table.faults:
        raise table.faults[column]
    amounts = table.numbers(column).astype(np.float64)
    if np.isinf(amounts).any():
        raise table.error(int(np.isinf(amounts).argmax()), f"{column} is infinite. Correct it.")
    return amounts


def _by_item(table: Table, name: str) -> ByKey:
    """An item may have several rows, which must agree where they are filled."""
    amounts = _amounts(table, table.column_named(name))
    rows = np.flatnonzero(~np.isnan(amounts))
    keys = column_keys(table.frame[ITEM])[rows]
    distinct, firsts = np.unique(keys, return_index=True)
    by_item = ByKey.of(distinct, amounts[rows[firsts]], np.nan)
    if len(differing := rows[by_item.get(keys) != amounts[rows]]):
        raise table.error(int(differing[0]), f"this item has two values of {name}. Keep one.")
    return by_item
