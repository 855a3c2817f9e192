"""Re-ranking arrays that have a row of candidates for each user."""

from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evenrank.arrays import Ints
from evenrank.errors import InputError
from evenrank.reranking.batches.checks import BatchChecks
from evenrank.reranking.inserts.ids import ids_of, joint_type
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.selection.selector import Remarks
from evenrank.shards import LocalShards, add, user_ranges
from evenrank.tables.candidates.arrays import checked_arrays, padded_ids, without_guest
from evenrank.tables.candidates.checks import warn_if_worst_first
from evenrank.tables.candidates.chunks import ROWS_PER_SHARD
from evenrank.tables.candidates.cleaning import RawLists
from evenrank.tables.candidates.cleaning_kernels import PADDING_KEY
from evenrank.tables.columns import ITEM
from evenrank.tables.keys.ids import array_keys, id_array


def rerank_matrix(
    policy: Policy,
    user_ids: ArrayLike,
    item_ids: ArrayLike,
    scores: ArrayLike,
    k: int,
    guest: object,
) -> tuple[NDArray[Any], Ints, Remarks]:
    """The ids and positions of each row's list, and the floors that they miss."""
    users = id_array(user_ids)
    ids, numbers = checked_arrays(item_ids, scores, 2)
    if users.shape != ids.shape[:1]:
        raise InputError(f"user_ids has shape {users.shape}, for {len(ids):,} rows of items.")
    warn_if_worst_first(numbers)
    cuts = user_ranges(np.arange(len(ids) + 1) * ids.shape[1], ROWS_PER_SHARD)
    shards: LocalShards[slice] = LocalShards([slice(start, end) for start, end in cuts])
    task = partial(_rerank_rows, policy, k, guest, users, ids, numbers)
    parts, inserts, sums = zip(*shards.then(task), strict=True)
    remarks = reduce(add, sums).remarks(policy, k, "item_ids")
    positions = np.concatenate(parts)
    lists = padded_ids(ids, positions)
    if policy.method._inserts():
        keys = np.concatenate(inserts)
        inserted = keys != PADDING_KEY
        as_text = ids.size > 0 and isinstance(ids.flat[0], str)
        own = ids_of(policy.catalogue, keys[inserted], as_text=as_text)
        lists = lists.astype(joint_type(lists, own))
        lists[inserted] = own
    return lists, positions, remarks


def _rerank_rows(
    policy: Policy,
    k: int,
    guest: object,
    user_ids: NDArray[Any],
    item_ids: NDArray[Any],
    scores: NDArray[Any],
    rows: slice,
) -> tuple[Ints, Ints, BatchChecks]:
    """Each slot's position among its row, and its key where it holds an insert."""
    width = item_ids.shape[1]
    user_ids = user_ids[rows]
    ids = item_ids[rows].ravel()
    offsets = np.arange(len(user_ids) + 1) * width

    def error_at(position: int, problem: str) -> InputError:
        row, column = divmod(position, width)
        return InputError(problem, source=f"scores[{rows.start + row}, {column}]")

    user_keys = without_guest(array_keys(user_ids), guest)
    raw = RawLists(user_keys, offsets, array_keys(ids), scores[rows].ravel(), error_at=error_at)
    selection = policy.rerank(raw, k)

    def ids_at(column: str, at: Ints) -> list[object]:
        return list((ids[at] if column == ITEM else user_ids[at // max(width, 1)]).tolist())

    checks = BatchChecks.of(policy, raw, selection, ids_at)
    return selection.positions_within(raw), selection.insert_keys(), checks
