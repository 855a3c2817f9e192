"""Ratings with no rater. Each is from a one-time rater, unless the table says otherwise."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.tables import columns, guesses
from evenrank.tables.columns import ITEM, RATING, REVIEW, TIMESTAMP, USER
from evenrank.tables.id_checks import NAMES_NOBODY, review_keys
from evenrank.tables.keys.ids import NOBODY
from evenrank.tables.keys.long_columns import runs
from evenrank.tables.pairs import Pairs
from evenrank.tables.table import Table

_NAMES_NO_RATER = re.compile("title|summary|headline|subject|version|variant|language|source")
_YEARS = 1880, 2100
_MANY_REPEATS = 10


def guests_apart(table: Table, pairs: Pairs, by_row: Sequence[Floats]) -> Pairs:
    """Make each review with no user a user of its own. `by_row` puts an item's guests in order.

    An item's rows that share a review id are one review, and so stay together as repeats.
    """
    if not pairs.user_ids.has_nulls():
        return pairs
    shared = pairs.user_ids.is_null().arg_true()[0]
    start, end = pairs.offsets[shared : shared + 2].tolist()
    rows = pairs.table_rows().copy()
    items = pairs.items[start:end]
    reviews = review_keys(table)[rows[start:end]]
    keys = [items, reviews, *(each[rows[start:end]] for each in by_row)]
    sortable = pl.DataFrame(keys, orient="col")
    order = sortable.select(pl.arg_sort_by(sortable.columns)).to_series().to_numpy()
    rows[start:end] = rows[start:end][order]
    is_first = reviews[order] == NOBODY
    is_first[runs([items, reviews[order]])[:-1]] = True
    firsts = start + np.flatnonzero(is_first)
    offsets = [pairs.offsets[:shared], firsts, pairs.offsets[shared + 1 :]]
    ids = [pairs.user_ids[:shared], pairs.user_ids.clear(len(firsts)), pairs.user_ids[shared + 1 :]]
    return pairs._replace(user_ids=pl.concat(ids), offsets=np.concatenate(offsets), rows=rows)


def check_no_shared_id(table: Table, pairs: Pairs, repeats: Flags) -> None:
    """Refuse an id that has most of the repeats, and too many for what it looks like."""
    if table.reading.guest is not None:
        return
    repeated = np.flatnonzero(repeats)
    users = np.searchsorted(pairs.offsets, repeated, side="right") - 1
    named = pairs.user_ids[users].is_not_null().to_numpy()
    if not named.any():
        return
    repeated = repeated[named]
    users = users[named]
    user = int(np.bincount(users).argmax())
    its = repeated[users == user]
    given = pairs.user_ids[user]
    spelt = str(given).removesuffix(".0")
    if NAMES_NOBODY.fullmatch(spelt):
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
            guess=True,
        )


def check_no_rater_column(table: Table) -> None:
    """Refuse ratings with no `user_id` if another of their columns may name the raters.

    A column whose values never repeat is harmless: its raters rated once, as guests do.
    """
    frame = table.frame
    others = [name for name in frame.columns if name not in (USER, ITEM, RATING, TIMESTAMP, REVIEW)]
    named = guesses.candidates_for(USER, others)
    for name in [*named, *(each for each in others if each not in named)]:
        if _could_be_ids(frame[name]) and _repeats_as_raters_do(
            frame, name, is_named=name in named
        ):
            guess = Option("columns", {USER: name})
            raise InputError(
                f"no column {USER!r}, but {name!r} may name the raters.",
                "If it does, add {}. If no column does, add {}.",
                guess,
                Option("columns", {USER: ""}),
                source=table.source,
                guesses=[guess],
            )


def _repeats_as_raters_do(frame: pl.DataFrame, name: str, *, is_named: bool) -> bool:
    """Raters come again, though seldom for one item. A name that suggests them asks for less."""
    filled = frame.select(ITEM, name).drop_nulls()
    distinct = filled[name].n_unique()
    if distinct == len(filled) or is_named:
        return distinct < len(filled)
    if guesses.describes_something(name) or _NAMES_NO_RATER.search(columns.fold(name)):
        return False
    pairs = filled.n_unique()
    if guesses.is_named_as_id(name) and pairs > filled[ITEM].n_unique():  # Not an item's seller.
        return distinct > 2 and pairs >= 0.5 * len(filled)
    return distinct > 2 and pairs >= 0.9 * len(filled)


def _could_be_ids(cells: pl.Series) -> bool:
    """Whole numbers other than years, or text that is mostly neither prose nor dates."""
    if not (
        cells.dtype.is_integer() or isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum)
    ):
        return False
    first = cells.drop_nulls().head(1_000).cast(pl.String)
    are_years = first.cast(pl.Int64, strict=False).is_between(*_YEARS).sum() == len(first)
    unlike_ids = first.str.contains(r"(\s+\S+){3}|^\d+([-/.])\d+[-/.]\d+").sum()
    return 4 * unlike_ids < len(first) and (not are_years or guesses.is_named_as_id(cells.name))
