"""The figures of the docs that are not times: `python -m benchmarks.quality`. Needs real data."""

from typing import Any

import polars as pl

import evenrank as er
from benchmarks import workloads
from benchmarks.workloads import DATA
from evenrank.datasets import Marketplace

ATTACKS = ["love-hate", "hate-love", "single-rating", "one-group", "consensus", "bribed"]


def rating_sets() -> dict[str, dict[str, Any]]:
    market = Marketplace()
    return {
        "ML-1M": {
            "ratings": DATA / "ml-1m/ratings.dat",
            "users": DATA / "ml-1m/users.dat",
            "by": ["gender", "age"],
        },
        "Book-Crossing": {
            "ratings": DATA / "book-crossing/BX-Book-Ratings.csv",
            "users": DATA / "book-crossing/BX-Users.csv",
            "by": "age",
            "bins": {"age": [21, 41, 61]},
            "missing": "NULL",
            "unrated": 0,
        },
        "generated": {"ratings": market.ratings, "users": market.users, "by": ["gender", "age"]},
    }


def shifts(tables: dict[str, Any], **arguments: Any) -> pl.DataFrame:
    means = er.attack(**tables, methods=[er.Agreement(), er.Robust()], **arguments).means
    wide = means.pivot("method", index=["attack", "direction", "added_ratings"], values="shift")
    return wide.with_columns(ratio=pl.col("robust") / pl.col("agreement"))


def boards() -> None:
    for name, tables in rating_sets().items():
        patient = {"attacks": "consensus", "other_ratings": 100}
        table = pl.concat(
            [
                shifts(tables, attacks=ATTACKS, strengths=[0.3]),
                shifts(tables, strengths=[0.3], **patient).with_columns(attack=pl.lit("100")),
                shifts(tables, strengths=[0.03], **patient).with_columns(attack=pl.lit("100, 3%")),
            ]
        )
        board = er.rank(**tables)
        errors = [
            er.holdout_rmse(**tables, method=each).overall for each in (er.Robust(), er.Mean())
        ]
        print(name, table, sep="\n")
        print(f"held-out RMSE against the mean's: {errors[0] / errors[1] - 1:+.2%}")
        print(f"fewest ratings in the top ten: {board.items['count'][:10].min()}")
        print(
            f"weight per rating by class: {board.classes['weight_per_rating'].round(3).to_list()}"
        )


def every_popular_book() -> None:
    tables = rating_sets()["Book-Crossing"]
    books = er.rank(**tables).items.sort("count", descending=True)["item_id"][:50]
    attack = {"attacks": "consensus", "strengths": [0.3], "repeats": 1}
    runs = pl.concat(shifts(tables, target=book, **attack) for book in books)
    ratio = pl.col("ratio")
    figures = {"median": ratio.median(), "most": ratio.max(), "further": (ratio > 1).sum()}
    print("the 50 most-rated books", runs.group_by("direction").agg(**figures), sep="\n")


def gains() -> None:
    for recommender in ("nmf", "als"):
        work = workloads.usual(recommender)
        sweep = {"test": DATA / "movie-lists/test.parquet", "until_loss": 0.03}
        full = er.tradeoff(
            work.candidates, methods=["ofair", "targets"], **sweep, **work.arguments()
        )
        bare = er.tradeoff(
            work.candidates, work.items, protect=work.protect, methods="targets", **sweep
        )
        rows = pl.concat([full.at_loss, bare.at_loss.with_columns(method=pl.lit("no history"))])
        gained = [
            (pl.col(name) - full.summary["before"][name]) * 100 for name in ("share", "exposure")
        ]
        means = rows.group_by("method", maintain_order=True).agg(gain.mean() for gain in gained)
        ratios = (pl.col("share", "exposure") / pl.col("share", "exposure").first()).name.suffix(
            "_ratio"
        )
        print(recommender, means.with_columns(ratios), sep="\n")


if __name__ == "__main__":
    if DATA is None:
        raise SystemExit("Set EVENRANK_DATA to the folder of real data sets.")
    with pl.Config(
        tbl_rows=-1, float_precision=3, tbl_formatting="MARKDOWN", tbl_hide_column_data_types=True
    ):
        boards()
        every_popular_book()
        gains()
