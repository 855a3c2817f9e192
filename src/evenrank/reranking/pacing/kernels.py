"""Compiled loops that turn each constraint's debt into its price, and count lists against it.

A debt is sign·(share·clock − paid)/span, held within its bounds. Between two lists that count for
a constraint its debt moves one way only, so it can be held there when it is read: a request
touches the accounts of its own candidates, however many there are.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenrank.arrays import Floats, Ints
from evenrank.compiled import inlined, kernel, record, subroutine
from evenrank.reranking.selection.bundles import row_entries


def _record(*fields: str) -> np.dtype[Any]:
    return record(np.float64, *fields)


ACCOUNT = _record("share", "span", "unit", "top", "limit", "paid", "before", "after")
"""One constraint. `span` has its sign; `top` is the most that its debt can be, `limit` its price.
`before` and `after` are the weight of its slots in the recommender's lists and in ours."""
TOTALS = _record("clock", "lists", "weight", "most", "gain", "warm_up", "strict", "padding")
"""All lists. `clock` is their weight as it counts towards debts: times `gain` and 1 + `warm_up`,
and at `most` that of one usual list. `warm_up` fades, and moves prices that had no fit sooner.
The first `strict` accounts are read for every request."""

MARGIN = 0.05
"""How far a debt may go below 0, or past the price's limit, so that chance is seldom forgiven."""
_FADING = 0.1  # The last of a strict constraint's debt, over which best-effort prices fall to 0.
_LISTS_OF_A_WARM_UP = 150


@inlined
def _debt(account: Any, clock: float) -> float:
    debt: float = (account.share * clock - account.paid) / account.span
    return min(max(debt, -MARGIN), float(account.top))


@inlined
def _price(account: Any, clock: float) -> float:
    """unit·debt/√(1 − debt), which is steep near the limit: an outage leaves little to repay."""
    debt = max(_debt(account, clock), 0.0)
    return float(min(account.unit * debt / np.sqrt(max(1 - debt, 1e-12)), account.limit))


@subroutine
def _counts_for(constraint: int, offsets: Ints, constraints: Ints, items: Ints) -> bool:
    """Whether any of the items does."""
    found = False
    for item in items:
        for entry in row_entries(offsets, item):
            found |= constraints[entry] == constraint
    return found


@kernel
def update_prices(
    totals: NDArray[Any],
    accounts: NDArray[Any],
    offsets: Ints,
    constraints: Ints,
    items: Ints,
    prices: Floats,
) -> None:
    """Write the prices of the strict constraints, and of the others that these items count for.

    Strict constraints come first: as one that these items count for nears its limit, the others'
    prices fade, which leaves it the slots and all that the user may lose.
    """
    clock = totals[0].clock
    strict = int(totals[0].strict)
    for at in range(strict):
        prices[at] = _price(accounts[at], clock)
    if strict == len(accounts):
        return
    effort = 1.0
    for at in range(strict):
        room = max(accounts[at].top - MARGIN - _debt(accounts[at], clock), 0.0) / _FADING
        if room < effort and _counts_for(at, offsets, constraints, items):
            effort = room
    for item in items:
        for entry in row_entries(offsets, item):
            if constraints[entry] >= strict:
                prices[constraints[entry]] = effort * _price(accounts[constraints[entry]], clock)


@kernel
def read_accounts(accounts: NDArray[Any], clock: float, debts: Floats, prices: Floats) -> None:
    """Write every debt and price."""
    for at in range(len(accounts)):
        debts[at] = _debt(accounts[at], clock)
        prices[at] = _price(accounts[at], clock)


@kernel
def count_list(
    totals: NDArray[Any],
    accounts: NDArray[Any],
    offsets: Ints,
    constraints: Ints,
    items: Ints,
    picks: Ints,
    weights: Floats,
) -> None:
    """A list adds share·its weight to every debt, and takes off the weight that it gave."""
    total = totals[0]
    filled = 0
    weight = 0.0
    while filled < len(weights) and picks[0, filled] >= 0:
        weight += weights[filled]
        filled += 1
    if not filled:
        return
    for place in range(filled):
        for entry in row_entries(offsets, items[picks[0, place]]):
            account = accounts[constraints[entry]]
            account.paid = account.share * total.clock - _debt(account, total.clock) * account.span
    counted = total.gain * (1 + total.warm_up) * total.most / max(weight, total.most)
    for place in range(filled):
        for entry in row_entries(offsets, items[picks[0, place]]):
            accounts[constraints[entry]].paid += counted * weights[place]
            accounts[constraints[entry]].after += weights[place]
        for entry in row_entries(offsets, items[place]):
            accounts[constraints[entry]].before += weights[place]
    total.clock += counted * weight
    total.weight += weight
    total.lists += 1
    total.warm_up *= (1 - 1 / _LISTS_OF_A_WARM_UP) * (total.warm_up > 1e-3)
