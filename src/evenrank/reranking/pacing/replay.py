"""A log served again in order of time, with the shares that running and fixed prices give."""

from dataclasses import replace
from functools import reduce
from typing import Any, Generic, NamedTuple, cast

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints, offsets_of
from evenrank.progress import announce
from evenrank.reranking.batches.coverage import chunk_coverage
from evenrank.reranking.batches.reasons import reasons
from evenrank.reranking.batches.summary import RerankSummary, measure, summarise
from evenrank.reranking.batches.tables import picked_rows
from evenrank.reranking.methods.base import Batch
from evenrank.reranking.pacing.paced_policy import PacedPolicy
from evenrank.reranking.pacing.replay_shares import Course, comparisons, misses, share_table
from evenrank.reranking.policy.building import Sources
from evenrank.reranking.requests.plain import PlainRoute
from evenrank.shards import add
from evenrank.tables.candidates.chunks import Chunk, read_candidates
from evenrank.tables.candidates.cleaning import RawLists
from evenrank.tables.columns import CANDIDATES, TIMESTAMP
from evenrank.tables.frames import Frame
from evenrank.tables.table import TableLike
from evenrank.tables.times import complete_seconds

LOG = replace(CANDIDATES, may_have=(*CANDIDATES.may_have, TIMESTAMP))
_STEPS = 200
_LISTS_PER_ANNOUNCEMENT = 2_000


class Replayed(NamedTuple, Generic[Frame]):
    """What `LiveReranker.replay` gives.

    Attributes:
        lists: As from `Reranker.rerank`, with the log's `timestamp`.
        shares: Each strict constraint's share of the last 2,000 requests, or of a sixth of a short
            log, at up to 200 moments: `before` re-ranking, at `fixed` prices where there is a fit,
            and `live`. Best-effort floors share one `value`: the part of them within a tenth.
        summary: As from `Reranker.rerank_with_summary`.
    """

    lists: Frame
    shares: Frame
    summary: RerankSummary


def replay(
    paced: PacedPolicy, sources: Sources, log: TableLike, k: int, explain: bool
) -> Replayed[Any]:
    """Serve each request of the log."""
    policy, read = paced.policy, read_candidates(log, sources.reading, LOG)
    chunks = list(read.chunks)
    batches = [policy.batch(chunk.raw) for chunk in chunks]
    pairs = list(zip(chunks, batches, strict=True))
    coverage = reduce(add, (chunk_coverage(policy, *pair) for pair in pairs))
    coverage.check(policy, read.notes["source"])
    seconds = _seconds(chunks)
    order = np.arange(coverage.users) if seconds is None else np.argsort(seconds, kind="stable")
    picks, explained = _serve(paced, chunks, batches, order, k, explain)

    frames, totals = [], []
    for (chunk, batch), own in zip(pairs, picks, strict=True):
        frames.append(_with_times(picked_rows(chunk, batch, own), chunk, own))
        totals.append(measure(policy.catalogue, batch, own, len(chunk.raw.scores)))
    lists = pl.concat(frames, rechunk=True).with_columns(**explained)

    ways = {"before": [batch.top(k) for batch in batches]}
    if policy.learned and min(policy.learned.lengths) <= k <= max(policy.learned.lengths):
        ways["fixed"] = [paced.select(batch, k) for batch in batches]
    constraints, members = paced.select.constraints, paced.select.rules.members
    ends = np.unique(np.linspace(0, len(order), _STEPS + 1).astype(int))[1:]
    courses = {
        name: Course.of(constraints, members, _items(batches, own)[order], ends)
        for name, own in (ways | {"live": picks}).items()
    }
    shares = share_table(constraints, courses, ends, None if seconds is None else seconds[order])

    summary = summarise(policy, k, reduce(add, totals))
    summary.pop("fit", None)
    summary["inputs"] = {"candidates": read.notes} | sources.inputs
    summary["missed"] = list(misses(constraints, courses["live"], paced.pacer_for(k).tolerances))
    summary["remarks"] = [*comparisons(constraints, courses, ends), *summary["missed"]]
    return Replayed(read.kind.give_back(lists), read.kind.give_back(shares), summary)


def _seconds(chunks: list[Chunk]) -> Floats | None:
    if TIMESTAMP not in (table := chunks[0].table).frame.columns:
        return None
    rows = np.concatenate([chunk.first_rows() for chunk in chunks])
    return np.asarray(complete_seconds(table, TIMESTAMP)[rows])


def _serve(
    paced: PacedPolicy,
    chunks: list[Chunk],
    batches: list[Batch],
    order: Ints,
    k: int,
    explain: bool,
) -> tuple[list[Ints], dict[str, Any]]:
    """Each batch's picks, and any columns that explain them."""
    starts = offsets_of(np.array([len(batch.rows) for batch in batches]))
    picks, why = np.full((len(order), k), -1), {}
    parts = np.searchsorted(starts, order, side="right") - 1
    route = None if explain else PlainRoute.of(paced.policy, paced, k)
    for done, (at, part) in enumerate(zip(order.tolist(), parts.tolist(), strict=True)):
        if done % _LISTS_PER_ANNOUNCEMENT == 0:
            announce("Replaying", done, len(order))
        # These are clean and in order, so a pick's position among them is its place.
        lists, row = batches[part].lists, at - starts[part]
        own = slice(lists.offsets[row], lists.offsets[row + 1])
        keys, scores = lists.item_keys[own], chunks[part].raw.scores.take(lists.positions[own])
        if route:
            places = cast(Ints, route.positions(int(lists.user_keys[row]), keys, scores))
            picks[at, : len(places)] = places
        else:
            raw = RawLists(lists.user_keys[row : row + 1], np.array((0, len(keys))), keys, scores)
            picks[at] = (selection := paced.rerank(raw, k)).picks[0]
            why[at] = reasons(paced.policy, selection, paced.prices_behind(selection))
    by_batch = [
        np.where(own < 0, -1, own + batch.lists.offsets[:-1, None])
        for batch, own in zip(batches, np.split(picks, starts[1:-1]), strict=True)
    ]
    if not explain:
        return by_batch, {}
    was, texts = zip(*map(why.__getitem__, range(len(order))), strict=True)
    reason = pl.Series([text for own in texts for text in own], dtype=pl.String)
    return by_batch, {"original_rank": np.concatenate(was), "reason": reason}


def _with_times(rows: pl.DataFrame, chunk: Chunk, picks: Ints) -> pl.DataFrame:
    if TIMESTAMP not in (frame := chunk.table.frame).columns:
        return rows
    return rows.with_columns(frame[TIMESTAMP].gather(chunk.first_rows()[np.nonzero(picks >= 0)[0]]))


def _items(batches: list[Batch], picks: list[Ints]) -> Ints:
    """Each list's items, padded with −1."""
    pairs = zip(batches, picks, strict=True)
    return np.concatenate([np.append(batch.items, -1)[own] for batch, own in pairs])
