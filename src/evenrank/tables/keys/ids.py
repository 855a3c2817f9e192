"""Ids of any type as 64-bit keys.

`1` and `"1"` share a key, while `"007"` and `"7"` do not. Nothing here needs Polars unless it is
handed a Polars column, because the per-request path must work in a forked worker.
"""

import struct
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenrank.arrays import Ints, frozen
from evenrank.errors import InputError
from evenrank.tables.keys import text_kernels
from evenrank.tables.keys.lookup_kernels import PAIRING
from evenrank.tables.keys.numbering import Numbered, number

_ROWS_AT_ONCE = 1 << 17
_SAMPLE = 4_096
_FEW_DISTINCT = 2_600
"""With fewer distinct ids in a sample, finding the repeats costs less than keying every row."""
NOBODY = -0x340D631B7BDDDCDB
"""The key of a missing id, which is that of the empty text."""


def column_keys(ids: pl.Series) -> Ints:
    """The key of each id in a checked column."""
    if ids.dtype.is_integer():
        numbers = ids.cast(pl.Int64, strict=False)
        if numbers.null_count() == ids.null_count():
            return (numbers.fill_null(NOBODY) if ids.has_nulls() else numbers).to_numpy()
    keys = np.empty(len(ids), np.int64)
    for start in range(0, len(ids), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        cells = _as_text(ids[part])
        if len(cells) > _SAMPLE and len(_distinct(cells[:_SAMPLE]).keys) < _FEW_DISTINCT:
            distinct = _distinct(cells)
            keys[part] = _text_keys(cells[distinct.first_rows]).take(distinct.codes)
        else:
            keys[part] = _text_keys(cells)
    return keys


def _distinct(cells: pl.Series) -> Numbered:
    return number(cells.hash().to_numpy().view(np.int64))


def _text_keys(cells: pl.Series) -> Ints:
    array = (cells.fill_null("") if cells.has_nulls() else cells).to_arrow(
        compat_level=pl.CompatLevel.oldest()
    )
    _, offsets, text = array.buffers()
    bounds = np.frombuffer(offsets, np.int64)[array.offset :]
    keys = np.empty(len(cells), np.int64)
    text_kernels.column_keys(frozen(bounds), frozen(np.frombuffer(text, np.uint8)), keys)
    return keys


def _as_text(ids: pl.Series) -> pl.Series:
    text = (ids.cast(pl.Int64, strict=False) if ids.dtype.is_float() else ids).cast(pl.String)
    return text.str.replace(r"\.0+$|(\.\d*?)0+$", "$1") if ids.dtype.is_decimal() else text


def paired_keys(first: Ints, second: Ints) -> Ints:
    """One key for two, such as a user's and a request's."""
    return np.asarray(first * PAIRING + second)


def array_keys(ids: NDArray[Any]) -> Ints:
    """The key of each id in a flat array."""
    kind = ids.dtype.kind
    if kind == "i" or (kind == "u" and ids.max(initial=0) < 2**63) or not len(ids):
        return ids.astype(np.int64, copy=False)
    return listed_keys(ids.tolist())


def listed_keys(ids: list[Any]) -> Ints:
    """The key of each id in a list that is not empty. It is quickest where all are text."""
    try:
        text = "\0".join(ids)
    except TypeError:
        text = "\0".join(map(_id_spelling, ids))
    keys = np.empty(len(ids), np.int64)
    if text_kernels.joined_keys(f"{text}\0".encode("utf-8", "surrogatepass"), keys) != len(keys):
        raise InputError("An id contains a NUL character. Is the data in another encoding?")
    return keys


def one_key(given: object) -> Ints:
    """The key of one id, in an array. None is nobody."""
    if given is None:
        return np.array((NOBODY,))
    if isinstance(given, int | np.signedinteger) and abs(int(given)) < 2**63:
        return np.array((given,), np.int64)
    return listed_keys([given])


def id_array(ids: Any) -> NDArray[Any]:
    """Ids as an array, with none changed by NumPy's conversion of mixed lists to floats or text."""
    if not isinstance(ids, list | tuple):
        if (
            hasattr(ids, "__array__")
            or isinstance(ids, str | bytes)
            or not isinstance(ids, Iterable)
        ):
            return np.asarray(ids)
        ids = list(ids)
    if ids and isinstance(ids[0], str):
        return np.fromiter(ids, object, len(ids))
    try:
        # Unlike NumPy, `struct` refuses text and decimals.
        return np.frombuffer(struct.Struct(f"{len(ids)}q").pack(*ids), np.int64)
    except (struct.error, TypeError):
        objects = np.array(ids, dtype=object)
    if objects.ndim == 2 and (flat := id_array(objects.ravel().tolist())).dtype != object:
        return flat.reshape(objects.shape)
    return objects


def spelling(value: object) -> str:
    """A value as text, with no decimal point in a whole number."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(int(value)) <= 2**53:
        return str(int(value))
    if isinstance(value, Decimal):
        return f"{value:f}".rstrip("0").rstrip(".") if "." in f"{value:f}" else f"{value:f}"
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def _id_spelling(value: object) -> str:
    text = spelling(value)
    inexact = isinstance(value, float | np.floating) and not text.lstrip("-").isdigit()
    if (
        value is None
        or inexact
        or (isinstance(value, Iterable) and not isinstance(value, str | bytes))
    ):
        raise InputError(f"{value!r} is not an id: give whole numbers or text.")
    return text


def position_of(given: object, ids: pl.Series) -> int:
    """Where a rated item stands among distinct ids."""
    found = np.flatnonzero(column_keys(ids) == one_key(given))
    if not len(found):
        raise InputError(f"Item {given!r} has no ratings.")
    return int(found[0])
