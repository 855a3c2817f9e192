"""`LiveReranker`: lists whose prices follow what has been served."""

from typing import Any, Literal, Unpack, overload

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from evenrank.arrays import Ints
from evenrank.errors import InputError
from evenrank.options import check_keywords
from evenrank.reranking.fitting.results import price_table
from evenrank.reranking.pacing.paced_selector import PacedSelector
from evenrank.reranking.pacing.replay import Replayed, replay
from evenrank.reranking.policy.building import Sources
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.requests.request import RequestOptions
from evenrank.reranking.requests.reranker import ExplainedList, RequestReranker
from evenrank.reranking.selection.selector import Remarks, warn_of
from evenrank.tables.frames import Frame, Source


class LiveReranker:
    """Keeps floors and ceilings on the traffic that comes. Safe to share by threads.

    `Reranker.live` makes one. A constraint's price rises while the lists served owe it slots, and
    falls while they give it more than it needs. Every list counts as shown.

    Args:
        policy: A re-ranker's `policy`.
        sources: Its `sources`.
        previous: One that has been serving. Each constraint that it shares keeps its price.

    Raises:
        InputError: Under any other method than `Targets`.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> items = pl.DataFrame({"item_id": [1, 2], "seller": ["big", "small"]})
        >>> method = er.Targets(at_least={"seller": {"small": 0.3}})
        >>> live = er.Reranker(items, method=method).live()
        >>> firsts = [live.rerank_one(None, [1, 2], [0.9, 0.1], k=1)[0][0] for _ in range(5_000)]
        >>> round(firsts.count(2) / 5_000, 1)
        0.3
    """

    def __init__(
        self, policy: Policy, sources: Sources, previous: "LiveReranker | None" = None
    ) -> None:
        self.policy = policy
        self.paced = PacedSelector(policy)
        self._sources = sources
        self._requests = RequestReranker(policy, sources.reading, self.paced)
        if previous is not None:
            if not isinstance(previous, LiveReranker):
                raise InputError(f"previous must come from reranker.live(), not be {previous!r}.")
            self.paced.take_over(previous.paced)

    def __repr__(self) -> str:
        lists = sum(pacer.snapshot().lists for pacer in self.paced.pacers)
        return f"LiveReranker({self.policy.method}, {lists:,} lists served)"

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
        """`Reranker.rerank_one` at the current prices, which this list then moves.

        Any k is served, at the prices of the nearest fitted length.

        Args:
            user_id: Any user, known or not; None for a page that is nobody's.
            item_ids: The candidates, in any order: whole numbers or text.
            scores: The recommender's score for each; higher is better.
            k: The length of a list; by default that of the fit, or 10.
            explain: Also give each item's original rank, and the reason why it moved.
            options: `history`, `exclude`, `inserts` and the others, as there.

        Returns:
            Up to k item ids, and their positions in `item_ids`; -1 for a pin or an insert that is
            not there.
            With `explain`, the named `item_ids`, `positions`, `original_ranks` and `reasons`.

        Raises:
            InputError: If ids and scores differ in number, or a score is not finite.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [1, 2], "seller": ["big", "small"]})
            >>> method = er.Targets(at_least={"seller": {"small": 0.3}})
            >>> live = er.Reranker(items, method=method).live()
            >>> live.rerank_one("ann", [1, 2], [0.9, 0.1])[0].tolist()
            [1, 2]
        """
        if options:
            check_keywords(LiveReranker.rerank_one, options)
        return self._requests.rerank(user_id, item_ids, scores, k, explain, options)[0]

    def replay(
        self, log: Source[Frame], k: int | None = None, *, explain: bool = False
    ) -> Replayed[Frame]:
        """Serve a log's requests one by one, as `rerank_one` would. It warns of a missed floor.

        Args:
            log: Candidates with a `request_id`. They go in order of `timestamp` if there is one,
                and otherwise as they stand.
            k: The length of a list; by default that of the fit, or 10.
            explain: Add each item's `original_rank`, and the `reason` why it moved.

        Returns:
            The `lists`, each constraint's `shares` over time, and a `summary`.

        Raises:
            InputError: If the log is malformed, or most of its ids are unknown.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [1, 2], "seller": ["big", "small"]})
            >>> method = er.Targets(at_least={"seller": {"small": 0.3}})
            >>> live = er.Reranker(items, method=method).live()
            >>> rows = [(at, item, 1 / item) for at in range(5_000) for item in (1, 2)]
            >>> log = pl.DataFrame(rows, ["request_id", "item_id", "score"], orient="row")
            >>> round(live.replay(log, k=1).summary["share"]["after"], 1)
            0.3
        """
        k = self.policy.length(k)
        replayed = replay(self.policy, self.paced, self._sources, log, k, explain)
        warn_of(Remarks(missed=tuple(replayed.summary["missed"])))
        return replayed

    @property
    def prices(self) -> Any:
        """As `Reranker.prices`, for the lists served so far, and whether a price is `at_limit`."""
        pacers = self.paced.pacers
        constraints = self.paced.constraints
        snapshots = [pacer.snapshot() for pacer in pacers]
        before, after = np.stack([snapshot.shares() for snapshot in snapshots], axis=1)
        arrays = {"kinds": constraints.kinds, "shares": constraints.stated_shares}
        arrays |= {"before": before, "after": after}
        arrays["prices"] = np.stack([snapshot.prices for snapshot in snapshots])
        table = price_table(
            Learned(tuple(each.k for each in pacers), constraints.names, arrays, [])
        )
        at_limit = pl.Series(np.concatenate([snapshot.at_limit for snapshot in snapshots]))
        return self._sources.kind.give_back(table.with_columns(at_limit=at_limit))
