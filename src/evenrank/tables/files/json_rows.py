"""JSON and JSON Lines to a frame."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from evenrank.errors import InputError
from evenrank.tables.columns import Role
from evenrank.tables.files.delimited import Parsed
from evenrank.tables.files.encodings import Decoding
from evenrank.tables.reading import Reading
from evenrank.tables.selection import used_columns

_REFUSALS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, RuntimeError, TypeError)


def read_json(content: bytes, path: Path, role: Role, reading: Reading) -> Parsed:
    """Read an array of records, or a record on each line."""
    decoding = Decoding("utf-8", path)
    text = decoding.repaired(content).removeprefix(b"\xef\xbb\xbf")
    is_array = text.lstrip().startswith(b"[")
    try:
        frame = (pl.read_json if is_array else pl.read_ndjson)(
            text.lstrip(), infer_schema_length=None
        )
    except _REFUSALS:  # Polars refuses a whole file for one NaN, or one column of several kinds.
        frame = _columns_in_use(_records(text, path, is_array), role, reading)
    return Parsed(frame, "JSON" if is_array else "JSON Lines", damaged=decoding.damaged)


def _records(text: bytes, path: Path, is_array: bool) -> list[dict[str, Any]]:
    records: list[Any] = []
    for line, part in enumerate([text] if is_array else text.split(b"\n"), 1):
        try:
            value = json.loads(part, parse_constant=lambda _: None) if part.strip() else {}
        except json.JSONDecodeError as error:
            problem = f"this is not JSON: {error.msg}. Is the file complete?"
            raise InputError(problem, source=path, row=line + error.lineno - 1) from None
        records += value if is_array else [value]
    for row, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError("a row must be a record, in braces.", source=path, row=row)
    return records if is_array or text[-1:] != b"\n" else records[:-1]


def _columns_in_use(records: list[dict[str, Any]], role: Role, reading: Reading) -> pl.DataFrame:
    headers = list(dict.fromkeys(name for record in records for name in record))
    used = list(used_columns(headers, role, reading))
    # A field is taken by itself, since another in its record may be what Polars refused.
    fields = [name for name in reading.columns.values() if name.split(".")[0] in headers]
    return pl.DataFrame(
        {name: _column([_field(record, name) for record in records]) for name in used + fields}
    )


def _field(record: Any, name: str) -> object:
    if not isinstance(record, dict):
        return None
    outer, _, inner = name.partition(".")
    return record[name] if name in record else _field(record.get(outer), inner)


def _column(cells: list[object]) -> pl.Series:
    """Cells of one kind as they are; any others as their text, to be judged where they are used."""
    with suppress(*_REFUSALS):
        lines = "\n".join(json.dumps({"cell": cell}) for cell in cells)
        return pl.read_ndjson(lines.encode(), infer_schema_length=None).to_series()
    texts = [cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells]
    return pl.Series(texts, dtype=pl.String)
