"""Rank generated ratings on Spark with 1 GB of driver memory, and on one machine.

Both read the same Parquet files, each in a fresh process. Memory is read from Linux's /proc.
"""

import argparse
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

import evenrank as er
from evenrank.datasets import Marketplace

BY = ["gender", "age"]
RATINGS_PER_USER = 50
ITEMS = 50_000
# The words by which a command line shows what a process is.
ROLES = {
    "SparkSubmit": "driver JVM",
    "CoarseGrainedExecutorBackend": "executor JVM",
    "pyspark.daemon": "executor Python",
}


class Run(NamedTuple):
    seconds: float
    peaks: dict[str, float]
    """The most resident megabytes of any one process, by role."""
    board: pl.DataFrame


def generate(folder: Path, ratings: int) -> int:
    """Write at most this many ratings, and their users."""
    users = ratings * 6 // (5 * RATINGS_PER_USER)  # Drawing an item twice leaves fewer.
    market = Marketplace(n_users=users, n_items=ITEMS, ratings_per_user=RATINGS_PER_USER)
    rows = market.ratings.head(ratings)
    rows.write_parquet(folder / "ratings.parquet")
    market.users.write_parquet(folder / "users.parquet")
    return len(rows)


def on_one_machine(folder: Path) -> Run:
    start = time.perf_counter()
    board = er.rank(folder / "ratings.parquet", users=folder / "users.parquet", by=BY)
    return Run(time.perf_counter() - start, {"Python": peak_megabytes(os.getpid())}, board.items)


def on_spark(folder: Path) -> Run:
    import pyspark
    from pyspark.sql import SparkSession

    from evenrank.spark import rank

    # A local cluster writes its executors' logs under SPARK_HOME.
    for name in ("bin", "jars", "python"):
        (folder / name).symlink_to(Path(pyspark.__file__).parent / name)
    (folder / "RELEASE").touch()
    os.environ |= {
        "SPARK_HOME": str(folder),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SCALA_VERSION": "2.13",
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = {
        "spark.driver.memory": "1g",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings)
    with builder.getOrCreate() as spark:
        start = time.perf_counter()
        ratings = spark.read.parquet(str(folder / "ratings.parquet"))
        board = rank(ratings, users=spark.read.parquet(str(folder / "users.parquet")), by=BY)
        items = pl.DataFrame(board.items.toArrow())
        seconds = time.perf_counter() - start
        peaks = {"driver Python": peak_megabytes(os.getpid())}
        for process in descendants(os.getpid()):
            command = Path(f"/proc/{process}/cmdline").read_text()
            for role in (role for word, role in ROLES.items() if word in command):
                peaks[role] = max(peaks.get(role, 0), peak_megabytes(process))
    return Run(seconds, peaks, items)


def descendants(process: int) -> Iterator[int]:
    for thread in Path(f"/proc/{process}/task").glob("*/children"):
        with suppress(FileNotFoundError):  # The thread has just ended.
            for child in map(int, thread.read_text().split()):
                yield child
                yield from descendants(child)


def peak_megabytes(process: int) -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6


def in_a_fresh_process(work: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(with_errors_as_text, work, *arguments).result()


def with_errors_as_text(work: Callable[..., Any], *arguments: object) -> Any:
    try:
        return work(*arguments)
    except Exception as error:  # One from the JVM cannot be pickled, and would be lost.
        raise RuntimeError(str(error)) from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", type=int, default=50_000_000)
    wanted = parser.parse_args().ratings
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ratings = in_a_fresh_process(generate, folder, wanted)
        alone = in_a_fresh_process(on_one_machine, folder)
        spread = in_a_fresh_process(on_spark, folder)

    print(f"{ratings:,} generated ratings of {len(alone.board):,} items; Robust by gender and age")
    print("| route | seconds | against one machine | peak memory of one process, MB |")
    print("|---|---|---|---|")
    for route, run in {"one machine": alone, "Spark": spread}.items():
        peaks = ", ".join(f"{role} {peak:,.0f}" for role, peak in run.peaks.items())
        print(f"| {route} | {run.seconds:.1f} | {run.seconds / alone.seconds:.1f}× | {peaks} |")
    scores = [run.board.sort("item_id")["score"] for run in (alone, spread)]
    print(f"Largest difference in a score: {(scores[0] - scores[1]).abs().max():.1e}")


if __name__ == "__main__":
    main()
