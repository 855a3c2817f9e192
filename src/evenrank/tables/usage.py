"""A check, over a whole command or call, that each reading option applied to some table.

No single table can tell: `--columns user_id=reviewer` may be meant for only one of them.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple

from evenrank.errors import InputError, suggestion
from evenrank.options import Arguments, Option, Result, check_keywords
from evenrank.tables.columns import ITEMS, RATING, TEST, TIMES, Role, matches


class TableRead(NamedTuple):
    """What decides which options apply to a table."""

    role: Role
    standard: Mapping[str, str]
    """The header of each standard column that the table has."""
    is_text: bool


class _Job(NamedTuple):
    options: dict[str, Any]
    tables: list[TableRead]
    later: list[Role]


_job: ContextVar[_Job | None] = ContextVar("job", default=None)

_NEEDS: dict[str, tuple[str, Callable[[TableRead], bool]]] = {
    "min_rating": ("test table", lambda table: table.role.name == TEST.name),
    "unrated": ("table with a rating column", lambda table: RATING in table.standard),
    "guest": ("table that may have guests", lambda table: table.role.guests != "refuse"),
    "time_format": ("column of dates in use", lambda table: bool({*TIMES} & {*table.standard})),
    "encoding": ("file of delimited text", lambda table: table.is_text),
    "bins": ("table of users or items", lambda table: table.role.keeps_others),
    "split": ("table of items", lambda table: table.role.name == ITEMS.name),
}
"""For an option: what it needs, in words, and whether a table is that."""


def checks_keywords(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Have a public function refuse an unknown keyword, or a reading option that goes unused."""

    @wraps(function)
    def checking(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        check_keywords(function, keywords)
        with checked():
            expect(keywords)
            return function(*arguments, **keywords)

    return checking


@contextmanager
def checked() -> Iterator[None]:
    """Follow the tables that are read within this, and check at the end.

    Within another such block, the tables count for that one, and only its options are checked.
    """
    outer = _job.get()
    token = _job.set(_Job(options={}, tables=outer.tables if outer else [], later=[]))
    try:
        yield
        if outer is None:
            check()
    finally:
        _job.reset(token)


def expect(options: Mapping[str, Any]) -> None:
    """Note the options that the user gave."""
    if job := _job.get():
        job.options.update(options)


def note(table: TableRead) -> None:
    """Note a table that has been read."""
    if job := _job.get():
        job.tables.append(table)


def will_read(*roles: Role) -> None:
    """Note the tables that an object may be given later, to be read with the same options."""
    if job := _job.get():
        job.later.extend(roles)


def check() -> None:
    """Refuse an option that fits no table, which is most likely a typo."""
    if not (job := _job.get()):
        return
    renamed = job.options.get("columns") or {}
    tables = job.tables + [_assumed(role, renamed) for role in job.later]
    if not tables:
        return
    for column, name in renamed.items():
        if not _has_mapped(tables, column, name):
            problem = (
                f"{column} is mapped to {name!r}, but no table has that column as its {column}."
            )
            raise InputError(problem, "Check {}.", Option("columns"))
    for keyword, (needed, fits) in _NEEDS.items():
        if job.options.get(keyword) not in (None, {}) and not any(map(fits, tables)):
            raise InputError(f"There is no {needed}.", "Leave out {}.", Option(keyword))
    for keyword in ("header", "where"):
        _check_tables_named(keyword, job.options.get(keyword), [each.role for each in tables])


def _has_mapped(tables: list[TableRead], column: str, name: str) -> bool:
    return not name or any(matches(name, [each.standard.get(column, "")]) for each in tables)


class PendingNames:
    """Names in `columns` that no table has had so far, and so the next table must have."""

    def __init__(self, renamed: Mapping[str, str]) -> None:
        tables = job.tables if (job := _job.get()) else []
        self._columns = {c: name for c, name in renamed.items() if not _has_mapped(tables, c, name)}

    @contextmanager
    def expected(self) -> Iterator[None]:
        """Refuse the table that is read within this if it lacks them."""
        with checked():
            expect({"columns": self._columns})
            yield
        self._columns = {}


def _assumed(role: Role, renamed: Mapping[str, str]) -> TableRead:
    """A table that is yet to come, taken to have all that its role allows."""
    standard = {column: renamed.get(column, column) for column in role.needs + role.may_have}
    return TableRead(role, standard, is_text=True)


def _check_tables_named(keyword: str, given: Any, roles: list[Role]) -> None:
    """An option that names its table, or else is for the main one, needs that table."""
    known = [role.name for role in roles]
    for name in (
        given if isinstance(given, Mapping) else [""] * (given is not None and len(given) > 0)
    ):
        if name not in known and (name or not any(role.is_main for role in roles)):
            problem = f"There is no table {name or 'of ratings, candidates or lists'}."
            raise InputError(f"{problem} {suggestion(name, known)}", "Check {}.", Option(keyword))
