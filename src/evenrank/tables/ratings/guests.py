"""Ratings with no rater. Each is from a one-time rater, unless the table says otherwise."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.tables import columns
from evenrank.tables.columns import ITEM, RATING, TIMESTAMP, USER
from evenrank.tables.pairs import Pairs
from evenrank.tables.table import Table

_NAMES_NOBODY = re.compile(
    r"\W*(guest|anon(ymous)?( user)?|unknown|deleted|null|none|n/?a|nan|a google user|"
    r"(amazon |kindle )?customer|0{8}[-0]+)\W*|\W+",
    re.IGNORECASE,
)
_NAMES_PEOPLE = re.compile(
    r"user|rater|reviewer|author|customer|member|account|person|buyer|reader|profile|uid|email"
)
_MANY_REPEATS = 10


def guests_apart(pairs: Pairs, by_row: Sequence[Floats]) -> Pairs:
    """Make each rating with no user a user of its own. `by_row` puts an item's guests in order."""
    if not pairs.user_ids.has_nulls():
        return pairs
    shared = pairs.user_ids.is_null().arg_true()[0]
    start, end = pairs.offsets[shared : shared + 2].tolist()
    rows = pairs.table_rows().copy()
    keys = [pairs.items[start:end], *(each[rows[start:end]] for each in by_row)]
    sortable = pl.DataFrame(keys, orient="col")
    order = sortable.select(pl.arg_sort_by(sortable.columns)).to_series()
    rows[start:end] = rows[start:end][order.to_numpy()]
    offsets = [pairs.offsets[:shared], np.arange(start, end), pairs.offsets[shared + 1 :]]
    ids = [pairs.user_ids[:shared], pairs.user_ids.clear(end - start), pairs.user_ids[shared + 1 :]]
    return pairs._replace(user_ids=pl.concat(ids), offsets=np.concatenate(offsets), rows=rows)


def check_no_shared_id(table: Table, pairs: Pairs, repeats: Flags) -> None:
    """Refuse an id that has most of the repeats, and too many for what it looks like."""
    if table.reading.guest is not None:
        return
    repeated = np.flatnonzero(repeats)
    users = np.searchsorted(pairs.offsets, repeated, side="right") - 1
    user = int(np.bincount(users).argmax())
    its = repeated[users == user]
    given = pairs.user_ids[user]
    spelt = str(given).removesuffix(".0")
    if _NAMES_NOBODY.fullmatch(spelt):
        shared = True
    elif spelt in ("0", "-1"):
        shared = len(its) > 1
    else:
        shared = len(its) >= _MANY_REPEATS and np.ptp(pairs.items[its]) > 0
    if shared and 2 * len(its) > len(repeated):
        row = int(pairs.table_rows()[its[0]])
        raise table.error(
            row,
            f"user {given!r} rates item {table.frame[ITEM][row]!r} again, and has {len(its):,} "
            "such rows.",
            "If guests share that id, add {}. If it is one person, keep their latest rows only.",
            Option("guest", given if isinstance(given, int) else spelt),
        )


def check_no_rater_column(table: Table) -> None:
    """Refuse ratings with no `user_id` if another of their columns may name the raters.

    A column whose values never repeat is harmless: its raters rated once, as guests do.
    """
    frame = table.frame
    for name in frame.columns:
        cells = frame[name]
        if name in (USER, ITEM, RATING, TIMESTAMP) or not _could_be_ids(cells):
            continue
        filled = frame.select(ITEM, name).drop_nulls()
        distinct = filled[name].n_unique()
        once_an_item = filled.n_unique() >= 0.9 * len(filled)
        named = _NAMES_PEOPLE.search(columns.fold(name))
        if distinct < len(filled) and (named or (once_an_item and distinct > 2)):
            raise InputError(
                f"no column {USER!r}, but {name!r} may name the raters.",
                "If it does, add {}. If no column does, add {}.",
                Option("columns", {USER: name}),
                Option("columns", {USER: ""}),
                source=table.source,
            )


def _could_be_ids(cells: pl.Series) -> bool:
    """Whole numbers, or text that is mostly neither prose nor dates."""
    if not isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum):
        return cells.dtype.is_integer()
    first = cells.drop_nulls().head(1_000).cast(pl.String)
    return 4 * first.str.contains(r"(\s+\S+){3}|^\d+([-/.])\d+[-/.]\d+").sum() < len(first)
