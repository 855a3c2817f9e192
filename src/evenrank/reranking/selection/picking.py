"""The lists that some prices give."""

from dataclasses import dataclass

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.reranking.methods.base import Batch
from evenrank.reranking.selection import kernels, picking_kernels, scratch
from evenrank.reranking.selection.bundles import Caps, PricedCandidates
from evenrank.reranking.selection.picking_kernels import PricingRules
from evenrank.reranking.selection.valuation import Valuation
from evenrank.reranking.selection.valuation_kernels import ValuedCandidates


@dataclass(frozen=True, eq=False)
class PricedPick:
    """Picks at a price for each constraint."""

    valuation: Valuation
    rules: PricingRules
    prices: Floats

    def __call__(self, batch: Batch, k: int) -> Ints:
        return choose(value(self.valuation, self.rules, batch, k), self.rules, k, self.prices)


def value(valuation: Valuation, rules: PricingRules, batch: Batch, k: int) -> ValuedCandidates:
    """The first half of a `PricedPick`, which no price changes."""
    return picking_kernels.value(batch.lists, batch.items, valuation.histories(batch), rules, k)


def choose(valued: ValuedCandidates, rules: PricingRules, k: int, prices: Floats) -> Ints:
    """The second half."""
    picks = kernels.no_picks(len(valued.weights), k)
    picking_kernels.choose(valued, rules, prices, scratch.zeros(len(rules.caps.limits)), picks)
    return picks


def top_k(
    candidates: PricedCandidates, prices: Floats, k: int, caps: Caps, most_loss: float = 1.0
) -> tuple[Ints, Floats]:
    """The picks by falling merit, at a price for each kind, and each user's portion of it."""
    users = len(candidates.lists.ordinary)
    picks, portions = kernels.no_picks(users, k), np.empty(users)
    used = scratch.zeros(len(caps.limits))
    kernels.priced_top_k(candidates, prices, most_loss, caps, used, picks, portions)
    return picks, portions
