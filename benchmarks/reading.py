"""Reading and writing: a site's export, dates as text, and workbooks. All generated."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import xlsxwriter

import evenrank as er
from benchmarks.timing import Row, best_times, require
from evenrank.tables.files.writing import write_table
from evenrank.tables.loading import load
from evenrank.tables.pairs import arrange
from evenrank.tables.ratings.checked import REVIEWS
from evenrank.tables.reading import Reading
from evenrank.tables.times import seconds

_SPELLINGS = {
    "ISO dates": "%Y-%m-%d %H:%M:%S",
    "ISO dates with fractions and a zone": "%Y-%m-%dT%H:%M:%S%.3f+02:00",
    "US dates": "%-m/%-d/%Y %-I:%M %p",
    "dates with a weekday": "%a, %d %b %Y %H:%M:%S GMT",
}


def _ratings(rows: int, *, text_ids: bool) -> pl.DataFrame:
    """Ten years of ratings in order of time, five to a rater, with a long tail of items."""
    random = np.random.default_rng(0)
    users = pl.Series((rows / 5 * random.random(rows) ** 1.6).astype(np.int64))
    items = pl.Series((rows / 38 * random.random(rows) ** 3).astype(np.int64))
    times = pl.Series(np.sort(random.integers(1_400_000_000, 1_715_000_000, rows)))
    if text_ids:
        users = "U" + (users.hash() % 10**13).cast(pl.String)
        items = "B0" + (items.hash() % 10**8).cast(pl.String)
    ratings = pl.DataFrame({"user_id": users, "item_id": items, "timestamp": times})
    ratings = ratings.with_columns(rating=random.integers(1, 6, rows))
    return ratings.unique(["user_id", "item_id"], maintain_order=True)


def _spelt(ratings: pl.DataFrame, spelling: str) -> pl.DataFrame:
    return ratings.with_columns(pl.from_epoch("timestamp").dt.strftime(spelling))


def export_reading(rows: int = 10_000_000) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "export.csv"
        _spelt(_ratings(rows, text_ids=True), _SPELLINGS["ISO dates"]).write_csv(path)

        def ours() -> int:
            table = load(path, REVIEWS, Reading())
            seconds(table, "timestamp")
            return len(arrange(table).user_ids)

        def theirs() -> int:
            frame = pl.read_csv(path, schema_overrides={"timestamp": pl.Datetime("us")})
            return frame.sort("user_id", "item_id")["user_id"].rle().len()

        require(ours() == theirs(), "Polars finds other raters")
        job = f"{rows:,} rows of text ids and dates, read and arranged by rater"
        yield Row(job, "Polars, `read_csv` and `sort`", *best_times(ours, theirs, rounds=2))


def text_dates() -> Iterator[Row]:
    ratings = _ratings(500_000, text_ids=False)
    with TemporaryDirectory() as folder:
        whole, spelt = Path(folder) / "seconds.csv", Path(folder) / "dates.csv"
        ratings.write_csv(whole)
        for name, spelling in _SPELLINGS.items():
            _spelt(ratings, spelling).write_csv(spelt)
            times = best_times(
                lambda: er.rank(spelt, half_life=365), lambda: er.rank(whole, half_life=365)
            )
            yield Row(f"`rank` of a file of 500,000 {name}", "whole seconds", *times, 1.5, True)


def workbooks() -> Iterator[Row]:
    frame = _ratings(30_000, text_ids=True)
    with TemporaryDirectory() as folder:

        def theirs() -> None:
            with xlsxwriter.Workbook(Path(folder) / "theirs.xlsx") as workbook:
                sheet = workbook.add_worksheet()
                for row, cells in enumerate([frame.columns, *frame.rows()]):
                    sheet.write_row(row, 0, cells)

        times = best_times(lambda: write_table(frame, Path(folder) / "ours.xlsx"), theirs, rounds=3)
    yield Row("30,000 rows to `.xlsx`", "XlsxWriter alone", *times, 1.3, True)
