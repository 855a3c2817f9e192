"""From raw ratings to candidates: filter, hold out, tune, train and test."""

from typing import Any, Literal, NamedTuple

import polars as pl

from evenrank.datasets import splits
from evenrank.datasets.interactions import read_interactions
from evenrank.evaluation import evaluate_lists
from evenrank.recommender import nmf
from evenrank.tables.columns import USER
from evenrank.tables.reading import Reading
from evenrank.tables.table import TableLike


class Trained(NamedTuple):
    """The candidates, the ratings on each side of the split, and what was done."""

    candidates: pl.DataFrame
    train: pl.DataFrame
    test: pl.DataFrame | None
    counts: dict[str, int]
    summary: dict[str, Any]


def train_and_test(
    ratings: TableLike,
    reading: Reading,
    *,
    n: int,
    factors: int | None,
    core: int | None,
    split: Literal["random", "temporal"] | None,
    test_share: float,
    per_user: bool,
    seed: int,
) -> Trained:
    """Run every step that is asked for. With no `factors`, they are tuned."""
    table = read_interactions(ratings, reading).table
    if split == "temporal":
        splits.checked_times(table)  # Here, an error can still name the file's own row.
    train = table.frame if core is None else splits.k_core(table.frame, core)
    test = None
    summary: dict[str, Any] = {"inputs": {"ratings": table.notes}, "seed": seed}
    counts = {"rows_outside_the_core": len(table.frame) - len(train)}
    if split is not None:
        hold_out = splits.temporal_split if split == "temporal" else splits.random_split
        train, test = hold_out(train, test_share=test_share, per_user=per_user, seed=seed)
        counts["rows_held_out"] = len(test)
    if factors is None:
        factors, tried = nmf.tune_factors(train, seed=seed)
        summary["tried"] = tried.to_dicts()
    candidates = nmf.recommend(train, n, factors=factors, seed=seed)
    counts |= {"rows_trained_on": len(train), "factors": factors, "candidates": len(candidates)}
    if test is not None and (served := test.join(candidates, on=USER, how="semi")).height:
        summary["test"] = evaluate_lists(candidates, test=served, k=10).overall
    return Trained(candidates, train, test, counts, summary | counts)
