"""One set of candidates and one test table, on which many methods can be tried quickly."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple, Unpack, cast

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints, ratio, sums_by
from evenrank.errors import InputError
from evenrank.evaluation.accuracy import Relevant, ValueColumn
from evenrank.evaluation.list_metrics import value_table
from evenrank.evaluation.resampling import BLOCKS, Bootstrap
from evenrank.evaluation.thirds import THIRDS, parts_in_thirds
from evenrank.evaluation.top_k_lists import TopKLists
from evenrank.options import Option
from evenrank.reranking.batches.exposure import Exposure
from evenrank.reranking.batches.tables import checked_batches
from evenrank.reranking.methods.base import RerankingMethod
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.policy.building import RerankerOptions
from evenrank.reranking.policy.keys import keys_of
from evenrank.reranking.policy.policy import Policy, checked_k
from evenrank.reranking.reranker import Reranker
from evenrank.reranking.selection.batch import Batch, Selection
from evenrank.reranking.selection.priced_selector import PricedSelector
from evenrank.reranking.selection.selector import Selector
from evenrank.tables.candidates.chunks import Candidates, Chunk, read_candidates
from evenrank.tables.features.items import read_items
from evenrank.tables.keys.ids import NOBODY
from evenrank.tables.reading import Reading
from evenrank.tables.table import TableLike


class MeanAccuracy(NamedTuple):
    """Means over the lists: on the real users first, then in each bootstrap resample."""

    precision: Floats
    recall: Floats
    ndcg: Floats
    ndcg_by_third: Floats
    """A row for each third of the users, with its part of `ndcg`; no rows without a history."""
    value: Floats | None
    """What the hits were worth, where a column says so."""


class OfflineEvaluation:
    """Lists of any method, and their metrics.

    A metric is an array: its value on the real users first, then that in each bootstrap resample.
    """

    def __init__(
        self, reranker: Reranker, read: Candidates, relevant: Relevant, k: int, bootstrap: Bootstrap
    ) -> None:
        self.reranker = reranker
        self.read = read
        self.k = k
        self.catalogue = reranker.policy.catalogue
        self._measure = reranker.policy.select.measure
        self._relevant = relevant
        self._bootstrap = bootstrap
        batches, self._scales = checked_batches(reranker.policy, read)
        self.batches = batches.then(self._scales.applied).cached()
        requests = [keys for keys in read.chunks.then(Chunk.request_keys) if keys is not None]
        self.unchanged = replace(
            self.show(Selector(self.catalogue, lambda _: Batch.top)),
            request_keys=np.concatenate(requests) if requests else None,
        )
        self.coverage = relevant.coverage(self.unchanged, read.notes["source"])
        keys = self.unchanged.user_keys
        # Guests share a key, but each of their lists is somebody else's.
        people = keys + (keys == NOBODY) * np.arange(len(keys))
        self._blocks = bootstrap.blocks(people)
        self._thirds = self._parts_in_thirds(people)
        self.before = self.accuracy(self.unchanged)
        if not self.before.ndcg[0]:
            raise InputError(
                "No list has a test item. Were the test items kept from the candidates?"
            )
        if self.before.value is not None and self.before.value[0] <= 0:
            problem = "The recommender's own lists earn nothing, so no part of that can be lost."
            raise InputError(problem, "Check {}.", Option("value"))
        tables = {"candidates": read.notes, "test": relevant.table.notes}
        self.inputs = tables | reranker.sources.inputs

    @classmethod
    def of(
        cls,
        candidates: TableLike,
        items: TableLike,
        test: TableLike,
        k: int,
        seed: int,
        start: RerankingMethod,
        value: str | None = None,
        **options: Unpack[RerankerOptions],
    ) -> "OfflineEvaluation":
        """Read everything once. `start` decides what profiles keep; `Targets` keeps the most."""
        k = checked_k(k)
        history = options.get("history")
        if history is test or (isinstance(history, str | PathLike) and str(history) == str(test)):
            raise InputError("The test table is the history. Its items must be kept apart.")
        given: dict[str, Any] = dict(options)
        reading = Reading(**{name: given[name] for name in keys_of(Reading) if name in given})
        listed = read_items(items, reading)
        reranker = Reranker(listed, method=start, **options)
        read = read_candidates(candidates, reading)
        relevant = Relevant(test, reading, None if value is None else ValueColumn(value, listed))
        return cls(reranker, read, relevant, k, Bootstrap(seed))

    def policy(self, method: RerankingMethod, lengths: Sequence[int] = ()) -> Policy:
        """A method, fitted to the candidates if it learns; by default, for k alone."""
        policy = replace(self.reranker.policy, method=method)
        return policy.fitted(self.batches, lengths or self.k, self._scales)

    def lists(self, method: RerankingMethod) -> TopKLists:
        """The lists that a method gives, exactly as `rerank` would after a fit."""
        return self.show(self.policy(method).select)

    def show(self, select: Selector) -> TopKLists:
        """The lists that a selector picks."""
        selections = self.batches.then(lambda batch: select.selection(batch, self.k))
        return TopKLists.joined(selections.then(TopKLists.of))

    def at_any_prices(self, method: Targets) -> Callable[[Floats], TopKLists]:
        """The lists that prices for the method's constraints give."""
        pricing = cast(PricedSelector, self.policy(method).select).pricing

        def value(batch: Batch) -> Callable[[Floats], TopKLists]:
            valued = pricing.value(batch, self.k)
            return lambda prices: TopKLists.of(
                Selection(batch, pricing.choose(valued, self.k, prices))
            )

        valued = self.batches.then(value).cached()
        return lambda prices: TopKLists.joined(valued.then(lambda show: show(prices)))

    def positions(self, shown: TopKLists) -> Ints:
        """Each slot's item in the catalogue."""
        return self.catalogue.index.find(shown.item_keys)

    def accuracy(self, shown: TopKLists) -> MeanAccuracy:
        """The means over lists, so that heavy users weigh as they do in traffic."""
        shown = replace(shown, request_keys=self.unchanged.request_keys)
        precision, recall, ndcg = map(np.nan_to_num, self._relevant.accuracy(shown))
        by_list = [precision, recall, ndcg, *(self._thirds * ndcg)]
        means = self._totals(by_list) / self.coverage.scored
        value = None
        if self._relevant.values is not None:
            value = self._totals([self._relevant.value(shown)])[0] / self.coverage.scored
        return MeanAccuracy(
            precision=means[0], recall=means[1], ndcg=means[2], ndcg_by_third=means[3:], value=value
        )

    def insert_hits(self, shown: TopKLists) -> dict[str, float]:
        """The number of `inserts`, how many were hits, and how many would be by chance."""
        inserted = (
            np.zeros(len(shown.item_keys), bool) if shown.inserted is None else shown.inserted
        )
        hits, by_chance = self._relevant.hits(
            replace(shown, request_keys=self.unchanged.request_keys)
        )
        return {
            "inserts": float(inserted.sum()),
            "insert_hits": float(hits[inserted].sum()),
            "insert_hits_by_chance": float(by_chance[inserted].sum()),
        }

    def loss(self, accuracy: MeanAccuracy) -> Floats:
        """The part of the unchanged lists' nDCG that is lost."""
        return 1 - ratio(accuracy.ndcg, self.before.ndcg)

    def losses(self, accuracy: MeanAccuracy) -> dict[str, Floats]:
        """That `loss`, beside the parts that are lost of the hits and of any value."""
        hits_loss = 1 - ratio(accuracy.precision, self.before.precision)
        losses = {"loss": self.loss(accuracy), "hits_loss": hits_loss}
        if accuracy.value is not None and self.before.value is not None:
            losses["value_loss"] = 1 - ratio(accuracy.value, self.before.value)
        return losses

    def losses_by_third(self, accuracy: MeanAccuracy) -> Floats:
        """The same for each third of the users, as `worst_third` takes them."""
        return 1 - ratio(accuracy.ndcg_by_third, self.before.ndcg_by_third)

    def _parts_in_thirds(self, people: Ints) -> Floats:
        """The part of each list in each third of the people who are tested, who count once each."""
        policy = self.reranker.policy
        if policy.history is None:
            return np.empty((0, len(people)))
        tested = ~np.isnan(self._relevant.accuracy(self.unchanged).ndcg)
        _, first_lists, person = np.unique(people[tested], return_index=True, return_inverse=True)
        rows = policy.profiles.lookup.find(self.unchanged.user_keys[tested][first_lists])
        parts = np.zeros((len(THIRDS), len(people)))
        parts[:, tested] = parts_in_thirds(policy.profiles.sizes[rows])[:, person]
        return parts

    def exposures(self, shown: TopKLists) -> dict[str, Floats]:
        """The protected `share` and `exposure`."""
        by_list = shown.exposures(self.catalogue, self.positions(shown), self._measure)
        return {name: Exposure._make(self._totals(seen)).share() for name, seen in by_list.items()}

    def by_value(self, shown: TopKLists) -> pl.DataFrame:
        """Each protected value's `share` and `exposure`."""
        return value_table(self.catalogue, shown, self.positions(shown), self._measure)

    def _totals(self, by_list: Iterable[Floats]) -> Floats:
        """A row for each quantity: its total over all lists, then that in each resample."""
        sums = np.stack([sums_by(self._blocks, each, BLOCKS) for each in by_list])
        return self._bootstrap.totals(sums)
