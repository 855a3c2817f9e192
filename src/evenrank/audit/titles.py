"""Titles to put beside item ids."""

import polars as pl

from evenrank.reputation.publishing import item_titles
from evenrank.tables.columns import ITEM
from evenrank.tables.features.items import Items
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import Index


def with_titles(table: pl.DataFrame, items: Items | None) -> pl.DataFrame:
    """A table that starts with `item_id`, with `title` next if the items table has titles."""
    if items is None or (titles := item_titles(items)) is None:
        return table
    places = Index.of(items.keys).find(column_keys(table[ITEM]))
    return table.select(ITEM, titles[places].alias("title"), pl.exclude(ITEM))
