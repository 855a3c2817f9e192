"""The ids of inserted items, which only the catalogue knows, in the form of the candidates' own."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenrank.arrays import Ints
from evenrank.reranking.policy.catalogue import Catalogue

_EXACT_FLOATS = 2**24


def id_type(catalogue: Catalogue, candidates: pl.DataType) -> pl.DataType:
    """The type of the candidates' ids if it can hold every item's, and otherwise one that can."""
    if catalogue.text_ids is not None or not candidates.is_numeric():
        return pl.String()
    keys = catalogue.index.keys
    ends = pl.Series([keys.min(), keys.max()])
    if candidates.is_float():
        return candidates if (ends.abs() <= _EXACT_FLOATS).all() else pl.Int64()
    return pl.Int64() if ends.cast(candidates, strict=False).has_nulls() else candidates


def ids_of(catalogue: Catalogue, keys: Ints, *, as_text: bool) -> NDArray[Any]:
    """The ids of some items. Whole numbers stay so, unless they are wanted `as_text`."""
    if catalogue.text_ids is not None:
        return np.asarray(catalogue.text_ids[catalogue.index.find(keys)])
    return np.array(list(map(str, keys.tolist())), object) if as_text else keys


def joint_type(candidates: NDArray[Any], inserts: NDArray[Any]) -> type:
    """A type of array that holds both kinds of id unchanged."""
    whole = inserts.dtype.kind == "i" and np.can_cast(candidates.dtype, np.int64)
    return np.int64 if whole else object
