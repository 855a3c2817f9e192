"""From a request's body to its list, without holding up the event loop."""

import asyncio
from typing import Any, TypeAlias

from evenrank.errors import InputError
from evenrank.reranking.requests.request import RequestOptions
from evenrank.reranking.requests.reranker import ExplainedList, RequestReranker
from evenrank.reranking.selection.batch import Selection
from evenrank.serve.messages import RerankRequest

# Candidates × k, plus other items, above which a list may take a millisecond and so gets a thread.
_MOST_WORK_IN_THE_LOOP = 50_000
_WORK_OF_A_NEW_ITEM = 500
_OPTIONS = frozenset(RequestOptions.__annotations__)

Answer: TypeAlias = dict[str, Any]
"""The fields of a `RerankResponse`."""


async def answer(reranker: RequestReranker, body: RerankRequest) -> tuple[Answer, Selection]:
    """The request's list, and the selection behind it."""
    if len(body.scores) != len(body.item_ids):
        raise InputError(
            f"item_ids has {len(body.item_ids):,} entries and scores {len(body.scores):,}. "
            "Give one score for each item."
        )
    if _work(body, reranker.policy.length(body.k)) > _MOST_WORK_IN_THE_LOOP:
        fields, selection = await asyncio.to_thread(_rerank, reranker, body)
    else:
        # Requests that arrive together are then parsed, re-ranked and sent in three runs, which
        # keeps each step's code in the processor's caches: a quarter more lists a second.
        await asyncio.sleep(0)
        fields, selection = _rerank(reranker, body)
        await asyncio.sleep(0)
    return fields, selection


def warm(reranker: RequestReranker) -> None:
    """Compile or load every kernel that a request can reach."""
    ids = [*reranker.policy.catalogue.index.keys[:2].tolist(), "a"]
    body = RerankRequest(item_ids=ids, scores=list(range(len(ids))))
    changed_catalogue = {"pin": ids[-1:], "new_items": {"new": {}}}
    for options in ({}, {"history": ids}, {"inserts": False}, changed_catalogue):
        _rerank(reranker, body.model_copy(update=options))
    if reranker.paced:
        reranker.paced.pacers[0].snapshot()


def _work(body: RerankRequest, k: int) -> int:
    picking = k * (len(body.item_ids) + len(body.pin or ()))
    looking_up = len(body.history or ()) + len(body.shown or ()) + len(body.exclude or ())
    return picking + looking_up + _WORK_OF_A_NEW_ITEM * len(body.new_items or ())


def _rerank(reranker: RequestReranker, body: RerankRequest) -> tuple[Answer, Selection]:
    options: Any = {name: getattr(body, name) for name in _OPTIONS & body.model_fields_set}
    reply, selection = reranker.rerank(
        body.user_id, body.item_ids, body.scores, body.k, body.explain, options
    )
    ids, positions = reply[:2]
    fields = {"item_ids": ids.tolist(), "positions": positions.tolist()}
    if reranker.policy.method._inserts():
        fields["inserted"] = selection.inserted()[0, : len(ids)].tolist()
    if isinstance(reply, ExplainedList):
        fields |= {"original_ranks": reply.original_ranks.tolist(), "reasons": reply.reasons}
    return fields, selection
