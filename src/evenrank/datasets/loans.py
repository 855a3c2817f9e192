"""Kiva-style loans, prepared as in section 5.2 of the OFAiR paper."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from evenrank.arrays import Floats, Ints
from evenrank.datasets import kiva_snapshot
from evenrank.datasets.clusters import pseudo_items
from evenrank.datasets.lenders import generate_lenders
from evenrank.datasets.public import KIVA, Folder
from evenrank.datasets.splits import k_core
from evenrank.errors import InputError, check_count
from evenrank.options import Option
from evenrank.tables.columns import HISTORY, ITEM, ITEMS, USER, matches
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import Index
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import Table, TableLike, check_coverage
from evenrank.tables.times import DAY, seconds
from evenrank.tables.usage import checks_keywords

LENDERS_FILE = "lenders.csv"
_MOMENTS = ("posted_time", "funded_time")


class Lending(NamedTuple):
    """Lenders and pseudo-items.

    Attributes:
        ratings: `user_id` and `item_id` of each lender and pseudo-item that they funded.
        items: The pseudo-items' features.
        summary: Counts, the `silhouette`, and whether the lenders are `generated`.
    """

    ratings: pl.DataFrame
    items: pl.DataFrame
    summary: dict[str, Any]


def funding_rate(days: ArrayLike) -> Floats:
    """Eq. 7: the percentage of a loan that is funded per day. Under a day counts as one."""
    return np.asarray(100 / np.maximum(np.asarray(days, np.float64), 1))


def equal_buckets(values: ArrayLike, count: int) -> Ints:
    """Each number's bucket, from 1 to `count`. Sizes are equal, but ties stay together."""
    check_count("The number of buckets", count)
    numbers = pl.Series(np.asarray(values, np.float64))
    if not numbers.is_finite().all():
        raise InputError("Only finite numbers can be put in buckets. Leave out the missing ones.")
    middles = numbers.rank("average").to_numpy() - 0.5
    return np.asarray(middles * count // len(numbers) + 1, np.int64)


@checks_keywords
def loan_features(loans: TableLike, **options: Unpack[ReadOptions]) -> Any:
    """The funded loans' `gender`, `country`, `sector`, `amount` (1-10) and `funding_rate` (1-4).

    Args:
        loans: `id`, `gender` or `borrower_genders`, `country`, `sector`, `loan_amount`,
            `posted_time` and `funded_time`, which is empty for a loan that was not funded.
    """
    reading = Reading(**options)
    table = load(loans, ITEMS, replace(reading, columns={ITEM: "id", **reading.columns}))
    posted, funded = (seconds(table, table.column_named(name)) for name in _MOMENTS)
    days = (funded - posted) / DAY
    table.drop(np.isnan(days), "unfunded_loans_dropped")
    if table.frame.is_empty():
        raise InputError("no loan has both a posted_time and a funded_time.", source=table.source)
    amounts = table.numbers(table.column_named("loan_amount"))
    if len(absent := np.flatnonzero(~np.isfinite(amounts))):
        raise table.error(int(absent[0]), "loan_amount is empty. Fill it in or remove the row.")
    features = table.frame.select(
        ITEM,
        gender=_genders(table),
        country=table.text(table.frame[table.column_named("country")]),
        sector=table.text(table.frame[table.column_named("sector")]),
        amount=equal_buckets(amounts, 10),
        funding_rate=equal_buckets(funding_rate(days[~np.isnan(days)]), 4),
    )
    return table.kind.give_back(features)


def _genders(table: Table) -> pl.Expr:
    """A group of borrowers lists everyone's gender."""
    name = "gender" if matches("gender", table.other_columns()) else "borrower_genders"
    written = table.text(table.frame[table.column_named(name)])
    distinct = written.str.replace_all(r"\s*,\s*", ",").str.split(",").list.unique()
    return pl.when(distinct.list.len() > 1).then(pl.lit("mixed")).otherwise(distinct.list.first())


def load_kiva(folder: Folder, *, core: int = 10, seed: int = 0, year: int | None = None) -> Lending:
    """Funded loans as pseudo-items, and their lenders, cut to a k-core.

    The lenders come from the `loans_lenders.csv` of Kiva's snapshot, or else from a `lenders.csv`
    of `user_id` and `item_id` beside the loans. With neither, they are generated.

    Args:
        year: Keep a snapshot's loans of this year; by default, those of its last twelve months.
    """
    (path,) = KIVA.require(folder)
    is_snapshot = kiva_snapshot.has_column(path, "raised_time")
    if year is not None:
        check_count("year", year)
        if not is_snapshot:
            raise InputError(
                "this is not Kiva's snapshot.", "Leave out {}.", Option("year"), source=path
            )
    loans = loan_features(kiva_snapshot.read_loans(path, year) if is_snapshot else path)
    lent = _real_lenders(path.parent, loans[ITEM])
    generated = lent is None
    if lent is None:
        lent = generate_lenders(loans, seed=seed)
    clusters = pseudo_items(loans, seed=seed)
    members = clusters.members
    places = Index.of(column_keys(members[ITEM])).find(column_keys(lent[ITEM]))
    known = places < len(members)
    unknown = lent[ITEM].filter(~known)
    check_coverage(int(known.sum()), len(lent), unknown, LENDERS_FILE, "the funded loans")
    pairs = {USER: lent[USER].filter(known), ITEM: members["pseudo_item"][places[known]]}
    ratings = k_core(pl.DataFrame(pairs).unique(maintain_order=True), core)
    items = clusters.items.filter(pl.col(ITEM).is_in(ratings[ITEM].implode()))
    summary = {"loans": len(loans), "silhouette": clusters.silhouette, "generated": generated}
    return Lending(ratings, items, summary)


def _real_lenders(folder: Path, loan_ids: pl.Series) -> pl.DataFrame | None:
    if (path := folder / kiva_snapshot.LENT_FILE).exists():
        lent = kiva_snapshot.read_lent(path, loan_ids)
        if lent.is_empty():
            raise InputError("it names no lender of a funded loan. Is it complete?", source=path)
        return lent
    if not (path := folder / LENDERS_FILE).exists():
        return None
    if kiva_snapshot.has_column(path, "permanent_name"):
        raise InputError(
            "these are lenders' profiles, which do not say who lent to whom. "
            f"Put the snapshot's {kiva_snapshot.LENT_FILE} beside them.",
            source=path,
        )
    return load(path, HISTORY, Reading()).frame
