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
from evenrank.tables import arrow, columns
from evenrank.tables.columns import Role
from evenrank.tables.files.cells import joined
from evenrank.tables.files.delimited import Parsed, read_delimited
from evenrank.tables.files.layout import TOP_ROWS, find_header, is_header
from evenrank.tables.files.writing import JSON_LINES, PARQUET
from evenrank.tables.reading import Reading

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_ARROW_CODECS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_HIDDEN = r"(^|/)[._][^=/]*(/|$)"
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
    odd_ids = any(part.odd_ids for part in read)
    return read[0]._replace(frame=frame, read_as=read[0].read_as + count, odd_ids=odd_ids)


def parts(path: Path) -> list[Path]:
    """The file itself, or those of a folder or glob, without the markers that Spark adds."""
    if path.exists() and not path.is_dir():
        return [path]
    top = next(folder for folder in [path, *path.parents] if folder.is_dir())
    if (top / "_delta_log").exists():
        raise InputError("a Delta table keeps deleted rows. Export it first.", source=path)
    matched = [top] if top == path else top.glob(str(path.relative_to(top)))
    found = {file for each in matched for file in [each, *each.rglob("*")] if file.is_file()}
    files = [f for f in found if not re.search(_HIDDEN, f.relative_to(top).as_posix())]
    if not files:
        raise InputError(
            "no table in this folder." if top == path else "no such file.", source=path
        )
    return sorted(files)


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


def scan_parquet(path: Path, role: Role, reading: Reading) -> pl.LazyFrame | None:
    """The columns that the role uses, if every part is Parquet."""
    files = parts(path)
    if not all(map(_is_parquet, files)):
        return None
    from pyarrow import parquet

    # A folder named `user_id=007` holds a column, which must keep its zeros.
    folders = {name for file in files if file != path for name in file.parent.parts if "=" in name}
    text = {name.split("=")[0] for name in folders if not re.search(r"=(0|[1-9]\d{,17})$", name)}
    keys = [name.split("=")[0] for name in files[0].parent.parts if name in folders]
    hive = pl.Schema({key: pl.String() if key in text else pl.Int64() for key in keys})
    if arrow.needs_converting(parquet.read_schema(files[0])):
        from pyarrow import dataset

        partitions = dataset.partitioning(hive.to_frame().to_arrow().schema, flavor="hive")
        table = parquet.read_table(files, partitioning=partitions if hive else None)
        return arrow.from_arrow(table, role, reading)[0].lazy()
    rows = pl.scan_parquet(
        files, glob=False, hive_partitioning=bool(hive), hive_schema=hive or None
    )
    used = columns.used(rows.collect_schema().names(), role, reading.columns)
    return rows.select(map(pl.selectors.by_name, used))


def _is_parquet(path: Path) -> bool:
    if not path.is_file():  # What is read from a pipe is gone.
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _read_part(path: Path, role: Role, reading: Reading) -> Parsed:
    import pyarrow as pa

    with ExitStack() as opened:
        file: Any = opened.enter_context(path.open("rb"))
        kinds = set(map(str.lower, path.suffixes))
        start = file.peek(8)
        if start.startswith(b"PK\3\4") and not kinds & _WORKBOOKS:
            archive = opened.enter_context(zipfile.ZipFile(file))
            names = [n for n in archive.namelist() if not re.search(f"/$|{_HIDDEN}", n)]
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
            text = file.read().removeprefix(b"\xef\xbb\xbf").lstrip()
            if text.startswith(b"["):
                return Parsed(pl.read_json(text, infer_schema_length=None), "JSON")
            return Parsed(pl.read_ndjson(text, infer_schema_length=None), "JSON Lines")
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
