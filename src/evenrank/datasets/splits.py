"""Seeded train/test splits and k-core filtering. None depends on the order of the rows."""

from typing import Any, Generic, NamedTuple, Unpack

import numpy as np

from evenrank.arrays import Floats, Ints, owners, places
from evenrank.datasets.interactions import Interactions, read_interactions
from evenrank.errors import InputError, check_count, check_number
from evenrank.options import Option
from evenrank.tables.columns import TIMESTAMP, naming
from evenrank.tables.frames import Frame, Source, keeps_kind
from evenrank.tables.keys.numbering import group_rows
from evenrank.tables.pairs import arrange
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import Table, TableLike
from evenrank.tables.times import complete_seconds
from evenrank.tables.usage import checks_keywords


class Split(NamedTuple, Generic[Frame]):
    """Two tables of the kind given. All the rows of one user and item are in the same one.

    Attributes:
        train: The rows to learn from.
        test: The rows that are held out.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> ratings = pl.DataFrame({"user_id": 1, "item_id": ["a", "b", "c", "d", "e"]})
        >>> split = er.random_split(ratings)
        >>> sorted([*split.train["item_id"], *split.test["item_id"]])
        ['a', 'b', 'c', 'd', 'e']
    """

    train: Frame
    test: Frame


@checks_keywords
def random_split(
    ratings: Source[Frame],
    *,
    test_share: float = 0.2,
    per_user: bool = True,
    seed: int = 0,
    **options: Unpack[ReadOptions],
) -> Split[Frame]:
    """Hold out a random share of the user-item pairs.

    Args:
        ratings: `user_id`, `item_id`, and any other columns.
        test_share: The share to hold out, between 0 and 1.
        per_user: Hold out that share of each user's items, rounded, but never all of them.
            False draws from all pairs alike, which can leave a user with nothing to train on.
        seed: The seed of the draw.
        **options: The reading options, such as `columns`.

    Returns:
        The `train` and `test` rows, in their order, as tables of the kind given.

    Raises:
        InputError: The table is malformed, or has too few ratings to hold any out.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> ratings = pl.DataFrame({"user_id": 1, "item_id": ["a", "b", "c", "d", "e"]})
        >>> train, test = er.random_split(ratings, test_share=0.4)
        >>> len(train), len(test)
        (3, 2)
    """
    return _split(read_interactions(ratings, Reading(**options)), None, test_share, per_user, seed)


@checks_keywords
def temporal_split(
    ratings: Source[Frame],
    *,
    test_share: float = 0.2,
    per_user: bool = True,
    seed: int = 0,
    **options: Unpack[ReadOptions],
) -> Split[Frame]:
    """Hold out the latest share of the user-item pairs. A repeated pair has its latest time.

    Args:
        ratings: `user_id`, `item_id`, `timestamp`, and any other columns.
        test_share: The share to hold out, between 0 and 1.
        per_user: Hold out each user's latest items, but never all of them. False cuts everyone
            at one moment, so that nothing is learnt from other users' future.
        seed: Settles the order of equal timestamps.
        **options: The reading options, such as `columns`.

    Returns:
        The `train` and `test` rows, in their order, as tables of the kind given.

    Raises:
        InputError: A timestamp is missing, all are the same, or there are too few ratings to hold
            any out.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> days = ["2024-03-01", "2024-01-01", "2024-02-01"]
        >>> ratings = pl.DataFrame({"user_id": 1, "item_id": ["a", "b", "c"], "timestamp": days})
        >>> er.temporal_split(ratings, test_share=0.3).test["item_id"].to_list()
        ['a']
    """
    read = read_interactions(ratings, Reading(**options))
    return _split(read, checked_times(read.table), test_share, per_user, seed)


@keeps_kind
@checks_keywords
def k_core(ratings: TableLike, k: int = 10, **options: Unpack[ReadOptions]) -> Any:
    """Keep the largest part of a table in which every user has k items and every item k users.

    Args:
        ratings: `user_id`, `item_id`, and any other columns.
        k: The fewest distinct items of a user, and users of an item.
        **options: The reading options, such as `columns`.

    Returns:
        Those rows, in their order, as a table of the kind given.

    Raises:
        InputError: The table is malformed, or no row is left.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> ratings = pl.DataFrame({"user_id": [1, 1, 2, 2, 3], "item_id": [*"ababa"]})
        >>> er.k_core(ratings, 2).rows()
        [(1, 'a'), (1, 'b'), (2, 'a'), (2, 'b')]
    """
    check_count("The k of a k-core", k)
    read = read_interactions(ratings, Reading(**options))
    users = owners(read.pairs.offsets)
    items = read.pairs.items.astype(np.intp)
    kept = np.arange(len(items))
    while len(kept):
        enough = (np.bincount(users) >= k)[users] & (np.bincount(items) >= k)[items]
        if enough.all():
            return read.rows(np.isin(_pair_of_row(read.table), kept, kind="table"))
        kept, users, items = kept[enough], users[enough], items[enough]
    raise InputError(
        f"nothing is left once every user needs {k} items and every item "
        f"{k} users. Ask for a smaller core.",
        source=read.table.source,
    )


def checked_times(table: Table) -> Floats:
    """Each row's time in seconds, where that can tell earlier from later."""
    if TIMESTAMP not in table.frame.columns:
        raise InputError(
            "a temporal split needs a timestamp column.",
            "Name it with {}, or split at random.",
            naming(TIMESTAMP),
            source=table.source,
        )
    times = complete_seconds(table, TIMESTAMP)
    if times.min() == times.max():
        raise InputError(
            "every timestamp is the same. Split at random instead.", source=table.source
        )
    return times


def _pair_of_row(table: Table) -> Ints:
    """Each row's position among the distinct pairs."""
    pairs = arrange(table)
    positions = np.empty(len(pairs.items), np.int64)
    positions[pairs.table_rows()] = np.cumsum(~pairs.repeats()) - 1
    return positions


def _split(
    read: Interactions, times: Floats | None, test_share: float, per_user: bool, seed: int
) -> Split[Any]:
    """Hold out the last pairs of a random order, which any `times` of the rows then sort."""
    check_number("test_share", test_share, 0, 1, ends=False)
    check_count("seed", seed, 0)
    pair_of_row = _pair_of_row(read.table)
    count = len(read.values)
    order = np.random.default_rng(seed).permutation(count)
    if times is not None:
        latest = np.full(count, -np.inf)
        np.maximum.at(latest, pair_of_row, times)
        order = order[np.argsort(latest[order], kind="stable")]
    offsets = read.pairs.offsets if per_user else np.array([0, count])
    _, by_user = group_rows(owners(offsets).astype(np.uint32)[order], len(offsets) - 1)
    sizes = np.diff(offsets)
    trained_on = np.maximum(sizes - np.floor(test_share * sizes + 0.5), 1)
    held = np.empty(count, bool)
    held[order[by_user]] = places(offsets) >= np.repeat(trained_on, sizes)
    if not held.any():
        raise InputError(
            f"there are too few ratings{' per user' * per_user} to hold out {test_share:.0%}.",
            "Raise {}.",
            Option("test_share"),
            source=read.table.source,
        )
    return Split(read.rows(~held[pair_of_row]), read.rows(held[pair_of_row]))
