"""The rule for one cell of a feature. It needs no Polars, so new items in a request follow it."""

import ast
import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import TypeVar

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.errors import InputError
from evenrank.tables.columns import matches
from evenrank.tables.numbers import without_currency
from evenrank.tables.reading import Reading

Setting = TypeVar("Setting")

SEPARATOR = "|"
WHOLE_DECIMAL = r"^(-?\d+)[.,]0+$"
"""Such as 25.0, which is the class 25: spreadsheets and pandas add the zero unasked."""
WRITTEN_LIST = r"""^(\[\s*(\]$|["'\[{]|u'|-?\d[^\]]*\]$)|\(\s*["']|\{)"""
"""How a cell starts that may be a list as a program writes it."""
_POSTGRES_VALUE = re.compile(r'"((?:[^"\\]|\\.)*)"|([^{},"]+)')
_FLAGS = {"true": "t", "false": "f"}
_is_whole_decimal = re.compile(WHOLE_DECIMAL).match
_may_be_list = re.compile(WRITTEN_LIST).match


def cell_labels(cell: object, name: str, reading: Reading) -> set[str]:
    """The folded classes that a cell of the named feature puts its item in."""
    values = cell_values(cell, setting_for(name, reading.split), reading.missing)
    edges = setting_for(name, reading.bins)
    if edges is None:
        return set(map(fold_label, values))
    try:
        numbers = np.array([float(without_currency(fold_label(value).upper())) for value in values])
    except ValueError:
        raise InputError(f"{name} {cell!r} of a new item is not a number.") from None
    labels = bin_labels(edges)
    return {labels[place] for place in bin_places(edges, numbers[~np.isnan(numbers)])}


def cell_values(cell: object, separator: str | None, missing: Collection[str]) -> list[str]:
    """A cell's values as they are spelt, without the spaces round them and the missing ones."""
    if not isinstance(cell, str):
        values = _flattened(cell)
    elif (text := cell.strip()) in missing:
        values = []
    elif _may_be_list(text) and (written := _written_values(text)) is not None:
        values = written
    else:
        values = text.split(separator or SEPARATOR)
    return [value for value in map(str.strip, values) if value and value not in missing]


def setting_for(name: str, settings: Mapping[str, Setting]) -> Setting | None:
    """The bins or the separator that the user gave for a column, in any letter case."""
    return next((settings[each] for each in matches(name, list(settings))), None)


def fold_label(text: str) -> str:
    """The form in which two spellings of one class are equal."""
    tidy = " ".join(unicodedata.normalize("NFC", text).split())
    folded = (whole[1] if (whole := _is_whole_decimal(tidy)) else tidy).lower()
    return _FLAGS.get(folded, folded)  # PostgreSQL writes t and f.


def bin_places(edges: Sequence[float], numbers: Floats) -> Ints:
    """Each number's position among `bin_labels`. An edge opens a class."""
    return np.searchsorted(edges, numbers, side="right")


def bin_labels(edges: Sequence[float]) -> list[str]:
    """The names of the classes that these edges cut a number into."""
    inner = [f"{low:.15g} to <{high:.15g}" for low, high in pairwise(edges)]
    return [f"<{edges[0]:.15g}", *inner, f">={edges[-1]:.15g}"]


def _written_values(cell: str) -> list[str] | None:
    """The values in a list as JSON, Python, NumPy or PostgreSQL writes it; None if it is text."""
    if cell == "{}":
        return []
    # NumPy writes no commas, and Python would join the neighbours into one text.
    with_commas = re.sub(r"""(['"])\s+(['"])""", r"\1, \2", cell)
    for read, text in ((json.loads, cell), (ast.literal_eval, with_commas)):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return _flattened(read(text))
    if not (cell.startswith("{") and cell.endswith("}")):
        return None
    found = _POSTGRES_VALUE.findall(cell)
    return [bare or re.sub(r"\\(.)", r"\1", quoted) for quoted, bare in found if bare != "NULL"]


def _flattened(value: object) -> list[str]:
    """The values in lists of any depth, with a record standing for its name."""
    if isinstance(value, Mapping):
        return _flattened(value.get("name", value.get("Name", json.dumps(value, default=str))))
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [each for part in value for each in _flattened(part)]
    is_null = value is None or (isinstance(value, float | np.floating) and np.isnan(value))
    return [] if is_null else [str(value)]
