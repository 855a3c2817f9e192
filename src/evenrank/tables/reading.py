"""The options that say how every table of a job is read."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from typing import Any, TypedDict, cast

import numpy as np

from evenrank.errors import InputError, check_choice, check_mapping, check_number
from evenrank.options import Option
from evenrank.tables.columns import STANDARD, Role


class ReadOptions(TypedDict, total=False):
    """Keyword arguments that every function which takes tables accepts. See `Reading`."""

    columns: Mapping[str, str]
    encoding: str | None
    missing: Sequence[str]
    bins: Mapping[str, Sequence[float]]
    unrated: float | None
    guest: str | int | None
    header: Sequence[str] | Mapping[str, Sequence[str]]
    where: str | Mapping[str, str] | None
    split: Mapping[str, str]
    time_format: str | None
    min_rating: float | None


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read tables.

    Attributes:
        columns: Your names for the standard columns, such as `{"user_id": "reviewer"}`. An
            empty name says that there is no such column.
        encoding: That of text files which are not UTF-8; by default UTF-16 or Windows-1252.
        missing: Texts that mean "no value", besides an empty cell. They never apply to ids.
        bins: Edges that cut a numeric attribute or feature into classes; an edge opens a class.
        unrated: A rating that means "not rated". Those rows are left out.
        guest: The user id that all guests share. It is read as an empty one.
        header: The names of all the columns of a main table that has no header. For other tables
            too, a mapping such as `{"ratings": [...], "users": [...]}`.
        where: The rows to read of the main table, as an SQL condition on its own columns, such as
            `"status = 'approved'"`. For other tables, a mapping such as `{"items": "stock > 0"}`.
            SQL can call code: never build it from a stranger's text. It is not saved in a policy.
        split: What separates a feature's several values, such as `{"genres": ","}`; by default |.
        time_format: The spelling of timestamps, in `strftime` codes such as `"%d/%m/%Y %H:%M"`.
        min_rating: The least rating that makes a row of a test table a hit.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    missing: Sequence[str] = ()
    bins: Mapping[str, Sequence[float]] = field(default_factory=dict)
    unrated: float | None = None
    guest: str | int | None = None
    header: Sequence[str] | Mapping[str, Sequence[str]] = field(default_factory=dict)
    where: str | Mapping[str, str] | None = None
    split: Mapping[str, str] = field(default_factory=dict)
    time_format: str | None = None
    min_rating: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "missing", names(self.missing))
        check_mapping("columns", self.columns, "{'user_id': 'reviewer'}")
        check_mapping("bins", self.bins, "{'age': [18, 25]}")
        bins = {name: np.ravel(edges).tolist() for name, edges in self.bins.items()}
        object.__setattr__(self, "bins", bins)
        object.__setattr__(self, "columns", dict(self.columns))
        for column in self.columns:
            check_choice("A mapped column", column, STANDARD)
        for column, edges in self.bins.items():
            for edge in edges:
                check_number(f"An edge of the bins of {column!r}", edge, -1e300, 1e300)
            if not len(edges) or any(low >= high for low, high in pairwise(edges)):
                raise InputError(f"The bins of {column!r} must be rising numbers, not {edges!r}.")
        for name in ("unrated", "min_rating"):
            if (rating := getattr(self, name)) is not None:
                check_number(name, rating, -1e300, 1e300)
        headers = self.header if isinstance(self.header, Mapping) else {"": self.header}
        object.__setattr__(self, "header", {key: [*names(each)] for key, each in headers.items()})
        conditions = {"": self.where} if isinstance(self.where, str) else self.where
        check_mapping("where", {} if conditions is None else conditions, "\"status = 'approved'\"")
        object.__setattr__(self, "where", dict(conditions or {}))
        if not all(isinstance(each, str) and each.strip() for each in (conditions or {}).values()):
            raise InputError("A condition must be SQL text.", "Check {}.", Option("where"))
        check_mapping("split", self.split, "{'genres': ','}")
        object.__setattr__(self, "split", dict(self.split))
        if not all(isinstance(mark, str) and mark for mark in self.split.values()):
            raise InputError("A separator must be text.", "Check {}.", Option("split"))
        if self.time_format is not None and "%" not in str(self.time_format):
            example = Option("time_format", "%d/%m/%Y")
            raise InputError(f"{self.time_format!r} has no codes.", "Write it as in {}.", example)
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding)
            except LookupError:
                raise InputError(f"{self.encoding!r} is not a known encoding.") from None

    def header_of(self, role: Role) -> Sequence[str]:
        """The names that were given for a table with no header, if any."""
        headers = cast(Mapping[str, Sequence[str]], self.header)
        return headers.get(role.name, headers.get("", ()) if role.is_main else ())

    def where_of(self, role: Role) -> str | None:
        """The condition on a table's rows, if any."""
        conditions = cast(Mapping[str, str], self.where)
        given = [
            conditions[name] for name in (role.name, *[""] * role.is_main) if name in conditions
        ]
        return " AND ".join(f"({each})" for each in given) if given[1:] else next(iter(given), None)

    def only_where_named(self) -> "Reading":
        """For a table that could be a job's main one, but is not."""
        conditions = cast(Mapping[str, str], self.where)
        return replace(self, where={name: each for name, each in conditions.items() if name})

    def stored(self) -> dict[str, Any]:
        """The options as a policy keeps them. SQL can call code, so no condition is among them."""
        return {name: value for name, value in asdict(self).items() if name != "where"}

    @classmethod
    def from_stored(cls, options: Mapping[str, Any]) -> "Reading":
        """The options of a policy's file, without any condition that was put there."""
        return cls(**{name: value for name, value in options.items() if name != "where"})


def names(given: str | Sequence[object] | None) -> tuple[str, ...]:
    """One name or several, as a tuple: a lone string is not a sequence of letters."""
    if given is None:
        return ()
    return (
        (str(given),)
        if isinstance(given, str | int | float | np.generic)
        else tuple(map(str, given))
    )
