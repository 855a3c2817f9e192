"""Why each item of a list stands where it does."""

import numpy as np

from evenrank.arrays import Floats, Ints, Sparse, owners, take_rows
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.selection.batch import Selection
from evenrank.reranking.selection.selector import Selector


def reasons(
    policy: Policy, selection: Selection, select: Selector | None = None
) -> tuple[Ints, list[str | None]]:
    """For each filled slot, its item's original rank and what moved it; None if nothing did.

    An item that has no price of its own was moved by the others': up by a ceiling or a cap, and
    down by a floor. `select` is what picked the lists, if that was not the policy's own.
    """
    batch, picks = selection
    names, members, pushes = (select or policy.select).pushes(batch, picks.shape[1])
    rows, places = np.nonzero(picks >= 0)
    items = selection.items()
    original_places = picks[rows, places] - batch.lists.offsets[rows]
    risen = original_places > places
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

    def in_words(moved_up_by: int, cause: int) -> str | None:
        if not moved_up_by:
            return None
        if cause >= 0:
            return f"ceiling on {names[cause]}" if pushes[cause] < 0 else names[cause]
        return f"cap on {', '.join(caps)}" if caps and moved_up_by > 0 else policy.method.name

    moves = (original_places - places).tolist()
    return original_places + 1, list(map(in_words, moves, causes.tolist()))


def _strongest(members: Sparse, pushes: Floats, items: Ints, groups: Ints, size: int) -> Ints:
    """For each group of items, the constraint that pushes one up most; −1 if none does."""
    offsets, entries = take_rows(members.offsets, items)
    constraints = members.entries[entries]
    order = np.argsort(pushes[constraints], kind="stable")
    order = order[pushes[constraints[order]] > 0]
    strongest = np.full(size, -1)
    strongest[groups[owners(offsets)][order]] = constraints[order]
    return strongest
