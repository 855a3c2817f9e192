"""What `--by` does under `Robust`: `python -m benchmarks.groups`. Needs real data."""

from pathlib import Path
from typing import Any

import polars as pl

import evenrank as er
from benchmarks.workloads import DATA
from evenrank.reputation.grouped_ratings import GroupedRatings
from evenrank.tables.reading import Reading

LARGE = 9 + 1e-6
"""An item with more weight than this takes the group factor."""


def figures(ratings: Path, users: Path, by: list[str], **reading: Any) -> dict[str, str]:
    board = er.rank(ratings, users=users, by=by, **reading)
    plain = er.rank(ratings, unrated=reading.get("unrated"))
    read = GroupedRatings.read(ratings, users, by, None, 2, Reading(**reading))
    groups = pl.DataFrame({"user_id": read.ratings.user_ids, "group": read.group_of_user})

    # A rating's weight leaves the group factor out, and a rater's weight has it.
    weight = pl.col("weight")
    large = pl.col("large")
    rated = board.ratings.with_columns(large=weight.sum().over("item_id") > LARGE)
    raters = board.raters.join(groups, on="user_id")
    totals = (
        rated.join(groups, on="user_id")
        .group_by("group")
        .agg(count=pl.len(), large=large.sum(), before=weight.sum(), small=(weight * ~large).sum())
        .join(raters.group_by("group").agg(after=(weight * pl.col("count")).sum()), on="group")
    )
    before = say(totals["before"], totals["count"])
    after = say(totals["after"], totals["count"])
    on_large = say(totals["after"] - totals["small"], totals["large"])
    scores = board.items.join(plain.items, on="item_id").filter(count=10)
    moves = (scores["score"] - scores["score_right"]).abs()
    return {
        "ratings that are of large items": f"{rated['large'].to_numpy().mean():.1%}",
        "least say of a group, without the factor": f"{min(before):.3f}",
        "least say of a group, with the factor": f"{min(after):.4f}",
        "least say on large items alone": f"{min(on_large):.3f}",
        "most say on large items alone": f"{max(on_large):.3f}",
        "largest move of an item with ten ratings, in points": f"{max(moves):.4f}",
    }


def say(weights: pl.Series, counts: pl.Series) -> pl.Series:
    """Each group's share of the weight over its share of the ratings."""
    return (weights / weights.sum()) / (counts / counts.sum())


if __name__ == "__main__":
    if DATA is None:
        raise SystemExit("Set EVENRANK_DATA to the folder of real data sets.")
    columns = {
        "ML-1M": figures(DATA / "ml-1m/ratings.dat", DATA / "ml-1m/users.dat", ["gender", "age"]),
        "Book-Crossing": figures(
            DATA / "book-crossing/BX-Book-Ratings.csv",
            DATA / "book-crossing/BX-Users.csv",
            ["age"],
            bins={"age": [21, 41, 61]},
            missing=["NULL"],
            unrated=0,
        ),
        "restaurants": figures(
            DATA / "restaurants/rating_final.csv",
            DATA / "restaurants/userprofile.csv",
            ["budget"],
            missing=["?"],
        ),
    }
    print("| |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for row in columns["ML-1M"]:
        print(f"| {row} |", " | ".join(column[row] for column in columns.values()), "|")
