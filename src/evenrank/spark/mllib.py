"""MLlib's recommendations: an id, and an array of (id, rating) under the model's own names."""

from dataclasses import replace

import numpy as np
import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, StructType

from evenrank.arrays import Ints
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.spark.choices import chosen_rows
from evenrank.spark.inputs import Input, open_input
from evenrank.tables import usage
from evenrank.tables.columns import CANDIDATES, ITEM, RANK, SCORE, USER, Role, names_columns
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.reading import Reading

_NESTED = "recommendations"


def open_candidates(candidates: DataFrame, reading: Reading, item_keys: Ints) -> Input:
    """Candidates as rows, or as `recommendForAllUsers` gives them."""
    kind = candidates.schema[1].dataType if candidates.columns[1:] == [_NESTED] else None
    entry = kind.elementType if isinstance(kind, ArrayType) else None
    if not isinstance(entry, StructType) or len(entry) != 2:
        return open_input(candidates, CANDIDATES, reading)
    candidates, left_out = chosen_rows(candidates, CANDIDATES, reading)
    place, pair = sql.col("place"), sql.col("pair")
    rows = (
        candidates.toDF(USER, _NESTED)
        .select(USER, sql.posexplode(_NESTED).alias("place", "pair"))
        .select(USER, *(pair[name] for name in entry.names), place + 1)
        .toDF(USER, ITEM, SCORE, RANK)
    )
    outer, inner = candidates.columns[0], entry.names[0]
    if _names(outer, ITEM, reading) or _names(inner, USER, reading):
        raise InputError(
            f"each {outer!r} has a list of {inner!r}, as from recommendForAllItems. "
            "Re-ranking needs each user's items: use recommendForAllUsers.",
            source=CANDIDATES.name,
        )
    named = _names(outer, USER, reading) or _names(inner, ITEM, reading)
    if not (named or _lists_items(rows, item_keys)):
        raise InputError(
            f"each {outer!r} has a list of {inner!r}, which may be users, as from "
            "recommendForAllItems.",
            "Use recommendForAllUsers or, if you did, add {}.",
            Option("columns", {USER: outer}),
            source=CANDIDATES.name,
        )
    usage.note(
        usage.TableRead(
            CANDIDATES, {USER: outer, ITEM: inner, SCORE: entry.names[1]}, is_text=False
        )
    )
    return open_input(rows, CANDIDATES, replace(reading, columns={}, where=None))._replace(
        left_out=left_out
    )


def _names(header: str, column: str, reading: Reading) -> bool:
    return bool(names_columns([header], Role(column, (column,)), reading.columns))


def _lists_items(rows: DataFrame, item_keys: Ints) -> bool:
    """Whether the least and greatest listed ids are items, while those of their owners are not."""
    ends = rows.agg(*(sql.array(sql.min(name), sql.max(name)) for name in (USER, ITEM))).head()
    owners, listed = (np.isin(column_keys(pl.Series(ids)), item_keys).all() for ids in ends or ())
    return bool(listed and not owners)
