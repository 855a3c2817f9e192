"""Candidate lists as arrays. Every route cleans them here, so all follow the same rules."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.errors import InputError
from evenrank.tables import limits
from evenrank.tables.candidates.cleaning_kernels import (
    DONE,
    MOVABLE,
    SCALE,
    UNSORTED,
    sort_lists,
    tidy_lists,
)
from evenrank.tables.candidates.cleaning_kernels import Lists as Lists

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


def clean(raw: RawLists, keep_top: int = 0, min_relevance: float = 0.0) -> Lists:
    """Sort by score, then rank, then the order supplied; drop padding and repeats; refuse NaN.

    The first `keep_top` become pins, and those under `min_relevance` masks.
    """
    size = len(raw.item_keys)
    users = len(raw.user_keys)
    offsets = np.empty(users + 1, np.int64)
    item_keys = np.empty(size, np.int64)
    positions = np.empty(size, np.int64)
    relevance = np.empty(size)
    movable = np.empty(users, MOVABLE)
    scales = np.empty(users, SCALE)
    fields = raw.user_keys.copy(), offsets, item_keys, positions, relevance, movable, scales
    # Copies are all of one type, so the kernel compiles once.
    keys = raw.item_keys.astype(np.int64)
    scores = raw.scores.astype(np.float64)
    outcome = UNSORTED
    if raw.ranks is None:
        outcome = tidy_lists(
            raw.offsets, keys, scores, _AS_THEY_STAND, keep_top, min_relevance, fields
        )
    if outcome == UNSORTED:
        outcome = tidy_lists(
            raw.offsets, keys, scores, _best_first(raw), keep_top, min_relevance, fields
        )
    if outcome != DONE:
        score = float(raw.scores[outcome])
        mend = "Fill it in if it is empty, or remove it." if np.isnan(score) else "Correct it."
        raise raw.error_at(outcome, f"score {score} is not a finite number below 1e300. {mend}")
    lists = Lists._make(fields)
    if (kept := offsets.item(users)) == size:
        return lists
    return lists._replace(
        item_keys=item_keys[:kept], positions=positions[:kept], relevance=relevance[:kept]
    )


def _best_first(raw: RawLists) -> Ints:
    order = np.arange(len(raw.scores), dtype=np.uint32)
    spare = np.empty_like(order)
    if raw.ranks is not None:
        sort_lists(raw.offsets, -raw.ranks.astype(np.float64), order, spare)
    # The score of padding may be NaN, which no sort can place.
    sort_lists(raw.offsets, np.fmax(raw.scores, -np.inf, dtype=np.float64), order, spare)
    return order
