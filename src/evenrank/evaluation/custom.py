"""A researcher's own re-ranker, written in plain Python, in an offline evaluation."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from evenrank.arrays import Ints
from evenrank.errors import InputError
from evenrank.evaluation.offline import OfflineEvaluation
from evenrank.evaluation.top_k_lists import TopKLists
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
    """The lists that the function picks at one relevance weight."""
    k, shards = evaluation.k, zip(evaluation.read.chunks, evaluation.batches, strict=True)
    picked = ((its.lists, _picks(name, rerank, weight, k, rows, its.lists)) for rows, its in shards)
    return TopKLists.of(picked, k)


def _picks(
    name: str, rerank: CustomReranker, weight: float, k: int, chunk: Chunk, lists: Lists
) -> Ints:
    frame, offsets = chunk.table.frame, lists.offsets.tolist()
    users = frame[USER][chunk.first_rows()].to_list()
    items = frame[ITEM][chunk.table_rows(lists.positions)].to_list()
    relevance, picks = lists.relevance.tolist(), np.full((len(users), k), -1)
    for row, user in enumerate(users):
        start, end = offsets[row : row + 2]
        left = dict(zip(items[start:end], range(start, end), strict=True))
        chosen = list(rerank(user, items[start:end], relevance[start:end], k, weight))
        found = [left.pop(item, -1) for item in chosen]
        if len(found) > k or -1 in found:
            raise InputError(
                f"{name} gave user {user!r} the list {chosen[: k + 1]!r}. It must give at most "
                f"{k} of the user's item ids, each once."
            )
        picks[row, : len(found)] = found
    return picks
