"""Ranking a generated export beside Polars and DuckDB, and 25 million ratings beside pandas."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import evenrank as er
from benchmarks import duckdb_rank, pandas_rank, polars_rank, workloads
from benchmarks.timing import EVENRANK, PYTHON, Row, best_times, best_usage, require
from evenrank.arrays import owners
from evenrank.datasets import Marketplace
from evenrank.reputation.methods.agreement import iterate
from evenrank.reputation.rating_shard import shard_ratings
from evenrank.tables.ratings.checked import RatingOptions, read_ratings
from evenrank.tables.reading import Reading


def export(ratings: int = 10_000_000) -> pl.DataFrame:
    """Generated reviews as a site exports them: text ids and text dates, in order of time."""
    market = Marketplace(
        n_users=ratings * 6 // 100,
        one_time_reviewers=ratings * 14 // 100,
        n_items=ratings * 27 // 1000,
        ratings_per_user=14.4,
    )

    def text(column: str, prefix: str, digits: int) -> pl.Expr:
        scattered = (pl.col(column) + 1) * 2_654_435_761 % 10**digits
        return (prefix + scattered.cast(pl.String).str.zfill(digits)).alias(column)

    dates = pl.from_epoch("timestamp").dt.strftime("%Y-%m-%d %H:%M:%S")
    ids = text("user_id", "A", 12), text("item_id", "B0", 8)
    return market.ratings.sort("timestamp").select(*ids, "rating", dates)


def site_export() -> Iterator[Row]:
    scripts = {"Polars": polars_rank.__file__, "DuckDB": duckdb_rank.__file__}
    with TemporaryDirectory() as name:
        folder = Path(name)
        large = folder / "large.csv"
        small = folder / "small.csv"
        board = folder / "board.csv"
        export().write_csv(large)
        export(1_000_000).write_csv(small)
        for script in scripts.values():
            _check_peer(script, folder)
        rank = [*EVENRANK, "rank", "-o", board]
        tenth, halved, queued, bayes, default, *peers = best_usage(
            [*rank, small],
            [*rank, large, "--half-life", 365],
            [*rank, large, "--bombings-out", folder / "queue.csv"],
            [*rank, large, "--method", "bayes"],
            [*rank, large],
            *([PYTHON, script, large, folder / f"{of}.csv"] for of, script in scripts.items()),
        )
        for library in scripts:
            require(_have_equal_means(board, folder / f"{library}.csv"), f"{library} differs")
    library, peer = min(zip(scripts, peers, strict=True), key=lambda each: each[1].seconds)
    script = f"a Bayesian average in {library}, the faster"
    whole = "`rank`, an export of 10 million reviews, CSV to CSV"
    for job, name, usage, other, most in [
        (whole, script, default, peer, (1.15, 1)),
        ("the same with `--half-life`", script, halved, peer, (None, None)),
        ("the same with `--bombings-out`", script, queued, peer, (None, None)),
        ("the same `rank`", "`--method bayes`", default, bayes, (1.2, None)),
        ("the same `rank`", "a tenth of the export", default, tenth, (12, 12)),
    ]:
        yield Row(job, name, usage.seconds, other.seconds, most[0], True)
        yield Row("its peak memory", name, usage.peak_bytes, other.peak_bytes, most[1], True, "B")


def _check_peer(script: str, folder: Path) -> None:
    """The export repeats no review, so try the script on some that are repeated."""
    reviews = export(10_000)
    source, ours, theirs = (folder / f"{name}.csv" for name in ("repeated", "ours", "theirs"))
    pl.concat([reviews, reviews.filter(rating=1)]).write_csv(source)
    er.rank(source).items.write_csv(ours)
    subprocess.run([PYTHON, script, source, theirs], check=True)
    require(_have_equal_means(ours, theirs), f"{script} counts a person twice")


def _have_equal_means(ours: Path, theirs: Path) -> bool:
    mine, peer = (pl.read_csv(path).sort("item_id")["mean"] for path in (ours, theirs))
    return np.allclose(mine, peer)


def reputation() -> Iterator[Row]:
    ratings = workloads.ratings_25_million()
    size = f"{len(ratings) / 1e6:.0f} million ratings"
    yield _iteration(ratings, size)
    robust, agreement = best_times(
        lambda: er.rank(ratings), lambda: er.rank(ratings, method=er.Agreement()), rounds=3
    )
    yield Row(
        "`Robust` on those, frame to frame", "`Agreement`", robust, agreement, 3, at_most=True
    )
    with TemporaryDirectory() as folder:
        yield from _whole_process(ratings, Path(folder), "that CSV to CSV")
        shuffled = ratings.sample(fraction=1, shuffle=True, seed=0)
        yield from _whole_process(shuffled, Path(folder), "rows shuffled")


def _iteration(ratings: pl.DataFrame, size: str) -> Row:
    read = read_ratings(ratings, Reading(), RatingOptions())
    shards = shard_ratings(read, np.zeros(len(read.user_ids), np.uint32)).shards
    scores = np.random.default_rng(0).uniform(2, 5, len(read.item_ids))
    flat = owners(read.offsets), read.items.astype(np.intp), read.values.astype(float)

    def ours() -> np.ndarray:
        sums = shards.total(partial(iterate, scores, 0.1))
        return sums[1::2] / sums[0::2]

    def theirs() -> np.ndarray:
        return pandas_rank.iterate(*flat, np.diff(read.offsets), scores, 0.1)[1]

    require(np.allclose(ours(), theirs(), rtol=1e-11), "NumPy gives other scores")
    mine, peer = best_times(ours, theirs, rounds=9)
    return Row(f"one reputation iteration, {size}", "NumPy `bincount`", mine, peer, 15)


def _whole_process(ratings: pl.DataFrame, folder: Path, name: str) -> Iterator[Row]:
    source, outputs = folder / "ratings.csv", [folder / "ours.csv", folder / "theirs.csv"]
    ratings.write_csv(source)
    ours, theirs = best_usage(
        [*EVENRANK, "rank", source, "--method", "agreement", "-o", outputs[0]],
        [PYTHON, pandas_rank.__file__, source, outputs[1]],
    )
    mine, peer = (pl.read_csv(path).sort("item_id")["score"] for path in outputs)
    require(np.allclose(mine, peer, rtol=0, atol=1e-7), "pandas gives other scores")
    job, script = f"`rank --method agreement`, {name}", "pandas and NumPy script"
    yield Row(job, script, ours.seconds, theirs.seconds)
    yield Row("its peak memory", script, ours.peak_bytes, theirs.peak_bytes, None, True, "B")
