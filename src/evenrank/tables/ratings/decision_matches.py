"""Which of a moderator's decisions found something in the ratings, and the check of the rest."""

from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Ints
from evenrank.errors import InputError
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.ratings.decision_tables import NAMED_BY, Decisions


class Matches(NamedTuple):
    """What is true of each selector. Those of several shards add up."""

    covers: Flags
    rated: Flags
    """For each id of `NAMED_BY`, whether a rating has it."""
    padded: Flags
    """Likewise, whether a rating has it after some zeros."""

    @classmethod
    def of(cls, decisions: Decisions, covering: Ints, ids: pl.DataFrame) -> "Matches":
        """From the selectors that cover a rating, and the ratings' own ids."""
        selectors = decisions.selectors
        covers = np.zeros(len(selectors), bool)
        covers[covering] = True
        rated, padded = np.zeros((2, len(selectors), len(NAMED_BY)), bool)
        for place, name in enumerate(NAMED_BY):
            if name in ids and selectors[name].count() and not covers.all():
                distinct = ids[name].drop_nulls().unique()
                text = distinct.cast(pl.String)
                bare = text.filter(text.str.contains(r"^0\d+$")).str.replace(r"^0+(\d)", "$1")
                for found, among in ((rated, distinct), (padded, bare)):
                    keys = pl.Series(column_keys(among)).implode()
                    found[:, place] = selectors[name].is_in(keys).fill_null(False)
        return cls(covers, rated, padded)


def check_matches(decisions: Decisions | None, matches: Matches | None, source: str) -> None:
    """Refuse a damaged id, or a table that covers nothing. Count other rows that cover nothing."""
    if decisions is None or matches is None:
        return
    damaged = matches.padded & ~matches.rated & ~matches.covers[:, None]
    for selector, place in np.argwhere(damaged)[:1].tolist():
        table, line = decisions.place(selector)
        name = NAMED_BY[place]
        raise table.error(
            line,
            f"the id {decisions.selectors[name][selector]} has no rating in {source}, but has with "
            "leading zeros, which a spreadsheet drops. Restore them, and keep ids as text.",
        )
    idle = decisions.selectors.filter(~matches.covers)
    for name, table in decisions.tables.items():
        lines = idle.filter(table=name)["line"]
        if len(lines) == len(table.frame) > 0:
            raise InputError(
                f"no row covers a rating in {source}. Check its ids and dates, or leave it out.",
                source=table.source,
            )
        if len(lines):
            table.notes["rows_that_cover_no_rating"] = len(lines)
            table.notes["first_such_row"] = table.row_number(lines[0])
