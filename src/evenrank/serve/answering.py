"""From a request's body to its list, without holding up the event loop."""

import asyncio
from typing import Any, TypeAlias, cast

from evenrank.errors import InputError
from evenrank.reranking.batches.reasons import reasons
from evenrank.reranking.requests.plain import Record, Served
from evenrank.reranking.requests.request import RequestOptions
from evenrank.reranking.requests.reranker import RequestReranker
from evenrank.serve.messages import RerankRequest

# Candidates × k, plus other items, above which a list may take a millisecond and so gets a thread.
_MOST_WORK_IN_THE_LOOP = 50_000
_WORK_OF_A_NEW_ITEM = 500
_OPTIONS = frozenset(RequestOptions.__annotations__)

Answer: TypeAlias = dict[str, Any]
"""The fields of a `RerankResponse`."""


async def answer(reranker: RequestReranker, body: RerankRequest, record: Record) -> Answer:
    """The request's list. `record` is called from the event loop's thread."""
    ids, k = body.item_ids, reranker.policy.length(body.k)
    if len(body.scores) != len(ids):
        raise InputError(
            f"item_ids has {len(ids):,} entries and scores {len(body.scores):,}. "
            "Give one score for each item."
        )
    options = _options(body)
    if len(ids) * k + (_other_work(body, k) if options else 0) > _MOST_WORK_IN_THE_LOOP:
        fields, served = await asyncio.to_thread(_in_full, reranker, body, k)
    else:
        if not (options or body.explain):
            # Requests that arrive together are then parsed, re-ranked and sent in three runs, which
            # keeps each step's code in the processor's caches: a quarter more lists a second.
            await asyncio.sleep(0)
            found = reranker.plain(body.user_id, ids, body.scores, k, record)[1]
            await asyncio.sleep(0)
            if found is not None:
                positions = found.tolist()
                return {"item_ids": [ids[at] for at in positions], "positions": positions}
        fields, served = _in_full(reranker, body, k)
    record(served)
    return fields


def warm(reranker: RequestReranker) -> None:
    """Compile or load every kernel that a request can reach."""
    k, ids = reranker.policy.length(None), [*reranker.policy.catalogue.index.keys[:2].tolist(), "a"]
    body = RerankRequest(user_id=0, item_ids=ids, scores=list(range(len(ids))))
    reranker.plain(body.user_id, ids, body.scores, k)
    for options in ({}, {"history": ids}, {"pin": ids[-1:], "new_items": {"new": {}}}):
        _in_full(reranker, body.model_copy(update=options), k)
    if reranker.paced:
        reranker.paced.pacers[0].standing()


def _options(body: RerankRequest) -> RequestOptions:
    named = _OPTIONS & body.model_fields_set
    options = {name: each for name in named if (each := getattr(body, name)) is not None}
    return cast(RequestOptions, options)


def _other_work(body: RerankRequest, k: int) -> int:
    named = sum(len(ids or ()) for ids in (body.history, body.shown, body.exclude))
    return named + k * len(body.pin or ()) + _WORK_OF_A_NEW_ITEM * len(body.new_items or ())


def _in_full(reranker: RequestReranker, body: RerankRequest, k: int) -> tuple[Answer, Served]:
    asked = body.user_id, body.item_ids, body.scores
    request, selection = reranker.select(*asked, k, _options(body))
    (ids, positions), (batch, picks) = request.answer(selection), selection
    fields = {"item_ids": ids.tolist(), "positions": positions.tolist()}
    if body.explain:
        prices = reranker.paced.prices_behind(selection) if reranker.paced else None
        ranks, why = reasons(reranker.policy, selection, prices)
        fields |= {"original_ranks": ranks.tolist(), "reasons": why}
    history_size = batch.profiles.sizes[batch.rows[0]]
    return fields, Served(batch.items, picks, history_size, batch.own_catalogue)
