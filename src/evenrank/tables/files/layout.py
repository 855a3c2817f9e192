"""Where a file's header is, and what separates the cells of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from evenrank.errors import InputError, listed
from evenrank.options import Option
from evenrank.tables import columns
from evenrank.tables.columns import RATING, Role
from evenrank.tables.reading import Reading

TOP_ROWS = 100
COLONS = "\x1f"
"""Stands in for MovieLens' "::", since a parser wants a single character."""
SEPARATORS = {COLONS: "::", "\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
SEPARATORS[" "] = "spaces"
_TOP_BYTES = 130_000
_NUMBER = re.compile(r"[-+]?[\d.,]*")
Rows = Sequence[Sequence[str]]


class Layout(NamedTuple):
    """`header_row` counts from 1, and is 0 where there is none. The data is from byte `start`."""

    separator: str
    headers: list[str]
    header_row: int
    start: int


def as_cell(text: bytes) -> pl.Series:
    """Text for Polars' regular expressions, which are far faster than Python's."""
    return pl.Series([text]).cast(pl.String)


def one_apart(text: bytes, separator: str) -> bytes:
    """The text with one character between any two cells."""
    if separator == " ":
        cell = as_cell(text).str.replace_all(r"[ \t]{2,}|\t", " ")
        return bytes(cell.str.replace_all("(?mR)^ | $", "").cast(pl.Binary).item())
    return text.replace(b"::", COLONS.encode()) if separator == COLONS else text


def find_layout(text: bytes, role: Role, reading: Reading, path: Path) -> Layout:
    """The separator that reveals a header or else splits the most rows alike, and that header."""
    top = text[:_TOP_BYTES].decode(errors="ignore").encode()
    tops = {each: _top_rows(top, each, cut=len(text) > _TOP_BYTES) for each in SEPARATORS}

    def fit(separator: str) -> tuple[bool, int]:
        rows, _ = tops[separator]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        # Any title has spaces between its words.
        named = separator != " " and any(is_header(cells, role, reading) for cells in rows)
        return named, max(widths.values(), default=0)

    separator = max(tops, key=fit)
    if not any(fit(separator)):
        separator = ","
    rows, ends = tops[separator]
    headers, row = find_header(rows, role, reading, path, movielens=separator == COLONS)
    # Every row may end with a separator more, or one fewer, than the header does.
    first = next(filter(any, rows[row:]), headers)
    if not any(first[len(headers) :]) and not any(headers[len(first) :]):
        headers = [*headers, *[""] * len(first)][: len(first)]
    return Layout(separator, headers, row, ends[row])


def _top_rows(top: bytes, separator: str, *, cut: bool) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the byte at which each starts."""
    lines = one_apart(top, separator).splitlines(keepends=True)
    reader = csv.reader(map(bytes.decode, lines), delimiter=separator, skipinitialspace=True)
    rows = []
    ends = [0]
    for cells in islice(reader, TOP_ROWS):
        rows.append([cell.strip() for cell in cells])
        ends.append(sum(map(len, lines[: reader.line_num])))
    return rows[:-1] if cut and len(rows) > 1 else rows, ends


def is_header(cells: Sequence[str], role: Role, reading: Reading) -> bool:
    """Whether a row names every column that the role needs."""
    return sum(map(bool, cells)) > 1 and not columns.lacking(cells, role, reading.columns)


def find_header(
    rows: Rows, role: Role, reading: Reading, path: Path, *, movielens: bool = False
) -> tuple[list[str], int]:
    """The columns' names and their row, from 1; 0 where they are not in the file."""
    if not (filled := [row for row, cells in enumerate(rows) if any(cells)]):
        raise InputError("the file is empty.", source=path)
    given = reading.header_of(role)

    def merit(row: int) -> tuple[int, int]:
        lacking = columns.lacking(rows[row], role, reading.columns)
        return -len(lacking), min(sum(map(bool, rows[row])), 2)

    named = (row for row in filled if given or is_header(rows[row], role, reading))
    row = max(list(islice(named, 1)) or filled, key=merit)
    cells = list(rows[row])
    data = _like_data(rows[row], rows[row + 1 :])
    fits = not columns.lacking(cells, role, reading.columns)
    if fits and not data & set(reading.columns.values()):
        return cells, row + 1
    if given:
        if len(given) > len(cells) or any(cells[len(given) :]):
            problem = f"there are {len(cells)} columns and {len(given)} names."
            raise InputError(problem, "Name each in {}.", Option("header"), source=path)
        return list(given), row + 1 if list(given) == cells else 0
    if movielens and data and 3 <= len(cells) <= len(role.dat_header):
        return list(role.dat_header[: len(cells)]), 0
    figures = [cell for each in rows[row + 1 :] for cell in each[1:]]
    matrix = RATING in role.needs and figures and all(map(_NUMBER.fullmatch, figures))
    hint = " A matrix of users by items must be saved with a row for each rating." * bool(matrix)
    if not data:
        columns.resolve(cells, role, reading.columns, str(path), hint)
    names = ["NAME"] * min(len(cells), 12)
    needs = ", ".join(columns.lacking([], role, reading.columns))
    raise InputError(
        f"there is no header that names {needs}: found {listed(cells, 6)}.",
        "Name all the columns, in their order, with {}." + hint,
        Option("header", names if role.is_main else {role.name: names}),
        source=path,
    )


def _like_data(cells: Sequence[str], below: Rows) -> set[str]:
    """The cells that are numbers, or are like one beneath them but for its digits."""
    if list(cells) == list(map(str, range(len(cells)))):  # The names that pandas makes up.
        return set()
    shapes = {(at, re.sub(r"\d+", "0", cell)) for row in below for at, cell in enumerate(row)}
    return {
        cell
        for at, cell in enumerate(cells)
        if cell and (_NUMBER.fullmatch(cell) or (at, re.sub(r"\d+", "0", cell)) in shapes)
    }
