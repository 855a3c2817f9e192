"""Why each item of a list stands where it does."""

import numpy as np

from evenrank.arrays import Floats, Ints, Sparse, owners, take_rows
from evenrank.reranking.methods.base import Selection
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.selection.priced_selector import PricedSelector


def reasons(
    policy: Policy, selection: Selection, prices: Floats | None = None
) -> tuple[Ints, list[str | None]]:
    """For each filled slot, its item's original rank and what moved it; None if nothing did.

    An item that has no price of its own was moved by the others': up by a ceiling or a cap, and
    down by a floor. `prices` are by default those of the fit.
    """
    (batch, picks), k = selection, selection.picks.shape[1]
    catalogue, lists = batch.own_catalogue or policy.catalogue, batch.lists
    if isinstance(select := policy.select, PricedSelector):
        names, members = select.constraints.names, select.item_rules(batch).members
        pushes = select.constraints.signs * (select.prices_for(k) if prices is None else prices)
    else:
        names = ["=".join(each) for each in catalogue.describe(catalogue.protected)]
        members, pushes = catalogue.protected_by_item, np.ones(len(names))
    rows, places = np.nonzero(picks >= 0)
    at, top = picks[rows, places], batch.top(k)
    was = at - lists.offsets[rows]
    pushed_up = _strongest(members, pushes, batch.items[at], np.arange(len(at)), len(at))
    pushed_down = _strongest(members, -pushes, batch.items[at], np.arange(len(at)), len(at))
    risen = was > places
    floor = _strongest(members, pushes, batch.items[at[risen]], rows[risen], len(picks))
    ceiling = _strongest(
        members, -pushes, batch.items[top[top >= 0]], np.nonzero(top >= 0)[0], len(picks)
    )
    own, others = (
        np.where(risen, pushed_up, pushed_down),
        np.where(risen, ceiling[rows], floor[rows]),
    )
    causes = np.where(own >= 0, own, others)
    capped = f"cap on {', '.join(catalogue.caps)}" if catalogue.caps else policy.method.name
    return was + 1, [
        None
        if rank == place
        else "ceiling on " * bool(pushes[cause] < 0) + names[cause]
        if cause >= 0
        else capped
        if rank > place
        else policy.method.name
        for rank, place, cause in zip(was.tolist(), places.tolist(), causes.tolist(), strict=True)
    ]


def _strongest(members: Sparse, pushes: Floats, items: Ints, groups: Ints, size: int) -> Ints:
    """For each group of items, the constraint that pushes one up most; −1 if none does."""
    offsets, entries = take_rows(members.offsets, items)
    constraints, groups = members.entries[entries], groups[owners(offsets)]
    order = np.argsort(pushes[constraints], kind="stable")
    order = order[pushes[constraints[order]] > 0]
    strongest = np.full(size, -1)
    strongest[groups[order]] = constraints[order]
    return strongest
