"""Cells of text as named columns, and as numbers wherever that loses nothing."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenrank.tables import columns, where
from evenrank.tables.arrow import iso_moments
from evenrank.tables.columns import ALL_IDS, ITEM, ORIGINAL_ITEM, RATING, TIMES, USER, Role
from evenrank.tables.files.writing import FORMULA
from evenrank.tables.reading import Reading
from evenrank.tables.selection import used_columns

_HYPHEN = ord("-")
"""Below it are spaces, quotes and signs; as signed bytes, so is all that is not ASCII."""


class ColumnTypes:
    """Types a file's rows batch by batch, so that they never all stand in memory as text."""

    def __init__(self, headers: list[str], role: Role, reading: Reading, path: Path) -> None:
        standard = columns.resolve(headers, role, reading.columns, str(path))
        self._compact = role.compact
        self.odd_ids = False
        self._dates = role.compact and not reading.missing  # A date may be a mark of no value.
        self._meanings = {header: column for column, header in standard.items()}
        if ORIGINAL_ITEM in role.extras:
            self._meanings |= dict.fromkeys(columns.matches(ORIGINAL_ITEM, headers), ITEM)
        self._at = {h: str(place) for h, place in used_columns(headers, role, reading).items()}
        self.places = list(self._at.values())
        if reading.time_format:  # The format may count on leading zeros.
            self._meanings = {h: each for h, each in self._meanings.items() if each not in TIMES}
        self._short_ids = {standard.get(name) for name in (USER, ITEM) if role.compact}
        """Held in 32 bits where they fit. Results have them in 64 again."""
        for header in where.mentioned(headers, reading.where_of(role)):
            self._short_ids.discard(header)
            if self._meanings.get(header) not in ALL_IDS:  # A condition sees the file's own text.
                self._meanings.pop(header, None)

    def typed(self, batch: Any, *, unquote: bool) -> pl.DataFrame:
        """An Arrow table of the text at `places`, under its headers."""
        return pl.DataFrame({h: self._typed(h, batch[at], unquote) for h, at in self._at.items()})

    def _typed(self, header: str, column: Any, unquote: bool) -> pl.Series:
        meaning = self._meanings.get(header)
        is_id = meaning in ALL_IDS
        if column.null_count == len(column):
            return pl.Series().clear(len(column))
        if self._dates and meaning in TIMES and (moments := iso_moments(column)) is not None:
            return moments
        if self._compact and meaning == RATING and (stars := _single_digits(column)) is not None:
            return stars
        texts = pl.Series(column)
        if any(_may_be_wrapped(cells) for cells in column.chunks):
            texts = _unwrapped(texts, unquote).replace("", None)
            self.odd_ids |= is_id
        if meaning is None or _as_numbers(texts.head(1), is_id=is_id) is None:
            return texts
        numbers = _as_numbers(texts, is_id=is_id)
        if numbers is None:
            return texts
        if header in self._short_ids and (numbers < 2**31).all():
            return numbers.cast(pl.Int32)
        return narrowed(numbers) if self._compact and meaning == RATING else numbers

    def joined(self, batches: list[pl.DataFrame]) -> pl.DataFrame:
        """All the batches, or just the columns if there are none."""
        return joined([pl.DataFrame(schema=dict.fromkeys(self._at, pl.Null)), *batches])


def joined(batches: list[pl.DataFrame]) -> pl.DataFrame:
    """Rows end to end, with a column as text if it is in any batch, or is not of one kind."""
    for name in {name for each in batches for name in each.columns}:
        filled = [each for each in batches if each.schema.get(name, pl.Null) != pl.Null]
        if len({each[name].dtype.is_temporal() for each in filled}) > 1:
            batches = [each.cast({name: pl.String}) if name in each else each for each in batches]
    return pl.concat(batches, how="diagonal_relaxed", rechunk=False)


def _single_digits(column: Any) -> pl.Series | None:
    """Arrow text as small numbers, if each cell is one digit. Empty cells are null already."""
    if column.null_count or column.num_chunks > 1:
        return None
    _, offsets, text = column.chunk(0).buffers()
    if np.frombuffer(offsets, np.int32)[len(column)] != len(column):
        return None
    digits = np.frombuffer(text, np.uint8, len(column)) - ord("0")
    return pl.Series(digits.view(np.int8)) if digits.max() <= 9 else None


def _may_be_wrapped(cells: Any) -> bool:
    """Whether Arrow text has a space, quote or sign. Most columns need no trimming."""
    _, _, text = cells.buffers()
    return bool(np.frombuffer(text, np.int8).min(initial=_HYPHEN) < _HYPHEN)


def _unwrapped(cells: pl.Series, unquote: bool) -> pl.Series:
    """Without spaces round them, quotes that the parser left, or the mark that stops a formula."""
    cells = cells.str.strip_chars()
    if unquote and cells.str.starts_with('"').any():
        inner = cells.str.extract(r'^"((?:[^"]|""|\\")*)"$').str.replace_all(r'["\\]"', '"')
        cells = inner.str.strip_chars().fill_null(cells)
    return cells.str.replace(f"^'({FORMULA})", "$1") if cells.str.starts_with("'").any() else cells


def _as_numbers(cells: pl.Series, *, is_id: bool) -> pl.Series | None:
    if is_id and cells.str.ends_with(".0").all():  # pandas writes whole numbers so after a gap.
        cells = cells.str.strip_suffix(".0")
    numbers = cells.cast(pl.Int64 if is_id else pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        return None
    # "007", "+7" and "-0" parse too, but would not be written back as they came.
    return None if is_id and not ((cells >= "1") | (cells == "0")).all() else numbers


def narrowed(ratings: pl.Series) -> pl.Series:
    """Whole stars in a byte and half stars in four, since a pass over them waits on memory."""
    for dtype in (pl.Int8, pl.Float32):
        narrow = ratings.cast(dtype, strict=False)
        if ratings.dtype == dtype or narrow.eq_missing(ratings).all():
            return narrow
    return ratings.cast(pl.Float64)
