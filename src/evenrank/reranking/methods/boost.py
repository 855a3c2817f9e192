"""The default: a bonus for every protected item. It needs no fit, and never moves one down."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from evenrank.arrays import Sparse, offsets_of
from evenrank.errors import InputError, check_number
from evenrank.options import Option
from evenrank.reranking.methods.base import Context, RerankingMethod
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection.batch import Pick
from evenrank.reranking.selection.bundles import LossBound
from evenrank.reranking.selection.constants import Constants
from evenrank.reranking.selection.picking import Pricing
from evenrank.reranking.selection.picking_kernels import BY_SCORE, HOLDING_PLACES, PricingRules
from evenrank.reranking.selection.selector import Selector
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

    Raises:
        InputError: If `relevance_weight` is not from 0 to 1.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> genres = ["Drama", "Drama", "Comedy", "Horror"]
        >>> items = pl.DataFrame({"item_id": [1, 2, 3, 4], "genre": genres})
        >>> method = er.Boost(relevance_weight=0.5)
        >>> reranker = er.Reranker(items, protect={"genre": "Horror"}, method=method)
        >>> reranker.rerank_one("ann", [1, 2, 3, 4], [1.0, 0.9, 0.8, 0.0], k=2)[0].tolist()
        [1, 4]
    """

    name = "boost"
    needs_protected = False
    # With no fit, nothing says how often the recommender offers an item.
    constants = Constants(
        tie_break=0.0, price_in_order=0.4, popularity=0.2, over_offered=0.0, activity_scale=-0.1
    )
    relevance_weight: float = 0.9

    def __post_init__(self) -> None:
        check_number("relevance_weight", self.relevance_weight, 0, 1)

    def _uses_tastes(self) -> bool:
        return True

    def _selector(self, catalogue: Catalogue, context: Context) -> Selector:
        if not (len(catalogue.protected) or catalogue.caps):
            raise InputError(
                "Say which values to protect, or set a cap:",
                "add {} or {}.",
                Option("protect", {"genre": ["Horror", "Music"]}),
                Option("caps", {"seller": 2}),
            )
        lifts = self.relevance_weight < 1 and len(catalogue.protected)
        arrays = history_arrays(catalogue, context.history) if context.history and lifts else {}
        valuation = Valuation(catalogue, arrays, context.constants)
        return Selector(catalogue, partial(self._prepare, valuation))

    def _prepare(self, valuation: Valuation, catalogue: Catalogue) -> Pick:
        protected = catalogue.protected_items
        rules = PricingRules(
            members=Sparse(offsets_of(protected), np.zeros(protected.sum(), np.uint32)),
            # Without a bonus, only a cap can open a slot to an outsider.
            may_enter=protected | bool(catalogue.caps),
            caps=catalogue.cap_arrays,
            choosing_factors=np.ones(1),
            ordering_factors=np.full(1, valuation.constants.price_in_order, float),
            loss=LossBound(),
            # Without a history, the bonus alone keeps every protected item's place.
            order=HOLDING_PLACES if valuation.uses_history else BY_SCORE,
            typical=valuation.typical,
            constants=valuation.constants,
            model=valuation.model_for(catalogue),
        )
        weight = max(self.relevance_weight, _LEAST_WEIGHT)
        bonus = np.array([(1 - weight) / weight * (1 - _TIE)])
        return partial(Pricing(rules).pick, bonus)
