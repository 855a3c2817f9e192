"""A test table: which items are hits for each user or request, and what each gains."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.tables.columns import CLICK, ITEM, RATING, RELEVANCE, REQUEST, TEST, USER, naming
from evenrank.tables.keys.ids import NOBODY, paired_keys
from evenrank.tables.keys.long_columns import long_column_keys
from evenrank.tables.loading import load
from evenrank.tables.pairs import Pairs, arrange, drop_unrated
from evenrank.tables.reading import Reading
from evenrank.tables.table import Table, TableLike


class Judgements(NamedTuple):
    """The hits of each subject, whose key stands as its user id. One with no hit has no items."""

    pairs: Pairs
    gains: Floats
    values: Floats
    """The sum over each hit's rows, such as of the margins of two purchases; 0 with no values."""


def read_test(
    source: TableLike, reading: Reading, extras: tuple[str, ...] = ()
) -> tuple[Table, Floats]:
    """A test table with any of the `extras`, and the gain of each row: 0 where it is no hit."""
    table = load(source, replace(TEST, extras=extras), reading)
    drop_unrated(table)
    if not any(table.frame[name].count() for name in (USER, REQUEST) if name in table.frame):
        raise InputError(
            f"no column {USER!r} or {REQUEST!r} says whose hits these are.",
            "Name one with {} or {}.",
            naming(USER),
            naming(REQUEST),
            source=table.source,
        )
    return table, _gains(table)


def _gains(table: Table) -> Floats:
    """A relevance is its own gain, while a click or a rating gains 1. The notes give the rule."""
    rules = []
    gains = np.ones(len(table.frame))
    present = [cells.name for cells in table.frame if cells.count()]
    judgements = [name for name in (RELEVANCE, CLICK) if name in present]
    if judgements:
        # Of two, the one that the user named comes first.
        name = min(judgements, key=lambda name: name not in table.reading.columns)
        given = np.fmax(table.numbers(name), 0).astype(np.float64)
        if np.isinf(given).any():
            raise table.error(int(given.argmax()), f"{name} is infinite. Correct it.")
        gains = given if name == RELEVANCE else np.sign(given)
        rules.append(f"{table.header_of(name)} above 0")
    if (least := table.reading.min_rating) is not None:
        if RATING not in present:
            raise InputError(
                "no rating column.",
                "{} needs one: name it with {}.",
                Option("min_rating"),
                naming(RATING),
                source=table.source,
            )
        ratings = table.numbers(RATING)
        gains *= ratings >= ratings.dtype.type(least)
        rules.append(f"a rating of at least {least:g}")
    table.notes["hit"] = f"a row with {' and '.join(rules)}" if rules else "any row"
    return gains


def judgements_of(
    table: Table, gains: Floats, columns: Sequence[str], values: Floats | None = None
) -> Judgements:
    """The hits of each user, request, or pair of the two. A pair's highest gain counts.

    A row in which the last of these columns is empty judges nothing.
    """
    keys = [long_column_keys(table.frame[name]) for name in columns]
    named = keys[-1] != NOBODY
    frame = pl.DataFrame({USER: reduce(paired_keys, keys), ITEM: table.frame[ITEM]}).filter(named)
    pairs = arrange(replace(table, frame=frame))
    firsts = np.flatnonzero(~pairs.repeats())
    best = np.maximum.reduceat(gains[named][pairs.table_rows()], firsts)
    sums = np.zeros(len(best))
    if values is not None:
        sums = np.add.reduceat((values * (gains > 0))[named][pairs.table_rows()], firsts)
    unwanted = np.ones(len(frame), bool)
    unwanted[firsts[best > 0]] = False
    for what, count in {
        "rows_that_judge_no_list": len(named) - len(frame),
        "repeated_rows_merged": len(frame) - len(firsts),
        "pairs_that_are_no_hit": int((best == 0).sum()),
    }.items():
        table.notes.pop(what, None)  # The table may have been arranged another way before.
        table.count(what, count)
    return Judgements(pairs.without(unwanted), best[best > 0], sums[best > 0])
