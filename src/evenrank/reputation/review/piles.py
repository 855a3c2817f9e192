"""The piles that the quotas discount, where they are large enough for a person to look at."""

from functools import partial

import numpy as np
import polars as pl

from evenrank.reputation.methods.accounts import SIGNS
from evenrank.reputation.methods.base import RankingFit, WeighedShard
from evenrank.reputation.methods.quotas import bins_of
from evenrank.reputation.rating_shard import Dimensions
from evenrank.tables.columns import END, ITEM, START
from evenrank.tables.ratings.decision_tables import HIGH, LOW

_LEAST_LOST = 3  # Ratings' worth.
_MERGED = (
    pl.col(START, LOW).min(),
    pl.col(END, HIGH).max(),
    pl.col("piled").sum(),
)


def find_piles(dimensions: Dimensions, fit: RankingFit) -> pl.DataFrame | None:
    """A selector around each pile, its number of `piled` ratings, their `worth`, and `accounts`."""
    if fit.quotas is None:
        return None
    parts = fit.weighed.total(partial(_extents, dimensions, list(fit.discounts).index("quotas")))
    piles = pl.concat(parts).group_by(ITEM, "bin").agg(_MERGED).sort(ITEM, "bin")
    cells = fit.quotas.places[piles[ITEM].to_numpy()], piles["bin"].to_numpy()
    piles = piles.with_columns(
        # A period would miss the ratings that have no date.
        pl.when(pl.col(START) > 0).then(pl.col(START, END)),
        worth=piles["piled"] * pl.Series(fit.quotas.kept[cells]),
        accounts=pl.Series(SIGNS)[fit.quotas.signs[cells]],
    )
    return piles.filter(pl.col("piled") - pl.col("worth") >= _LEAST_LOST).drop("bin")


def _extents(dimensions: Dimensions, place: int, weighed: WeighedShard) -> list[pl.DataFrame]:
    shard = weighed.shard
    rows = np.flatnonzero(weighed.discounts[place] < 1)
    if len(admitted := shard.admitted):
        rows = rows[admitted[rows] > 0]
    values = shard.values[rows].astype(np.float64)
    days = shard.days_of(rows)
    columns = {
        ITEM: shard.items[rows].astype(np.int64),
        "bin": bins_of(dimensions, values),
        START: days,
        END: days + 1,
        LOW: values,
        HIGH: values,
        "piled": np.ones(len(rows), np.int64),
    }
    return [pl.DataFrame(columns).group_by(ITEM, "bin").agg(_MERGED)]
