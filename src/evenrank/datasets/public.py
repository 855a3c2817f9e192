"""The public data sets: which files each has, where to get them, and how to find them."""

import os
from pathlib import Path
from typing import NamedTuple, TypeAlias

import polars as pl

from evenrank.errors import InputError, listed

Folder: TypeAlias = str | os.PathLike[str]


class Rated(NamedTuple):
    """Ratings and their raters, as `load_movielens` and `load_book_crossing` give them.

    Attributes:
        ratings: `user_id`, `item_id`, `rating`, and any `timestamp`.
        users: `user_id` and attributes. An ordered attribute is a Polars `Enum`.
        scale: The lowest and the highest possible rating.

    Examples:
        >>> import evenrank as er
        >>> from evenrank.datasets import Marketplace, Rated
        >>> market = Marketplace(n_users=100, n_items=20)
        >>> rated = Rated(market.ratings, market.users, scale=(1, 5))
        >>> len(er.rank(rated.ratings, users=rated.users, by="age", scale=rated.scale).items)
        20
    """

    ratings: pl.DataFrame
    users: pl.DataFrame
    scale: tuple[float, float]


class Catalogued(NamedTuple):
    """Ratings and their items, as `load_movies` gives them.

    Attributes:
        ratings: `user_id`, `item_id`, `rating` and `timestamp`.
        items: `item_id` and features.

    Examples:
        >>> from evenrank.datasets import Catalogued, Marketplace
        >>> market = Marketplace(n_users=100, n_items=20)
        >>> ratings, items = Catalogued(market.ratings, market.items)
        >>> items.columns
        ['item_id', 'category', 'seller', 'seller_size', 'country']
    """

    ratings: pl.DataFrame
    items: pl.DataFrame


class PublicSet(NamedTuple):
    """A data set. Each entry of `files` lists the names that one file may have, best first."""

    title: str
    files: tuple[tuple[str, ...], ...]
    source: str

    def find(self, folder: Folder) -> list[Path] | None:
        """Its files in the folder or else in one up to two levels below; None if none has all."""
        top = Path(folder)
        if not top.is_dir():
            raise InputError(f"{top} is not a folder. Name the folder that holds the data sets.")
        for pattern in ("", "*/", "*/*/"):
            marks = (path for name in self.files[0] for path in top.glob(pattern + name))
            complete = [
                files
                for place in sorted({path.parent for path in marks})
                if len(files := self._files_in(place)) == len(self.files)
            ]
            if len(complete) > 1:
                places = listed(str(files[0].parent) for files in complete)
                raise InputError(f"{self.title} is in each of {places}. Name one of them.")
            if complete:
                return complete[0]
        return None

    def require(self, folder: Folder) -> list[Path]:
        """Its files, or an error that says where to get them."""
        if files := self.find(folder):
            return files
        raise InputError(self.advice(folder))

    def advice(self, folder: Folder) -> str:
        """What is missing, and where to get it."""
        names = ", ".join(" or ".join(names) for names in self.files)
        return f"{self.title} ({names}) is not in {str(folder)!r}. Get it from {self.source}"

    def _files_in(self, place: Path) -> list[Path]:
        found = (
            [place / name for name in names if (place / name).is_file()] for names in self.files
        )
        return [paths[0] for paths in found if paths]


ML_1M = PublicSet(
    "MovieLens 1M",
    (("ratings.dat",), ("users.dat",)),
    "https://grouplens.org/datasets/movielens/1m/",
)
BOOK_CROSSING = PublicSet(
    "Book-Crossing",
    (("BX-Book-Ratings.csv",), ("BX-Users.csv",)),
    "https://grouplens.org/datasets/book-crossing/",
)
MOVIES = PublicSet(
    "The Movies Dataset",
    (("movies_metadata.csv",), ("links.csv",), ("ratings.csv", "ratings_small.csv")),
    "https://www.kaggle.com/datasets/rounakbanik/the-movies-dataset",
)
KIVA = PublicSet(
    "Kiva's table of loans",
    (("loans.csv", "kiva_loans.csv"),),
    "https://www.kiva.org/build/data-snapshots or, without lenders, from "
    "https://www.kaggle.com/datasets/kiva/data-science-for-good-kiva-crowdfunding",
)
