"""Constraints laid over a catalogue: the lists that any prices give."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from evenrank.arrays import Flags, Floats, Ints
from evenrank.errors import InputError
from evenrank.reranking.batches.delivery import Delivered, misses
from evenrank.reranking.fitting.fit import Fitted, fit_prices
from evenrank.reranking.fitting.problem import Problem, Rules, kinds_of
from evenrank.reranking.fitting.shards import FitShard, fingerprints, kept_at_hand
from evenrank.reranking.methods.base import (
    Batch,
    Context,
    Learned,
    Pick,
    Remarks,
    Selection,
    Selector,
)
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection import picking
from evenrank.reranking.selection.constraints import ConstraintSet
from evenrank.reranking.selection.picking_kernels import BY_MERIT, BY_SCORE, PricingRules
from evenrank.reranking.selection.valuation import Valuation
from evenrank.shards import Shards
from evenrank.tables.keys.numbering import Index


class PricedSelector(Selector):
    """Each list is a top k by value plus price. Calling it uses the fitted prices."""

    def __init__(
        self, catalogue: Catalogue, constraints: ConstraintSet, most_loss: float, context: Context
    ) -> None:
        self.constraints, self._most_loss, self._learned = constraints, most_loss, context.learned
        arrays = {} if context.learned is None else context.learned.arrays
        self.valuation = Valuation(catalogue, arrays, context.constants)
        # A best-effort price can be high, and its items are the ones that users want least.
        in_order = context.constants.price_in_order * constraints.strict
        self._signs = np.stack([constraints.signs, constraints.signs * in_order])
        self.rules = self._rules_for(catalogue)
        self._prices: dict[int, Floats] = {}
        self._exceptions: dict[int, tuple[Index, Ints]] = {}
        if (learned := context.learned) and learned.lengths:
            columns = _columns(learned, constraints)
            for row, k in enumerate(learned.lengths):
                self._prices[k] = np.append(arrays["prices"][row], 0.0)[columns]
                if f"exceptions.{k}.places" in arrays:
                    keys, places = (
                        arrays[f"exceptions.{k}.{part}"] for part in ("fingerprints", "places")
                    )
                    self._exceptions[k] = Index.of(keys), places

    def _rules_for(self, catalogue: Catalogue) -> PricingRules:
        members = self.constraints.members(catalogue)
        # Without a price of its own, only a cap or a ceiling can open a slot to an outsider.
        opens = bool(catalogue.caps) or bool((self.constraints.signs < 0).any())
        may_enter, caps = (np.diff(members.offsets) > 0) | opens, catalogue.cap_arrays
        order = BY_SCORE if self.constraints.measure == "slots" else BY_MERIT
        numbers = self.valuation.numbers
        return PricingRules(members, may_enter, caps, self._signs, self._most_loss, order, numbers)

    def item_rules(self, batch: Batch) -> PricingRules:
        """Those of the catalogue that the batch's items refer to."""
        own = batch.own_catalogue
        return self.rules if own is None else self._rules_for(own)

    def prices_for(self, k: int) -> Floats:
        """The fitted prices. Between two fitted lengths, log price is linear in log k."""
        if (prices := self._prices.get(k)) is not None:
            return prices
        if self._learned is None:
            raise InputError(
                "Targets has no prices yet. Call reranker.fit(candidates, k=...) first."
            )
        lengths = sorted(self._learned.lengths)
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

    def __call__(self, batch: Batch, k: int) -> Ints:
        picks = self.pick(batch, k, self.prices_for(k))
        if k in self._exceptions and batch.own_catalogue is None:
            index, places = self._exceptions[k]
            found = index.find(fingerprints(batch))
            for row in np.flatnonzero(found < len(places)):
                own, (start, end) = places[found[row]], batch.lists.offsets[row : row + 2]
                picks[row] = np.where((own >= 0) & (own < end - start), start + own, -1)
        return picks

    def plain(self, k: int) -> Pick | None:
        if k in self._exceptions:
            return None
        return picking.PricedPick(self.valuation, self.rules, self.prices_for(k))

    def pick(self, batch: Batch, k: int, prices: Floats) -> Ints:
        """The lists at any prices, one for each constraint."""
        return picking.PricedPick(self.valuation, self.item_rules(batch), prices)(batch, k)

    def at_any_prices(self, k: int, batch: Batch) -> Callable[[Floats], Ints]:
        """`pick` for one batch at many prices, with its candidates valued once."""
        rules = self.item_rules(batch)
        return partial(picking.choose, picking.value(self.valuation, rules, batch, k), rules, k)

    def fit(self, batches: Shards[Batch], k: int, wanted: Flags) -> Fitted:
        """Find prices for the `wanted` constraints, for lists of k."""
        members, caps = self.rules.members, self.rules.caps
        kind_of_item, members_by_kind = kinds_of(members)
        shards = batches.then(partial(self._fit_shard, kind_of_item, k))
        rules = Rules(self.constraints.slot_weights(k), caps, self._most_loss)
        problem = partial(
            Problem.of, rules=rules, constraints=self.constraints, members=members_by_kind
        )
        shards = kept_at_hand(shards, len(members_by_kind.offsets))
        return shards.loop(partial(_fit, problem, wanted))

    def _fit_shard(self, kind_of_item: Ints, k: int, batch: Batch) -> FitShard:
        valued = picking.value(self.valuation, self.rules, batch, k)
        # A cap can refuse any number of a kind's best.
        per_kind = len(batch.items) if len(self.rules.caps.limits) else k
        return FitShard.of(batch, valued, kind_of_item, per_kind)

    def delivered(self, selection: Selection) -> Delivered:
        """What some lists give each strict constraint."""
        return Delivered.of(self.constraints, self.rules.members, selection)

    def remarks(self, k: int, delivered: Any) -> Remarks:
        learned = cast(Learned, self._learned)
        row = learned.nearest(k)
        at_fit = learned.arrays["after"][row]
        lists = learned.reports[row].get("lists", delivered.lists)
        missed = misses(self.constraints, delivered, self.prices_for(k), at_fit, lists)
        mend = "on candidates like these" if k in learned.lengths else f"with {k} among the lengths"
        return Remarks(missed=tuple(f"{each} Fit again {mend}." for each in missed))


def _fit(problem: Callable[..., Problem], wanted: Flags, shards: Shards[FitShard]) -> Fitted:
    return fit_prices(problem(shards), wanted)


def _columns(learned: Learned, constraints: ConstraintSet) -> Ints:
    """Where each constraint stood at the fit; −1 for one that a refreshed catalogue has added."""
    size = int(constraints.strict.sum())
    columns = np.arange(len(constraints.names))
    if constraints.names != learned.names:
        places = {
            key: place for place, key in enumerate(_keys(learned.arrays["kinds"], learned.names))
        }
        columns[size:] = [
            places.get(key, -1) for key in _keys(constraints.kinds, constraints.names)[size:]
        ]
    return columns


def _keys(kinds: Ints, names: Sequence[str]) -> list[tuple[int, str]]:
    return list(zip(kinds.tolist(), map(str.casefold, names), strict=True))
