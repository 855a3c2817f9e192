"""Odd cells, columns and folders that real exports have."""

import json
import shlex
import warnings

import polars as pl
import pytest

import evenrank as er
from evenrank.tables.features.cells import cell_labels
from evenrank.tables.features.items import Items
from evenrank.tables.reading import Reading

RATINGS = pl.DataFrame({"user_id": [1, 2, 3], "item_id": ["a", "a", "b"], "rating": [5, 4, 1]})
MEANS = {"a": (4.5, 2), "b": (1, 1)}
SIZES = pl.DataFrame({"item_id": list("abcd"), "size": ["big", "big", "big", "small"]})


def reranked(candidates, **options):
    method = er.Boost(relevance_weight=1)
    return er.Reranker(SIZES, protect={"size": "small"}, method=method, **options).rerank(
        candidates
    )


def labels_by_item(source, name, **options):
    items = Items(source, Reading(**options))
    feature = items.feature(name)
    found = {str(each): set() for each in items.ids}
    for item, value in zip(feature.items.tolist(), feature.values, strict=True):
        found[str(items.ids[item])].add(feature.labels[value])
    return found


@pytest.mark.parametrize("name", ["query_id", "qid", "Search ID", "impression_id"])
def test_a_query_id_tells_lists_apart(name):
    rows = pl.DataFrame(
        {"user_id": 1, name: [8, 8, 9, 9], "item_id": list("abcd"), "score": [4, 3, 2, 1]}
    )
    assert reranked(rows)["request_id", "rank"].rows() == [(8, 1), (8, 2), (9, 1), (9, 2)]
    assert reranked(rows, columns={"request_id": ""})["rank"].to_list() == [1, 2, 3, 4]
    assert reranked(rows.with_columns(pl.Series(name, range(4))))["rank"].to_list() == [1, 2, 3, 4]


def test_a_query_id_within_which_ranks_repeat_is_no_request():
    rows = pl.DataFrame(
        {"user_id": 1, "query_id": 8, "item_id": list("abcd"), "rank": [1, 2, 1, 2]}
    )
    with pytest.raises(er.InputError, match="several lists"):
        reranked(rows)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("distance", {}),
        ("_distance", {}),
        ("cosine_distance", {"score": "cosine_distance"}),
        ("d", {"distance": "d"}),
    ],
)
def test_the_nearest_comes_first(name, options):
    rows = pl.DataFrame({"user_id": 1, "item_id": list("abc"), name: [0.5, 0.0, 2.0]})
    assert reranked(rows, columns=options)["item_id"].to_list() == list("bac")


def test_a_distance_beside_a_score_is_left_alone():
    rows = pl.DataFrame({"user_id": 1, "item_id": list("ab"), "score": [1, 2], "distance": [1, 2]})
    assert reranked(rows)["item_id"].to_list() == list("ba")


def test_arrays_that_run_worst_first_draw_a_warning():
    reranker = er.Reranker(SIZES, protect={"size": "small"})
    ids = [list("abc"), list("bcd")]
    with pytest.warns(UserWarning, match="distances"):
        reranker.rerank_arrays([1, 2], ids, [[0.1, 0.4, 0.9], [0.0, 0.2, 0.2]], k=2)
    with warnings.catch_warnings(action="error"):
        reranker.rerank_arrays([1, 2], ids, [[0.1, 0.4, 0.9], [0.3, 0.2, 0.4]], k=2)
        reranker.rerank_arrays([1, 2], ids, [[1, 1, 1], [1, 1, 1]], k=2)


def test_postgres_arrays_and_flags(write):
    path = write(
        "i.csv",
        'item_id,tags,new\n1,"{oak,""red, dark"",NULL}",t\n'
        '2,{},f\n3,{oak},f\n4,"{""a \\""b\\""""}",f\n',
    )
    assert labels_by_item(path, "tags") == {
        "1": {"oak", "red, dark"},
        "2": set(),
        "3": {"oak"},
        "4": {'a "b"'},
    }
    lists = pl.DataFrame({"user_id": 1, "item_id": [1, 2, 3, 4], "rank": [1, 2, 3, 4]})
    for wanted, share in (("true", 0.25), (False, 0.75), ("t", 0.25)):
        assert (
            er.evaluate_lists(lists, items=path, protect={"new": wanted}).overall["share"] == share
        )


@pytest.mark.parametrize(
    "prices",
    [
        ["$1,250", "$999.99", "$12"],
        ["1.250 €", "999,99 €", "12 €"],
        ["R$ 1.250,00", "R$ 999,99", "12"],
    ],
)
def test_prices_under_bins(prices):
    bins = {"price": [100, 1000]}
    expected = [{">=1000"}, {"100 to <1000"}, {"<100"}]
    items = pl.DataFrame({"item_id": [1, 2, 3], "price": prices})
    assert list(labels_by_item(items, "price", bins=bins).values()) == expected
    assert [cell_labels(each, "price", Reading(bins=bins)) for each in prices] == expected


def test_two_currencies_are_refused():
    items = pl.DataFrame({"item_id": [1, 2], "price": ["$5", "¥500"]})
    with pytest.raises(er.InputError, match=r"row 2.*one currency"):
        labels_by_item(items, "price", bins={"price": [100]})


def test_a_total_under_the_items(write):
    rows = 'item_id,size,stock\na,big,"1,200"\nb,small,4\n'
    items = Items(write("i.csv", rows + 'Grand Total,,"1,204"\n'), Reading())
    assert (sorted(items.ids), items.table.notes["total_rows_dropped"]) == (["a", "b"], 1)
    assert "Total" in Items(write("i.csv", rows + "Total,big,7\n"), Reading()).ids


def test_cells_that_a_formula_keeps_as_text(write, board):
    path = write("r.csv", 'isbn,rating\n"=""007""",5\n"=""""",1\n="007",4\n')
    assert board(path) == {"007": (4.5, 2)}
    assert board(pl.DataFrame({"isbn": ['="007"', '=""'], "rating": [5, 1]})) == {"007": (5, 1)}


@pytest.mark.parametrize(
    ("rows", "empty", "refused"), [(5, 2, False), (5, 3, True), (400, 3, False), (400, 4, True)]
)
def test_ratings_with_no_item(rows, empty, refused, write, board):
    path = write("r.csv", "Product ID,rating\n" + "a,4\n" * (rows - empty) + ",1\n" * empty)
    options = {}
    if refused:
        with pytest.raises(
            er.InputError, match=f"row {rows - empty + 2}: item_id is empty in {empty} "
        ) as raised:
            board(path)
        options = dict(raised.value.guesses)
    else:
        assert er.rank(path).summary["inputs"]["ratings"]["rows_without_an_item_dropped"] == empty
    assert board(path, **options) == {"a": (4, rows - empty)}


@pytest.mark.parametrize(
    "cells",
    [
        ["5 out of 5", "4.0 out of 5 stars", "Rated 1 out of 5"],
        ["5/10", "4 / 10", "1/10"],
        ["★★★★★", "★★★★☆", "★☆☆☆☆"],
        ["⭐️" * 5, "★★★★", "1 star"],
    ],
)
def test_stars_as_text(cells, board):
    assert board(RATINGS.with_columns(rating=pl.Series(cells))) == MEANS


def test_stars_out_of_two_numbers(board):
    with pytest.raises(er.InputError, match=r"row 3: rating '8/10' is unlike '5/5'"):
        board(RATINGS.with_columns(rating=pl.Series(["5/5", "★★★★☆", "8/10"])))


def test_stray_texts_among_ratings_and_dates_are_offered_as_missing(write, board):
    rows = "".join(f'a,4,"May {day}, 2024"\n' for day in range(1, 20))
    path = write(
        "r.csv", f"item_id,rating,date\n{rows}" + 'a,n/a,\na,#DIV/0!,\na,4,"Edited May 20, 2024"\n'
    )
    with pytest.raises(er.InputError, match=r"row 21.*missing=\['n/a', '#DIV/0!'\].*where"):
        board(path)
    with pytest.raises(er.InputError, match=r"row 23.*'Edited May 20, 2024'\].*where") as raised:
        er.rank(path, missing=["n/a", "#DIV/0!"])
    assert er.rank(path, **dict(raised.value.guesses)).items["count"].to_list() == [20]
    without = raised.value.options[1].value
    assert er.rank(path, missing=["n/a", "#DIV/0!"], where=without).items["count"].to_list() == [19]


@pytest.mark.parametrize(("word", "encoding"), [("Москва", "cp1251"), ("上海市", "gbk")])
def test_a_few_words_in_another_code_page(word, encoding, write):
    text = "item_id,city\n" + "".join(f"{n},Springfield\n" for n in range(300)) + f"300,{word}\n"
    path = write("i.csv", text.encode(encoding))
    with pytest.raises(er.InputError, match=r"row 302.*encoding="):
        labels_by_item(path, "city")
    assert labels_by_item(path, "city", encoding=encoding)["300"] == {word}


def test_the_summary_shows_a_word_read_as_windows_1252(write, cli):
    path = write("r.csv", "item_id,rating\nplain tea,3\nun café noir,4\n".encode("cp1252"))
    assert "a word as read: 'café'" in cli("rank", path).err


def test_an_oddity_matters_only_in_a_column_in_use(write, board):
    notes = "item_id,rating,note,note,text\nthé,5,x,y,olé\nb,1,x,y,cut".encode() + b" \xe2\x82\n"
    assert board(write("r.csv", notes)) == {"thé": (5, 1), "b": (1, 1)}
    assert labels_by_item("r.csv", "rating") == {"thé": {"5"}, "b": {"1"}}
    for column, message in {"note": "two columns are named 'note'", "text": "row 3: text"}.items():
        with pytest.raises(er.InputError, match=message):
            labels_by_item("r.csv", column)
        with pytest.raises(er.InputError, match=message):
            board("r.csv", where=f"{column} <> ''")
    with pytest.raises(er.InputError, match=r"row 3: item_id .* fit no character"):
        board(write("r.csv", "item_id,rating\nthé,5\nth".encode() + b"\xc3,4\n"))


def test_twin_columns_in_frames():
    arrow = RATINGS.with_columns(x=1, y=2).to_arrow()
    twins = arrow.rename_columns([*RATINGS.columns, "x", "x"])
    for table in (twins, twins.to_pandas()):
        assert len(er.rank(table).items) == 2
    with pytest.raises(er.InputError, match="could each be the rating"):
        er.rank(arrow.rename_columns([*RATINGS.columns, "rating", "x"]))


def test_json_that_polars_refuses(write, board):
    lines = [json.dumps(row | {"price": float("nan")}) for row in RATINGS.to_dicts()]
    assert board(write("r.jsonl", "\n".join(lines) + "\n")) == MEANS
    assert board(write("r.json", f"[{','.join(lines)}]")) == MEANS
    with pytest.raises(er.InputError, match=r"row 4: rating .* is not a number"):
        board(write("r.jsonl", "\n".join([*lines, '{"item_id": "a", "rating": {"x": [1]}}'])))
    with pytest.raises(er.InputError, match="row 2: this is not JSON"):
        board(write("r.jsonl", "\n".join([lines[0], "{oops", lines[1]])))


@pytest.mark.parametrize("name", ["r.jsonl", "r.parquet"])
def test_a_dotted_name_reaches_into_a_record(name, write, board):
    nested = RATINGS.select(
        "rating", about=pl.struct(product=pl.struct(id="item_id"), by="user_id")
    )
    (nested.write_ndjson if name == "r.jsonl" else nested.write_parquet)(write(name, ""))
    assert board(name, columns={"item_id": "about.product.id", "user_id": "about.by"}) == MEANS
    with pytest.raises(er.InputError, match=r"'item_id': 'about\.product\.id'"):
        board(name)


def test_only_folders_below_the_given_one_give_columns(write, board):
    for item, rows in RATINGS.group_by("item_id"):
        rows.drop("item_id").write_parquet(write(f"rating=9/shop/item_id={item[0]}/0.parquet", ""))
    assert board("rating=9/shop") == board("rating=9/shop/*/*.parquet") == MEANS
    RATINGS.write_parquet(write("day/rating=9/0.parquet", ""))
    assert board("day/rating=9") == board("day/rating=9/0.parquet") == MEANS
    with pytest.raises(er.InputError, match="the folder says that rating is '9'"):
        board("day")
    RATINGS.write_parquet("repeated", partition_by="item_id")
    assert board("repeated") == MEANS


@pytest.mark.parametrize("marker", ["_delta_log/0.json", ".hoodie/hoodie.properties"])
def test_any_part_of_a_table_that_keeps_superseded_rows(marker, write, board):
    write(f"lake/t/{marker}", "{}")
    RATINGS.write_parquet(write("lake/t/day=1/0.parquet", ""))
    for path in ("lake", "lake/t", "lake/t/day=1", "lake/t/day=1/*.parquet"):
        with pytest.raises(er.InputError, match="superseded"):
            board(path)


def test_parts_that_differ(write, board):
    write("t/day=1_$folder$", "")
    write("t/day=1/0.parquet", "")
    pl.DataFrame({"user_id": [], "rating": []}).write_parquet(write("t/day=1/1.parquet", ""))
    RATINGS[:1].cast({"user_id": pl.Int32}).write_parquet(write("t/day=1/2.parquet", ""))
    later = RATINGS[1:].cast({"rating": pl.Float64}).with_columns(extra=1)
    later.write_parquet(write("t/day=2/0.parquet", ""))
    assert board("t") == MEANS
    write("text/part-0.csv", "")
    write("text/part-1.csv", RATINGS[:1].write_csv())
    write("text/part-2.csv", RATINGS[1:].with_columns(timestamp=10**9).write_csv())
    assert board("text") == MEANS


def test_one_error_names_every_missing_column_with_a_command_to_copy(write, cli):
    path = write(
        "r.csv",
        "Review Title,Product Name,Product Handle,Helpful Votes,Review Score,status\n"
        "ok,A,a,9,4,live\nno,A,a,0,1,spam\n",
    )
    refused = cli("rank", path, "--method", "mean")
    assert "no columns 'item_id', 'rating'" in refused.err
    assert "\na,1,4.0,4.0,1," in cli(*shlex.split(refused.err.splitlines()[-1])[1:]).out


def test_a_score_under_another_name_is_offered():
    rows = pl.DataFrame({"user_id": 1, "item_id": list("ab"), "similarity": [1, 2]})
    for table in (rows, rows.rename({"item_id": "sku"})):
        with pytest.raises(er.InputError, match="'score': 'similarity'"):
            reranked(table)


@pytest.mark.parametrize("name", ["comment_date", "Date Rated", "review_creation_date", "at"])
def test_more_names_of_a_reviews_date(name, write, cli):
    assert (
        f"timestamp = {name}"
        in cli("rank", write("r.csv", f"item_id,rating,{name}\na,3,2024-01-01\n")).err
    )


def test_any_other_column_of_dates_is_only_offered(write, cli):
    said = cli(
        "rank", write("r.csv", "item_id,rating,verified,signup_date\na,3,1,2024-01-01\n")
    ).err
    assert "add --columns timestamp=signup_date" in said
    assert "timestamp = " not in said
