"""Generated lenders for real loans, where no file says who lent to whom."""

from typing import Any, Unpack

import numpy as np
import polars as pl

from evenrank.errors import check_count
from evenrank.tables.columns import ITEM, USER
from evenrank.tables.features.items import Items
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import TableLike
from evenrank.tables.usage import checks_keywords

_BROWSED = 1_000
_MOST_CHOOSY = 3.0


@checks_keywords
def generate_lenders(
    loans: TableLike,
    *,
    lenders: int = 4_000,
    loans_each: int = 30,
    seed: int = 0,
    **options: Unpack[ReadOptions],
) -> Any:
    """Generate lenders for some loans. They exercise a method, and say nothing of real people.

    Each lender has a random liking for every feature value, and is choosy about some features and
    not about others. That plants the varied tolerance which OFAiR assumes.

    Args:
        loans: `item_id` and features. Of a feature's several values, only one counts.
        lenders: How many to generate.
        loans_each: The mean number of loans that a lender funds.
        seed: The seed of the generator.
        **options: The reading options, such as `columns`.

    Returns:
        The `user_id` and `item_id` of who funded what, in a table of the kind given.

    Raises:
        InputError: The table is malformed, or a number is under 1.

    Examples:
        >>> import polars as pl
        >>> from evenrank.datasets import generate_lenders
        >>> loans = pl.DataFrame({"item_id": range(10), "sector": ["Food", "Retail"] * 5})
        >>> generate_lenders(loans, lenders=3, loans_each=1)["user_id"].to_list()
        [0, 1, 2]
    """
    check_count("lenders", lenders)
    check_count("loans_each", loans_each)
    check_count("seed", seed, 0)
    random = np.random.default_rng(seed)
    listed = Items(loans, Reading(**options))
    count = len(listed.keys)
    features = [listed.feature(name) for name in listed.telling_columns()]
    codes = np.full((len(features), count), -1)
    for row, feature in zip(codes, features, strict=True):
        row[feature.items] = feature.values
    funded = []
    for size in random.geometric(1 / loans_each, lenders):
        browsed = random.choice(count, min(count, _BROWSED), replace=False)
        # With Gumbel noise, the highest few are a weighted draw without replacement.
        appeal = random.gumbel(size=len(browsed))
        for row, feature in zip(codes, features, strict=True):
            likings = random.normal(0, random.uniform(0, _MOST_CHOOSY), len(feature.labels) + 1)
            appeal += likings[row[browsed]]
        funded.append(browsed[np.argsort(-appeal)[:size]])
    users = np.repeat(np.arange(lenders), list(map(len, funded)))
    pairs = pl.DataFrame({USER: users, ITEM: listed.ids[np.concatenate(funded)]})
    return listed.table.kind.give_back(pairs)
