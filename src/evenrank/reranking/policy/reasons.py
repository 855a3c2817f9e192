"""Why each item of a list stands where it does."""

import numpy as np

from evenrank.arrays import Floats, Ints, Sparse, owners, take_rows
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.selection.batch import Selection
from evenrank.reranking.selection.selector import Selector


def original_ranks(selection: Selection) -> Ints:
    """For each filled slot, its item's rank before re-ranking: pins first, then by score.

    An insert had none, and gets -1.
    """
    picks = selection.picks
    ranks = picks - selection.batch.lists.offsets[:-1, None] + 1
    ranks[selection.inserted()] = -1
    return np.asarray(ranks[picks >= 0])


def reasons(
    policy: Policy, selection: Selection, select: Selector | None = None
) -> tuple[Ints, list[str | None]]:
    """For each filled slot, its item's original rank and what moved it; None if nothing did.

    A reason starts with "up: ", "down: " or "inserted: ". An item that has no price of its own was
    moved by the others': up by a ceiling or a cap, and down to make way for a floor. `select` is
    what picked the lists, if that was not the policy's own.
    """
    batch, picks = selection
    names, members, pushes = (select or policy.select).pushes(batch, picks.shape[1])
    rows, places = np.nonzero(picks >= 0)
    items = selection.items()
    ranks = original_ranks(selection)
    places_gained = ranks - 1 - places
    inserted = ranks < 0
    risen = (places_gained > 0) | inserted
    slots = np.arange(len(items))
    own_lift = _strongest(members, pushes, items, slots, len(items))
    own_ceiling = _strongest(members, -pushes, items, slots, len(items))
    unchanged = Selection(batch, batch.top(picks.shape[1]))
    unchanged_rows = np.nonzero(unchanged.picks >= 0)[0]
    lift_in_list = _strongest(members, pushes, items[risen], rows[risen], len(picks))
    ceiling_in_list = _strongest(members, -pushes, unchanged.items(), unchanged_rows, len(picks))
    own = np.where(risen, own_lift, own_ceiling)
    causes = np.where(own >= 0, own, np.where(risen, ceiling_in_list[rows], lift_in_list[rows]))
    caps = policy.catalogue.caps

    def in_words(gained: int, cause: int, is_insert: bool) -> str | None:
        if is_insert:
            return f"inserted: {names[cause] if cause >= 0 else policy.method.name}"
        if not gained:
            return None
        direction = "up" if gained > 0 else "down"
        if cause < 0:
            rule = f"cap on {', '.join(caps)}" if caps and gained > 0 else policy.method.name
            return f"{direction}: {rule}"
        if pushes[cause] < 0:
            return f"{direction}: ceiling on {names[cause]}"
        return f"up: {names[cause]}" if gained > 0 else f"down: made way for {names[cause]}"

    return ranks, list(map(in_words, places_gained.tolist(), causes.tolist(), inserted.tolist()))


def _strongest(members: Sparse, pushes: Floats, items: Ints, groups: Ints, size: int) -> Ints:
    """For each group of items, the constraint that pushes one up most; −1 if none does."""
    offsets, entries = take_rows(members.offsets, items)
    constraints = members.entries[entries]
    order = np.argsort(pushes[constraints], kind="stable")
    order = order[pushes[constraints[order]] > 0]
    strongest = np.full(size, -1)
    strongest[groups[owners(offsets)][order]] = constraints[order]
    return strongest
