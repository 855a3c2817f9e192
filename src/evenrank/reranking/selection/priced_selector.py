"""Constraints laid over a catalogue: the lists that the fitted prices, or any others, give."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.errors import InputError
from evenrank.reranking.inserts.pool import InsertPool
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.selection.batch import Batch, Selection
from evenrank.reranking.selection.bundles import LossBound
from evenrank.reranking.selection.constants import Constants
from evenrank.reranking.selection.constraints import ConstraintSet
from evenrank.reranking.selection.delivery import Delivered, misses
from evenrank.reranking.selection.kept_lists import KeptLists
from evenrank.reranking.selection.picking import Pricing
from evenrank.reranking.selection.picking_kernels import BY_MERIT, BY_SCORE, PricingRules
from evenrank.reranking.selection.selector import Pushes, Remarks, Selector
from evenrank.reranking.selection.valuation import Valuation
from evenrank.tables import limits


class PricedSelector(Selector):
    """Each list is a top k by value plus price. Calling it uses the fitted prices."""

    def __init__(
        self,
        catalogue: Catalogue,
        constraints: ConstraintSet,
        valuation: Valuation,
        most_loss: float,
        learned: Learned | None,
        pool: InsertPool | None = None,
    ) -> None:
        self.pool = pool
        self.constraints = constraints
        self.measure = constraints.measure
        self.valuation = valuation
        self._loss = _loss_bound(most_loss, constraints, valuation.constants)
        self.learned = learned
        # A best-effort price can be high, and its items are the ones that users want least.
        in_order = valuation.constants.price_in_order * constraints.strict
        self._ordering_factors = constraints.signs * in_order
        self.pricing = self._pricing_of(catalogue)
        self._prices: dict[int, Floats] = {}
        self._kept_lists: dict[int, KeptLists | None] = {}
        if learned and pool is not None:
            pool.ring  # noqa: B018  Prepared now, so that a request never has to.
        if learned:
            columns = _columns(learned, constraints)
            for k, prices in zip(learned.lengths, learned.arrays["prices"], strict=True):
                self._prices[k] = np.append(prices, 0.0)[columns]
                if pool is not None:
                    self._prices[k][columns < 0] = pool.usual_price(self._prices[k], columns >= 0)
                self._kept_lists[k] = KeptLists.from_arrays(learned.arrays, k)

    def _pricing_of(self, catalogue: Catalogue) -> Pricing:
        constraints = self.constraints
        members = constraints.members(catalogue)
        # Without a price of its own, only a cap or a ceiling can open a slot to an outsider.
        opens = bool(catalogue.caps) or constraints.has_ceiling
        rules = PricingRules(
            members=members,
            may_enter=(np.diff(members.offsets) > 0) | opens,
            caps=catalogue.cap_arrays,
            choosing_factors=constraints.signs,
            ordering_factors=self._ordering_factors,
            loss=self._loss,
            order=BY_MERIT if constraints.by_position else BY_SCORE,
            typical=self.valuation.typical,
            constants=self.valuation.constants,
            model=self.valuation.model_for(catalogue),
        )
        return Pricing(rules)

    def pricing_for(self, batch: Batch) -> Pricing:
        """That of the catalogue which the batch's items refer to."""
        own = batch.own_catalogue
        return self.pricing if own is None else self._pricing_of(own)

    def prices_for(self, k: int) -> Floats:
        """The fitted prices. Between two fitted lengths, log price is linear in log k."""
        if (prices := self._prices.get(k)) is not None:
            return prices
        if self.learned is None:
            raise InputError(
                "Targets has no prices yet. Call reranker.fit(candidates, k=...) first."
            )
        lengths = sorted(self.learned.lengths)
        if not lengths[0] < k < lengths[-1]:
            span = str(lengths[0]) + f" to {lengths[-1]}" * (len(lengths) > 1)
            raise InputError(f"The prices are for k={span}, not {k}. Fit again for that k.")
        shorter, longer = lengths[bisect_left(lengths, k) - 1 :][:2]
        low, high = self._prices[shorter], self._prices[longer]
        part = np.log(k / shorter) / np.log(longer / shorter)
        between = np.where(
            low * high > 0, low ** (1 - part) * high**part, low + part * (high - low)
        )
        return self._prices.setdefault(k, between)

    def with_inserts(self, batch: Batch, salt: int = 0) -> Batch:
        """The batch, with what may be inserted into each list."""
        return batch if self.pool is None else self.pool.offered_to(batch, salt)

    def selection(self, batch: Batch, k: int) -> Selection:
        batch = self.with_inserts(batch)
        return Selection(batch, self(batch, k))

    def __call__(self, batch: Batch, k: int) -> Ints:
        picks = self.pricing_for(batch).pick(self.prices_for(k), batch, k)
        if (kept := self._kept_lists.get(k)) and batch.own_catalogue is None:
            kept.put_into(picks, batch)
        return picks

    def pushes(self, batch: Batch, k: int) -> Pushes:
        return self.pushes_at(self.prices_for(k), batch)

    def pushes_at(self, prices: Floats, batch: Batch) -> Pushes:
        """`pushes` at other prices than the fitted ones."""
        members = self.pricing_for(batch).rules.members
        return Pushes(self.constraints.names, members, self.constraints.signs * prices)

    def delivered(self, selection: Selection) -> Delivered:
        """What some lists give each strict constraint."""
        return Delivered.of(self.constraints, self.pricing.rules.members, selection)

    def remarks(self, k: int, delivered: Any) -> Remarks:
        learned = cast(Learned, self.learned)
        row = learned.nearest(k)
        at_fit = learned.arrays["after"][row]
        lists = learned.reports[row].get("lists", delivered.lists)
        missed = misses(self.constraints, delivered, self.prices_for(k), at_fit, lists)
        mend = "on candidates like these" if k in learned.lengths else f"with {k} among the lengths"
        return Remarks(missed=tuple(f"{each} Fit again {mend}." for each in missed))


def _loss_bound(most: float, constraints: ConstraintSet, constants: Constants) -> LossBound:
    if most == 1:
        return LossBound()
    weigh = constraints.slot_weights if constants.loss_by_position else np.ones
    return LossBound(most, weigh(limits.LIST_LENGTH), bool(constants.loss_back_to_scores))


def _columns(learned: Learned, constraints: ConstraintSet) -> Ints:
    """Where each constraint stood at the fit; −1 for one that a refreshed catalogue has added."""
    columns = np.arange(len(constraints.names))
    if constraints.names != learned.names:
        fitted = _keys(learned.arrays["kinds"], learned.names)
        places = {key: place for place, key in enumerate(fitted)}
        strict = int(constraints.strict.sum())
        best_effort = _keys(constraints.kinds, constraints.names)[strict:]
        columns[strict:] = [places.get(key, -1) for key in best_effort]
    return columns


def _keys(kinds: Ints, names: Sequence[str]) -> list[tuple[int, str]]:
    return list(zip(kinds.tolist(), map(str.casefold, names), strict=True))
