"""The users' side: accuracy and protected exposure for each group of users, and who paid."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints, ratio, sums_by
from evenrank.audit.lists.activity import ACTIVITY, Activity
from evenrank.audit.lists.exposure import Testing
from evenrank.audit.lists.log import Log
from evenrank.audit.pooling import FEWEST_PEOPLE
from evenrank.audit.segments import Segments
from evenrank.audit.verdicts import verdicts
from evenrank.errors import InputError
from evenrank.evaluation.accuracy import Relevant
from evenrank.options import Option
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.tables.columns import REQUEST, USER, fold, matches, naming
from evenrank.tables.keys.ids import NOBODY
from evenrank.tables.keys.numbering import ByKey
from evenrank.tables.ratings.groups import Groups, form_groups, group_raters
from evenrank.tables.table import Table


class Totals(NamedTuple):
    """One measure's Σ amount and Σ base, for each list or each unit of a log."""

    amounts: Floats
    bases: Floats


def accuracy_by_list(log: Log, relevant: Relevant) -> Floats:
    """Each list's nDCG; NaN for one that the test table does not judge."""
    source = log.read.table.source
    if not log.whole_lists:
        raise InputError(
            "nothing says which rows were shown together, and accuracy needs whole lists.",
            "Name the column of requests with {}, or leave out {}.",
            naming(REQUEST),
            Option("test"),
            source=source,
        )
    relevant.coverage(log.read.shown, source)
    return relevant.accuracy(log.read.shown).ndcg


def unit_totals(
    log: Log, before: Log | None, catalogue: Catalogue, relevant: Relevant | None
) -> dict[str, Totals]:
    """Each measure for each unit, and its change. It is NaN for a user who lacks it."""
    totals = _own_totals(log, catalogue, relevant)
    if before is not None:
        for name, earlier in _own_totals(before, catalogue, relevant).items():
            means = ByKey.of(before.units.keys, ratio(earlier.amounts, earlier.bases), np.nan)
            amounts, bases = totals[name]
            totals[f"{name}_change"] = Totals(amounts - means.get(log.units.keys) * bases, bases)
    return totals


def _own_totals(log: Log, catalogue: Catalogue, relevant: Relevant | None) -> dict[str, Totals]:
    shown = log.read.shown
    by_list = {}
    if relevant is not None:
        by_list["ndcg"] = Totals(accuracy_by_list(log, relevant), np.ones(len(log.units.codes)))
    if len(catalogue.protected):
        protected = log.worth * catalogue.protected_items[log.items]
        by_list["exposure"] = Totals(shown.per_list(protected), shown.per_list(log.worth))
    return {
        name: Totals._make(sums_by(log.units.codes, each, 0) for each in pair)
        for name, pair in by_list.items()
    }


class UsersSide(NamedTuple):
    """The tables of classes and of groups, and what they were made from."""

    classes: pl.DataFrame
    groups: pl.DataFrame
    by: list[str]
    overall: dict[str, float]


def compare_users(
    log: Log,
    totals: dict[str, Totals],
    users: Table | None,
    by: Sequence[str],
    activity: Activity,
    testing: Testing,
) -> UsersSide:
    """Compare the users for whom every measure is defined.

    All columns describe the same people, or their differences could isolate a few.
    """
    kept = log.read.shown.user_keys[log.units.first_rows] != NOBODY
    for amounts, bases in totals.values():
        kept &= np.isfinite(ratio(amounts, bases))
    table = log.read.table
    if kept.sum() < FEWEST_PEOPLE:
        raise InputError(
            f"only {kept.sum()} users have an id and are in every table. Comparing groups of them "
            f"needs {FEWEST_PEOPLE} or more.",
            "Leave out {}.",
            Option("by" if users is None else "users"),
            source=table.source,
        )
    ids = table.frame[USER][log.read.first_rows[log.units.first_rows[kept]]]
    activity = activity._replace(counts=activity.counts[kept])
    groups, of_user = _groups(users, by, ids, activity, table)
    segments = Segments(groups, of_user)
    columns = pl.DataFrame({"users": segments.people})
    overall = {"users": float(len(ids))}
    for name, (amounts, bases) in totals.items():
        found = segments.compare(amounts[kept], bases[kept], testing.seed)
        least = -1 if name.endswith("_change") else 0
        values = {
            name: found.means,
            f"{name}_low": np.clip(found.means - found.margins, least, 1),
            f"{name}_high": np.clip(found.means + found.margins, least, 1),
        }
        if name == "ndcg":
            gaps = segments.gaps_within(activity.strata(), amounts[kept], bases[kept])
            values |= {
                "ndcg_gap": found.differences,
                "ndcg_gap_equally_active": gaps.differences,
                "ndcg_gap_equally_active_low": gaps.differences - gaps.margins,
                "ndcg_gap_equally_active_high": gaps.differences + gaps.margins,
            }
        tests = verdicts(
            found.differences, found.p_values, segments.crossed, testing.for_another, f"{name}_"
        )
        columns = columns.with_columns(**values).hstack(tests)
        overall[name] = found.overall
    classes, crossed = segments.labelled(columns)
    crossed = crossed.drop(pl.selectors.starts_with("ndcg_gap_equally_active"))
    return UsersSide(classes, crossed, list(groups.attributes), overall)


def attributes_in_table(by: Sequence[str], users: Table | None) -> list[str]:
    """Those to look up in the users table. Its own column of activity comes before a count."""
    has_own = users is not None and matches(ACTIVITY, users.other_columns())
    return [name for name in by if has_own or fold(name) != ACTIVITY]


def _groups(
    users: Table | None, by: Sequence[str], ids: pl.Series, activity: Activity, lists: Table
) -> tuple[Groups, Ints]:
    looked_up = attributes_in_table(by, users)
    # Matching drops the other users' rows, which another arm may need.
    own = replace(users) if users is not None and looked_up else None
    groups, of_user, *_ = group_raters(own, looked_up, None, ids, np.ones(len(ids)), lists.source)
    if len(looked_up) == len(by):
        return groups, of_user
    labels, codes = activity.classes()
    classes = np.column_stack([groups.classes[of_user], codes])
    return form_groups(lists, (*groups.attributes, ACTIVITY), (*groups.labels, labels), classes)
