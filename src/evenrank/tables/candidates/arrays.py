"""Candidates that arrive as arrays or lists, checked with NumPy alone."""

import struct
from typing import Any, TypeAlias

import numpy as np
from numpy.ma import MaskedArray
from numpy.typing import ArrayLike, NDArray

from evenrank.arrays import Flags, Floats, Ints, owners
from evenrank.errors import InputError
from evenrank.tables.candidates.cleaning import check_list_length
from evenrank.tables.candidates.cleaning_kernels import PADDING_KEY
from evenrank.tables.keys.ids import NOBODY, array_keys, id_array, listed_keys, one_key

Ids: TypeAlias = NDArray[Any] | list[Any]
_PADDING_SCORE = np.finfo(np.float32).min


def checked_list(item_ids: Any, scores: ArrayLike) -> tuple[Ids, Ints, Floats]:
    """One list's ids, their keys and their scores. A list of text stays a list, for speed."""
    is_text = isinstance(item_ids, list) and item_ids and isinstance(item_ids[0], str)
    if is_text and not isinstance(scores, MaskedArray):
        numbers = _checked_scores(scores, (len(item_ids),), 1)
        return item_ids, listed_keys(item_ids), numbers
    ids, numbers = checked_arrays(item_ids, scores, 1)
    return ids, array_keys(ids), numbers


def ids_at(ids: Ids, positions: Ints) -> NDArray[Any]:
    """Some of the ids that `checked_list` gave."""
    if isinstance(ids, list):
        return np.fromiter(map(ids.__getitem__, positions.tolist()), object, len(positions))
    return np.asarray(ids[positions])


def checked_arrays(
    item_ids: ArrayLike, scores: ArrayLike, dimensions: int
) -> tuple[NDArray[Any], Floats]:
    """Ids and scores as arrays of one shape, with masked candidates turned into padding."""
    ids = id_array(item_ids)
    numbers = _checked_scores(scores, ids.shape, dimensions)
    if isinstance(item_ids, MaskedArray) or isinstance(scores, MaskedArray):
        masked = np.ma.getmask(item_ids) | np.ma.getmask(scores)
        numbers = np.where(masked, _PADDING_SCORE, numbers)
        ids = np.where(masked, PADDING_KEY, ids) if ids.dtype.kind in "Of" else ids
    if ids.dtype.kind in "iu" and ids.size and (dimensions > 1 or not numbers[-1]):
        offsets = np.arange(0, ids.size + 1, ids.shape[-1])
        numbers = with_padding_marked(offsets, ids.ravel(), numbers.ravel()).reshape(ids.shape)
    return ids, numbers


def _checked_scores(scores: ArrayLike, shape: tuple[int, ...], dimensions: int) -> Floats:
    numbers = _score_array(scores)
    if numbers.shape != shape or len(shape) != dimensions:
        raise InputError(
            f"item_ids and scores must be {dimensions}-D and of one shape, "
            f"not {shape} and {numbers.shape}."
        )
    check_list_length(shape[-1])
    return numbers


def _score_array(scores: ArrayLike) -> Floats:
    """Scores as native 32-bit or 64-bit floats."""
    if isinstance(scores, list):
        try:  # This takes a third of the time that NumPy spends on each number's type.
            return np.frombuffer(struct.Struct(f"{len(scores)}d").pack(*scores))
        except struct.error:
            pass
    try:
        numbers = np.asarray(scores)
        native = numbers.dtype.char in "fd" and numbers.dtype.isnative
        return numbers if native else numbers.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"scores must be numbers, in rows of equal length: {error}") from None


def without_guest(user_keys: Ints, guest: object) -> Ints:
    """The keys, with that of the id which all guests share as nobody's."""
    return user_keys if guest is None else np.where(user_keys == one_key(guest), NOBODY, user_keys)


def with_padding_marked(offsets: Ints, ids: Ints, scores: Floats) -> Floats:
    """Asked for more items than there are, `implicit` ends a list with the id 0 and the score 0.

    That is padding where the list has the id 0 more than once.
    """
    lasts = offsets[1:] - 1
    if not len(ids) or not ((ids[lasts] == 0) & (scores[lasts] == 0)).any():
        return scores
    lists = owners(offsets)
    zero = ids == 0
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
        ids = ids.astype(np.int64)
        signed = True
    padded = np.full(positions.shape, -1, ids.dtype) if signed else np.full(positions.shape, None)
    padded[~short] = ids[np.nonzero(~short)[0], positions[~short]]
    return padded
