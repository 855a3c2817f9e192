"""A `Targets` policy with running prices in place of its fitted ones."""

from collections.abc import Hashable
from functools import cache, cached_property

import numpy as np

from evenrank.arrays import Floats
from evenrank.errors import InputError, described
from evenrank.options import Option
from evenrank.reranking.methods.base import Pick, Selection
from evenrank.reranking.pacing.pacer import Pacer
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.policy.profiles import Profiles
from evenrank.reranking.selection.constraints import Kind
from evenrank.reranking.selection.picking import PricedPick
from evenrank.reranking.selection.priced_selector import PricedSelector
from evenrank.tables.candidates.cleaning import RawLists


class PacedPolicy:
    """Each fitted length has a pacer, and any other length uses the nearest.

    With `fixed`, lists are those of the batch call, and the pacers only count them.
    """

    def __init__(self, policy: Policy, *, fixed: bool = False) -> None:
        if not isinstance(select := policy.select, PricedSelector):
            raise InputError(
                f"{described(policy.method)} has no prices that could follow traffic.",
                "Only Targets has: state an outcome, such as {}.",
                Option("share", 0.2),
            )
        self.policy, self.select, self.fixed = policy, select, fixed
        learned = policy.learned
        self.pacers = [
            Pacer(select.constraints, k, select.prices_for(k) if learned or fixed else None)
            for k in (learned.lengths if learned else [policy.usual_length])
        ]
        for pacer in self.pacers if fixed else ():
            pacer.shift(0.0, gain=0.0)
        pacers = self.pacers
        self.pacer_for = cache(lambda k: pacers[learned.nearest(k) if learned else 0])

    def rerank(
        self,
        raw: RawLists,
        k: int,
        profiles: Profiles | None = None,
        catalogue: Catalogue | None = None,
    ) -> Selection:
        """`Policy.rerank` for one list, at the current prices, which it then moves."""
        select, pacer = self.select, self.pacer_for(k)
        batch = self.policy.batch(raw, profiles, catalogue)
        members = select.item_rules(batch).members
        if self.fixed:
            picks = select(batch, k)
        else:
            picks = select.pick(batch, k, pacer.prices(members, batch.items))
        pacer.count(members, batch.items, picks)
        return Selection(batch, picks)

    def plain(self, k: int) -> Pick | None:
        """`Selector.plain`, at prices that whoever picks must bring up to date."""
        if self.fixed:  # No length has one unless the usual one has, which a service warms.
            return self.select.plain(self.policy.length(None)) and self.select.plain(k)
        return PricedPick(self.select.valuation, self.select.rules, self.pacer_for(k).last_prices)

    def prices_behind(self, selection: Selection) -> Floats | None:
        """The prices that the latest list was picked at; None for the fitted ones."""
        return None if self.fixed else self.pacer_for(selection.picks.shape[1]).last_prices

    def take_over(self, earlier: "PacedPolicy") -> None:
        """Go on from another's prices, for each constraint and length that the two share."""
        known = {key: place for place, key in enumerate(earlier._identities)}
        places = np.array([known.get(key, -1) for key in self._identities])
        for pacer in () if self.fixed else self.pacers:
            if (same := earlier.pacer_for(pacer.k)).k == pacer.k:
                pacer.take_over(same, places)

    @cached_property
    def _identities(self) -> list[Hashable]:
        """What makes each constraint itself. A fair share moves with every change of stock."""
        constraints, catalogue = self.select.constraints, self.policy.catalogue
        names: list[Hashable] = [name.casefold() for name in constraints.names]
        if constraints.any_protected:
            names[0] = frozenset(catalogue.describe(catalogue.protected))
        shares = np.where(constraints.kinds == Kind.FAIR_SHARE, 0, constraints.shares).tolist()
        return [
            (constraints.measure, *each)
            for each in zip(constraints.kinds.tolist(), names, shares, strict=True)
        ]
