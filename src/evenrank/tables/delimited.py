"""Delimited text to a frame. Row n of the frame is row `header_row + n` of the file.

Polars reads clean UTF-8. The `csv` module reads everything that Polars would refuse or misread:
other encodings, backslash escapes, stray quotes and ragged rows, which it can name.
"""

import csv
import gzip
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import polars as pl

from evenrank.errors import InputError
from evenrank.tables import columns
from evenrank.tables.columns import Role
from evenrank.tables.reading import Reading

HEADER_SEARCH_ROWS = 100
LARGE_BYTES = 1 << 20
_HEAD_BYTES = 1 << 20
_ROWS_AT_ONCE = 100_000
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_DAT_SEPARATOR = "\x1f"  # Stands in for "::", since both readers want a single character.


class Parsed(NamedTuple):
    """A file's rows, before any check of their meaning."""

    frame: pl.DataFrame
    read_as: str
    header_row: int = 0
    decimal_comma: bool = False


class _Layout(NamedTuple):
    separator: str
    headers: list[str]
    header_row: int


class _UncleanError(Exception):
    """Polars' reading of this file cannot be trusted."""


def read_delimited(path: Path, role: Role, reading: Reading) -> Parsed:
    """Read a CSV, TSV or MovieLens `.dat` file, gzipped or not."""
    with _open(path) as file:
        head = file.read(_HEAD_BYTES)
        if len(head) >= LARGE_BYTES:
            # A large file that is clean needs only its first lines decoded here.
            with suppress(_UncleanError, pl.exceptions.PolarsError, UnicodeError):
                return _read_clean(path, head[: head.rfind(b"\n") + 1].decode(), role, reading)
        text, encoding = _decode(head + file.read(), reading.encoding, path)
    if ".dat" in path.name.lower() and "::" in text[:200]:
        text = text.replace("::", _DAT_SEPARATOR)
    layout = _find_layout(text[:_HEAD_BYTES], role, reading.columns, path)
    return _assemble(_read_any(text, layout, path), layout, encoding, role, reading, path)


def _open(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _decode(data: bytes, encoding: str | None, path: Path) -> tuple[str, str]:
    if encoding is None:
        # Left to choose among all encodings, the library garbles short Latin-1 files.
        found = charset_normalizer.from_bytes(
            data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
        ).best()
        if found is None:
            raise InputError(f"{path}: not UTF-8, UTF-16 or Windows-1252 text. Use --encoding.")
        encoding = found.encoding
    try:
        return data.decode(encoding).removeprefix("\ufeff"), encoding.replace("_", "-")
    except UnicodeError as error:
        raise InputError(f"{path}: {error}. Give the right --encoding.") from None


def _find_layout(head: str, role: Role, renamed: Mapping[str, str], path: Path) -> _Layout:
    lines = list(islice(io.StringIO(head, newline=None), HEADER_SEARCH_ROWS))
    if not any(line.strip() for line in lines):
        raise InputError(f"{path}: the file is empty.")
    if _DAT_SEPARATOR in lines[0]:
        return _Layout(_DAT_SEPARATOR, list(role.dat_header), 0)
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    layouts = []
    for row, line in enumerate(lines, 1):
        separator, cells = ",", [line]
        with suppress(csv.Error):  # A title has no separator.
            # Quotes and spaces would mislead the sniffer, which would also take ' for a quote.
            bare = line[:2000].translate(dict.fromkeys(b"\"' "))
            separator = sniffer.sniff(bare, "".join(_SEPARATORS)).delimiter
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        layouts.append(_Layout(separator, [cell.strip() for cell in cells], row))
        if is_header(layouts[-1].headers, role, renamed):
            return layouts[-1]
    return layouts[header_index([layout.headers for layout in layouts], role, renamed)]


def is_header(cells: Sequence[str], role: Role, renamed: Mapping[str, str]) -> bool:
    """Whether a row names every column that the role needs."""
    named = columns.names_columns(cells, role, renamed)
    return named == len(role.needs) and sum(map(bool, cells)) > 1


def header_index(rows: Sequence[Sequence[str]], role: Role, renamed: Mapping[str, str]) -> int:
    """The first row that names the needed columns or, for the error to quote, the nearest miss."""
    merits = [
        (columns.names_columns(cells, role, renamed), min(sum(map(bool, cells)), 2))
        for cells in rows
    ]
    return merits.index(max(merits))


def _read_clean(path: Path, head: str, role: Role, reading: Reading) -> Parsed:
    if reading.encoding not in (None, "utf-8", "utf8"):
        raise _UncleanError
    source: Path | bytes = path
    if path.suffix.lower() == ".dat" and "::" in head[:200]:
        source = path.read_bytes().replace(b"::", _DAT_SEPARATOR.encode())
        head = head.replace("::", _DAT_SEPARATOR)
    if not head or "\0" in head or "::" in head[:200]:
        raise _UncleanError
    layout = _find_layout(head.removeprefix("\ufeff"), role, reading.columns, path)
    if _has_odd_quotes(path, layout):
        raise _UncleanError
    return _assemble(_clean_batches(source, layout), layout, "utf-8", role, reading, path)


def _has_odd_quotes(path: Path, layout: _Layout) -> bool:
    """Whether a quote follows a backslash or a leading space, which Polars silently misreads."""
    odd = re.compile(rb'\\"|[\n%b] +"' % layout.separator.encode())
    with _open(path) as file:
        while block := file.read(_HEAD_BYTES) + file.readline():
            if b'"' in block and (b"\\" in block or b' "' in block) and odd.search(b"\n" + block):
                return True
    return False


def _clean_batches(source: Path | bytes, layout: _Layout) -> Iterator[pl.DataFrame]:
    rows = pl.scan_csv(
        source,
        has_header=False,
        schema=_text_schema(layout),
        separator=layout.separator,
        quote_char=None if layout.separator == _DAT_SEPARATOR else '"',
        skip_lines=layout.header_row,
        glob=False,
    )
    maybe_short = False
    for batch in rows.collect_batches(lazy=True):
        maybe_short |= batch[:, -1].has_nulls()
        yield batch
    # Polars pads a short row with nulls, just as it reads empty cells.
    if maybe_short and _has_short_line(source, layout):
        raise _UncleanError


def _has_short_line(source: Path | bytes, layout: _Layout) -> bool:
    line = pl.first().str.replace_all('"[^"]*"', "q")
    separators = line.str.count_matches(layout.separator, literal=True)
    short = (separators < len(layout.headers) - 1) & (line.str.strip_chars() != "")
    lines = pl.scan_lines(source, glob=False).slice(layout.header_row)
    return bool(lines.select(short.any()).collect().item())


def _read_any(text: str, layout: _Layout, path: Path) -> list[pl.DataFrame]:
    if '\\"' in text:
        with suppress(InputError):
            return list(_any_batches(text, layout, path, escape=None))
        return list(_any_batches(text, layout, path, escape="\\"))
    return list(_any_batches(text, layout, path, escape=None))


def _any_batches(
    text: str, layout: _Layout, path: Path, escape: str | None
) -> Iterator[pl.DataFrame]:
    lines = islice(io.StringIO(text, newline=""), layout.header_row, None)
    reader = csv.reader(
        lines,
        delimiter=layout.separator,
        quoting=csv.QUOTE_NONE if layout.separator == _DAT_SEPARATOR else csv.QUOTE_MINIMAL,
        escapechar=escape,
        skipinitialspace=True,
        strict=True,
    )
    width, row, batch = len(layout.headers), layout.header_row, []
    try:
        for cells in reader:
            row += 1
            if len(cells) != width and "".join(cells).strip():
                raise InputError(
                    f"{path}, row {row}: {len(cells)} cells where the header has {width}. "
                    "Give each row one cell per column, and quote cells that hold the separator."
                )
            batch.append(cells if len(cells) == width else [""] * width)
            if len(batch) == _ROWS_AT_ONCE:
                yield pl.DataFrame(batch, _text_schema(layout), orient="row")
                batch = []
    except csv.Error as error:
        raise InputError(f"{path}, row {row + 1}: {error}. Check this row's quotes.") from None
    yield pl.DataFrame(batch, _text_schema(layout), orient="row")


def _text_schema(layout: _Layout) -> pl.Schema:
    return pl.Schema({str(position): pl.String() for position in range(len(layout.headers))})


def _assemble(
    batches: Iterable[pl.DataFrame],
    layout: _Layout,
    encoding: str,
    role: Role,
    reading: Reading,
    path: Path,
) -> Parsed:
    frame = typed_cells(batches, layout.headers, role, reading, path)
    if layout.separator == _DAT_SEPARATOR:
        return Parsed(frame, f"MovieLens .dat, {encoding}")
    read_as = f"{encoding} text with {_SEPARATORS[layout.separator]}"
    return Parsed(frame, read_as, layout.header_row, decimal_comma=layout.separator == ";")


def typed_cells(
    batches: Iterable[pl.DataFrame], headers: list[str], role: Role, reading: Reading, path: Path
) -> pl.DataFrame:
    """Name and trim cells of text, and shrink each batch to numbers where that loses nothing."""
    standard = columns.resolve(headers, role, reading.columns, str(path))
    shrink: dict[str, Callable[[pl.Series], pl.Series]] = {
        header: _as_integers if column in columns.IDS else _as_floats
        for column, header in standard.items()
    }
    kept = [header for header in headers if header in shrink or (role.keeps_others and header)]
    if repeated := [header for header in kept if headers.count(header) > 1]:
        raise InputError(f"{path}: two columns are named {repeated[0]!r}. Rename one.")
    parts = [pl.DataFrame(schema=dict.fromkeys(kept, pl.Null))]
    for batch in batches:
        cells = (batch[:, headers.index(header)].alias(header) for header in kept)
        parts.append(pl.DataFrame([shrink.get(each.name, _as_text)(each) for each in cells]))
    return pl.concat(parts, how="vertical_relaxed")


def _as_text(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().replace("", None)


def _as_integers(cells: pl.Series) -> pl.Series:
    numbers = cells.cast(pl.Int64, strict=False)
    # "007", "+7" and "-0" parse too, but would not be written back as they came.
    plain = (cells >= "1") | (cells == "0")
    if numbers.null_count() == cells.null_count() and plain.all():
        return numbers
    return _as_text(cells)


def _as_floats(cells: pl.Series) -> pl.Series:
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == cells.null_count() else _as_text(cells)
