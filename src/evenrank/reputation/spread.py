"""How much ratings vary within and between items, and what follows for priors and intervals."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, ratio
from evenrank.reputation.sums import ItemSums

CONFIDENCE = 0.95
_LEAST_NOISE = 0.01  # Of the scale, so that unanimous ratings divide nothing by zero.
_MOST_PRIOR = 25.0
_BORROWED_RATINGS = 4  # An item's own variance leans on everyone's by this many ratings.


class Prior(NamedTuple):
    """Scores are pulled towards `mean` as if by `worth` more ratings."""

    mean: float
    worth: float


class Spread(NamedTuple):
    """The variance of ratings about their item's mean, and the prior that the data suggests."""

    noise: float
    prior: Prior
    freedom: float
    """How many ratings' worth of evidence the noise rests on."""


def estimate_spread(sums: ItemSums, span: float) -> Spread:
    """One-way analysis of variance: the prior is worth within-item over between-item variance."""
    weight = sums.weight.sum()
    mean = sums.value.sum() / weight
    overall = max(sums.square.sum() / weight - mean**2, 0.0)
    # One rating's worth of the overall variance keeps this defined if no item has two ratings.
    one_rating = sums.squared_weight.sum() / weight
    within = (sums.square - sums.value * sums.mean).sum() + one_rating * overall
    freedom = (sums.weight - ratio(sums.squared_weight, sums.weight, 0.0)).sum() + one_rating
    noise = float(max(within / freedom, (_LEAST_NOISE * span) ** 2))
    worth = max(1.0, noise / max(overall - noise, noise / _MOST_PRIOR))
    return Spread(noise, Prior(float(mean), float(worth)), float(freedom / one_rating))


def half_widths(sums: ItemSums, site: ItemSums, span: float, prior: Prior) -> Floats:
    """Half of each score's interval: Student's t on the effective number of ratings.

    `site` gives what all items share. It is from before the groups are evened out.
    """
    from scipy.special import stdtrit

    spread = estimate_spread(site, span)
    # A few ratings that agree say little about the noise: add one that is half the scale off.
    noise = (spread.freedom * spread.noise + (span / 2) ** 2) / (spread.freedom + 1)
    effective = ratio(sums.weight**2, sums.squared_weight, 1.0)
    own = np.maximum(ratio(sums.square, sums.weight, 0.0) - sums.mean**2, 0.0)
    freedom = effective + _BORROWED_RATINGS - 1
    variance = (effective * own + _BORROWED_RATINGS * noise) / freedom
    squared_error = variance * sums.squared_weight + prior.worth * noise
    # The prior's mean is itself an estimate, from all the site's ratings.
    squared_error += prior.worth**2 * noise * site.squared_weight.sum() / site.weight.sum() ** 2
    # The quantile is slow, and smooth in 1/freedom, so it is read off a fine grid.
    grid = np.linspace(1e-9, 1 / _BORROWED_RATINGS, 257)
    quantile = np.interp(1 / freedom, grid, stdtrit(1 / grid, (1 + CONFIDENCE) / 2))
    return ratio(quantile * np.sqrt(squared_error), sums.weight + prior.worth, np.inf)
