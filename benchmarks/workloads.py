"""The inputs: real ones from `EVENRANK_DATA` where it is set, and generated ones."""

import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from evenrank.datasets import Marketplace

DATA = Path(os.environ["EVENRANK_DATA"]) if os.environ.get("EVENRANK_DATA") else None


class Workload(NamedTuple):
    """A re-ranking job."""

    name: str
    candidates: pl.DataFrame
    items: pl.DataFrame
    history: pl.DataFrame
    protect: dict[str, list[str]]

    def arguments(self) -> dict[str, Any]:
        return {"items": self.items, "history": self.history, "protect": self.protect}

    def is_protected(self) -> pl.Expr:
        has = [
            pl.col(name).str.split("|").list.eval(pl.element().is_in(values)).list.any()
            for name, values in self.protect.items()
        ]
        return pl.any_horizontal(has).fill_null(False)


def generated(users: int, candidates: int = 200, items: int = 4_000) -> Workload:
    """A generated marketplace's job."""
    market = Marketplace(n_users=users, n_items=items, candidates_per_user=candidates)
    protect = {"seller_size": ["small"], "country": ["KE", "IN"]}
    return Workload("generated", market.candidates, market.items, market.ratings, protect)


@cache
def usual(recommender: str = "nmf") -> Workload:
    """movie-lists, or generated data of its size."""
    if DATA is None:
        return generated(6_040)
    folder = DATA / "movie-lists"
    return Workload(
        "movie-lists",
        pl.read_parquet(folder / f"candidates-{recommender}.parquet"),
        pl.read_csv(folder / "items.csv"),
        pl.read_parquet(folder / "train.parquet"),
        {"genre": ["Horror", "Music", "Mystery", "History"], "country": ["CA", "ES", "DE", "HK"]},
    )


def movietweetings() -> tuple[pl.DataFrame, pl.DataFrame, dict[str, list[str]]]:
    """The ratings of MovieTweetings in order of time, its films, and some genres to protect."""

    def read(name: str, *columns: str) -> pl.DataFrame:
        lines = (DATA / "movietweetings" / name).read_text(encoding="utf-8").splitlines()
        return pl.DataFrame([line.split("::") for line in lines], list(columns), orient="row")

    items = read("movies.dat", "item_id", "title", "genre").drop("title").cast({"item_id": int})
    ratings = read("ratings.dat", "user_id", "item_id", "rating", "timestamp").cast(pl.Int64)
    protect = {"genre": ["Horror", "Music", "Documentary", "History"]}
    return ratings.sort("timestamp", maintain_order=True), items, protect


def ratings_25_million() -> pl.DataFrame:
    """Generated ratings in the shape of MovieLens 25M."""
    market = Marketplace(n_users=162_000, n_items=59_000, ratings_per_user=198)
    return market.ratings.select("user_id", "item_id", "rating")
