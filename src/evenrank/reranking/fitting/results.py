"""What a fit found, as tables and as a summary."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.selection.constraints import Kind


def price_table(learned: Learned) -> pl.DataFrame:
    """A row for each constraint and length, with `ceiling` and `k` only where they are needed."""
    rows = _rows(learned).drop("kind")
    rows = rows if rows["ceiling"].count() else rows.drop("ceiling")
    return rows if len(learned.lengths) > 1 else rows.drop("k")


def shortfall_table(learned: Learned) -> pl.DataFrame:
    """The best-effort floors that the fitted lists do not reach, furthest first."""
    short = (
        _rows(learned).filter(_SHORT).sort(pl.col("after") / pl.col("floor"), maintain_order=True)
    )
    short = short.drop("kind", "ceiling")
    return short if len(learned.lengths) > 1 else short.drop("k")


def fit_summary(learned: Learned, k: int) -> dict[str, Any]:
    """The fit at the length nearest to k: its strict constraints, and counts of the others."""
    row = learned.nearest(k)
    rows = _rows(learned).filter(k=learned.lengths[row])
    summary = {"k": learned.lengths[row], **learned.reports[row]}
    for name, kind in {"floor": Kind.FLOOR, "ceiling": Kind.CEILING}.items():
        own = rows.filter(kind=int(kind)).select("value", name, "before", "after", "price")
        summary[f"{name}s"] = own.to_dicts()
    if len(others := rows.filter(pl.col("kind") > int(Kind.CEILING))):
        is_owed = pl.col("floor") > 0  # A seller with nothing in stock has a fair share of 0.
        never = {
            f"never_shown_{when}": (is_owed & (pl.col(when) == 0)).sum()
            for when in ("before", "after")
        }
        counts = others.select(floors=pl.len(), short=_SHORT.sum(), **never)
        summary["best_effort"] = counts.row(0, named=True)
        summary["best_effort"]["ration"] = learned.ration
    return summary


def prices_in_words(fit: Mapping[str, Any]) -> Iterator[str]:
    """A line for each strict constraint of a `fit_summary`."""
    for side in ("floor", "ceiling"):
        for row in fit[f"{side}s"]:
            yield (
                f"  {row['value']}: price {row['price']:.4f} for a {side} of {row[side]:.2%}; "
                f"{row['after']:.2%} at the fit"
            )


def ration_in_words(ration: float) -> Iterator[str]:
    """A line, if best-effort floors were rationed."""
    if ration < 1:
        yield f"Slots are too few, so all were lowered to {ration:.0%} of theirs."


_SHORT = (pl.col("kind") > int(Kind.CEILING)) & (pl.col("after") < pl.col("floor") * (1 - 1e-9))


def _rows(learned: Learned) -> pl.DataFrame:
    arrays = learned.arrays
    times = len(learned.lengths)
    kinds = np.tile(arrays["kinds"], times)
    shares = np.tile(arrays["shares"], times)
    columns = {
        "k": np.repeat(learned.lengths, len(learned.names)),
        "kind": kinds,
        "value": learned.names * times,
        "floor": np.where(kinds == Kind.CEILING, np.nan, shares),
        "ceiling": np.where(kinds == Kind.CEILING, shares, np.nan),
        "before": arrays["before"].ravel(),
        "after": arrays["after"].ravel(),
        "price": arrays["prices"].ravel(),
    }
    return pl.DataFrame(columns, nan_to_null=True)
