"""One pacer's common debts in Redis: a total, and a list of the changes since.

A sync appends its change and reads both in one round trip, which cannot conflict with another's.
So a far machine is heard beside a near one. Each adds the changes up for itself, in the list's
order, and now and then one of them moves some into the total.
"""

import hashlib
import time
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from redis import WatchError

from evenrank.arrays import Floats
from evenrank.reranking.pacing.pacer import Pacer
from evenrank.reranking.pacing.replica import Change, CommonDebts

_SECONDS_KEPT = 60  # Long enough for a restart; older prices are worse than running ones.
_SECONDS_BETWEEN_RENEWALS = 10
_CHANGES_TO_COMPACT = 4
_NUMBER = np.dtype("<f8")


class RedisStore:
    """A `DebtStore`. Nothing is tried twice, so each call is bounded by the client's timeouts."""

    def __init__(self, client: Any, name: str, pacer: Pacer) -> None:
        self._client = client
        self._pacer = pacer
        self._size = len(pacer.constraints.names)
        terms = "\0".join(pacer.constraints.names).encode() + pacer.terms
        # The braces keep both keys on one shard, where a proxy spreads keys over several.
        key = f"evenrank:{name}:{pacer.k}:{{{hashlib.sha256(terms).hexdigest()[:16]}}}"
        self._total = f"{key}:total"
        self._changes = f"{key}:changes"
        self._renew_at = 0.0

    def add(self, change: Change) -> CommonDebts | None:
        """With no lists to hand in, this only reads, unless the keys are due to be renewed."""
        now = time.monotonic()
        writes = change.lists > 0 or now >= self._renew_at
        with self._client.pipeline() as transaction:
            if change.lists:
                head = [change.machine, change.number, change.lists]
                transaction.rpush(self._changes, _encoded(head, change.debts))
            if writes:
                transaction.expire(self._total, _SECONDS_KEPT)
                transaction.expire(self._changes, _SECONDS_KEPT)
            transaction.get(self._total)
            transaction.lrange(self._changes, 0, -1)
            *_, total, changes = transaction.execute()
        if writes:
            self._renew_at = now + _SECONDS_BETWEEN_RENEWALS
        if (common := self._common_from(total)) is None:
            return None
        for each in filter(None, map(self._change_from, changes)):
            common = common.plus(each, self._pacer)
        if change.lists and len(changes) >= _CHANGES_TO_COMPACT:
            self._compact(total, common, len(changes))
        return common

    def reset(self, common: CommonDebts) -> None:
        """Start again from these debts."""
        with self._client.pipeline() as transaction:
            self._set_total(transaction, common)
            transaction.delete(self._changes)
            transaction.execute()

    def _compact(self, total: bytes, common: CommonDebts, count: int) -> None:
        """Make `common` the total in place of the first changes, unless another machine has."""
        with self._client.pipeline() as transaction, suppress(WatchError):
            transaction.watch(self._total)
            if transaction.get(self._total) == total:
                transaction.multi()
                self._set_total(transaction, common)
                transaction.ltrim(self._changes, count, -1)
                transaction.execute()

    def _set_total(self, transaction: Any, common: CommonDebts) -> None:
        head = [common.lists, *chain.from_iterable(common.receipts.items())]
        transaction.set(self._total, _encoded(head, common.debts), ex=_SECONDS_KEPT)

    def _common_from(self, stored: bytes | None) -> CommonDebts | None:
        head, debts = _decoded(stored or b"", self._size)
        if len(head) % 2 == 0:
            return None
        lists, *pairs = head
        return CommonDebts(lists, debts, dict(zip(pairs[::2], pairs[1::2], strict=True)))

    def _change_from(self, stored: bytes) -> Change | None:
        head, debts = _decoded(stored, self._size)
        if len(head) != 3:
            return None
        machine, number, lists = head
        return Change(machine, number, lists, debts)


def _encoded(head: list[int], debts: Floats) -> bytes:
    return np.append(head, debts).astype(_NUMBER).tobytes()


def _decoded(stored: bytes, size: int) -> tuple[list[int], Floats]:
    """The whole numbers and the debts. Anything that is not ours has no whole numbers."""
    numbers = np.frombuffer(b"" if len(stored) % _NUMBER.itemsize else stored, _NUMBER)
    head = numbers[:-size]
    is_ours = np.isfinite(numbers).all() and ((head >= 0) & (head < 2**53)).all()
    return (head.astype(np.int64).tolist() if is_ours else []), numbers[-size:]
