"""`Reranker`: any recommender's candidates in, fairer top-k lists out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self, Unpack, overload

import polars as pl
from numpy.typing import ArrayLike, NDArray

from evenrank.arrays import Ints
from evenrank.errors import InputError
from evenrank.options import check_keywords
from evenrank.reranking.batches.arrays import rerank_matrix
from evenrank.reranking.batches.tables import Reranked, checked_batches, rerank_table
from evenrank.reranking.fitting.results import price_table, shortfall_table
from evenrank.reranking.live import LiveReranker
from evenrank.reranking.methods.base import RerankingMethod
from evenrank.reranking.policy import refreshing, saving
from evenrank.reranking.policy.building import (
    CatalogueSettings,
    RerankerOptions,
    Sources,
    set_up,
    with_raw_history,
)
from evenrank.reranking.policy.catalogue import Protect
from evenrank.reranking.policy.guards import Guards
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.policy.opening import open_policy
from evenrank.reranking.policy.policy import Policy, checked_lengths, checked_method
from evenrank.reranking.requests.request import RequestOptions
from evenrank.reranking.requests.reranker import ExplainedList, RequestReranker
from evenrank.reranking.selection.selector import Remarks, warn_of
from evenrank.tables.candidates.chunks import read_candidates
from evenrank.tables.columns import CANDIDATES, ITEMS, USER
from evenrank.tables.features.items import Items
from evenrank.tables.frames import Frame, Source
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import TableLike
from evenrank.tables.usage import PendingNames, checks_keywords, will_read


class Reranker:
    """Gives protected items more exposure at a small cost in accuracy. Safe to share by threads.

    Args:
        items: `item_id` and features. A feature may have several values: `a|b`, a list, or a row
            for each.
        protect: The protected values by feature, such as `{"genre": ["Horror"]}`.
        history: `user_id` and `item_id` of what users have had, which personalises the method.
        method: `Boost()` by default; `Targets(...)` to state the outcome; `OFAiR()` and others.
        caps: The most items of one value in a list, such as `{"seller": 2}`.
        features: The features to use; by default, every column that is neither nearly unique nor
            a quantity, such as a price.
        protect_rare: Also protect a feature's values that under this share of the history has
            (of the items, with no history), such as `{"country": 0.01}`.
        keep_top: So many of the recommender's first items stay, whatever the method and the caps.
        min_relevance: No candidate is lifted whose score, scaled to [0, 1], is under this.
        available: A column of the items, such as `"in_stock"`. An item that is not true there is
            never shown, and nor is an unknown one.
        unseen: Leave out the items in each user's history.
        options: How to read these tables and later ones, such as `columns` and `bins`.

    Raises:
        InputError: If a table is malformed, a named feature or value is not in it, or the method
            needs protected values and has none.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
        >>> candidates = pl.DataFrame({
        ...     "user_id": ["ann"] * 3 + ["bob"] * 3,
        ...     "item_id": [1, 2, 3] * 2,
        ...     "score": [1.0, 0.9, 0.1, 1.0, 0.2, 0.1],
        ... })
        >>> method = er.Boost(relevance_weight=0.8)
        >>> reranker = er.Reranker(items, protect={"seller": ["small"]}, method=method)
        >>> reranker.rerank(candidates, k=2).select("user_id", "item_id").rows()
        [('ann', 1), ('ann', 2), ('bob', 1), ('bob', 3)]
    """

    _pending = PendingNames({})

    @checks_keywords
    def __init__(
        self,
        items: TableLike,
        *,
        protect: Protect | None = None,
        history: TableLike | None = None,
        method: RerankingMethod | None = None,
        caps: Mapping[str, int] | None = None,
        features: str | Sequence[str] | None = None,
        protect_rare: Mapping[str, float] | None = None,
        keep_top: int = 0,
        min_relevance: float = 0.0,
        available: str | None = None,
        unseen: bool = False,
        **options: Unpack[ReadOptions],
    ) -> None:
        will_read(CANDIDATES)
        settings = CatalogueSettings(protect, protect_rare, features, caps)
        guards = Guards(keep_top, min_relevance, available, unseen)
        self.policy, self.sources = set_up(
            items, history, settings, checked_method(method), Reading(**options), guards
        )
        self._pending = PendingNames(self.sources.reading.columns)

    @classmethod
    @checks_keywords
    def from_file(
        cls, path: str | os.PathLike[str], items: TableLike, **options: Unpack[RerankerOptions]
    ) -> Self:
        """Build the re-ranker that a `policy.toml` states. `fit` then uses the file's `k`.

        Args:
            path: The policy's text, or a saved policy, of which only the settings are taken.
            items: `item_id` and features.
            options: `history`, and any keyword of `Reranker` that the file leaves open.

        Returns:
            A re-ranker that is yet to be fitted.

        Raises:
            InputError: If the file has an unknown key or a wrong value, a keyword contradicts it,
                or it does not suit the tables.

        Examples:
            >>> import evenrank as er, pathlib, polars as pl, tempfile
            >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     path = pathlib.Path(folder, "policy.toml")
            ...     _ = path.write_text("k = 2\\ncaps = { seller = 1 }")
            ...     reranker = er.Reranker.from_file(path, items)
            >>> reranker.rerank_one("ann", [1, 2, 3], [0.9, 0.8, 0.1])[0].tolist()
            [1, 3]
        """
        will_read(CANDIDATES)
        history = options.pop("history", None)
        stated = open_policy(path, options)
        policy, sources = set_up(
            items, history, stated.catalogue, stated.method, stated.reading, stated.guards
        )
        reranker = cls.from_policy(replace(policy, lengths=stated.lengths), sources)
        # The file may name columns of tables that only other commands read.
        reranker._pending = PendingNames(options.get("columns", {}))
        return reranker

    @classmethod
    def from_policy(cls, policy: Policy, sources: Sources) -> Self:
        """A re-ranker around the parts of another, with no table read.

        Args:
            policy: A re-ranker's `policy`, which is immutable.
            sources: Its `sources`: how its tables were read.

        Returns:
            A re-ranker that can be fitted without changing the other.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
            >>> reranker = er.Reranker(items, caps={"seller": 1})
            >>> twin = er.Reranker.from_policy(reranker.policy, reranker.sources)
            >>> twin.rerank_one("ann", [1, 2, 3], [0.9, 0.8, 0.1])[0].tolist()
            [1, 3]
        """
        reranker = cls.__new__(cls)
        reranker.policy = policy
        reranker.sources = sources
        return reranker

    def __repr__(self) -> str:
        catalogue = self.policy.catalogue
        return f"Reranker({catalogue.unknown:,} items, {self.method}, protect={self.protect})"

    @property
    def method(self) -> RerankingMethod:
        """The method."""
        return self.policy.method

    @property
    def protect(self) -> dict[str, list[str]]:
        """The protected values by feature."""
        return self.policy.catalogue.protect()

    @property
    def tolerances(self) -> Any:
        """`user_id` and each feature's entropy in that user's history. This is personal data."""
        entropies = self.policy.profiles.tolerances[:-1].T
        features = [
            f"item_{name}" if name == USER else name for name in self.policy.catalogue.labels
        ]
        columns = dict(zip(features, entropies, strict=True))
        frame = pl.DataFrame({USER: pl.Series(self.sources.user_ids), **columns})
        return self.sources.kind.give_back(frame)

    @property
    def prices(self) -> Any:
        """Each constraint's `value`, `floor`, share `before` and `after` the fit, and `price`.

        There is a column `ceiling` where there are any, and `k` where there are several lengths.
        """
        return self.sources.kind.give_back(price_table(self._learned()))

    @property
    def shortfalls(self) -> Any:
        """The rows of `prices` whose best-effort floor was out of reach; `after` is what it got."""
        return self.sources.kind.give_back(shortfall_table(self._learned()))

    def _learned(self) -> Learned:
        if self.policy.learned is None:
            raise InputError("Only a Targets re-ranker has prices, once it is fitted.")
        return self.policy.learned

    def fit(self, candidates: TableLike, k: int | Sequence[int] | None = None) -> Self:
        """Learn the prices of `Targets`. Other methods only take note of k.

        Args:
            candidates: A batch, or a log with `request_id`, like the traffic to come.
            k: The length of a list, or several. Any length between them can then be asked for,
                and the first is the default. By default, those of the policy's file or of its last
                fit, or else 10.

        Returns:
            This re-ranker.

        Raises:
            InputError: If the table is malformed, or its candidates cannot meet a strict floor or
                ceiling. The message then says how far they reach.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
            >>> candidates = pl.DataFrame({
            ...     "user_id": ["ann"] * 3 + ["bob"] * 3,
            ...     "item_id": [1, 2, 3] * 2,
            ...     "score": [1.0, 0.9, 0.1, 1.0, 0.2, 0.1],
            ... })
            >>> method = er.Targets(at_least={"seller": {"small": 0.25}})
            >>> reranker = er.Reranker(items, method=method).fit(candidates, k=2)
            >>> reranker.prices.select("value", "before", "after").rows()
            [('seller=small', 0.0, 0.25)]
        """
        lengths = self.policy.lengths if k is None else checked_lengths(k)
        if self.method.learns:
            policy = self.policy.unfitted()
            with self._pending.expected():
                read = read_candidates(candidates, self.sources.reading)
                batches, scales = checked_batches(policy, read)
            self.policy = policy.fitted(batches, lengths, scales)
        else:
            self.policy = replace(self.policy, lengths=lengths)
        return self

    @overload
    def rerank(  # type: ignore[overload-overlap]
        self, candidates: Frame, k: int | None = None, *, explain: bool = False
    ) -> Frame: ...
    @overload
    def rerank(
        self, candidates: object, k: int | None = None, *, explain: bool = False
    ) -> pl.DataFrame: ...
    def rerank(self, candidates: TableLike, k: int | None = None, *, explain: bool = False) -> Any:
        """Re-rank a table. It warns of a floor or ceiling that is missed beyond chance.

        Args:
            candidates: `user_id`, `request_id` or both, `item_id`, and `score` or `rank`.
            k: The length of a list; by default that of the fit, or 10.
            explain: Add each item's `original_rank`, and the `reason` why it moved.

        Returns:
            The ids, `rank` and `original_score`, in a table of the kind given. With inserts, also
            `inserted`.

        Raises:
            InputError: If the table is malformed, most of its ids are unknown, or `Targets` has no
                prices for this k.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
            >>> reranker = er.Reranker(items, caps={"seller": 1})
            >>> candidates = pl.DataFrame({"user_id": 7, "item_id": [1, 2, 3], "rank": [1, 2, 3]})
            >>> reranker.rerank(candidates, explain=True).select("item_id", "reason").rows()
            [(1, None), (3, 'up: cap on seller')]
        """
        policy = self.policy
        k = policy.length(k)
        with self._pending.expected():
            lists, summary = rerank_table(
                policy, self.sources, candidates, k, explain, measured=False
            )
        warn_of(Remarks(tuple(summary["remarks"])))
        return lists

    def rerank_with_summary(
        self, candidates: Source[Frame], k: int | None = None, *, explain: bool = False
    ) -> Reranked[Frame]:
        """`rerank`, with the protected share before and after, and who paid for it.

        Args:
            candidates: `user_id`, `request_id` or both, `item_id`, and `score` or `rank`.
            k: The length of a list; by default that of the fit, or 10.
            explain: Add each item's `original_rank`, and the `reason` why it moved.

        Returns:
            The `lists`, and the `summary` that `evenrank rerank --json` prints.

        Raises:
            InputError: If the table is malformed, most of its ids are unknown, or `Targets` has no
                prices for this k.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
            >>> candidates = pl.DataFrame({
            ...     "user_id": ["ann"] * 3 + ["bob"] * 3,
            ...     "item_id": [1, 2, 3] * 2,
            ...     "score": [1.0, 0.9, 0.1, 1.0, 0.2, 0.1],
            ... })
            >>> method = er.Targets(at_least={"seller": {"small": 0.25}})
            >>> reranker = er.Reranker(items, method=method).fit(candidates, k=2)
            >>> lists, summary = reranker.rerank_with_summary(candidates)
            >>> summary["share"]
            {'before': 0.0, 'after': 0.25}
        """
        policy = self.policy
        k = policy.length(k)
        with self._pending.expected():
            reranked = rerank_table(policy, self.sources, candidates, k, explain, measured=True)
        warn_of(Remarks(missed=tuple(reranked.summary["missed"])))
        return reranked

    def rerank_arrays(
        self, user_ids: ArrayLike, item_ids: ArrayLike, scores: ArrayLike, k: int | None = None
    ) -> tuple[NDArray[Any], Ints]:
        """Re-rank a row of candidates per user, as `implicit` gives them.

        Args:
            user_ids: The user of each row.
            item_ids: The candidates, users × candidates. The id -1 is padding.
            scores: The recommender's score for each; higher is better.
            k: The length of a list; by default that of the fit, or 10.

        Returns:
            The item ids, and their positions in the rows given; both users × k. A short list is
            padded with -1, or with None among text ids. An insert has the position -1.

        Raises:
            InputError: If the shapes differ, a score is not finite, or most ids are unknown.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
            >>> reranker = er.Reranker(items, caps={"seller": 1})
            >>> ids, scores = [[1, 2, 3], [2, 1, -1]], [[0.9, 0.8, 0.1], [0.7, 0.6, 0.0]]
            >>> reranker.rerank_arrays(["ann", "bob"], ids, scores, k=2)[0].tolist()
            [[1, 3], [2, -1]]
        """
        policy = self.policy
        k = policy.length(k)
        guest = self.sources.reading.guest
        ids, positions, remarks = rerank_matrix(policy, user_ids, item_ids, scores, k, guest)
        warn_of(remarks)
        return ids, positions

    @overload
    def rerank_one(
        self,
        user_id: object,
        item_ids: ArrayLike,
        scores: ArrayLike,
        k: int | None = None,
        *,
        explain: Literal[False] = False,
        **options: Unpack[RequestOptions],
    ) -> tuple[NDArray[Any], Ints]: ...
    @overload
    def rerank_one(
        self,
        user_id: object,
        item_ids: ArrayLike,
        scores: ArrayLike,
        k: int | None = None,
        *,
        explain: Literal[True],
        **options: Unpack[RequestOptions],
    ) -> ExplainedList: ...
    def rerank_one(
        self,
        user_id: object,
        item_ids: ArrayLike,
        scores: ArrayLike,
        k: int | None = None,
        *,
        explain: bool = False,
        **options: Unpack[RequestOptions],
    ) -> Any:
        """Re-rank one request's candidates.

        Args:
            user_id: Any user, known or not; None for a page that is nobody's.
            item_ids: The candidates, in any order: whole numbers or text.
            scores: The recommender's score for each; higher is better.
            k: The length of a list; by default that of the fit, or 10.
            explain: Also give each item's original rank, and the reason why it moved.
            options: `history` stands in for what is known of the user. `shown` items are left out
                and count towards caps. `exclude` only leaves items out, as of earlier
                pages. `pin` puts items first, whatever the caps. `new_items` gives features by id,
                as `{901: {"seller": "s7"}}`. `lift_caps` names caps that do not apply.
                `inserts=False` turns a policy's inserts off, and `within={"category": "Drama"}`
                keeps them to some values.

        Returns:
            Up to k item ids, and their positions in `item_ids`; -1 for a pin or an insert that is
            not there.
            With `explain`, the named `item_ids`, `positions`, `original_ranks` and `reasons`.

        Raises:
            InputError: If ids and scores differ in number, a score is not finite, or an option
                names a feature or cap that the policy lacks.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
            >>> reranker = er.Reranker(items, caps={"seller": 1})
            >>> ids, positions = reranker.rerank_one("ann", [1, 2, 3], [0.9, 0.8, 0.1], exclude=[1])
            >>> ids.tolist(), positions.tolist()
            ([2, 3], [1, 2])
            >>> reranker.rerank_one("ann", [1, 2, 3], [0.9, 0.8, 0.1], explain=True).reasons
            [None, 'up: cap on seller']
        """
        if options:
            check_keywords(Reranker.rerank_one, options)
        requests = RequestReranker(self.policy, self.sources.reading)
        return requests.rerank(user_id, item_ids, scores, k, explain, options)[0]

    def live(self, previous: LiveReranker | None = None) -> LiveReranker:
        """The same `rerank_one`, with prices that follow what it has served. For `Targets`.

        Args:
            previous: One that has been serving. Each constraint that it shares keeps its price.

        Returns:
            A `LiveReranker` that starts from the fitted prices, or from 0 with no fit.

        Raises:
            InputError: Under any other method than `Targets`.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
            >>> candidates = pl.DataFrame({
            ...     "user_id": ["ann"] * 3 + ["bob"] * 3,
            ...     "item_id": [1, 2, 3] * 2,
            ...     "score": [1.0, 0.9, 0.1, 1.0, 0.2, 0.1],
            ... })
            >>> method = er.Targets(at_least={"seller": {"small": 0.25}})
            >>> reranker = er.Reranker(items, method=method).fit(candidates, k=2)
            >>> live = reranker.live()
            >>> live.rerank_one("eve", [1, 2, 3], [1.0, 0.01, 0.0])[0].tolist()
            [1, 3]
        """
        return LiveReranker(self.policy, self.sources, previous)

    def with_items(self, items: TableLike) -> Self:
        """Take up a newer items table, with no refit.

        Args:
            items: The whole table, with its ids and values spelt as before.

        Returns:
            A new re-ranker with the same method, tolerances and prices.

        Raises:
            InputError: If the table has lost most of the items, or has renamed a value in use.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
            >>> reranker = er.Reranker(items, caps={"seller": 1})
            >>> newer = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "new", "small"]})
            >>> reranker.with_items(newer).rerank_one("ann", [1, 2, 3], [3, 2, 1])[0].tolist()
            [1, 2, 3]
        """
        listed = Items(items, self.sources.reading)
        inputs = self.sources.inputs | {"items": listed.table.notes}
        refreshed = refreshing.with_items(self.policy, listed)
        return self.from_policy(refreshed, self.sources._replace(inputs=inputs))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the catalogue, tolerances, method and prices to one file, with no raw history.

        Args:
            path: The file, which is replaced whole or not at all. It is personal data.

        Raises:
            InputError: If the file cannot be written, or the method is not one of evenrank's.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
            >>> reranker = er.Reranker(items, caps={"seller": 1})
            >>> import pathlib, tempfile
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     path = pathlib.Path(folder, "policy.evenrank")
            ...     reranker.save(path)
            ...     loaded = er.Reranker.load(path)
            >>> loaded.rerank_one("ann", [1, 2, 3], [0.9, 0.8, 0.1])[0].tolist()
            [1, 3]
        """
        saving.save(self.policy, self.sources, path)

    @classmethod
    @checks_keywords
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        history: TableLike | None = None,
        **options: Unpack[ReadOptions],
    ) -> Self:
        """Open a saved re-ranker, of this release or any earlier one.

        Args:
            path: A file that `save` wrote.
            history: What users have had, for `unseen` or inserts: no saved policy holds that.
            options: Reading options, which replace the saved ones.

        Returns:
            A re-ranker that gives the lists of the one that was saved.

        Raises:
            InputError: If the file is missing, damaged, or from a later release.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
            >>> reranker = er.Reranker(items, caps={"seller": 1})
            >>> import pathlib, tempfile
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     path = pathlib.Path(folder, "policy.evenrank")
            ...     reranker.save(path)
            ...     loaded = er.Reranker.load(path)
            >>> loaded.rerank_one("ann", [1, 2, 3], [0.9, 0.8, 0.1])[0].tolist()
            [1, 3]
        """
        will_read(CANDIDATES, ITEMS)
        policy, sources = saving.load(path)
        sources = sources._replace(reading=replace(sources.reading, **options))
        if history is not None:
            policy, sources = with_raw_history(policy, sources, history)
        return cls.from_policy(policy, sources)
