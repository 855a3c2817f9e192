"""A policy in one file: a zip of NumPy arrays and one JSON header, with no pickle.

The zip's checksums reveal damage. Kernels do not check bounds, so `load` checks every position.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenrank.arrays import Sparse
from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.reranking.inserts.factors import ItemFactors
from evenrank.reranking.policy.building import CatalogueSettings, Sources
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.guards import Guards
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.policy.policy import METHODS, Policy, checked_lengths
from evenrank.reranking.policy.profiles import HistoryTotals, Profiles
from evenrank.reranking.policy.scales import UserScales
from evenrank.reranking.policy.upgrades import UPGRADES
from evenrank.reranking.selection.constants import Constants
from evenrank.tables.candidates.cleaning_kernels import SCALE
from evenrank.tables.files.writing import replacing
from evenrank.tables.keys.ids import listed_keys
from evenrank.tables.keys.numbering import ByKey, Index
from evenrank.tables.reading import Reading

FORMAT = "evenrank policy"
VERSION = 3
_ZIP_START = b"PK\x03\x04"
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, LookupError, NotImplementedError, OSError,
    RuntimeError, TypeError, ValueError,
)  # fmt: skip


def save(policy: Policy, sources: Sources, path: str | os.PathLike[str]) -> None:
    """Write the file atomically."""
    catalogue = policy.catalogue
    profiles = policy.profiles
    learned = policy.learned
    if type(policy.method) not in METHODS.values():
        raise InputError(
            f"{type(policy.method).__name__} is not one of evenrank's own methods, so a saved "
            "policy could not bring it back. Build the Reranker again where you need it."
        )
    user_ids = pl.Series(sources.user_ids)
    header: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "method": policy.method.name,
        "settings": asdict(policy.method),  # type: ignore[call-overload]
        "reading": sources.reading.stored(),
        "labels": catalogue.labels,
        "caps": catalogue.caps,
        "left_out": catalogue.left_out,
        "bucket_labels": catalogue.bucket_labels,
        "k": policy.lengths,
        "stated": policy.catalogue_settings,
        "item_ids": catalogue.text_ids,
        "guards": asdict(policy.guards),
        "constants": policy.context.constants._asdict(),
        # Integer ids are their own keys.
        "user_ids": None
        if user_ids.dtype.is_signed_integer()
        else user_ids.cast(pl.String).to_list(),
    }
    arrays: dict[str, Any] = {
        "item_keys": catalogue.index.keys,
        "protected": catalogue.protected,
        "bucket_limits": catalogue.bucket_limits,
        "user_keys": profiles.lookup.keys,
        "history_sizes": profiles.sizes,
        "tolerances": profiles.tolerances,
        "protected_shares": profiles.protected_shares,
        "taste_counts": profiles.taste_counts,
    }
    ragged = {"values": catalogue.values, "buckets": catalogue.buckets, "tastes": profiles.tastes}
    for name, rows in ragged.items():
        arrays |= {f"{name}.offsets": rows.offsets, f"{name}.entries": rows.entries}
    if catalogue.available is not None:
        arrays["available"] = catalogue.available
    if history := policy.history:
        popularity = history.popularity
        arrays |= {
            "popularity.keys": popularity.lookup.keys,
            "popularity.values": popularity.values[:-1],
        }
        arrays["history_totals"] = np.array([history.users, history.log_sizes])
    if factors := policy.factors:
        arrays["factors.keys"] = factors.lookup.keys
        arrays["factors.vectors"] = factors.vectors
        arrays["factors.singular_values"] = factors.singular_values
        arrays["user_vectors"] = profiles.vectors
    if scales := policy.scales:
        arrays["scales.keys"] = scales.lookup.keys
        arrays["scales.values"] = scales.scales.view(np.float64).reshape(-1, 2)
    if learned is not None:
        header["learned"] = {
            "lengths": learned.lengths,
            "names": learned.names,
            "reports": learned.reports,
        }
        arrays |= {f"learned.{name}": array for name, array in learned.arrays.items()}
    text = json.dumps(header, default=lambda number: number.tolist())
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def is_saved(path: Path) -> bool:
    """Whether a file is a saved policy, sound or damaged, and not a policy's text."""
    if not path.is_file():
        raise InputError("no such file.", source=path)
    try:
        with path.open("rb") as file:
            return file.read(len(_ZIP_START)) == _ZIP_START or path.suffix == ".evenrank"
    except PermissionError:
        raise InputError("permission to read it is denied.", source=path) from None


def load(path: str | os.PathLike[str]) -> tuple[Policy, Sources]:
    """Open the file, or say why it cannot be."""
    if not Path(path).is_file():
        raise InputError("no such file.", source=path)
    if Path(path).suffix == ".toml" and not is_saved(Path(path)):
        advice = "Fit it as a {} first, and {} the result.", Option("policy"), Option("save")
        raise InputError("this is a policy's text, with no catalogue.", *advice, source=path)
    try:
        with zipfile.ZipFile(path) as archive:
            _expect(archive.testzip() is None)
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
            }
        header = json.loads(arrays["header"].tobytes())
        _expect(header["format"] == FORMAT)
        if header["version"] <= VERSION:
            for upgrade in UPGRADES[header["version"] - 1 :]:
                upgrade(header, arrays)
            return _assemble(header, arrays, str(path))
    except PermissionError:
        raise InputError("permission to read it is denied.", source=path) from None
    except _DAMAGE:
        raise InputError(f"{path} is damaged, or is not a saved policy. Save it again.") from None
    raise InputError(
        f"{path} has format version {header['version']}, and this evenrank reads up to version "
        f"{VERSION}. Upgrade evenrank."
    )


def _assemble(
    header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]], source: str
) -> tuple[Policy, Sources]:
    def array(name: str, dtype: type, *shape: int) -> NDArray[Any]:
        _expect(arrays[name].shape == shape if shape else arrays[name].ndim == 1)
        return np.ascontiguousarray(arrays[name], dtype)

    def index(name: str) -> Index:
        found = Index.of(array(name, np.int64))
        _expect(len(found.keys) == len(arrays[name]))
        return found

    def sparse(name: str, height: int, width: int) -> Sparse:
        offsets = array(f"{name}.offsets", np.int64, height + 1)
        entries = array(f"{name}.entries", np.uint32, offsets[-1])
        _expect(offsets[0] == 0 and (np.diff(offsets) >= 0).all() and (entries < width).all())
        return Sparse(offsets, entries)

    items = index("item_keys")
    users = index("user_keys")
    labels = dict(header["labels"])
    height = len(items.keys) + 1
    people = len(users.keys) + 1
    width = sum(map(len, labels.values()))
    limits = array("bucket_limits", np.int64)
    guards = Guards(**header["guards"])
    text_ids = header.get("item_ids")
    _expect(text_ids is None or np.array_equal(listed_keys(text_ids), items.keys))
    catalogue = Catalogue(
        items,
        labels,
        sparse("values", height, width),
        array("protected", np.int64),
        header["caps"],
        sparse("buckets", height, len(limits)),
        limits,
        header["left_out"],
        {name: header["bucket_labels"][name] for name in header["caps"]},
        None if guards.available is None else array("available", np.bool_, height),
        None if text_ids is None else np.array(text_ids, object),
    )
    tastes = sparse("tastes", people, width)
    profiles = Profiles(
        users,
        array("history_sizes", np.int64, people),
        array("tolerances", np.float64, people, len(labels)),
        array("protected_shares", np.float64, people),
        tastes,
        array("taste_counts", np.uint32, len(tastes.entries)),
    )
    history = scales = learned = None
    if "popularity.keys" in arrays:
        keys = index("popularity.keys")
        counts = np.append(array("popularity.values", np.float64, len(keys.keys)), 0.0)
        total_users, log_sizes = array("history_totals", np.float64, 2).tolist()
        history = HistoryTotals(total_users, log_sizes, ByKey(keys, counts))
    if history and "factors.keys" in arrays:
        keys = index("factors.keys")
        singular_values = array("factors.singular_values", np.float64)
        vectors = array("factors.vectors", np.float32, len(keys.keys), len(singular_values))
        history = history._replace(factors=ItemFactors(keys, vectors, singular_values))
        vectors = array("user_vectors", np.float32, people, len(singular_values))
        profiles = profiles._replace(vectors=vectors)
    if "scales.keys" in arrays:
        keys = index("scales.keys")
        pairs = array("scales.values", np.float64, len(keys.keys) + 1, 2)
        scales = UserScales(keys, pairs.ravel().view(SCALE))
    if "learned" in header:
        stated = header["learned"]
        lengths = tuple(stated["lengths"])
        names = [name.removeprefix("learned.") for name in arrays if name.startswith("learned.")]
        own = {name: arrays[f"learned.{name}"] for name in names}
        own["prices"] = array("learned.prices", np.float64, len(lengths), len(stated["names"]))
        learned = Learned(lengths, stated["names"], own, stated["reports"])
    method = METHODS[header["method"]](**header["settings"])
    user_ids = users.keys if header["user_ids"] is None else header["user_ids"]
    notes = {"source": source, "read_as": f"saved policy, version {header['version']}"}
    constants = Constants(**header["constants"])
    # Earlier files kept only what their settings came to, which states the same policy.
    came_to = {"protect": catalogue.protect(), "features": list(labels), "caps": catalogue.caps}
    policy = Policy(
        catalogue=catalogue,
        method=method,
        profiles=profiles,
        history=history,
        learned=learned,
        scales=scales,
        constants=constants,
        lengths=checked_lengths(learned.lengths if learned else header["k"]),
        guards=guards,
        catalogue_settings=CatalogueSettings(**header.get("stated", came_to)).stated(),
    )
    return policy, Sources(Reading.from_stored(header["reading"]), {"policy": notes}, user_ids)


def _expect(condition: object) -> None:
    if not condition:
        raise ValueError
