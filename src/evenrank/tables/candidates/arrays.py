"""Candidates that arrive as arrays or lists, checked with NumPy alone."""

import struct
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evenrank.arrays import Flags, Floats, Ints, owners
from evenrank.errors import InputError
from evenrank.tables.candidates.cleaning import check_list_length
from evenrank.tables.candidates.cleaning_kernels import PADDING_KEY
from evenrank.tables.keys.ids import id_array

_PADDING_SCORE = np.finfo(np.float32).min


def checked_arrays(
    item_ids: ArrayLike, scores: ArrayLike, dimensions: int
) -> tuple[NDArray[Any], Floats]:
    """Ids and scores as arrays of one shape, with masked candidates turned into padding."""
    ids, numbers = id_array(item_ids), score_array(scores)
    if ids.shape != numbers.shape or ids.ndim != dimensions:
        raise InputError(
            f"item_ids and scores must be {dimensions}-D and of one shape, "
            f"not {ids.shape} and {numbers.shape}."
        )
    check_list_length(ids.shape[-1])
    for given in (item_ids, scores):
        if type(given) not in (list, np.ndarray) and np.ma.isMaskedArray(given):
            masked = np.ma.getmaskarray(given)
            numbers = np.where(masked, _PADDING_SCORE, numbers)
            ids = np.where(masked, PADDING_KEY, ids) if ids.dtype.kind in "Of" else ids
    if ids.dtype.kind in "iu" and ids.size and (dimensions > 1 or not numbers[-1]):
        offsets = np.arange(0, ids.size + 1, ids.shape[-1])
        numbers = with_padding_marked(offsets, ids.ravel(), numbers.ravel()).reshape(ids.shape)
    return ids, numbers


def score_array(scores: ArrayLike) -> Floats:
    """Scores as native 32-bit or 64-bit floats."""
    if isinstance(scores, list):
        try:  # This takes a third of the time that NumPy spends on each number's type.
            return np.frombuffer(struct.Struct(f"{len(scores)}d").pack(*scores))
        except struct.error:
            pass
    try:
        numbers = np.asarray(scores)
        plain = numbers.dtype.char in "fd" and numbers.dtype.isnative
        return numbers if plain else numbers.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"scores must be numbers, in rows of equal length: {error}") from None


def with_padding_marked(offsets: Ints, ids: Ints, scores: Floats) -> Floats:
    """Asked for more items than there are, `implicit` ends a list with the id 0 and the score 0.

    That is padding where the list has the id 0 more than once.
    """
    lasts = offsets[1:] - 1
    if not len(ids) or not ((ids[lasts] == 0) & (scores[lasts] == 0)).any():
        return scores
    lists, zero = owners(offsets), ids == 0
    others = np.cumsum(~zero | (scores != 0))
    trailing: Flags = zero & (scores == 0) & (others == others[lasts][lists])
    repeated = np.bincount(lists[zero], minlength=len(lasts)) > 1
    return np.where(trailing & repeated[lists], _PADDING_SCORE, scores)


def padded_ids(ids: NDArray[Any], positions: NDArray[Any]) -> NDArray[Any]:
    """Each row's ids at the positions, with -1, or None among text, where a list is short."""
    short = positions < 0
    if not short.any():
        return np.asarray(ids.take(positions + np.arange(len(ids))[:, None] * ids.shape[1]))
    signed = ids.dtype.kind in "if"
    if ids.dtype.kind == "u" and ids.dtype.itemsize < 8:
        ids, signed = ids.astype(np.int64), True
    padded = np.full(positions.shape, -1, ids.dtype) if signed else np.full(positions.shape, None)
    padded[~short] = ids[np.nonzero(~short)[0], positions[~short]]
    return padded
