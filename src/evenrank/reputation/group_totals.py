"""What each group's raters add up to, and the same by class."""

from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats, ratio, sums_by
from evenrank.reputation.methods.base import WeighedShard
from evenrank.tables.ratings.groups import Groups


class GroupTotals(NamedTuple):
    """Sums over each group's raters."""

    raters: Floats
    ratings: Floats
    decayed_ratings: Floats
    raw_reputation: Floats
    reputation: Floats
    weight: Floats


def group_totals(groups: int, weighed: WeighedShard, rater_weights: Floats) -> GroupTotals:
    """One shard's sums by group, given the total weight of each rater's ratings."""
    shard = weighed.shard
    by_rater = GroupTotals(
        raters=np.ones(len(shard.groups)),
        ratings=shard.counts,
        decayed_ratings=shard.decayed_counts,
        raw_reputation=weighed.raw_reputation,
        reputation=weighed.final.reputation,
        weight=rater_weights,
    )
    if groups == 1:
        return GroupTotals._make(each.sum(dtype=np.float64, keepdims=True) for each in by_rater)
    codes = shard.groups.astype(np.intp)
    return GroupTotals._make(sums_by(codes, each, groups) for each in by_rater)


def class_table(totals: GroupTotals, groups: Groups) -> pl.DataFrame:
    """Each class's size, mean reputation before and after, and weight per rating (everyone: 1)."""
    everyone = totals.weight.sum() / totals.decayed_ratings.sum()
    parts = []
    for attribute, labels, codes in zip(
        groups.attributes, groups.labels, groups.classes.T, strict=True
    ):
        summed = GroupTotals(*(sums_by(codes, each, len(labels)) for each in totals))
        columns = {
            "attribute": attribute,
            "class": labels,
            "raters": summed.raters.astype(np.int64),
            "ratings": summed.ratings.astype(np.int64),
            "raw_reputation": ratio(summed.raw_reputation, summed.raters),
            "reputation": ratio(summed.reputation, summed.raters),
            "weight_per_rating": ratio(summed.weight, summed.decayed_ratings) / everyone,
        }
        parts.append(pl.DataFrame(columns).filter(pl.col("raters") > 0))
    return pl.concat(parts) if parts else pl.DataFrame()
