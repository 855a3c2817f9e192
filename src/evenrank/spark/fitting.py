"""A policy from Spark DataFrames: each partition holds some users' candidates and history."""

import os
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Unpack

import numpy as np
import polars as pl
from pyspark.sql import DataFrame

from evenrank.errors import InputError, check_number
from evenrank.options import Option
from evenrank.reranking.batches.coverage import Coverage
from evenrank.reranking.inserts.factors import HistorySample, ItemFactors
from evenrank.reranking.methods.base import RerankingMethod
from evenrank.reranking.policy.building import (
    RerankerOptions,
    Sources,
    check_history_items,
)
from evenrank.reranking.policy.opening import open_policy
from evenrank.reranking.policy.policy import Policy, checked_method
from evenrank.reranking.policy.profiles import HistoryTotals
from evenrank.reranking.policy.scales import ListScales, UserScales
from evenrank.reranking.policy.stated import StatedPolicy
from evenrank.reranking.reranker import Reranker
from evenrank.spark.candidate_shards import (
    CandidateShard,
    batch_of,
    coverage_of,
    history_sample,
    history_totals,
    user_rows,
    with_own_users,
)
from evenrank.spark.inputs import Input, on_driver, open_input, session_of, shard_by_user
from evenrank.spark.known_users import profiles_of, scales_of
from evenrank.spark.mllib import open_candidates
from evenrank.spark.shards import SparkShards
from evenrank.tables.candidates.cleaning_kernels import SCALE
from evenrank.tables.columns import CANDIDATES, HISTORY, USER
from evenrank.tables.features.items import Items
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import ByKey, Index
from evenrank.tables.table import TableLike
from evenrank.tables.usage import checks_keywords


class Job(NamedTuple):
    """A policy that knows no user, and shards that each bring what is known of theirs."""

    policy: Policy
    shards: SparkShards[CandidateShard]
    candidates: Input
    sources: Sources


@checks_keywords
def fit(
    candidates: DataFrame,
    items: TableLike,
    *,
    policy: str | os.PathLike[str] | None = None,
    method: RerankingMethod | None = None,
    k: int | Sequence[int] | None = None,
    max_profile_mb: float = 256,
    partitions: int | None = None,
    **options: Unpack[RerankerOptions],
) -> Reranker:
    """Build and fit an `evenrank.Reranker` on Spark. It can be saved, served and applied anywhere.

    Args:
        candidates: A batch, or a log with `request_id`, like the traffic to come.
        items: `item_id` and features, as a DataFrame, a path or a local table.
        policy: A `policy.toml`, or a saved policy, that states the settings.
        method: The re-ranking method; by default, that of `Reranker`.
        k: The length of a list, or several; by default those of the `policy`, or 10.
        max_profile_mb: The most that users' profiles may take on the driver and in a file. Beyond
            it, this warns and gives a re-ranker that treats every user as new, fitted as such.
        partitions: How many parts the users are split into; by default, one per two million rows.
        **options: `protect`, `history` and the other arguments of `Reranker`.

    Returns:
        The re-ranker that `Reranker(...).fit(...)` would give on one machine.

    Raises:
        InputError: The candidates are not a Spark DataFrame, a table or a setting is wrong, or a
            floor is out of reach.

    Examples:
        >>> import evenrank as er, evenrank.spark, polars as pl
        >>> from pyspark.sql import SparkSession
        >>> spark = SparkSession.builder.getOrCreate()
        >>> rows = [(1, "a", 0.9), (1, "b", 0.8), (1, "c", 0.7), (1, "d", 0.1)]
        >>> candidates = spark.createDataFrame(rows, ["user_id", "item_id", "score"])
        >>> items = pl.DataFrame({"item_id": [*"abcd"], "size": ["big", "big", "small", "big"]})
        >>> reranker = evenrank.spark.fit(
        ...     candidates, items, protect={"size": "small"}, method=er.Targets(share=0.5), k=2
        ... )
        >>> local = pl.DataFrame(rows, candidates.columns, orient="row")
        >>> reranker.rerank(local)["item_id"].sort().to_list()
        ['a', 'c']
    """
    stated = stated_by(policy, method, k, options)
    check_number("max_profile_mb", max_profile_mb, 0)
    with ExitStack() as caches:
        job = set_up(candidates, items, options.get("history"), stated, partitions, caches)
        users = job.shards.then(partial(user_rows, job.policy)).cached()
        if (megabytes := users.total(_bytes) / 1e6) > max_profile_mb:
            job = _without_users(job)
            warnings.warn(
                f"The users' profiles take {megabytes:,.1f} MB, so this re-ranker has none, and "
                "treats every user as new. Raise max_profile_mb to keep them.",
                stacklevel=3,
            )
            return Reranker.from_policy(fitted(job, stated.lengths), job.sources)
        whole = fitted(job, stated.lengths)
        profiles, scales = (_joined(parts) for parts in zip(*users, strict=True))
    sources = job.sources
    if profiles is not None:
        whole = replace(whole, profiles=profiles_of(profiles, whole.profiles_from(None)))
        sources = sources._replace(user_ids=profiles[USER])
    if scales is not None:
        no_lists = whole.batch(CandidateShard(job.candidates.blank).chunk.raw)
        whole = replace(whole, scales=scales_of(scales, UserScales.of([ListScales.of(no_lists)])))
    return Reranker.from_policy(whole, sources)


def stated_by(
    policy: str | os.PathLike[str] | None,
    method: RerankingMethod | None,
    k: int | Sequence[int] | None,
    options: RerankerOptions,
) -> StatedPolicy:
    """The policy that a call's arguments state together."""
    given = {name: each for name, each in options.items() if name != "history"}
    own_method = None if method is None else checked_method(method)
    return open_policy(policy, given | {"method": own_method, "k": k})


def set_up(
    candidates: DataFrame,
    items: TableLike,
    history: TableLike | None,
    stated: StatedPolicy,
    partitions: int | None,
    caches: ExitStack,
) -> Job:
    """Read the items, and bring each user's candidates and history together."""
    settings = stated.catalogue
    method = stated.method
    guards = stated.guards
    reading = stated.reading
    spark = session_of(candidates, CANDIDATES)
    listed = Items(on_driver(items), reading)
    if not settings.protect_rare:  # Or a misspelt setting would be found only after the shuffle.
        settings.policy(listed, method, guards, None)
    inputs = [open_candidates(candidates, reading, listed.keys)]
    if history is not None:
        inputs.append(open_input(history, HISTORY, reading))
    shards = shard_by_user(spark, inputs, partitions, caches).then(CandidateShard.of)
    if history is not None or method.learns:
        shards = shards.cached()
    notes = {"items": listed.table.notes}
    totals = None
    if history is not None:
        users, log_sizes, by_item, counts = shards.total(history_totals)
        notes["history"] = inputs[1].notes(counts)
        item_ids, had = by_item.by_item()
        popularity = ByKey.of(column_keys(item_ids), had.astype(np.float64), 0.0)
        check_history_items(popularity, item_ids, Index.of(listed.keys), notes["history"]["source"])
        totals = HistoryTotals(users, log_sizes, popularity)
        if method._inserts():
            parts = shards.total(partial(history_sample, int(had.sum())))
            sample = HistorySample._make(map(np.concatenate, zip(*parts, strict=True)))
            totals = totals._replace(factors=ItemFactors.of(sample))
    policy = settings.policy(listed, method, guards, totals)
    shards = shards.then(partial(with_own_users, policy))
    return Job(policy, shards, inputs[0], Sources(reading, notes))


def fitted(job: Job, lengths: Sequence[int]) -> Policy:
    """The job's policy, with whatever its method learns."""
    policy = job.policy
    if not policy.method.learns:
        return replace(policy, lengths=tuple(lengths))
    coverage = job.shards.total(partial(coverage_of, policy))
    check_has_rows(coverage)
    coverage.check(policy, CANDIDATES.name)
    return policy.fitted(job.shards.then(partial(batch_of, policy)), lengths, policy.scales)


def check_has_rows(coverage: Coverage) -> None:
    """Refuse a table with no candidates."""
    if not coverage.users:
        raise InputError("there are columns but no rows.", source=CANDIDATES.name)


def _without_users(job: Job) -> Job:
    """The job with every user as new: prices fitted with profiles would miss floors without."""
    if job.policy.guards.unseen:  # It could not tell whose history it lacks, and so refuse them.
        problem = "A policy that leaves out what users have had must keep their profiles."
        raise InputError(problem, "Raise {}.", Option("max_profile_mb"))
    nobody = UserScales(Index.of(np.empty(0, np.int64)), np.zeros(1, SCALE))
    policy = replace(job.policy, history=None, scales=nobody if job.policy.method.learns else None)
    return job._replace(policy=policy, shards=job.shards.then(_candidates_alone))


def _candidates_alone(shard: CandidateShard) -> CandidateShard:
    return CandidateShard(shard.table)


def _bytes(tables: tuple[pl.DataFrame | None, ...]) -> float:
    return sum(table.estimated_size() for table in tables if table is not None)


def _joined(parts: Sequence[pl.DataFrame | None]) -> pl.DataFrame | None:
    """The shards' rows of users in order of key, as on one machine."""
    if not (tables := [part for part in parts if part is not None]):
        return None
    rows = pl.concat(tables)
    return rows[np.argsort(column_keys(rows[USER]))]
