"""What a published board carries beside its scores: categories, titles and earlier places."""

from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.errors import InputError
from evenrank.reputation.settings import BoardSettings
from evenrank.tables import columns
from evenrank.tables.columns import ITEM, RANK, Role
from evenrank.tables.features.items import Items
from evenrank.tables.keys.ids import column_keys, paired_keys
from evenrank.tables.keys.numbering import Index, number, number_sorted
from evenrank.tables.loading import load
from evenrank.tables.ratings.groups import UNKNOWN
from evenrank.tables.table import Notes, Table, check_coverage, is_scalar

_PREVIOUS = Role("previous board", (ITEM, RANK), keeps_others=True, needs_rows=False)
_TITLES = ("title", "name")


def published(
    table: pl.DataFrame, settings: BoardSettings, inputs: dict[str, Notes]
) -> pl.DataFrame:
    """The board with what the items table and an earlier board add. `inputs` gets their notes."""
    if (items := settings.catalogue) is not None:
        inputs["items"] = items.table.notes
    if items is not None and settings.rollup is None:
        places = _places_among(table, items, inputs["ratings"]["source"])
        table = with_titles(table, items, settings.per)
        if settings.per is not None:
            table = _by_category(table, items, places, settings.per)
        else:
            untitled = len(table) if table.columns[1] == RANK else table.to_series(1).null_count()
            items.table.count("ranked_items_with_no_title", untitled)
    if settings.previous is not None:
        reading = settings.reading
        if settings.rollup is not None:
            reading = replace(reading, columns={**reading.columns, ITEM: settings.id_name})
        previous = load(settings.previous, _PREVIOUS, reading)
        table = _with_previous(table, previous, category_of(table))
        inputs["previous"] = previous.notes
    return table


def category_of(table: pl.DataFrame) -> str | None:
    """The column that a board per category starts with."""
    return None if table.columns[0] == ITEM else table.columns[0]


def _places_among(table: pl.DataFrame, items: Items, source: str) -> pl.Series:
    """Where each item of a board stands among `items`; after the last if it is not listed."""
    places = Index.of(items.keys).find(column_keys(table[ITEM]))
    unknown = pl.Series(places == len(items.keys))
    rows = int(table["count"].sum())
    lost = int(table["count"].filter(unknown).sum())
    check_coverage(rows - lost, rows, table[ITEM].filter(unknown), source, items.table.source)
    items.table.count("rated_items_not_listed", int(unknown.sum()))
    return pl.Series(places)


def with_titles(table: pl.DataFrame, items: Items, per: str | None = None) -> pl.DataFrame:
    """A table with each item's title beside its id, unless titles are what `per` names."""
    titles = item_titles(items)
    if titles is None or (per is not None and titles.name == items.table.column_named(per)):
        return table
    own = titles[Index.of(items.keys).find(column_keys(table[ITEM]))]
    return table.select(ITEM, own.alias(_free_name(titles.name, table)), pl.exclude(ITEM))


def item_titles(items: Items) -> pl.Series | None:
    """The title at each position of `items.keys`, and a null for an item that is not listed.

    The column is `title` or `name`, or else such as `Book-Title`: of several, the most varied.
    """
    frame = items.table.frame
    plain = [name for name in items.table.other_columns() if is_scalar(frame[name].dtype)]
    exact = [name for name in plain if columns.fold(name) in _TITLES]
    ending = [name for name in plain if columns.fold(name).endswith(_TITLES)]
    if not ending:
        return None
    name = max(exact or ending, key=lambda name: frame[name].n_unique())
    return frame[name][number_sorted(column_keys(frame[ITEM])).first_rows].extend_constant(None, 1)


def _by_category(table: pl.DataFrame, items: Items, places: pl.Series, per: str) -> pl.DataFrame:
    """A row for each category of each item, by category and then in the order given."""
    feature = items.feature(per)
    pairs = pl.DataFrame({" place": feature.items.astype(np.uint32), " code": feature.values})
    joined = (
        table.with_columns(places.alias(" place"))
        .join(pairs, on=" place", how="left", maintain_order="left")
        .with_columns(pl.col(" code").fill_null(len(feature.labels)))
        .sort(" code", maintain_order=True)
    )
    labels = pl.Series(_free_name(feature.name, table), [*feature.labels, UNKNOWN])[joined[" code"]]
    ranked = joined.with_columns(pl.int_range(1, pl.len() + 1).over(" code").alias(RANK))
    return ranked.drop(" place", " code").insert_column(0, labels)


def _free_name(name: str, table: pl.DataFrame) -> str:
    return f"item_{name}" if name in (*table.columns, "previous_rank", "change") else name


def _with_previous(table: pl.DataFrame, previous: Table, category: str | None) -> pl.DataFrame:
    """The board with `previous_rank` and `change`, the places risen; both null for a new entry."""
    now = column_keys(table[ITEM])
    then = column_keys(previous.frame[ITEM])
    if len(then) and len(now) and not np.isin(now, then).any():
        raise InputError(
            "none of its items is on this board. Do both use the same kind of id?",
            source=previous.source,
        )
    if category is not None:
        labels = previous.text(previous.frame[previous.column_named(category)])
        now = paired_keys(column_keys(previous.text(table[category])), now)
        then = paired_keys(column_keys(labels), then)
    listed = number(then)
    if len(again := np.flatnonzero(listed.first_rows[listed.codes] != np.arange(len(then)))):
        item = previous.frame[ITEM][int(again[0])]
        raise previous.error(
            int(again[0]), f"item {item!r} is there twice. Give a board of the same kind as this."
        )
    ranks = np.append(previous.numbers(RANK), np.nan)[Index.of(then).find(now)]
    earlier = pl.Series("previous_rank", ranks, nan_to_null=True).cast(pl.Int64, strict=False)
    return table.with_columns(earlier, change=earlier - pl.col(RANK))
