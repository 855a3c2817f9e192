"""What the Spark tests share."""

import polars as pl
from polars.testing import assert_frame_equal
from pyspark import SparkContext

from evenrank.spark.frames import from_spark

PROTECT = {"seller_size": ["small"], "country": ["CA"]}


BY = ["gender", "age"]


def down(frame):
    return pl.DataFrame(from_spark(frame))


def cached_rdds(spark):
    """Connect hides these, so there the JVM that holds the local server is asked."""
    return set(SparkContext.getOrCreate()._jsc.getPersistentRDDs())


def assert_close(found, expected):
    # Spark adds in another order, which changes rounding alone.
    assert_frame_equal(found, expected, rel_tol=0, abs_tol=1e-9)


def assert_same_board(found, expected):
    assert_close(down(found.items), expected.items)
    assert_close(down(found.raters).sort("user_id"), expected.raters.sort("user_id"))
    assert_close(down(found.classes), expected.classes)
    for name in expected.summary.keys() - {"inputs", "disparity"}:
        assert found.summary[name] == expected.summary[name]
    for name, notes in expected.summary["inputs"].items():
        assert found.summary["inputs"][name] | {"read_as": ""} == notes | {"read_as": ""}


def assert_same_lists(found, expected):
    order = ["user_id", "rank"]
    assert_frame_equal(down(found).sort(order), expected.sort(order), check_exact=True)


def changed(frame, **cells):
    """The frame with other values in its first row."""
    first = frame.head(1).with_columns(**{name: pl.lit(cell) for name, cell in cells.items()})
    return pl.concat([first, frame.slice(1)], how="vertical_relaxed")


def shifted(frame, column):
    return frame.with_columns(pl.col(column) + 10_000)
