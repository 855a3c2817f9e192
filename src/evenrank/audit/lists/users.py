"""The users' side: accuracy and protected exposure for each group of users, and who paid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats, ratio, sums_by
from evenrank.audit.lists.exposure import Testing
from evenrank.audit.lists.log import Log
from evenrank.audit.pooling import FEWEST_PEOPLE
from evenrank.audit.segments import Segments, without_head_counts
from evenrank.audit.verdicts import verdicts
from evenrank.errors import InputError
from evenrank.evaluation.accuracy import Relevant
from evenrank.options import Option
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.tables.columns import REQUEST, USER, naming
from evenrank.tables.keys.ids import NOBODY
from evenrank.tables.keys.numbering import ByKey
from evenrank.tables.ratings.groups import read_membership
from evenrank.tables.reading import Reading
from evenrank.tables.table import Notes, TableLike


class UserTotals(NamedTuple):
    """For each unit of a log, each measure's Σ amount and Σ base."""

    log: Log
    sums: dict[str, Floats]

    @classmethod
    def of(cls, log: Log, catalogue: Catalogue, relevant: Relevant | None) -> "UserTotals":
        """The `ndcg` of a user without test items is NaN."""
        shown, source = log.read.shown, log.read.table.source
        protected = shown.worth * catalogue.protected_items[log.items]
        by_list = {"exposure": (shown.per_list(protected), shown.per_list(shown.worth))}
        if relevant is not None:
            if not log.whole_lists:
                raise InputError(
                    "nothing says which rows were shown together, and accuracy needs whole lists.",
                    "Name the column of requests with {}, or leave out {}.",
                    naming(REQUEST),
                    Option("test"),
                    source=source,
                )
            relevant.coverage(shown, source)
            ndcg = relevant.accuracy(shown).ndcg
            by_list = {"ndcg": (ndcg, np.ones(len(ndcg))), **by_list}
        sums = {
            name: np.stack([sums_by(log.units.codes, each, 0) for each in pair])
            for name, pair in by_list.items()
        }
        return cls(log, sums)


class UsersSide(NamedTuple):
    """The tables of classes and of groups, and what they were made from."""

    classes: pl.DataFrame
    groups: pl.DataFrame
    by: list[str]
    overall: dict[str, float]
    notes: Notes


def compare_users(
    now: UserTotals,
    before: UserTotals | None,
    users: TableLike,
    by: str | Sequence[str] | None,
    reading: Reading,
    testing: Testing,
) -> UsersSide:
    """Compare the users for whom every measure is defined.

    All columns describe the same people, or their differences could isolate a few.
    """
    log, sums = now.log, dict(now.sums)
    if before is not None:
        for name, (amounts, bases) in now.sums.items():
            earlier = ByKey.of(before.log.units.keys, ratio(*before.sums[name]), np.nan)
            sums[f"{name}_change"] = np.stack(
                [amounts - earlier.get(log.units.keys) * bases, bases]
            )
    kept = log.read.shown.user_keys[log.units.first_rows] != NOBODY
    for pair in sums.values():
        kept &= np.isfinite(ratio(*pair))
    table = log.read.table
    if kept.sum() < FEWEST_PEOPLE:
        raise InputError(
            f"only {kept.sum()} users have an id and are in every table. Comparing groups of them "
            f"needs {FEWEST_PEOPLE} or more.",
            "Leave out {}.",
            Option("users"),
            source=table.source,
        )
    ids = table.frame[USER][log.read.first_rows[log.units.first_rows[kept]]]
    groups, of_user, notes, _ = read_membership(
        users, by, ids, np.ones(len(ids), np.int64), table.source, reading
    )
    segments = Segments(groups, of_user)
    columns, overall = pl.DataFrame({"users": segments.people}), {"users": float(len(ids))}
    for name, (amounts, bases) in sums.items():
        found = segments.compare(amounts[kept], bases[kept], testing.seed)
        least = -1 if name.endswith("_change") else 0
        low, high = (np.clip(found.means + side * found.margins, least, 1) for side in (-1, 1))
        tests = verdicts(
            found.differences, found.p_values, segments.crossed, testing.part(), f"{name}_"
        )
        values = {name: found.means, f"{name}_low": low, f"{name}_high": high}
        columns, overall[name] = columns.with_columns(**values).hstack(tests), found.overall
    return UsersSide(
        *segments.labelled(columns), list(groups.attributes), overall, without_head_counts(notes)
    )
