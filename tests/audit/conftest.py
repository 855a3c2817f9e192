import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def lists(market):
    """The generated recommender's own top ten."""
    rank = pl.col("score").rank("ordinal", descending=True).over("user_id")
    return market.candidates.select("user_id", "item_id", rank=rank).filter(pl.col("rank") <= 10)


@pytest.fixture(scope="session")
def shop():
    """40 items, of which the first ten are a small seller's."""
    sizes = np.where(np.arange(40) < 10, "small", "large")
    return pl.DataFrame({"item_id": np.arange(40), "size": sizes})


@pytest.fixture(scope="session")
def requests_of():
    """Makes lists of the given items, in turn, for so many users, each with one request."""

    def make(*lists, users=60, **columns):
        rows = [
            (f"u{user}", f"r{user}", item, rank)
            for user in range(users)
            for rank, item in enumerate(lists[user % len(lists)], 1)
        ]
        table = pl.DataFrame(rows, ["user_id", "request_id", "item_id", "rank"], orient="row")
        return table.with_columns(**{name: pl.lit(cell) for name, cell in columns.items()})

    return make
