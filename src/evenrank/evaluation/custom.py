"""A researcher's own re-ranker, written as a Python function, in an offline evaluation."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from evenrank.arrays import Ints
from evenrank.errors import InputError
from evenrank.evaluation.offline import OfflineEvaluation
from evenrank.evaluation.top_k_lists import TopKLists
from evenrank.reranking.methods.custom import pick_by_value
from evenrank.tables.candidates.chunks import Chunk
from evenrank.tables.candidates.cleaning import Lists
from evenrank.tables.columns import ITEM, USER

CustomReranker: TypeAlias = Callable[[Any, list[Any], list[float], int, float], Iterable[Any]]
"""`(user_id, item_ids, relevance, k, relevance_weight)` to at most k of the item ids, in order.

The candidates come best first, and `relevance` is their score scaled to [0, 1].
"""


def show_custom(
    evaluation: OfflineEvaluation, name: str, rerank: CustomReranker, weight: float
) -> TopKLists:
    """The lists that the function picks at one relevance weight, held within any guards."""
    k = evaluation.k
    guards = evaluation.reranker.policy.guards
    parts = []
    for chunk, batch in zip(evaluation.read.chunks, evaluation.batches, strict=True):
        picks = _picks(name, rerank, weight, k, chunk, batch.lists)
        if guards.keep_top or guards.min_relevance:
            values = np.zeros(len(batch.items))
            values[picks[picks >= 0]] = k - np.nonzero(picks >= 0)[1]
            picks = pick_by_value(evaluation.catalogue, batch, values, k)
        parts.append(TopKLists.picked(batch.lists.user_keys, batch.lists.item_keys, picks, k))
    return TopKLists.joined(parts)


def _picks(
    name: str, rerank: CustomReranker, weight: float, k: int, chunk: Chunk, lists: Lists
) -> Ints:
    users = chunk.table.frame[USER][chunk.first_rows()].to_list()
    items = chunk.table.frame[ITEM][chunk.table_rows(lists.positions)].to_list()
    picks = np.full((len(users), k), -1)
    for row, user in enumerate(users):
        start, end = lists.offsets[row : row + 2].tolist()
        left = dict(zip(items[start:end], range(start, end), strict=True))
        relevance = lists.relevance[start:end].tolist()
        chosen = list(rerank(user, items[start:end], relevance, k, weight))
        found = [left.pop(item, -1) for item in chosen]
        if len(found) > k or -1 in found:
            raise InputError(
                f"{name} gave user {user!r} the list {chosen[: k + 1]!r}. It must give at most "
                f"{k} of the user's item ids, each once."
            )
        picks[row, : len(found)] = found
    return picks
