"""What a re-ranking method is given, and what it gives back."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.options import Settings
from evenrank.reranking.policy.catalogue import Catalogue, Protect
from evenrank.reranking.policy.profiles import HistoryTotals, Profiles
from evenrank.reranking.selection.bundles import CandidateLists
from evenrank.reranking.selection.constants import Constants
from evenrank.shards import Shards
from evenrank.tables.candidates.cleaning import Lists, RawLists


class Batch(NamedTuple):
    """A shard of cleaned lists, with its items and users looked up."""

    lists: Lists
    items: Ints
    """Each candidate's position in the catalogue."""
    profiles: Profiles
    rows: Ints
    """Each user's position in the profiles."""
    own_catalogue: Catalogue | None = None
    """The catalogue that `items` refer to, where one request has changed the policy's."""

    def candidates(self) -> CandidateLists:
        """The lists, as the kernels take them."""
        lists = self.lists
        return CandidateLists(lists.offsets, self.items, lists.relevance, lists.ordinary)

    def user_scales(self) -> tuple[Ints, Floats]:
        """Each list's user and scales."""
        return self.lists.user_keys, self.lists.scales

    def top(self, k: int) -> Ints:
        """The picks that keep the recommender's order."""
        picks = self.lists.offsets[:-1, None] + np.arange(k)
        return np.where(picks < self.lists.offsets[1:, None], picks, -1)


Pick: TypeAlias = Callable[[Batch, int], Ints]
"""Picks k of each user's candidates: a row per user of positions in the batch, padded with -1."""


class Selection(NamedTuple):
    """A batch, and what was picked from it."""

    batch: Batch
    picks: Ints

    def items(self) -> Ints:
        """The item in each filled slot, list after list."""
        return self.batch.items.take(self.picks[self.picks >= 0])

    def positions(self) -> Ints:
        """Where each pick stood in the raw lists, padded with -1 as the picks are."""
        positions = self.batch.lists.positions
        if not len(positions):
            return self.picks.astype(np.int64)
        return np.where(self.picks < 0, np.int64(-1), positions.take(self.picks))

    def positions_within(self, raw: RawLists) -> Ints:
        """The same, counted from the start of each list."""
        return np.asarray(np.maximum(self.positions() - raw.offsets[:-1, None], -1))


class Remarks(NamedTuple):
    """What a user should know about some lists."""

    notes: tuple[str, ...] = ()
    missed: tuple[str, ...] = ()
    """Floors and ceilings that the lists are further from than chance explains."""


class Selector:
    """A method at work on one catalogue. `prepare` does whatever is the same for every list."""

    def __init__(self, catalogue: Catalogue, prepare: Callable[[Catalogue], Pick]) -> None:
        self._prepare, self._pick = prepare, prepare(catalogue)

    def __call__(self, batch: Batch, k: int) -> Ints:
        own = batch.own_catalogue
        return (self._pick if own is None else self._prepare(own))(batch, k)

    def plain(self, k: int) -> Pick | None:
        """What picks every list of k over the policy's own catalogue, if one thing does."""
        return self._pick

    def delivered(self, selection: Selection) -> Any:
        """The sums over lists that `remarks` needs."""
        return 0

    def remarks(self, k: int, delivered: Any) -> Remarks:
        """Where the lists fall short of the method's own promise."""
        return Remarks()


class Learned(NamedTuple):
    """What a fit learned, in a form that can be saved."""

    lengths: tuple[int, ...]
    names: list[str]
    """Those of the constraints, which are the columns of the arrays that have a row per length."""
    arrays: dict[str, Floats | Ints]
    reports: list[dict[str, Any]]

    def nearest(self, k: int) -> int:
        """The row of the length that is nearest to k."""
        return int(np.abs(np.log(np.array(self.lengths) / k)).argmin())


class Context(NamedTuple):
    """What a policy knows beyond its catalogue."""

    history: HistoryTotals | None
    learned: Learned | None
    constants: Constants


class RerankingMethod(Settings, ABC):
    """A way to pick each user's list. Subclass it as a frozen dataclass, and give it a `name`."""

    name: ClassVar[str]
    needs_protected: ClassVar[bool] = True
    uses_tolerance: ClassVar[bool] = False
    learns: ClassVar[bool] = False
    constants: ClassVar[Constants] = Constants()

    @abstractmethod
    def selector(self, catalogue: Catalogue, context: Context) -> Selector:
        """Prepare whatever is the same for every list."""

    def named_values(self) -> Protect:
        """The features and values that the settings refer to."""
        return {}

    def favoured_values(self) -> Protect:
        """The values that count as protected where the user names none."""
        return {}

    def uses_tastes(self) -> bool:
        """Whether profiles must keep each user's count of each value."""
        return False

    def learn(
        self, batches: Shards[Batch], catalogue: Catalogue, context: Context, lengths: Sequence[int]
    ) -> Learned | None:
        """Learn from a batch of candidates, if the method does."""
        return None


def warn_of(remarks: Remarks) -> None:
    """Warn the caller of a public function."""
    for remark in (*remarks.notes, *remarks.missed):
        warnings.warn(remark, stacklevel=3)
