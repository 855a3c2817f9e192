"""A method at work on one catalogue."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, Sparse
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection.batch import Batch, Pick, Selection
from evenrank.reranking.selection.measures import Measure


class Remarks(NamedTuple):
    """What a user should know about some lists."""

    notes: tuple[str, ...] = ()
    missed: tuple[str, ...] = ()
    """Floors and ceilings that the lists are further from than chance explains."""


class Pushes(NamedTuple):
    """What moves items in a list: protected values, or else floors and ceilings."""

    names: list[str]
    members: Sparse
    """Those that apply to each item."""
    strengths: Floats
    """Above 0 for one that pushes its items up."""


class Selector:
    """Picks the lists of a batch. `prepare` does whatever is the same for every list."""

    measure: Measure = "slots"
    """What each position counts for in the method's promises, and in a user's loss."""

    def __init__(self, catalogue: Catalogue, prepare: Callable[[Catalogue], Pick]) -> None:
        self.catalogue = catalogue
        self._prepare = prepare
        self._pick = prepare(catalogue)

    def __call__(self, batch: Batch, k: int) -> Ints:
        own = batch.own_catalogue
        return (self._pick if own is None else self._prepare(own))(batch, k)

    def selection(self, batch: Batch, k: int) -> Selection:
        """The picks, from the batch and from whatever the method offers beside it."""
        return Selection(batch, self(batch, k))

    def pushes(self, batch: Batch, k: int) -> Pushes:
        """What moved the items of the batch that was picked last."""
        catalogue = batch.own_catalogue or self.catalogue
        names = ["=".join(each) for each in catalogue.describe(catalogue.protected)]
        return Pushes(names, catalogue.protected_by_item, np.ones(len(names)))

    def delivered(self, selection: Selection) -> Any:
        """The sums over lists that `remarks` needs."""
        return 0

    def remarks(self, k: int, delivered: Any) -> Remarks:
        """Where the lists fall short of the method's own promise."""
        return Remarks()


def warn_of(remarks: Remarks) -> None:
    """Warn the caller of a public function."""
    for remark in (*remarks.notes, *remarks.missed):
        warnings.warn(remark, stacklevel=3)
