"""Whatever a table holds, the outcome is a right result or our own error."""

import csv
from contextlib import suppress
from unittest import mock

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenrank as er
from evenrank.reranking.policy.policy import METHODS

ODD = [
    "",
    " ",
    "-1",
    "007",
    "1.5",
    "1,5",
    "NaN",
    "inf",
    "1e400",
    "é",
    "a|b",
    '"',
    "\\",
    "\0",
    "x\ny",
]
cells = st.one_of(*[st.integers(0, 4).map(str)] * 8, st.sampled_from(ODD))
typed_cells = [
    st.integers(-1, 4),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.sampled_from([1.0, 2.0, 3.0]),
    st.sampled_from([*ODD, "1", "2"]),
    st.booleans(),
    st.dates(),
    st.lists(st.integers(0, 2), max_size=2),
    st.binary(max_size=2),
]
SMALL = er.Reranker(pl.DataFrame({"item_id": [1, 2], "genre": ["a", "b"]}), protect={"genre": "a"})
more = settings(max_examples=5 * settings().max_examples)


@st.composite
def frames(draw, *names):
    height, columns = draw(st.integers(0, 8)), {}
    for name in names:
        kind = draw(st.sampled_from([typed_cells[0]] * 14 + typed_cells))
        kind = kind | st.none() if draw(st.integers(0, 9)) == 0 else kind
        columns[name] = draw(st.lists(kind, min_size=height, max_size=height))
    frame = pl.DataFrame(columns)
    return draw(st.sampled_from([frame, frame, frame.to_arrow(), frame.to_pandas()]))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("malformed") / "table.csv"


def means(path):
    try:
        board = er.rank(path, method=er.Mean())
    except er.InputError:
        return None
    return {str(item): score for item, score in board.items.select("item_id", "score").rows()}


@more
@given(
    st.lists(st.lists(cells, min_size=2, max_size=4) | st.tuples(cells, cells, cells), max_size=4)
)
def test_well_quoted_text_gives_the_true_means(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["user_id", "item_id", "rating"], *rows])
    plain = all(len(row) == 3 and set(row) <= set("01234") for row in rows)
    if (found := means(path)) is None:
        assert not (rows and plain and len({tuple(row[:2]) for row in rows}) == len(rows))
    else:
        votes = {}
        for user, item, rating, *spare in (
            map(str.strip, row) for row in rows if "".join(row).strip()
        ):
            assert not "".join(spare)
            if rating not in ("", "NaN"):
                votes.setdefault(item, {})[user] = float(rating.replace(",", "."))
        assert found == {item: pytest.approx(np.mean([*by.values()])) for item, by in votes.items()}


@more
@given(st.lists(st.tuples(cells, cells, cells) | st.lists(cells, max_size=4), max_size=4))
def test_the_size_of_a_block_changes_nothing(path, rows):
    text = "\n".join(map(",".join, [["user_id", "item_id", "rating"], *rows]))
    path.write_bytes(text.encode() + b"\n")
    careful = means(path)
    with (
        mock.patch("evenrank.tables.files.delimited._BLOCK_BYTES", 26),
    ):
        assert means(path) == careful


@given(
    st.binary(max_size=60),
    st.sampled_from([".csv", ".parquet", ".xlsx", ".jsonl", ".dat", ".csv.gz"]),
)
def test_any_bytes_are_refused(path, content, suffix):
    path.with_suffix(suffix).write_bytes(content)
    with pytest.raises(er.InputError):
        er.rank(path.with_suffix(suffix))


@more
@given(
    frames("user_id", "item_id", "rating", "timestamp"),
    st.none() | frames("user_id", "group"),
    st.sampled_from([er.Robust(), er.Agreement(), er.Bayes()]),
    st.sampled_from([None, 1e-3, 30]),
)
def test_any_ratings_give_scores_on_the_scale(ratings, users, method, half_life):
    by = None if users is None else "group"
    with suppress(er.InputError):
        board = er.rank(ratings, users=users, by=by, method=method, half_life=half_life)
        low, high = board.summary["scale"]
        for column in ("score", "low", "high") if low < high else ("score",):
            assert all(low <= score <= high for score in np.asarray(board.items[column]))
        guests = board.summary["inputs"]["ratings"].get("ratings_by_guests", 0)
        assert len(board.raters) + guests == board.summary["raters"]


@more
@pytest.mark.filterwarnings("ignore:fair-topk")
@given(
    frames("user_id", "item_id", "score") | frames("user_id", "item_id", "score", "rank"),
    frames("item_id", "genre", "seller")
    | st.just(pl.DataFrame({"item_id": range(5), "genre": [1, 1, 2, 2, 3], "seller": 1})),
    st.none() | frames("user_id", "item_id"),
    st.sampled_from(list(METHODS.values())),
    st.sampled_from([None, {"seller": 1}]),
)
def test_any_candidates_give_lists_without_repeats(candidates, items, history, kind, caps):
    method = kind(share=0.3) if kind.learns else kind()
    with suppress(er.InputError):
        reranker = er.Reranker(
            items, protect={"genre": 1}, history=history, caps=caps, method=method
        )
        lists, summary = reranker.fit(candidates, 3).rerank_with_summary(candidates, 3)
        pairs = list(
            zip(*(np.asarray(lists[name]) for name in ("user_id", "item_id")), strict=True)
        )
        assert len(set(pairs)) == len(pairs) <= 3 * summary["users"]


@more
@given(st.one_of(*typed_cells), *[st.lists(st.none() | st.one_of(*typed_cells), max_size=3)] * 2)
def test_any_request_gives_some_of_its_own_ids(user, item_ids, scores):
    with suppress(er.InputError):
        ids, positions = SMALL.rerank_one(user, item_ids, scores)
        assert ids.tolist() == [item_ids[position] for position in positions]
