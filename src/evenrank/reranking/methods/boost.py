"""The default: a bonus for every protected item. It needs no fit, and never moves one down."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from evenrank.arrays import Floats, Sparse, offsets_of
from evenrank.errors import InputError, check_number
from evenrank.options import Option
from evenrank.reranking.methods.base import Context, Pick, RerankingMethod, Selector
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection.constants import Constants
from evenrank.reranking.selection.picking import PricedPick
from evenrank.reranking.selection.picking_kernels import BY_SCORE, HOLDING_PLACES, PricingRules
from evenrank.reranking.selection.valuation import Valuation, history_arrays

_TIE = 1e-10  # So that rounding cannot give a tie to the lower score.
_LEAST_WEIGHT = 1e-6  # At 0 the bonus is all that counts, and scores still break ties.


@dataclass(frozen=True, kw_only=True)
class Boost(RerankingMethod):
    """Takes the top k by λ·relevance + (1 − λ)·[protected], and orders them with 0.4 of that bonus.

    With a history, relevance gives way to an estimate of what each user would miss. No protected
    item ever loses a place. With nothing protected, it applies the caps alone.

    Attributes:
        relevance_weight: λ, from 0 to 1; 1 keeps the recommender's order.
    """

    name = "boost"
    needs_protected = False
    # With no fit, nothing says how often the recommender offers an item.
    constants = Constants(tie_break=0.0, price_in_order=0.4, popularity=0.2, over_offered=0.0)
    relevance_weight: float = 0.9

    def __post_init__(self) -> None:
        check_number("relevance_weight", self.relevance_weight, 0, 1)

    def uses_tastes(self) -> bool:
        return True

    def selector(self, catalogue: Catalogue, context: Context) -> Selector:
        if not (len(catalogue.protected) or catalogue.caps):
            raise InputError(
                "Say which values to protect, or set a cap:",
                "add {} or {}.",
                Option("protect", {"genre": ["Horror", "Music"]}),
                Option("caps", {"seller": 2}),
            )
        history, constants = context.history, context.constants
        lifts = history is not None and self.relevance_weight < 1 and len(catalogue.protected)
        arrays = history_arrays(catalogue, history) if history and lifts else {}
        valuation = Valuation(catalogue, arrays, constants)
        signs = np.array([[1.0], [constants.price_in_order]])
        # Without a history, the bonus alone keeps every protected item's place.
        order = HOLDING_PLACES if arrays else BY_SCORE
        return Selector(catalogue, partial(self._prepare, valuation, signs, order))

    def _prepare(
        self, valuation: Valuation, signs: Floats, order: int, catalogue: Catalogue
    ) -> Pick:
        protected, weight = catalogue.protected_items, max(self.relevance_weight, _LEAST_WEIGHT)
        members = Sparse(offsets_of(protected), np.zeros(protected.sum(), np.uint32))
        # Without a bonus, only a cap can open a slot to an outsider.
        may_enter, caps = protected | bool(catalogue.caps), catalogue.cap_arrays
        rules = PricingRules(members, may_enter, caps, signs, 1.0, order, valuation.numbers)
        return PricedPick(valuation, rules, np.array([(1 - weight) / weight * (1 - _TIE)]))
