"""Prices shared between machines through Redis or Valkey, from a thread that no request waits for.

The URL may hold a password, and the client's messages may quote any part of a mistyped one. So
neither is ever shown: an error is named by its class.
"""

import threading
import time
from collections.abc import Callable
from typing import Literal
from urllib.parse import parse_qs, urlsplit

import redis

from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.reranking.pacing.pacer import Pacer
from evenrank.reranking.pacing.replica import Replica
from evenrank.serve.redis_store import RedisStore
from evenrank.serve.reloading import WatchedPolicies
from evenrank.serve.sharing import WorkerState

_SECONDS_BETWEEN_SYNCS = 0.05
_REST_PER_WORK = 10  # With 100,000 floors a sync is slow, and must leave the processor to requests.
_SECONDS_TO_ANSWER = 1.0


class RedisSync:
    """Every worker has one, and that of the leader works for the whole machine."""

    def __init__(
        self, url: str, policies: WatchedPolicies, shared: WorkerState, say: Callable[[str], None]
    ) -> None:
        self._policies = policies
        self._shared = shared
        self._say = say
        try:
            self._client = _client(url)
            self._client.connection_pool.make_connection()  # Checks the options, with no traffic.
        except (TypeError, ValueError, redis.RedisError):
            raise InputError(
                "",
                "{} must be a URL such as redis://:PASSWORD@HOST:6379/0, or rediss:// for TLS. "
                "Percent-encode any punctuation in the password.",
                Option("counters"),
            ) from None
        self._good_until = shared.number("counters")
        self._replicas: dict[Pacer, Replica] = {}
        self._trouble: str | None = None

    @property
    def status(self) -> Literal["shared", "unreachable"]:
        """Whether the last sync worked, and was not long ago."""
        return "shared" if time.monotonic() < self._good_until.value else "unreachable"

    def run(self, stop: threading.Event) -> None:
        """Sync until told to stop."""
        rest = 0.0
        while not stop.wait(rest):
            if not self._shared.leads():
                self._replicas = {}  # Another leader hands in the lists meanwhile.
                rest = _SECONDS_BETWEEN_SYNCS
                continue
            start = time.monotonic()
            work_at_start = time.thread_time()
            worked = self._sync()
            work = time.thread_time() - work_at_start
            rest = max(_SECONDS_BETWEEN_SYNCS, _REST_PER_WORK * work)
            end = time.monotonic()
            next_end = end + rest + (end - start)
            self._good_until.value = next_end + 2 * _SECONDS_TO_ANSWER if worked else 0

    def _sync(self) -> bool:
        self._replicas = {
            pacer: self._replicas.get(pacer)
            or Replica(pacer, RedisStore(self._client, policy.name, pacer))
            for policy in list(self._policies.loaded.values())
            for pacer in policy.pacers
        }
        trouble = None
        try:
            for replica in self._replicas.values():
                replica.sync()
            if not self._replicas:
                self._client.ping()
        except Exception as error:  # Whatever went wrong, lists go on and the next sync may work.
            cause = type(error.__context__ or error).__name__
            trouble = f"The shared counters are out of reach ({cause}). "
            trouble += "Prices follow this machine's own lists until they are back."
            for replica in self._replicas.values():
                replica.go_alone()
        if bool(trouble) != bool(self._trouble):
            self._say(trouble or "The shared counters are back.")
        self._trouble = trouble
        return trouble is None


def _client(url: str) -> redis.Redis:
    parts = urlsplit(url)
    tls = {}
    if parts.scheme == "rediss":
        # Before version 6, the client takes a certificate for any host unless it is told.
        tls["ssl_check_hostname"] = parse_qs(parts.query).get("ssl_cert_reqs") != ["none"]
    client: redis.Redis = redis.Redis.from_url(
        url, socket_timeout=_SECONDS_TO_ANSWER, socket_connect_timeout=_SECONDS_TO_ANSWER, **tls
    )
    return client
