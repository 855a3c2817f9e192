"""How each constraint's share runs over a replayed log, as a table and in words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints, Sparse, ratio
from evenrank.reranking.fitting.results import ration_in_words
from evenrank.reranking.pacing.pacer import NEARLY_MET
from evenrank.reranking.selection.constraints import ConstraintSet, counts_by
from evenrank.tables.columns import TIMESTAMP

_BEST_EFFORT = "best-effort floors within a tenth, so far"
_WINDOW = 2_000
_FEWEST_WINDOWS = 6


class RunningShares(NamedTuple):
    """Running sums of some lists' slots, with a row for the start and for each step."""

    strict: Floats
    weights: Floats
    best_effort_met: Floats

    @classmethod
    def of(
        cls, constraints: ConstraintSet, members: Sparse, items: Ints, ends: Ints
    ) -> "RunningShares":
        strict = constraints.strict
        by_place = constraints.slot_weights(items.shape[1])
        counts = np.zeros(len(strict))
        total = 0.0
        rows = [(counts[strict], total, np.nan)]
        for step in np.split(items, ends[:-1]):
            one_row = np.zeros(len(step), np.int64)
            counts += counts_by(members, step, by_place, one_row, (1, len(strict)))[0]
            total += (step >= 0).sum(axis=0) @ by_place
            met = (counts >= NEARLY_MET * constraints.stated_shares * total)[~strict]
            rows.append((counts[strict], total, float(ratio(met.sum(), len(met)))))
        return cls(*map(np.array, zip(*rows, strict=True)))

    def windows(self, steps: int) -> Floats:
        """The strict constraints' shares over each run of so many steps."""
        weights = self.weights[steps:] - self.weights[:-steps]
        return ratio(self.strict[steps:] - self.strict[:-steps], weights[:, None])


def _steps_in_a_window(ends: Ints) -> int:
    return max(1, round(len(ends) * min(_WINDOW / int(ends[-1]), 1 / _FEWEST_WINDOWS)))


def share_table(
    constraints: ConstraintSet, runs: dict[str, RunningShares], ends: Ints, seconds: Floats | None
) -> pl.DataFrame:
    steps = _steps_in_a_window(ends)
    size = int(constraints.strict.sum())
    ends = ends[steps - 1 :]
    names = [*constraints.names[:size], _BEST_EFFORT]
    signs = np.append(constraints.signs[:size], 0)
    wanted = np.append(constraints.shares[:size], 0)
    columns: dict[str, Any] = {"requests": np.tile(ends, len(names))}
    if seconds is not None:
        moments = (1e3 * seconds[columns["requests"] - 1]).astype("datetime64[ms]")
        columns[TIMESTAMP] = moments
    columns["value"] = np.repeat(names, len(ends))
    for side, sign in {"floor": 1, "ceiling": -1}.items():
        columns[side] = np.repeat(np.where(signs == sign, wanted, np.nan), len(ends))
    for name, run in runs.items():
        columns[name] = np.append(run.windows(steps).T, run.best_effort_met[steps:])
    table = pl.DataFrame(columns, nan_to_null=True)
    return table[: size * len(ends)] if constraints.strict.all() else table


def _stated(constraints: ConstraintSet, at: int) -> str:
    side = "floor" if constraints.signs[at] > 0 else "ceiling"
    return f"{side} of {constraints.shares[at]:.2%} for {constraints.names[at]}"


def comparisons(
    constraints: ConstraintSet, runs: dict[str, RunningShares], ends: Ints
) -> Iterator[str]:
    steps = _steps_in_a_window(ends)
    ways = {"live": "live", "fixed": "at fixed prices"}
    shown = {ways[name]: runs[name] for name in ways if name in runs}
    windows = {way: run.windows(steps) for way, run in shown.items()}
    for at in range(constraints.strict.sum()):
        worst = np.fmin if constraints.signs[at] > 0 else np.fmax
        figures = (
            f"{way} {ratio(run.strict[-1, at], run.weights[-1]):.2%} "
            f"({worst.reduce(windows[way][:, at]):.2%})"
            for way, run in shown.items()
        )
        over = f"over the log (and its worst {ends[steps - 1]:,} requests)"
        yield f"The {_stated(constraints, at)}, {over}: {', '.join(figures)}."
    if not constraints.strict.all():
        figures = (f"{way} {run.best_effort_met[-1]:.1%}" for way, run in shown.items())
        yield f"Best-effort floors within a tenth: {', '.join(figures)}."
        yield from ration_in_words(constraints.ration)


def misses(constraints: ConstraintSet, run: RunningShares, tolerances: Floats) -> Iterator[str]:
    counts = run.strict[-1]
    weight = run.weights[-1]
    size = run.strict.shape[1]
    behind = constraints.signs[:size] * (constraints.shares[:size] * weight - counts)
    for at in np.flatnonzero(behind > tolerances[:size]).tolist():
        yield (
            f"This log misses the {_stated(constraints, at)} even at the highest price: it gives "
            f"{counts[at] / weight:.2%}. Loosen it, or supply more candidates."
        )
