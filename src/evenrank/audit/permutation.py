"""A permutation test: what do groups of the same size get when they are drawn by lot?

A few items take most of the exposure, and a few raters give most of the ratings, so no bell curve
describes a random group. Drawing its members one by one would cost the group's size for each of
thousands of draws. Instead the population is shuffled into a ring, and a draw cuts the ring into
runs at a random place and deals the runs in a random order. The first n members dealt are a
uniformly random group, for every n at once, and running totals give its sums.
"""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.reputation.spread import CONFIDENCE

_RUNS = 128
_DRAWS_AT_ONCE = 250
_SHUFFLES = 8
_DRAWS_PER_GROUP = 1_000
_LEAST_DRAWS = 20_000
_MOST_DRAWS = 200_000
_ENOUGH_AS_EXTREME = 100
_TIE = 1e-7


class RandomGroups(NamedTuple):
    """Each group beside the random groups of its size. NaN is for one that was not tested."""

    p_values: Floats
    """Two-sided."""
    low: Floats
    high: Floats
    """With `low`, the range of 95% of the random groups' ratios."""
    clear_below: Floats
    clear_above: Floats
    """With `clear_below`, about how far out a ratio must be for a p-value under its level."""

    @classmethod
    def untested(cls, count: int) -> "RandomGroups":
        """The result for so many groups, before any is tested."""
        return cls._make(np.full((len(cls._fields), count), np.nan))


class Observed(NamedTuple):
    """The real groups."""

    sizes: Ints
    ratios: Floats
    """Σ amount / Σ base over each group; NaN for one that is not to be tested."""
    sides: Floats
    """Negative where the question is whether the ratio is low, and otherwise whether it is high."""
    rival_sizes: Ints | None = None
    """Where each ratio is divided by that of another group, the other's size."""


def against_random_groups(
    amounts: Floats,
    bases: Floats,
    observed: Observed,
    seed: int,
    levels: Floats | float = 1 - CONFIDENCE,
) -> RandomGroups:
    """Compare each group's ratio with those of random groups from the same population.

    `levels` are the p-values that count as clear.
    """
    count = len(observed.sizes)
    tested = np.flatnonzero(~np.isnan(observed.ratios))
    result = RandomGroups.untested(count)
    if not len(tested):
        return result
    random = np.random.default_rng(seed)
    # As one complex number, a member's amount and base are fetched and added together.
    population = amounts + 1j * bases
    draws = np.clip(_DRAWS_PER_GROUP * len(tested), _LEAST_DRAWS, _MOST_DRAWS)
    batches = draws // _DRAWS_AT_ONCE
    signs = np.where(observed.sides < 0, -1, 1)
    ties = _TIE * np.abs(observed.ratios)
    # The real group is one of the draws.
    extreme = np.ones(count)
    defined = np.ones(count)
    active = tested
    first_draws = []
    for batch in range(batches):
        if batch < _SHUFFLES or batch % (batches // _SHUFFLES) == 0:
            ring = _running_totals(population, random)
        drawn = _draw_ratios(ring, observed, active, random)
        beyond = signs[active] * (drawn - observed.ratios[active])
        extreme[active] += (beyond >= -ties[active]).sum(axis=0)
        defined[active] += (~np.isnan(drawn)).sum(axis=0)
        if batch < _SHUFFLES:
            first_draws.append(drawn.astype(np.float32))
        # A group that is plainly ordinary needs no more draws (Besag and Clifford, 1991).
        elif not len(active := active[extreme[active] < _ENOUGH_AS_EXTREME]):
            break
    result.p_values[tested] = np.minimum(2 * extreme / defined, 1)[tested]

    ordered = np.sort(np.vstack(first_draws), axis=0)
    tails = np.broadcast_to(levels, count)[tested] / 2
    result.low[tested] = _quantiles(ordered, (1 - CONFIDENCE) / 2)
    result.high[tested] = _quantiles(ordered, (1 + CONFIDENCE) / 2)
    result.clear_below[tested] = _quantiles(ordered, tails)
    result.clear_above[tested] = _quantiles(ordered, 1 - tails)
    too_few_draws = tested[tails * draws <= 1]
    result.clear_below[too_few_draws] = 0
    result.clear_above[too_few_draws] = np.inf
    return result


def _quantiles(ordered: Floats, parts: Floats | float) -> Floats:
    """A quantile of each sorted column, less the NaNs at its end."""
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    return np.asarray(ordered[np.rint(parts * last).astype(int), np.arange(len(last))])


def _running_totals(population: Floats, random: np.random.Generator) -> Floats:
    """Twice round the shuffled ring, from 0."""
    totals = np.append(0, random.permutation(population).cumsum())
    return np.append(totals, totals[1:] + totals[-1])


def _draw_ratios(
    ring: Floats, observed: Observed, groups: Ints, random: np.random.Generator
) -> Floats:
    """As [draw, group]. A rival is the members dealt last."""
    size = len(ring) // 2
    length = -(-size // _RUNS)
    runs = size // length
    order = np.tile(np.arange(runs + 1), (_DRAWS_AT_ONCE, 1))
    random.permuted(order[:, :-1], axis=1, out=order[:, :-1])  # The odd end stays last.
    cuts = random.integers(size, size=(_DRAWS_AT_ONCE, 1))
    at_starts = ring[cuts + np.arange(runs + 1) * length]
    dealt = np.zeros(order.shape, complex)
    np.take_along_axis(np.diff(at_starts), order[:, :-1], 1).cumsum(axis=1, out=dealt[:, 1:])

    def sums_of_first(sizes: Ints) -> Floats:
        whole, rest = np.divmod(sizes[groups], length)
        starts = cuts + order[:, whole] * length
        return np.asarray(dealt[:, whole] + (ring[starts + rest] - ring[starts]))

    with np.errstate(divide="ignore", invalid="ignore"):
        own = sums_of_first(observed.sizes)
        ratios = own.real / own.imag
        if observed.rival_sizes is not None:
            rival = ring[size] - sums_of_first(size - observed.rival_sizes)
            ratios /= rival.real / rival.imag
    return np.asarray(ratios)
