"""Disparate reputation: the gaps in mean weight between classes, with their tests."""

import warnings
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints
from evenrank.errors import InputError, suggestion
from evenrank.tables.columns import WEIGHT, matches
from evenrank.tables.frames import FrameKind
from evenrank.tables.limits import check_limit
from evenrank.tables.ratings.groups import Groups
from evenrank.tables.ratings.weights import read_grouped_weights
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import TableLike
from evenrank.tables.usage import checks_keywords

_MOST_CLASSES = 100
_TESTS = ("welch", "mann_whitney")
_SCHEMA = {
    **dict.fromkeys(("attribute", "class_a", "class_b"), pl.String),
    **dict.fromkeys(("raters_a", "raters_b"), pl.Int64),
    **dict.fromkeys(("difference", "effect_size", "welch_p", "mann_whitney_p"), pl.Float64),
}


class Disparity(NamedTuple):
    """Every pair of classes of every attribute, as `disparity` compares them.

    Attributes:
        table: A Polars table. It has the mean of `class_a` less that of `class_b` as `difference`
            and as Cohen's d (`effect_size`), and the p-values of Welch's and the Mann-Whitney
            test, each raw and corrected by Holm's method over all the pairs. A test that is
            undefined is null.
        kind: The kind of table that the weights were, which `pairs` and `matrix` give back.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> weights = pl.DataFrame({"user_id": [1, 2, 3, 4], "weight": [0.5, 1.0, 0.25, 0.75]})
        >>> users = pl.DataFrame({"user_id": [1, 2, 3, 4], "age": ["old", "old", "young", "young"]})
        >>> round(er.disparity(weights, users, by="age").pairs["effect_size"].item(), 2)
        0.71
    """

    table: pl.DataFrame
    kind: FrameKind

    @property
    def pairs(self) -> Any:
        """The table, of the kind that the weights were."""
        return self.kind.give_back(self.table)

    def matrix(self, attribute: str) -> Any:
        """The disparate reputation matrix of one attribute.

        Args:
            attribute: One of the attributes that were compared.

        Returns:
            A row and a column for each class. A cell is its row's mean less its column's.

        Raises:
            InputError: The attribute was not compared, or has only one class.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> weights = pl.DataFrame({"user_id": [1, 2, 3, 4], "weight": [0.5, 1.0, 0.25, 0.75]})
            >>> users = pl.DataFrame({"user_id": [1, 2, 3, 4], "age": ["a", "a", "b", "b"]})
            >>> er.disparity(weights, users, by="age").matrix("age").to_dicts()
            [{'class': 'a', 'a': 0.0, 'b': 0.25}, {'class': 'b', 'a': -0.25, 'b': 0.0}]
        """
        known = self.table["attribute"].unique().to_list()
        if not (found := matches(attribute, known)):
            raise InputError(f"No attribute {attribute!r}. {suggestion(attribute, known)}")
        its = self.table.filter(attribute=found[0])
        first = its.filter(class_a=its["class_a"][0])
        labels = [first["class_a"][0], *first["class_b"]]
        below_first = [0, *first["difference"]]
        gaps = np.subtract.outer(below_first, below_first)
        corner = "class" + "_" * ("class" in labels)
        return self.kind.give_back(
            pl.DataFrame({corner: labels, **dict(zip(labels, gaps, strict=True))})
        )

    def __repr__(self) -> str:
        return repr(self.table)


@checks_keywords
def disparity(
    weights: TableLike,
    users: TableLike,
    *,
    by: str | Sequence[str],
    column: str | None = None,
    **options: Unpack[ReadOptions],
) -> Disparity:
    """Compare the weights of every two classes of each attribute.

    Args:
        weights: `user_id` and a `weight` or `reputation`, such as a board's `raters`.
        users: `user_id` and the attributes.
        by: The attributes.
        column: Another column of `weights` to compare, such as `"raw_reputation"`.
        **options: The reading options, such as `columns`.

    Returns:
        The gap between each two classes, with its effect size and tests.

    Raises:
        InputError: A column is missing, most raters are not in `users`, or an attribute has over
            100 classes.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> weights = pl.DataFrame({"user_id": [1, 2, 3, 4], "weight": [0.5, 1.0, 0.25, 0.75]})
        >>> users = pl.DataFrame({"user_id": [1, 2, 3, 4], "age": ["old", "old", "young", "young"]})
        >>> gaps = er.disparity(weights, users, by="age")
        >>> gaps.pairs.select("class_a", "class_b", "difference").rows()
        [('old', 'young', 0.25)]
    """
    if column is not None:
        options["columns"] = {**options.get("columns", {}), WEIGHT: column}
    table, values, membership = read_grouped_weights(weights, users, by, Reading(**options))
    return Disparity(compare_classes(values, membership.groups, membership.of_user), table.kind)


def compare_classes(weights: Floats, groups: Groups, group_of_user: Ints) -> pl.DataFrame:
    """The table of `Disparity`."""
    rows = []
    for attribute, labels, codes in zip(
        groups.attributes, groups.labels, groups.classes[group_of_user].T, strict=True
    ):
        present = np.unique(codes)
        check_limit(f"Classes of {attribute}", len(present), _MOST_CLASSES, "Merge some, or bin.")
        samples = [(labels[code], weights[codes == code]) for code in present]
        rows += [
            (attribute, name, other_name, *compare_samples(sample, other))
            for (name, sample), (other_name, other) in combinations(samples, 2)
        ]
    table = pl.DataFrame(rows, _SCHEMA, orient="row")
    corrected = {f"{test}_p_holm": holm(table[f"{test}_p"].to_numpy()) for test in _TESTS}
    return table.with_columns(**corrected).fill_nan(None)


def compare_samples(first: Floats, second: Floats) -> tuple[int, int, float, float, float, float]:
    """Sizes, the difference of means, Cohen's d, and Welch's and the Mann-Whitney p-value."""
    from scipy import stats

    sizes = len(first), len(second)
    difference = float(first.mean() - second.mean())
    squares = len(first) * first.var() + len(second) * second.var()
    # Two flat samples that differ are the clearest gap of all; their joint spread then scales it.
    squares = squares if squares > 1e-24 else sum(sizes) * np.append(first, second).var()
    if min(sizes) < 2 or not squares > 1e-24:
        return *sizes, difference, np.nan, np.nan, np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # One sample may have no spread.
        welch = stats.ttest_ind(first, second, equal_var=False).pvalue
    ranked = stats.mannwhitneyu(first, second, method="asymptotic").pvalue
    effect = difference / np.sqrt(squares / (sum(sizes) - 2))
    return *sizes, difference, float(effect), float(welch), float(ranked)


def holm(p_values: Floats) -> Floats:
    """Holm's step-down correction, which bounds the chance of any false alarm; NaN stays NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    corrected = np.full(len(p_values), np.nan)
    steps = p_values[order] * np.arange(len(order), 0, -1)
    corrected[order] = np.minimum(np.maximum.accumulate(steps), 1)
    return corrected
