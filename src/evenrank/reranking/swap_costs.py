"""What each candidate is worth to its user, and so what a swap costs. No price enters here.

From scores alone, a candidate is worth its scaled relevance times the user's cost weight. A history
sharpens that estimate. It then decides which swaps are made, but never makes one unpaid.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, owners, ratio, sums_by
from evenrank.reranking import history_kernels, scratch
from evenrank.reranking.catalogue import Catalogue
from evenrank.reranking.history_kernels import PSEUDO_COUNT
from evenrank.reranking.method import Batch
from evenrank.reranking.tolerance import HistoryTotals, taste_values
from evenrank.shards import Shards
from evenrank.tables.ids import ByKey, pair_hash

TIE_BREAK = 2e-4
"""The most by which a hash of user and item lowers an outsider's value."""

_POPULARITY, _OVER_OFFERED, _TASTE = 0.5, 0.35, 0.2
_VALUES_FOR_FULL_TASTE = 10  # Beyond this many values per item, they mostly repeat each other.
_LEAK = 0.1  # How much of its distance from the cut a candidate keeps, whatever the history says.


class Offers(NamedTuple):
    """The candidates that a price could bring into a list, and what each is worth."""

    offsets: Ints
    sources: Ints
    """Each one's position in the batch."""
    values: Floats
    by_score: Floats
    """The worth that the score and the user's activity suggest."""
    by_history: Floats
    """The same, corrected for the item's popularity and the user's tastes."""


class _Tally(NamedTuple):
    users: int
    spreads: float
    offered: Floats


def learn_costs(
    batches: Shards[Batch], catalogue: Catalogue, history: HistoryTotals | None
) -> dict[str, Floats | Ints]:
    """The sums over users that `SwapCosts` needs."""
    tally = batches.total(partial(_tally, None if history is None else catalogue.unknown + 1))
    learned: dict[str, Floats | Ints] = {"spread": ratio(np.array([tally.spreads]), tally.users, 1)}
    if history is not None:
        popularity = history.popularity.get(catalogue.index.keys)
        learned |= {
            "sizes": np.array([history.popularity.values.sum(), history.log_sizes]) / history.users,
            "item_keys": catalogue.index.keys,
            "popularity": popularity,
            "offered": tally.offered[:-1],
        }
    return learned


def _tally(items: int | None, batch: Batch) -> _Tally:
    lists, offered = batch.lists, np.empty(0)
    if items is not None:
        # How often each item would be in a history if users followed the recommender.
        users = owners(lists.offsets)
        totals = sums_by(users, lists.relevance, len(batch.rows))
        per_relevance = ratio(batch.profiles.sizes[batch.rows], totals, 0.0)
        offered = sums_by(batch.items, per_relevance[users] * lists.relevance, items)
    return _Tally(int((lists.spreads > 0).sum()), float(lists.spreads.sum()), offered)


class SwapCosts:
    """Values candidates with what a fit learned."""

    def __init__(self, catalogue: Catalogue, learned: dict[str, Floats | Ints]) -> None:
        self._item_values = catalogue.values
        self._typical_spread = float(learned["spread"][0])
        self._from_history = "sizes" in learned
        if not self._from_history:
            return
        self._mean_size, self._mean_log_size = learned["sizes"].tolist()
        keys = np.asarray(learned["item_keys"], np.int64)
        popularity, offered = (
            np.append(
                ByKey.of(keys, np.asarray(learned[name], float), 0).get(catalogue.index.keys), 0
            )
            for name in ("popularity", "offered")
        )
        self._item_lifts = _POPULARITY * np.log(popularity + PSEUDO_COUNT)
        self._item_lifts -= _OVER_OFFERED * np.log(offered + PSEUDO_COUNT)
        shares = ratio(catalogue.value_totals(popularity), popularity.sum(), 0.0)
        self._value_shares = np.where(taste_values(catalogue), shares, -1.0)
        values_per_item = shares[self._value_shares >= 0].sum()
        self._taste = _TASTE / max(1.0, values_per_item / _VALUES_FOR_FULL_TASTE)

    def offers(self, batch: Batch, k: int, may_enter: Flags) -> Offers:
        """Value each user's top k, and the other candidates whose item `may_enter`."""
        lists = batch.lists
        wanted, top = may_enter[batch.items], batch.top(k + 1)
        wanted[top[top >= 0]] = True
        sources = np.flatnonzero(wanted)
        offsets = np.searchsorted(sources, lists.offsets)
        users = owners(offsets)
        places = sources - lists.offsets[users]
        # A user who is new since the fit, or whose scores were all equal, is typical.
        weights = np.where(lists.spreads > 0, lists.spreads / self._typical_spread, 1.0)
        if self._from_history:
            worth = self._with_history(batch, k, offsets, sources, users, places, weights)
        else:
            worth = (weights[users] * lists.relevance[sources],) * 3
        jitter = TIE_BREAK * pair_hash(lists.user_keys[users], lists.item_keys[sources])
        # Lowering outsiders alone leaves a list as it was wherever nothing has a price.
        return Offers(offsets, sources, worth[0] - jitter * (places >= k), *worth[1:])

    def _with_history(
        self,
        batch: Batch,
        k: int,
        offsets: Ints,
        sources: Ints,
        users: Ints,
        places: Ints,
        weights: Floats,
    ) -> tuple[Floats, Floats, Floats]:
        profiles, inside = batch.profiles, places < k
        sizes = profiles.sizes[batch.rows]
        activity = np.where(sizes > 0, (sizes + 1) / (self._mean_size + 1), 1.0)
        # An active user likes much of any list, so a lower score costs them less.
        powers = np.where(sizes > 0, np.exp((self._mean_log_size - np.log1p(sizes)) / 4), 1.0)[
            users
        ]
        log_chance = np.log(batch.lists.relevance[sources] + 0.1) - 0.1 * np.log1p(places / 3)
        by_score = (np.sqrt(weights) * activity**0.25)[users] * np.exp(powers * log_chance)

        tastes = np.zeros(len(sources))
        history_kernels.taste_lifts(
            batch.lists.offsets, batch.items, offsets, sources, batch.rows, profiles.sizes,
            *profiles.tastes, profiles.taste_counts, *self._item_values, self._value_shares,
            scratch.zeros(3 * len(self._value_shares)), tastes,
        )  # fmt: skip
        lifts = self._item_lifts[batch.items[sources]] + self._taste * tastes
        usual = ratio(sums_by(users, lifts * inside, len(sizes)), np.minimum(np.diff(offsets), k))
        by_history = by_score * np.exp(np.clip(powers * (lifts - usual[users]), -10, 5))

        last = offsets[users + 1] - 1
        at_cut = offsets[users] + k
        cut = (by_score[np.minimum(at_cut - 1, last)] + by_score[np.minimum(at_cut, last)]) / 2
        guard = cut + _LEAK * (by_score - cut)
        values = np.where(inside, np.maximum(by_history, guard), np.minimum(by_history, guard))
        return values, by_score, by_history
