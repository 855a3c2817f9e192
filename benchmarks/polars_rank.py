"""A peer of `evenrank rank`: a Bayesian average in Polars that counts each person once.

It checks nothing and reads no dates, so any one of a person's ratings of an item counts.
"""

import sys

import polars as pl

PRIOR_RATINGS = 10


def main(source: str, target: str) -> None:
    ratings = pl.scan_csv(source, schema_overrides={"rating": pl.Int8})
    votes = ratings.select("user_id", "item_id", "rating").unique(["user_id", "item_id"])
    items = votes.group_by("item_id").agg(total=pl.col("rating").sum(), count=pl.len())
    total = pl.col("total")
    count = pl.col("count")
    score = (total + PRIOR_RATINGS * total.sum() / count.sum()) / (count + PRIOR_RATINGS)
    board = items.select("item_id", score=score, mean=total / count, count=count)
    board.sort("score", descending=True).collect(engine="streaming").write_csv(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
