"""A moderator's decisions: the periods of items, and the accounts, to exclude or to accept.

Decisions are kept as *selectors*: rows of `user_id`, `item_id`, `start`, `end`, `low_rating` and
`high_rating`. A selector covers the ratings that fit every one of those that it has. One that
names the `value` of a rollup is repeated for each item of that value.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats
from evenrank.errors import InputError
from evenrank.tables import columns
from evenrank.tables.columns import END, ITEM, RATING, START, TIMESTAMP, USER, Role
from evenrank.tables.keys.ids import NOBODY, column_keys
from evenrank.tables.loading import load
from evenrank.tables.ratings.rollup import Rollup
from evenrank.tables.reading import Reading
from evenrank.tables.table import Notes, Table, TableLike
from evenrank.tables.times import seconds

LOW = "low_rating"
HIGH = "high_rating"
ACCEPTS = "accepts"
_DECISIONS = Role(
    "periods",
    needs=(),
    may_have=(USER, ITEM, START, END),
    extras=(LOW, HIGH),
    guests="keep",
    needs_any_id=True,
    needs_rows=False,
    needs_renamed=False,
)
_ROUNDING = 1e-6  # A rating in single precision is not quite the number that a table spells.


def each_table(given: TableLike | None) -> list[TableLike]:
    """No table, one or a list of them, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


def read_decisions(
    reading: Reading,
    *,
    exclude: TableLike | None,
    accept: TableLike | None,
    rollup: Rollup | None = None,
) -> pl.DataFrame | None:
    """Selectors with ids as keys and times in seconds, and whether each `accepts`."""
    tables = [
        _selectors(source, reading, rollup).with_columns(pl.lit(accepts).alias(ACCEPTS))
        for accepts, given in ((False, exclude), (True, accept))
        for source in each_table(given)
    ]
    return pl.concat(tables) if tables else None


def _selectors(source: TableLike, reading: Reading, rollup: Rollup | None) -> pl.DataFrame:
    role = _DECISIONS if rollup is None else replace(_DECISIONS, extras=(LOW, HIGH, rollup.name))
    table = load(source, role, reading)
    cells = {
        USER: _keys(table, USER),
        ITEM: _keys(table, ITEM),
        START: _times(table, START),
        END: _times(table, END),
        LOW: _ratings(table, LOW),
        HIGH: _ratings(table, HIGH),
    }
    selectors = pl.DataFrame(cells, nan_to_null=True)
    if rollup is not None and (found := columns.matches(rollup.name, table.frame.columns)):
        selectors = selectors.with_columns(value=rollup.codes_of(table.text(table.frame[found[0]])))
    else:
        selectors = selectors.with_columns(value=pl.lit(None, pl.Int64))
    no_user = pl.col(USER).is_null()
    faults = {
        "it names no account and no item. Give a user_id or an item_id.": (
            no_user & pl.col(ITEM).is_null() & pl.col("value").is_null()
        ),
        "a period needs both a start and an end.": pl.col(START).is_null() != pl.col(END).is_null(),
        "a period must end after it starts.": pl.col(END) <= pl.col(START),
        "it would cover every rating of the item. Give a start and an end, or a user_id.": (
            no_user & pl.all_horizontal(pl.col(START, LOW, HIGH).is_null())
        ),
    }
    for problem, fault in faults.items():
        if len(rows := selectors.select(fault).to_series().arg_true()):
            raise table.error(rows[0], problem)
    if rollup is not None:
        of_values = selectors.join(rollup.members, on="value", how="left", maintain_order="left")
        # A value that no item has must cover nothing, where an empty item covers everything.
        member = pl.when(pl.col("value").is_not_null()).then(pl.col("key").fill_null(NOBODY))
        selectors = of_values.with_columns(pl.col(ITEM).fill_null(member))
    return selectors.select(*cells, "value")


def _keys(table: Table, column: str) -> pl.Series:
    ids = table.frame.get_column(column, default=pl.Series([None] * len(table.frame)))
    keys = pl.Series(column_keys(ids))
    return keys.set(keys == NOBODY, None)


def _times(table: Table, column: str) -> Floats:
    if column not in table.frame.columns or not table.text(table.frame[column]).count():
        return np.full(len(table.frame), np.nan)
    # The queue's own dates are in ISO spelling, however the ratings spell theirs.
    if table.text(table.frame[column]).str.contains(r"^\d{4}-\d\d-\d\d$").all():
        table = replace(table, reading=replace(table.reading, time_format="%Y-%m-%d"))
    return seconds(table, column)


def _ratings(table: Table, column: str) -> Floats:
    if found := columns.matches(column, table.frame.columns):
        return table.numbers(found[0]).astype(np.float64)
    return np.full(len(table.frame), np.nan)


def covered(rated: pl.DataFrame, selectors: pl.DataFrame, on: str) -> pl.DataFrame:
    """Each `row` of `rated` that a `selector` covers, with that selector's other columns.

    `rated` has `item_id`, `rating`, `timestamp`, and the id column `on` that the selectors share.
    """
    rating = pl.col(RATING)
    time = pl.col(TIMESTAMP)
    if "value" in selectors.columns and selectors["value"].count():
        # A pile of a rolled-up value is of each rater's mean within it, at their latest date.
        is_pile = pl.all_horizontal(pl.col("value", LOW, USER).is_not_null())
        rating = pl.when(is_pile).then(rating.mean().over("value", USER)).otherwise(rating)
        time = pl.when(is_pile).then(time.max().over("value", USER)).otherwise(time)
    fits = [
        pl.col(START).is_null() | time.is_between(START, END, closed="left"),
        pl.col(LOW).is_null() | (rating >= pl.col(LOW) - _ROUNDING),
        pl.col(HIGH).is_null() | (rating <= pl.col(HIGH) + _ROUNDING),
    ]
    if on == USER:
        fits.append(pl.col(f"{ITEM}_right").is_null() | (pl.col(f"{ITEM}_right") == pl.col(ITEM)))
    pairs = (
        rated.lazy()
        .with_row_index("row")
        .join(selectors.lazy().with_row_index("selector"), on=on)
        .filter(fits)
    )
    return pairs.sort("row", "selector").collect()


def decided_rows(table: Table, decisions: pl.DataFrame) -> pl.DataFrame:
    """Each `row` that a decision covers, with that decision. To exclude overrules to accept.

    The columns are the rating's own, `accepts`, `of_account`, and the decision's `start` and `end`.
    """
    rated = pl.DataFrame(
        {
            USER: _keys(table, USER),
            ITEM: column_keys(table.frame[ITEM]),
            RATING: table.frame[RATING].cast(pl.Float64),
            TIMESTAMP: np.full(len(table.frame), np.nan),
        },
        nan_to_null=True,
    )
    if decisions[START].count():
        rated = rated.with_columns(
            pl.Series(TIMESTAMP, seconds(table, TIMESTAMP), nan_to_null=True)
        )
    of_account = pl.col(USER).is_not_null()
    kept = "row", RATING, ACCEPTS, START, END
    found = [
        covered(rated, decisions.filter(of_account), USER).select(*kept, of_account=True),
        covered(rated, decisions.filter(~of_account), ITEM).select(*kept, of_account=False),
    ]
    decided = pl.concat(found).sort(ACCEPTS, maintain_order=True)
    decided = decided.unique("row", keep="first", maintain_order=True)
    return decided.hstack(table.frame.select(USER, ITEM)[decided["row"]])


def named_in(table: Table, decisions: pl.DataFrame | None) -> Flags:
    """Which decisions name an account, or else an item, that this table has."""
    if decisions is None:
        return np.zeros(0, bool)
    user, item = (
        pl.col(name).is_in(
            pl.Series(column_keys(table.frame[name].drop_nulls().unique())).implode()
        )
        for name in (USER, ITEM)
    )
    return decisions.select(pl.coalesce(user, item)).to_series().to_numpy()


def check_decisions_apply(decisions: pl.DataFrame | None, named: Flags, notes: Notes) -> None:
    """Refuse decisions of which none names anything rated, and count the others that do not."""
    if decisions is None:
        return
    accepts = decisions[ACCEPTS].to_numpy()
    for verdict, own in (("excluded", named[~accepts]), ("accepted", named[accepts])):
        if len(own) and not own.any():
            raise InputError(
                f"No {verdict} item or account has a rating in {notes['source']}. "
                "Do both tables use the same kind of id?"
            )
        if not own.all():
            notes[f"{verdict}_ids_with_no_rating"] = int((~own).sum())
