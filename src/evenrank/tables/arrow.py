"""Arrow tables as Polars frames, with the types that Polars lacks converted, and back again."""

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import polars as pl

from evenrank.tables import columns
from evenrank.tables.columns import Role
from evenrank.tables.reading import Reading
from evenrank.tables.selection import used_columns

_PERIOD_UNITS = {"Y": "y", "Q": "q", "M": "mo", "W": "w", "D": "d", "h": "h", "min": "m", "s": "s"}


def needs_converting(schema: Any) -> bool:
    """Whether Polars, reading a file of this schema itself, would fail or miss a column."""
    return bool(_ranges(schema)) or any(map(_is_foreign, schema))


def _is_foreign(field: Any) -> bool:
    kind = field.type
    inner = (kind.field(place) for place in range(kind.num_fields))
    return (
        hasattr(kind, "extension_name")
        or b"ARROW:extension:name" in (field.metadata or ())
        or (getattr(kind, "tz", None) or "UTC")[0] in "+-"
        or any(map(_is_foreign, inner))
    )


def _ranges(schema: Any) -> dict[str, range]:
    """pandas saves an index of consecutive ids as a note, not as a column."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    return {
        str(each["name"]): range(each["start"], each["stop"], each["step"])
        for each in indexes
        if isinstance(each, dict) and each["name"] and each["name"] not in schema.names
    }


def from_arrow(source: Any, role: Role, reading: Reading) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The columns of a table or stream that the role uses, and the Arrow types of its ids."""
    import pyarrow as pa

    stream = pa.RecordBatchReader.from_stream(source)
    schema = stream.schema
    ranges = _ranges(schema)
    used = used_columns([*schema.names, *ranges], role, reading)
    places = {name: place for name, place in used.items() if place < len(schema)}
    kept = pa.schema([schema.field(place) for place in places.values()])
    batches = (batch.select([*places.values()]) for batch in stream)
    table = pa.Table.from_batches(batches, kept).rename_columns(list(places))
    found = [
        as_series(table[name], field.metadata).alias(name)
        for name, field in zip(places, kept, strict=True)
    ]
    # The note outlives a filter of the table's rows.
    found += [pl.Series(name, ids) for name, ids in ranges.items() if len(ids) == len(table)]
    ids = columns.id_headers(list(places), role, reading.columns)
    types = {name: table[header].type for name, header in ids.items()}
    return pl.DataFrame(found), {name: kind for name, kind in types.items() if not kind.num_fields}


def as_series(cells: Any, notes: Mapping[bytes, bytes] | None = None) -> pl.Series:
    """One column. A type that Polars lacks becomes text, as Python spells its values."""
    import pyarrow as pa

    if pa.types.is_timestamp(cells.type):  # The numbers count from 1970 in UTC, whatever the zone.
        return pl.Series(cells.cast(pa.timestamp(cells.type.unit, cells.type.tz and "UTC")))
    field = pa.field("", cells.type, metadata=notes)
    if not _is_foreign(field) and not pa.types.is_interval(cells.type):
        with suppress(pl.exceptions.PolarsError):
            return pl.Series(cells)
    name = getattr(cells.type, "extension_name", "") or (notes or {}).get(b"ARROW:extension:name")
    if name in ("pandas.period", b"pandas.period"):
        return _periods(cells, notes)
    values = cells.to_pylist()
    return pl.Series([None if each is None else str(each) for each in values], dtype=pl.String)


def iso_moments(cells: Any) -> pl.Series | None:
    """Arrow text as moments in UTC, if every cell is in ISO 8601 or null, and not all null."""
    import pyarrow as pa

    first = next(cell.as_py() for cell in cells if cell.is_valid)
    if first[4:5] != "-":  # Spares importing Arrow's casts.
        return None
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            kind = pa.timestamp("us", zone)
            pa.scalar(first).cast(kind)  # A failure is slow, so try one first.
            return pl.Series(cells.cast(kind)).dt.replace_time_zone(None)
    return None


def _periods(cells: Any, notes: Mapping[bytes, bytes] | None) -> pl.Series:
    """pandas counts periods from 1970; they are spelt as their first days."""
    described = (notes or {}).get(b"ARROW:extension:metadata")
    frequency = json.loads(described or cells.type.__arrow_ext_serialize__())["freq"]
    counts = pl.Series(cells.cast(getattr(cells.type, "storage_type", cells.type)))
    unit = _PERIOD_UNITS.get(frequency.split("-")[0])
    start = "1969-12-22" if unit == "w" else "1970-01-01"
    if unit is None:
        return "period " + counts.cast(pl.String)
    steps = counts.cast(pl.String) + unit
    return pl.select(pl.lit(start).str.to_datetime().dt.offset_by(pl.lit(steps))).to_series()


def with_types(table: Any, types: Mapping[str, Any]) -> Any:
    """An Arrow table with its ids in the types that they came in."""
    import pyarrow as pa

    for name, kind in types.items():
        ids = table[name]
        if getattr(kind, "extension_name", "") == "arrow.uuid":
            raw = [each and uuid.UUID(each).bytes for each in ids.to_pylist()]
            ids = pa.array(raw, kind.storage_type)
        elif pa.types.is_dictionary(kind):  # Arrow casts only text to a dictionary.
            ids = ids.cast(kind.value_type).dictionary_encode()
        table = table.set_column(table.column_names.index(name), name, ids.cast(kind))
    return table
