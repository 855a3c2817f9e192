"""The border with users' data frames: any kind in, the same kind out."""

import os
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, Concatenate, NamedTuple, Protocol, TypeAlias, overload

import polars as pl
from typing_extensions import TypeVar

from evenrank.errors import InputError
from evenrank.options import Arguments
from evenrank.tables import arrow, columns
from evenrank.tables.columns import TIMES, Role
from evenrank.tables.keys.ids import spelling
from evenrank.tables.reading import Reading
from evenrank.tables.selection import used_columns

_ID_OBJECTS = (uuid.UUID, Decimal)


class _EagerTable(Protocol):
    """What pandas, Polars and PyArrow tables have, and paths and lazy tables lack."""

    @property
    def shape(self) -> Any: ...
    @property
    def equals(self) -> Any: ...


Frame = TypeVar("Frame", bound=_EagerTable, default=pl.DataFrame)
"""The type of the table that a caller gave, and so of the results; Polars for anything else."""
Source: TypeAlias = Frame | str | os.PathLike[str] | pl.LazyFrame
"""The main table of a call."""


class _KeepsKind(Protocol[Arguments]):
    @overload
    def __call__(self, table: Frame, /, *a: Arguments.args, **k: Arguments.kwargs) -> Frame: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(
        self, table: object, /, *a: Arguments.args, **k: Arguments.kwargs
    ) -> pl.DataFrame: ...


def keeps_kind(function: Callable[Concatenate[Any, Arguments], Any]) -> _KeepsKind[Arguments]:
    """Type a function's result as its first table. A bare `Frame` would not take its default."""
    return function


class FrameKind(NamedTuple):
    """The library that a table came from, and the types that its ids had there."""

    library: str = "polars"
    id_types: Mapping[str, Any] = {}

    def give_back(self, frame: pl.DataFrame) -> Any:
        """A result as a table of this kind."""
        types = {name: kind for name, kind in self.id_types.items() if name in frame.columns}
        objects = {
            name: [None if each is None else kind(each) for each in frame[name].cast(pl.String)]
            for name, kind in types.items()
            if any(kind is each for each in _ID_OBJECTS)
        }
        types = {name: kind for name, kind in types.items() if name not in objects}
        if self.library == "pandas":
            import pandas as pd

            # Through NumPy, whole numbers with a gap would become decimals and lose digits.
            gaps = [each for each in frame if each.dtype.is_integer() and each.has_nulls()]
            objects |= {each.name: pd.array(each.to_list()) for each in gaps if each.name in types}
            cells = {each.name: objects.get(each.name, each.to_numpy()) for each in frame}
            return pd.DataFrame(cells).astype(types)
        if self.library == "pyarrow":
            return arrow.with_types(frame.to_arrow(), types)
        own = (pl.Series(name, ids, pl.Object) for name, ids in objects.items())
        return frame.cast(pl.Schema(types)).with_columns(own)


def from_frame(source: Any, role: Role, reading: Reading) -> tuple[pl.DataFrame, FrameKind]:
    """The columns of a user's table that the role uses, as a Polars frame."""
    if not isinstance(source, pl.DataFrame | pl.LazyFrame):
        import narwhals as nw

        source = nw.to_native(source, pass_through=True)
        if nw.dependencies.is_pandas_dataframe(source):
            return _from_pandas(source, role, reading)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return _from_polars(source, role, reading)
    import pyarrow as pa

    table = source
    if not isinstance(source, pa.Table):
        with suppress(TypeError, nw.exceptions.NarwhalsError):
            rows = nw.from_native(source).lazy()
            names = rows.collect_schema().names()
            table = rows.select(list(used_columns(names, role, reading))).collect().to_arrow()
        if not hasattr(table, "__arrow_c_stream__"):
            raise InputError(
                f"{role.name} must be a path, a data frame or an Arrow stream, "
                f"not {type(source).__name__}."
            )
    frame, id_types = arrow.from_arrow(table, role, reading)
    return frame, FrameKind("pyarrow", id_types) if isinstance(source, pa.Table) else FrameKind()


def _from_polars(
    source: pl.DataFrame | pl.LazyFrame, role: Role, reading: Reading
) -> tuple[pl.DataFrame, FrameKind]:
    used = list(used_columns(source.collect_schema().names(), role, reading))
    if isinstance(source, pl.LazyFrame):
        source = source.select(map(pl.selectors.by_name, used)).collect()
    frame = pl.DataFrame([source[name] for name in used])
    id_types = {}
    for name, header in columns.id_headers(used, role, reading.columns).items():
        if frame[header].dtype == pl.Object and (kind := _id_object(cells := [*frame[header]])):
            frame = frame.with_columns(_as_text(cells).alias(header))
            id_types[name] = kind
    return frame, FrameKind(id_types=id_types)


def _from_pandas(source: Any, role: Role, reading: Reading) -> tuple[pl.DataFrame, FrameKind]:
    named = [name for name in source.index.names if name and name not in source.columns]
    source = (source.reset_index(named) if named else source).rename(columns=str)
    places = used_columns(list(source.columns), role, reading)
    used = list(places)
    source = source.iloc[:, list(places.values())].set_axis(used, axis="columns")
    id_types = {}
    for name, header in columns.id_headers(used, role, reading.columns).items():
        ids = source[header]
        if ids.dtype != object or not _is_list(next(iter(ids), None)):
            id_types[name] = (ids.dtype == object and _id_object(ids.dropna())) or ids.dtype
    times = [h for name in TIMES for h in columns.headers_for(name, used, reading.columns)]
    frame = pl.DataFrame([_pandas_column(source[h], is_time=h in times).alias(h) for h in used])
    return frame, FrameKind("pandas", id_types)


def _id_object(ids: Any) -> type | None:
    """The class that all these ids share, if it is one that their text can be turned back into."""
    kinds = set(map(type, ids)) - {type(None)}
    return next((kind for kind in _ID_OBJECTS if kinds == {kind}), None)


def _pandas_column(column: Any, *, is_time: bool) -> pl.Series:
    import pandas as pd
    import pyarrow as pa

    if is_time and isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    # Neither Arrow nor Polars reads the classes of `cut`, or a period, as what they stand for.
    kind = getattr(getattr(column.dtype, "categories", None), "dtype", column.dtype)
    if not isinstance(kind, pd.IntervalDtype | pd.PeriodDtype):
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            cells = pa.array(column, from_pandas=True)
            if column.dtype != object or not pa.types.is_decimal(cells.type):
                return arrow.as_series(cells)
    values = column.astype(object).where(column.notna(), None).tolist()
    if any(map(_is_list, values)):
        lists = (each if _is_list(each) else [] if each is None else [each] for each in values)
        return pl.Series([list(map(str, each)) for each in lists], dtype=pl.List(pl.String))
    return _as_text(values)


def _is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple | set) or bool(getattr(cell, "ndim", 0))


def _as_text(cells: list[Any]) -> pl.Series:
    return pl.Series([None if cell is None else spelling(cell) for cell in cells], dtype=pl.String)
