"""The lists that some prices give."""

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.compiled import Fields, unboxed
from evenrank.reranking.policy.profiles import Profiles
from evenrank.reranking.selection import scratch
from evenrank.reranking.selection.batch import Batch
from evenrank.reranking.selection.bundles import Caps, LossBound, PricedCandidates
from evenrank.reranking.selection.picking_kernels import (
    PricingRules,
    choose,
    value,
    value_and_choose,
)
from evenrank.reranking.selection.top_k_kernels import priced_top_k
from evenrank.reranking.selection.valuation_kernels import ValuedCandidates

_NO_BOUND = LossBound()


class Pricing:
    """Picks from one catalogue at a price for each constraint."""

    def __init__(self, rules: PricingRules) -> None:
        self.rules = rules
        self._rules = unboxed(rules)
        for_tastes = 3 * len(rules.model.value_shares) if rules.model else 0
        self._zeros = max(len(rules.caps.limits), for_tastes)

    def pick(self, prices: Floats, batch: Batch, k: int) -> Ints:
        """`value`, and then `choose`."""
        picks = np.empty((len(batch.rows), k), np.int64)
        lists = tuple(batch.lists)
        tastes = self._tastes(batch.profiles)
        zeros = scratch.zeros(self._zeros)
        options = batch.inserts and tuple(batch.inserts)
        value_and_choose(
            lists, batch.items, batch.rows, tastes, options, self._rules, prices, zeros, picks
        )
        return picks

    def value(self, batch: Batch, k: int) -> ValuedCandidates:
        """What the candidates are worth, which no price changes."""
        tastes = self._tastes(batch.profiles)
        zeros = scratch.zeros(self._zeros)
        lists = tuple(batch.lists)
        options = batch.inserts and tuple(batch.inserts)
        return value(lists, batch.items, batch.rows, tastes, options, self._rules, zeros, k)

    def choose(self, valued: ValuedCandidates, k: int, prices: Floats) -> Ints:
        """The picks from candidates that are valued already."""
        picks = np.empty((len(valued.weights), k), np.int64)
        choose(valued, self._rules, prices, scratch.zeros(self._zeros), picks)
        return picks

    def _tastes(self, profiles: Profiles) -> Fields | None:
        if self.rules.model is None:
            return None
        offsets, values = profiles.tastes
        return profiles.sizes, offsets, values, profiles.taste_counts


def top_k(
    candidates: PricedCandidates, prices: Floats, k: int, caps: Caps, loss: LossBound = _NO_BOUND
) -> tuple[Ints, Floats]:
    """The picks by falling merit, at a price for each kind, and each user's portion of it."""
    picks = np.empty((len(candidates.lists.movable), k), np.int64)
    portions = np.empty(len(picks))
    used = scratch.zeros(len(caps.limits))
    priced_top_k(candidates, prices, loss, caps, used, picks, portions)
    return picks, portions
