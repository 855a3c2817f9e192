"""One vote for each user and item: the latest."""

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, frozen, ratio, sums_by
from evenrank.options import Option
from evenrank.tables.columns import ITEM, REVIEW, TIMESTAMP, USER, naming
from evenrank.tables.id_checks import review_keys
from evenrank.tables.keys.ids import NOBODY, paired_keys
from evenrank.tables.keys.long_columns import long_column_keys
from evenrank.tables.keys.numbering import ByKey, number
from evenrank.tables.pairs import Pairs
from evenrank.tables.table import Table


def withdrawn(table: Table, unrated: Flags, times: Floats) -> Flags:
    """The ratings that were later replaced with none.

    A row with a review id, such as a reply, can replace only an earlier version of itself.
    """
    users, items = (long_column_keys(table.frame[name]) for name in (USER, ITEM))
    pairs = paired_keys(users, items)
    reviews = review_keys(table)
    by_user = _before(pairs, times, unrated & (reviews == NOBODY) & (users != NOBODY))
    by_review = _before(paired_keys(pairs, reviews), times, unrated & (reviews != NOBODY))
    return (by_user | by_review) & ~unrated


def replaced_by(table: Table, marked: Flags, times: Floats) -> Flags:
    """The other rows that a marked one replaces: by its user, or as a guest's earlier version."""
    users, items = (long_column_keys(table.frame[name]) for name in (USER, ITEM))
    is_guest = users == NOBODY
    raters = np.where(is_guest, review_keys(table), users)
    pairs = paired_keys(raters, items)
    by_user = _before(pairs, times, marked & ~is_guest)
    by_review = _before(pairs, times, marked & is_guest & (raters != NOBODY))
    return np.where(is_guest, by_review, by_user) & ~marked


def _before(keys: Ints, times: Floats, marked: Flags) -> Flags:
    """The rows that are earlier than a marked row of the same key."""
    if not marked.any():
        return marked
    numbered = number(keys[marked])
    latest = np.full(len(numbered.keys), -np.inf)
    np.fmax.at(latest, numbered.codes, times[marked])
    return np.asarray(times < ByKey.of(numbered.keys, latest, -np.inf).get(keys))


def latest_votes(
    table: Table, pairs: Pairs, values: Floats, repeats: Flags, times: Floats | None, trust: Floats
) -> tuple[Pairs, Floats]:
    """Keep each pair's latest rating or, where several share that moment, their mean.

    `values`, `times` and `trust` are by row of the table, and so are the values returned.
    """
    involved = np.flatnonzero(repeats | np.roll(repeats, -1))
    rows = pairs.table_rows()[involved]
    pair = np.cumsum(~repeats[involved]) - 1
    moments = np.full(len(rows), np.nan) if times is None else times[rows]
    trusted = trust[rows] if len(trust) else np.ones(len(rows))
    order = np.lexsort((trusted, values[rows], moments, pair))
    involved, rows, moments = involved[order], rows[order], moments[order]
    lasts = np.flatnonzero(np.append(pair[1:] != pair[:-1], True))
    latest = lasts[pair]
    given = values[rows]
    differs = given != given[latest]
    tied = moments == moments[latest]
    if len(unsettled := np.flatnonzero(differs & ~(moments <= moments[latest]))):
        other, row = sorted((int(rows[unsettled[0]]), int(rows[latest[unsettled[0]]])))
        advice: tuple[str, *tuple[Option, ...]] = ("Keep one row, or give both a date.",)
        if times is None:
            advice = "Keep one row, or use {}.", naming(TIMESTAMP)
        user = table.frame[USER][row]
        rater = f"review {table.frame[REVIEW][row]!r}" if user is None else f"user {user!r}"
        raise table.error(
            row,
            f"{rater} rates item {table.frame[ITEM][row]!r} "
            f"{values[row]:g}, but {values[other]:g} in {table.row_name(other)}, and no "
            "timestamp says which is later.",
            *advice,
        )
    # Identical rows count once, so only the last of each value joins the mean.
    averaged = tied & differs & (given != np.roll(given, -1))
    if averaged.any():
        total = given[lasts] + sums_by(pair, given * averaged, len(lasts))
        values = values.astype(np.float64)
        values[rows[lasts]] = ratio(total, 1 + sums_by(pair, averaged, len(lasts)))
    replaced = int((differs & ~tied).sum())
    table.count("earlier_ratings_replaced", replaced)
    table.count("ratings_at_one_moment_averaged", int(averaged.sum()))
    table.count("repeated_rows_merged", int(repeats.sum() - replaced - averaged.sum()))
    superseded = np.zeros(len(repeats), bool)
    superseded[involved] = np.arange(len(rows)) != latest
    return pairs.without(superseded), frozen(values)
