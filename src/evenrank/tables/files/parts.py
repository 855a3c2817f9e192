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
_FILE = " file"
"""The column of each row's file, under a name that no table has."""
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

    schemas = {}
    for file in files:
        with parquet.ParquetFile(file) as opened:
            if opened.metadata.num_rows:
                schemas[file] = opened.schema_arrow
    schemas = schemas or {files[0]: parquet.read_schema(files[0])}
    partitions = _partitions(list(schemas), _top(path))
    scans = {}
    for schema, group in groupby(schemas, schemas.get):
        alike = list(group)
        names = [file.absolute().as_posix() for file in alike]
        if arrow.needs_converting(schema):
            tables = (
                arrow.from_arrow(parquet.ParquetFile(name).read(), role, reading) for name in names
            )
            frames = (
                frame.with_columns(pl.lit(name).alias(_FILE))
                for (frame, _), name in zip(tables, names, strict=True)
            )
            rows = pl.concat(frames).lazy()
        else:
            rows = pl.scan_parquet(
                names, glob=False, hive_partitioning=False, include_file_paths=_FILE
            )
        for key in partitions.columns[1:]:
            if key in rows.collect_schema():
                _check_agrees(rows, partitions, key)
            else:
                rows = rows.with_columns(
                    pl.col(_FILE).replace_strict(partitions[_FILE], partitions[key]).alias(key)
                )
        scans[alike[0]] = rows.drop(_FILE)
    whole = pl.concat(scans.values(), how="diagonal_relaxed")
    used = list(used_columns(whole.collect_schema().names(), role, reading))
    needed = [header for name in role.needs for header in headers_for(name, used, reading.columns)]
    for file, rows in scans.items():
        if lacking := sorted(set(needed) - set(rows.collect_schema())):
            raise InputError(f"this part lacks {listed(lacking)}, which others have.", source=file)
    return whole.select(map(pl.selectors.by_name, used))


def _partitions(files: list[Path], top: Path) -> pl.DataFrame:
    """Each file, and its values in the names of the folders below the top, such as `region=EU`."""
    rows = []
    for file in files:
        folders = file.parent.relative_to(top).parts
        named = (unquote(name).split("=", 1) for name in folders if "=" in name)
        rows.append({_FILE: file.absolute().as_posix(), **dict(named)})
    found = pl.DataFrame(rows, infer_schema_length=None).select(
        pl.all().replace(_NULL_PARTITION, None)
    )
    # A folder named `user_id=007` holds a column that must keep its zeros.
    whole = [each.name for each in found if each.str.contains(r"^(0|[1-9]\d{0,17})$").all()]
    return found.cast(dict.fromkeys(whole, pl.Int64))


def _check_agrees(rows: pl.LazyFrame, partitions: pl.DataFrame, key: str) -> None:
    """Some writers repeat a folder's value in its files. Any other value there is a clash."""
    value = pl.selectors.by_name(key).cast(pl.String)
    held = rows.select(_FILE, held=value).unique().collect()
    both = held.join(partitions.select(_FILE, named=value), on=_FILE)
    for file, own, named in (
        both.filter(pl.col("held").ne_missing(pl.col("named"))).sort(_FILE).head(1).rows()
    ):
        raise InputError(
            f"the folder says that {key} is {named!r}, but the file has {own!r}. "
            "Rename the folder or the column, or give that folder itself.",
            source=file,
        )


def _is_parquet(path: Path) -> bool:
    if not path.is_file():  # What is read from a pipe is gone.
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"
