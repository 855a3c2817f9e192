"""What the workers of one machine share, as files in a private folder.

Locks are the system's own on those files, so a worker that is killed leaves none behind.
"""

import json
import mmap
import multiprocessing
import os
import tempfile
import threading
import weakref
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evenrank.reranking.pacing.pacer import Lock, Share

Counts: TypeAlias = Counter[tuple[str, ...]]


class SharedNumber:
    """A number that is the same for all the workers. It starts at 0."""

    def __init__(self) -> None:
        self._cell: NDArray[Any] = np.zeros(1)
        self._lock: Lock = threading.Lock()

    @property
    def value(self) -> float:
        """What any worker last made it."""
        return float(self._cell[0])

    @value.setter
    def value(self, value: float) -> None:
        self._cell[0] = value

    def increment(self) -> None:
        """Add 1, whatever other workers add meanwhile."""
        with self._lock:
            self._cell[0] += 1

    def share(self, share: Share) -> None:
        """Keep it where the other workers keep theirs."""
        self._cell, self._lock = share(self._cell)


class WorkerState:
    """What a worker has in common with the others. A lone worker keeps it all in its memory."""

    def __init__(self) -> None:
        self._numbers: dict[str, SharedNumber] = {}

    def number(self, name: str) -> SharedNumber:
        """The number that every worker has under this name."""
        if name not in self._numbers:
            number = SharedNumber()
            number.share(partial(self.attach, name))
            self._numbers[name] = number
        return self._numbers[name]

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
        super().__init__()
        self._folder = folder
        self._own = folder / f"{os.urandom(8).hex()}.counts"
        self._attached: weakref.WeakValueDictionary[str, _FileLock] = weakref.WeakValueDictionary()
        self._counts: dict[Path, bytes] = {}
        """Each worker's file of counts, as it was last seen."""
        self._make_folder()
        self._leadership = self._open_leadership()

    def attach(self, name: str, state: NDArray[Any]) -> tuple[NDArray[Any], Lock]:
        path = self._folder / name
        self._make_folder()
        _create(path, state.tobytes())
        lock = self._attached[name] = _FileLock(os.open(path, os.O_RDWR))
        return np.frombuffer(mmap.mmap(lock.descriptor, state.nbytes), state.dtype), lock

    def holds(self, name: str) -> bool:
        return name in self._attached and not self._attached[name].is_removed()

    def discard(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)

    def leads(self) -> bool:
        return self._leadership.keep()

    def publish(self, counts: Counts) -> None:
        self._restore()
        content = json.dumps(list(counts.items())).encode()
        if content != self._counts.get(self._own):
            draft = self._own.with_suffix(".draft")
            draft.write_bytes(content)
            draft.replace(self._own)
            self._counts[self._own] = content

    def total(self, counts: Counts) -> Counts:
        with suppress(OSError):
            self.publish(counts)  # Or the next scrape, by another worker, could show less.
        total = counts.copy()
        for path, content in self._counts.items():
            if path != self._own:
                total.update({tuple(key): count for key, count in json.loads(content)})
        return total

    def _restore(self) -> None:
        """Read the workers' counts, and put back what was removed, as systemd does at a logout."""
        self._make_folder()
        if self._leadership.is_removed():
            self._leadership = self._open_leadership()
        for name, number in self._numbers.items():
            if not self.holds(name):
                number.share(partial(self.attach, name))
        for path in {*self._counts, *self._folder.glob("*.counts")}:
            try:
                self._counts[path] = path.read_bytes()
            except FileNotFoundError:
                _create(path, self._counts.get(path, b"[]"))

    def _make_folder(self) -> None:
        parent = multiprocessing.parent_process()
        if parent is None or parent.is_alive():  # Without it, nobody would remove the folder again.
            self._folder.mkdir(0o700, exist_ok=True)
        # Once the folder is gone, any user can take its name.
        if self._folder.lstat().st_uid != os.geteuid():
            raise PermissionError(f"{self._folder} belongs to another user")

    def _open_leadership(self) -> "_FileLock":
        return _FileLock(os.open(self._folder / "leader", os.O_CREAT | os.O_RDWR))


def _create(path: Path, content: bytes) -> None:
    """Make the file, whole at once, unless another worker has."""
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(content)
        draft.flush()
        with suppress(FileExistsError):
            path.hardlink_to(draft.name)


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

    def is_removed(self) -> bool:
        """Whether the file has lost its name, so that no other process can open it."""
        return os.fstat(self.descriptor).st_nlink == 0

    def keep(self) -> bool:
        """Hold the lock for good, unless another process does."""
        with suppress(BlockingIOError):
            self._fcntl.flock(self.descriptor, self._fcntl.LOCK_EX | self._fcntl.LOCK_NB)
            return True
        return False
