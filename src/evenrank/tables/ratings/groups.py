"""Raters' attributes as groups: everyone in a group shares every chosen attribute."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.tables import limits
from evenrank.tables.columns import USER, USERS, naming
from evenrank.tables.features.classes import check_bins_used, read_classes
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import Index, number, number_sorted
from evenrank.tables.loading import load
from evenrank.tables.ratings.trust import read_trust, trust_column
from evenrank.tables.reading import Reading, names
from evenrank.tables.table import Notes, Table, TableLike, check_coverage

UNKNOWN = "unknown"


class Groups(NamedTuple):
    """The groups that have raters. With no attributes, everyone is in one."""

    attributes: tuple[str, ...] = ()
    labels: tuple[list[str], ...] = ()
    classes: Ints = np.zeros((1, 0), np.int64)
    """Each group's class under each attribute, as a position in `labels`."""

    @property
    def size(self) -> int:
        """The number of groups."""
        return len(self.classes)

    def label_columns(self) -> dict[str, list[str]]:
        """Each group's class by attribute."""
        return {
            attribute: [labels[code] for code in codes]
            for attribute, labels, codes in zip(
                self.attributes, self.labels, self.classes.T, strict=True
            )
        }


class Membership(NamedTuple):
    """The groups, and the one that each rater is in."""

    groups: Groups
    of_user: Ints
    notes: Notes
    trust: Floats | None = None
    """Each rater's, if a column of trust was named."""


class MatchedRaters(NamedTuple):
    """The raters' rows of a users table, followed by one for whoever is not listed."""

    labels: tuple[list[str], ...]
    classes: Ints
    trust: Floats | None
    rows: Ints
    """Each rater's row."""
    unlisted: Flags
    """The raters who have an id, and no row."""


def read_membership(
    users: TableLike | None,
    by: str | Sequence[str] | None,
    user_ids: pl.Series,
    rows_per_user: Ints,
    source: str,
    reading: Reading,
) -> Membership:
    """Group the given raters by the attributes in a users table."""
    check_attributes_given(users, by)
    table = None if users is None else load(users, USERS, reading)
    return group_raters(table, by, None, user_ids, rows_per_user, source)


def group_raters(
    table: Table | None,
    by: str | Sequence[str] | None,
    trust: str | None,
    user_ids: pl.Series,
    rows_per_user: Ints,
    source: str,
) -> Membership:
    """The raters' groups and, if its column is named, their trust."""
    if table is None:
        return Membership(Groups(), np.zeros(len(user_ids), np.uint32), {})
    attributes = attribute_columns(table, by)
    matched = match_raters(table, attributes, trust, user_ids)
    named = int(rows_per_user.sum()) - user_ids.null_count()
    check_raters_named(named, source)
    covered = named - int(rows_per_user[matched.unlisted].sum())
    check_coverage(covered, named, user_ids.filter(matched.unlisted), source, table.source)
    groups, of_user = form_groups(table, attributes, matched.labels, matched.classes[matched.rows])
    check_not_alone(groups, np.bincount(of_user))
    of_rater = None if matched.trust is None else matched.trust[matched.rows]
    return Membership(groups, of_user, table.notes, of_rater)


def check_raters_named(ratings_with_a_user: int, source: str) -> None:
    """A users table is of no use to ratings that are all by guests."""
    if not ratings_with_a_user:
        raise InputError(
            "no row has a user_id to look up in the users table.",
            "Name that column with {}.",
            naming(USER),
            source=source,
        )


def match_raters(
    table: Table, attributes: Sequence[str], trust: str | None, user_ids: pl.Series
) -> MatchedRaters:
    """Keep the raters' rows of a users table, and read them."""
    raters = column_keys(user_ids)
    keys = column_keys(table.frame[USER])
    index = Index.of(raters)
    rates = index.find(keys) < len(index.keys)
    table.drop(~rates, "users_without_ratings")
    listed = number(keys[rates])
    labels, classes = classes_by_row(table, attributes)
    first = listed.first_rows[listed.codes]
    differs = (classes[first] != classes[:-1]).any(axis=1)
    trusted = None if trust is None else np.append(read_trust(table, trust), 0.0)
    if trusted is not None:
        differs |= trusted[first] != trusted[:-1]
    if len(clash := np.flatnonzero(differs)):
        row = int(clash[0])
        raise table.error(
            row,
            f"user {table.frame[USER][row]!r} has other attributes in "
            f"{table.row_name(first[row])}. Keep one row per user.",
        )
    table.count("repeated_users_merged", len(first) - len(listed.keys))
    rows = np.append(listed.first_rows, len(first))[Index.of(listed.keys).find(raters)]
    unlisted = (rows == len(first)) & user_ids.is_not_null().to_numpy()
    table.count("raters_not_listed", int(unlisted.sum()))
    return MatchedRaters(labels, classes, trusted, rows, unlisted)


def trust_among_users(table: Table | None, trust: str | None, source: str) -> str | None:
    """The users table's name for a column of trust that the ratings lack."""
    if trust is None:
        return None
    if table is None or (column := trust_column(table, trust)) is None:
        places = source if table is None else f"{source} or {table.source}"
        raise InputError(f"There is no column {trust!r} in {places}.", "Check {}.", Option("trust"))
    return column


def check_attributes_given(
    users: object, by: str | Sequence[str] | None, trust: str | None = None
) -> None:
    """Attributes need a users table, which is there for them or for its column of trust."""
    if users is None and names(by):
        raise InputError("", "{} needs a users table: add {}.", Option("by"), Option("users"))
    if users is not None and not names(by) and trust is None:
        raise InputError(
            "Say which attributes of the users to even out,",
            "as in {}.",
            Option("by", ["gender", "age"]),
        )


def attribute_columns(table: Table, by: str | Sequence[str] | None) -> tuple[str, ...]:
    """The table's own names for the chosen attributes."""
    attributes = tuple(dict.fromkeys(map(table.column_named, names(by))))
    check_bins_used(table, attributes)
    return attributes


def classes_by_row(table: Table, attributes: Sequence[str]) -> tuple[tuple[list[str], ...], Ints]:
    """Labels, and each row's classes, followed by a row for someone who is not listed."""
    classes = np.empty((len(table.frame) + 1, len(attributes)), np.int64)
    all_labels = []
    for place, attribute in enumerate(attributes):
        rows, codes, labels = read_classes(table, attribute)
        folded = [label.casefold() for label in labels] + [UNKNOWN]
        classes[:, place] = folded.index(UNKNOWN)
        classes[rows, place] = codes
        all_labels.append([*labels, UNKNOWN])
        table.count(f"unknown_{attribute}", len(table.frame) - len(rows))
    return tuple(all_labels), classes


def form_groups(
    table: Table, attributes: tuple[str, ...], labels: tuple[list[str], ...], classes: Ints
) -> tuple[Groups, Ints]:
    """The distinct rows of classes, and which of them each row is."""
    combined = number_sorted(np.zeros(len(classes), np.int64))
    for known, codes in zip(labels, classes.T, strict=True):
        combined = number_sorted(combined.codes.astype(np.int64) * len(known) + codes)
    limits.check_limit(
        f"Groups in {table.source}",
        len(combined.keys),
        limits.GROUPS,
        "Use fewer attributes, or cut numbers into classes with {}.",
        Option("bins"),
    )
    return Groups(attributes, labels, classes[combined.first_rows]), combined.codes


def check_not_alone(groups: Groups, sizes: Ints) -> None:
    """Refuse attributes so fine that most raters have nobody to be compared with."""
    alone = int((sizes == 1).sum())
    raters = int(sizes.sum())
    if groups.attributes and 2 * alone > raters:
        finest = max(zip(map(len, groups.labels), groups.attributes, strict=True))[1]
        raise InputError(
            f"Grouping by {', '.join(groups.attributes)} leaves {alone:,} of {raters:,} raters "
            f"alone in their group. Leave out {finest!r} or, if it is a number, cut it into",
            "classes, as in {}.",
            Option("bins", {finest: [18, 25, 35]}),
        )
