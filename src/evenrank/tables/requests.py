"""Candidates that arrive as arrays or lists, checked with NumPy alone."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evenrank.arrays import Floats
from evenrank.errors import InputError
from evenrank.tables.ids import id_array
from evenrank.tables.lists import check_list_length


def checked_arrays(
    item_ids: ArrayLike, scores: ArrayLike, dimensions: int
) -> tuple[NDArray[Any], Floats]:
    """Ids and scores as arrays of one shape."""
    ids = id_array(item_ids)
    try:
        numbers = np.asarray(scores)
        if numbers.dtype.char not in "fd" or not numbers.dtype.isnative:
            numbers = numbers.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"scores must be numbers, in rows of equal length: {error}") from None
    if ids.shape != numbers.shape or ids.ndim != dimensions:
        raise InputError(
            f"item_ids and scores must be {dimensions}-D and of one shape, "
            f"not {ids.shape} and {numbers.shape}."
        )
    check_list_length(ids.shape[-1])
    return ids, numbers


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
