"""Which of a table's columns are worth reading, and which of them serve under another name."""

from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from evenrank.errors import InputError
from evenrank.tables import columns, where
from evenrank.tables.columns import LIST_NAMES, RANK, REQUEST, TEST, TIMESTAMP, USER, Role, fold
from evenrank.tables.guesses import candidates_for
from evenrank.tables.reading import Reading
from evenrank.tables.statuses import status_headers

_LIKE_REQUESTS = ("impressionid", "searchid", "queryid", "qid")
_LIKE_A_DATE = r"^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|[A-Za-z]{3}.*\b(19|20)\d\d\b|^1\d{9}(\d{3})?$"
_CELLS_EXAMINED = 20


def used_columns(headers: Sequence[str], role: Role, reading: Reading) -> dict[str, int]:
    """The position of each column worth reading; all of them if they do not fit, for the error.

    A header that comes again gains a space each time, so that the names are distinct.
    """
    earlier = Counter[str]()
    names = []
    for header in headers:
        names.append(header + " " * earlier[header])
        earlier[header] += 1
    try:
        standard = columns.resolve(names, role, reading.columns, "")
    except InputError:
        return {name: place for place, name in enumerate(names)}
    condition = reading.where_of(role)
    records = {name.split(".")[0] for name in reading.columns.values() if "." in name}
    wanted = {
        *standard.values(),
        *columns.others(names, role),
        *where.mentioned(names, condition),
        *status_headers(names, role, condition),
        *request_headers(names, role, reading),
        *date_headers(names, role, reading),
        *records,
    }
    if role.needs_any_id:  # Any column of a table of decisions may be meant to narrow its rows.
        wanted.update(names)
    if role.is_ordered and not columns.says_order(standard):  # The error will offer these.
        wanted.update(columns.best_guesses(names, role, reading.columns).values())
    return {n: place for place, n in enumerate(names) if n in wanted or fold(n) in LIST_NAMES}


def record_fields(
    schema: pl.Schema, parent: pl.Expr | None = None, prefix: str = ""
) -> Iterator[tuple[str, pl.Expr]]:
    """Each field of the records among these columns, at any depth, under its dotted name."""
    for name, kind in schema.items():
        cells = pl.col(name) if parent is None else parent.struct.field(name)
        if isinstance(kind, pl.Struct):
            yield from record_fields(pl.Schema(kind.to_schema()), cells, f"{prefix}{name}.")
        elif prefix:
            yield prefix + name, cells.alias(prefix + name)


def _left_unnamed(column: str, headers: Sequence[str], role: Role, reading: Reading) -> bool:
    """Whether the role could use this column, and neither the table nor the user speaks of it."""
    unsaid = column in role.may_have and column not in reading.columns
    return unsaid and not columns.headers_for(column, headers, reading.columns)


def request_headers(headers: Sequence[str], role: Role, reading: Reading) -> list[str]:
    """The headers that may serve as `request_id` in a table with none, the likeliest first."""
    if not _left_unnamed(REQUEST, headers, role, reading):
        return []
    free = [header for header in headers if header not in reading.columns.values()]
    return [header for name in _LIKE_REQUESTS for header in free if fold(header) == name]


def tells_lists_apart(*, rows: int, values: int, slots: int | None) -> bool:
    """Whether a column's values span several rows, with no rank twice in one list.

    `slots` counts the distinct combinations of user, value and rank, where there are ranks.
    """
    return 0 < values < rows and slots in (None, rows)


def slot_headers(headers: Sequence[str], reading: Reading) -> list[str]:
    """The columns that name a slot beside its request: the rank and any user, or none."""
    ranks = columns.headers_for(RANK, headers, reading.columns)[:1]
    return ranks and ranks + columns.headers_for(USER, headers, reading.columns)[:1]


def serving_as_request(frame: pl.DataFrame, role: Role, reading: Reading) -> str | None:
    """The column, such as `query_id`, that tells lists apart in a table with no `request_id`."""
    others = slot_headers(frame.columns, reading)
    for header in request_headers(frame.columns, role, reading):
        if role.name == TEST.name:  # A query may well have a single judgement.
            return header
        cells = frame[header].drop_nulls()
        ranked = others and frame[others[0]].count()
        slots = frame.select(header, *others).drop_nulls(header).n_unique() if ranked else None
        if tells_lists_apart(rows=len(cells), values=cells.n_unique(), slots=slots):
            return header
    return None


def date_headers(headers: Sequence[str], role: Role, reading: Reading) -> list[str]:
    """The headers that may hold dates, in a table with no known column of them."""
    unnamed = _left_unnamed(TIMESTAMP, headers, role, reading)
    return candidates_for(TIMESTAMP, headers) if unnamed else []


def unused_dates(frame: pl.DataFrame, role: Role, reading: Reading) -> str | None:
    """A column of dates for the summary to offer. It may be of sign-ups or releases."""
    for header in date_headers(frame.columns, role, reading):
        cells = frame[header].drop_nulls().head(_CELLS_EXAMINED)
        if isinstance(cells.dtype, pl.Date | pl.Datetime):
            return header
        readable = len(cells) and (cells.dtype == pl.String or cells.dtype.is_integer())
        if readable and cells.cast(pl.String).str.contains(_LIKE_A_DATE).all():
            return header
    return None
