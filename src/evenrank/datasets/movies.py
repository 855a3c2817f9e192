"""The Movies Dataset (Rounak Banik, from TMDB and GroupLens), with the OFAiR paper's features."""

from pathlib import Path

import numpy as np
import polars as pl

from evenrank.datasets.public import MOVIES, Catalogued, Folder
from evenrank.errors import InputError, check_count
from evenrank.tables.columns import ITEM, ITEMS, RATINGS, USER
from evenrank.tables.files.formats import unreadable
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading

_FIRST_NEW_YEAR = 1990


def load_movies(folder: Folder, *, most_users: int = 6_000, seed: int = 0) -> Catalogued:
    r"""Read The Movies Dataset from its `movies_metadata.csv`, `links.csv` and ratings.

    The features are `genre`, `country` and `spoken` (several values, as `a|b`), `language`,
    `release` (old before 1990, else new), and `popularity`, `revenue` and `runtime` (high above
    the mean of the metadata file, else low).

    Args:
        folder: The folder of its files, or one up to two levels above that.
        most_users: Where there are more users, a random sample of this many is kept.
        seed: The seed of that sample.

    Returns:
        The ratings of the films that have metadata, and those films' eight features.

    Raises:
        InputError: The files are missing, are in several folders, or are not of this layout.

    Examples:
        >>> import pathlib, tempfile
        >>> from evenrank.datasets import load_movies
        >>> files = {
        ...     "movies_metadata.csv": "id,genres,production_countries,spoken_languages,"
        ...     "original_language,release_date,popularity,revenue,runtime\n"
        ...     "80,[{'name': 'Horror'}],[],[],en,1979-05-25,9,100,117\n",
        ...     "links.csv": "movieId,imdbId,tmdbId\n7,1,80\n",
        ...     "ratings.csv": "userId,movieId,rating,timestamp\n1,7,4.5,1260000000\n",
        ... }
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for name, text in files.items():
        ...         _ = pathlib.Path(folder, name).write_text(text)
        ...     ratings, items = load_movies(folder)
        >>> items.select("item_id", "genre", "release").rows()
        [(7, 'Horror', 'old')]
    """
    check_count("most_users", most_users)
    check_count("seed", seed, 0)
    metadata, links_file, ratings_file = MOVIES.require(folder)
    links = load(links_file, ITEMS, Reading())
    # The ratings' movieId is not the metadata's id, though both are small whole numbers.
    tmdb = pl.Series(links.numbers(links.column_named("tmdbId")), nan_to_null=True)
    items = (
        links.frame.select(ITEM, id=tmdb.cast(pl.Int64))
        .join(_features(metadata), on="id", maintain_order="left")
        .drop("id")
    )
    ratings = load(ratings_file, RATINGS, Reading()).frame
    ratings = ratings.filter(pl.col(ITEM).is_in(items[ITEM].implode()))
    if ratings.is_empty():
        raise InputError(
            f"{links_file} leads from no rated film to {metadata}.", source=ratings_file
        )
    users = ratings[USER].unique().sort()
    sample = users[np.random.default_rng(seed).permutation(len(users))[:most_users]]
    ratings = ratings.filter(pl.col(USER).is_in(sample.implode()))
    return Catalogued(ratings, items.filter(pl.col(ITEM).is_in(ratings[ITEM].unique().implode())))


def _features(path: Path) -> pl.DataFrame:
    year = pl.col("release_date").str.head(4).cast(pl.Int64, strict=False)
    try:
        # The published file has rows that are broken in two, which our own reader would refuse.
        return (
            pl.read_csv(path, infer_schema=False, truncate_ragged_lines=True, glob=False)
            .with_columns(pl.col("id").cast(pl.Int64, strict=False))
            .drop_nulls("id")
            .unique("id", keep="first", maintain_order=True)
            .select(
                "id",
                genre=_values("genres", "name"),
                country=_values("production_countries", "iso_3166_1"),
                spoken=_values("spoken_languages", "iso_639_1"),
                language="original_language",
                release=_either(year < _FIRST_NEW_YEAR, "old", "new"),
                **{name: _against_mean(name) for name in ("popularity", "revenue", "runtime")},
            )
        )
    except (OSError, pl.exceptions.PolarsError) as error:
        raise unreadable(path, error) from None


def _values(column: str, key: str) -> pl.Expr:
    """One key's values in a cell that spells a Python list of dictionaries."""
    entries = pl.col(column).str.extract_all(f"'{key}': '[^']+'")
    values = entries.list.eval(pl.element().str.extract("'([^']+)'$"))
    return values.list.join("|").replace("", None)


def _against_mean(column: str) -> pl.Expr:
    numbers = pl.col(column).cast(pl.Float64, strict=False)
    return _either(numbers > numbers.mean(), "high", "low")


def _either(condition: pl.Expr, if_true: str, if_false: str) -> pl.Expr:
    return pl.when(condition).then(pl.lit(if_true)).when(~condition).then(pl.lit(if_false))
