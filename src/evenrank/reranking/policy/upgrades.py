"""The contents of earlier policy formats, rewritten as those of the next."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenrank.tables.columns import matches

_CONSTANTS_OF_VERSION_1 = {
    "weight_limit": 1e300,
    "tie_break": 2e-4,
    "price_in_order": 0.3,
    "relevance_offset": 0.1,
    "place_decay": 0.1,
    "activity_scale": 0.25,
    "activity_power": 0.25,
    "pseudo_count": 3.0,
    "popularity": 0.5,
    "over_offered": 0.35,
    "taste": 0.2,
    "values_for_full_taste": 10.0,
    "leak": 0.1,
}


def from_version_1(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    """Version 1 had floors for one length, no flatness, and no labels for capped buckets."""
    header |= {"constants": _CONSTANTS_OF_VERSION_1, "k": 10}
    shared = arrays["buckets.entries"][arrays["buckets.offsets"][-2] :].astype(np.int64)
    header["bucket_labels"] = {}
    for name, size in zip(header["caps"], np.diff(shared, prepend=-1) - 1, strict=True):
        features = matches(name, list(header["labels"]))
        header["bucket_labels"][name] = header["labels"][features[0]][:size] if features else []
    sizes = arrays["history_sizes"]
    arrays["history_totals"] = np.array([len(sizes) - 1, np.log1p(sizes).sum()])
    if "spreads.keys" in arrays:
        arrays["scales.keys"] = arrays["spreads.keys"]
        arrays["scales.values"] = np.outer(np.append(arrays["spreads.values"], 0.0), [1, 0])
    if learned := header.get("learned"):
        floors = learned["report"].pop("floors")
        names = [row["value"] for row in floors]
        header["learned"] = {
            "lengths": [learned["k"]],
            "names": names,
            "reports": [learned["report"]],
        }
        arrays |= {
            "learned.typical": arrays.pop("learned.spread"),
            "learned.prices": arrays["learned.prices"][None],
            "learned.kinds": np.zeros(len(floors), np.int64),
            "learned.shares": np.array([row["floor"] for row in floors], float),
            "learned.before": np.array([[row["before"] for row in floors]]),
            "learned.after": np.array([[row["after"] for row in floors]]),
        }


def from_version_2(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    """Version 2 had no guards, another rule for `max_user_loss`, and raw scores with no history."""
    header["guards"] = {}
    header["constants"] = header["constants"] | {
        "weight_power": 0.5 if "learned.sizes" in arrays else 1.0,
        "loss_by_position": 0.0,
        "loss_back_to_scores": 0.0,
    }


UPGRADES = (from_version_1, from_version_2)
"""In order: a file of version n needs those from the nth on."""
