"""Whether items can be shown, from a column such as `in_stock`."""

import numpy as np

from evenrank.arrays import Flags
from evenrank.errors import InputError
from evenrank.tables.features.cells import fold_label
from evenrank.tables.features.items import Items
from evenrank.tables.numbers import FALSE, TRUE

_WORDS = {
    **dict.fromkeys((*TRUE, "in stock", "in_stock"), True),
    **dict.fromkeys((*FALSE, "out of stock", "out_of_stock"), False),
}


def says_available(label: str, column: str, source: object = None) -> bool:
    """What one value says: a word for true or false, or a number in stock."""
    folded = fold_label(label)
    try:
        return _WORDS[folded] if folded in _WORDS else float(folded) > 0
    except ValueError:
        problem = f"{column} {label!r} is neither true, false nor a number in stock."
        raise InputError(problem, source=source) from None


def read_availability(items: Items, column: str) -> Flags:
    """Which items are available. An empty cell does not say that one is."""
    feature = items.feature(column)
    source = items.table.source
    says = np.array([says_available(each, feature.name, source) for each in feature.labels], bool)
    available = np.zeros(len(items.keys), bool)
    available[feature.items[says[feature.values]]] = True
    unavailable = feature.items[~says[feature.values]]
    if len(both := unavailable[available[unavailable]]):
        problem = f"item {items.ids[int(both[0])]!r} has {feature.name} both true and false."
        raise InputError(problem, "Give each item one.", source=source)
    if not available.any():
        raise InputError(f"no item has {feature.name} true, so none could be shown.", source=source)
    empty = len(items.keys) - len(np.unique(feature.items))
    items.table.count("empty_availability_read_as_false", empty)
    return available
