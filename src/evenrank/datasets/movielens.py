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
    r"""Read MovieLens 1M from its `ratings.dat` and `users.dat`.

    Args:
        folder: The folder of its files, or one up to two levels above that.

    Returns:
        The ratings, each user's `gender`, `age` range and `job` number, and the scale.

    Raises:
        InputError: The files are missing, are in several folders, or are not of this layout.

    Examples:
        >>> import pathlib, tempfile
        >>> from evenrank.datasets import load_movielens
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "ratings.dat").write_text("1::7::5::978300000\n")
        ...     _ = pathlib.Path(folder, "users.dat").write_text("1::F::25::4::10001\n")
        ...     rated = load_movielens(folder)
        >>> rated.users.select("user_id", "gender", "age").rows(), rated.scale
        ([(1, 'female', '25-34')], (1, 5))
    """
    ratings, users = ML_1M.require(folder)
    table = load(users, USERS, Reading())
    attributes = []
    for name, labels in {"gender": _GENDERS, "age": _AGES}.items():
        codes = table.text(table.frame[table.column_named(name)])
        if len(strange := (~codes.is_in(list(labels))).arg_true()):
            problem = f"{name} {codes[strange[0]]!r} is not one of {', '.join(labels)}."
            raise table.error(strange[0], f"{problem} Is this MovieLens 1M?")
        attributes.append(codes.replace_strict(labels, return_dtype=pl.Enum(labels.values())))
    people = table.frame.select(USER, *attributes, job=table.column_named("job"))
    return Rated(load(ratings, RATINGS, Reading()).frame, people, (1, 5))
