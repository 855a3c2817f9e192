"""Running a user's own method: it orders one list at a time, and what it returns is checked."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from evenrank.arrays import Flags, Floats, Ints
from evenrank.errors import InputError, listed, suggestion
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection.batch import Batch
from evenrank.reranking.selection.bundles import PricedCandidates
from evenrank.reranking.selection.picking import top_k


@dataclass(frozen=True, eq=False)
class CandidateList:
    """What a `RerankingMethod` of your own is given: one list's candidates, best first.

    Attributes:
        relevance: Each one's score, scaled to [0, 1] over the list.
        protected: Whether each one has a protected value.
        features: For each feature, the values that each candidate has.
        tolerances: For each feature, the entropy of its values in the user's history.

    Examples:
        >>> import evenrank as er, numpy as np
        >>> genres = {"genre": [["Drama"], ["Drama", "Horror"]]}
        >>> candidates = er.CandidateList(np.array([1.0, 0.0]), np.array([False, True]), genres)
        >>> candidates.features["genre"][1]
        ['Drama', 'Horror']
    """

    relevance: Floats
    protected: Flags
    features: Mapping[str, list[list[str]]] = field(default_factory=dict)
    tolerances: Mapping[str, float] = field(default_factory=dict)


class _FeaturesOfItems(Mapping[str, list[list[str]]]):
    """Looks a feature up only when it is asked for, since that costs more than most methods do."""

    def __init__(self, catalogue: Catalogue, items: Ints) -> None:
        self._catalogue = catalogue
        self._items = items

    def __getitem__(self, feature: str) -> list[list[str]]:
        if (labels := self._catalogue.labels.get(feature)) is None:
            raise KeyError(f"There is no feature {feature!r}. {suggestion(feature, self)}")
        first = int(self._catalogue.feature_starts[self._catalogue.feature_place(feature)])
        offsets, values = self._catalogue.values
        rows = (values[offsets[item] : offsets[item + 1]].tolist() for item in self._items)
        return [[labels[at - first] for at in row if 0 <= at - first < len(labels)] for row in rows]

    def __iter__(self) -> Iterator[str]:
        return iter(self._catalogue.labels)

    def __len__(self) -> int:
        return len(self._catalogue.labels)


def pick_in_order(
    name: str,
    order: Callable[[CandidateList, int], ArrayLike],
    catalogue: Catalogue,
    batch: Batch,
    k: int,
) -> Ints:
    """The lists that a user's `order` gives."""
    lists = batch.candidates()
    values = np.zeros(len(lists.items))
    for (start, end), row in zip(lists.movable[["start", "end"]].tolist(), batch.rows, strict=True):
        if start == end:
            continue
        items = lists.items[start:end]
        candidates = CandidateList(
            relevance=lists.relevance[start:end].copy(),
            protected=catalogue.protected_items[items],
            features=_FeaturesOfItems(catalogue, items),
            tolerances=dict(zip(catalogue.labels, batch.profiles.tolerances[row], strict=True)),
        )
        positions = _checked(name, order(candidates, k), end - start)
        values[start + positions] = np.arange(len(positions), 0, -1)
    return pick_by_value(catalogue, batch, values, k)


def pick_by_value(catalogue: Catalogue, batch: Batch, values: Floats, k: int) -> Ints:
    """Each list's most valued candidates, as far as pins, masks, guards and caps allow."""
    one_kind = PricedCandidates(batch.candidates(), np.zeros(len(values), np.uint32), values)
    return top_k(one_kind, np.zeros(1), k, catalogue.cap_arrays)[0]


def _checked(name: str, returned: ArrayLike, size: int) -> Ints:
    positions = np.asarray(returned)
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        found = f"{positions.dtype} values of shape {positions.shape}"
    elif len(outside := positions[(positions < 0) | (positions >= size)]):
        found = listed(outside.tolist(), 3)
    elif len(np.unique(positions)) < len(positions):
        found = "one of them twice"
    else:
        return positions.astype(np.int64)
    raise InputError(
        f"The order of {name} must be distinct positions among its list's {size:,} candidates, "
        f"from 0 to {size - 1:,}, but it gave {found}."
    )
