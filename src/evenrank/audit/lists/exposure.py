"""Each group's exposure against its baseline, and whether chance could explain the gap.

Chance has two ways in. Other users might have come, which resampling them allows for. And a few
items take most of the exposure, so any group may miss them, which random groups allow for.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints, ratio, sums_by
from evenrank.audit.lists.baselines import Baseline, ShareOf
from evenrank.audit.lists.best_group import BestGroup
from evenrank.audit.lists.item_groups import ItemGroups, ItemSets
from evenrank.audit.lists.owners import Owners
from evenrank.audit.lists.shares import Shown, by_resample
from evenrank.audit.permutation import Observed, RandomGroups, against_random_groups
from evenrank.audit.verdicts import TOO_SMALL, UNCLEAR, clear_levels, margins, two_sided, verdicts
from evenrank.evaluation.resampling import Bootstrap, with_interval

_GROSS_SHORTFALL = 0.1
"""A group is too small to test if even this ratio would not be clear."""
_ROUNDING = 1e-6


class Testing(NamedTuple):
    """What the tests of one set of lists share."""

    bootstrap: Bootstrap
    seed: int
    units: int
    """The number of users, or of what stands in for them; 0 where nothing is to be tested."""
    allowance: float
    """These lists' part of the audit's chance of a false verdict."""
    other_measures: int
    """How many are tested besides the groups' exposure, such as its change."""

    @property
    def for_groups(self) -> float:
        """The part of the allowance for the groups' exposure, which keeps half."""
        return self.allowance / 2 if self.other_measures else self.allowance

    @property
    def for_another(self) -> float:
        """The part for each other measure."""
        return self.allowance / 2 / self.other_measures

    @property
    def degrees(self) -> float:
        """The degrees of freedom."""
        return degrees_of(self.units)

    def errors(self, statistics: Floats, least_variance: Floats | float = 0.0) -> Floats:
        """The standard error of each row of resampled statistics."""
        return resampled_errors(statistics, self.units, least_variance)


def resampled_errors(statistics: Floats, units: int, least_variance: Floats | float) -> Floats:
    """The standard error of each row: a statistic, then its resamples. NaN with no units."""
    variances = np.ma.masked_invalid(statistics[:, 1:]).var(axis=1).filled(0)
    unbiased = variances * units / degrees_of(units)
    return np.asarray(np.sqrt(np.maximum(unbiased, least_variance)))


def degrees_of(units: int) -> float:
    """The degrees of freedom; NaN, which every p-value then is, where nothing is tested."""
    return units - 1 if units else np.nan


def exposure_table(
    groups: ItemGroups,
    shown: Shown,
    by_item: Floats,
    in_stock: Flags,
    baseline: Baseline,
    owners: Sequence[Owners],
    testing: Testing,
) -> pl.DataFrame:
    """A row for each group. `by_item` is each item's part of the measure that is judged."""
    resampled = partial(by_resample, testing.bootstrap)
    expected = baseline.shares(resampled)
    parts = {name: resampled(sample, groups) for name, sample in shown.samples.items()}
    columns: dict[str, Any] = {
        "items": (in_stock @ groups.matrix).astype(np.int64),
        "items_never_shown": ((in_stock & (by_item == 0)) @ groups.matrix).astype(np.int64),
        "baseline": expected[:, 0],
    }
    for name, part in parts.items():
        columns |= _with_ends(name, part, testing)
        columns |= _with_ends(f"{name}_ratio", ratio(part, expected), testing)

    judged = parts[shown.column]
    resampled_gaps = np.where(expected[:, :1] > 0, judged - expected, np.nan)
    gaps = resampled_gaps[:, 0]
    # A rare group that chance left out of every list has no spread in the bootstrap, so the error
    # is never taken as less than that of slots filled at random.
    least_variance = binomial_variance(expected[:, 0], shown.judged.observations)
    if isinstance(baseline, ShareOf):
        least_variance += binomial_variance(judged[:, 0], baseline.basis.observations)
    errors = testing.errors(resampled_gaps, least_variance)
    p_values = two_sided(gaps, errors, testing.degrees)

    rivals = np.ones(groups.count)
    if isinstance(baseline, BestGroup):  # The best of several rivals is partly the luckiest.
        rivals = np.array([max(len(each), 1) for each in baseline.rivals_of])
        columns |= baseline.columns()
    levels = clear_levels(~np.isnan(gaps), groups.crossed, testing.for_groups) / rivals
    reach = ratio(margins(errors, testing.degrees, levels), expected[:, 0])
    by_lot = _ByLot.untested(groups.count)
    if isinstance(baseline, ShareOf) and testing.units:
        ratios = np.where(np.isnan(gaps), np.nan, columns[f"{shown.column}_ratio"])
        by_lot = _by_lot(by_item, baseline, ratios, gaps, owners, testing.seed, levels)
        p_values = np.maximum(p_values, by_lot.result.p_values)
    clear_below = np.fmin(1 - reach, by_lot.result.clear_below)
    columns |= {
        "random_low": by_lot.result.low,
        "random_high": by_lot.result.high,
        "drawn_by": by_lot.drawn_by,
        "drawn_count": by_lot.drawn_count,
        "clear_below": np.where(clear_below > _ROUNDING, clear_below, np.nan),
        "clear_above": np.fmax(1 + reach, by_lot.result.clear_above),
    }
    tests = verdicts(gaps, np.minimum(p_values * rivals, 1), groups.crossed, testing.for_groups)
    table = groups.names.hstack(pl.DataFrame(columns)).hstack(tests).fill_nan(None)
    powerless = (pl.col("clear_below").fill_null(0) < _GROSS_SHORTFALL) | (
        pl.col("drawn_count") == 1
    )
    too_small = powerless & (pl.col("verdict") == UNCLEAR)
    return table.with_columns(
        pl.col("random_low", "random_high", "clear_above").replace(np.inf, None),
        verdict=pl.when(too_small).then(pl.lit(TOO_SMALL)).otherwise("verdict"),
    )


def change_columns(
    groups: ItemGroups, shown: Shown, before: Shown, baseline: Baseline, testing: Testing
) -> pl.DataFrame:
    """Each group's part of earlier lists, and the change since, paired by user."""
    resampled = partial(by_resample, testing.bootstrap)
    earlier = resampled(before.judged, groups)
    changes = resampled(shown.judged, groups) - earlier
    if isinstance(baseline, BestGroup):
        baseline = replace(baseline, selected=before.judged)
    columns = {
        f"{shown.column}_before": earlier[:, 0],
        f"{shown.column}_ratio_before": ratio(earlier, baseline.shares(resampled))[:, 0],
        **_with_ends("change", changes, testing),
    }
    observed = np.where(groups.matrix.sum(axis=0) > 0, changes[:, 0], np.nan)
    p_values = two_sided(observed, testing.errors(changes), testing.degrees)
    tests = verdicts(observed, p_values, groups.crossed, testing.for_another, "change_")
    return pl.DataFrame(columns).hstack(tests).fill_nan(None)


def binomial_variance(shares: Floats, observations: Floats | float) -> Floats:
    """The variance of shares of so many slots, if each were filled at random."""
    return np.asarray(np.maximum(shares * (1 - shares), 0) / observations)


def _with_ends(name: str, statistics: Floats, testing: Testing) -> dict[str, Floats]:
    value, low, high = with_interval(statistics)
    if not testing.units:
        low = high = np.full(len(value), np.nan)
    return {name: value, f"{name}_low": low, f"{name}_high": high}


class _ByLot(NamedTuple):
    """The most cautious answers among the ways in which each group was drawn."""

    result: RandomGroups
    drawn_by: pl.Series
    """The column in which the group has the fewest owners; null where only items were drawn."""
    drawn_count: pl.Series
    """The number of those owners."""

    @classmethod
    def untested(cls, count: int) -> "_ByLot":
        nothing = pl.Series([None] * count)
        return cls(RandomGroups.untested(count), nothing.cast(pl.String), nothing.cast(pl.Int64))


def _by_lot(
    by_item: Floats,
    baseline: ShareOf,
    ratios: Floats,
    gaps: Floats,
    owners: Sequence[Owners],
    seed: int,
    levels: Floats,
) -> _ByLot:
    """Compare each group with random groups of as many items, and of as many of its owners."""
    expected = baseline.basis.lists.item_shares(len(by_item))
    in_play = np.flatnonzero((by_item + expected)[:-1] > 0)

    def draw(codes: Ints, tested_ratios: Floats) -> tuple[RandomGroups, Ints]:
        observed = Observed(_sizes(baseline.groups, in_play, codes), tested_ratios, gaps)
        if isinstance(baseline, BestGroup):
            rival_sizes = _sizes(baseline.rivals, in_play, codes)[baseline.best()]
            observed = observed._replace(rival_sizes=rival_sizes)
        amounts = sums_by(codes, by_item[in_play], 0)
        bases = sums_by(codes, expected[in_play], 0)
        return against_random_groups(amounts, bases, observed, seed, levels), observed.sizes

    result, _ = draw(np.arange(len(in_play)), ratios)
    fewest = np.full(len(ratios), np.inf)
    drawn_by = np.full(len(ratios), None)
    for each in owners:
        _, codes = np.unique(each.of_items(len(by_item))[in_play], return_inverse=True)
        other, sizes = draw(codes, np.where(each.groups, ratios, np.nan))
        result = RandomGroups(
            p_values=np.fmax(result.p_values, other.p_values),
            low=np.fmin(result.low, other.low),
            high=np.fmax(result.high, other.high),
            clear_below=np.fmin(result.clear_below, other.clear_below),
            clear_above=np.fmax(result.clear_above, other.clear_above),
        )
        fewer = each.groups & (sizes < fewest)
        fewest[fewer] = sizes[fewer]
        drawn_by[fewer] = each.feature.name
    counts = pl.Series(fewest).cast(pl.Int64, strict=False)
    return _ByLot(result, pl.Series(drawn_by.tolist(), dtype=pl.String), counts)


def _sizes(sets: ItemSets, items: Ints, codes: Ints) -> Ints:
    """How many distinct codes each set has among the items."""
    from scipy.sparse import csr_array

    shape = int(codes.max()) + 1, sets.matrix.shape[0]
    joined = csr_array((np.ones(len(items)), (codes, items)), shape) @ sets.matrix
    return np.bincount(joined.indices, minlength=sets.count)
