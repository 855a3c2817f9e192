"""A `Targets` policy's selector, with running prices in place of its fitted ones."""

from collections.abc import Hashable
from functools import cache, cached_property
from itertools import count

import numpy as np

from evenrank.arrays import Ints
from evenrank.errors import InputError, described
from evenrank.options import Option
from evenrank.reranking.pacing.pacer import Pacer
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.selection.batch import Batch, Selection
from evenrank.reranking.selection.constraints import Kind
from evenrank.reranking.selection.priced_selector import PricedSelector
from evenrank.reranking.selection.selector import Pushes, Selector


class PacedSelector(Selector):
    """Picks a batch of one list at the current prices, which that list then moves.

    Each fitted length has a pacer, and any other length uses the nearest. With `fixed`, lists are
    picked at the fitted prices, and the pacers only count them.
    """

    def __init__(self, policy: Policy, *, fixed: bool = False) -> None:
        if not isinstance(fitted := policy.select, PricedSelector):
            raise InputError(
                f"{described(policy.method)} has no prices that could follow traffic.",
                "Only Targets has: state an outcome, such as {}.",
                Option("share", 0.2),
            )
        self.catalogue = policy.catalogue
        self.fitted = fitted
        self.constraints = fitted.constraints
        self.fixed = fixed
        self._served = count()
        learned = policy.learned
        self.pacers = pacers = [
            Pacer(self.constraints, k, fitted.prices_for(k) if learned or fixed else None)
            for k in (learned.lengths if learned else policy.lengths[:1])
        ]
        for pacer in pacers if fixed else ():
            pacer.shift(0.0, gain=0.0)
        self.pacer_for = cache(lambda k: pacers[learned.nearest(k) if learned else 0])

    def selection(self, batch: Batch, k: int) -> Selection:
        # Requests that are all alike, as guests' may be, must not get the same few options.
        batch = self.fitted.with_inserts(batch, 0 if self.fixed else next(self._served))
        return Selection(batch, self(batch, k))

    def __call__(self, batch: Batch, k: int) -> Ints:
        pacer = self.pacer_for(k)
        pricing = self.fitted.pricing_for(batch)
        members = pricing.rules.members
        items = batch.choices()
        if self.fixed:
            picks = self.fitted(batch, k)
        else:
            picks = pricing.pick(pacer.prices(members, items), batch, k)
        pacer.count(members, items, len(batch.items), picks)
        return picks

    def pushes(self, batch: Batch, k: int) -> Pushes:
        prices = self.fitted.prices_for(k) if self.fixed else self.pacer_for(k).last_prices
        return self.fitted.pushes_at(prices, batch)

    def take_over(self, earlier: "PacedSelector") -> None:
        """Go on from another's prices, for each constraint and length that the two share."""
        known = {key: place for place, key in enumerate(earlier._identities)}
        places = np.array([known.get(key, -1) for key in self._identities])
        for pacer in () if self.fixed else self.pacers:
            if (same := earlier.pacer_for(pacer.k)).k == pacer.k:
                pacer.take_over(same, places)

    @cached_property
    def _identities(self) -> list[Hashable]:
        """What makes each constraint itself. A fair share moves with every change of stock."""
        constraints = self.constraints
        names: list[Hashable] = [name.casefold() for name in constraints.names]
        if constraints.any_protected:
            names[0] = frozenset(self.catalogue.describe(self.catalogue.protected))
        shares = np.where(constraints.kinds == Kind.FAIR_SHARE, 0, constraints.shares).tolist()
        return [
            (constraints.measure, *each)
            for each in zip(constraints.kinds.tolist(), names, shares, strict=True)
        ]
