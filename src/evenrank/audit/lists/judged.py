"""The figure that an audit judges, under the same names whether it counts slots or exposure."""

import polars as pl

from evenrank.audit.lists.shares import Column
from evenrank.reranking.selection.measures import Measure


def judged_column(measure: Measure) -> Column:
    """The name of that figure under a measure."""
    return "share" if measure == "slots" else "exposure"


def judged(table: pl.DataFrame, column: Column) -> pl.DataFrame:
    """The table with copies of that figure's columns: `part`, `ratio`, `ratio_low` and so on."""
    copies = {
        name.replace(f"{column}_ratio", "ratio").replace(column, "part"): name
        for name in table.columns
        if name.startswith(column)
    }
    return table.with_columns(**copies)
