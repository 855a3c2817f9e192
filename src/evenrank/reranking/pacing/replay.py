"""A log served again in order of time, with the shares that running and fixed prices give."""

from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any, Generic, NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints, offsets_of
from evenrank.progress import announce
from evenrank.reranking.batches.checks import Unguarded
from evenrank.reranking.batches.coverage import Coverage, ids_in
from evenrank.reranking.batches.summary import RerankSummary, measure, summarise
from evenrank.reranking.batches.tables import mark_inserts, picked_rows
from evenrank.reranking.pacing.paced_selector import PacedSelector
from evenrank.reranking.pacing.replay_shares import RunningShares, comparisons, misses, share_table
from evenrank.reranking.policy.building import Sources
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.policy.reasons import reasons
from evenrank.reranking.selection.batch import Batch, Selection
from evenrank.reranking.selection.bundles import InsertOptions
from evenrank.shards import add
from evenrank.tables.candidates.chunks import Chunk, read_candidates
from evenrank.tables.candidates.cleaning import RawLists
from evenrank.tables.candidates.cleaning_kernels import PADDING_KEY
from evenrank.tables.columns import CANDIDATES, ORIGINAL_RANK, TIMESTAMP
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

    Examples:
        >>> import evenrank as er, polars as pl
        >>> items = pl.DataFrame({"item_id": [1, 2], "seller": ["big", "small"]})
        >>> live = er.Reranker(items, method=er.Targets(at_least={"seller": {"small": 0.3}})).live()
        >>> log = pl.DataFrame({"request_id": "a", "item_id": [1, 2], "score": [0.9, 0.1]})
        >>> live.replay(log, k=2).lists["item_id"].to_list()
        [1, 2]
    """

    lists: Frame
    shares: Frame
    summary: RerankSummary


def replay(
    policy: Policy, paced: PacedSelector, sources: Sources, log: TableLike, k: int, explain: bool
) -> Replayed[Any]:
    """Serve each request of the log."""
    read = read_candidates(log, sources.reading, LOG)
    chunks = list(read.chunks)
    batches = [policy.batch(chunk.raw) for chunk in chunks]
    pairs = list(zip(chunks, batches, strict=True))
    coverage = reduce(add, (Coverage.of(policy, batch, ids_in(chunk)) for chunk, batch in pairs))
    coverage.check(policy, read.notes["source"])
    seconds = _seconds(chunks)
    order = np.arange(coverage.users) if seconds is None else np.argsort(seconds, kind="stable")
    served, explained = _serve(policy, paced, chunks, batches, order, k, explain)

    frames = []
    totals = []
    unguarded = []
    for chunk, selection, columns in zip(chunks, served, explained, strict=True):
        batch, picks = selection
        rows = _with_times(picked_rows(chunk, batch, picks), chunk, picks).with_columns(**columns)
        frames.append(mark_inserts(policy, selection, rows))
        totals.append(measure(policy, batch, picks, len(chunk.raw.scores)))
        unguarded.append(Unguarded.of(chunk.raw, selection))
    lists = pl.concat(frames, rechunk=True)

    ways = {"before": [Selection(batch, batch.top(k)) for batch in batches]}
    if policy.learned and min(policy.learned.lengths) <= k <= max(policy.learned.lengths):
        ways["fixed"] = [policy.select.selection(batch, k) for batch in batches]
    constraints = paced.constraints
    members = paced.fitted.pricing.rules.members
    ends = np.unique(np.linspace(0, len(order), _STEPS + 1).astype(int))[1:]
    runs = {
        name: RunningShares.of(constraints, members, _items(own)[order], ends)
        for name, own in (ways | {"live": served}).items()
    }
    shares = share_table(constraints, runs, ends, None if seconds is None else seconds[order])

    summary = summarise(policy, k, reduce(add, totals), coverage)
    summary.pop("fit", None)
    summary["inputs"] = {"candidates": read.notes} | sources.inputs
    summary["missed"] = list(misses(constraints, runs["live"], paced.pacer_for(k).tolerances))
    notes = [*comparisons(constraints, runs, ends), *reduce(add, unguarded).notes(policy)]
    summary["remarks"] = [*notes, *summary["missed"]]
    return Replayed(read.kind.give_back(lists), read.kind.give_back(shares), summary)


def _seconds(chunks: list[Chunk]) -> Floats | None:
    if TIMESTAMP not in (table := chunks[0].table).frame.columns:
        return None
    rows = np.concatenate([chunk.first_rows() for chunk in chunks])
    return np.asarray(complete_seconds(table, TIMESTAMP)[rows])


def _serve(
    policy: Policy,
    paced: PacedSelector,
    chunks: list[Chunk],
    batches: list[Batch],
    order: Ints,
    k: int,
    explain: bool,
) -> tuple[list[Selection], list[dict[str, Any]]]:
    """What was served of each batch, and any columns that explain it."""
    starts = offsets_of(np.array([len(batch.rows) for batch in batches]))
    picks = np.full((len(order), k), -1)
    inserts = np.full(picks.shape, PADDING_KEY)
    why: list[Any] = [None] * len(order)
    parts = np.searchsorted(starts, order, side="right") - 1
    for done, (at, part) in enumerate(zip(order.tolist(), parts.tolist(), strict=True)):
        if done % _LISTS_PER_ANNOUNCEMENT == 0:
            announce("Replaying", done, len(order))
        # These are clean and in order, so a pick's position among them is its place.
        lists = batches[part].lists
        row = at - starts[part]
        own = slice(lists.offsets[row], lists.offsets[row + 1])
        keys = lists.item_keys[own]
        scores = chunks[part].raw.scores.take(lists.positions[own])
        raw = RawLists(lists.user_keys[row : row + 1], np.array((0, len(keys))), keys, scores)
        selection = policy.rerank(raw, k, select=paced)
        picks[at] = selection.picks[0]
        if selection.batch.inserts is not None:
            inserts[at] = selection.insert_keys()[0]
        if explain:
            why[at] = reasons(policy, selection, paced)
    spans = [slice(start, end) for start, end in pairwise(starts)]
    served = [
        _as_one_batch(policy, batch, picks[span], inserts[span])
        for batch, span in zip(batches, spans, strict=True)
    ]
    return served, [_explanation(why[span]) if explain else {} for span in spans]


def _as_one_batch(policy: Policy, batch: Batch, places: Ints, inserts: Ints) -> Selection:
    """Lists that were served one by one, given each pick's place and each insert's key."""
    picks = np.where(places < 0, -1, places + batch.lists.offsets[:-1, None])
    inserted = inserts != PADDING_KEY
    keys = inserts[inserted]
    picks[inserted] = len(batch.items) + np.arange(len(keys))
    unused = np.zeros(len(keys))
    taken = InsertOptions(
        offsets=offsets_of(inserted.sum(axis=1)),
        items=policy.catalogue.index.find(keys),
        keys=keys,
        affinities=unused,
        lots=unused,
        most=picks.shape[1],
    )
    return Selection(batch._replace(inserts=taken), picks)


def _explanation(by_list: list[tuple[Ints, list[str | None]]]) -> dict[str, Any]:
    ranks, texts = zip(*by_list, strict=True)
    reason = pl.Series([text for own in texts for text in own], dtype=pl.String)
    return {ORIGINAL_RANK: np.concatenate(ranks), "reason": reason}


def _with_times(rows: pl.DataFrame, chunk: Chunk, picks: Ints) -> pl.DataFrame:
    if TIMESTAMP not in (frame := chunk.table.frame).columns:
        return rows
    return rows.with_columns(frame[TIMESTAMP].gather(chunk.first_rows()[np.nonzero(picks >= 0)[0]]))


def _items(selections: list[Selection]) -> Ints:
    """Each list's items, padded with −1."""
    return np.concatenate([selection.item_rows() for selection in selections])
