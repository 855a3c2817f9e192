"""The policies in use, which follow their files."""

import asyncio
import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.pacing.paced_selector import PacedSelector
from evenrank.reranking.pacing.pacer import Pacer
from evenrank.reranking.policy import saving
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.policy.stated import StatedPolicy
from evenrank.reranking.requests.reranker import RequestReranker
from evenrank.serve.answering import warm
from evenrank.serve.counters import ExposureCounters
from evenrank.serve.settings import ServiceSettings
from evenrank.serve.sharing import Counts, SharedNumber, WorkerState

SUFFIX = ".evenrank"
Stamp = tuple[int, ...] | None


class LoadedPolicy(NamedTuple):
    """One version of a policy file, ready to answer."""

    name: str
    sha256: str
    loaded_at: float
    reranker: RequestReranker
    counters: ExposureCounters
    checksum: str
    """That of the stated policy, which a refit or a refresh leaves as it is."""

    def __str__(self) -> str:
        return f"{self.name} {self.sha256[:12]} ({self.reranker.policy.method.name})"

    @property
    def pacers(self) -> list[Pacer]:
        """One for each length that has prices."""
        return self.reranker.paced.pacers if self.reranker.paced else []

    def state_names(self) -> list[str]:
        """What each pacer's state is shared under."""
        digest = hashlib.sha256(f"{self.name} {self.sha256}".encode()).hexdigest()
        return [f"{digest}.{pacer.k}" for pacer in self.pacers]


class WatchedPolicies:
    """A request takes its policy from `loaded` once, so one version answers it wholly."""

    def __init__(self, settings: ServiceSettings, shared: WorkerState) -> None:
        self._settings = settings
        self._shared = shared
        self.is_folder = settings.path.is_dir()
        self.stale: set[str] = set()
        """The names whose file was refused."""
        self._lifetimes: defaultdict[str, Counts] = defaultdict(Counter)
        self._stamps: dict[str, Stamp] = {}
        self.loaded: dict[str, LoadedPolicy] = {}
        self._load_all()

    def _load_all(self) -> None:
        """Start with the good files, if there are any."""
        files = self._files()
        if not files:
            raise InputError(f"no file here ends in {SUFFIX}.", source=self._settings.path)
        errors = {}
        for name, path in files.items():
            try:
                self.loaded[name] = self._load(name, path)
            except Exception as error:
                # Other workers have an earlier version, and this one would answer 404 beside them.
                if self._is_served(name).value:
                    raise
                errors[name] = error
        if not self.loaded:
            raise next(iter(errors.values()))
        for name in self.loaded:
            self._is_served(name).value = True
        for name, reason in errors.items():
            self._refuse(name, reason)

    def refused_files(self) -> list[str]:
        """The names of the files that are not in use, though they should be."""
        suffix = SUFFIX if self.is_folder else self._settings.path.suffix
        return sorted(name + suffix for name in self.stale)

    def counts(self) -> Iterator[tuple[tuple[str, ...], int]]:
        """Each key starts with a policy's name, and its checksum or else "" for all versions."""
        for name, policy in self.loaded.items():
            for key, count in policy.counters.settled().items():
                yield (name, policy.sha256, *key), count
        for name, lifetime in list(self._lifetimes.items()):
            for key, count in lifetime.items():
                yield (name, "", *key), count

    async def refresh(self) -> None:
        """Take up changed files. Polling also sees a moved link, or a write by another machine."""
        files = await asyncio.to_thread(self._files)
        # A folder that is gone or empty is a fault, not a wish to serve nothing.
        files = files or {name: self._settings.path / f"{name}{SUFFIX}" for name in self.loaded}
        for name in self._stamps.keys() - files:
            del self._stamps[name]
            self.stale.discard(name)
            if name in self.loaded:
                self._close(self.loaded.pop(name))
                self._is_served(name).value = False
                self._report(name, "removed", f"Removed policy {name}.")
        for name, path in files.items():
            changed = await asyncio.to_thread(_stamp, path) != self._stamps.get(name, ())
            if changed or not (name in self.stale or self._in_step(self.loaded[name])):
                await self._replace(name, path)

    def _files(self) -> dict[str, Path]:
        if not self.is_folder:
            return {self._settings.path.stem: self._settings.path}
        paths = sorted(self._settings.path.glob(f"[!.]*{SUFFIX}"))
        return {path.stem: path for path in paths if path.stem.isprintable()}

    def _is_served(self, name: str) -> SharedNumber:
        return self._shared.number(f"{hashlib.sha256(name.encode()).hexdigest()}.served")

    def _in_step(self, policy: LoadedPolicy) -> bool:
        """Whether other workers would get the same prices.

        Not if the shared folder was removed, or if another worker saw a change of file that was
        undone before this one looked.
        """
        return all(map(self._shared.holds, policy.state_names()))

    async def _replace(self, name: str, path: Path) -> None:
        old = self.loaded.get(name)
        try:
            fresh = await asyncio.to_thread(self._load, name, path)
        except Exception as error:  # Whatever is wrong with the file, the old policy still works.
            self._refuse(name, error)
            return
        self.loaded[name] = fresh
        self.stale.discard(name)
        if old and old is not fresh:
            self._close(old, keep_state=old.sha256 == fresh.sha256)
        self._report(name, "loaded", f"Loaded policy {fresh}.")
        self._is_served(name).value = True

    def _refuse(self, name: str, error: Exception) -> None:
        self.stale.add(name)
        reason = repr(error)
        if isinstance(error, InputError):
            reason = error.worded(Option.on_command_line)
        old = self.loaded.get(name)
        outcome = f"Kept policy {old}" if old else f"Refused policy {name}"
        self._report(name, "refused", f"{outcome}: {reason}")

    def _close(self, policy: LoadedPolicy, *, keep_state: bool = False) -> None:
        policy.counters.close()
        for name in () if keep_state else policy.state_names():
            self._shared.discard(name)

    def _report(self, name: str, outcome: str, line: str) -> None:
        if self._shared.leads():
            self._lifetimes[name]["reloads", outcome] += 1
            self._settings.say(line)

    def _load(self, name: str, path: Path) -> LoadedPolicy:
        while True:
            self._stamps[name] = _stamp(path)
            policy, sources = saving.load(path)
            with path.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            if self._stamps[name] == _stamp(path):  # Or else the checksum may be a later file's.
                break
        old = self.loaded.get(name)
        reading = sources.reading
        if old and old.sha256 == sha256 and self._in_step(old):
            return old
        # On prices of its own, since no one sees these lists.
        warm(RequestReranker(policy, reading, self._paced(policy, path)))
        paced = self._paced(policy, path)
        counters = ExposureCounters(policy, self._lifetimes[name])
        if paced and old and old.reranker.paced:
            paced.take_over(old.reranker.paced)
        reranker = RequestReranker(policy, reading, paced)
        checksum = StatedPolicy.of(policy, reading).checksum
        fresh = LoadedPolicy(name, sha256, time.time(), reranker, counters, checksum)
        for pacer, state in zip(fresh.pacers, fresh.state_names(), strict=True):
            pacer.share(partial(self._shared.attach, state))
        return fresh

    def _paced(self, policy: Policy, path: Path) -> PacedSelector | None:
        if not isinstance(policy.method, Targets):
            return None
        if (fixed := self._settings.fixed_prices) and policy.learned is None:
            advice = "Fit it, or leave out {}.", Option("fixed_prices")
            raise InputError("this policy has no fitted prices.", *advice, source=path)
        return PacedSelector(policy, fixed=fixed)


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
