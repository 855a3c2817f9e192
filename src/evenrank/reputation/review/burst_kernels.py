"""The compiled search for bursts in each item's ratings, as `bursts.py` describes them."""

from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints
from evenrank.compiled import inlined, kernel, subroutine
from evenrank.reputation.methods.base import BINS
from evenrank.tables.ratings.checked import FEWEST_FOR_A_BURST

_PILES = ((0, 1), (0, 2), (BINS - 2, BINS), (BINS - 1, BINS))
_SMALLEST_PILE = 5.0
_SMALLEST_BODY = FEWEST_FOR_A_BURST - _SMALLEST_PILE
_NEIGHBOURS = 20.0  # A neighbourhood has at least so many ratings, and so many days.
_NEIGHBOURING_DAYS = 7
_CHANCE = 2.0  # Standard errors by which a run may outnumber its neighbours.
# Each sign of a burst counts for nothing at its first figure, and in full from its second, so
# that no single rating tips the verdict.
_SURGE = (4 / 3, 5 / 3)
_RISE = (0.1, 0.2)
_STANDARD_ERRORS = (3.0, 5.0)
_BODY = (1.0, 2.0)
# The day, the item's ratings so far, the rest of the site's, and their ratio in the neighbourhood.
_DAY, _OWN, _OTHERS, _RATE = range(4)
_UNDER = 1 - np.tri(BINS)  # Whether the row's bin is below the column's.
_ONE = np.uint64(1)  # Unsigned indices spare a check for negative ones.


class SiteTraffic(NamedTuple):
    """The periods in which anything was rated, and what is usual on the whole site."""

    starts: Ints
    length: int
    traffic: Floats
    """The ratings before each period, and one more for each period, which no item accounts for."""
    shares: Floats
    """The part of all ratings below each bin."""
    longest: int


class History(NamedTuple):
    """One item's ratings, by the periods in which it has any."""

    periods: Ints
    below: Floats
    """Ratings by [periods before this one, bins below this one]."""
    before: Ints
    after: Ints
    """Where the neighbourhood before each period starts, and where the one after it ends."""
    opening: Floats
    closing: Floats
    """What a run needs of its first and its last period, as [`_DAY` … `_RATE`, period]."""
    surges: Floats
    """The most periods in a run from each one that has enough extra ratings to be a burst."""
    taken: Flags
    """The periods that are in a burst already."""

    @classmethod
    def empty(cls, periods: int) -> "History":
        """Room for any item."""
        (own, before, after), surges = np.empty((3, periods), np.int64), np.empty(periods)
        below, (opening, closing) = np.zeros((periods + 1, BINS + 1)), np.empty((2, 4, periods))
        return cls(own, below, before, after, opening, closing, surges, np.zeros(periods, bool))


@kernel
def scan(cells: Ints, sums: Floats, site: SiteTraffic, history: History, found: Floats) -> int:
    """List and count each item's bursts: the most evident, then the next that fits."""
    width, start, count = len(site.starts) * BINS, 0, 0
    while start < len(cells):
        item = cells[start] // width
        start, length = _fill(history, cells, sums, start, (item * width, (item + 1) * width))
        _find_neighbours(history, length, site)
        _find_surges(history, length, site.longest)
        while True:
            first, last, pile, verdict = _most_evident(history, length, site)
            if first < 0:
                break
            for at in range(first, last + 1):
                history.taken[at] = True
            row, end = found[count], site.starts[history.periods[last]]
            row[0], row[1] = item, site.starts[history.periods[first]]
            row[2] = end + site.length - end % site.length
            row[3], row[4] = _PILES[pile]
            row[5], row[6], row[7] = verdict
            count += 1
    return count


@subroutine
def _fill(
    history: History, cells: Ints, sums: Floats, at: int, own: tuple[int, int]
) -> tuple[int, int]:
    """Lay out the cells in one item's range; give where they end, and the number of periods."""
    periods, below, length, previous = history.periods, history.below, np.uint64(0), -1
    # Running totals in registers, written at every cell, leave no branch to mispredict.
    one = two = three = four = five = 0.0
    while at < len(cells) and cells[np.uint64(at)] < own[1]:
        cell, weight = np.uint32(cells[np.uint64(at)] - own[0]), sums[np.uint64(at)]
        period, its_bin = int(cell // np.uint32(BINS)), cell % np.uint32(BINS)
        length += np.uint64(period != previous)
        under = _UNDER[its_bin]
        one, two = one + weight * under[1], two + weight * under[2]
        three, four = three + weight * under[3], four + weight * under[4]
        five += weight
        row = below[length]
        row[1], row[2], row[3], row[4], row[5] = one, two, three, four, five
        periods[length - _ONE] = previous = period
        history.taken[length - _ONE] = False
        at += 1
    return at, int(np.int64(length))


@subroutine
def _find_neighbours(history: History, length: int, site: SiteTraffic) -> None:
    """Reach out from each period for enough ratings and days, or to the end of what there is."""
    opening, closing, traffic = history.opening, history.closing, site.traffic
    for at in range(length):
        period = np.uint64(history.periods[at])
        opening[_DAY, at] = site.starts[period]
        opening[_OWN, at], closing[_OWN, at] = history.below[at, BINS], history.below[at + 1, BINS]
        opening[_OTHERS, at] = traffic[period] - opening[_OWN, at]
        closing[_OTHERS, at] = traffic[period + _ONE] - closing[_OWN, at]
    low = high = np.uint64(0)
    for at in range(length):
        day = opening[_DAY, at]
        while (opening[_OWN, at] - closing[_OWN, low] >= _NEIGHBOURS) and (
            day - opening[_DAY, low + _ONE] >= _NEIGHBOURING_DAYS
        ):
            low += _ONE
        while high < length and (
            (closing[_OWN, high] - closing[_OWN, at] < _NEIGHBOURS)
            | (opening[_DAY, high] - day < _NEIGHBOURING_DAYS)
        ):
            high += _ONE
        last = min(high, np.uint64(length - 1))
        history.before[at], history.after[at] = low, last + _ONE
        since = opening[_OTHERS, at] - opening[_OTHERS, low]
        end = closing[_OTHERS, last] if high < length else traffic[-1] - closing[_OWN, last]
        opening[_RATE, at] = (opening[_OWN, at] - opening[_OWN, low]) / max(since, 1.0)
        until = end - closing[_OTHERS, at]
        closing[_RATE, at] = (closing[_OWN, last] - closing[_OWN, at]) / max(until, 1.0)


@inlined
def _run(opening: Floats, closing: Floats, first: int, last: Any) -> tuple[float, float, bool]:
    """A run's ratings, their usual number, and whether that is a surge beyond chance."""
    count = closing[_OWN, last] - opening[_OWN, first]
    rate = max(opening[_RATE, first], closing[_RATE, last])
    usual = rate * (closing[_OTHERS, last] - opening[_OTHERS, first])
    excess = count * (1 / _SURGE[0]) - usual
    return count, usual, (count >= _SMALLEST_PILE) & (excess * abs(excess) > _CHANCE**2 * usual)


@subroutine
def _find_surges(history: History, length: int, longest: int) -> None:
    """Rule out nearly every run. Those of one size are tried together, in vector lanes."""
    opening, closing, surges = history.opening, history.closing, history.surges
    for first in range(length):
        surges[first] = 0
    for size in range(1, length + 1):
        short_enough = 0
        for first in range(np.uint64(length - size + 1)):
            last = first + np.uint64(size - 1)
            short = opening[_DAY, last] - opening[_DAY, first] <= longest
            surging = short & _run(opening, closing, first, last)[2]
            surges[first] = max(surges[first], float(size) if surging else 0.0)
            short_enough += short
        if not short_enough:
            break


@subroutine
def _most_evident(
    history: History, length: int, site: SiteTraffic
) -> tuple[int, int, int, tuple[float, float, float]]:
    """The first and last period, the pile and the verdict of the best run that is not taken."""
    below, best = history.below, (-1, -1, -1, (1.0, 0.0, 0.0))
    for first in range(length):
        for last in range(first, first + int(history.surges[first])):
            if history.taken[last]:
                break
            count, usual, surging = _run(history.opening, history.closing, first, last)
            for pile in range(len(_PILES) * surging):
                low, high = _PILES[pile]
                piled = _between(below, first, last + 1, low, high)
                overall = _between(below, 0, length, low, high) - piled
                body = below[length, BINS] - count
                if piled < _SMALLEST_PILE or body <= _SMALLEST_BODY:
                    continue
                share = (overall + 5 * (site.shares[high] - site.shares[low])) / (body + 5)
                if piled <= (share + _RISE[0]) * count:
                    continue
                if count * (1 - share) <= _SURGE[0] * (count - piled):
                    continue
                share = _usual_share(history, length, first, last, _PILES[pile], share)
                verdict = _verdict(count, piled, usual, share, body, below[first, BINS])
                if verdict[2] > best[3][2] * (1 + 1e-9):
                    best = first, last, pile, verdict
    return best


@subroutine
def _between(below: Floats, first: int, end: int, low: int, high: int) -> float:
    """The ratings of some periods in some bins."""
    total: float = below[end, high] - below[end, low] - below[first, high] + below[first, low]
    return total


@subroutine
def _usual_share(
    history: History, length: int, first: int, last: int, pile: tuple[int, int], overall: float
) -> float:
    """The pile's largest share: outside the run, just before it, or just after it.

    Here a neighbourhood also holds as many ratings as the run, or a few of them could sway many.
    One that is short of ratings is filled up at the overall share or, before the run, at twice
    that: an item's first raters are seldom like its later ones.
    """
    below, earliest, latest = history.below, history.before[first], history.after[last]
    count = below[last + 1, BINS] - below[first, BINS]
    while earliest > 0 and below[first, BINS] - below[earliest, BINS] < count:
        earliest -= 1
    while latest < length and below[latest, BINS] - below[last + 1, BINS] < count:
        latest += 1
    share = overall
    for start, end, assumed in (
        (earliest, first, min(1.0, 2 * overall)),
        (last + 1, latest, overall),
    ):
        ratings = _between(history.below, start, end, 0, BINS)
        piled = _between(history.below, start, end, pile[0], pile[1])
        missing = max(_NEIGHBOURS - ratings, 0.0)
        share = max(share, (piled + missing * assumed) / (ratings + missing))
    return share


@subroutine
def _verdict(
    count: float, piled: float, usual: float, share: float, body: float, earlier: float
) -> tuple[float, float, float]:
    """What a piled rating counts for, the ratings expected, and the evidence: 0 for no burst."""
    rise = piled / count - share
    if rise <= _RISE[0]:
        return 1.0, usual, 0.0
    expected = max(usual + _CHANCE * np.sqrt(usual), (count - piled) / (1 - share))
    witnesses = max(earlier, min(body, _NEIGHBOURS))
    pooled = (piled + share * witnesses) / (count + witnesses)
    g_statistic = 2 * (
        (count + witnesses) * _entropy(pooled)
        - count * _entropy(piled / count)
        - witnesses * _entropy(share)
    )
    # The body must outnumber the run's ordinary ratings or, at an item's launch, all of them.
    judged = expected + (count - expected) * max(1 - earlier / _NEIGHBOURS, 0.0)
    strength = min(
        _ramp(count / expected, _SURGE),
        _ramp(rise, _RISE),
        _ramp(np.sqrt(max(g_statistic, 0.0)), _STANDARD_ERRORS),
        _ramp(body / max(judged, _SMALLEST_BODY), _BODY),
    )
    return 1 - strength * (1 - expected * share / piled), expected, strength * g_statistic


@subroutine
def _ramp(value: float, ends: tuple[float, float]) -> float:
    return min(max((value - ends[0]) / (ends[1] - ends[0]), 0.0), 1.0)


@subroutine
def _entropy(share: float) -> float:
    return -share * np.log(share) - (1 - share) * np.log(1 - share) if 0 < share < 1 else 0.0
