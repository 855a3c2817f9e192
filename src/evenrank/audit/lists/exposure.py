"""Each group's exposure against its baseline, and whether chance could explain the gap.

Chance has two ways in. Other users might have come, which resampling them allows for. And a few
items take most of the exposure, so any group may miss them, which random groups allow for.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints, ratio, sums_by
from evenrank.audit.lists.baselines import Baseline, ShareOf
from evenrank.audit.lists.best_group import BestGroup
from evenrank.audit.lists.item_groups import INTERSECTION, ItemGroups, ItemSets
from evenrank.audit.lists.shares import Sample, by_resample
from evenrank.audit.permutation import Observed, RandomGroups, against_random_groups
from evenrank.audit.verdicts import two_sided, verdicts
from evenrank.evaluation.resampling import Bootstrap, with_interval
from evenrank.tables.features.items import Feature


class Testing(NamedTuple):
    """What the tests of one audit share."""

    bootstrap: Bootstrap
    seed: int
    units: int
    """The number of users, or of what stands in for them; 0 where nothing is to be tested."""
    other_measures: int
    """How many are tested besides the groups' exposure: its change, and those of the users."""
    provider: Feature | None

    def part(self, *, main: bool = False) -> float:
        """A measure's part of the chance of a false verdict. The groups' exposure keeps half."""
        return 0.5 / (1 if main else self.other_measures) if self.other_measures else 1.0


def exposure_table(
    groups: ItemGroups,
    shown: Sample,
    by_item: Floats,
    baseline: Baseline,
    before: Sample | None,
    testing: Testing,
) -> pl.DataFrame:
    """A row for each group. `by_item` is each item's part of the exposure."""
    resampled = partial(by_resample, testing.bootstrap)
    exposure, expected = resampled(shown, groups), baseline.shares(resampled)
    share = resampled(shown._replace(lists=shown.lists.unweighted()), groups)
    ends = partial(_with_ends, tested=testing.units > 0)
    columns = {
        "items": groups.matrix.sum(axis=0).astype(np.int64),
        "items_never_shown": ((by_item == 0) @ groups.matrix).astype(np.int64),
        "baseline": expected[:, 0],
        **ends("share", share),
        **ends("share_ratio", ratio(share, expected)),
        **ends("exposure", exposure),
        **ends("exposure_ratio", ratio(exposure, expected)),
    }
    gaps = np.where(expected[:, :1] > 0, exposure - expected, np.nan)
    # A rare group that chance left out of every list has no spread in the bootstrap, so the error
    # is never taken as less than that of slots filled at random.
    least = _binomial(expected, shown)
    by_lot = RandomGroups(*np.full((3, groups.count), np.nan))
    if isinstance(baseline, ShareOf):
        least += _binomial(exposure, baseline.basis)
    p_values = _across_users(gaps, least, testing.units)
    if isinstance(baseline, ShareOf) and testing.units:
        observed = columns["exposure_ratio"], gaps[:, 0]
        by_lot = _across_items(by_item, baseline, *observed, testing)
        p_values = np.maximum(p_values, by_lot.p_values)
    columns |= {"random_low": by_lot.low, "random_high": by_lot.high}
    if isinstance(baseline, BestGroup):
        # The best of several rivals is partly the luckiest.
        p_values = np.minimum(p_values * [max(len(each), 1) for each in baseline.rivals_of], 1)
        columns |= baseline.columns()
    crossed = (groups.names["kind"] == INTERSECTION).to_numpy()
    tests = verdicts(gaps[:, 0], p_values, crossed, testing.part(main=True))
    if before is not None:
        was = resampled(before, groups)
        columns["exposure_before"] = was[:, 0]
        if isinstance(baseline, BestGroup):
            expected = replace(baseline, selected=before).shares(resampled)
        columns["exposure_ratio_before"] = ratio(was, expected)[:, 0]
        changes = np.where(columns["items"][:, None] > 0, exposure - was, np.nan)
        columns |= ends("change", exposure - was)
        p_values = _across_users(changes, 0.0, testing.units)
        tests += verdicts(changes[:, 0], p_values, crossed, testing.part(), "change_")
    table = groups.names.hstack(pl.DataFrame(columns)).with_columns(tests)
    finite = pl.col("random_low", "random_high").replace(np.inf, None)
    return table.with_columns(finite).fill_nan(None)


def _with_ends(name: str, statistics: Floats, *, tested: bool) -> dict[str, Floats]:
    value, *ends = with_interval(statistics) if tested else (statistics[:, 0],)
    low, high = ends or np.full((2, len(value)), np.nan)
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def _binomial(shares: Floats, sample: Sample) -> Floats:
    return np.asarray(np.maximum(shares[:, 0] * (1 - shares[:, 0]), 0) / sample.observations)


def _across_users(gaps: Floats, least_variance: Floats | float, units: int) -> Floats:
    if not units:
        return np.full(len(gaps), np.nan)
    variances = np.ma.masked_invalid(gaps[:, 1:]).var(axis=1).filled(0) * units / (units - 1)
    return two_sided(gaps[:, 0], np.sqrt(np.maximum(variances, least_variance)), units - 1)


def _across_items(
    exposure: Floats, baseline: ShareOf, ratios: Floats, gaps: Floats, testing: Testing
) -> RandomGroups:
    """The more cautious answer of two: by random items and, where known, by random providers."""
    expected = baseline.basis.lists.item_shares(len(exposure))
    in_play = np.flatnonzero((exposure + expected)[:-1] > 0)
    drawn_as = [np.arange(len(in_play))]
    if testing.provider is not None:
        # An item with several providers goes with one, and an item with none is its own.
        owners = len(testing.provider.labels) + np.arange(len(exposure))
        owners[testing.provider.items] = testing.provider.values
        drawn_as.append(np.unique(owners[in_play], return_inverse=True)[1])
    results = []
    for codes in drawn_as:
        observed = Observed(_sizes(baseline.groups, in_play, codes), ratios + 0 * gaps, gaps)
        if isinstance(baseline, BestGroup):
            rivals = _sizes(baseline.rivals, in_play, codes)[baseline.best()]
            observed = observed._replace(rival_sizes=rivals)
        amounts, bases = (sums_by(codes, each[in_play], 0) for each in (exposure, expected))
        results.append(against_random_groups(amounts, bases, observed, testing.seed))
    p_values, low, high = np.stack(results, axis=1)
    return RandomGroups(p_values.max(axis=0), low.min(axis=0), high.max(axis=0))


def _sizes(sets: ItemSets, items: Ints, codes: Ints) -> Ints:
    """How many distinct codes each set has among the items."""
    from scipy.sparse import csr_array

    shape = int(codes.max()) + 1, sets.matrix.shape[0]
    joined = csr_array((np.ones(len(items)), (codes, items)), shape) @ sets.matrix
    return np.bincount(joined.indices, minlength=sets.count)
