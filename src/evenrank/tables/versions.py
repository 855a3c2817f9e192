"""Reviews that come several times, where a condition on their status leaves some versions out.

The latest version decides: leaving out a deletion must not bring back what it deleted.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.tables import columns, where
from evenrank.tables.columns import ITEM, REVIEW, TIMESTAMP, Role
from evenrank.tables.id_checks import review_keys
from evenrank.tables.keys.ids import NOBODY
from evenrank.tables.reading import Reading
from evenrank.tables.statuses import not_shown, status_headers
from evenrank.tables.table import Table, is_scalar
from evenrank.tables.times import seconds


def version_headers(headers: Sequence[str], role: Role, reading: Reading) -> dict[str, str]:
    """The headers that tell a review's versions apart; none where a condition cannot split them.

    They are under their standard names, and the statuses under their own.
    """
    statuses = where.mentioned(status_headers(headers, role, None), reading.where_of(role))
    found = {
        name: header
        for name in (REVIEW, ITEM, TIMESTAMP)
        for header in columns.headers_for(name, headers, reading.columns)[:1]
    }
    if not (statuses and REVIEW in role.may_have and REVIEW in found and ITEM in found):
        return {}
    return found | {header: header for header in statuses}


def superseded(rows: pl.DataFrame, chosen: pl.Series, reading: Reading, source: str) -> pl.Series:
    """Which chosen rows have a later version that is left out, and whose status hides it.

    `rows` has the columns of `version_headers`.
    """
    review = [REVIEW, ITEM]
    stale = pl.repeat(False, len(rows), eager=True)
    if not all(map(is_scalar, rows.dtypes)):
        return stale
    statuses = [name for name in rows.columns if name not in (*review, TIMESTAMP)]
    versions = rows.with_columns(chosen=chosen).with_row_index("row")
    for side in (~pl.col("chosen"), pl.col("chosen")):
        versions = versions.join(versions.filter(side), review, "semi", maintain_order="left")
    versions = versions.filter(review_keys(Table(versions, source, reading)) != NOBODY)
    if versions.is_empty():
        return stale
    hides = ~pl.col("chosen") & pl.any_horizontal(not_shown(versions[name]) for name in statuses)
    versions = versions.with_columns(hides=hides)
    versions = versions.filter(
        pl.col("hides").any().over(review), pl.col("hides") | pl.col("chosen")
    )
    times = _times(versions, reading, source)
    time = pl.col(TIMESTAMP)
    lead = time.filter("hides").max() - time.filter("chosen").max()
    versions = versions.with_columns(times).with_columns(lead=lead.over(review).fill_null(0))
    for tied in versions.filter(lead=0)[REVIEW].head(1):
        raise InputError(
            f"review {tied!r} is both kept and left out for its status, and no timestamp says "
            "which row is later.",
            "Keep each review's latest row only, or name the time of each change with {}. To "
            "count every row that meets the condition, add {}.",
            columns.naming(TIMESTAMP),
            Option("columns", {REVIEW: ""}),
            source=source,
        )
    return stale.scatter(versions.filter("chosen", pl.col("lead") > 0)["row"], True)


def _times(versions: pl.DataFrame, reading: Reading, source: str) -> pl.Series:
    times = np.full(len(versions), np.nan)
    if TIMESTAMP in versions and len(versions):
        try:
            times = seconds(Table(versions, source, reading), TIMESTAMP)
        except InputError as error:
            error.row = None  # It counts the versions alone.
            raise
    return pl.Series(TIMESTAMP, times, nan_to_null=True)
