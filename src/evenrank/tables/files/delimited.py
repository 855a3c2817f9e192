"""Delimited text to a frame. Row n of the frame is row `header_row + n` of the file.

PyArrow parses blocks of whole rows, on all cores.
"""

import codecs
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.errors import InputError
from evenrank.shards import LocalShards
from evenrank.tables.columns import Role
from evenrank.tables.files.cells import ColumnTypes
from evenrank.tables.files.encodings import REPLACEMENT, Decoding, undecodable
from evenrank.tables.files.layout import COLONS, SEPARATORS, Layout, as_cell, find_layout, one_apart
from evenrank.tables.reading import Reading

_BLOCK_BYTES = 1 << 22
_LONGEST_ROW = 1 << 26
_QUOTED = {"": '"(?:[^"]|"")*"', "\\": r'"(?:[^"\\]|""|\\(?s:.))*"'}
"""A quoted cell, by the character that escapes a quote."""


class Parsed(NamedTuple):
    """A file's rows, before any check of their meaning."""

    frame: pl.DataFrame
    read_as: str
    header_row: int = 0
    separator: str | None = None
    odd_ids: bool = False
    """Whether an id has a character that may be a sign of damage."""
    damaged: bool = False
    """Whether some bytes fit no character."""
    word: str | None = None
    """A word that shows whether the encoding was guessed right."""
    is_part: bool = False
    """Whether these are some rows of a table, whose whole is judged elsewhere."""


class _Block(NamedTuple):
    text: bytes
    """Empty where no whole row follows."""
    escape: str | None
    """None where a quote is just a character."""
    too_long: bool = False
    """Whether the search for the next row's end stopped at the limit, short of the file's end."""


def read_delimited(file: IO[bytes], path: Path, role: Role, reading: Reading) -> Parsed:
    """Read text with any of the separators."""
    decoding = Decoding(reading.encoding, path)
    texts = decoding.blocks(file, _BLOCK_BYTES)
    first = next(texts, b"").removeprefix(codecs.BOM_UTF8)
    try:
        layout = find_layout(first, role, reading, path)
    except InputError as error:
        if decoding.damaged and REPLACEMENT in error.problem:
            raise undecodable("the header", path) from None
        raise
    types = ColumnTypes(layout.headers, role, reading, path)
    rest = (one_apart(text, layout.separator) for text in texts)
    first = one_apart(first, layout.separator)[layout.start :]
    blocks: LocalShards[_Block] = LocalShards(_blocks(filter(None, chain([first], rest)), layout))
    batches: list[pl.DataFrame] = []
    try:
        batches.extend(blocks.then(partial(_parse, layout, types, path)))
    except InputError as error:
        error.row = error.row and error.row + layout.header_row + sum(map(len, batches))
        raise
    read_as = f"{(decoding.encoding or 'utf-8').replace('_', '-')} text with "
    read_as += SEPARATORS[layout.separator]
    frame = types.joined(batches)
    return Parsed(
        frame,
        read_as,
        layout.header_row,
        layout.separator,
        odd_ids=types.odd_ids,
        damaged=decoding.damaged,
        word=decoding.word,
    )


def _blocks(texts: Iterable[bytes], layout: Layout) -> Iterator[_Block]:
    """Whole rows, with their way of quoting. The parser would let a stray quote swallow rows."""
    rest = b""
    for text, following in pairwise(chain(texts, [b""])):
        text = rest + text + b"\n" * (not following and not text.endswith(b"\n"))
        block = _Block(text, escape=None)
        rest = b""
        if b'"' in text and layout.separator != COLONS:
            if layout.separator not in "\t|" or not _lines_are_rows(text, layout):
                block, rest = _well_quoted(text, layout.separator, bool(following))
            elif following:  # The last line may open a cell of several lines.
                end = text.rfind(b"\n", 0, -1) + 1
                block = _Block(text[:end], escape=None)
                rest = text[end:]
        if block.text:
            yield block
        if rest and (not following or len(rest) > _LONGEST_ROW):
            yield _Block(b"", escape=None, too_long=bool(following))
            return


def _lines_are_rows(text: bytes, layout: Layout) -> bool:
    """Whether every line that is not blank has one cell for each column."""
    lines = as_cell(text).str.split("\n" if b"\n" in text[:-1] else "\r").explode()
    separators = lines.str.count_matches(layout.separator, literal=True)
    return not lines.filter(separators != len(layout.headers) - 1).str.contains(r"\S").any()


def _well_quoted(text: bytes, separator: str, goes_on: bool) -> tuple[_Block, bytes]:
    """The leading rows whose quotes are right, by the escape that gives the most, and the rest."""
    codes = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    bounds = f'"\r\n{separator}'.encode()
    outside = codes[quotes[::2] - 1].tobytes() + codes[quotes[1::2] + 1].tobytes()
    if not outside.translate(None, bounds):  # Every quote is at the edge of a cell.
        end = len(text)
        while (before := quotes.searchsorted(end)) % 2:  # A cell goes on in the next block.
            end = text.rfind(b"\n", 0, quotes[before - 1]) + 1
        if end == len(text) or (end and goes_on):
            return _Block(text[:end], ""), text[end:]
    rests = {}
    for escape, quoted in _QUOTED.items():
        cell = rf' *(?:{quoted} *|[^" {separator}\r\n][^{separator}\r\n]*)?'
        rows = rf"^(?:{cell}(?:[{separator}]{cell})*(?:\r\n?|\n))*"
        rests[escape] = as_cell(text).str.replace(rows, "").item().encode()
    escape = min(rests, key=lambda each: len(rests[each]))
    whole = as_cell(text.removesuffix(rests[escape]))
    start = rf"(^|[\r\n{separator}])"
    if whole.str.contains(f'{start} +"').item():  # The parser would keep such quotes.
        whole = whole.str.replace_all(f"{start} *({_QUOTED[escape]})", "$1$2")
    return _Block(whole.item().encode(), escape), rests[escape]


def _check_no_rows_quoted(block: _Block, layout: Layout, path: Path) -> None:
    """Two stray quotes can make one well-formed cell of all the rows between them."""
    separator = layout.separator
    least = max(len(layout.headers) - 1, 2)
    if separator == "\t" or _lines_are_rows(block.text, layout):
        cells = as_cell(block.text).str.extract_all(_QUOTED[block.escape or ""]).explode()
        wide = cells.str.count_matches(separator, literal=True) >= least
        for cell in cells.filter(wide & cells.str.contains("\n"))[:1]:
            problem = f"the cell {cell[:60]!r} seems to hold whole rows. Remove its first quote"
            raise InputError(f"{problem} or, if it is one cell, save as Parquet.", source=path)


def _parse(layout: Layout, types: ColumnTypes, path: Path, block: _Block) -> pl.DataFrame:
    import pyarrow as pa
    from pyarrow import csv

    text = block.text
    escape = block.escape
    separator = layout.separator
    width = len(layout.headers)
    if block.too_long:
        raise InputError(
            f"a quote opens a cell and does not close it within the limit of {_LONGEST_ROW >> 20} "
            'MB. Write a quote in a cell as "" or, if the cell is that long, save as Parquet.',
            source=path,
            row=1,
        )
    if not text:
        problem = 'a quote opens a cell and does not close it. Write a quote in a cell as "".'
        raise InputError(problem, source=path, row=1)
    odd_rows: list[Any] = []
    cells = csv.read_csv(
        pa.py_buffer(text),
        csv.ReadOptions(
            use_threads=False, block_size=len(text) + 1, column_names=list(map(str, range(width)))
        ),
        csv.ParseOptions(
            delimiter=separator,
            quote_char=escape is not None and '"',
            escape_char=escape or False,
            newlines_in_values=escape is not None,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: odd_rows.append(row) or "skip",  # type: ignore[func-returns-value]
        ),
        csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(types.places, pa.string()),
            include_columns=types.places,
            null_values=[""],
            strings_can_be_null=True,
        ),
        pa.system_memory_pool(),  # Arrow's own pool takes fresh pages for every block.
    )
    for row in odd_rows:
        if row.text.strip(f' \t"{separator}'):
            raise InputError(
                f"the rows above have {width} cells and this row {row.actual_columns}. "
                "Give it one cell per column, and quote cells that hold the separator.",
                source=path,
                row=row.number,
            )
    if escape is not None and text.count(b"\n") > len(cells) + len(odd_rows):
        _check_no_rows_quoted(block, layout, path)
    batch = types.typed(cells, unquote=escape is None)
    if odd_rows:  # Blank ones, which keep their places so that the others keep their numbers.
        kept = ~pl.int_range(len(batch) + len(odd_rows), eager=True).is_in(
            [row.number - 1 for row in odd_rows]
        )
        return batch.select(pl.all().gather(pl.when(kept).then(kept.cum_sum() - 1)))
    return batch
