"""Re-ranking a whole table of candidates, chunk by chunk, on one machine or on Spark."""

from functools import partial, reduce
from operator import itemgetter
from typing import Any, Generic, NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Ints
from evenrank.progress import announce
from evenrank.reranking.batches.checks import BatchChecks
from evenrank.reranking.batches.coverage import Coverage, ids_in
from evenrank.reranking.batches.summary import (
    RerankSummary,
    RerankTotals,
    measure,
    notes_on,
    summarise,
)
from evenrank.reranking.inserts.ids import id_type, ids_of
from evenrank.reranking.policy.building import Sources
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.policy.reasons import reasons
from evenrank.reranking.policy.scales import ListScales, UserScales
from evenrank.reranking.selection.batch import Batch, Selection
from evenrank.shards import Shards, add
from evenrank.tables.candidates.chunks import Candidates, Chunk, read_candidates
from evenrank.tables.columns import INSERTED, ITEM, ORIGINAL_RANK, RANK, SCORE
from evenrank.tables.frames import Frame
from evenrank.tables.table import TableLike

ORIGINAL_SCORE = "original_score"


def picked_rows(chunk: Chunk, batch: Batch, picks: Ints) -> pl.DataFrame:
    """The lists as `user_id`, any `request_id`, `item_id`, `rank` and `original_score`.

    An insert's row has another item and its score, until `mark_inserts` mends that.
    """
    slots = np.flatnonzero(picks >= 0)
    lists, places = divmod(slots, picks.shape[1])
    positions = batch.lists.positions.take(picks.take(slots), mode="clip")
    frame = chunk.table.frame
    first_rows = chunk.raw.offsets[:-1].astype(np.uint32)
    item_rows = positions
    if isinstance(chunk.rows, int):  # Polars may join a column's pieces before it gathers.
        frame = frame.slice(chunk.rows, len(chunk.raw.scores))
    else:
        first_rows = chunk.rows.take(first_rows)
        item_rows = chunk.rows.take(item_rows)
    ids = [frame[name][first_rows][lists.astype(np.uint32)] for name in chunk.list_columns()]
    scores = pl.Series(ORIGINAL_SCORE, chunk.raw.scores.take(positions))
    if SCORE not in frame.columns or not frame[SCORE].count():
        scores = scores.cast(pl.Float64).clear(len(scores))
    return pl.DataFrame([*ids, frame[ITEM][item_rows], pl.Series(RANK, places + 1), scores])


def mark_inserts(policy: Policy, selection: Selection, rows: pl.DataFrame) -> pl.DataFrame:
    """Give inserts their ids, take away their original score and rank, and add `inserted`."""
    if not policy.method._inserts():
        return rows
    listed = rows[ITEM]
    kind = id_type(policy.catalogue, listed.dtype)
    if kind == pl.String and (listed.dtype.is_float() or listed.dtype.is_decimal()):
        listed = listed.cast(pl.Int64)  # Or 7 would be spelt "7.0", which is another id.
    inserted = selection.inserted()[selection.picks >= 0]
    slots = np.flatnonzero(inserted)
    ids = pl.Series(ids_of(policy.catalogue, selection.item_keys()[slots], as_text=False).tolist())
    before = [name for name in (ORIGINAL_SCORE, ORIGINAL_RANK) if name in rows.columns]
    return rows.with_columns(
        *(rows[name].clone().scatter(slots, None) for name in before),
        listed.cast(kind).scatter(slots, ids.cast(kind)),
        pl.Series(INSERTED, inserted),
    )


def list_rows(policy: Policy, chunk: Chunk, selection: Selection, explain: bool) -> pl.DataFrame:
    """`picked_rows`, with any inserts marked and, to explain them, `original_rank` and `reason`."""
    rows = picked_rows(chunk, selection.batch, selection.picks)
    if explain:
        ranks, why = reasons(policy, selection)
        rows = rows.with_columns(original_rank=ranks, reason=pl.Series(why, dtype=pl.String))
    return mark_inserts(policy, selection, rows)


class Reranked(NamedTuple, Generic[Frame]):
    """Lists, and a summary of what changed and of what was dropped, merged or unknown."""

    lists: Frame
    summary: RerankSummary


def rerank_table(
    policy: Policy,
    sources: Sources,
    candidates: TableLike,
    k: int,
    explain: bool,
    *,
    measured: bool,
) -> Reranked[Any]:
    """The lists. Unless they are `measured`, their summary has only the inputs and remarks."""
    read = read_candidates(candidates, sources.reading)
    announce("Re-ranking")
    task = partial(_rerank_chunk, policy, k, explain, measured)
    frames, parts = zip(*read.chunks.then(task), strict=True)
    checks, totals = reduce(add, parts)
    notes, missed = checks.remarks(policy, k, read.notes["source"])
    summary: RerankSummary = {"inputs": {"candidates": read.notes} | sources.inputs}
    if measured:
        summary |= summarise(policy, k, totals, checks.coverage)
        notes = (*notes_on(policy.catalogue, summary), *notes)
    summary["remarks"] = [*notes, *missed]
    summary["missed"] = list(missed)
    return Reranked(read.kind.give_back(pl.concat(frames)), summary)


def checked_batches(policy: Policy, read: Candidates) -> tuple[Shards[Batch], UserScales]:
    """The candidates as batches, once most of their ids are found, and their users' scales."""
    looked_up = read.chunks.then(lambda chunk: (chunk, policy.batch(chunk.raw)))
    looked_up = looked_up if read.streamed else looked_up.cached()
    coverages, scales = zip(*looked_up.then(partial(_survey, policy)), strict=True)
    reduce(add, coverages).check(policy, read.notes["source"])
    return looked_up.then(itemgetter(1)), UserScales.of(scales)


def _survey(policy: Policy, looked_up: tuple[Chunk, Batch]) -> tuple[Coverage, ListScales]:
    chunk, batch = looked_up
    return Coverage.of(policy, batch, ids_in(chunk)), ListScales.of(batch)


def _rerank_chunk(
    policy: Policy, k: int, explain: bool, measured: bool, chunk: Chunk
) -> tuple[pl.DataFrame, tuple[BatchChecks, RerankTotals | tuple[()]]]:
    batch, picks = selection = policy.rerank(chunk.raw, k)
    rows = list_rows(policy, chunk, selection, explain)
    totals = measure(policy, batch, picks, len(chunk.raw.scores)) if measured else ()
    return rows, (BatchChecks.of(policy, chunk.raw, selection, ids_in(chunk)), totals)
