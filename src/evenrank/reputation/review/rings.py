"""Rings: accounts that lift the same items together. They are listed, and change no score."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl

from evenrank.arrays import Ints, owners, ratio, sums_by
from evenrank.progress import announce
from evenrank.reputation.rating_shard import shard_ratings
from evenrank.reputation.spread import estimate_spread
from evenrank.reputation.sums import weighted_sums
from evenrank.tables.columns import ITEM, USER
from evenrank.tables.frames import keeps_kind
from evenrank.tables.ratings.arranged import NO_FACTORS, Ratings, Scale
from evenrank.tables.ratings.checked import RatingOptions, read_ratings
from evenrank.tables.ratings.decision_matches import check_matches
from evenrank.tables.ratings.decision_tables import read_decisions
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import TableLike
from evenrank.tables.usage import checks_keywords

_TOP = 0.8  # Of the scale.
_MOST_TOP_RATINGS = 100
_FEWEST_SHARED = 3
_TIMES_CHANCE = 4
_LEAST_SURPRISE = 6  # A log likelihood ratio.
_FEWEST_LINKS = 2
_FEWEST_LINKED = 3
_LEAST_LINKED_PART = 0.2
_SUSPECT_GAPS = (0.2, 0.4)  # In deviations: suspicion rises from 0 to 1 between these.
_RATERS_AT_ONCE = 1 << 14


@keeps_kind
@checks_keywords
def find_rings(
    ratings: TableLike,
    *,
    scale: Scale | None = None,
    exclude: TableLike | None = None,
    accept: TableLike | None = None,
    **options: Unpack[ReadOptions],
) -> Any:
    """List the accounts that give top ratings to the same items, which others rate lower.

    Honest fans of a series look the same, so this is a queue for a person, and changes no score.
    It finds nothing where accounts are used once or twice. The result is personal data.

    Args:
        ratings: `user_id`, `item_id` and `rating`.
        scale: The lowest and highest rating; by default, those found.
        exclude: Decisions already made, as in `rank`. Their ratings are not listed again.
        accept: Likewise.
        **options: The reading options, such as `columns`.

    Returns:
        A row for each account, the most suspect first: its `user_id`, its `ring` (numbered from
        1), its `suspicion` from 0 to 1, its `count` of ratings, how many of them are `linked`, and
        those `items`, with | between them. `rank` takes the rows as `exclude` or `accept`.

    Raises:
        InputError: If a table cannot be read.

    Examples:
        >>> import polars as pl
        >>> import evenrank as er
        >>> rows = [(f"u{n}", n % 20, 5 if n % 20 > 2 else 2) for n in range(400)]
        >>> rows += [(f"ring{n}", item, 5) for n in range(8) for item in range(3)]
        >>> ratings = pl.DataFrame(rows, ["user_id", "item_id", "rating"], orient="row")
        >>> rings = er.find_rings(ratings)
        >>> len(rings), rings.select("ring", "items").unique().rows()
        (8, [(1, '0|1|2')])
    """
    reading = Reading(**options)
    decisions = read_decisions(reading, exclude=exclude, accept=accept)
    read = read_ratings(ratings, reading, RatingOptions(scale, "unused", decisions=decisions))
    check_matches(decisions, read.matches, read.notes["source"])
    return read.kind.give_back(ring_table(read))


class _Linked(NamedTuple):
    """The linked ratings: their rows, their raters, and how many links each has."""

    rows: Ints
    users: Ints
    links: Ints


def ring_table(ratings: Ratings) -> pl.DataFrame:
    """The table of `find_rings`."""
    announce("Looking for rings")
    linked = _linked_ratings(ratings)
    items = ratings.items[linked.rows]
    columns = {
        "user": linked.users,
        "item": items,
        ITEM: ratings.item_ids[items].cast(pl.String),
        "links": linked.links,
        "gap": _gaps(ratings, linked.rows)[items],
        "count": np.diff(ratings.offsets)[linked.users],
    }
    none, full = _SUSPECT_GAPS
    # By all their links, honest fans with hundreds of ratings would come before any ring.
    links_per_rating = pl.col("links") / pl.col("count")
    accounts = (
        pl.DataFrame(columns)
        .group_by("user", "count", maintain_order=True)
        .agg(
            "item",
            pl.col("links").sum(),
            suspicion=((pl.col("gap").mean() - none) / (full - none)).clip(0, 1).round(9),
            linked=pl.len().cast(pl.Int64),
            items=pl.col(ITEM).sort().str.join("|"),
        )
        .filter(
            pl.col("linked") >= _FEWEST_LINKED,
            pl.col("linked") >= _LEAST_LINKED_PART * pl.col("count"),
            pl.col("suspicion") > 0,
        )
        .sort(pl.col("suspicion") * links_per_rating, descending=True, maintain_order=True)
    )
    return accounts.with_columns(
        ratings.user_ids[accounts["user"]].alias(USER), ring=pl.Series(_rings(accounts["item"]))
    ).select(USER, "ring", "suspicion", "count", "linked", "items")


def _linked_ratings(ratings: Ratings) -> _Linked:
    """Top ratings whose rater also gave one to two or more of the items linked to theirs."""
    from scipy.sparse import csr_array

    bottom, top = ratings.scale
    high = ratings.values >= bottom + (_TOP - 1e-6) * (top - bottom)
    if len(ratings.accepted):
        high &= ~ratings.accepted
    users = owners(ratings.offsets)
    rows = np.flatnonzero(high & (sums_by(users, high, 0) <= _MOST_TOP_RATINGS)[users])
    users = users[rows]
    items = ratings.items[rows].astype(np.int64)
    shape = len(ratings.user_ids), len(ratings.item_ids)
    praise = csr_array((np.ones(len(rows), np.int32), (users, items)), shape)
    links = _item_links(praise)
    counts = np.zeros(len(rows), np.int64)
    for first in range(0, shape[0], _RATERS_AT_ONCE):
        own = slice(*np.searchsorted(users, [first, first + _RATERS_AT_ONCE]))
        if own.stop > own.start:
            reached = praise[first : first + _RATERS_AT_ONCE] @ links
            counts[own] = reached[users[own] - first, items[own]]
    linked = counts >= _FEWEST_LINKS
    return _Linked(rows[linked], users[linked], counts[linked])


def _item_links(praise: Any) -> Any:
    """Which pairs of items share far more praising raters, k, than the λ that chance gives."""
    raters = praise.sum(axis=0).astype(np.float64)
    their_others = praise.T @ (praise.sum(axis=1) - 1.0)
    shared = (praise.T @ praise).tocoo()
    shared.data *= (shared.data >= _FEWEST_SHARED) & (shared.row != shared.col)
    shared.eliminate_zeros()
    k = shared.data
    chance = np.maximum(
        their_others[shared.row] * raters[shared.col], their_others[shared.col] * raters[shared.row]
    ) / max(raters.sum(), 1)
    surprise = k * np.log(k / chance) - k + chance
    shared.data = ((k > _TIMES_CHANCE * chance) & (surprise > _LEAST_SURPRISE)).astype(np.int32)
    shared.eliminate_zeros()
    return shared.tocsr()


def _gaps(ratings: Ratings, linked: Ints) -> Any:
    """How far each item's linked ratings lie above its other ones' score, in deviations."""
    sharded = shard_ratings(
        ratings, np.zeros(len(ratings.user_ids), np.uint32), rows_per_shard=len(ratings.items)
    )
    dimensions = sharded.dimensions
    (shard,) = sharded.shards
    plain, _ = weighted_sums(dimensions, shard, np.ones(len(shard.groups)), NO_FACTORS)
    noise, prior, _ = estimate_spread(plain, dimensions.span)
    items = ratings.items[linked]
    count = np.bincount(items, minlength=dimensions.items)
    total = sums_by(items, ratings.values[linked], dimensions.items) - count * dimensions.bottom
    rest = (plain.value - total + prior.worth * prior.mean) / (plain.weight - count + prior.worth)
    return (ratio(total, count) - rest) / np.sqrt(noise)


def _rings(items: pl.Series) -> Ints:
    """Number the rings, given each account's items, the most suspect account first.

    An account joins the first ring that has at least half of its items already. Connected
    components would chain unrelated fans into one ring through a few popular items.
    """
    rings = np.zeros(len(items), np.int64)
    rings_of_item: defaultdict[int, set[int]] = defaultdict(set)
    newest = 0
    for account, own in enumerate(items.to_list()):
        shared = Counter(ring for item in own for ring in rings_of_item[item])
        ring = min((ring for ring in shared if 2 * shared[ring] >= len(own)), default=newest + 1)
        newest = max(newest, ring)
        rings[account] = ring
        for item in own:
            rings_of_item[item].add(ring)
    return rings
