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
    """Lenders and pseudo-items, as `load_kiva` gives them.

    Attributes:
        ratings: `user_id` and `item_id` of each lender and pseudo-item that they funded.
        items: The pseudo-items' features.
        summary: The number of funded `loans`, the `silhouette`, and whether the lenders are
            `generated`.

    Examples:
        >>> import polars as pl
        >>> from evenrank.datasets import Lending, generate_lenders
        >>> items = pl.DataFrame({"item_id": range(10), "sector": ["Food", "Retail"] * 5})
        >>> lending = Lending(generate_lenders(items, lenders=3), items, {"generated": True})
        >>> lending.ratings.columns
        ['user_id', 'item_id']
    """

    ratings: pl.DataFrame
    items: pl.DataFrame
    summary: dict[str, Any]


def funding_rate(days: ArrayLike) -> Floats:
    """The percentage of a loan that is funded per day: Eq. 7 of the OFAiR paper.

    Args:
        days: The days that each loan took to fund. Under a day counts as one.

    Returns:
        100 / days, for each loan.

    Examples:
        >>> from evenrank.datasets import funding_rate
        >>> funding_rate([0.5, 4, 50]).tolist()
        [100.0, 25.0, 2.0]
    """
    return np.asarray(100 / np.maximum(np.asarray(days, np.float64), 1))


def equal_buckets(values: ArrayLike, count: int) -> Ints:
    """Put numbers in buckets of equal size, except that ties stay together.

    Args:
        values: The numbers.
        count: How many buckets there are.

    Returns:
        Each number's bucket, from 1 for the lowest to `count`.

    Raises:
        InputError: A number is missing or infinite, or `count` is under 1.

    Examples:
        >>> from evenrank.datasets import equal_buckets
        >>> equal_buckets([25, 900, 100, 50], 2).tolist()
        [1, 2, 2, 1]
    """
    check_count("The number of buckets", count)
    numbers = pl.Series(np.asarray(values, np.float64))
    if not numbers.is_finite().all():
        raise InputError("Only finite numbers can be put in buckets. Leave out the missing ones.")
    middles = numbers.rank("average").to_numpy() - 0.5
    return np.asarray(middles * count // len(numbers) + 1, np.int64)


@checks_keywords
def loan_features(loans: TableLike, **options: Unpack[ReadOptions]) -> Any:
    """The features of funded loans, as in section 5.2 of the OFAiR paper.

    Args:
        loans: `id`, `gender` or `borrower_genders`, `country`, `sector`, `loan_amount`,
            `posted_time` and `funded_time`, which is empty for a loan that was not funded.
        **options: The reading options, such as `columns`.

    Returns:
        Each funded loan's `item_id`, `gender`, `country`, `sector`, `amount` (1-10) and
        `funding_rate` (1-4), in a table of the kind given.

    Raises:
        InputError: A column is missing, no loan was funded, or a funded loan has no amount.

    Examples:
        >>> import polars as pl
        >>> from evenrank.datasets import loan_features
        >>> loans = pl.DataFrame(
        ...     {"id": [1, 2], "borrower_genders": "female, male", "country": "Peru"}
        ...     | {"sector": "Food", "loan_amount": 500, "posted_time": "2016-01-01"}
        ...     | {"funded_time": ["2016-01-05", None]}
        ... )
        >>> loan_features(loans).select("item_id", "gender", "country").rows()
        [(1, 'mixed', 'Peru')]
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
    r"""Read Kiva's funded loans as pseudo-items, and their lenders, cut to a k-core.

    The lenders come from the `loans_lenders.csv` of Kiva's snapshot, or else from a `lenders.csv`
    of `user_id` and `item_id` beside the loans. With neither, they are generated.

    Args:
        folder: The folder of `loans.csv` or `kiva_loans.csv`, or one up to two levels above that.
        core: The fewest pseudo-items of a lender, and lenders of a pseudo-item.
        seed: The seed of the clustering's sample, and of any generated lenders.
        year: Keep a snapshot's loans of this year; by default, those of its last twelve months.

    Returns:
        Who funded which pseudo-item, the pseudo-items' features, and a summary.

    Raises:
        InputError: The loans are missing or not of this layout, `year` is given for a table that
            is not the snapshot, or the core is empty.

    Examples:
        >>> import pathlib, tempfile
        >>> from evenrank.datasets import load_kiva
        >>> files = {
        ...     "loans.csv": "id,gender,country,sector,loan_amount,posted_time,funded_time\n"
        ...     "1,female,Peru,Food,100,2016-01-01,2016-01-05\n"
        ...     "2,female,Peru,Food,200,2016-01-01,2016-01-05\n"
        ...     "3,male,Mali,Arts,300,2016-01-01,2016-01-20\n"
        ...     "4,male,Mali,Arts,400,2016-01-01,2016-01-20\n",
        ...     "lenders.csv": "user_id,item_id\nann,1\nann,2\nbob,3\n",
        ... }
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for name, text in files.items():
        ...         _ = pathlib.Path(folder, name).write_text(text)
        ...     lending = load_kiva(folder, core=1)
        >>> lending.ratings["user_id"].to_list(), sorted(lending.items["country"])
        (['ann', 'bob'], ['Mali', 'Peru'])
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
