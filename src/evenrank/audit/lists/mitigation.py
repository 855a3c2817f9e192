"""What floors cost at each level of the baseline, and the command that sets them."""

import shlex
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from evenrank.arrays import ratio
from evenrank.audit.lists.floor_search import LOW, NEAR_ENOUGH, FloorSearch
from evenrank.audit.lists.shares import Column
from evenrank.evaluation.resampling import with_interval
from evenrank.evaluation.thirds import worst_third
from evenrank.options import Option
from evenrank.progress import track
from evenrank.reranking.fitting.refusals import OutOfReachError


def mitigation_tables(
    search: FloorSearch,
    groups: pl.DataFrame,
    column: Column,
    step: float,
    max_loss: float | None,
    command: list[str],
) -> dict[str, pl.DataFrame]:
    """`groups` with the chosen floors, and `tradeoff` and `curve` with those of every level."""
    single = search.groups.single
    baseline = np.zeros(len(groups))
    baseline[single] = groups["baseline"].fill_null(0)[single]
    now = groups[f"{column}_ratio"].fill_null(np.inf).to_numpy()
    wanted, whole = search.as_near_as_possible(baseline, now < LOW)
    lowest = ratio(search.unchanged.measured, baseline, np.inf).min()
    levels = [level for level in np.arange(1 - step, 0, -step).round(6) if level > lowest][::-1]
    tried = {}
    for level in track(levels, "Pricing floors"):
        with suppress(OutOfReachError):
            tried[float(level)] = search.meet(np.minimum(wanted, level * baseline), now < level)
    tried[1.0] = whole
    rows: list[dict[str, Any]] = []
    curve = []
    for level, each in tried.items():
        loss = with_interval(search.evaluation.loss(each.accuracy))
        floors = Option("at_least", search.at_least(each.floors)).arguments()
        measure = Option("measure", search.measure).arguments()
        words = [*command, *floors, *measure, "-o", "fair.csv"]
        rows.append(
            {"level": level, "ndcg": each.accuracy.ndcg[0]}
            | dict(zip(("loss", "loss_low", "loss_high"), map(float, loss), strict=True))
            | dict(worst_third(search.evaluation.losses_by_third(each.accuracy)))
            | {"share": each.share[0], "exposure": each.exposure[0]}
            | {"command": shlex.join(words) if floors else None}
        )
        columns: dict[str, Any] = {
            "level": level,
            "floor": np.where(each.floors > 0, each.floors, np.nan),
            column: each.measured,
            f"{column}_ratio": ratio(each.measured, groups["baseline"].to_numpy()),
        }
        curve.append(search.groups.names.with_columns(**columns).fill_nan(None))
    affordable = [at for at, row in enumerate(rows) if max_loss is None or row["loss"] <= max_loss]
    chosen = curve[max(affordable, default=0)]
    near = curve[-1][f"{column}_ratio"] >= NEAR_ENOUGH
    reach: dict[str, Any] = {
        "floor": chosen["floor"],
        f"{column}_ratio_reranked": chosen[f"{column}_ratio"],
        f"{column}_ratio_most": ratio(search.most, groups["baseline"].to_numpy()),
        "within_reach": near.set(pl.Series(baseline == 0), None),
    }
    return {
        "groups": groups.with_columns(**reach).fill_nan(None),
        "tradeoff": pl.DataFrame(rows).with_columns(chosen=pl.col("level") == chosen["level"][0]),
        "curve": pl.concat(each[single].drop("kind") for each in curve),
    }
