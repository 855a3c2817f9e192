"""Limits on what any method may show or move."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from evenrank.arrays import Ints
from evenrank.errors import InputError, check_count, check_number
from evenrank.options import Option
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.profiles import Profiles
from evenrank.tables import limits
from evenrank.tables.candidates.cleaning import RawLists
from evenrank.tables.candidates.cleaning_kernels import PADDING_KEY
from evenrank.tables.keys.ids import paired_keys


class Removal(IntEnum):
    """Why a guard removed a candidate."""

    NONE = 0
    UNKNOWN = 1
    UNAVAILABLE = 2
    SEEN = 3


@dataclass(frozen=True)
class Guards:
    """The keywords of `Reranker` with these names.

    `available` and `unseen` remove candidates before a list is cleaned. Cleaning then makes pins of
    the first `keep_top`, and masks of those under `min_relevance`.
    """

    keep_top: int = 0
    min_relevance: float = 0.0
    available: str | None = None
    unseen: bool = False

    def __post_init__(self) -> None:
        check_count("keep_top", self.keep_top, 0, limits.LIST_LENGTH)
        check_number("min_relevance", self.min_relevance, 0, 1)
        object.__setattr__(self, "keep_top", int(self.keep_top))
        object.__setattr__(self, "min_relevance", float(self.min_relevance))
        if not isinstance(self.available, str | None):
            example = Option("available", "in_stock")
            raise InputError("", "{} names a column of the items.", example)
        if not isinstance(self.unseen, bool):
            raise InputError("", "{} must be True or False.", Option("unseen"))

    def blamed_for(self, error: InputError) -> InputError:
        """A fit's refusal, which also names the guards that keep items from being lifted."""
        given = [Option(name) for name in ("keep_top", "min_relevance") if getattr(self, name)]
        if not given:
            return error
        advice = f"{error.advice} Or relax {' and '.join(['{}'] * len(given))}."
        return type(error)(error.problem, advice, *error.options, *given)

    def removals(self, raw: RawLists, catalogue: Catalogue, profiles: Profiles) -> Ints | None:
        """The `Removal` of each raw candidate; None where no guard removes any."""
        if not self.unseen and catalogue.available is None:
            return None
        removals = np.zeros(len(raw.item_keys), np.uint8)
        if self.unseen and profiles.had is not None:
            pairs = paired_keys(raw.user_keys.repeat(np.diff(raw.offsets)), raw.item_keys)
            removals[profiles.had.find(pairs) < len(profiles.had.keys)] = Removal.SEEN
        elif self.unseen and profiles.sizes[profiles.lookup.find(raw.user_keys)].any():
            raise InputError(
                "This policy leaves out what a user has had, but a saved one does not hold that.",
                "Give {}: with each request, or as a table where the policy is loaded.",
                Option("history"),
            )
        if catalogue.available is not None:
            items = catalogue.index.find(raw.item_keys)
            removals[~catalogue.available[items]] = Removal.UNAVAILABLE
            removals[items == catalogue.unknown] = Removal.UNKNOWN
            removals[raw.item_keys == PADDING_KEY] = Removal.NONE
        return removals
