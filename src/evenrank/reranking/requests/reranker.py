"""One request at a time, for `rerank_one` and the service alike."""

from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evenrank.arrays import Ints
from evenrank.reranking.inserts.ids import ids_of, joint_type
from evenrank.reranking.pacing.paced_selector import PacedSelector
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.policy.reasons import reasons
from evenrank.reranking.requests.request import RequestOptions, read_request
from evenrank.reranking.selection.batch import Batch, Selection
from evenrank.reranking.selection.bundles import InsertOptions
from evenrank.tables.candidates.arrays import Ids, ids_at
from evenrank.tables.reading import Reading


class ExplainedList(NamedTuple):
    """What `rerank_one` gives with `explain=True`.

    Attributes:
        item_ids: The list, best first.
        positions: Where each item stood among the candidates; -1 for an insert, and for a pin that
            is not there.
        original_ranks: Each item's rank before re-ranking, from 1: pins first, then by score. An
            insert has -1.
        reasons: What moved each item; None if nothing did.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
        >>> reranker = er.Reranker(items, caps={"seller": 1})
        >>> reranker.rerank_one("ann", [1, 2, 3], [3, 2, 1], explain=True).original_ranks.tolist()
        [1, 3]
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
            request.raw,
            policy.length(k),
            request.profiles,
            request.catalogue,
            paced,
            request.insert_limits,
        )
        picks = selection.picks
        picks = picks[0] if picks.item(-1) >= 0 else picks[picks >= 0]
        cleaned = selection.batch.lists.positions
        if selection.batch.inserts is None or not len(picks) or picks.item(-1) < len(cleaned):
            positions = cleaned[picks]
            ids = ids_at(request.ids, positions)
        else:
            ids, positions = _ending_in_inserts(
                policy.catalogue, request.ids, selection.batch, picks
            )
        if request.supplied < len(request.ids):
            positions[positions >= request.supplied] = -1
        if not explain:
            return (ids, positions), selection
        ranks, why = reasons(policy, selection, paced)
        return ExplainedList(ids, positions, ranks, why), selection


def _ending_in_inserts(
    catalogue: Catalogue, given: Ids, batch: Batch, picks: Ints
) -> tuple[NDArray[Any], Ints]:
    """A list's ids and positions. Inserts' ids are text where the request's are."""
    offered = len(batch.items)
    first_insert = np.count_nonzero(picks < offered)
    positions = np.full(len(picks), -1)
    positions[:first_insert] = batch.lists.positions[picks[:first_insert]]
    own = ids_at(given, positions[:first_insert])
    keys = cast(InsertOptions, batch.inserts).keys[picks[first_insert:] - offered]
    inserts = ids_of(catalogue, keys, as_text=len(given) > 0 and isinstance(given[0], str))
    return np.concatenate((own, inserts), dtype=joint_type(own, inserts)), positions
