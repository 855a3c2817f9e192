"""A site's own signal of what a rating counts for, such as a verified purchase."""

import numpy as np

from evenrank.arrays import Floats
from evenrank.tables import columns
from evenrank.tables.table import Table


def trust_column(table: Table, name: str | None) -> str | None:
    """The table's own name for the column of trust, if it has that column."""
    others = [each for each in table.frame.columns if each not in (*columns.IDS, columns.RATING)]
    return next(iter(columns.matches(name, others)), None) if name is not None else None


def read_trust(table: Table, column: str) -> Floats:
    """Each row's trust, from 0 to 1. An empty cell vouches for nothing."""
    trust = table.numbers(column).astype(np.float64)
    if len(bad := np.flatnonzero((trust < 0) | (trust > 1))):
        raise table.error(
            int(bad[0]),
            f"{column} is {trust[bad[0]]:g}, but trust is from 0 to 1, or true or false.",
        )
    table.count("empty_trust_read_as_0", int(np.isnan(trust).sum()))
    return np.nan_to_num(trust)
