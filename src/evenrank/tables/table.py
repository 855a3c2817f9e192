"""A table under standard column names, which knows where each of its rows came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints
from evenrank.errors import InputError, listed, suggestion
from evenrank.options import Option
from evenrank.tables import columns, numbers, where
from evenrank.tables.frames import FrameKind
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import number
from evenrank.tables.reading import Reading

TableLike: TypeAlias = Any
"""A path, a data frame or an Arrow stream."""

Notes: TypeAlias = dict[str, Any]
"""How an input was read, and counts of what was dropped, merged or unknown."""

_SAMPLE = 1_000
_MOST_TEXTS_OFFERED = 10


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
    role: columns.Role | None = None
    headers: Sequence[str] = ()
    """The source's own names of the columns that were read."""
    faults: Mapping[str, InputError] = field(default_factory=dict)
    """What is wrong with some attributes or features, which matters only if a job uses them."""

    def error(
        self, row: int, problem: str, advice: str = "", *options: Option, guess: bool = False
    ) -> InputError:
        """An error about one row of the frame, numbered as in its source.

        With `guess`, the first option is the likeliest way out.
        """
        guesses = options[:1] if guess else ()
        return InputError(
            problem, advice, *options, source=self.source, row=self.row_number(row), guesses=guesses
        )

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
            self.kept_rows = self.in_source(kept)

    def in_source(self, rows: Ints) -> Ints:
        """The positions in the source of some rows of the frame."""
        return rows if self.kept_rows is None else self.kept_rows[rows]

    def header_of(self, column: str) -> str:
        """The source's own name for a standard column."""
        return str(self.notes.get("columns", {}).get(column, column))

    def other_columns(self) -> list[str]:
        """The attributes or features: every column but the first, which the role needs."""
        return self.frame.columns[1:]

    def column_named(self, wanted: str) -> str:
        """The attribute or feature of this name, in any letter case."""
        found = columns.matches(wanted, self.other_columns())
        if len(found) != 1:
            advice = suggestion(wanted, found or self.other_columns())
            raise InputError(f"no column {wanted!r}. {advice}", source=self.source)
        if found[0] in self.faults:
            raise self.faults[found[0]]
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
            distinct = replace(self, frame=self.frame[rows], kept_rows=self.in_source(rows))
            return distinct.numbers(column)[codes]
        text = self.text(cells).str.replace("−", "-", literal=True)
        digits = numbers.prices_as_digits(numbers.thumbs_as_digits(text), self.error)
        if column == columns.RATING:
            digits = numbers.stars_as_digits(digits, self.error)
        digits = numbers.with_points(digits, self.error, decimal_comma=self.decimal_comma)
        parsed = digits.cast(pl.Float64, strict=False)
        if len(bad := (parsed.is_null() & text.is_not_null()).arg_true()):
            problem = f"{column} {text[bad[0]]!r} is not a number."
            strays = self.text(cells)[bad]
            # Text with a digit may be a number in another spelling, and no mark of "no value".
            guess = parsed.count() > 0 and not strays.str.contains(r"\d").any()
            raise self.stray_texts(bad[0], problem, strays, guess=guess)
        return parsed.to_numpy()

    def flags(self, column: str) -> Flags:
        """A column of true and false, with false wherever the value is missing."""
        cells = self.frame[column]
        if cells.dtype == pl.Boolean:
            return cells.fill_null(False).to_numpy()
        codes, _, rows = number(column_keys(cells.cast(pl.String)))
        words = self.text(cells[rows]).str.to_lowercase().str.strip_suffix(".0").fill_null("0")
        is_true = words.is_in([*numbers.TRUE, "1"])
        if len(bad := (~is_true & ~words.is_in([*numbers.FALSE, "0"])).arg_true()):
            row = int(rows[bad.to_numpy()].min())
            problem = f"{column} {cells[row]!r} is neither true nor false."
            raise self.error(row, problem, "Write true and false, or 1 and 0.")
        return is_true.to_numpy()[codes]

    def stray_texts(self, row: int, problem: str, texts: pl.Series, *, guess: bool) -> InputError:
        """The error for cells that are not what their column holds, with the ways to pass them."""
        distinct = texts.unique(maintain_order=True)
        fit_a_line = len(distinct) <= _MOST_TEXTS_OFFERED
        missing = Option("missing", [*self.reading.missing, *distinct[: None if fit_a_line else 1]])
        others = Option("where")
        first_words = distinct.str.extract(r"^([A-Za-z]+ )").unique()
        if self.role and len(first_words) == first_words.count() == 1:
            header = where.sql_name(self.header_of(texts.name))
            others = where.narrower(
                self.role,
                self.reading.where_of(self.role),
                f"COALESCE({header}, '') NOT LIKE '{first_words[0]}%'",
            )
        advice = "Correct it, add {} if it means 'no value', or leave such rows out with {}."
        return self.error(row, problem, advice, missing, others, guess=guess and fit_a_line)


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
