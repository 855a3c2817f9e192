"""A session on a local cluster. `EVENRANK_SPARK=connect` makes it a Spark Connect one."""

import os
import shutil
from pathlib import Path

import pytest
from pyarrow import parquet
from pyspark.sql.pandas.types import from_arrow_schema

from benchmarks.cluster import local_cluster
from evenrank.spark.frames import as_arrow


@pytest.fixture(scope="session")
def spark():
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        pytest.skip("Spark needs Java, and there is none on the PATH or in JAVA_HOME")
    settings = {
        "spark.sql.shuffle.partitions": "2",
        "spark.python.daemon.module": "quick_daemon",
        "spark.locality.wait": "0",
        "spark.shuffle.io.maxRetries": "0",
        # Short-lived JVMs spend more on their optimising compiler than it saves.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        with local_cluster(settings, os.environ.get("EVENRANK_SPARK") == "connect") as session:
            yield session


@pytest.fixture
def up(spark, tmp_path_factory):
    """Turn a Polars frame into a Spark DataFrame, with its rows shuffled over two files."""

    def convert(frame):
        shuffled, folder = (
            frame.sample(fraction=1, shuffle=True, seed=0),
            tmp_path_factory.mktemp("up"),
        )
        for part in (0, 1):
            parquet.write_table(
                as_arrow(shuffled.gather_every(2, part)), folder / f"{part}.parquet"
            )
        schema = from_arrow_schema(as_arrow(frame.clear()).schema)
        return spark.read.schema(schema).parquet(str(folder))

    return convert


@pytest.fixture
def many_shards(monkeypatch):
    """Small tables are split as large ones are."""
    monkeypatch.setattr("evenrank.spark.inputs.ROWS_PER_PARTITION", 8_000)
