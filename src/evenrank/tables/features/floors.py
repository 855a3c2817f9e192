"""A table of stated shares, such as the exposure that contracts promise to sellers."""

import numpy as np
import polars as pl

from evenrank.errors import InputError, listed
from evenrank.tables.columns import FLOORS, SHARE, fold
from evenrank.tables.features.items import TOTAL
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading
from evenrank.tables.table import TableLike


def read_floors(source: TableLike, reading: Reading) -> dict[str, dict[str, float]]:
    """Shares by feature and value, from `feature,value,share` or from one feature and `share`."""
    table = load(source, FLOORS, reading)
    others = {fold(name): name for name in table.other_columns()}
    if {"feature", "value"} <= others.keys():
        features, values = (table.text(table.frame[others[name]]) for name in ("feature", "value"))
    elif len(others) == 1:
        values = table.text(table.frame[table.other_columns()[0]])
        features = pl.Series([values.name] * len(values))
    else:
        found = f"are the columns {listed(others.values())}" if others else "is no column"
        raise InputError(
            f"beside the share there {found}. Give only the feature's own, such as seller, or the "
            "columns feature and value.",
            source=table.source,
        )
    percent = np.zeros(len(values), bool)
    if (cells := table.frame[SHARE]).dtype == pl.String:
        percent = cells.str.ends_with("%").fill_null(False).to_numpy()
        table.frame = table.frame.with_columns(cells.str.strip_suffix("%"))
    shares = table.numbers(SHARE) / np.where(percent, 100, 1)
    rows = list(zip(features, values, shares.tolist(), strict=True))
    names_a_total = any(TOTAL.fullmatch(cell or "") for cell in rows[-1][:2])
    # A spreadsheet may have rounded the shares and their sum.
    if names_a_total and np.isclose(shares[-1], shares[:-1].sum(), rtol=0.01):
        rows.pop()
    floors: dict[str, dict[str, float]] = {}
    for row, (feature, value, share) in enumerate(rows):
        if feature is None or value is None or not 0 <= share <= 1:
            raise table.error(row, "a floor needs a value, and a share from 0 to 1 such as 0.02.")
        if floors.setdefault(feature, {}).setdefault(value, share) != share:
            raise table.error(row, f"{feature} {value!r} has two different shares. Keep one.")
    return floors
