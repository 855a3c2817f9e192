"""Candidates as recommenders export them."""

import numpy as np
import polars as pl
import pytest

import evenrank as er
from evenrank.tables.candidates.chunks import read_candidates
from evenrank.tables.candidates.cleaning_kernels import sort_lists
from evenrank.tables.reading import Reading

ITEMS = pl.DataFrame({"item_id": range(8), "kind": list("aabbaabb")})
AS_THEY_COME = er.Reranker(ITEMS, protect={"kind": "b"}, method=er.OFAiR(relevance_weight=1))
FLAT = pl.DataFrame({"user_id": [1, 1, 2], "item_id": [3, 4, 5], "score": [0.9, 0.5, 0.7]})


def lists(candidates):
    return AS_THEY_COME.rerank(candidates).drop("rank", "original_score").rows()


SEVERAL = pl.DataFrame(
    [
        (model, user, item, rank, top - rank)
        for model, items, top in [("als", [0, 1, 2], 9.0), ("knn", [3, 4, 5], 20.0)]
        for user in (1, 2, 3)
        for rank, item in enumerate(items, 1)
    ],
    ["model", "user_id", "item_id", "rank", "score"],
    orient="row",
)


@pytest.mark.parametrize(
    "rows",
    [
        SEVERAL,
        SEVERAL.drop("rank"),
        SEVERAL.drop("score"),
        SEVERAL.drop("rank").with_columns(pl.col("item_id") % 3).sort("item_id"),
        SEVERAL.filter((pl.col("user_id") == 2) | (pl.col("model") == "als")),
    ],
)
def test_several_lists_a_user(rows):
    with pytest.raises(er.InputError, match=r"several lists.*request_id"):
        lists(rows)
    kept = lists(rows.rename({"model": "request_id"}))
    assert sorted(kept) == sorted(rows["user_id", "model", "item_id"].rows())


def test_ties_and_stray_repeats_are_one_list():
    tied = pl.DataFrame({"user_id": 1, "item_id": [1, 2, 3], "rank": [1, 1, 3]})
    for rows in (tied, tied.with_columns(score=-pl.col("rank")), pl.concat([tied, tied[:1]])):
        assert lists(rows) == [(1, 1), (1, 2), (1, 3)]
    assert lists(pl.concat([FLAT, FLAT[:1].with_columns(score=0.1)])) == lists(FLAT)


def test_lists_of_guests():
    log = FLAT.with_columns(user_id=pl.Series(["0", "0", None]), request_id=pl.Series([1, 2, 3]))
    reranker = er.Reranker(ITEMS, protect={"kind": "b"}, guest=0)
    assert reranker.rerank(log)["user_id", "request_id"].rows() == [(None, 1), (None, 2), (None, 3)]
    assert lists(log.drop("user_id")) == [(1, 3), (2, 4), (3, 5)]
    with pytest.raises(er.InputError, match=r"row 3: user_id is empty.*request_id"):
        lists(log.drop("request_id"))


def test_history_rows_with_no_user_are_dropped_and_counted():
    history = pl.DataFrame({"user_id": [1, None, 2], "item_id": [0, 1, 2]})
    summary = (
        er.Reranker(ITEMS, protect={"kind": "b"}, history=history).rerank_with_summary(FLAT).summary
    )
    assert summary["inputs"]["history"]["rows_without_a_user_dropped"] == 1


def nested(*columns, **named):
    return FLAT.group_by("user_id", maintain_order=True).agg(*columns, **named)


@pytest.mark.parametrize(
    "rows",
    [
        nested(items=pl.struct("item_id", "score")),
        nested(recommendations=pl.struct(movieId="item_id", rating="score")),
        nested("item_id", "score"),
        nested(items=pl.col("item_id").reverse(), scores=pl.col("score").reverse()),
        nested(item_ids="item_id"),
    ],
)
def test_a_list_in_each_row(rows, tmp_path):
    rows.write_parquet(tmp_path / "lists.parquet")
    for source in (rows, tmp_path / "lists.parquet"):
        assert lists(source) == [(1, 3), (1, 4), (2, 5)]
    assert AS_THEY_COME.rerank(rows.to_pandas())["item_id"].tolist() == [3, 4, 5]


def test_lists_of_users_for_each_item_are_refused():
    swapped = FLAT.group_by("item_id").agg(recommendations=pl.struct("user_id", rating="score"))
    with pytest.raises(er.InputError, match="recommendForAllItems"):
        lists(swapped)


@pytest.mark.parametrize("shape", ["flat", "log", "nested"])
def test_a_large_folder_is_streamed(shape, tmp_path, monkeypatch):
    size = np.arange(600)
    rows = pl.DataFrame({"user_id": size // 6, "item_id": size % 6, "score": np.sin(size)})
    if shape == "log":
        rows = rows.with_columns(user_id=size // 6 % 7, request_id=size // 42)
    expected = lists(rows)
    if shape == "nested":
        rows = rows.group_by("user_id", maintain_order=True).agg(
            items=pl.struct("item_id", "score")
        )
    for place, part in enumerate(rows.iter_slices(len(rows) // 3 + 1)):
        part.write_parquet(tmp_path / f"part-{place}.parquet")
    monkeypatch.setattr("evenrank.tables.candidates.chunks.STREAM_ABOVE_ROWS", 100)
    monkeypatch.setattr("evenrank.tables.candidates.chunks._ROWS_PER_READ", 100)
    assert "streamed" in read_candidates(tmp_path, Reading()).notes["read_as"]
    assert lists(tmp_path) == expected


@pytest.mark.parametrize(
    ("ids", "scores", "expected"),
    [
        ([2, 1, 0, 0, 0], [0.5, -0.2, -3.4028235e38, 0, 0], [2, 1]),
        ([2, 1, 0, 0], [0.5, 0.2, 0, 0], [2, 1]),
        ([2, 1, 0, 0, 0], [0.5, -0.2, -0.4, 0, 0], [2, 1, 0]),
        ([2, 1, 0], [2, 1, 0], [2, 1, 0]),
    ],
)
def test_implicits_zeros_are_padding_and_a_true_item_0_stays(ids, scores, expected):
    ids, scores = np.int32(ids), np.float32(scores)
    assert AS_THEY_COME.rerank_one(1, ids, scores)[0].tolist() == expected
    assert (
        AS_THEY_COME.rerank_arrays([1], ids[None], scores[None], k=3)[0][
            0, : len(expected)
        ].tolist()
        == expected
    )
    rows = pl.DataFrame({"user_id": 1, "item_id": ids, "score": scores})
    assert [item for _, item in lists(rows)] == expected


def test_masked_candidates_are_dropped():
    ids, scores, mask = np.uint8([1, 2, 3]), np.array([np.nan, 2, 1]), [True, False, False]
    for given in [(np.ma.array(ids, mask=mask), scores), (ids, np.ma.array(scores, mask=mask))]:
        assert AS_THEY_COME.rerank_one(1, *given)[0].tolist() == [2, 3]
        assert AS_THEY_COME.rerank_arrays([1], *(each[None] for each in given), k=3)[
            0
        ].tolist() == [[2, 3, -1]]


def test_empty_text_in_a_frame_of_candidates_is_no_id():
    reranker = er.Reranker(
        pl.DataFrame({"item_id": ["a", "b"], "kind": ["x", "y"]}), caps={"kind": 1}
    )
    rows = pl.DataFrame({"user_id": ["u", ""], "item_id": ["a", "b"], "score": [2.0, 1.0]})
    with pytest.raises(er.InputError, match="row 2: user_id is empty"):
        reranker.rerank(rows)
    with pytest.raises(er.InputError, match="row 2: item_id is empty"):
        reranker.rerank(rows.rename({"user_id": "item_id", "item_id": "user_id"}))
    lists = reranker.rerank(rows.with_columns(request_id=pl.Series([1, 2])))
    assert lists["user_id"].to_list() == ["u", None]


@pytest.mark.parametrize("levels", [2, 9, 1_000])
def test_lists_of_any_length_are_sorted_stably(levels):
    random, lengths = np.random.default_rng(levels), [0, 1, 2, 63, 64, 65, 0, 127, 128, 129, 700]
    offsets, owners = np.cumsum([0, *lengths]), np.repeat(range(len(lengths)), lengths)
    values = random.choice([-np.inf, *range(levels - 1)], len(owners))
    # An earlier sort, by rank, leaves each list in an order of its own.
    order = np.lexsort((random.random(len(owners)), owners)).astype(np.uint32)
    expected = order[np.lexsort((-values[order], owners))]
    sort_lists(offsets, values, order, np.empty_like(order))
    assert np.array_equal(order, expected)
