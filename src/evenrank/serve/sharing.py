"""What the workers of one machine share, as files in a private folder.

Locks are the system's own on those files, so a worker that is killed leaves none behind.
"""

import json
import mmap
import os
import threading
import weakref
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evenrank.reranking.pacing.pacer import Lock

Counts: TypeAlias = Counter[tuple[str, ...]]


class WorkerState:
    """What a worker has in common with the others. A lone worker keeps it all in its memory."""

    def attach(self, name: str, state: NDArray[Any]) -> tuple[NDArray[Any], Lock]:
        """The bytes that every worker uses under this name, and their lock. The first sets them."""
        return state, threading.Lock()

    def holds(self, name: str) -> bool:
        """Whether what was attached is still what the others would get."""
        return True

    def discard(self, name: str) -> None:
        """Let go of what was attached. Workers that still use it are not disturbed."""

    def leads(self) -> bool:
        """Whether this is the one worker that does what must be done once."""
        return True

    def publish(self, counts: Counts) -> None:
        """Let the others see this worker's counts."""

    def total(self, counts: Counts) -> Counts:
        """This worker's counts, plus those that the others have published, dead or alive."""
        return counts


class SharedFolder(WorkerState):
    """The state of one of several workers, in files that they all open."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._own = folder / f"{os.urandom(8).hex()}.counts"
        self._leadership = _FileLock(os.open(folder / "leader", os.O_CREAT | os.O_RDWR))
        self._attached: weakref.WeakValueDictionary[str, _FileLock] = weakref.WeakValueDictionary()
        self._published: Counts = Counter()

    def attach(self, name: str, state: NDArray[Any]) -> tuple[NDArray[Any], Lock]:
        path = self._folder / name
        draft = self._own.with_suffix(".state")
        try:
            draft.write_bytes(state.tobytes())
            with suppress(FileExistsError):
                path.hardlink_to(draft)
        finally:
            draft.unlink(missing_ok=True)
        lock = self._attached[name] = _FileLock(os.open(path, os.O_RDWR))
        return np.frombuffer(mmap.mmap(lock.descriptor, state.nbytes), state.dtype), lock

    def holds(self, name: str) -> bool:
        return name in self._attached and os.fstat(self._attached[name].descriptor).st_nlink > 0

    def discard(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)

    def leads(self) -> bool:
        return self._leadership.keep()

    def publish(self, counts: Counts) -> None:
        if counts != self._published:
            draft = self._own.with_suffix(".draft")
            draft.write_text(json.dumps(list(counts.items())))
            draft.replace(self._own)
            self._published = counts

    def total(self, counts: Counts) -> Counts:
        self.publish(counts)  # Or the next scrape, by another worker, could show less.
        total: Counts = Counter()
        for path in self._folder.glob("*.counts"):
            total.update({tuple(key): count for key, count in json.loads(path.read_text())})
        return total


class _FileLock:
    """Keeps out other processes, and other threads, which a file's lock alone would let in."""

    def __init__(self, descriptor: int) -> None:
        import fcntl  # Windows has none, and serves with one process.

        self.descriptor = descriptor
        self._threads = threading.Lock()
        self._fcntl = fcntl
        weakref.finalize(self, os.close, descriptor)

    def __enter__(self) -> None:
        self._threads.acquire()
        self._fcntl.flock(self.descriptor, self._fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        self._fcntl.flock(self.descriptor, self._fcntl.LOCK_UN)
        self._threads.release()

    def keep(self) -> bool:
        """Hold the lock for good, unless another process does."""
        with suppress(BlockingIOError):
            self._fcntl.flock(self.descriptor, self._fcntl.LOCK_EX | self._fcntl.LOCK_NB)
            return True
        return False
