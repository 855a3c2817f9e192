"""Kiva's data snapshot: `loans.csv`, `loans_lenders.csv`, and a `lenders.csv` of profiles."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from evenrank.errors import InputError
from evenrank.tables.columns import ITEM, USER, Role
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import Index
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading
from evenrank.tables.table import Table
from evenrank.tables.times import seconds

LENT_FILE = "loans_lenders.csv"
# The names in the table that Kiva put on Kaggle, and those in the snapshot.
_FEATURES = {
    "borrower_genders": "borrower_genders",
    "country": "country_name",
    "sector": "sector_name",
    "loan_amount": "loan_amount",
}
_MOMENTS = {"posted_time": "posted_time", "funded_time": "raised_time"}


def has_column(path: Path, name: str) -> bool:
    """Whether a file's first line has this name, in any letter case."""
    with path.open("rb") as file:
        return name.encode() in file.readline().lower()


def read_loans(path: Path, year: int | None) -> pl.DataFrame:
    """The loans posted in one year or, by default, in the snapshot's last twelve months."""
    table = _read(path, (_FEATURES | _MOMENTS).values())
    columns = {name: table.frame[table.column_named(own)] for name, own in _FEATURES.items()}
    for name, own in _MOMENTS.items():
        moments = pl.Series(seconds(table, table.column_named(own)), nan_to_null=True)
        columns[name] = pl.from_epoch(moments.cast(pl.Int64))
    loans = pl.DataFrame({"id": table.frame[ITEM], **columns})
    posted = pl.col("posted_time")
    wanted = posted.dt.year() == year if year else posted > posted.max().dt.offset_by("-1y")
    loans = loans.filter(wanted).unique("id", keep="last", maintain_order=True)
    if loans.is_empty():
        raise InputError(f"no loan was posted{f' in {year}' if year else ''}.", source=path)
    return loans


def read_lent(path: Path, loan_ids: pl.Series) -> pl.DataFrame:
    """`user_id` and `item_id` of whoever lent to these loans. The file lists a loan's lenders."""
    table = _read(path, ["lenders"])
    wanted = Index.of(column_keys(loan_ids))
    rows = table.frame.filter(wanted.find(column_keys(table.frame[ITEM])) < len(wanted.keys))
    lenders = table.text(rows[table.column_named("lenders")]).str.extract_all(r"[^,\s]+")
    pairs = pl.DataFrame({USER: lenders, ITEM: rows[ITEM]})
    return pairs.filter(pl.col(USER).list.len() > 0).explode(USER)


def _read(path: Path, wanted: Iterable[str]) -> Table:
    """Only these columns, since the borrowers' stories take gigabytes."""
    role = Role("loans", (ITEM,), extras=tuple(wanted))
    return load(path, role, Reading(columns={ITEM: "loan_id"}))
