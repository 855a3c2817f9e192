"""Reputation independence: Eq. 2 and 3 of Ramos, Boratto and Marras (2022)."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints, ratio, sums_by
from evenrank.errors import InputError, check_choice, check_count
from evenrank.options import Option
from evenrank.shards import LocalShards, Shards
from evenrank.tables.columns import USER, WEIGHT
from evenrank.tables.frames import keeps_kind
from evenrank.tables.ratings.weights import read_grouped_weights
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import TableLike
from evenrank.tables.usage import checks_keywords

Target = Literal["least", "overall"]
TARGETS = ("least", "overall")
_NO_SPREAD = 1e-12


class Members(NamedTuple):
    """Some raters' weights and groups."""

    weights: Floats
    groups: Ints


class Correction(NamedTuple):
    """c ← μ + (c − μ_l)·σ/σ_l, for a rater in group l."""

    target_mean: float
    group_means: Floats
    stretches: Floats

    def apply(self, weights: Floats, groups: Ints) -> Floats:
        """The corrected weights."""
        deviations = weights - self.group_means[groups]
        return np.asarray(self.target_mean + deviations * self.stretches[groups])


def fit_correction(
    members: Shards[Members], groups: int, min_group: int, target: Target
) -> Correction:
    """Give every group the same mean and standard deviation."""
    sizes, totals = members.total(partial(_sizes_and_totals, groups))
    means = ratio(totals, sizes, 0.0)
    # A second pass, since Σc² − n·mean² would lose the smallest spreads to rounding.
    squares = members.total(partial(_squared_deviations, means))
    spreads = np.sqrt(ratio(squares, np.maximum(sizes - 1, 0), 0.0))
    varies = spreads >= _NO_SPREAD
    if target == "overall":
        mean = totals.sum() / sizes.sum()
        spread = np.sqrt((squares + sizes * (means - mean) ** 2).sum() / max(sizes.sum() - 1, 1))
    else:
        counts = sizes >= min_group
        if not counts.any():
            raise InputError(
                f"No group has {min_group} raters; the largest has {sizes.max():.0f}.",
                "Lower {}, or use fewer attributes.",
                Option("min_group"),
            )
        mean = means[counts].min()
        spread = min(spreads[counts & varies], default=0.0)
    return Correction(float(mean), means, ratio(float(spread), spreads * varies, 0.0))


def _sizes_and_totals(groups: int, members: Members) -> tuple[Ints, Floats]:
    sizes = np.bincount(members.groups, minlength=groups)
    return sizes, sums_by(members.groups, members.weights, groups)


def _squared_deviations(means: Floats, members: Members) -> Floats:
    return sums_by(members.groups, (members.weights - means[members.groups]) ** 2, len(means))


@keeps_kind
@checks_keywords
def make_independent(
    weights: TableLike,
    users: TableLike,
    *,
    by: str | Sequence[str],
    min_group: int = 2,
    target: Target = "least",
    jointly: bool = True,
    **options: Unpack[ReadOptions],
) -> Any:
    """Make anyone's rater weights independent of the raters' attributes.

    Args:
        weights: `user_id`, and a positive `weight` or `reputation`.
        users: `user_id` and the attributes.
        by: The attributes.
        min_group: Smaller groups are corrected too, but do not set the targets.
        target: Give every group the `"least"` mean and deviation of any, or the `"overall"` ones.
        jointly: Correct every intersection at once (Eq. 3). False corrects one attribute after
            another, which Proposition 1 shows to leave a disparity.
        **options: The reading options, such as `columns`.

    Returns:
        `user_id` and the corrected `weight`, in the order given.

    Raises:
        InputError: If a table cannot be read, no group has `min_group` raters, or the weights vary
            so widely that one would become 0 or less.

    Examples:
        >>> import polars as pl
        >>> import evenrank as er
        >>> weights = pl.DataFrame({"user_id": [1, 2, 3, 4], "weight": [0.5, 0.7, 0.7, 0.9]})
        >>> users = pl.DataFrame({"user_id": [1, 2, 3, 4], "age": ["young"] * 2 + ["old"] * 2})
        >>> er.make_independent(weights, users, by="age")["weight"].round(2).to_list()
        [0.5, 0.7, 0.5, 0.7]
    """
    check_count("min_group", min_group)
    check_choice("target", target, TARGETS)
    table, corrected, membership = read_grouped_weights(weights, users, by, Reading(**options))
    of_user = membership.of_user
    for codes in [of_user] if jointly else membership.groups.classes[of_user].T:
        members: Shards[Members] = LocalShards([Members(corrected, codes)])
        correction = fit_correction(members, int(codes.max()) + 1, min_group, target)
        corrected = correction.apply(corrected, codes)
    if corrected.min() <= 0:
        raise InputError(
            f"The correction would give a weight of {corrected.min():.3g}: these weights vary too "
            "widely for it. Bring them closer together first, for example by adding a constant."
        )
    return table.kind.give_back(pl.DataFrame({USER: table.frame[USER], WEIGHT: corrected}))
