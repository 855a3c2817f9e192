"""A file of any supported format, or a folder or glob of its parts, to a frame."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from evenrank.errors import InputError, listed
from evenrank.options import Option
from evenrank.tables import arrow
from evenrank.tables.columns import Role
from evenrank.tables.files.cells import joined
from evenrank.tables.files.delimited import Parsed, read_delimited
from evenrank.tables.files.json_rows import read_json
from evenrank.tables.files.layout import TOP_ROWS, find_header, is_header
from evenrank.tables.files.parts import HIDDEN, parts, scan_parquet
from evenrank.tables.files.writing import JSON_LINES, PARQUET
from evenrank.tables.reading import Reading

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_ARROW_CODECS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_UNREADABLE = (
    *(OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile),
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
)


def read_file(path: Path, role: Role, reading: Reading) -> Parsed:
    """Read all the parts, turning any failure into an `InputError`."""
    with reading_errors(path):
        files = parts(path)
        count = f", {len(files):,} parts" * (len(files) > 1)
        if (rows := scan_parquet(path, role, reading)) is not None:
            return Parsed(rows.collect(), "Parquet" + count)
        named = all(file.name.startswith("part-") for file in files) or not path.is_dir()
        if not named or len({file.parent for file in files}) > 1:
            problem = f"this folder is not one table: it holds {listed(f.name for f in files)}."
            raise InputError(problem, "Name one table, or a glob of all its parts.", source=path)
        read = [_read_part(file, role, reading) for file in files]
        frame = joined([part.frame for part in read])
    return read[0]._replace(
        frame=frame,
        read_as=read[0].read_as + count,
        odd_ids=any(part.odd_ids for part in read),
        damaged=any(part.damaged for part in read),
        word=next((part.word for part in read if part.word), None),
    )


@contextmanager
def reading_errors(path: Path) -> Iterator[None]:
    """Turn a library's complaint about a file into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{error}.", "Give the right {}.", Option("encoding"), source=path
        ) from None
    except _UNREADABLE as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: BaseException) -> InputError:
    """The error for a file that its reader gave up on."""
    reason = str(error).strip().split("\n")[0]
    return InputError(f"{path} cannot be read: {reason}. Is it complete, and its extension right?")


def _read_part(path: Path, role: Role, reading: Reading) -> Parsed:
    import pyarrow as pa

    with ExitStack() as opened:
        file: Any = opened.enter_context(path.open("rb"))
        kinds = set(map(str.lower, path.suffixes))
        start = file.peek(8)
        if start.startswith(b"PK\3\4") and not kinds & _WORKBOOKS:
            archive = opened.enter_context(zipfile.ZipFile(file))
            names = [n for n in archive.namelist() if not re.search(f"/$|{HIDDEN}", n)]
            if len(names) != 1:
                raise InputError(f"this zip holds {listed(names)}. Unpack it first.", source=path)
            file = archive.open(names[0])
            kinds = set(Path(names[0].lower()).suffixes)
        for magic in filter(start.startswith, _COMPRESSED):
            file = _COMPRESSED[magic](file)
        for magic in filter(start.startswith, _ARROW_CODECS):
            file = io.BufferedReader(pa.CompressedInputStream(file, _ARROW_CODECS[magic]))
        start = file.peek(512)[:512]
        if ".tar" in kinds or ".tgz" in kinds:
            raise InputError("this is a tar archive. Unpack it first.", source=path)
        if kinds & _WORKBOOKS and ".csv" not in kinds:
            return _read_workbook(file.read(), path, role, reading)
        if start.startswith(b"PAR1") or path.suffix.lower() in PARQUET:
            from pyarrow import parquet

            table = parquet.read_table(pa.BufferReader(file.read()))
            return Parsed(arrow.from_arrow(table, role, reading)[0], "Parquet")
        if start.startswith((b"ARROW1", b"\xff" * 4)):
            batches = (pa.ipc.open_stream if start[0] == 0xFF else pa.ipc.open_file)(file.read())
            return Parsed(arrow.from_arrow(batches.read_all(), role, reading)[0], "Arrow")
        if kinds & {".json", *JSON_LINES} or start.startswith(b'{"'):
            return read_json(file.read(), path, role, reading)
        return read_delimited(file, path, role, reading)


def _read_workbook(content: bytes, path: Path, role: Role, reading: Reading) -> Parsed:
    import fastexcel

    try:
        workbook = fastexcel.read_excel(content)
        tops = {}
        for name in workbook.sheet_names:
            top = workbook.load_sheet(
                name, header_row=None, skip_rows=0, n_rows=TOP_ROWS, dtypes="string"
            )
            if top.height:
                tops[name] = [[cell or "" for cell in row] for row in top.to_polars().rows()]
        fitting = [n for n, rows in tops.items() if any(is_header(r, role, reading) for r in rows)]
        if len(fitting) > 1:
            raise InputError(f"the sheets {listed(fitting)} each fit. Keep only one.", source=path)
        name = next(iter(fitting or tops), "")
        headers, row = find_header(tops.get(name, []), role, reading, path)
        names = {"header_row": row - 1} if row else {"header_row": None, "column_names": headers}
        frame = workbook.load_sheet(name, **names, schema_sample_rows=None).to_polars()
    except fastexcel.FastExcelError as error:
        raise unreadable(path, error) from None
    trimmed = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    return Parsed(trimmed, f"workbook, sheet {name!r}", row)
