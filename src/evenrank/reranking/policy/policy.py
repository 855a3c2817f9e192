"""Everything that decides a list: the catalogue, the profiles, the method and what it learned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from evenrank.arrays import Flags
from evenrank.errors import InputError, check_count
from evenrank.options import Option
from evenrank.reranking.fitting.refusals import OutOfReachError
from evenrank.reranking.inserts.factors import ItemFactors
from evenrank.reranking.methods.base import Context, RerankingMethod
from evenrank.reranking.methods.boost import Boost
from evenrank.reranking.methods.fair_topk import FairTopK
from evenrank.reranking.methods.far import FAR, PFAR
from evenrank.reranking.methods.mmr import MMR, MMRFairness, MMRTolerance, OFAiR
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.methods.xquad import XQuAD
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.guards import Guards
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.policy.profiles import (
    HistoryTotals,
    Profiles,
    profile_history,
    taste_values,
)
from evenrank.reranking.policy.scales import UserScales
from evenrank.reranking.selection.batch import ANY_INSERTS, Batch, InsertLimits, Selection
from evenrank.reranking.selection.constants import Constants
from evenrank.reranking.selection.selector import Selector
from evenrank.shards import Shards
from evenrank.tables import limits
from evenrank.tables.candidates.cleaning import RawLists, clean
from evenrank.tables.candidates.cleaning_kernels import PADDING_KEY
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.pairs import Pairs

METHODS: dict[str, type[RerankingMethod]] = {
    method.name: method
    for method in (
        Boost,
        OFAiR,
        MMR,
        MMRTolerance,
        MMRFairness,
        XQuAD,
        FAR,
        PFAR,
        FairTopK,
        Targets,
    )
}


def checked_method(method: object) -> RerankingMethod:
    """The method to use; `Boost` by default."""
    if method is None:
        return Boost()
    if not isinstance(method, RerankingMethod):
        raise InputError(f"method must be such as er.Boost() or er.Targets(...), not {method!r}.")
    return method


def checked_k(k: int) -> int:
    """A list length as a Python int, if it is a whole number within the limit."""
    if type(k) is not int or not 0 < k <= limits.LIST_LENGTH:
        check_count("k", k, 1, limits.LIST_LENGTH)
    return int(k)


def tastes_kept(method: RerankingMethod, catalogue: Catalogue) -> Flags:
    """The values that profiles keep a count of under this method."""
    return taste_values(catalogue) & method._uses_tastes()


def checked_lengths(k: int | Sequence[int]) -> tuple[int, ...]:
    """One list length or several, without repeats."""
    given = k if isinstance(k, Sequence | np.ndarray) and not isinstance(k, str) else [k]
    lengths = tuple(dict.fromkeys(map(checked_k, given)))
    check_count("The number of lengths", len(lengths), 1, limits.LENGTHS)
    return lengths


@dataclass(frozen=True, eq=False)
class Policy:
    """Immutable, so that a refit or a reload swaps it whole under running requests."""

    catalogue: Catalogue
    method: RerankingMethod
    profiles: Profiles
    history: HistoryTotals | None = None
    learned: Learned | None = None
    scales: UserScales | None = None
    constants: Constants | None = None
    """Those that the policy was saved with; by default, its method's."""
    lengths: tuple[int, ...] = (10,)
    """Those that it is stated or fitted for. The first is the default."""
    guards: Guards = Guards()  # noqa: RUF009  It is frozen.
    catalogue_settings: Mapping[str, Any] = field(default_factory=dict)
    """`CatalogueSettings` as they were stated, before any data said what is rare or a feature."""

    def __post_init__(self) -> None:
        if self.method.needs_protected and not len(self.catalogue.protected):
            raise InputError(
                f"{self.method.name} needs protected values,",
                "as in {}.",
                Option("protect", {"genre": ["Horror", "Music"]}),
            )
        self.select  # noqa: B018  Prepared now, so that a request never has to.

    @property
    def context(self) -> Context:
        """What the method is told beyond the catalogue."""
        return Context(self.history, self.learned, self.constants or self.method.constants)

    @cached_property
    def select(self) -> Selector:
        """Picks the lists of a batch."""
        return self.method._selector(self.catalogue, self.context)

    @cached_property
    def tastes_kept(self) -> Flags:
        """The values that profiles keep a count of."""
        return tastes_kept(self.method, self.catalogue)

    @property
    def factors(self) -> ItemFactors | None:
        """What matches inserts to users, where there are inserts and there was a history."""
        return self.history and self.history.factors

    @property
    def uses_raw_history(self) -> bool:
        """Whether it matters which items a user has had, which no saved policy holds."""
        return self.guards.unseen or self.method._inserts()

    def length(self, k: int | None) -> int:
        """The length of a list: as asked for, or else as it was fitted."""
        return self.lengths[0] if k is None else checked_k(k)

    def rerank(
        self,
        raw: RawLists,
        k: int,
        profiles: Profiles | None = None,
        catalogue: Catalogue | None = None,
        select: Selector | None = None,
        insert_limits: InsertLimits = ANY_INSERTS,
    ) -> Selection:
        """Clean, look up and select: the one way from candidates to lists, on every route.

        A request may bring its own `profiles`, `catalogue` and `insert_limits`, and live traffic a
        `select` that picks at running prices.
        """
        batch = self.batch(raw, profiles, catalogue, insert_limits)
        return (select or self.select).selection(batch, k)

    def batch(
        self,
        raw: RawLists,
        profiles: Profiles | None = None,
        catalogue: Catalogue | None = None,
        insert_limits: InsertLimits = ANY_INSERTS,
    ) -> Batch:
        """Guard and clean lists, and look up their items and users, in a request's own tables."""
        profiles = profiles or self.profiles
        known = catalogue or self.catalogue
        guards = self.guards
        if (removals := guards.removals(raw, known, profiles)) is not None:
            raw = raw._replace(item_keys=np.where(removals, PADDING_KEY, raw.item_keys))
        lists = clean(raw, guards.keep_top, guards.min_relevance)
        items = known.index.find(lists.item_keys)
        if self.scales is not None:
            self.scales.of_users(lists.user_keys, out=lists.scales)
        rows = profiles.lookup.find(lists.user_keys)
        return Batch(lists, items, profiles, rows, catalogue, removals, insert_limits)

    def profiles_from(self, history: Pairs | None) -> Profiles:
        """What this policy keeps of a history."""
        profiles = profile_history(self.catalogue, history, self.tastes_kept)
        if history is None:
            nothing = np.zeros(1, np.int64)
            vectors = self.factors and self.factors.of_users(nothing, nothing[:0])
            return profiles._replace(vectors=vectors)
        if self.factors is not None:
            items = column_keys(history.item_ids)[history.items]
            profiles = profiles._replace(vectors=self.factors.of_users(history.offsets, items))
        return profiles.with_raw_history(history) if self.uses_raw_history else profiles

    def unfitted(self) -> "Policy":
        """The policy as it was before any fit."""
        if not self.method.learns:
            return self
        return replace(self, learned=None, scales=None, constants=None)

    def fitted(
        self, batches: Shards[Batch], k: int | Sequence[int], scales: UserScales | None = None
    ) -> "Policy":
        """The policy with what its method learns from batches that the unfitted policy made.

        With no `scales`, every list keeps its own, at the fit and afterwards.
        """
        if scales is not None:
            batches = batches.then(scales.applied)
        try:
            learned = self.method._learn(batches, self.catalogue, self.context, checked_lengths(k))
        except OutOfReachError as error:
            raise self.guards.blamed_for(error) from None
        if learned is None:
            return self
        return replace(self, learned=learned, scales=scales, lengths=learned.lengths)
