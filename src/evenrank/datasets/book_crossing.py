"""Book-Crossing (Ziegler, McNee, Konstan and Lausen 2005), in the reputation paper's classes."""

from collections.abc import Iterable
from functools import cache

import polars as pl

from evenrank.datasets.public import BOOK_CROSSING, Folder, Rated
from evenrank.tables.columns import RATING, RATINGS, USER, USERS
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading

_LOCATIONS = {
    "Europe": "EU",
    "Asia": "AS+OC",
    "Oceania": "AS+OC",
    "Americas": "NA+SA",
    "Africa": "AF",
}
_AGES = {"<=20": 20, "21-40": 40, "41-60": 60, ">60": 100}
_YOUNGEST = 5
# What people write for the United Kingdom, and the library does not list.
_HOME_NATIONS = ("england", "scotland", "wales", "northern ireland")


def continents(countries: Iterable[str | None]) -> list[str | None]:
    """The continent of each country, in any letter case and punctuation.

    Args:
        countries: Names or codes, as people write them.

    Returns:
        Africa, Americas, Asia, Europe or Oceania for each; None where it is no known country.

    Examples:
        >>> from evenrank.datasets import continents
        >>> continents(["U.S.A.", "kenya", "n/a"])
        ['Americas', 'Africa', None]
    """
    known = _continent_by_spelling()
    return [known.get(_letters(country or "")) for country in countries]


def _letters(name: str) -> str:
    # The slash stays, or "n/a" would be Namibia.
    return "".join(char for char in name.casefold() if char.isalpha() or char == "/")


@cache
def _continent_by_spelling() -> dict[str, str]:
    from countryinfo import all_countries

    found = {(_letters(name), "Europe") for name in _HOME_NATIONS}
    for country in all_countries():
        facts = country.info()
        spellings = [facts["name"], facts.get("nativeName"), *(facts.get("altSpellings") or ())]
        if (continent := facts.get("region")) in _LOCATIONS:
            found |= {(_letters(name), continent) for name in spellings if name}
    spelt = [name for name, _ in found]
    return {name: continent for name, continent in found if name and spelt.count(name) == 1}


def load_book_crossing(folder: Folder) -> Rated:
    r"""Read Book-Crossing from its `BX-Book-Ratings.csv` and `BX-Users.csv`.

    A 0 means "not rated" and is left out. An age outside 5 to 100 is null, as is a location
    whose last part is no known country.

    Args:
        folder: The folder of its files, or one up to two levels above that.

    Returns:
        The ratings from 1 to 10, each rater's `age` range, `location` and written `country`, and
        the scale.

    Raises:
        InputError: The files are missing, are in several folders, or are not of this layout.

    Examples:
        >>> import pathlib, tempfile
        >>> from evenrank.datasets import load_book_crossing
        >>> files = {
        ...     "BX-Book-Ratings.csv": "User-ID;ISBN;Book-Rating\n1;034X;8\n1;055X;0\n",
        ...     "BX-Users.csv": "User-ID;Location;Age\n1;porto, norte, portugal;34\n",
        ... }
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for name, text in files.items():
        ...         _ = pathlib.Path(folder, name).write_text(text)
        ...     rated = load_book_crossing(folder)
        >>> rated.ratings.rows(), rated.users.rows()
        ([(1, '034X', 8.0)], [(1, '21-40', 'EU', 'portugal')])
    """
    ratings_file, users_file = BOOK_CROSSING.require(folder)
    votes = load(ratings_file, RATINGS, Reading())
    ratings = votes.frame.with_columns(pl.Series(RATING, votes.numbers(RATING)))
    ratings = ratings.filter(pl.col(RATING) != 0)

    table = load(users_file, USERS, Reading(missing=["NULL"]))
    rates = table.frame[USER].cast(pl.String).is_in(ratings[USER].cast(pl.String).implode())
    table.drop(~rates.to_numpy(), "users_without_ratings")
    years = pl.Series(table.numbers(table.column_named("age")), nan_to_null=True)
    age = pl.when(years < _YOUNGEST).then(None)
    for label, oldest in _AGES.items():
        age = age.when(years <= oldest).then(pl.lit(label))  # type: ignore[assignment]
    written = table.text(table.frame[table.column_named("location")])
    country = table.text(written.str.split(",").list.last())
    location = pl.Series(continents(country), dtype=pl.String).replace(_LOCATIONS)
    users = table.frame.select(
        USER,
        age=age.cast(pl.Enum(list(_AGES))),
        location=location.cast(pl.Enum(list(dict.fromkeys(_LOCATIONS.values())))),
        country=country,
    )
    return Rated(ratings, users, (1, 10))
