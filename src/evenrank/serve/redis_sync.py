"""Prices shared between machines through Redis or Valkey, from a thread that no request waits for.

The URL may hold a password, and the client's messages may quote any part of a mistyped one. So
neither is ever shown: an error is named by its class.
"""

import hashlib
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.reranking.pacing.pacer import Pacer
from evenrank.reranking.pacing.replica import CommonDebts, Replica
from evenrank.serve.reloading import WatchedPolicies
from evenrank.serve.sharing import WorkerState

_SECONDS_BETWEEN_SYNCS = 0.05
_REST_PER_WORK = 10  # With 100,000 floors a sync is slow, and must leave the processor to requests.
_SECONDS_TO_ANSWER = 1.0
_SECONDS_KEPT = 60  # Long enough for a restart; older prices are worse than running ones.


class _Entry(NamedTuple):
    key: str
    replica: Replica


class RedisSync:
    """Every worker has one, and that of the leader works for the whole machine."""

    def __init__(
        self, url: str, policies: WatchedPolicies, shared: WorkerState, say: Callable[[str], None]
    ) -> None:
        import redis

        self._policies = policies
        self._shared = shared
        self._say = say
        timeouts = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _SECONDS_TO_ANSWER)
        try:
            self._client = redis.Redis.from_url(url, **timeouts)
            self._client.connection_pool.make_connection()  # Checks the options, with no traffic.
        except (TypeError, ValueError, redis.RedisError):
            raise InputError(
                "",
                "{} must be a URL such as redis://:PASSWORD@HOST:6379/0, or rediss:// for TLS. "
                "Percent-encode any punctuation in the password.",
                Option("counters"),
            ) from None
        self._good_until = shared.attach("counters", np.zeros(1))[0]
        self._entries: dict[Pacer, _Entry] = {}
        self._trouble: str | None = None

    @property
    def status(self) -> Literal["shared", "unreachable"]:
        """Whether the last sync worked, and was not long ago."""
        return "shared" if time.monotonic() < self._good_until[0] else "unreachable"

    def run(self, stop: threading.Event) -> None:
        """Sync until told to stop."""
        rest = 0.0
        while not stop.wait(rest):
            start = time.thread_time()
            worked = self._sync() if self._shared.leads() else None
            rest = max(_SECONDS_BETWEEN_SYNCS, _REST_PER_WORK * (time.thread_time() - start))
            if worked is not None:
                self._good_until[0] = worked * (time.monotonic() + rest + 2 * _SECONDS_TO_ANSWER)

    def _sync(self) -> bool:
        self._entries = {
            pacer: self._entries.get(pacer) or _Entry(_key(policy.name, pacer), Replica(pacer))
            for policy in list(self._policies.loaded.values())
            for pacer in policy.pacers
        }
        trouble = None
        try:
            for pacer, (key, replica) in self._entries.items():
                replica.sync(partial(self._exchange, key, len(pacer.constraints.names)))
            if not self._entries:
                self._client.ping()
        except Exception as error:  # Whatever went wrong, lists go on and the next sync may work.
            trouble = f"The shared counters are out of reach ({type(error).__name__}). "
            trouble += "Prices follow this machine's own lists until they are back."
            for _, replica in self._entries.values():
                replica.go_alone()
        if bool(trouble) != bool(self._trouble):
            self._say(trouble or "The shared counters are back.")
        self._trouble = trouble
        return trouble is None

    def _exchange(
        self, key: str, size: int, merge: Callable[[CommonDebts | None], CommonDebts]
    ) -> CommonDebts:
        def attempt(pipeline: Any) -> CommonDebts:
            common = merge(_decoded(pipeline.get(key), size))
            pipeline.multi()
            pipeline.set(key, np.hstack(common).astype("<f8").tobytes(), ex=_SECONDS_KEPT)
            return common

        transaction: Any = self._client.transaction
        common: CommonDebts = transaction(attempt, key, value_from_callable=True)
        return common


def _key(name: str, pacer: Pacer) -> str:
    terms = "\0".join(pacer.constraints.names).encode() + pacer.terms
    return f"evenrank:{name}:{pacer.k}:{hashlib.sha256(terms).hexdigest()[:16]}"


def _decoded(stored: bytes | None, size: int) -> CommonDebts | None:
    """Anything that is not ours counts as nothing, and is replaced."""
    if stored is None or len(stored) != 8 * (1 + size):
        return None
    numbers = np.frombuffer(stored, "<f8")
    sound = 0 <= numbers[0] < 2**53 and np.isfinite(numbers).all()
    return CommonDebts(float(numbers[0]), numbers[1:]) if sound else None
