"""Tells a column of prices or weights from one of classes. Equal prices show no common taste."""

import re

import polars as pl

from evenrank.tables.columns import bare_name
from evenrank.tables.features.cells import setting_for
from evenrank.tables.features.classes import separator_of
from evenrank.tables.table import Table, is_scalar

_MOST_NUMBERS_AS_CLASSES = 50
_NUMBER = r"^[\p{Sc}\s+−-]*[.,]?\d[\d.,'\s]*([eE][+-]?\d+)?[\p{Sc}%\s]*$"
"""As exports write one, such as 12.5, $1,299.00 or 1 299,00 €."""
_MOSTLY = 0.9  # The rest may be words such as "free" or "n/a".
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+s?(?![a-z])")
_ID = re.compile(r".*ids?")
_ORDINARY_WORD = re.compile(r".*paid|(min|max)?bids?|(in)?valid|mid|acids?|fluid|liquid|solids?")


def is_quantity(table: Table, column: str, labels: list[str]) -> bool:
    """Whether a column has over 50 different numbers, one a cell, and not ids or bins."""
    cells = table.frame[column]
    if len(labels) <= _MOST_NUMBERS_AS_CLASSES or not is_scalar(cells.dtype):
        return False
    bins = setting_for(column, table.reading.bins)
    if _names_ids(column) or bins or separator_of(table, column):
        return False
    spellings: pl.Series = table.text(cells.unique()).drop_nulls()
    return spellings.str.contains(_NUMBER).sum() >= _MOSTLY * len(spellings)


def _names_ids(column: str) -> bool:
    """True of `seller_id`, `sellerId`, `sellerid` and `tag_ids`, but not of `paid` or `top_bid`."""
    last_word = ["", *_WORD.findall(bare_name(column))][-1].lower()
    return bool(_ID.fullmatch(last_word)) and not _ORDINARY_WORD.fullmatch(last_word)
