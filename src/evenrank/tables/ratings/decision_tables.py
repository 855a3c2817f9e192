"""Reading a moderator's decisions: the ratings, periods and accounts to exclude or to accept.

Decisions are kept as *selectors*: rows of `user_id`, `item_id`, `review_id`, `start`, `end`,
`low_rating` and `high_rating`. A selector covers the ratings that fit every one of those that it
has. One that is `merged` has the value of a rollup as its item.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.tables import columns, guesses
from evenrank.tables.columns import END, ITEM, RATING, REVIEW, START, TIMESTAMP, USER, WEIGHT, Role
from evenrank.tables.keys.ids import NOBODY, column_keys
from evenrank.tables.loading import load
from evenrank.tables.ratings.rollup import Rollup
from evenrank.tables.reading import Reading
from evenrank.tables.table import Notes, Table, TableLike
from evenrank.tables.times import DAY, seconds

LOW = "low_rating"
HIGH = "high_rating"
ACCEPTS = "accepts"
MERGED = "merged"
NAMED_BY = (REVIEW, USER, ITEM)
"""The ids that a selector may have, the narrowest first."""
_DECISIONS = Role(
    "exclude",
    needs=(),
    may_have=(USER, ITEM, REVIEW, RATING, START, END),
    # Evenrank's own files say `rating`, whatever the ratings call it.
    extras=(LOW, HIGH, RATING),
    guests="keep",
    needs_any_id=True,
    needs_rows=False,
    needs_renamed=False,
)


class Decisions(NamedTuple):
    """The tables of decisions, by their names in a summary, and a selector for each row."""

    tables: dict[str, Table]
    selectors: pl.DataFrame
    """Ids are keys and times are seconds. Each says if it `accepts`, and its `table` and `line`."""

    @property
    def inputs(self) -> dict[str, Notes]:
        """How each table was read."""
        return {name: table.notes for name, table in self.tables.items()}

    def place(self, selector: int) -> tuple[Table, int]:
        """The table that a selector came from, and its row there."""
        name, line = self.selectors.select("table", "line").row(int(selector))
        return self.tables[name], line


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
) -> Decisions | None:
    """Read and check the tables, if there are any."""
    extras = _DECISIONS.extras + (() if rollup is None else (rollup.name,))
    tables = {}
    parts = []
    for verdict, given in (("exclude", exclude), ("accept", accept)):
        role = replace(_DECISIONS, name=verdict, extras=extras)
        for number, source in enumerate(each_table(given), start=1):
            name = verdict if number == 1 else f"{verdict} {number}"
            table = load(source, role, reading)
            if table.source == verdict:
                table.source = table.notes["source"] = name
            _settle_namesakes(table, rollup)
            tables[name] = table
            selectors = _selectors(table, verdict, rollup).with_row_index("line")
            parts.append(selectors.with_columns(table=pl.lit(name), accepts=verdict == "accept"))
    if not tables:
        return None
    decisions = Decisions(tables, pl.concat(parts))
    _check_one_verdict(decisions)
    return decisions


def _settle_namesakes(table: Table, rollup: Rollup | None) -> None:
    """Correct the columns that were taken for the ratings' own, but mean something else here."""
    for name in (*NAMED_BY, RATING):
        # Under a rollup by `product_id`, that column has the values, and not their items.
        if rollup is not None and columns.matches(rollup.name, [table.header_of(name)]):
            table.frame = table.frame.rename({name: rollup.name})
    # A queue's `score` is no rating, and its `name` no rater.
    if {"kind", LOW} <= set(table.headers):
        namesakes = [name for name in (USER, RATING) if table.header_of(name) != name]
        table.frame = table.frame.drop(namesakes, strict=False)


def _selectors(table: Table, verdict: str, rollup: Rollup | None) -> pl.DataFrame:
    start, end = _periods(table)
    cells = {name: optional_keys(table.frame, name) for name in NAMED_BY}
    numbers = {name: _ratings(table, name) for name in (LOW, HIGH, RATING)}
    values = _values(table, rollup)
    given = pl.DataFrame({**cells, START: start, END: end, **numbers}, nan_to_null=True)
    given = given.with_columns(
        pl.col(ITEM).fill_null(values),
        merged=values.is_not_null() & cells[ITEM].is_null() & cells[REVIEW].is_null(),
    )
    has = {name: pl.col(name).is_not_null() for name in given.columns}
    # The rating in such a row may be a mean, or may have replaced another that must go with it.
    names_one_rating = has[REVIEW] | (has[USER] & has[ITEM])
    rating = pl.when(~names_one_rating).then(RATING)
    if not given.select(names_one_rating.all()).item():
        _check_understood(table, rollup)

    of_no_one = ~has[USER] & ~has[REVIEW]
    has_users = bool(columns.headers_for(USER, table.headers, table.reading.columns))
    faults = {
        "it names no account and no item. Give a user_id, an item_id or a review_id.": (
            of_no_one & ~has[ITEM]
        ),
        "a period needs both a start and an end.": has[START] != has[END],
        "a period must end after it starts.": pl.col(END) <= pl.col(START),
        "a period of a rolled-up value is in whole days, in UTC. Give dates with no time.": (
            pl.col(MERGED) & pl.any_horizontal(pl.col(START, END) % DAY != 0)
        ),
        "it has no user_id, and so does not say which guest's rating it is. Give its review_id, "
        "or a start and an end to cover all of the item's ratings of that value in the period.": (
            of_no_one & has[RATING] & ~has[START] & has_users
        ),
        "it would cover every rating of the item. Give a start and an end, or a user_id.": (
            of_no_one & pl.all_horizontal(pl.col(START, LOW, HIGH, RATING).is_null())
        ),
    }
    for problem, fault in faults.items():
        if len(rows := given.select(fault).to_series().arg_true()):
            raise table.error(rows[0], problem)
    bounded = given.with_columns(pl.max_horizontal(LOW, rating), pl.min_horizontal(HIGH, rating))
    unused = [] if given.select(rating.count()).item() else [RATING]
    used = [each.name for each in table.frame if each.count() and each.name not in unused]
    table.notes["decides"] = f"rows to {verdict}, by {', '.join(used) or 'nothing'}"
    return bounded.drop(RATING)


def optional_keys(frame: pl.DataFrame, column: str) -> pl.Series:
    """The keys of a column of ids, with null where a cell is empty or there is no such column."""
    if column not in frame:
        return pl.Series(column, dtype=pl.Int64).clear(len(frame))
    keys = pl.Series(column, column_keys(frame[column]))
    return keys.set(keys == NOBODY, None)


def _values(table: Table, rollup: Rollup | None) -> pl.Series:
    """The key of the rollup's value in each row, as the board spells it."""
    if rollup is None or not (found := columns.matches(rollup.name, table.frame.columns)):
        return optional_keys(table.frame, "")
    given = table.text(table.frame[found[0]])
    codes = rollup.codes_of(given)
    labels = pl.Series(ITEM, rollup.labels, pl.String)[codes.set(codes < 0, None)]
    return optional_keys(labels.fill_null(given).to_frame(), ITEM)


def _ratings(table: Table, column: str) -> Floats:
    if found := columns.matches(column, table.frame.columns):
        return table.numbers(found[0]).astype(np.float64)
    return np.full(len(table.frame), np.nan)


def _periods(table: Table) -> tuple[Floats, Floats]:
    """Starts and ends. Either column may show whether the day or the month comes first."""
    texts = {name: table.text(table.frame[name]) for name in (START, END) if name in table.frame}
    filled = [name for name, text in texts.items() if text.count()]
    # The queue's own dates are in ISO spelling, even beside a format such as %Y-%d-%m.
    if all(texts[name].str.contains(r"^\d{4}-\d\d-\d\d$").all() for name in filled):
        table = replace(table, reading=replace(table.reading, time_format="%Y-%m-%d"))
    times = {name: np.full(len(table.frame), np.nan) for name in (START, END)}
    for name in filled:
        try:
            times[name] = seconds(replace(table, time_sample=pl.concat(texts.values())), name)
        except InputError as error:
            # The usual ways out would empty a date, or apply to the ratings too.
            formats = [each for each in error.guesses if each.keyword == "time_format"]
            alike = ". If the ratings' dates are all ISO, or spelt as these are, you can add {}"
            advice = f"Save the dates as YYYY-MM-DD{alike * len(formats)}."
            raise InputError(
                error.problem, advice, *formats, source=error.source, row=error.row
            ) from None
    return times[START], times[END]


def _check_understood(table: Table, rollup: Rollup | None) -> None:
    """Refuse a column that may narrow the rows and is not used: they would cover too much."""
    as_a_note = "If it is only a note, start its name with 'note'."
    renamed = table.reading.columns
    found = dict(_narrowing(table, rollup))
    if not found:
        return
    column, header = next(iter(found.items()))
    problem = f"the column {header!r} is not used, so the rows may cover more than is meant."
    if column == "rollup":
        advice = "If its values are what is ranked, add {}."
        option = Option("rollup", header)
    elif column in (*columns.IDS, START, END) and column not in renamed:
        mapped = {name: found[name] for name in (column, START, END) if name in found}
        advice = f"If it is the {column}, add {{}}."
        option = Option("columns", mapped)
    else:
        way = "give a start and an end" if column == TIMESTAMP else f"name it {column!r}"
        way = f"name it {renamed[column]!r}" if column == REVIEW and renamed.get(REVIEW) else way
        raise InputError(f"{problem} To narrow them, {way}. {as_a_note}", source=table.source)
    raise InputError(problem, f"{advice} {as_a_note}", option, source=table.source)


def _narrowing(table: Table, rollup: Rollup | None) -> Iterator[tuple[str, str]]:
    """Each kind of cell that the table lacks, with an unused header that may hold it."""
    filled = {cells.name for cells in table.frame if cells.count()}
    read = {columns.fold(table.header_of(name)) for name in table.frame.columns}
    unused = [header for header in table.headers if columns.fold(header) not in read]
    if "kind" in unused:  # A queue has the items' titles, under the name that the site gives them.
        unused = [each for each in unused if not columns.fold(each).endswith(("title", "name"))]
    if rollup is not None and columns.matches(rollup.name, list(filled)):
        filled.add(ITEM)
    lacking = {
        USER: USER not in filled,
        ITEM: ITEM not in filled,
        "rollup": ITEM not in filled,
        START: START not in filled,
        END: END not in filled,
        TIMESTAMP: START not in filled,
        REVIEW: not {START, REVIEW} & filled,
        RATING: not {RATING, LOW, HIGH} & filled,
    }
    known = {TIMESTAMP: columns.headers_for(TIMESTAMP, unused, table.reading.columns)}
    if WEIGHT in unused and RATING in filled:  # A rolled-up board's ratings, by any column.
        known["rollup"] = [header for header in unused if header not in (WEIGHT, "reason")]
    for column in filter(lacking.__getitem__, lacking):
        for header in [*guesses.narrowing(column, unused), *known.get(column, ())][:1]:
            yield column, header


def _check_one_verdict(decisions: Decisions) -> None:
    selectors = decisions.selectors
    cells = selectors.drop(ACCEPTS, "table", "line").columns
    accepts = pl.col(ACCEPTS)
    in_both = selectors.select(accepts & ~accepts.all().over(cells)).to_series()
    if in_both.any():
        table, line = decisions.place(in_both.arg_true()[0])
        raise table.error(
            line,
            "it is both accepted and excluded.",
            "Remove it from one table, or split a table by its own column, as in {}.",
            Option("where", {"accept": "verdict = 'genuine'", "exclude": "verdict = 'fake'"}),
        )
