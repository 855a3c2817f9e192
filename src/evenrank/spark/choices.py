"""What is decided about a whole DataFrame, before any executor sees a part of it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import StringType

from evenrank.errors import InputError
from evenrank.spark.frames import by_position, from_spark, to_spark
from evenrank.tables import columns, selection, where
from evenrank.tables.columns import ITEM, RATING, REQUEST, REVIEW, Role
from evenrank.tables.limits import VERSIONS_ON_A_DRIVER
from evenrank.tables.reading import Reading
from evenrank.tables.statuses import check_statuses, status_headers
from evenrank.tables.table import Table
from evenrank.tables.versions import superseded, version_headers

_MOST_DISTINCT = 100_000
_SAMPLE = 1_000
_CHOSEN = "_evenrank_chosen"


def with_named_fields(source: DataFrame, reading: Reading) -> DataFrame:
    """The fields of records that the user named with dots, as columns of those names."""
    for name in set(reading.columns.values()) - set(source.columns):
        if name.split(".")[0] in source.columns:
            with suppress(AnalysisException):  # The check of the columns names what is missing.
                with_field = source.withColumn(name, sql.col(name))
                _ = with_field.schema  # Connect finds that a field is missing only now.
                source = with_field
    return source


def chosen_rows(source: DataFrame, role: Role, reading: Reading) -> tuple[DataFrame, int]:
    """The rows that meet the user's condition, and the number of the others."""
    condition = reading.where_of(role)
    if not condition:
        return source, 0
    try:
        meets = sql.expr(condition)
        chosen = source.where(meets)
        ((rows, kept),) = source.agg(sql.count("*"), sql.count(sql.when(meets, 1))).collect()
    except PySparkException as error:
        raise where.unusable(condition, str(error).strip().split("\n")[0], role.name) from None
    if names := version_headers(source.columns, role, reading):
        stale = _superseded(source.withColumn(_CHOSEN, meets), names, role, reading)
        if len(stale):
            gone = to_spark(source.sparkSession, stale.select(REVIEW, ITEM).unique())
            same = [chosen[where.sql_name(names[name])] == gone[name] for name in (REVIEW, ITEM)]
            chosen = chosen.join(gone, same, "anti")
            kept -= len(stale)
    if rows and not kept:
        raise where.none_chosen(role.name)
    return chosen, rows - kept


def _superseded(
    source: DataFrame, names: Mapping[str, str], role: Role, reading: Reading
) -> pl.DataFrame:
    """The `superseded` rows. Only reviews that the condition splits come to the driver."""
    rows = _select(source, [*names.values(), _CHOSEN])
    review = rows.columns[:2]
    is_chosen = sql.coalesce(sql.col(rows.columns[-1]), sql.lit(False))
    split = (
        rows.groupBy(review).agg(sql.count_distinct(is_chosen).alias("sides")).where("sides > 1")
    )
    few = rows.join(split, review, "semi").limit(VERSIONS_ON_A_DRIVER + 1)
    versions = _on_driver(few, [*names, _CHOSEN])
    if len(versions) > VERSIONS_ON_A_DRIVER:
        raise InputError(
            f"over {VERSIONS_ON_A_DRIVER:,} rows are versions of reviews that are both kept and "
            "left out for their status. Keep each review's latest row only.",
            source=role.name,
        )
    chosen = versions[_CHOSEN].fill_null(False)
    return versions.filter(superseded(versions.drop(_CHOSEN), chosen, reading, role.name))


def check_values(source: DataFrame, role: Role, reading: Reading) -> None:
    """Refuse rows that may not count, and ratings in text that are out of two different numbers."""
    condition = reading.where_of(role)
    headers = list(dict.fromkeys(status_headers(source.columns, role, condition)))
    ratings = (
        columns.headers_for(RATING, source.columns, reading.columns)[:1]
        if RATING in role.needs
        else []
    )
    try:
        if headers:
            values = _select(source, headers).distinct().limit(_MOST_DISTINCT)
            check_statuses(_on_driver(values, headers), role, condition, role.name)
        if ratings and isinstance(source.schema[ratings[0]].dataType, StringType):
            spellings = _select(source, ratings).distinct().limit(_MOST_DISTINCT)
            Table(_on_driver(spellings, [RATING]).sort(RATING), role.name, reading).numbers(RATING)
    except InputError as error:
        error.row = None  # It is a row of the distinct values.
        raise


def unused_dates(source: DataFrame, role: Role, reading: Reading) -> str | None:
    """A column of dates for the summary to offer."""
    headers = list(dict.fromkeys(selection.date_headers(source.columns, role, reading)))
    if not headers:
        return None
    return selection.unused_dates(
        _on_driver(_select(source, headers).limit(_SAMPLE), headers), role, reading
    )


def with_request_settled(source: DataFrame, role: Role, reading: Reading) -> Reading:
    """Options that name the column, such as `query_id`, that tells lists apart, if one does."""
    others = selection.slot_headers(source.columns, reading)
    for header in selection.request_headers(source.columns, role, reading):
        cells = _select(source, [header, *others])
        slot = sql.struct(*cells.columns)
        counts = [sql.count("*"), sql.count_distinct(cells.columns[0]), sql.count_distinct(slot)]
        ((rows, values, slots),) = cells.dropna(subset=cells.columns[:1]).agg(*counts).collect()
        if selection.tells_lists_apart(rows=rows, values=values, slots=slots if others else None):
            return replace(reading, columns={**reading.columns, REQUEST: header})
    return reading


def _select(source: DataFrame, headers: Sequence[str]) -> DataFrame:
    return by_position(source).select(*(f"c{source.columns.index(header)}" for header in headers))


def _on_driver(rows: DataFrame, headers: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(from_spark(rows).rename_columns(list(headers)))
