"""Frames of any library and column type, and their ids on the way back."""

import uuid
from decimal import Decimal

import narwhals as nw
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import evenrank as er
from evenrank.tables.columns import RATINGS
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading
from evenrank.tables.times import seconds

RATED = {"user_id": [1, 2, 3, 4], "item_id": [7, 7, 8, 8], "rating": [5, 2, 4, 4]}
MEANS = {7: (3.5, 2), 8: (4, 2)}
UUIDS = [uuid.UUID(int=2**127 + each) for each in RATED["item_id"]]
DECIMALS = [Decimal(f"{each}.0000000000") for each in RATED["item_id"]]
ZONED = pa.array([0, 1, 2, 86_400], pa.timestamp("s", "+05:30"))


class Stream:
    def __arrow_c_stream__(self, requested_schema=None):
        return pa.table(RATED | {"timestamp": ZONED}).__arrow_c_stream__(requested_schema)


def test_any_stream_or_lazy_frame(board):
    frame = pl.DataFrame(RATED)
    for source in (Stream(), frame.to_arrow().to_reader(), frame.lazy(), nw.from_native(frame)):
        assert board(source) == MEANS
    with pytest.raises(er.InputError, match="not dict"):
        board(RATED)


def test_a_duckdb_relation(board):
    duckdb = pytest.importorskip("duckdb")
    rows = duckdb.from_arrow(pa.table(RATED)).project("*, interval 1 month as wait")
    assert board(rows) == MEANS


@pytest.mark.parametrize("ids", [UUIDS, DECIMALS])
def test_id_objects_come_back_as_they_were(ids):
    rated = pd.DataFrame(RATED | {"item_id": ids})
    items = er.rank(rated, method=er.Mean()).items
    assert items["item_id"].tolist() == [ids[2], ids[0]]
    assert len(items.merge(rated, on="item_id")) == 4


@pytest.mark.parametrize("kind", ["uuid", "decimal"])
def test_arrow_ids_keep_their_type_and_join_text(kind, tmp_path):
    ids = pa.array(DECIMALS, pa.decimal128(38, 10))
    if kind == "uuid":
        pytest.importorskip("pyarrow", minversion="21", reason="older ones write no UUID columns")
        ids = pa.array([each.bytes for each in UUIDS], pa.uuid())
    rated = pa.table(RATED | {"item_id": ids})
    spelt = [str(each).removesuffix(".0000000000") for each in ids.to_pylist()[1:3]]
    items = pl.DataFrame({"item_id": spelt, "kind": ["x", "y"]})
    found = er.rank(rated, items=items, per="kind").items
    assert found["item_id"].combine_chunks().equals(ids[1:3])
    parquet.write_table(rated, tmp_path / "r.parquet", store_schema=False)
    assert er.rank(tmp_path / "r.parquet", items=items, per="kind").items["kind"].to_list() == [
        "x",
        "y",
    ]


@pytest.mark.parametrize(
    ("column", "classes"),
    [
        (pd.cut([20, 25, 50, 60], [0, 30, 99]), {"(0, 30]", "(30, 99]"}),
        (pd.qcut([1.0, 2.0, 3.0, 4.0], 2), {"(0.999, 2.5]", "(2.5, 4.0]"}),
        (
            pd.PeriodIndex(["2024-01", "2024-01", "2024-02", None], freq="M"),
            {"2024-01", "2024-02", "unknown"},
        ),
        (pd.arrays.SparseArray([0, 0, 1, 1]), {"0", "1"}),
        (["a", "a", 1, 1], {"a", "1"}),
    ],
)
def test_pandas_columns_as_classes(column, classes):
    unused = {
        "z": [1j] * 4,
        "o": [object()] * 4,
        "d": [{"a": 1}, {}, 3, None],
        "t": pd.Timedelta(1),
    }
    users = pd.DataFrame({"user_id": RATED["user_id"], "g": column, **unused})
    found = er.rank(pd.DataFrame(RATED | unused), users=users, by="g").classes
    assert set(found["class"]) == classes


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h", "min"])
def test_periods_as_times_in_a_frame_and_saved(frequency, tmp_path):
    periods = pd.period_range("2024-02-14 10:00", periods=4, freq=frequency)
    rated = pd.DataFrame(RATED | {"timestamp": periods})
    rated.to_parquet(tmp_path / "r.parquet")
    for source in (rated, tmp_path / "r.parquet"):
        found = seconds(load(source, RATINGS, Reading()), "timestamp")
        assert found.tolist() == [each.start_time.timestamp() for each in periods]


def test_a_zone_given_as_an_offset(tmp_path):
    rated = pa.table(
        RATED | {"timestamp": ZONED, "other": pa.StructArray.from_arrays([ZONED], ["at"])}
    )
    parquet.write_table(rated, tmp_path / "r.parquet")
    for source in (rated, rated.to_pandas(), tmp_path / "r.parquet"):
        assert seconds(load(source, RATINGS, Reading()), "timestamp").tolist() == [0, 1, 2, 86_400]


@pytest.mark.parametrize("index", [pd.RangeIndex(1, 5), pd.Index([1, 2, 4, 3])])
def test_ids_in_the_index_of_a_saved_frame(index, tmp_path):
    pd.DataFrame({"g": list("aabb")}, index.rename("user_id")).to_parquet(tmp_path / "u.parquet")
    found = er.rank(pl.DataFrame(RATED), users=tmp_path / "u.parquet", by="g").classes
    assert found["class", "raters"].rows() == [("a", 2), ("b", 2)]
