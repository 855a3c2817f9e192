"""How shards are made, added up and recovered."""

import os
import signal
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pyspark.errors import AnalysisException
from pyspark.sql import functions as sql
from spark.checks import (
    BY,
    assert_close,
    assert_same_board,
    assert_same_lists,
    down,
)

import evenrank as er
from evenrank.shards import thread_count
from evenrank.spark import inputs, rank, rerank, shards
from evenrank.spark.frames import to_spark
from evenrank.spark.pickles import pickled_rows, route_to, unpickled
from evenrank.tables.columns import RATINGS
from evenrank.tables.reading import Reading


def test_partitions_with_rows_of_only_one_table(up, market):
    user = pl.col("user_id")
    candidates, history = market.candidates.filter(user == 1), market.ratings.filter(user < 9)
    settings = {"protect_rare": {"country": 0.1}, "method": er.Targets(share=0.3), "k": 5}
    lists = rerank(up(candidates), market.items, history=history, partitions=2, **settings)
    k = settings.pop("k")
    local = er.Reranker(market.items, history=history, **settings).fit(candidates, k)
    assert_same_lists(lists, local.rerank(candidates, k))

    ratings = market.ratings.filter(user.is_in([1, 3]))
    settings = {"users": market.users.with_columns(kind=pl.lit("x")), "by": "kind", "half_life": 99}
    assert_same_board(rank(up(ratings), partitions=3, **settings), er.rank(ratings, **settings))


def test_misspelt_settings_are_refused_before_any_row_is_read(up, market):
    unreadable = up(market.ratings).withColumn("rating", sql.raise_error("read").cast("int"))
    with pytest.raises(er.InputError, match="Did you mean 'category'"):
        rank(unreadable, items=market.items, per="catgory")
    with pytest.raises(er.InputError, match="mapped to 'reviewer', but no table"):
        rank(unreadable, columns={"user_id": "reviewer"})
    with pytest.raises(er.InputError, match="Did you mean 'small'"):
        rerank(
            up(market.candidates), market.items, history=unreadable, protect={"seller_size": "smal"}
        )


def test_many_partitions_hold_whole_users_and_add_up_in_a_fixed_order(
    spark, up, market, monkeypatch
):
    monkeypatch.setattr(inputs, "ROWS_PER_PARTITION", len(market.ratings) // 10 + 1)
    table = inputs.open_input(up(market.ratings), RATINGS, Reading())
    with ExitStack() as caches:
        split = inputs.shard_by_user(spark, [table], None, caches)
        users = split.then(lambda tables: sorted(set(tables[0].frame["user_id"]))).cached()
        each = list(users)
        # Adding lists joins them, which shows the order of the additions.
        joined = users.total(lambda ids: ids)
    assert len(each) == 10
    assert sorted(joined) == market.users["user_id"].to_list()
    assert joined == [user for ids in each[0::2] + each[1::2] for user in ids]


def test_a_run_survives_losing_an_executor(spark, up, market):
    def executor_of_this_task(_):
        # A task runs in a child of the executor's Python daemon.
        stat = Path(f"/proc/{os.getppid()}/stat").read_text()
        return [int(stat.rpartition(")")[2].split()[1])]

    killed = []

    @dataclass(frozen=True, kw_only=True)
    class Interrupted(er.Robust):
        def fit(self, panel, plain):
            fit = super().fit(panel, plain)
            # This executor holds cached shards and shuffled rows that later passes need.
            killed.append(fit.weighed.total(executor_of_this_task)[0])
            assert (
                b"CoarseGrainedExecutorBackend" in Path(f"/proc/{killed[0]}/cmdline").read_bytes()
            )
            os.kill(killed[0], signal.SIGKILL)
            return fit

    settings = {"users": up(market.users), "by": BY, "partitions": 4}
    calm = rank(up(market.ratings), **settings)
    shaken = rank(up(market.ratings), method=Interrupted(), **settings)
    assert not Path(f"/proc/{killed[0]}").exists()
    assert_frame_equal(down(shaken.items), down(calm.items), check_exact=True)
    expected = er.rank(market.ratings, users=market.users, by=BY)
    assert_close(down(shaken.raters).sort("user_id"), expected.raters)


@pytest.mark.every_spark
def test_each_shard_gets_a_partition_of_its_own(spark):
    wanted = [0, 1, 2, 77, 65_536, 2**20 - 1]
    routes = spark.createDataFrame([(route_to(each),) for each in wanted], "route int")
    assert [row[0] for row in routes.select(sql.hash("route")).collect()] == wanted


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 40_000)), max_size=6), st.randoms())
def test_values_are_unpickled_whatever_the_order_of_their_rows(sent, random):
    values = [(shard, place, random.randbytes(size)) for place, (shard, size) in enumerate(sent)]
    batches = [each for shard, place, value in values for each in pickled_rows(shard, value, place)]
    rows = [batch.slice(row, 2) for batch in batches for row in range(0, len(batch), 2)]
    random.shuffle(rows)
    found = [(shard, value) for shard, own in unpickled(rows) for value in own]
    assert found == [(shard, value) for shard, _, value in sorted(values)]


def test_a_table_travels_in_few_bytes_and_arrives_with_its_types():
    frame = pl.DataFrame({"small": pl.repeat(7, 100_000, dtype=pl.Int64, eager=True)})
    frame = frame.with_columns(nobody=None)
    batches = list(pickled_rows(0, {"in a value": frame}))
    assert sum(batch.nbytes for batch in batches) < 2 * len(frame)  # Eight bytes a row as it is.
    ((_, (value,)),) = unpickled(batches)
    assert_frame_equal(value["in a value"], frame)


@pytest.mark.every_spark
def test_a_table_goes_to_spark_and_back(spark):
    frame = pl.DataFrame(
        {"a.b": range(30_000), "text": ["x", None, "007"] * 10_000, "tags": [["p"], []] * 15_000}
    )
    assert_frame_equal(down(to_spark(spark, frame)), frame)
    assert_frame_equal(down(to_spark(spark, frame.clear())), frame.clear())


@pytest.fixture
def users_by_shard(spark, up, market, monkeypatch, tmp_path):
    """Three shards, each a list of its users. A line is logged whenever one is worked out."""
    monkeypatch.setattr(inputs, "ROWS_PER_PARTITION", len(market.ratings) // 3 + 1)
    table = inputs.open_input(up(market.ratings), RATINGS, Reading())

    def users_of(tables):
        with (tmp_path / "log").open("a") as log:
            print(file=log)
        return sorted(set(tables[0].frame["user_id"]))

    with ExitStack() as caches:
        yield inputs.shard_by_user(spark, [table], None, caches).then(users_of)


@pytest.mark.parametrize("room", [1 << 28, 0], ids=["in one task", "a job a pass"])
@pytest.mark.every_spark
def test_a_loop_runs_in_one_task_if_it_fits(users_by_shard, market, monkeypatch, tmp_path, room):
    def passes(given):
        count = given.total(len)
        shares = given.then(lambda users: len(users) / count).cached()
        return os.getpid(), count, shares.then(lambda share: 100 * share)

    monkeypatch.setattr(shards, "BYTES_IN_ONE_TASK", room)
    process, count, percentages = users_by_shard.loop(passes)
    assert (process == os.getpid()) == (room == 0)
    assert count == market.n_users
    assert sum(percentages) == pytest.approx(100)
    assert (tmp_path / "log").read_text().count("\n") == 3


def test_a_session_that_refuses_to_cache(spark, users_by_shard, market, monkeypatch):
    def refuse(*_):
        raise AnalysisException("PERSIST TABLE is not supported on serverless compute.")

    for name in ("persist", "unpersist"):
        monkeypatch.setattr(type(spark.range(1)), name, refuse)
    kept = users_by_shard.cached()
    assert kept.loop(lambda given: given.total(len)) == market.n_users
    kept.release()


def test_a_task_starts_no_more_threads_than_it_has_cores(users_by_shard):
    assert users_by_shard.total(lambda _: [thread_count()]) == [1, 1, 1]
