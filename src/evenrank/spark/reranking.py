"""`rerank` on Spark: candidates stay on the executors, and the lists are a lazy DataFrame."""

import os
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, DoubleType, FloatType, LongType, StringType, StructType

from evenrank.errors import InputError, listed
from evenrank.reranking.batches.tables import ORIGINAL_SCORE, list_rows
from evenrank.reranking.inserts.ids import id_type
from evenrank.reranking.methods.base import RerankingMethod
from evenrank.reranking.policy.building import RerankerOptions, check_needs_history
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.reranker import Reranker
from evenrank.reranking.selection.selector import warn_of
from evenrank.spark.candidate_shards import CandidateShard, rehearse, selection_of
from evenrank.spark.fitting import Job, check_has_rows, fitted, set_up, stated_by
from evenrank.spark.inputs import Input, open_input, session_of, shard_by_user
from evenrank.spark.known_users import profile_rows, scale_rows, strangers_of
from evenrank.spark.mllib import open_candidates
from evenrank.tables.columns import CANDIDATES, HISTORY, INSERTED, ITEM, RANK, SCORE, USER, USERS
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import Table, TableLike
from evenrank.tables.usage import checks_keywords


@checks_keywords
def rerank(
    candidates: DataFrame,
    items: TableLike | Reranker,
    *,
    policy: str | os.PathLike[str] | None = None,
    method: RerankingMethod | None = None,
    k: int | None = None,
    explain: bool = False,
    partitions: int | None = None,
    **options: Unpack[RerankerOptions],
) -> DataFrame:
    """Re-rank a Spark DataFrame of candidates, with the settings of `evenrank.Reranker`.

    The input is checked, and `Targets` fitted, before this returns. Ties go to the higher score,
    then to the `rank` column, then to the lower item id.

    Args:
        candidates: `user_id`, `request_id` or both, `item_id`, and `score` or `rank`; or what
            MLlib's `recommendForAllUsers` gives.
        items: The items table, or a `Reranker`, which is applied as it is, with no refit. One
            with `unseen` or inserts that was saved, or fitted on Spark, also needs the `history`.
        policy: With an items table, a `policy.toml` or a saved policy that states the settings.
        method: With an items table, the re-ranking method; by default, that of `Reranker`.
        k: The length of a list; by default that of the `Reranker` or the `policy`, or 10.
        explain: Add each item's `original_rank`, and the `reason` why it moved.
        partitions: How many parts the users are split into; by default, one per two million rows.
        **options: `protect`, `history` and the other arguments of `Reranker`.

    Returns:
        The ids, `rank` and `original_score`; with inserts, also `inserted`. It is lazy: using it
        reads the input again.

    Raises:
        InputError: The candidates are not a Spark DataFrame, a table or a setting is wrong, a
            floor is out of reach, or settings come with a `Reranker`, which has its own.

    Examples:
        >>> import evenrank as er, evenrank.spark, polars as pl
        >>> from pyspark.sql import SparkSession
        >>> spark = SparkSession.builder.getOrCreate()
        >>> rows = [(1, "a", 0.9), (1, "b", 0.8), (1, "c", 0.7), (1, "d", 0.1)]
        >>> candidates = spark.createDataFrame(rows, ["user_id", "item_id", "score"])
        >>> items = pl.DataFrame({"item_id": [*"abcd"], "size": ["big", "big", "small", "big"]})
        >>> boost = er.Boost(relevance_weight=0.5)
        >>> lists = evenrank.spark.rerank(
        ...     candidates, items, protect={"size": "small"}, method=boost, k=2
        ... )
        >>> [row.item_id for row in lists.orderBy("rank").collect()]
        ['c', 'a']
    """
    with ExitStack() as caches:
        if isinstance(items, Reranker):
            k = items.policy.length(k)
            history = options.pop("history", None)
            reading = _reading_of(items, {**options, "policy": policy, "method": method})
            job = _job_of(items, candidates, history, reading, partitions, caches)
            applied = job.policy
        else:
            stated = stated_by(policy, method, k, options)
            k = stated.length(k)
            job = set_up(candidates, items, options.get("history"), stated, partitions, caches)
            applied = fitted(job, stated.lengths)
        checks = job.shards.total(partial(rehearse, applied, k))
    check_has_rows(checks.coverage)
    warn_of(checks.remarks(applied, k, CANDIDATES.name))

    schema = StructType()
    for name in CandidateShard(job.candidates.blank).chunk.list_columns():
        schema.add(name, job.candidates.type_of(name))
    schema.add(ITEM, _item_type(applied, job.candidates))
    narrow = job.candidates.type_of(SCORE) == FloatType()
    schema.add(RANK, "long").add(ORIGINAL_SCORE, FloatType() if narrow else DoubleType())
    if explain:
        schema.add("original_rank", "long").add("reason", "string")
    if applied.method._inserts():
        schema.add(INSERTED, "boolean")
    return job.shards.to_frame(partial(_lists, applied, k, explain), schema)


def _item_type(policy: Policy, candidates: Input) -> DataType:
    """That of the candidates, unless it cannot hold the id of every item that may be inserted."""
    given = candidates.blank.frame[ITEM].dtype
    needed = id_type(policy.catalogue, given) if policy.method._inserts() else given
    if needed == given:
        return candidates.type_of(ITEM)
    return StringType() if needed == pl.String else LongType()


def _reading_of(reranker: Reranker, options: dict[str, Any]) -> Reading:
    changes = {name: each for name, each in options.items() if name in ReadOptions.__annotations__}
    if extra := [name for name in options if name not in changes and options[name] is not None]:
        raise InputError(f"A Reranker has its own settings. Leave out {listed(extra)}.")
    return replace(reranker.sources.reading, **changes)


def _job_of(
    reranker: Reranker,
    candidates: DataFrame,
    history: TableLike | None,
    reading: Reading,
    partitions: int | None,
    caches: ExitStack,
) -> Job:
    """Each user's part of the policy goes to that user's shard, and not to every task."""
    spark = session_of(candidates, CANDIDATES)
    policy = reranker.policy
    known = [profile_rows(policy.profiles, pl.Series(USER, policy.profiles.lookup.keys))]
    if policy.scales is not None:
        known.append(scale_rows(policy.scales))
    inputs = [open_candidates(candidates, reading, policy.catalogue.index.keys)]
    inputs += [Input(USERS, Table(rows.clear(), "policy", reading), rows) for rows in known]
    nobody = policy.profiles_from(None)
    if history is None:
        nobody = nobody._replace(had=policy.profiles.had)
    else:
        check_needs_history(policy)
        inputs.append(open_input(history, HISTORY, reading))
    tables = shard_by_user(spark, inputs, partitions, caches)
    strangers = policy.scales and strangers_of(policy.scales)
    shards = tables.then(partial(CandidateShard.of_known_users, nobody, strangers))
    return Job(replace(policy, profiles=nobody, scales=None), shards, inputs[0], reranker.sources)


def _lists(policy: Policy, k: int, explain: bool, shard: CandidateShard) -> pl.DataFrame:
    chunk, selection = selection_of(policy, k, shard)
    return list_rows(policy, chunk, selection, explain)
