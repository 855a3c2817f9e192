"""Quotas: unproven accounts may not fill a bin of an item far beyond their share of the site.

A *pile* is the ratings of one item and bin that have the sign which is furthest over its quota.
"""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.compiled import kernel
from evenrank.reputation.methods.accounts import SIGNS
from evenrank.reputation.rating_shard import Dimensions, RatingShard

BINS = 11
_ALL = len(SIGNS)  # A tally's column for all the weight, after one for each sign.
# Whether a rating with these signs counts in each column. Reading it is quicker than shifting bits.
_COUNTS_IN = (np.arange(1 << _ALL, 2 << _ALL)[:, None] >> np.arange(_ALL + 1) & 1).astype(float)
_BORROWED_RATINGS = 5  # A bin's share leans on the whole site's by this many ratings.
_MOST_LEANING = 2.5  # In odds. Without a bound, two bombings would excuse each other.
_SLACK = 2.0


class TallyLayout(NamedTuple):
    """Where each item and each bin is in a tally."""

    rows: Ints
    """Items with too little weight to exceed any quota share row 0."""
    columns: Ints
    """Only the bins in use have a column: a site with five stars needs five."""

    @classmethod
    def of(cls, by_item: Floats, by_bin: Ints) -> "TallyLayout":
        """From the weight of each item, and the number of ratings in each bin."""
        enough = by_item > 1
        rows = np.cumsum(enough) * enough
        return cls(rows.astype(np.uint32), (np.cumsum(by_bin > 0) - 1).clip(0).astype(np.uint8))


class Quotas(NamedTuple):
    """The piles. Their tables are by [an item's place, bin]."""

    places: Ints
    """Each item's; 0 for one with no pile."""
    signs: Ints
    kept: Floats
    """What each rating of a pile keeps; 1 where there is none."""

    def discounts(self, items: Ints, bins: Ints, signs: Ints) -> Floats:
        """What each of some ratings keeps."""
        kept = np.empty(len(items))
        _look_up(self, items, bins, signs, kept)
        return kept


def bins_of(dimensions: Dimensions, values: Floats) -> Ints:
    """The nearest tenth of the scale to each rating."""
    bins = np.empty(len(values), np.uint8)
    _round(values, dimensions.bottom, (BINS - 1) / dimensions.span, bins)
    return bins


def count_bins(dimensions: Dimensions, shard: RatingShard) -> Ints:
    """One shard's number of ratings in each bin."""
    return np.bincount(bins_of(dimensions, shard.values), minlength=BINS)


def tally_signs(
    layout: TallyLayout, items: Ints, bins: Ints, signs: Ints, weights: Floats
) -> Floats:
    """Some ratings' weight by [row, column, sign]."""
    tally = np.zeros((int(layout.rows.max()) + 1, int(layout.columns[-1]) + 1, _ALL + 1))
    _add_up(layout, items, bins, signs, weights, tally)
    return tally


def fit_quotas(layout: TallyLayout, tally: Floats) -> Quotas:
    """Find the piles, given the tally of all the ratings."""
    signs = np.zeros(tally.shape[:2], np.uint8)
    kept = np.ones(tally.shape[:2])
    _find_piles(tally, tally.sum(axis=0), signs, kept)
    piled = (kept < 1).any(axis=1)
    places = (np.cumsum(piled) * piled).astype(np.uint32)
    cells = np.ix_(np.append(0, np.flatnonzero(piled)), layout.columns)
    return Quotas(places[layout.rows], signs[cells], kept[cells])


@kernel
def _round(values: Floats, bottom: float, bins_per_unit: float, bins: Ints) -> None:
    for at in range(len(values)):
        # The margin sends a rating on an edge upwards, whatever the rounding error.
        bins[at] = int((values[at] - bottom) * bins_per_unit + 0.500001)


@kernel
def _add_up(
    layout: TallyLayout, items: Ints, bins: Ints, signs: Ints, weights: Floats, tally: Floats
) -> None:
    for at in range(len(items)):
        row = layout.rows[items[at]]
        column = layout.columns[bins[at]]
        own = signs[at]
        weight = weights[at]
        for sign in range(_ALL + 1):
            tally[row, column, sign] += weight * _COUNTS_IN[own, sign]


@kernel
def _find_piles(tally: Floats, site: Floats, signs: Ints, kept: Floats) -> None:
    """Weight g with a sign, beside h without it, keeps q·(1 + ln(g/q)) once it is over q.

    q = 1 + (h + ½)·2p/(1 − 2p), where p is the sign's share of that bin in all other items. What a
    bin keeps rises with both g and h, so no added rating can move its item the wrong way.
    """
    whole_site = site.sum(axis=0)
    elsewhere = np.empty(_ALL + 1)
    for row in range(1, len(tally)):
        for sign in range(_ALL + 1):
            elsewhere[sign] = whole_site[sign]
            for column in range(len(site)):
                elsewhere[sign] -= tally[row, column, sign]
        for column in range(len(site)):
            total = tally[row, column, _ALL]
            most_lost = 0.0
            for sign in range(_ALL):
                given = tally[row, column, sign]
                if given <= 1:  # No quota is less.
                    continue
                usual = (elsewhere[sign] + 1) / (elsewhere[_ALL] + 2)
                share = site[column, sign] - given + _BORROWED_RATINGS * usual
                share /= site[column, _ALL] - total + _BORROWED_RATINGS
                most = _MOST_LEANING * usual / (1 - usual + _MOST_LEANING * usual)
                allowed = _SLACK * min(max(share, usual), most)
                if allowed >= 1:
                    continue
                quota = 1 + (total - given + 0.5) * allowed / (1 - allowed)
                lost = given - quota * (1 + np.log(given / quota)) if given > quota else 0.0
                if lost > most_lost + 1e-9:  # Rounding must not choose between equal signs.
                    most_lost = lost
                    signs[row, column] = sign
                    kept[row, column] = 1 - lost / given


@kernel
def _look_up(quotas: Quotas, items: Ints, bins: Ints, signs: Ints, kept: Floats) -> None:
    for at in range(len(items)):
        place = quotas.places[items[at]]
        piled = signs[at] >> quotas.signs[place, bins[at]] & 1
        kept[at] = quotas.kept[place, bins[at]] if piled else 1.0
