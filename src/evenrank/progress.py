"""Where long work says what it is doing. Nothing is shown unless a shell listens."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Step = TypeVar("Step")

listener: ContextVar[Callable[[str, int, int | None], None] | None] = ContextVar(
    "listener", default=None
)
_compiling_listeners: list[Callable[[bool], None]] = []


def announce(doing: str, done: int = 0, total: int | None = None) -> None:
    """Say what is under way and, where known, how far it has come."""
    if show := listener.get():
        show(doing, done, total)


def announce_compiling(under_way: bool) -> None:
    """Say that the work waits for a kernel to compile, or no longer does."""
    for show in _compiling_listeners:
        show(under_way)


@contextmanager
def hearing_compiles(show: Callable[[bool], None]) -> Iterator[None]:
    """Listen to `announce_compiling`, from every thread and inside every step."""
    _compiling_listeners.append(show)
    try:
        yield
    finally:
        _compiling_listeners.remove(show)


def track(steps: Collection[Step], doing: str) -> Iterator[Step]:
    """Yield the steps while counting them off; work inside a step stays quiet."""
    show = listener.get()
    listener.set(None)
    try:
        for done, step in enumerate(steps):
            if show:
                show(doing, done, len(steps))
            yield step
    finally:
        listener.set(show)
