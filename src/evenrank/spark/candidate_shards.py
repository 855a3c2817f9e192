"""Some users' candidates on an executor, with what is known of those users."""

from collections import Counter
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from evenrank.arrays import offsets_of
from evenrank.reranking.batches.checks import BatchChecks
from evenrank.reranking.batches.coverage import Coverage, ids_in
from evenrank.reranking.inserts.factors import HistorySample
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.policy.profiles import HistoryTotals, Profiles
from evenrank.reranking.policy.scales import ListScales, UserScales
from evenrank.reranking.selection.batch import Batch, Selection
from evenrank.spark.known_users import profile_rows, profiles_of, scale_rows, scales_of
from evenrank.spark.merging import Counts
from evenrank.tables.candidates.chunks import Chunk, split_by_user
from evenrank.tables.candidates.cleaning import RawLists
from evenrank.tables.columns import ITEM, REQUEST, SCORE, USER
from evenrank.tables.pairs import Pairs, distinct_pairs
from evenrank.tables.table import Notes, Table


class CandidateShard(NamedTuple):
    """Some users' candidates. Profiles come from their history or, with scales, from a policy."""

    table: Table
    history: Pairs | None = None
    history_notes: Notes | None = None
    profiles: Profiles | None = None
    scales: UserScales | None = None
    keeps_own_scales: bool = False
    """Whether these lists are those of the fit, which users' scales are taken from."""

    @classmethod
    def of(cls, tables: list[Table]) -> "CandidateShard":
        """From the candidates and any history."""
        if len(tables) == 1:
            return cls(_in_order(tables[0]))
        candidates, history = tables
        return cls(_in_order(candidates), distinct_pairs(history), history.notes)

    @classmethod
    def of_known_users(
        cls, nobody: Profiles, strangers: UserScales | None, tables: list[Table]
    ) -> "CandidateShard":
        """From the candidates, a policy's profiles, its scales if it has any, and any history."""
        candidates, users, *rest = tables
        scales = scales_of(rest.pop(0).frame, strangers) if strangers else None
        profiles = profiles_of(users.frame, nobody)
        if rest:
            profiles = profiles.with_raw_history(distinct_pairs(rest[0]))
        return cls(_in_order(candidates), profiles=profiles, scales=scales)

    @property
    def chunk(self) -> Chunk:
        """All the lists. They are not kept, since that would treble the size of a cache."""
        if self.table.frame.is_empty():  # These users have a history, and no candidates.
            nothing = np.empty(0, np.int64)
            no_lists = RawLists(nothing, offsets_of(nothing), nothing, np.empty(0))
            return Chunk(self.table, no_lists, rows=0)
        return split_by_user(self.table, len(self.table.frame))[0]


def _in_order(table: Table) -> Table:
    """A shuffle keeps no order, so item ids settle the last ties. Scores spare each pass a sort."""
    frame = table.frame
    keys = [each.name for each in frame if each.name in (USER, REQUEST) and each.count()]
    if SCORE in frame.columns and frame[SCORE].dtype.is_numeric():
        keys.append(SCORE)
    table.frame = frame.sort(*keys, ITEM, descending=[name == SCORE for name in (*keys, ITEM)])
    return table


def history_totals(shard: CandidateShard) -> tuple[float, float, Counts, Counter[str]]:
    """The parts of `HistoryTotals`, and the notes on the history."""
    history = cast(Pairs, shard.history)
    totals = HistoryTotals.of(history)
    by_item = Counts.of_items(history.item_ids, history.items)
    return totals.users, totals.log_sizes, by_item, Counter(shard.history_notes)


def history_sample(all_pairs: float, shard: CandidateShard) -> list[HistorySample]:
    """The shard's part of what is factorised for inserts."""
    return [HistorySample.of(cast(Pairs, shard.history), all_pairs)]


def with_own_users(policy: Policy, shard: CandidateShard) -> CandidateShard:
    """The shard with the profiles and scales that a fit on one machine would give its users."""
    if shard.history is not None:
        shard = shard._replace(profiles=policy.profiles_from(shard.history))
    return shard._replace(keeps_own_scales=policy.method.learns)


def user_rows(policy: Policy, shard: CandidateShard) -> tuple[pl.DataFrame | None, ...]:
    """The profiles and the scales of `with_own_users`, as tables."""
    profiles = scales = None
    if shard.history is not None and shard.profiles is not None:
        profiles = profile_rows(shard.profiles, shard.history.user_ids)
    if shard.keeps_own_scales:
        scales = scale_rows(UserScales.of([ListScales.of(policy.batch(shard.chunk.raw))]))
    return profiles, scales


def batch_of(policy: Policy, shard: CandidateShard, chunk: Chunk | None = None) -> Batch:
    """The cleaned lists, with their items and users looked up."""
    batch = policy.batch((chunk or shard.chunk).raw, shard.profiles)
    if shard.keeps_own_scales:
        return UserScales.of([ListScales.of(batch)]).applied(batch)
    return batch if shard.scales is None else shard.scales.applied(batch)


def selection_of(policy: Policy, k: int, shard: CandidateShard) -> tuple[Chunk, Selection]:
    """The lists that the policy picks."""
    batch = batch_of(policy, shard, chunk := shard.chunk)
    return chunk, policy.select.selection(batch, k)


def coverage_of(policy: Policy, shard: CandidateShard) -> Coverage:
    """How many of the ids are found."""
    chunk = shard.chunk
    return Coverage.of(policy, batch_of(policy, shard, chunk), ids_in(chunk))


def rehearse(policy: Policy, k: int, shard: CandidateShard) -> BatchChecks:
    """Pick the lists and keep only counts, so that no error waits for the lazy result."""
    chunk, selection = selection_of(policy, k, shard)
    return BatchChecks.of(policy, chunk.raw, selection, ids_in(chunk))
