"""One machine's part in prices that several share, with no request waiting for another machine.

Between syncs a machine lets its own lists stand for the others' too, by counting each several
times: otherwise all would make the same correction at once, and prices would swing. At a sync it
hands in only its own part of the change, and takes the common debts.
"""

import secrets
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from evenrank.arrays import Floats
from evenrank.reranking.pacing.pacer import Pacer, PacerSnapshot

# Standing for all the others is the steadiest, but a little less loses less relevance.
_PART_STOOD_FOR = 0.75
_LISTS_BEFORE_A_SWING = 50
_MOST_MACHINES = 64.0
_MEMORY = 0.8  # Of the traffic at earlier syncs.
_MOST_RECEIPTS = 256  # Every start of a machine adds one.


class Change(NamedTuple):
    """What one machine's lists have added to the debts since its change before."""

    machine: int
    number: int
    lists: int
    debts: Floats


class CommonDebts(NamedTuple):
    """What the machines share."""

    lists: int
    debts: Floats
    receipts: Mapping[int, int]
    """The number of each machine's latest change, from the longest silent to the last heard."""

    def plus(self, change: Change, pacer: Pacer) -> "CommonDebts":
        """With the change, unless it is in already: one whose answer was lost comes twice."""
        if change.number <= self.receipts.get(change.machine, 0) or not change.lists:
            return self
        others = [pair for pair in self.receipts.items() if pair[0] != change.machine]
        return CommonDebts(
            lists=self.lists + change.lists,
            debts=pacer.bounded(self.debts + change.debts),
            receipts=dict([*others[-_MOST_RECEIPTS:], (change.machine, change.number)]),
        )


class DebtStore(Protocol):
    """Where the machines meet. A call that raises may or may not have taken effect."""

    def add(self, change: Change) -> CommonDebts | None:
        """The common debts with this change, or None where nothing is stored."""

    def reset(self, common: CommonDebts) -> None:
        """Store these in place of whatever there is."""


class Replica:
    """Keeps a pacer in step with those of other machines."""

    def __init__(self, pacer: Pacer, store: DebtStore) -> None:
        self._pacer = pacer
        self._store = store
        self._machine = secrets.randbits(48)
        self._number = 0
        self._last: CommonDebts | None = None
        self._lists_synced = 0
        self._sent: PacerSnapshot | None = None
        """Where the pacer stood, leaving out the lists that no change has yet taken in."""
        self._unanswered: Change | None = None
        self._own = self._all = 0.0
        self._machines = self._divisor = 1.0

    def sync(self) -> None:
        """Hand in what was served since the last sync that worked, and take in the others'."""
        if self._unanswered is not None:
            self._store.add(self._unanswered)
        now = self._pacer.snapshot()
        last = self._last
        lists = 0 if last is None else now.lists - self._lists_synced
        self._unanswered = self._next_change(now)
        common = self._store.add(self._unanswered)
        if common is None or (last is not None and common.lists < last.lists):
            common = self._as_seen_here(now, lists)  # The store is new, or has lost its data.
            self._store.reset(common)
        self._unanswered = None

        if last is not None:
            self._own = _MEMORY * self._own + (1 - _MEMORY) * lists
            self._all = _MEMORY * self._all + (1 - _MEMORY) * (common.lists - last.lists)
            self._machines = min(max(self._all / max(self._own, 1e-3), 1.0), _MOST_MACHINES)
        gain = min(_PART_STOOD_FOR * self._machines, self._all / _LISTS_BEFORE_A_SWING)
        self._last = common
        self._lists_synced = now.lists
        self._sent = now._replace(debts=common.debts)
        self._divisor = max(gain, 1.0)
        self._pacer.shift(common.debts - now.debts, self._divisor)

    def _next_change(self, now: PacerSnapshot) -> Change:
        """A machine that joins has nothing to hand in: it takes the others' debts."""
        sent = now if self._last is None or self._sent is None else self._sent
        self._sent = now
        self._number += 1
        return Change(
            machine=self._machine,
            number=self._number,
            lists=now.lists - sent.lists,
            debts=(now.debts - sent.debts) / self._divisor,
        )

    def _as_seen_here(self, now: PacerSnapshot, lists: int) -> CommonDebts:
        last = self._last or CommonDebts(lists=0, debts=now.debts, receipts={})
        receipts = {**last.receipts, self._machine: self._number}
        return CommonDebts(lists=last.lists + lists, debts=now.debts, receipts=receipts)

    def go_alone(self) -> None:
        """Keep the floors on this machine's own lists. The next sync averages the machines'."""
        self._divisor = self._machines
        self._pacer.shift(0.0, 1.0)
