"""The options of every command that reads tables."""

import csv
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

from evenrank.cli.options import assignments, split_list, split_lists
from evenrank.errors import InputError
from evenrank.tables import usage

if TYPE_CHECKING:
    from evenrank.tables.reading import ReadOptions


def _header(text: str) -> tuple[str, list[str]]:
    """[TABLE:]NAME,NAME,… A name may be empty, or end in RecBole's type."""
    table = re.match(r"([a-z]+)[:=](?!token|float)", text)
    names = next(csv.reader([text[table.end() if table else 0 :]], skipinitialspace=True), [])
    return table[1] if table else "", [name.strip() for name in names]


def _conditions(texts: Iterable[str]) -> dict[str, str]:
    """Each table's [TABLE:]CONDITION. A row must meet all that are given for its table."""
    by_table: dict[str, list[str]] = {}
    for text in texts:
        table = re.match(r"([a-z ]+):(?!:)", text)
        by_table.setdefault(table[1] if table else "", []).append(
            text[table.end() if table else 0 :]
        )
    return {
        table: " AND ".join(f"({each})" for each in given) if given[1:] else given[0]
        for table, given in by_table.items()
    }


def _separator(text: str) -> tuple[str, str]:
    """FEATURE=MARK, where the mark may be a space."""
    name, _, mark = text.partition("=")
    if not (name and mark):
        raise InputError(f"{text!r} is not of the form --split genres=,.")
    return name.strip(), mark


@Parameter(name="*", group="Reading and reporting")
@dataclass(frozen=True, kw_only=True)
class Common:
    """Options of every command that reads tables."""

    columns: tuple[str, ...] = ()
    """Your names for standard columns, as in user_id=reviewer,rating=stars."""
    header: tuple[str, ...] = ()
    """Columns of a file with no header, as in user_id,item_id or users:user_id,age. Repeatable."""
    where: tuple[str, ...] = ()
    """Rows to read, in SQL, as in "status = 'approved'" or "items:stock > 0". Repeatable."""
    split: tuple[str, ...] = ()
    """What separates a feature's several values, as in genres=,. Repeatable."""
    time_format: str | None = None
    """The spelling of timestamps, as in %d/%m/%Y."""
    min_rating: float | None = None
    """The least rating that makes a row of the test table a hit."""
    missing: tuple[str, ...] = ()
    """Texts that mean "no value", besides an empty cell, as in NULL,?."""
    bins: tuple[str, ...] = ()
    """Cut a number into classes, as in age=18,25,35. Repeatable."""
    unrated: float | None = None
    """A rating that means "not rated"; those rows are left out."""
    guest: str | None = None
    """The user id that all guests share, as in 0."""
    encoding: str | None = None
    """The encoding of those text files that are not UTF-8; by default UTF-16 or Windows-1252."""
    json: bool = False
    """Print the summary as JSON on standard output."""

    def reading(self) -> "ReadOptions":
        """The reading options that were given."""
        named = split_lists(self.columns)
        columns = [(text[:-1].strip(), "") for text in named if text.endswith("=")]
        named = [text for text in named if not text.endswith("=")]
        columns += assignments(named, "--columns user_id=reviewer", str)
        bins = assignments(
            self.bins, "--bins age=18,25,35", lambda text: list(map(float, split_list(text)))
        )
        options = asdict(self) | {
            "json": None,
            "columns": dict(columns),
            "missing": split_lists(self.missing),
            "bins": dict(bins),
            "header": dict(map(_header, self.header)),
            "where": _conditions(self.where),
            "split": dict(map(_separator, self.split)),
        }
        given: Any = {name: value for name, value in options.items() if value not in (None, [], {})}
        usage.expect(given)
        return given  # type: ignore[no-any-return]
