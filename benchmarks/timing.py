"""Timing in one run: contenders take turns, and each keeps its best round."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

PYTHON = sys.executable
EVENRANK = [PYTHON, "-m", "evenrank"]

# A child's peak memory starts from its parent's, so a small go-between does the measuring.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status != 0)
"""


class Row(NamedTuple):
    """One line of the table. With `at_most`, the ratio is ours over the peer's."""

    job: str
    peer: str
    ours: float
    theirs: float
    target: float | None = None
    at_most: bool = False
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs if self.at_most else self.theirs / self.ours

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        return self.ratio <= self.target if self.at_most else self.ratio >= self.target

    def __str__(self) -> str:
        ours, theirs = (_quantity(each, self.unit) for each in (self.ours, self.theirs))
        ratio = f"{self.ratio:.2f}× as much" if self.at_most else f"{self.ratio:.1f}× as fast"
        target = "" if self.target is None else f"{'≤' if self.at_most else '≥'} {self.target:g}×"
        target += "" if self.met else " MISSED"
        return f"| {self.job} | {ours} | {self.peer} | {theirs} | {ratio} | {target} |"


def _quantity(value: float, unit: str) -> str:
    if unit == "B":
        return f"{value / 1e6:,.0f} MB"
    scale, name = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{value * scale:.3g} {name}"


def best_times(*contenders: Callable[[], object], rounds: int = 5) -> list[float]:
    """The least time of each contender."""
    best = [float("inf")] * len(contenders)
    for _ in range(rounds):
        for place, contender in enumerate(contenders):
            start = time.perf_counter()
            contender()
            best[place] = min(best[place], time.perf_counter() - start)
    return best


class Usage(NamedTuple):
    seconds: float
    peak_bytes: float


def best_usage(
    *commands: Sequence[object], rounds: int = 3, environment: Mapping[str, str] = {}
) -> list[Usage]:
    """The least time and the least peak memory of each whole process."""
    runs: list[list[list[float]]] = [[] for _ in commands]
    for _ in range(rounds):
        for own, command in zip(runs, commands, strict=True):
            ran = subprocess.run(
                [PYTHON, "-S", "-c", _MEASURE, *map(str, command)],
                capture_output=True,
                text=True,
                # An installed package has its bytecode; an editable one must be let to write it.
                env={**os.environ, "PYTHONDONTWRITEBYTECODE": "", **environment},
            )
            if ran.returncode:
                raise SystemExit(f"{command} failed:\n{ran.stderr}")
            own.append(list(map(float, ran.stdout.split())))
    return [Usage(*map(min, zip(*own, strict=True))) for own in runs]


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold evenrank and BLAS to one thread."""
    from threadpoolctl import threadpool_limits

    os.environ["EVENRANK_THREADS"] = "1"
    with threadpool_limits(1):
        yield
    del os.environ["EVENRANK_THREADS"]


def require(condition: object, what: str) -> None:
    """Stop where two contenders do not give the same answer."""
    if not condition:
        raise SystemExit(f"No comparison is possible: {what}.")
