"""The classes and groups of people that a report may show, and how each differs from the rest."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints, offsets_of, ratio, sums_by
from evenrank.audit.permutation import Observed, against_random_groups
from evenrank.audit.pooling import FEWEST_PEOPLE, pool
from evenrank.audit.verdicts import margins, two_sided
from evenrank.reputation.spread import CONFIDENCE
from evenrank.tables.ratings.groups import Groups
from evenrank.tables.table import Notes

POOL = "(small groups, pooled)"
_ROUNDING = 1e-9


class Comparison(NamedTuple):
    """Each segment's Σ amount / Σ base, with the person as the unit of sampling."""

    means: Floats
    overall: float
    margins: Floats
    """Half of each mean's 95% interval."""
    gap_margins: Floats
    """The same for its distance from the overall mean."""
    differences: Floats
    """From everyone else; NaN where there is nobody else, or no two people differ."""
    p_values: Floats


class Gaps(NamedTuple):
    """Each segment's mean less everyone else's, and half of its 95% interval."""

    differences: Floats
    margins: Floats


class Segments:
    """Every class of every attribute, then the groups that may be shown, then their pool."""

    def __init__(self, groups: Groups, group_of_user: Ints) -> None:
        pooled = pool(groups, group_of_user)
        self._groups = pooled.groups
        self._of_user = pooled.of_user
        self._hidden = pooled.hidden
        self._classes = sum(map(len, pooled.groups.labels))
        # With one attribute the groups are its classes, and testing them twice would cost power.
        self._shown = np.flatnonzero(~pooled.hidden & (len(groups.attributes) > 1))
        self._members = self._membership()
        self.people = self.sums(np.ones(len(group_of_user))).astype(np.int64)
        self.crossed: Flags = np.arange(len(self.people)) >= self._classes
        self.groups_shown = int((~pooled.hidden).sum())

    def _membership(self) -> Any:
        """A sparse 0/1 matrix of the segments by the groups."""
        from scipy.sparse import csr_array

        groups = self._groups
        first_classes = offsets_of(np.array([len(labels) for labels in groups.labels]))[:-1]
        hidden = np.flatnonzero(self._hidden)
        pool_row = self._classes + len(self._shown)
        rows = np.concatenate([
            (groups.classes + first_classes).T.ravel(),
            np.arange(self._classes, pool_row),
            np.full(len(hidden), pool_row),
        ])  # fmt: skip
        in_classes = np.tile(np.arange(groups.size), len(groups.attributes))
        columns = np.concatenate([in_classes, self._shown, hidden])
        return csr_array((np.ones(len(rows)), (rows, columns)))

    def sums(self, by_person: Floats | Ints) -> Floats:
        """Add up over each segment's people."""
        return np.asarray(self._members @ sums_by(self._of_user, by_person, self._groups.size))

    def sums_and_rest(self, by_person: Floats | Ints) -> Floats:
        """As [inside or outside, segment]."""
        inside = self.sums(by_person)
        return np.stack([inside, by_person.sum() - inside])

    def compare(self, amounts: Floats, bases: Floats, seed: int) -> Comparison:
        """Test each segment against everyone else.

        The p-value is the larger of two. A t-test allows for a segment that varies more than the
        rest, and a permutation test for skew, which misleads the t-test in small segments.
        """
        overall = float(amounts.sum() / bases.sum())
        excess = amounts - overall * bases
        people, base, total, squares, products, base_squares = map(
            self.sums_and_rest,
            (np.ones(len(bases)), bases, excess, excess**2, excess * bases, bases**2.0),
        )
        gaps = ratio(total, np.where(people > 0, base, 0))
        own = (squares - 2 * gaps * products + gaps**2 * base_squares) * ratio(people, people - 1)
        # A few people who happen to be alike say little of how much their segment varies.
        usual = base_squares * squares.sum(axis=0) / base_squares.sum(axis=0)
        variances = ratio(np.maximum(own, usual), base**2)
        degrees = np.maximum(ratio(base**2, base_squares) - 1, 1)
        joint_degrees = ratio(variances.sum(axis=0) ** 2, (variances**2 / degrees).sum(axis=0), 1)
        errors = np.sqrt(variances.sum(axis=0))
        varies = (np.abs(excess) > _ROUNDING * np.abs(amounts)).any()
        differences = gaps[0] - gaps[1] if varies else np.full(len(errors), np.nan)
        means = overall + gaps[0]
        observed = Observed(self.people, means + 0 * differences, differences)
        by_lot = against_random_groups(amounts, bases, observed, seed).p_values
        return Comparison(
            means=means,
            overall=overall,
            margins=margins(np.sqrt(variances[0]), degrees[0], 1 - CONFIDENCE),
            gap_margins=margins(errors, joint_degrees, 1 - CONFIDENCE) * base[1] / bases.sum(),
            differences=differences,
            p_values=np.maximum(two_sided(differences, errors, joint_degrees), by_lot),
        )

    def gaps_within(self, strata: Ints, amounts: Floats, bases: Floats) -> Gaps:
        """Each class against the other people of the same strata, such as levels of activity.

        It is the class's coefficient in a regression of amount / base, weighted by base, with a
        term for each stratum. NaN for groups, and for a class whose strata hold few others.
        """
        stratum_bases = sums_by(strata, bases, 0)
        excess = amounts - ratio(sums_by(strata, amounts, 0), stratum_bases, 0)[strata] * bases
        overlap = np.zeros(len(self.people))
        variances = np.zeros(len(self.people))
        comparable = np.zeros(len(self.people))
        for stratum in np.flatnonzero(stratum_bases):
            within = strata == stratum
            inside = self.sums(bases * within) / stratum_bases[stratum]
            squares, other_squares = self.sums_and_rest(excess**2 * within)
            overlap += stratum_bases[stratum] * inside * (1 - inside)
            variances += (1 - inside) ** 2 * squares + inside**2 * other_squares
            comparable += self.sums_and_rest(within * 1.0).min(axis=0)
        overlap[self.crossed | (comparable < FEWEST_PEOPLE)] = 0
        errors = ratio(np.sqrt(np.maximum(variances, 0)), overlap)
        return Gaps(ratio(self.sums(excess), overlap), margins(errors, comparable, 1 - CONFIDENCE))

    def labelled(self, table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Split a table with a row for each segment into one of classes and one of groups."""
        groups = self._groups
        table = table.fill_nan(None)
        classes = [
            (attribute, label)
            for attribute, labels in zip(groups.attributes, groups.labels, strict=True)
            for label in labels
        ]
        class_names = pl.DataFrame(classes, ["attribute", "class"], orient="row")
        labels = pl.DataFrame(groups.label_columns())[self._shown]
        titles = [
            ", ".join(f"{name}: {cell}" for name, cell in row.items()) for row in labels.to_dicts()
        ]
        taken = ("arm", "group", *table.columns)
        labels = labels.rename(lambda name: f"{name}_" if name in taken else name)
        labels = labels.insert_column(0, pl.Series("group", titles, pl.String))
        if self._hidden.any():
            labels = pl.concat([labels, pl.DataFrame({"group": [POOL]})], how="diagonal")
        return class_names.hstack(table[: len(classes)]), labels.hstack(table[len(classes) :])


def named_classes(classes: pl.DataFrame) -> pl.DataFrame:
    """The classes, with a `group` column that names them as the groups' does."""
    return classes.with_columns(group=pl.format("{}: {}", "attribute", "class"))


def without_head_counts(notes: Notes) -> Notes:
    """A users table's counts would give away the size of a class that may be pooled."""
    return {name: value for name, value in notes.items() if not isinstance(value, int)}
