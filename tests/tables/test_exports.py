"""Files as other programs export them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from functools import partial
from unittest import mock

import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import evenrank as er
from evenrank.tables.columns import ITEMS
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading

ROWS = "ann,pen,5\nbo,pen,2\nbo,ink,4\n"
CLEAN = "user_id,item_id,rating\n" + ROWS
MEANS = {"pen": (3.5, 2), "ink": (4, 1)}
FRAME = pl.read_csv(CLEAN.encode())


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " ", "   "])
def test_a_data_row_never_becomes_the_header(separator, write, board):
    path = write("ratings.data", ROWS.replace(",", separator))
    for columns in ({}, {"user_id": "ann", "item_id": "pen", "rating": "5"}):
        with pytest.raises(er.InputError, match=r"no header.*header=\['NAME', 'NAME', 'NAME'\]"):
            board(path, columns=columns)
    assert board(path, header=["user_id", "item_id", "rating"]) == MEANS
    with pytest.raises(er.InputError, match="3 columns and 4 names"):
        board(path, header=["user_id", "item_id", "rating", "timestamp"])


def test_a_header_for_each_table_and_one_that_the_file_has_already(write, cli, board):
    users = write("people", "ann|31|F\nbo|45|F\n")
    arguments = "rank", write("r.csv", CLEAN), "--users", users, "--by", "sex", "--json"
    assert "--header users" in cli(*arguments).err
    summary = json.loads(cli(*arguments, "--header", "users:user_id,,sex").out)
    assert (summary["inputs"]["users"]["rows"], summary["groups"]) == (2, 1)
    assert board("r.csv", header=["user_id", "item_id", "rating"]) == MEANS


def test_a_trec_run_and_its_judgements(write):
    run = write("run.txt", "q1 Q0 d1 1 9.5 mine\nq1 Q0 d2  2 7.0 mine\nq2\tQ0 d1 1 3.0 mine \n")
    qrels = write("qrels.txt", "q1 0 d1 0\nq1 0 d2 1\nq2 0 d1 -1\n")
    header = {
        "lists": ["user_id", "_", "item_id", "rank", "score", "_"],
        "test": ["user_id", "_", "item_id", "relevance"],
    }
    metrics = er.evaluate_lists(run, test=qrels, k=2, header=header).overall
    # The second query has nothing relevant, and counts as 0.
    assert metrics["ndcg"] == pytest.approx(0.6309 / 2, abs=1e-4)
    assert metrics["recall"] == 0.5


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "::"),
        ROWS.replace(",", "::").replace("ann", "1").replace("bo", "2"),
        'user_id,item_id,rating,"a\nnote"\n' + ROWS.replace("\n", ",\n"),
        "user_id,item_id,rating,text\n" + ROWS.replace("\n", f',"{"a, " * 50_000}"\n'),
        CLEAN.replace("\n", "\n  \n,\n"),
        CLEAN.replace("user_id,item_id,rating", "reviewerID,asin,overall"),
        CLEAN.replace("user_id,item_id,rating", "user_id,business_id,stars"),
    ],
    ids=range(8),
)
def test_other_layouts(text, write, board):
    assert board(write("ratings.txt", text)) == MEANS


@pytest.mark.parametrize(
    "text", ["5 0 3\n0 2 4\n", ",101,102\n1,5,\n2,,3\n", "user,a,b\n1,5,\n2,,3\n"]
)
def test_a_matrix_is_named(text, write, board):
    with pytest.raises(er.InputError, match="matrix"):
        board(write("ratings.txt", text))


@pytest.mark.parametrize("separator", ["\t", "|"])
def test_a_stray_quote_swallows_no_rows(separator, write, board):
    rows = ['1,a,5,"Superb', "2,a,1,poor", '3,a,1,"So" poor', '4,a,2,just 9"', '5,"a",3,fine']
    text = "\n".join(["user_id,item_id,rating,text", *rows]).replace(",", separator)
    assert board(write("reviews.tsv", text)) == {"a": (2.4, 5)}
    names = load(
        write("items.tsv", f'item_id{separator}name\n1{separator}"Al" Ray\n'), ITEMS, Reading()
    )
    assert names.frame["name"].to_list() == ['"Al" Ray']


@pytest.mark.parametrize(("separator", "between"), [(",", "2,a,1,x"), ("\t", "2,a,1")])
def test_two_stray_quotes_that_make_one_cell_are_an_error(separator, between, write, board):
    text = f'user,item,rating,text\n1,a,5,"Superb\n{between}\n3,a,1,just 9"\n4,a,1,fine\n'
    with pytest.raises(er.InputError, match="seems to hold whole rows"):
        board(write("reviews.txt", text.replace(",", separator)))


def test_a_stray_quote_among_commas_is_an_error_in_its_row(write, board):
    text = 'user_id,item_id,rating,text\n1,a,5,ok\n2,a,5,"Superb\n3,a,1,poor\n4,a,1,"fine"\n'
    with pytest.raises(er.InputError, match="row 3: a quote"):
        board(write("reviews.csv", text))


@given(
    st.lists(
        st.text('ab"\n,;\t |é', max_size=6).map(lambda text: f"x{text}y"), min_size=1, max_size=9
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([90, 1 << 20]),
)
def test_what_a_spreadsheet_saves_is_read_back(
    tmp_path_factory, names, separator, end, quoting, encoding, block
):
    path = tmp_path_factory.getbasetemp() / "saved.txt"
    rows = [(place, "k", "l", "m", "n", name) for place, name in enumerate(names)]
    text = io.StringIO()
    # With another line end the writer would leave a line feed unquoted.
    quoting = csv.QUOTE_ALL if end == "\r" else quoting
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerows([("Item ID", *"bcdef"), *rows])
    path.write_bytes(text.getvalue().encode(encoding))
    with mock.patch("evenrank.tables.files.delimited._BLOCK_BYTES", block):
        assert load(path, ITEMS, Reading()).frame.rows() == rows


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("style", [{}, {"quoting": csv.QUOTE_ALL}], ids=["minimal", "all"])
def test_a_block_may_end_anywhere_in_a_quoted_cell(separator, style, write, monkeypatch):
    names = ["a\nb", 'c"\n"d', "plain", '"\n\n"', "e\n" * 40 + "f", f"g{separator}\nh", 'i\\"\nj']
    rows = [(place, "k", "l", "m", name) for place, name in enumerate(names * 2)]
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n", **style)
    writer.writerows([("item_id", *"bcde"), *rows])
    path = write("items.txt", text.getvalue())
    for block in range(40, 160, 3):
        monkeypatch.setattr("evenrank.tables.files.delimited._BLOCK_BYTES", block)
        assert load(path, ITEMS, Reading()).frame.rows() == rows, block


def zipped(content, *names):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return file.getvalue()


def written(method, **options):
    method(file := io.BytesIO(), **options)
    return file.getvalue()


def workbook():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        FRAME.write_excel(book)
    return file.getvalue()


FORMATS = {
    "r.csv.bz2": bz2.compress(CLEAN.encode()),
    "r.csv.xz": lzma.compress(CLEAN.encode()),
    "r.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "r.zip": zipped(CLEAN, "data/r.csv", "__MACOSX/._r.csv"),
    "json.zip": zipped(FRAME.write_json(), "r.json"),
    "r.json": FRAME.write_ndjson(),
    "r.json.gz": gzip.compress(FRAME.write_ndjson().encode()),
    "array.json.gz": gzip.compress(FRAME.write_json().encode()),
    "r.feather": written(FRAME.write_ipc, compression="zstd"),
    "r.arrows": written(FRAME.write_ipc_stream),
    "r.xlsm": workbook(),
    "r.parquet.gzip": written(FRAME.write_parquet, compression="gzip"),
    "r.parquet.gz": gzip.compress(written(FRAME.write_parquet)),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats_whole_and_cut_off(name, write, board):
    assert board(write(name, FORMATS[name])) == MEANS
    with pytest.raises(er.InputError, match=r"cannot be read|is not JSON"):
        board(write(name, FORMATS[name][:-12]))


def test_json_fields_that_the_job_does_not_use(write, board):
    odd = [{"Size:": "L"}, "none", [1, {"a": None}]]
    lines = (
        json.dumps(row | {"style": each}) for row, each in zip(FRAME.to_dicts(), odd, strict=True)
    )
    assert board(write("r.json", "\n".join(lines))) == MEANS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("r.pkl", b"\x80\x04\x95\x00\x00\x00\x81\xfe\x8c\x01", r"\.pkl is not read"),
        ("r.db", b"SQLite format 3\0\x10\0\x01\x01" + bytes(200), r"\.db is not read"),
        ("r.zip", zipped(CLEAN, "a.csv", "b.csv"), "zip holds 'a.csv', 'b.csv'"),
        ("r.tar.gz", gzip.compress(b"r.csv" + bytes(600)), "tar archive"),
    ],
    ids=range(4),
)
def test_other_formats_are_named(name, content, message, write, board):
    with pytest.raises(er.InputError, match=message):
        board(write(name, content))


@pytest.mark.parametrize(("item", "encoding"), [("Самара", "cp1251"), ("绿茶", "gbk")])
def test_other_code_pages_are_not_garbled(item, encoding, write, board):
    rows = "".join(f"{user},{item},{4 + user % 2}\n" for user in range(8))
    path = write("r.csv", ("user,item,rating\n" + rows).encode(encoding))
    with pytest.raises(er.InputError, match="encoding="):
        board(path)
    assert board(path, encoding=encoding) == {item: (4.5, 8)}


def test_valid_utf_8_is_never_taken_for_a_code_page(write, board):
    assert board(write("r.csv", "user,item,rating\n1,1,\u22120.5\n2,1,1.5\n")) == {1: (0.5, 2)}


def test_folders_and_globs_are_read_whole(write, board):
    write("plain/_SUCCESS", "")
    write("plain/.part-0.crc", "x")
    write("plain/_temporary/part-9.parquet", written(FRAME.write_parquet))
    for place, row in enumerate(FRAME.iter_slices(1)):
        write(f"plain/part-{place}.snappy.parquet", written(row.write_parquet))
        write(f"text/part-{place}.csv", row.write_csv())
        part = f"by/item_id={row['item_id'].item()}/part-{place}.parquet"
        write(part, written(row.drop("item_id").write_parquet))
    for path in (
        "plain",
        "plain/*",
        "plain/**/*.parquet",
        "text",
        "text/*.csv",
        "by",
        "by/*/*.parquet",
    ):
        assert board(path) == MEANS
    for item in ("007", "7"):
        write(f"zeros/item_id={item}/a.parquet", written(FRAME[0].drop("item_id").write_parquet))
    assert board("zeros") == {"007": (5, 1), "7": (5, 1)}
    zoned = pa.table({"rating": [5], "at": pa.array([0], pa.timestamp("s", "+01:00"))})
    write("zoned/item_id=007/a.parquet", written(partial(parquet.write_table, zoned)))
    assert board("zoned") == {"007": (5, 1)}


def test_folders_that_are_not_one_table(write, board, cli):
    write("mixed/train.csv", CLEAN)
    write("mixed/test.csv", CLEAN)
    write("delta/_delta_log/0.json", "{}")
    write("delta/a.parquet", written(FRAME.write_parquet))
    write("unlike/a.parquet", written(FRAME.write_parquet))
    write("unlike/b.parquet", written(FRAME.drop("rating").write_parquet))
    for path, message in {"mixed": "not one table", "delta": "Delta", "unlike": "rating"}.items():
        with pytest.raises(er.InputError, match=message):
            board(path)
    assert "one of the inputs" in cli("rank", "unlike", "-o", "unlike/board.parquet").err
    assert "one of the inputs" in cli("rank", "mixed/*.csv", "-o", "mixed/test.csv").err


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        (",a,5,1\n,a,4,2\n7,b,3,3\n", {}, {"a": (4.5, 2), "b": (3, 1)}),
        ("0,a,5,1\n0,a,5,2\n0,a,4,3\n0,a,2,4\n", {"guest": 0}, {"a": (4, 4)}),
        ("1,a,5,9\n1,a,2,9\n2,a,1,9\n", {}, {"a": (2.25, 2)}),
        ("1,a,1,1\n1,a,0,2\n2,a,5,1\n", {"unrated": 0}, {"a": (5, 1)}),
        ("1,a,1,1\n1,a,,2\n2,a,5,1\n", {}, {"a": (5, 1)}),
        ("1,a,True,1\n2,a,False,1\n3,b,YES,1\n4,b,yes,1\n", {}, {"a": (0.5, 2), "b": (1, 2)}),
    ],
    ids=["no id", "shared id", "one moment", "unrated later", "empty later", "thumbs"],
)
def test_guests_repeats_and_thumbs(rows, options, expected, write, board):
    assert board(write("r.csv", "user_id,item_id,rating,timestamp\n" + rows), **options) == expected
