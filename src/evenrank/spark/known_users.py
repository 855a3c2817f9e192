"""What a policy knows of each user, as tables that can be split by user and joined again."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from evenrank.arrays import Sparse, offsets_of
from evenrank.reranking.policy.profiles import Profiles
from evenrank.reranking.policy.scales import UserScales
from evenrank.tables.candidates.cleaning_kernels import SCALE
from evenrank.tables.columns import USER
from evenrank.tables.keys.ids import NOBODY, column_keys
from evenrank.tables.keys.numbering import Index


def profile_rows(profiles: Profiles, user_ids: pl.Series) -> pl.DataFrame:
    """A row for each user. Keys serve as ids, since a whole number is its own key."""
    offsets = profiles.tastes.offsets[:-1]
    columns = {
        USER: user_ids,
        "size": profiles.sizes[:-1],
        "protected_share": profiles.protected_shares[:-1],
        "tastes": pa.LargeListArray.from_arrays(offsets, profiles.tastes.entries),
        "taste_counts": pa.LargeListArray.from_arrays(offsets, profiles.taste_counts),
    }
    tolerances = {f"tolerance {at}": each for at, each in enumerate(profiles.tolerances[:-1].T)}
    if (vectors := profiles.vectors) is not None:
        starts = np.arange(len(vectors)) * vectors.shape[1]
        columns["vector"] = pa.LargeListArray.from_arrays(starts, vectors[:-1].ravel())
    return pl.DataFrame(columns | tolerances)


def profiles_of(rows: pl.DataFrame, nobody: Profiles) -> Profiles:
    """The profiles in these rows, and last that of any other user."""
    tolerances = np.empty((len(rows) + 1, nobody.tolerances.shape[1]))
    for at, other in enumerate(nobody.tolerances[-1]):
        tolerances[:, at] = np.append(rows[f"tolerance {at}"], other)
    lengths = np.append(rows["tastes"].list.len(), 0)
    vectors = None
    if nobody.vectors is not None:
        entries = np.append(_entries(rows["vector"]), nobody.vectors[-1])
        vectors = entries.reshape(len(rows) + 1, nobody.vectors.shape[1])
    return Profiles(
        Index.of(column_keys(rows[USER])),
        np.append(rows["size"], nobody.sizes[-1]),
        tolerances,
        np.append(rows["protected_share"], nobody.protected_shares[-1]),
        Sparse(offsets_of(lengths), _entries(rows["tastes"])),
        _entries(rows["taste_counts"]),
        nobody.had,
        vectors,
    )


def _entries(lists: pl.Series) -> NDArray[Any]:
    return np.array(lists.rechunk().to_arrow().flatten())


def scale_rows(scales: UserScales) -> pl.DataFrame:
    """A row for each user. Guests have none, since they are in every shard."""
    rows = pl.from_numpy(scales.scales[:-1]).with_columns(pl.Series(USER, scales.lookup.keys))
    return rows.filter(pl.col(USER) != NOBODY)


def strangers_of(scales: UserScales) -> UserScales:
    """Only the scales of guests, and of any other user."""
    guests = np.array([NOBODY])
    return UserScales(Index.of(guests), scales.scales[[scales.lookup.find(guests)[0], -1]])


def scales_of(rows: pl.DataFrame, strangers: UserScales) -> UserScales:
    """The scales in these rows, and those of the strangers."""
    keys = np.append(column_keys(rows[USER]), strangers.lookup.keys)
    own = rows.select("spread", "flatness").to_numpy(structured=True)
    return UserScales(Index.of(keys), np.append(own, strangers.scales).view(SCALE))
