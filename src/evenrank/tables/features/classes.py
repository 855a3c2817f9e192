"""Cells of an attribute or feature as numbered classes, whatever their letter case."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Ints, offsets_of, owners, take_rows
from evenrank.errors import InputError, suggestion
from evenrank.options import Option
from evenrank.tables import columns
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import number
from evenrank.tables.table import Table, is_plain

# "25.0" is the class 25: spreadsheets and pandas turn whole numbers into decimals unasked.
_WHOLE_DECIMAL = r"^(-?\d+)[.,]0+$"
_IS_WHOLE_DECIMAL = re.compile(_WHOLE_DECIMAL).match
_WRITTEN_LIST = r"""^(\[\s*(\]$|["'\[{]|u'|-?\d[^\]]*\]$)|[{(]\s*["'])"""


class Classes(NamedTuple):
    """One entry per value found: its row and its class. A missing value has no entry."""

    rows: Ints
    codes: Ints
    labels: list[str]


def fold_label(text: str) -> str:
    """The form in which two spellings of one class are equal."""
    tidy = " ".join(unicodedata.normalize("NFC", text).split())
    return (whole[1] if (whole := _IS_WHOLE_DECIMAL(tidy)) else tidy).lower()


def fold_values(values: pl.Series) -> pl.Series:
    """`fold_label` of each value. Most need no more than lower case, which Polars does faster."""
    odd = values.str.contains(r"[^ -~]|^ | $|  |[.,]0+$").arg_true()
    folded = values.str.to_lowercase()
    return folded.scatter(odd, list(map(fold_label, values[odd]))) if len(odd) else folded


def read_classes(table: Table, column: str, *, several: bool = False) -> Classes:
    """Number a column's classes. With `several`, a cell may hold `a|b` or a list of any kind."""
    for name, edges in table.reading.bins.items():
        if columns.fold(name) == columns.fold(column):
            return _binned(table, column, edges)
    cells = table.frame[column]
    whose = firsts = np.arange(len(cells))
    if cells.dtype == pl.String or cells.dtype.is_integer():
        whose, _, firsts = number(column_keys(cells))  # Each distinct cell is read once.
    found = pl.DataFrame({"value": cells[firsts], "len": np.bincount(whose)}).with_row_index("cell")
    if several:
        found = _one_value_a_row(
            found if cells.dtype.is_nested() else _as_lists(table, found, column)
        )
    found = found.with_columns(value=table.text(found["value"].alias(column))).drop_nulls()
    spellings = found.group_by("value").agg(pl.col("len").sum())
    spellings = spellings.with_columns(folded=fold_values(spellings["value"]))
    classes = (
        spellings.sort("len", "value", descending=[True, False])
        .unique("folded", keep="first")
        .sort(pl.col("folded").cast(pl.Float64, strict=False), "folded", nulls_last=True)
        .select("folded", label=pl.col("value").str.replace(_WHOLE_DECIMAL, "$1"))
        .with_row_index("code")
    )
    coded = found.join(spellings.join(classes, on="folded"), on="value", maintain_order="left")
    by_cell = offsets_of(np.bincount(coded["cell"].to_numpy(), minlength=len(firsts)))
    offsets, entries = take_rows(by_cell, whose)
    return Classes(owners(offsets), coded["code"].to_numpy()[entries], classes["label"].to_list())


def separator_of(table: Table, column: str) -> str | None:
    """What the user, or RecBole's header, says is between a cell's several values."""
    for name, mark in table.reading.split.items():
        if columns.fold(name) == columns.fold(column):
            return mark
    return " " if column in table.sequences else None


def _as_lists(table: Table, found: pl.DataFrame, column: str) -> pl.DataFrame:
    text = table.text(found["value"].alias(column))
    lists = text.str.split(separator_of(table, column) or "|")
    spelt = text.filter(text.str.contains(_WRITTEN_LIST)).unique()
    read = {cell: values for cell in spelt if (values := _written_values(cell)) is not None}
    if read:
        known = pl.Series(list(read.values()), dtype=pl.List(pl.String))
        places = text.replace_strict(list(read), range(len(read)), default=None)
        lists = known.gather(places).zip_with(places.is_not_null(), lists)
    return found.with_columns(value=lists)


def _written_values(cell: str) -> list[str] | None:
    """The values in a list as JSON, Python or NumPy writes it; None if the cell is just text."""

    def flat(value: object) -> list[str]:
        if isinstance(value, dict):
            return flat(value.get("name", value.get("Name", json.dumps(value, default=str))))
        if isinstance(value, list | tuple | set):
            return [each for part in value for each in flat(part)]
        return [] if value is None else [str(value)]

    # NumPy writes no commas, and Python would join the neighbours into one text.
    for read, text in (
        (json.loads, cell),
        (ast.literal_eval, re.sub(r"""(['"])\s+(['"])""", r"\1, \2", cell)),
    ):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return flat(read(text))
    return None


def _one_value_a_row(found: pl.DataFrame) -> pl.DataFrame:
    """Lists of any depth laid out, with a record standing for its name."""
    while True:
        kind = found["value"].dtype
        if isinstance(kind, pl.List | pl.Array):
            found = found.explode("value")
        elif isinstance(kind, pl.Struct) and "name" in kind.to_schema():
            found = found.with_columns(value=pl.col("value").struct.field("name"))
        else:
            return found


def holds_values(cells: pl.Series) -> bool:
    """Whether a column's type is one that classes can be read from."""
    return is_plain(_one_value_a_row(pl.DataFrame({"value": cells.clear()}))["value"].dtype)


def check_not_joined(table: Table, column: str, labels: list[str]) -> None:
    """Refuse classes that are lists with commas or semicolons, where no option says so."""
    if separator_of(table, column) or not is_plain(table.frame[column].dtype):
        return
    folded = fold_values(pl.Series(labels, dtype=pl.String))
    for mark in ",;":
        joined = folded.str.contains(mark, literal=True).arg_true()
        pieces = [[part.strip() for part in cell.split(mark)] for cell in folded[joined]]
        # "Inc." and "France" only ever come last, where a genre comes anywhere, or alone.
        alone = set(folded) if pieces else set()
        firsts = {parts[0] for parts in pieces}
        telling = [
            place
            for place, parts in zip(joined, pieces, strict=True)
            if alone.intersection(parts) or firsts.intersection(parts[1:])
        ]
        if telling and 2 * len(telling) >= len(pieces):
            raise InputError(
                f"{column} {labels[telling[0]]!r} looks like several values.",
                "If so, add {}; if not, {}.",
                Option("split", {column: mark}),
                Option("split", {column: "|"}),
                source=table.source,
            )


def _binned(table: Table, column: str, edges: Sequence[float]) -> Classes:
    numbers = table.numbers(column)
    rows = np.flatnonzero(~np.isnan(numbers))
    return Classes(rows, np.searchsorted(edges, numbers[rows], side="right"), bin_labels(edges))


def bin_labels(edges: Sequence[float]) -> list[str]:
    """The names of the classes that these edges cut a number into."""
    inner = [f"{low:.15g} to <{high:.15g}" for low, high in pairwise(edges)]
    return [f"<{edges[0]:.15g}", *inner, f">={edges[-1]:.15g}"]


def check_bins_used(table: Table, used: Iterable[str]) -> None:
    """Refuse bins for a column that plays no part, which is most likely a typo."""
    known = {columns.fold(name): name for name in used}
    for name in table.reading.bins:
        if columns.fold(name) not in known:
            advice = suggestion(name, known.values())
            raise InputError(f"There are bins for {name!r}, which is not in use. {advice}")
