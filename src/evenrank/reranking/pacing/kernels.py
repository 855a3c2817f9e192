"""Compiled loops that turn each constraint's debt into its price, and count lists against it.

A debt is sign·(share·clock − paid)/span, held within its bounds. Between two lists that count for
a constraint its debt moves one way only, so it can be held there when it is read: a request
touches the accounts of its own candidates, however many there are.

A long list counts at once for no more than a usual one, so that it cannot swing a price. The rest
of its clock and pay is deferred, and every later list releases a small part of that. What is still
to reach a debt is its backlog, which is also worked out when it is read.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenrank.arrays import Floats, Ints
from evenrank.compiled import inlined, kernel, record, subroutine
from evenrank.reranking.selection.bundles import row_entries


def _record(*fields: str) -> np.dtype[Any]:
    return record(np.float64, *fields)


ACCOUNT = _record("share", "span", "unit", "top", "limit", "paid", "deferred", "settled")
"""What one constraint's price needs, in the size of a cache line. `span` has its sign; `top` is the
most that its debt can be, `limit` its price. `deferred` is pay, as of list number `settled`."""
HISTORY = _record("backlog", "stuck_until", "before", "after")
"""The rest of one constraint. `backlog` is as of the same list. Up to list number `stuck_until` it
counts as at its limit, whatever its price. `before` and `after` are the weight of its slots in the
recommender's lists and in ours."""
TOTALS = _record("clock", "lists", "weight", "most", "gain", "warm_up", "strict", "deferred")
"""All lists. `clock` is their weight as it counts towards debts: times `gain` and 1 + `warm_up`,
and at `most` that of one usual list; the rest is `deferred`. `warm_up` fades, and moves prices that
had no fit sooner. The first `strict` accounts are read for every request."""

MARGIN = 0.05
"""How far a debt may go below 0, or past the price's limit, so that chance is seldom forgiven."""
_FADING = 0.1  # The last of a strict constraint's debt, over which best-effort prices fall to 0.
_LISTS_OF_A_WARM_UP = 150
_RELEASE = 1e-3  # The rate for each list. A higher one repays sooner, and swings prices more.
_LEAST_BACKLOG = -0.5  # Long lists' surplus offsets their chance deficits, but little is saved up.
_LISTS_STUCK = 1_000
_NEGLIGIBLE = 1e-12  # What fades for ever would end as a subnormal number, which is slow.


@inlined
def _still_deferred(account: Any, total: Any) -> float:
    """The part of an account's deferred pay that no list has released yet."""
    return float(np.exp(_RELEASE * (account.settled - total.lists))) if account.deferred else 1.0


@inlined
def _debt(account: Any, total: Any) -> float:
    paid = account.paid + account.deferred * (1 - _still_deferred(account, total))
    debt: float = (account.share * total.clock - paid) / account.span
    return min(max(debt, -MARGIN), float(account.top))


@inlined
def _backlog(account: Any, history: Any, total: Any, debt: float) -> float:
    """It does not grow while the debt is at its top, so an outage leaves little to repay."""
    still = _still_deferred(account, total)
    backlog = (account.share * total.deferred - account.deferred * still) / account.span
    most = history.backlog * still if debt >= account.top else np.inf
    backlog = max(min(backlog, most), _LEAST_BACKLOG)
    return float(backlog if abs(backlog) > _NEGLIGIBLE else 0.0)


@inlined
def _write(account: Any, history: Any, total: Any, debt: float, backlog: float) -> None:
    account.paid = account.share * total.clock - debt * account.span
    account.deferred = account.share * total.deferred - backlog * account.span
    account.settled = total.lists
    history.backlog = backlog


@subroutine
def _settle(account: Any, history: Any, total: Any) -> None:
    """Forgive whatever is beyond the bounds."""
    debt = _debt(account, total)
    _write(account, history, total, debt, _backlog(account, history, total, debt))
    # While long lists miss a floor, short ones keep taking its price off the limit for a while.
    if debt >= account.top and history.backlog > 1:
        history.stuck_until = total.lists + _LISTS_STUCK


@inlined
def _price(account: Any, total: Any) -> float:
    """unit·debt/√(1 − debt), which is steep near the limit: an outage leaves little to repay."""
    debt = max(_debt(account, total), 0.0)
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
    total = totals[0]
    strict = int(total.strict)
    for at in range(strict):
        prices[at] = _price(accounts[at], total)
    if strict == len(accounts):
        return
    effort = 1.0
    for at in range(strict):
        room = max(accounts[at].top - MARGIN - _debt(accounts[at], total), 0.0) / _FADING
        if room < effort and _counts_for(at, offsets, constraints, items):
            effort = room
    for item in items:
        for entry in row_entries(offsets, item):
            if constraints[entry] >= strict:
                prices[constraints[entry]] = effort * _price(accounts[constraints[entry]], total)


@kernel
def read_accounts(
    totals: NDArray[Any],
    accounts: NDArray[Any],
    histories: NDArray[Any],
    debts: Floats,
    backlogs: Floats,
    prices: Floats,
) -> None:
    """Fill in every debt, backlog and price."""
    for at in range(len(accounts)):
        debts[at] = _debt(accounts[at], totals[0])
        backlogs[at] = _backlog(accounts[at], histories[at], totals[0], debts[at])
        prices[at] = _price(accounts[at], totals[0])


@kernel
def write_accounts(
    totals: NDArray[Any],
    accounts: NDArray[Any],
    histories: NDArray[Any],
    debts: Floats,
    backlogs: Floats,
) -> None:
    """Give every account its debt and backlog."""
    for at in range(len(accounts)):
        _write(accounts[at], histories[at], totals[0], debts[at], backlogs[at])


@kernel
def count_list(
    totals: NDArray[Any],
    accounts: NDArray[Any],
    histories: NDArray[Any],
    offsets: Ints,
    constraints: Ints,
    items: Ints,
    candidates: int,
    picks: Ints,
    weights: Floats,
) -> None:
    """A list adds share·its weight to every debt, and takes off the weight that it gave.

    So many of the `items` are `candidates`, and the rest could only be inserted.
    """
    total = totals[0]
    filled = 0
    weight = 0.0
    while filled < len(weights) and picks[0, filled] >= 0:
        weight += weights[filled]
        filled += 1
    if not filled:
        return
    for at in range(int(total.strict) if total.deferred else 0):  # Their debts may move both ways.
        _settle(accounts[at], histories[at], total)
    for place in range(filled):
        for entry in row_entries(offsets, items[picks[0, place]]):
            _settle(accounts[constraints[entry]], histories[constraints[entry]], total)
    at_once = total.most / max(weight, total.most)
    counted = total.gain * (1 + total.warm_up) * at_once
    deferred = total.gain * (1 - at_once)
    for place in range(filled):
        for entry in row_entries(offsets, items[picks[0, place]]):
            account = accounts[constraints[entry]]
            account.paid += counted * weights[place]
            account.deferred += deferred * weights[place]
            histories[constraints[entry]].after += weights[place]
    for place in range(min(filled, candidates)):
        for entry in row_entries(offsets, items[place]):
            histories[constraints[entry]].before += weights[place]
    total.deferred += deferred * weight
    released = total.deferred * (1 - np.exp(-_RELEASE))
    total.deferred = (total.deferred - released) * (total.deferred > _NEGLIGIBLE)
    total.clock += counted * weight + released
    total.weight += weight
    total.lists += 1
    total.warm_up *= (1 - 1 / _LISTS_OF_A_WARM_UP) * (total.warm_up > 1e-3)
