"""One machine's part in prices that several share, with no request waiting for another machine.

Between syncs a machine lets its own lists stand for the others' too, by counting each several
times: otherwise all would make the same correction at once, and prices would swing. At a sync it
hands in only its own part of the change, and takes the common debts.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from evenrank.arrays import Floats
from evenrank.reranking.pacing.pacer import Pacer

# PacerSnapshot for all the others is the steadiest, but a little less loses less relevance.
_PART_STOOD_FOR = 0.75
_LISTS_BEFORE_A_SWING = 50
_MOST_MACHINES = 64.0
_MEMORY = 0.8  # Of the traffic at earlier syncs.


class CommonDebts(NamedTuple):
    """What the machines share."""

    lists: float
    debts: Floats


Exchange: TypeAlias = Callable[[Callable[[CommonDebts | None], CommonDebts]], CommonDebts]
"""Replaces what is stored, if anything, by a function of it, atomically, and gives the result."""


class Replica:
    """Keeps a pacer in step with those of other machines."""

    def __init__(self, pacer: Pacer) -> None:
        self._pacer = pacer
        self._last: CommonDebts | None = None
        self._lists_sent = 0
        self._own = self._all = 0.0
        self._machines = self._divisor = 1.0

    def sync(self, exchange: Exchange) -> None:
        """Hand in what was served since the last sync that worked, and take in the others'."""
        now = self._pacer.snapshot()
        last = self._last
        lists = 0 if last is None else now.lists - self._lists_sent

        def merged(stored: CommonDebts | None) -> CommonDebts:
            if last is None:
                return stored or CommonDebts(0, now.debts)
            if stored is None or stored.lists < last.lists:  # The store has lost its data.
                return CommonDebts(last.lists + lists, now.debts)
            debts = stored.debts + (now.debts - last.debts) / self._divisor
            return CommonDebts(stored.lists + lists, self._pacer.bounded(debts))

        common = exchange(merged)
        if last is not None:
            self._own = _MEMORY * self._own + (1 - _MEMORY) * lists
            self._all = _MEMORY * self._all + (1 - _MEMORY) * (common.lists - last.lists)
            self._machines = min(max(self._all / max(self._own, 1e-3), 1.0), _MOST_MACHINES)
        gain = min(_PART_STOOD_FOR * self._machines, self._all / _LISTS_BEFORE_A_SWING)
        self._last = common
        self._lists_sent = now.lists
        self._divisor = max(gain, 1.0)
        self._pacer.shift(common.debts - now.debts, self._divisor)

    def go_alone(self) -> None:
        """Keep the floors on this machine's own lists. The next sync averages the machines'."""
        self._divisor = self._machines
        self._pacer.shift(0.0, 1.0)
