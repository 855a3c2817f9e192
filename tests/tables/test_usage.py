"""A reading option that applies to no table of a call is an error."""

import polars as pl
import pytest

import evenrank as er

RATINGS = pl.DataFrame({"user_id": [1, 2], "item_id": ["a", "b"], "rating": [4, 5]})
ITEMS = pl.DataFrame({"item_id": ["a", "b"], "size": ["big", "small"]})
LISTS = pl.DataFrame({"user_id": [1, 1], "item_id": ["a", "b"], "rank": [1, 2]})
PROTECT = {"size": ["small"]}


@pytest.mark.parametrize(
    "option",
    [
        {"min_rating": 4},
        {"time_format": "%d/%m/%Y"},
        {"encoding": "cp1251"},
        {"bins": {"age": [18]}},
        {"split": {"genres": ","}},
        {"header": {"users": ["user_id", "age"]}},
        {"columns": {"user_id": "reviewer"}},
        {"columns": {"relevance": "rating"}},
    ],
    ids=str,
)
def test_rank_refuses_an_option_that_it_does_not_use(option):
    with pytest.raises(er.InputError) as raised:
        er.rank(RATINGS, **option)
    assert raised.value.option in option


@pytest.mark.parametrize("option", [{"guest": 0}, {"unrated": 0}, {"header": ["a", "b"]}], ids=str)
def test_boards_have_no_guests_or_ratings(option):
    board = pl.DataFrame({"item_id": ["a", "b"], "score": [1.0, 2.0]})
    with pytest.raises(er.InputError) as raised:
        er.kendall_tau(board, board, **option)
    assert raised.value.option in option


def test_an_option_left_at_its_default_is_no_error():
    assert len(er.rank(RATINGS, min_rating=None, bins={}, header=[], columns={}).items) == 2


def test_a_misspelt_name_for_an_optional_column():
    test = pl.DataFrame({"user_id": [1, 1], "item_id": ["a", "b"], "grade": [0, 1]})
    with pytest.raises(er.InputError, match="relevance is mapped to 'grde'"):
        er.evaluate_lists(LISTS, test=test, columns={"relevance": "grde"})
    er.evaluate_lists(LISTS, test=test, columns={"relevance": "grade"})


def test_a_reranker_keeps_options_for_the_candidates_to_come(tmp_path):
    settings = {"protect": PROTECT, "method": er.Boost()}
    reranker = er.Reranker(ITEMS, columns={"rank": "place"}, guest=0, **settings)
    assert len(reranker.rerank(LISTS.rename({"rank": "place"}))) == 2
    with pytest.raises(er.InputError, match="no test table"):
        er.Reranker(ITEMS, min_rating=4, **settings)
    reranker.save(tmp_path / "policy")
    with pytest.raises(er.InputError, match="no test table"):
        er.Reranker.load(tmp_path / "policy", min_rating=4)


def test_a_name_that_a_rerankers_tables_lack_must_be_in_its_first_candidates():
    reranker = er.Reranker(ITEMS, protect=PROTECT, columns={"user_id": "visitor"})
    with pytest.raises(er.InputError, match="mapped to 'visitor'"):
        reranker.rerank(LISTS)
    assert len(reranker.rerank(LISTS.rename({"user_id": "visitor"}))) == 2
    assert len(reranker.rerank(LISTS)) == 2


def test_options_saved_in_a_policy_are_not_questioned(tmp_path):
    settings = {"protect": PROTECT, "method": er.Boost(), "history": RATINGS}
    er.Reranker(ITEMS, unrated=0, **settings).save(tmp_path / "policy")
    assert len(er.Reranker.load(tmp_path / "policy").rerank(LISTS)) == 2
