"""A board's tables of single raters and single ratings, shard by shard. Both are personal data."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from evenrank.arrays import owners
from evenrank.reputation.methods.base import WeighedShard
from evenrank.reputation.rating_shard import product
from evenrank.reputation.scoring import Scores
from evenrank.tables.columns import ITEM, RATING, USER, WEIGHT
from evenrank.tables.frames import FrameKind
from evenrank.tables.ratings.decision_tables import ACCEPTS


def rater_rows(weighed: WeighedShard) -> pl.DataFrame:
    """One shard's rows of a board's `raters`, with the guests."""
    shard = weighed.shard
    weights = weighed.final.weights
    if len(factors := weighed.final_factors):
        weights = weights * (np.add.reduceat(factors, shard.offsets[:-1]) / shard.decayed_counts)
    columns = {
        USER: shard.user_ids,
        "reputation": weighed.final.reputation,
        "raw_reputation": weighed.raw_reputation,
        WEIGHT: weights,
        "count": shard.counts,
    }
    return pl.DataFrame(columns)


def rater_table(scores: Scores) -> pl.DataFrame:
    """Every shard's `rater_rows`, brought to this machine."""
    return pl.concat(scores.fit.weighed.then(rater_rows), rechunk=True)


def rating_rows(
    item_ids: pl.Series, discounts: Sequence[str], weighed: WeighedShard
) -> pl.DataFrame:
    """One shard's rows of a board's `ratings`. The group factor would reveal a rater's group."""
    shard = weighed.shard
    raters = owners(shard.offsets)
    weights = weighed.weights[raters]
    applies = {
        "accepted": shard.accepted,
        "recency": shard.decay < 1,
        "trust": shard.trust < 1,
        "held": shard.released < 1,
        "reputation": weights != 1,
    }
    for name, discount in zip(discounts, weighed.discounts, strict=True):
        applies[name] = applies.get(name, False) | (discount < 1)
    names = [
        pl.when(pl.Series(flags)).then(pl.lit(name))
        for name, flags in applies.items()
        if len(flags) == len(raters)
    ]
    columns = {
        USER: shard.user_ids[raters],
        ITEM: item_ids[shard.items],
        RATING: shard.values.astype(np.float64),
        WEIGHT: product(weights, weighed.factors),
    }
    reason = pl.concat_str(names, separator=", ", ignore_nulls=True).replace("", "full")
    return pl.DataFrame(columns).with_columns(reason=reason)


def excluded_rows(decided: pl.DataFrame) -> pl.DataFrame:
    """The rows of a board's `ratings` for what a moderator left out."""
    excluded = decided.filter(~pl.col(ACCEPTS)).select(USER, ITEM, RATING).sort(pl.all())
    return excluded.with_columns(weight=0.0, reason=pl.lit("excluded"))


class PersonalTables(Protocol):
    """Makes a board's `raters` and `ratings` when they are first used."""

    def raters(self) -> Any: ...

    def ratings(self) -> Any: ...


class LocalTables(NamedTuple):
    """`PersonalTables` on one machine."""

    scores: Scores
    item_ids: pl.Series
    decided: pl.DataFrame | None
    kind: FrameKind
    id_name: str

    def raters(self) -> Any:
        return self.kind.give_back(rater_table(self.scores).drop_nulls(USER))

    def ratings(self) -> Any:
        fit = self.scores.fit
        parts = list(fit.weighed.then(partial(rating_rows, self.item_ids, list(fit.discounts))))
        if self.decided is not None:
            parts.append(excluded_rows(self.decided))
        return self.kind.give_back(pl.concat(parts).rename({ITEM: self.id_name}))
