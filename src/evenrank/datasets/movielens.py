"""MovieLens 1M (Harper and Konstan 2015)."""

import polars as pl

from evenrank.datasets.public import ML_1M, Folder, Rated
from evenrank.tables.columns import RATINGS, USER, USERS
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading

_GENDERS = {"F": "female", "M": "male"}
_AGES = {
    "1": "<18",
    "18": "18-24",
    "25": "25-34",
    "35": "35-44",
    "45": "45-49",
    "50": "50-55",
    "56": ">55",
}


def load_movielens(folder: Folder) -> Rated:
    """The ratings, and each user's `gender`, `age` range and `job` number."""
    ratings, users = ML_1M.require(folder)
    table, attributes = load(users, USERS, Reading()), []
    for name, labels in {"gender": _GENDERS, "age": _AGES}.items():
        codes = table.text(table.frame[table.column_named(name)])
        if len(strange := (~codes.is_in(list(labels))).arg_true()):
            problem = f"{name} {codes[strange[0]]!r} is not one of {', '.join(labels)}."
            raise table.error(strange[0], f"{problem} Is this MovieLens 1M?")
        attributes.append(codes.replace_strict(labels, return_dtype=pl.Enum(labels.values())))
    people = table.frame.select(USER, *attributes, job=table.column_named("job"))
    return Rated(load(ratings, RATINGS, Reading()).frame, people, (1, 5))
