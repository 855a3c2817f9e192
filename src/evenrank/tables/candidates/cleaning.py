"""Candidate lists as arrays. Every route cleans them here, so all follow the same rules."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.errors import InputError
from evenrank.tables import limits
from evenrank.tables.candidates.cleaning_kernels import DONE, UNSORTED, sort_lists, tidy_lists
from evenrank.tables.candidates.cleaning_kernels import Lists as Lists
from evenrank.tables.keys.ids import frozen

_AS_THEY_STAND = np.empty(0, np.uint32)


def _at_position(position: int, problem: str) -> InputError:
    return InputError(problem, source=f"scores[{position}]")


class RawLists(NamedTuple):
    """Some users' candidates as supplied, laid end to end."""

    user_keys: Ints
    offsets: Ints
    item_keys: Ints
    scores: Floats
    ranks: Floats | None = None
    error_at: Callable[[int, str], InputError] = _at_position
    """Words a problem with the candidate at a position, for the caller who supplied it."""


def check_list_length(longest: int) -> None:
    """Refuse a list with more candidates than the limit."""
    way_out = "Keep each user's best candidates."
    limits.check_limit("Candidates in one list", longest, limits.CANDIDATES_PER_LIST, way_out)


def clean(raw: RawLists) -> Lists:
    """Sort by score, then rank, then the order supplied; drop padding and repeats; refuse NaN."""
    size, users = len(raw.item_keys), len(raw.user_keys)
    item_keys, positions = np.empty(size, np.int64), np.empty(size, np.uint32)
    offsets, relevance = np.empty(users + 1, np.int64), np.empty(size)
    ordinary, scales = np.empty((users, 3), np.int64), np.empty((users, 2))
    user_keys = raw.user_keys.copy()
    lists = Lists(user_keys, offsets, item_keys, positions, relevance, ordinary, scales)
    given: tuple[Ints, Ints, Floats] = raw.offsets, frozen(raw.item_keys), frozen(raw.scores)
    outcome = tidy_lists(*given, _AS_THEY_STAND, lists) if raw.ranks is None else UNSORTED
    if outcome == UNSORTED:
        outcome = tidy_lists(*given, _best_first(raw), lists)
    if outcome != DONE:
        score = float(raw.scores[outcome])
        mend = "Fill it in if it is empty, or remove it." if np.isnan(score) else "Correct it."
        raise raw.error_at(outcome, f"score {score} is not a finite number below 1e300. {mend}")
    if (kept := offsets[users]) == size:
        return lists
    kept_parts = item_keys[:kept], positions[:kept], relevance[:kept]
    return Lists(user_keys, offsets, *kept_parts, ordinary, scales)


def _best_first(raw: RawLists) -> Ints:
    order = np.arange(len(raw.scores), dtype=np.uint32)
    spare = np.empty_like(order)
    if raw.ranks is not None:
        sort_lists(raw.offsets, -raw.ranks.astype(np.float64), order, spare)
    # The score of padding may be NaN, which no sort can place.
    sort_lists(raw.offsets, np.fmax(raw.scores, -np.inf, dtype=np.float64), order, spare)
    return order
