"""A folder or glob as the parts of one table, with the columns that its folders' names give."""

import re
from itertools import groupby
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from evenrank.errors import InputError, listed
from evenrank.tables import arrow
from evenrank.tables.columns import Role, headers_for
from evenrank.tables.reading import Reading
from evenrank.tables.selection import used_columns

HIDDEN = r"(^|/)[._][^=/]*(/|$)"
_FOLDER_MARKER = "_$folder$"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_TABLES_WITH_HISTORY = {"_delta_log": "Delta", ".hoodie": "Hudi"}


def parts(path: Path) -> list[Path]:
    """The file itself, or those of a folder or glob, without markers and files of no bytes."""
    if path.exists() and not path.is_dir():
        return [path]
    top = _top(path)
    matched = [top] if top == path else top.glob(str(path.relative_to(top)))
    found = {file for each in matched for file in [each, *each.rglob("*")] if file.is_file()}
    files = [
        file
        for file in found
        if not re.search(HIDDEN, file.relative_to(top).as_posix())
        and not file.name.endswith(_FOLDER_MARKER)
        and file.stat().st_size
    ]
    inner = {top.resolve(), *(folder.resolve() for folder in {file.parent for file in files})}
    for folder in {outer for each in inner for outer in [each, *each.parents]}:
        for marker, kind in _TABLES_WITH_HISTORY.items():
            if (folder / marker).exists():
                problem = f"a {kind} table keeps deleted and superseded rows. Export it first."
                raise InputError(problem, source=path)
    if not files:
        raise InputError(
            "no table in this folder." if top == path else "no such file.", source=path
        )
    return sorted(files)


def _top(path: Path) -> Path:
    """The folder that was given, or that a file or glob is in."""
    return next(folder for folder in [path, *path.parents] if folder.is_dir())


def scan_parquet(path: Path, role: Role, reading: Reading) -> pl.LazyFrame | None:
    """The columns that the role uses, if every part is Parquet."""
    files = parts(path)
    if not all(map(_is_parquet, files)):
        return None
    from pyarrow import parquet

    top = _top(path)
    partitions = {file.parent: _partition(file.parent.relative_to(top)) for file in files}
    # A folder named `user_id=007` holds a column that must keep its zeros.
    textual = {
        key
        for partition in partitions.values()
        for key, value in partition.items()
        if value is not None and not re.fullmatch(r"0|[1-9]\d{,17}", value)
    }
    filled = [file for file in files if parquet.read_metadata(file).num_rows] or files[:1]
    scans = {}
    for (folder, schema), group in groupby(filled, lambda f: (f.parent, parquet.read_schema(f))):
        alike = list(group)
        if arrow.needs_converting(schema):
            tables = [parquet.ParquetFile(file).read() for file in alike]
            rows = pl.concat([arrow.from_arrow(each, role, reading)[0] for each in tables]).lazy()
        else:
            rows = pl.scan_parquet(alike, glob=False, hive_partitioning=False)
        for key, value in partitions[folder].items():
            if key in schema.names:
                _check_agrees(rows, key, value, folder)
            else:
                cell = pl.lit(value, pl.String).cast(pl.String if key in textual else pl.Int64)
                rows = rows.with_columns(cell.alias(key))
        scans[alike[0]] = rows
    whole = pl.concat(scans.values(), how="diagonal_relaxed")
    used = list(used_columns(whole.collect_schema().names(), role, reading))
    needed = [header for name in role.needs for header in headers_for(name, used, reading.columns)]
    for file, rows in scans.items():
        if lacking := sorted(set(needed) - set(rows.collect_schema())):
            raise InputError(f"this part lacks {listed(lacking)}, which others have.", source=file)
    return whole.select(map(pl.selectors.by_name, used))


def _partition(folders: Path) -> dict[str, str | None]:
    """The values in folders' names such as `region=EU`."""
    named = (unquote(name).partition("=") for name in folders.parts if "=" in name)
    return {key: None if value == _NULL_PARTITION else value for key, _, value in named}


def _check_agrees(rows: pl.LazyFrame, key: str, value: str | None, folder: Path) -> None:
    """Some writers repeat a folder's value in its files. Any other value there is a clash."""
    if key not in rows.collect_schema():
        return
    held = rows.select(pl.selectors.by_name(key).unique().cast(pl.String)).collect().to_series()
    if len(other := held.filter(held.ne_missing(value))):
        raise InputError(
            f"the folder says that {key} is {value!r}, but a file in it has {other[0]!r}. "
            "Rename the folder or the column, or give that folder itself.",
            source=folder,
        )


def _is_parquet(path: Path) -> bool:
    if not path.is_file():  # What is read from a pipe is gone.
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"
