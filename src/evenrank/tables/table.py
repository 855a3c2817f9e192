"""A table under standard column names, which knows where each of its rows came from."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints
from evenrank.errors import InputError, listed, suggestion
from evenrank.options import Option
from evenrank.tables import columns
from evenrank.tables.frames import FrameKind
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import number
from evenrank.tables.reading import Reading

TableLike: TypeAlias = Any
"""A path, a data frame or an Arrow stream."""

Notes: TypeAlias = dict[str, Any]
"""How an input was read, and counts of what was dropped, merged or unknown."""

_SAMPLE = 1_000
_THUMBS = {
    **dict.fromkeys(("true", "t", "yes", "y", "up", "recommended"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "down", "not recommended"), "0"),
}


@dataclass
class Table:
    """Rows with checked ids. Errors raised through it name the source, the row and the column."""

    frame: pl.DataFrame
    source: str
    reading: Reading
    kind: FrameKind = field(default_factory=FrameKind)
    notes: Notes = field(default_factory=dict)
    decimal_comma: bool = False
    first_row: int = 1
    kept_rows: Ints | None = None
    sequences: frozenset[str] = frozenset()
    """RecBole's `token_seq` columns, which have spaces between their values."""
    time_sample: pl.Series | None = None
    """In a shard, `times.spelling_sample` of all the shards, so that they read times alike."""

    def error(self, row: int, problem: str, advice: str = "", *options: Option) -> InputError:
        """An error about one row of the frame, numbered as in its source."""
        return InputError(problem, advice, *options, source=self.source, row=self.row_number(row))

    def row_name(self, row: int) -> str:
        """How an error about one row refers to another."""
        return f"row {self.row_number(row)}"

    def row_number(self, row: int) -> int:
        """The number that a spreadsheet would give this row; in a frame, counted from 1."""
        return self.first_row + int(row if self.kept_rows is None else self.kept_rows[row])

    def count(self, what: str, how_many: int) -> None:
        """Note something for the summary, if it happened."""
        if how_many:
            self.notes[what] = self.notes.get(what, 0) + int(how_many)

    def drop(self, unwanted: Flags, what: str) -> None:
        """Leave rows out and count them."""
        if unwanted.any():
            kept = np.flatnonzero(~unwanted)
            self.count(what, len(unwanted) - len(kept))
            self.frame = self.frame.filter(~unwanted)
            self.kept_rows = self._in_source(kept)

    def _in_source(self, rows: Ints) -> Ints:
        return rows if self.kept_rows is None else self.kept_rows[rows]

    def other_columns(self) -> list[str]:
        """The attributes or features: every column but the first, which the role needs."""
        return self.frame.columns[1:]

    def column_named(self, wanted: str) -> str:
        """The attribute or feature of this name, in any letter case."""
        found = columns.matches(wanted, self.other_columns())
        if len(found) != 1:
            advice = suggestion(wanted, found or self.other_columns())
            raise InputError(f"no column {wanted!r}. {advice}", source=self.source)
        return found[0]

    def text(self, cells: pl.Series) -> pl.Series:
        """Cells as trimmed text, with null wherever the value is missing."""
        if not is_scalar(cells.dtype):
            raise InputError(f"{cells.name!r} must hold one value per row.", source=self.source)
        text = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
        text = text.str.strip_chars()
        return text.set(text.is_in(["", *self.reading.missing]), None)

    def numbers(self, column: str) -> Floats:
        """A column as numbers, with NaN wherever the value is missing."""
        cells = self.frame[column]
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            if self.reading.missing:
                marks = pl.Series(self.reading.missing).cast(pl.Float64, strict=False).drop_nulls()
                cells = cells.set(cells.cast(pl.Float64).is_in(marks.to_list()), None)
            return (cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64)).to_numpy()
        if cells.dtype == pl.String and 10 * cells.head(_SAMPLE).n_unique() < min(
            len(cells), _SAMPLE
        ):
            codes, _, rows = number(column_keys(cells))  # Stars and thumbs have few spellings.
            distinct = replace(self, frame=self.frame[rows], kept_rows=self._in_source(rows))
            return distinct.numbers(column)[codes]
        text = self.text(cells).str.replace("−", "-", literal=True)
        if text.str.contains("^[A-Za-z]").any():
            text = _thumbs_as_digits(text)
        numbers = self._with_points(text).cast(pl.Float64, strict=False)
        if len(bad := (numbers.is_null() & text.is_not_null()).arg_true()):
            value = text[bad[0]]
            raise self.error(
                bad[0],
                f"{column} {value!r} is not a number.",
                "Correct it or, if it means 'no value', add {}.",
                Option("missing", [value]),
            )
        return numbers.to_numpy()

    def _with_points(self, text: pl.Series) -> pl.Series:
        """Decimal points and no thousands marks, where the column shows which mark is which."""
        if not (self.decimal_comma or text.str.contains(r"[,\s]").any()):
            return text
        text = text.str.replace_all(r"\s(\d{3})", "$1")
        by_point, by_comma = (
            text.str.contains(
                rf"^[+-]?([1-9]\d{{0,2}}([{other}]\d{{3}})+|\d*)([{mark}]\d*)?([eE].*)?$"
            )
            for mark, other in (".,", ",.")
        )
        points = (by_point & ~by_comma).any()
        commas = (by_comma & ~by_point).any()
        either = by_point & by_comma & text.str.contains("[,.]")
        # In a file of semicolons, a comma with no sign to the contrary is the decimal mark.
        unsure = either & ~(text.str.contains(",") & (self.decimal_comma and not points))
        if points == commas and unsure.any():
            row = unsure.arg_true()[0]
            raise self.error(
                row,
                f"{text.name} {text[row]!r} could be a decimal or a number of thousands. "
                "Save numbers without a thousands separator and with one kind of decimal mark.",
            )
        european = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        others = text.str.replace_all(",", "", literal=True).zip_with(by_point, text)
        return european.zip_with(by_comma & ~(either & points), others)


def _thumbs_as_digits(text: pl.Series) -> pl.Series:
    """True and yes as 1, false and no as 0, unless the column holds other ratings too."""
    digits = text.str.to_lowercase().replace_strict(_THUMBS, default=text)
    return text if digits.str.contains(r"^-?([2-9]|\d[\d.,]*[1-9]|1\d)").any() else digits


def is_scalar(dtype: pl.DataType) -> bool:
    """Whether a cell of this type reads as one piece of text."""
    return not dtype.is_nested() and dtype not in (pl.Object, pl.Binary, pl.Duration)


def check_coverage(found: int, rows: int, missing: pl.Series, source: str, other: str) -> None:
    """Refuse a join that finds under half of a batch's rows: the ids are probably of two kinds."""
    if 2 * found < rows:
        percent = 100 * found // rows
        examples = listed(missing.head(1000).unique(maintain_order=True).head(5))
        raise InputError(
            f"only {percent}% of the rows have their {missing.name} in {other}. "
            f"Missing, for example: {examples}. Do both use the same kind of id?",
            source=source,
        )
