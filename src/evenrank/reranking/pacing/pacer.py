"""Prices that follow traffic: each constraint's rises with what the lists so far owe it."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evenrank.arrays import Flags, Floats, Ints, Sparse, ratio
from evenrank.reranking.pacing import kernels
from evenrank.reranking.pacing.kernels import ACCOUNT, HISTORY, MARGIN, TOTALS
from evenrank.reranking.selection.constraints import BEST_EFFORT_PRICE, ConstraintSet

# A constraint's span is the debt that takes its price from 0 to no end: 220·share·(1 − share)
# lists' worth, within bounds. A smaller one misses by less, and loses more relevance.
_SPAN = 220.0
_MOST_SPAN_IN_LISTS = 31.0
_LEAST_SPAN_IN_SLOTS = 5.0
_LEAST_UNIT = 0.11
_STRICT_LIMIT_IN_UNITS = 4.0
_WARM_UP_WITH_NO_FIT = 3.0
_BEST_EFFORT_MARGIN = 2.0  # A small seller is seldom a candidate, and must catch up when it is.
NEARLY_MET = 0.9
"""The part of a best-effort floor from which it counts as kept."""

Lock: TypeAlias = AbstractContextManager[Any]
Share: TypeAlias = Callable[[NDArray[Any]], tuple[NDArray[Any], Lock]]
"""Takes a state, and gives the one that several processes use in its place, with their lock."""


class PacerSnapshot(NamedTuple):
    """Where each constraint stands. Weights are of slots, since the pacer was made."""

    lists: int
    weight: float
    before: Floats
    after: Floats
    debts: Floats
    backlogs: Floats
    """What long lists have yet to add to the debts."""
    prices: Floats
    at_limit: Flags

    def shares(self) -> tuple[Floats, Floats]:
        """In the recommender's lists and in ours; NaN before the first."""
        return ratio(self.before, self.weight), ratio(self.after, self.weight)


class _Balances(NamedTuple):
    debts: Floats
    backlogs: Floats
    prices: Floats


class Pacer:
    """The running prices for lists of about one length. Safe to share by threads."""

    def __init__(self, constraints: ConstraintSet, k: int, fitted: Floats | None) -> None:
        self.constraints = constraints
        self.k = k
        self._weights = lru_cache(maxsize=16)(constraints.slot_weights)
        size = len(constraints.names)
        shares = constraints.shares
        slots = self._weights(k).sum()
        self.last_prices = np.zeros(size)
        start = self.last_prices if fitted is None else fitted
        length = TOTALS.itemsize + size * (ACCOUNT.itemsize + HISTORY.itemsize)
        self._use(np.zeros(length, np.uint8), threading.Lock())
        totals = self._totals
        accounts = self._accounts
        totals["most"] = slots
        totals["gain"] = 1
        totals["strict"] = constraints.strict.sum()
        totals["warm_up"] = _WARM_UP_WITH_NO_FIT * (fitted is None)
        lists = np.minimum(_SPAN * shares * (1 - shares), _MOST_SPAN_IN_LISTS)
        spans = np.maximum(slots * lists, _LEAST_SPAN_IN_SLOTS)
        units = np.maximum(start, _LEAST_UNIT)
        limits = np.maximum(_STRICT_LIMIT_IN_UNITS * units * constraints.strict, BEST_EFFORT_PRICE)
        accounts["share"] = shares
        accounts["span"] = constraints.signs * spans
        accounts["unit"] = units
        accounts["limit"] = limits
        margins = np.where(constraints.strict, MARGIN, _BEST_EFFORT_MARGIN)
        accounts["top"] = self._debts_at(limits) + margins
        self._write(self._debts_at(start), backlogs=np.zeros(size))

    def _use(self, state: NDArray[Any], lock: Lock) -> None:
        self._bytes = state
        self._lock = lock
        self._totals = state[: TOTALS.itemsize].view(TOTALS)
        end = TOTALS.itemsize + len(self.constraints.names) * ACCOUNT.itemsize
        self._accounts = state[TOTALS.itemsize : end].view(ACCOUNT)
        self._histories = state[end:].view(HISTORY)

    def _debts_at(self, prices: Floats) -> Floats:
        relative = prices / self._accounts["unit"]
        return np.asarray(2 * relative / (relative + np.sqrt(relative**2 + 4)))

    def _write(self, debts: Floats, backlogs: Floats) -> None:
        kernels.write_accounts(self._totals, self._accounts, self._histories, debts, backlogs)

    def _read(self) -> _Balances:
        debts, backlogs, prices = np.empty((3, len(self._accounts)))
        kernels.read_accounts(
            self._totals, self._accounts, self._histories, debts, backlogs, prices
        )
        return _Balances(debts, backlogs, prices)

    def prices(self, members: Sparse, items: Ints) -> Floats:
        """An array in which the prices that these items pay are current."""
        # No lock: at worst a price is one list out of date.
        offsets, constraints = members
        prices = self.last_prices
        kernels.update_prices(self._totals, self._accounts, offsets, constraints, items, prices)
        return prices

    def count(self, members: Sparse, items: Ints, candidates: int, picks: Ints) -> None:
        """Take note of one list: a row of places among `items`, which start with its candidates."""
        weights = self._weights(picks.shape[1])
        offsets, constraints = members
        with self._lock:
            kernels.count_list(
                self._totals,
                self._accounts,
                self._histories,
                offsets,
                constraints,
                items,
                candidates,
                picks,
                weights,
            )

    def snapshot(self) -> PacerSnapshot:
        """Where every constraint stands at one moment."""
        with self._lock:
            debts, backlogs, prices = self._read()
            stuck = self._totals["lists"] < self._histories["stuck_until"]
            at_limit = stuck | (prices >= self._accounts["limit"])
            return PacerSnapshot(
                lists=int(self._totals["lists"][0]),
                weight=float(self._totals["weight"][0]),
                before=self._histories["before"].copy(),
                after=self._histories["after"].copy(),
                debts=debts,
                backlogs=backlogs,
                prices=prices,
                at_limit=at_limit & bool(self._totals["gain"][0]),
            )

    @property
    def tolerances(self) -> Floats:
        """The most weight by which each can fall behind while its price has room to rise."""
        most_debts = self._accounts["top"] + MARGIN + self.snapshot().backlogs
        return np.asarray(np.abs(self._accounts["span"]) * most_debts)

    @property
    def terms(self) -> bytes:
        """Equal for two pacers whose debts mean the same, up to rounding in a fit."""
        terms = [self._accounts[name] for name in ("share", "span", "unit")]
        return np.array(terms, np.float32).tobytes()

    def bounded(self, debts: Floats) -> Floats:
        """Debts held within their bounds."""
        return np.asarray(np.clip(debts, -MARGIN, self._accounts["top"]))

    def shift(self, changes: Floats | float, gain: float) -> None:
        """Add to the debts, and from now on count each list `gain` times; 0 holds the prices."""
        with self._lock:
            now = self._read()
            self._write(now.debts + changes, now.backlogs)
            self._totals["gain"] = gain

    def take_over(self, earlier: "Pacer", places: Ints) -> None:
        """Start from another's prices. `places` has each constraint's there, or −1."""
        theirs = earlier.snapshot()
        prices = np.minimum(theirs.prices[places], self._accounts["limit"])
        with self._lock:
            debts = np.where(places >= 0, self._debts_at(prices), self._read().debts)
            self._write(debts, backlogs=np.where(places >= 0, theirs.backlogs[places], 0.0))
            if (places >= 0).all():
                self._totals["warm_up"] = earlier._totals["warm_up"]

    def share(self, share: Share) -> None:
        """Keep the state where other processes keep theirs."""
        state, lock = share(self._bytes)
        self._use(state, lock)
