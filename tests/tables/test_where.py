"""Choosing rows by a condition, and the tables that are refused until one is given."""

import datetime
import json
import shlex

import numpy as np
import polars as pl
import pytest

import evenrank as er

REVIEWS = """user_id,item_id,rating,Order Size,verified,date,status
1,kettle,4,12,True,2024-01-05,approved
2,kettle,2,9,False,2024-02-05,approved
3,kettle,1,100,True,2024-03-05,spam
4,kettle,5,,t,2024-04-05,pending
"""
ITEMS = pl.DataFrame(
    {"item_id": ["a", "b", "c"], "size": ["big", "small", "big"], "stock": [1, 2, 0]}
)
CANDIDATES = pl.DataFrame({"user_id": 1, "item_id": ["a", "b", "c"], "score": [3.0, 2.0, 1.0]})


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("status = 'approved'", (3, 2)),
        ("true", (3, 4)),
        ("`Order Size` > 10 AND true", (2.5, 2)),
        ("\"Order Size\" IN ('9', '12')", (3, 2)),
        ("NOT verified", (2, 1)),
        ("verified = 'True' AND status <> 'spam'", (4, 1)),
        ("date >= '2024-03-01' AND true", (3, 2)),
        ("date LIKE '2024-02%' AND true", (2, 1)),
        ("user_id = '2' OR rating = 4", (3, 2)),
    ],
)
def test_a_condition_on_a_text_files_own_columns(condition, expected, write, board):
    assert board(write("r.csv", REVIEWS), where=condition) == {"kettle": expected}


def test_a_condition_on_decimal_commas_and_leading_zeros(write, board):
    path = write("r.csv", "item_id;rating;zip\na;4,5;01234\na;3;01299\na;5;91234\n")
    assert board(path, where="rating > 4 AND starts_with(zip, '0')") == {"a": (4.5, 1)}


def test_a_condition_on_frames_and_parquet(tmp_path, board):
    days = [datetime.date(2024, month, 1) for month in (1, 6)]
    frame = pl.DataFrame({"item_id": "a", "rating": [1, 5], "sold": days})
    frame.write_parquet(tmp_path / "r.parquet")
    for table in (frame, frame.lazy(), tmp_path / "r.parquet"):
        assert board(table, where="sold > '2024-03-01'") == {"a": (5, 1)}
    for table in (frame.to_pandas(), frame.to_arrow()):
        assert len(er.rank(table, where="sold > '2024-03-01'").items) == 1


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("stats = 'approved'", "cannot be applied.*stats"),
        ("status = ", "cannot be applied"),
        ("rating + 1", "not true or false"),
        ("status = 'aproved'", "no row meets"),
        ({"users": "true"}, "There is no table users"),
        (" ", "must be SQL text"),
        (True, "where must be"),
    ],
)
def test_a_condition_that_cannot_work(condition, message, write, board):
    with pytest.raises(er.InputError, match=message):
        board(
            write("r.csv", REVIEWS.replace("spam", "ok").replace("pending", "ok")), where=condition
        )


def test_rows_keep_their_numbers_and_those_left_out_are_not_checked(write, board):
    path = write("r.csv", "item_id,rating,keep\n,junk,0\na,4,1\na,bad,1\n")
    with pytest.raises(er.InputError, match="row 4: rating 'bad'"):
        board(path, where="keep = 1")


def test_conditions_name_their_tables_and_the_summary_counts(write, cli):
    CANDIDATES.write_csv(write("c.csv", ""))
    ITEMS.write_csv(write("items.csv", ""))
    words = ["rerank", "c.csv", "--items", "items.csv", "--protect", "size=small", "--json"]
    conditions = ["--where", "score < 3", "--where", "score::int > 1", "--where", "items:stock > 0"]
    inputs = json.loads(cli(*words, *conditions).out)["inputs"]
    assert [inputs[name]["rows_left_out_by_where"] for name in ("candidates", "items")] == [2, 1]


def test_a_streamed_file_follows_the_condition_and_its_queries(tmp_path, monkeypatch):
    monkeypatch.setattr("evenrank.tables.candidates.chunks.STREAM_ABOVE_ROWS", 10)
    monkeypatch.setattr("evenrank.tables.candidates.chunks._ROWS_PER_READ", 12)
    rows = (
        pl.DataFrame({"query_id": range(9)})
        .join(pl.concat([CANDIDATES] * 2), how="cross")
        .sort("query_id")
    )
    rows.write_parquet(tmp_path / "c.parquet")
    reranker = er.Reranker(ITEMS, protect={"size": "small"}, where="query_id > 3 AND score < 3")
    lists, summary = reranker.rerank_with_summary(tmp_path / "c.parquet")
    assert lists["request_id", "item_id"].rows() == [(q, i) for q in range(4, 9) for i in "bc"]
    notes = summary["inputs"]["candidates"]
    assert (notes["read_as"], notes["rows_left_out_by_where"]) == ("Parquet, streamed", 34)


def test_a_condition_is_neither_saved_in_a_policy_nor_taken_from_one(tmp_path):
    reranker = er.Reranker(ITEMS, protect={"size": "small"}, where="score > 2.5")
    assert len(reranker.rerank(CANDIDATES)) == 1
    reranker.save(tmp_path / "policy")
    assert b"score > 2.5" not in (tmp_path / "policy").read_bytes()
    arrays = dict(np.load(tmp_path / "policy"))
    header = json.loads(arrays["header"].tobytes())
    header["reading"]["where"] = {"": "score > 2.5"}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with (tmp_path / "edited").open("wb") as file:
        np.savez(file, **arrays)
    assert len(er.Reranker.load(tmp_path / "edited").rerank(CANDIDATES)) == 3
    assert len(er.Reranker.load(tmp_path / "edited", where="score < 3").rerank(CANDIDATES)) == 2


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("status", ["approved", "Published", "SPAM", "pending"]),
        ("Moderation Status", ["ok", "", "rejected", "deleted"]),
        ("status", ["it's fine", "ok\\", "spam", "spam') OR ('a' = 'a"]),
        ("comment_approved", ["1", "1", "0", "trash"]),
        ("is_approved", ["t", "t", "f", "f"]),
        ("deleted", ["", "False", "True", "True"]),
        ("deleted_at", ["", "", "2024-01-01", "2024-01-02"]),
    ],
)
def test_reviews_that_may_not_count_are_refused_with_a_command_that_works(
    header, cells, write, cli, board
):
    rows = "".join(
        f"kettle,{stars},{cell}\n" for stars, cell in zip([5, 4, 1, 1], cells, strict=True)
    )
    path = write("r.csv", f"item_id,rating,{header}\n{rows}")
    refused = cli("rank", path, "--method", "mean")
    assert refused.status == 2
    assert "row 4: in some rows" in refused.err
    assert "kettle,1,4.5,4.5,2," in cli(*shlex.split(refused.err.splitlines()[-1])[1:]).out
    assert board(path, where="true") == {"kettle": (2.75, 4)}
    typed = pl.read_csv(path)
    with pytest.raises(er.InputError) as raised:
        board(typed)
    assert board(typed, **dict(raised.value.guesses)) == {"kettle": (4.5, 2)}


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("state", ["TX", "CA"]),
        ("order_status", ["pending", "sent"]),
        ("approved", [1, 1]),
        ("approved", [0, 0]),
        ("status", ["not spam", "ok"]),
    ],
)
def test_columns_that_only_look_like_a_reviews_status(header, cells, board):
    assert board(pl.DataFrame({"item_id": "a", "rating": [2, 4], header: cells})) == {"a": (3, 2)}


def test_a_condition_on_another_column_does_not_settle_the_status(write, board):
    with pytest.raises(er.InputError) as raised:
        board(write("r.csv", REVIEWS), where="verified")
    assert board("r.csv", **dict(raised.value.guesses)) == {"kettle": (4, 1)}


def test_a_header_never_becomes_part_of_a_condition():
    header = "event` IS NOT NULL OR `event"
    log = CANDIDATES.with_columns(pl.Series(header, ["impression", "click", "impression"]))
    with pytest.raises(er.InputError) as raised:
        er.evaluate_lists(log, items=ITEMS, protect={"size": "small"})
    options = dict(raised.value.guesses)
    assert (
        er.evaluate_lists(log, items=ITEMS, protect={"size": "small"}, **options).overall["share"]
        == 0
    )


def test_clicks_among_impressions_are_refused_in_lists_alone():
    log = pl.DataFrame(
        {
            "user_id": 1,
            "item_id": ["a", "b", "b"],
            "rank": [1, 2, 2],
            "event_type": ["impression", "impression", "click"],
        }
    )
    protect = {"size": "small"}
    with pytest.raises(er.InputError, match=r"row 3.*event_type = 'impression'") as raised:
        er.evaluate_lists(log, items=ITEMS, protect=protect)
    metrics = er.evaluate_lists(log, items=ITEMS, protect=protect, **dict(raised.value.guesses))
    assert metrics.overall["share"] == 0.5
    assert len(er.Reranker(ITEMS, protect=protect, history=log).rerank(CANDIDATES)) == 3
