"""`LiveReranker`: lists whose prices follow what has been served."""

from typing import Any, Unpack

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from evenrank.arrays import Ints
from evenrank.errors import InputError
from evenrank.options import check_keywords
from evenrank.reranking.fitting.results import price_table
from evenrank.reranking.methods.base import Learned, Remarks, warn_of
from evenrank.reranking.pacing.paced_policy import PacedPolicy
from evenrank.reranking.pacing.replay import Replayed, replay
from evenrank.reranking.policy.building import Sources
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.requests.request import RequestOptions
from evenrank.reranking.requests.reranker import RequestReranker
from evenrank.tables.frames import Frame, Source


class LiveReranker:
    """Keeps floors and ceilings on the traffic that comes. Safe to share by threads.

    `Reranker.live` makes one. A constraint's price rises while the lists served owe it slots, and
    falls while they give it more than it needs. Every list counts as shown.
    """

    def __init__(
        self, policy: Policy, sources: Sources, previous: "LiveReranker | None" = None
    ) -> None:
        self.paced, self._sources = PacedPolicy(policy), sources
        self._requests = RequestReranker(policy, sources.reading, self.paced)
        if previous is not None:
            if not isinstance(previous, LiveReranker):
                raise InputError(f"previous must come from reranker.live(), not be {previous!r}.")
            self.paced.take_over(previous.paced)

    def __repr__(self) -> str:
        lists = sum(pacer.standing().lists for pacer in self.paced.pacers)
        return f"LiveReranker({self.paced.policy.method}, {lists:,} lists served)"

    def rerank_one(
        self,
        user_id: object,
        item_ids: ArrayLike,
        scores: ArrayLike,
        k: int | None = None,
        **options: Unpack[RequestOptions],
    ) -> tuple[NDArray[Any], Ints]:
        """`Reranker.rerank_one` at the current prices, which this list then moves.

        Any k is served, at the prices of the nearest fitted length.
        """
        if options:
            check_keywords(LiveReranker.rerank_one, options)
        return self._requests.rerank(user_id, item_ids, scores, k, options)

    def replay(
        self, log: Source[Frame], k: int | None = None, *, explain: bool = False
    ) -> Replayed[Frame]:
        """Serve a log's requests one by one, as `rerank_one` would. It warns of a missed floor.

        Args:
            log: Candidates with a `request_id`. They go in order of `timestamp` if there is one,
                and otherwise as they stand.
            k: The length of a list; by default that of the fit, or 10.
            explain: Add each item's `original_rank`, and the `reason` why it moved.
        """
        replayed = replay(self.paced, self._sources, log, self.paced.policy.length(k), explain)
        warn_of(Remarks(missed=tuple(replayed.summary["missed"])))
        return replayed

    @property
    def prices(self) -> Any:
        """As `Reranker.prices`, for the lists served so far, and whether a price is `at_limit`."""
        pacers, constraints = self.paced.pacers, self.paced.select.constraints
        standings = [pacer.standing() for pacer in pacers]
        before, after = np.stack([standing.shares() for standing in standings], axis=1)
        arrays = {"kinds": constraints.kinds, "shares": constraints.shares}
        arrays |= {"before": before, "after": after}
        arrays["prices"] = np.stack([standing.prices for standing in standings])
        table = price_table(
            Learned(tuple(each.k for each in pacers), constraints.names, arrays, [])
        )
        at_limit = pl.Series(np.concatenate([standing.at_limit for standing in standings]))
        return self._sources.kind.give_back(table.with_columns(at_limit=at_limit))
