"""Cells of text as named columns, and as numbers wherever that loses nothing."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenrank.errors import InputError
from evenrank.tables import columns
from evenrank.tables.arrow import iso_moments
from evenrank.tables.columns import IDS, RATING, REQUEST, TIMES, Role
from evenrank.tables.files.writing import FORMULA
from evenrank.tables.keys import text_kernels
from evenrank.tables.reading import Reading

_WORTH_A_KERNEL = 20_000
_FIRST_PLAIN_BYTE = ord("-")
"""Below it are spaces, quotes and signs; as signed bytes, so is all that is not ASCII."""


class ColumnTypes:
    """Types a file's rows batch by batch, so that they never all stand in memory as text."""

    def __init__(self, headers: list[str], role: Role, reading: Reading, path: Path) -> None:
        standard = columns.resolve(headers, role, reading.columns, str(path))
        self._compact, self.odd_ids = role.compact, False
        self._dates = role.compact and not reading.missing  # A date may be a mark of no value.
        self._meanings = {header: column for column, header in standard.items()}
        self._at = {h: str(headers.index(h)) for h in columns.used(headers, role, reading.columns)}
        if repeated := [header for header in self._at if headers.count(header) > 1]:
            raise InputError(f"two columns are named {repeated[0]!r}. Rename one.", source=path)
        self.places = list(self._at.values())
        if reading.time_format:  # The format may count on leading zeros.
            self._meanings = {h: each for h, each in self._meanings.items() if each not in TIMES}

    def typed(self, batch: Any, *, unquote: bool) -> pl.DataFrame:
        """An Arrow table of the text at `places`, under its headers."""
        return pl.DataFrame({h: self._typed(h, batch[at], unquote) for h, at in self._at.items()})

    def _typed(self, header: str, column: Any, unquote: bool) -> pl.Series:
        if not len(column):
            return pl.Series()
        meaning, (cells,) = self._meanings.get(header), column.chunks
        offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)
        text = np.frombuffer(cells.buffers()[2], np.int8, offsets[-1])
        if meaning and len(cells) >= _WORTH_A_KERNEL:
            whole = np.empty(len(cells), np.int64)
            if text_kernels.whole_numbers(offsets, text, whole):
                return self._stored(pl.Series(whole), meaning)
        # Whatever the batch's size, since one batch of text would turn all the others into text.
        if self._dates and meaning in TIMES and (times := iso_moments(cells)) is not None:
            return times
        texts, is_id = pl.Series(cells), meaning in (*IDS, REQUEST)
        odd = text.min(initial=127) < _FIRST_PLAIN_BYTE
        edges = (text.take(each, mode="clip") for each in (offsets[:-1], offsets[1:] - 1))
        if odd and any(each.min() < _FIRST_PLAIN_BYTE for each in edges):
            texts = _unwrapped(texts, unquote).replace("", None)
        elif (offsets[1:] == offsets[:-1]).any():
            texts = texts.replace("", None)
        self.odd_ids |= bool(odd and is_id)
        if meaning is None or _as_numbers(texts.head(1), is_id=is_id) is None:
            return texts
        numbers = _as_numbers(texts, is_id=is_id)
        return texts if numbers is None else self._stored(numbers, meaning)

    def _stored(self, numbers: pl.Series, meaning: str) -> pl.Series:
        if self._compact and numbers.dtype == pl.Int64 and not numbers.has_nulls():
            most = (whole := numbers.to_numpy()).max()
            kind = np.int8 if meaning == RATING and most < 2**7 else np.int32
            return pl.Series(whole.astype(kind)) if most < 2**31 else numbers
        if self._compact and meaning == RATING:
            return narrowed(numbers)
        return numbers if meaning in (*IDS, REQUEST) else numbers.cast(pl.Float64)

    def joined(self, batches: list[pl.DataFrame]) -> pl.DataFrame:
        """All the batches, or just the columns if there are none."""
        return joined([pl.DataFrame(schema=dict.fromkeys(self._at, pl.Null)), *batches])


def joined(batches: list[pl.DataFrame]) -> pl.DataFrame:
    """Rows end to end, with a column as text if it is in any batch, or is not of one kind."""
    for name in batches[0].columns:
        kinds = {each[name].dtype.is_temporal() for each in batches if each[name].dtype != pl.Null}
        batches = [each.cast({name: pl.String}) for each in batches] if len(kinds) > 1 else batches
    return pl.concat(batches, how="vertical_relaxed", rechunk=False)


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
