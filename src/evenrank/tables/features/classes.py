"""Cells of an attribute or feature as numbered classes, whatever their letter case."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Ints, offsets_of, owners, take_rows
from evenrank.errors import InputError, suggestion
from evenrank.options import Option
from evenrank.tables import columns
from evenrank.tables.features.cells import (
    SEPARATOR,
    WHOLE_DECIMAL,
    WRITTEN_LIST,
    bin_labels,
    bin_places,
    cell_values,
    fold_label,
    setting_for,
)
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import number
from evenrank.tables.table import Table, is_scalar


class Classes(NamedTuple):
    """One entry per value found: its row and its class. A missing value has no entry."""

    rows: Ints
    codes: Ints
    labels: list[str]


def fold_values(values: pl.Series) -> pl.Series:
    """`fold_label` of each value. Most need no more than lower case, which Polars does faster."""
    odd = values.str.contains(r"[^ -~]|^ | $|  |[.,]0+$|(?i)^(true|false)$").arg_true()
    folded = values.str.to_lowercase()
    return folded.scatter(odd, list(map(fold_label, values[odd]))) if len(odd) else folded


def read_classes(table: Table, column: str, *, several: bool = False) -> Classes:
    """Number a column's classes. With `several`, a cell may hold `a|b` or a list of any kind."""
    if edges := setting_for(column, table.reading.bins):
        numbers = table.numbers(column)
        rows = np.flatnonzero(~np.isnan(numbers))
        return Classes(rows, bin_places(edges, numbers[rows]), bin_labels(edges))
    cells = table.frame[column]
    cell_of_row = first_rows = np.arange(len(cells))
    if cells.dtype == pl.String or cells.dtype.is_integer():
        cell_of_row, _, first_rows = number(column_keys(cells))  # Each distinct cell is read once.
    found = pl.DataFrame({"value": cells[first_rows], "len": np.bincount(cell_of_row)})
    found = found.with_row_index("cell")
    if several:
        found = _one_value_a_row(found) if cells.dtype.is_nested() else _split(table, found, column)
    found = found.with_columns(value=table.text(found["value"].alias(column))).drop_nulls()
    spellings = found.group_by("value").agg(pl.col("len").sum())
    spellings = spellings.with_columns(folded=fold_values(spellings["value"]))
    classes = (
        spellings.sort("len", "value", descending=[True, False])
        .unique("folded", keep="first")
        .sort(pl.col("folded").cast(pl.Float64, strict=False), "folded", nulls_last=True)
        .select("folded", label=pl.col("value").str.replace(WHOLE_DECIMAL, "$1"))
        .with_row_index("code")
    )
    coded = found.join(spellings.join(classes, on="folded"), on="value", maintain_order="left")
    by_cell = offsets_of(np.bincount(coded["cell"].to_numpy(), minlength=len(first_rows)))
    offsets, entries = take_rows(by_cell, cell_of_row)
    return Classes(owners(offsets), coded["code"].to_numpy()[entries], classes["label"].to_list())


def separator_of(table: Table, column: str) -> str | None:
    """What the user, or RecBole's header, says is between a cell's several values."""
    return setting_for(column, table.reading.split) or (" " if column in table.sequences else None)


def _split(table: Table, found: pl.DataFrame, column: str) -> pl.DataFrame:
    """A row for each value of each cell. Only a cell that may hold several goes through Python."""
    text = table.text(found["value"].alias(column))
    separator = separator_of(table, column) or SEPARATOR
    several = text.str.contains(separator, literal=True) | text.str.contains(WRITTEN_LIST)
    lists = [cell_values(cell, separator, table.reading.missing) for cell in text.filter(several)]
    values = pl.Series([value for each in lists for value in each], dtype=pl.String)
    owner = several.arg_true().to_numpy().repeat(list(map(len, lists)))
    singles = found.with_columns(value=text).filter(~several)
    return pl.concat([singles, found[owner].with_columns(value=values)]).sort(
        "cell", maintain_order=True
    )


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
    return is_scalar(_one_value_a_row(pl.DataFrame({"value": cells.clear()}))["value"].dtype)


def check_not_joined(table: Table, column: str, labels: list[str]) -> None:
    """Refuse classes that are lists with commas or semicolons, where no option says so."""
    if separator_of(table, column) or not is_scalar(table.frame[column].dtype):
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
                guesses=[Option("split", {column: mark})],
            )


def check_bins_used(table: Table, used: Iterable[str]) -> None:
    """Refuse bins for a column that plays no part, which is most likely a typo."""
    known = {columns.fold(name): name for name in used}
    for name in table.reading.bins:
        if columns.fold(name) not in known:
            advice = suggestion(name, known.values())
            raise InputError(f"There are bins for {name!r}, which is not in use. {advice}")
