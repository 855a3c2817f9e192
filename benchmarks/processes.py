"""Whole processes: start-up, growth with the input, and a million users."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks import workloads
from benchmarks.timing import EVENRANK, PYTHON, Row, best_usage, require
from benchmarks.workloads import Workload
from evenrank.datasets import Marketplace

_IMPORTS = [PYTHON, "-c", "import numba, polars"]


def _rank_command(market: Marketplace, folder: Path, rows: int | None = None) -> list[object]:
    market.ratings[:rows].write_csv(folder / "ratings.csv")
    market.users.write_csv(folder / "users.csv")
    tables = folder / "ratings.csv", "--users", folder / "users.csv", "--by", "gender"
    return [*EVENRANK, "rank", *tables, "-o", folder / "board.csv"]


def _rerank_command(work: Workload, folder: Path) -> list[object]:
    work.candidates.write_parquet(folder / "candidates.parquet")
    work.history.write_parquet(folder / "history.parquet")
    work.items.write_csv(folder / "items.csv")
    protect = [f"--protect={name}={','.join(values)}" for name, values in work.protect.items()]
    tables = "--items", folder / "items.csv", "--history", folder / "history.parquet"
    output = "-o", folder / "lists.parquet"
    return [*EVENRANK, "rerank", folder / "candidates.parquet", *tables, *protect, *output]


def start_up() -> Iterator[Row]:
    peer = "`import numba, polars`"
    with TemporaryDirectory() as name:
        folder = Path(name)
        commands = {
            "rank": _rank_command(Marketplace(n_users=20, ratings_per_user=2), folder, 10),
            "rerank": _rerank_command(workloads.generated(1, 10), folder),
        }
        targets = {"rank": (1.5, 15), "rerank": (3, 10)}
        for job, command in commands.items():
            most, most_at_first = targets[job]
            cache = {"NUMBA_CACHE_DIR": str(folder / job)}
            (first,) = best_usage(command, rounds=1, environment=cache)
            ours, theirs = best_usage(command, _IMPORTS, rounds=7, environment=cache)
            yield Row(f"a ten-row `{job}`", peer, ours.seconds, theirs.seconds, most, True)
            yield Row(
                "its first run, compiling", peer, first.seconds, theirs.seconds, most_at_first, True
            )
        empty_cache = {"NUMBA_CACHE_DIR": str(folder / "warm")}
        (warm,) = best_usage([*EVENRANK, "warm"], rounds=1, environment=empty_cache)
        yield Row("`evenrank warm`", peer, warm.seconds, theirs.seconds, None, True)
    ours, theirs = best_usage([*EVENRANK, "--help"], _IMPORTS, rounds=7)
    yield Row("`evenrank --help`", peer, ours.seconds, theirs.seconds, 0.5, True)


def _repeated(work: Workload, times: int) -> Workload:
    def copies(frame: pl.DataFrame) -> pl.DataFrame:
        shifted = (frame.with_columns(pl.col("user_id") + copy * 10**6) for copy in range(times))
        return pl.concat(shifted)

    return work._replace(candidates=copies(work.candidates), history=copies(work.history))


def growth() -> Iterator[Row]:
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        sizes = {1: Path(small), 10: Path(large)}
        ranks = [
            _rank_command(
                Marketplace(n_users=6_040 * times, n_items=3_700, ratings_per_user=240), at
            )
            for times, at in sizes.items()
        ]
        reranks = [
            _rerank_command(_repeated(workloads.usual(), times), at) for times, at in sizes.items()
        ]
        for job, commands in {
            "`rank`, 10 million ratings": ranks,
            "`rerank`, 60,400 users": reranks,
        }.items():
            once, tenfold = best_usage(*commands)
            yield Row(job, "a tenth of them", tenfold.seconds, once.seconds, 12, True)
            yield Row(
                "its peak memory",
                "a tenth of them",
                tenfold.peak_bytes,
                once.peak_bytes,
                12,
                True,
                "B",
            )


def million_users() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        folder, work = Path(name), workloads.generated(50_000)
        once = _rerank_command(work, folder)
        (small,) = best_usage(once, rounds=1)
        large = _repeated(work, 20)
        # Ten ratings a user: the history is held in memory while it is profiled.
        history = large.history.filter(pl.int_range(pl.len()).over("user_id") < 10)
        command = _rerank_command(large._replace(history=history), folder)
        del large, history
        ofair, fitted = best_usage(
            [*command, "--method", "ofair"], [*command, "--share", "0.5"], rounds=1
        )
        rows = pl.scan_parquet(folder / "lists.parquet").select(pl.len()).collect().item()
        require(rows > 9_990_000, "some users have no list")
    job = "`rerank`, 1,000,000 users × 200, streamed"
    yield Row(job, "50,000 users", ofair.seconds, small.seconds, None, True)
    yield Row("its peak memory", "the limit", ofair.peak_bytes, 2e9, 1, True, "B")
    yield Row("the same, fitting `Targets`", "OFAiR", fitted.seconds, ofair.seconds, None, True)
    yield Row("its peak memory", "OFAiR", fitted.peak_bytes, ofair.peak_bytes, None, True, "B")
