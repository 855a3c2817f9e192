"""One request at a time, for `rerank_one` and the service alike."""

from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from evenrank.arrays import Ints
from evenrank.reranking.pacing.paced_selector import PacedSelector
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.policy.reasons import reasons
from evenrank.reranking.requests.request import RequestOptions, read_request
from evenrank.reranking.selection.batch import Selection
from evenrank.tables.candidates.arrays import ids_at
from evenrank.tables.reading import Reading


class ExplainedList(NamedTuple):
    """What `rerank_one` gives with `explain=True`.

    Attributes:
        item_ids: The list, best first.
        positions: Where each item stood among the candidates; -1 for a pin that is not there.
        original_ranks: Each item's rank before re-ranking, from 1: pins first, then by score.
        reasons: What moved each item; None if nothing did.
    """

    item_ids: NDArray[Any]
    positions: Ints
    original_ranks: Ints
    reasons: list[str | None]


Reply = tuple[NDArray[Any], Ints] | ExplainedList


class RequestReranker(NamedTuple):
    """Answers under one policy, at running prices if it is `paced`. Safe to share by threads."""

    policy: Policy
    reading: Reading
    """How the policy's tables were read."""
    paced: PacedSelector | None = None

    def rerank(
        self,
        user_id: object,
        item_ids: ArrayLike,
        scores: ArrayLike,
        k: int | None,
        explain: bool,
        options: RequestOptions,
    ) -> tuple[Reply, Selection]:
        """What `Reranker.rerank_one` gives, and the selection behind it."""
        policy, reading, paced = self
        request = read_request(policy, reading, user_id, item_ids, scores, options)
        selection = policy.rerank(
            request.raw, policy.length(k), request.profiles, request.catalogue, paced
        )
        picks = selection.picks
        picks = picks[0] if picks.item(-1) >= 0 else picks[picks >= 0]
        positions = selection.batch.lists.positions[picks]
        ids = ids_at(request.ids, positions)
        if request.supplied < len(request.ids):
            positions[positions >= request.supplied] = -1
        if not explain:
            return (ids, positions), selection
        ranks, why = reasons(policy, selection, paced)
        return ExplainedList(ids, positions, ranks, why), selection
