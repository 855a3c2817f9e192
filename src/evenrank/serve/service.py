"""One process's part of the service: its policies, its log and its counts."""

import asyncio
import threading
import uuid
from bisect import bisect_left
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import numpy as np

from evenrank.errors import InputError, listed
from evenrank.serve import answering
from evenrank.serve.access import RefusedError
from evenrank.serve.answering import Answer
from evenrank.serve.messages import Health, PolicyHealth, RerankRequest
from evenrank.serve.reloading import LoadedPolicy, WatchedPolicies
from evenrank.serve.settings import ServiceSettings
from evenrank.serve.sharing import Counts, WorkerState
from evenrank.serve.shown_log import ShownList, ShownLog

LATENCY_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)
_SECONDS_BETWEEN_COUNTS = 0.2


class Service:
    """Used from one event loop, so it needs no lock."""

    def __init__(self, settings: ServiceSettings, shared: WorkerState | None = None) -> None:
        self.settings = settings
        self._shared = shared or WorkerState()
        self.is_alone = shared is None
        self.policies = WatchedPolicies(settings, self._shared)
        self.sync = None
        if settings.counters is not None:
            from evenrank.serve.redis_sync import RedisSync  # It needs an extra of its own.

            self.sync = RedisSync(settings.counters, self.policies, self._shared, settings.say)
        self.log = None
        if settings.log is not None:
            self.log = ShownLog(settings.log, settings.say, self._shared)
        self._statuses = Counter[int]()
        self._latencies = [0] * (len(LATENCY_BOUNDS) + 1)
        self._nanoseconds = 0

    def __str__(self) -> str:
        loaded = self.policies.loaded.values()
        return ("policy " if len(loaded) == 1 else "policies ") + ", ".join(map(str, loaded))

    def policy(self, name: str | None) -> LoadedPolicy:
        """The policy of that name; with none, that of a single file."""
        loaded = self.policies.loaded
        if name is None and not self.policies.is_folder:
            return next(iter(loaded.values()))
        if name is None or name not in loaded:
            raise RefusedError(404, f"Ask at /rerank/NAME, where NAME is one of {listed(loaded)}.")
        return loaded[name]

    async def answer(self, name: str | None, body: RerankRequest) -> Answer:
        """The fields of a `RerankResponse`."""
        policy = self.policy(name)
        try:
            answer, selection = await answering.answer(policy.reranker, body)
        except InputError as error:
            raise RefusedError(422, str(error)) from None
        policy.counters.record(selection)
        answer["policy"] = policy.name
        request = body.request_id
        if self.log is not None:
            request = uuid.uuid4().hex if request in (None, "") else request
            caps = list(policy.reranker.policy.catalogue.caps)
            shown = ShownList.of(body, answer["item_ids"], selection, caps)
            self.log.write(policy.name, policy.checksum, request, shown)
        if request is not None:
            answer["request_id"] = request
        return answer

    def observe(self, status: int, nanoseconds: int) -> None:
        """Count one request for a list."""
        self._statuses[status] += 1
        if status == 200:
            self._latencies[bisect_left(LATENCY_BOUNDS, nanoseconds / 1e9)] += 1
            self._nanoseconds += nanoseconds

    def counts(self) -> Counts:
        """The counts of all the machine's workers. A key starts with a policy's name, or ""."""
        return self._shared.total(self._own_counts())

    def _own_counts(self) -> Counts:
        counts: Counts = Counter(dict(self.policies.counts()))
        counts.update({("", "status", str(each)): n for each, n in self._statuses.items()})
        counts.update({("", "latency", str(at)): n for at, n in enumerate(self._latencies)})
        counts["", "nanoseconds"] = self._nanoseconds
        return counts

    def health(self) -> Health:
        """The state of everything that can go wrong while lists still come."""
        if self.log is not None:
            self.log.follow()
        return Health(
            status="ok",
            policy_sha256=None if self.policies.is_folder else self.policy(None).sha256,
            stale=bool(self.policies.stale),
            refused=self.policies.refused_files(),
            policies={each.name: self._health_of(each) for each in self.policies.loaded.values()},
            counters="local" if self.sync is None else self.sync.status,
            log="off" if self.log is None else "failing" if self.log.failing else "on",
            lists_not_logged=0 if self.log is None else self.log.lists_lost,
        )

    def _health_of(self, policy: LoadedPolicy) -> PolicyHealth:
        names, others = [], 0
        if paced := policy.reranker.paced:
            constraints = paced.constraints
            at_limit = np.any([pacer.snapshot().at_limit for pacer in paced.pacers], axis=0)
            names = [constraints.names[at] for at in np.flatnonzero(at_limit & constraints.strict)]
            others = int(np.count_nonzero(at_limit)) - len(names)
        return PolicyHealth(
            sha256=policy.sha256,
            stale=policy.name in self.policies.stale,
            paced=paced is not None and not paced.fixed,
            at_limit=names,
            best_effort_at_limit=others,
        )

    @asynccontextmanager
    async def running(self, _: object) -> AsyncIterator[None]:
        """Follow the files, and keep in step with other workers and machines, until the end."""
        poll = self.settings.poll
        chores = [_repeat(poll, self.policies.refresh), _repeat(poll, self._follow_log)]
        if not self.is_alone:
            chores.append(_repeat(_SECONDS_BETWEEN_COUNTS, self._publish))
        tasks = [asyncio.create_task(chore) for chore in chores]
        stop = threading.Event()
        if self.sync is not None:
            threading.Thread(target=self.sync.run, args=[stop], daemon=True).start()
        yield
        stop.set()
        for task in tasks:
            task.cancel()

    async def _follow_log(self) -> None:
        if self.log is not None:
            self.log.follow()

    async def _publish(self) -> None:
        self._shared.publish(self._own_counts())


async def _repeat(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        with suppress(OSError):  # A disk that is full or away may be back next time.
            await chore()
