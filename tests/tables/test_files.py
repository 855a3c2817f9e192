"""Files as people save them give the clean file's result, or a message that says why not."""

import gzip
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

import evenrank as er

CLEAN = "user_id,item_id,rating\n1,café,4.5\n2,café,3.5\n2,thé,1\n3,'Til There Was You,5\n"
EXPECTED = {"'Til There Was You": 5.0, "café": 4.0, "thé": 1.0}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def quoted(text):
    return "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines())


def means(path, **arguments):
    return dict(
        er.rank(path, method=er.Mean(), **arguments).items.select("item_id", "score").rows()
    )


@pytest.fixture(params=["small", "large"])
def save(request, write, monkeypatch):
    """Write a file. A large one is read in several blocks."""
    if request.param == "large":
        monkeypatch.setattr("evenrank.tables.files.delimited._BLOCK_BYTES", 96)
    return lambda content, name="ratings.csv": write(name, content)


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"').replace("3.5", '"3,5"'),
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "latin-1": SEMICOLONS.encode("latin-1"),
    "title": 'Ratings, 5" screens; export\n\n' + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "spaces": CLEAN.replace(",", " ,  "),
    "quoted": quoted(CLEAN),
    "spaces before quotes": quoted(CLEAN).replace(",", ", "),
    "no final newline": CLEAN.strip(),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "userId": CLEAN.replace("user_id,item_id", "userId,movieId"),
    "User-ID": CLEAN.replace("user_id,item_id,rating", "User-ID,ISBN,Book-Rating"),
    "User ID": CLEAN.replace("user_id,item_id,rating", "User ID,ITEM ID,Rating"),
    "recbole": CLEAN.replace("_id", "_id:token")
    .replace("rating", "rating:float")
    .replace(",", "\t"),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(form, save):
    assert means(save(FORMS[form])) == EXPECTED


def test_gzip_and_movielens(save):
    assert means(save(gzip.compress(SEMICOLONS.encode()), "ratings.csv.gz")) == EXPECTED
    rows = CLEAN.split("\n", 1)[1].replace(",", "::").replace("\n", "::0\n")
    assert means(save(rows.encode("latin-1"), "ratings.dat")) == EXPECTED
    assert means(save(rows, "ratings.dat")) == EXPECTED


def test_typed_formats(tmp_path):
    frame = pl.read_csv(CLEAN.encode())
    frame.write_parquet(tmp_path / "r.parquet")
    frame.write_ndjson(tmp_path / "r.jsonl")
    with xlsxwriter.Workbook(tmp_path / "r.xlsx") as workbook:
        workbook.add_worksheet("About").write(0, 0, "Nothing here")
        sheet = workbook.add_worksheet("Data")
        sheet.write(1, 0, "A title")
        for row, cells in zip([3, 4, 5, 7, 8], [frame.columns, *frame.rows()], strict=True):
            sheet.write_row(row, 1, cells)
    for name in ("r.parquet", "r.jsonl", "r.xlsx"):
        assert means(tmp_path / name) == EXPECTED
    assert er.rank(tmp_path / "r.xlsx").raters["user_id"].to_list() == [1, 2, 3]


def test_backslash_escapes_and_plain_backslashes(save):
    escaped = '"User-ID";"ISBN";"Book-Rating"\n"1";"a \\"b\\" c";"5"\n"1";"d\\"";"3"\n'
    assert means(save(escaped)) == {'a "b" c': 5, 'd"': 3}
    assert means(save('user_id,item_id,rating\n1,"a \\"b\\" c",5\n')) == {'a "b" c': 5}
    assert means(save('user_id,item_id,rating\n1,"C:\\dir\\",5\n1,5" disk,2\n')) == {
        "C:\\dir\\": 5,
        '5" disk': 2,
    }


def test_latin_1_that_first_shows_after_a_block_of_ascii(save):
    rows = "".join(f"{user},tea,3\n" for user in range(40))
    path = save(f"user_id,item_id,rating\n{rows}1,thé,1\n".encode("latin-1"))
    assert means(path) == {"tea": 3, "thé": 1}


def test_blocks_of_a_large_file_may_each_need_other_types(tmp_path, monkeypatch):
    monkeypatch.setattr("evenrank.tables.files.delimited._BLOCK_BYTES", 20_000)
    late = [("7", 4.5), ("7", 300), (str(2**40), 0.1), ("007", 2), ('"two\nlines"', 1)]
    rows = [("7", 3)] * 50_000
    for place, row in enumerate(late, 1):
        rows[place * 9_000] = row
    lines = "".join(f"{user},{item},{rating}\n" for user, (item, rating) in enumerate(rows))
    (tmp_path / "r.csv").write_text("user_id,item_id,rating\n" + lines)
    sevens = (3 * 49_995 + 304.5) / 49_997
    expected = {"7": sevens, str(2**40): 0.1, "007": 2, "two\nlines": 1}
    assert means(tmp_path / "r.csv", scale=(0, 300)) == pytest.approx(expected, abs=1e-9)


def test_other_column_names(save):
    path = save(CLEAN.replace("user_id,item_id,rating", "who,what,grade"))
    with pytest.raises(
        er.InputError, match=r"'who', 'what', 'grade'.*columns={'item_id': 'NAME', "
    ):
        means(path)
    assert means(path, columns={"user_id": "who", "item_id": "What", "rating": "grade"}) == EXPECTED
    with pytest.raises(er.InputError, match="no column 'fod'"):
        means(save(CLEAN), columns={"rating": "fod"})
    with pytest.raises(er.InputError, match="'itme'"):
        means(save(CLEAN), columns={"item_id": "itme"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "4,tea,2,extra\n", "row 6: .* this row 4"),
        (CLEAN + "4,tea\n", "row 6: .* this row 2"),
        ("Title\n\n" + CLEAN + "\n4,tea,good\n", "row 9: rating 'good' is not a number"),
        (CLEAN + "4,,2\n" * 3, "row 6: item_id is empty"),
        (CLEAN + '4,"tea,2\n5,tea,3\n', "row 6"),
        ('user_id,item_id,rating\n1,tea,"1,234"\n', "row 2.*thousands"),
        ("user_id,item_id,rating,rating\n1,1,1,2\n", "could each be the rating"),
        ("", "empty"),
        ("user_id,item_id,rating\n", "no rows"),
        ("1,2,5\n1,3,4\n", "no header"),
    ],
)
def test_a_bad_file_is_an_error_that_names_the_place(content, message, save):
    with pytest.raises(er.InputError, match=rf"ratings\.csv.*{message}"):
        means(save(content))


def test_a_folder_a_missing_file_and_cut_off_files(tmp_path):
    pl.read_csv(CLEAN.encode()).write_parquet(tmp_path / "whole.parquet")
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "whole.parquet").read_bytes()[:-20])
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(CLEAN.encode())[:-9])
    (tmp_path / "text.xlsx").write_text(CLEAN)
    for name, message in [("", "folder"), ("none.csv", "no such file")] + [
        (name, "cannot be read") for name in ("cut.parquet", "cut.csv.gz", "text.xlsx")
    ]:
        with pytest.raises(er.InputError, match=message):
            means(tmp_path / name)


def test_ids_are_written_back_as_they_came(save, cli):
    ids = ["007", "7", "+7", "9007199254740993", "9007199254740992", "18446744073709551617", "1e3"]
    rows = "".join(f"1,{item},{9 - place}\n" for place, item in enumerate(ids))
    out = cli("rank", save("user_id,item_id,rating\n" + rows), "--method", "mean").out
    assert [line.split(",")[0] for line in out.splitlines()[1:]] == ids


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S+00:00",
        "%d/%m/%Y",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d %b %Y",
        '"%B %d, %Y"',
        "%Y%m%d",
        "%Y%m%d%H%M%S",
        "%s",
        "%s000",
    ],
)
def test_date_spellings(spelling, save):
    old, new = (datetime(2024, *day).strftime(spelling) for day in [(1, 25), (2, 4)])
    path = save(f"user_id,item_id,rating,timestamp\n1,a,4,{new}\n1,a,2,{old}\n2,a,1,{old}\n")
    assert means(path, half_life=10) == {"a": pytest.approx(3)}


def test_a_spreadsheets_day_numbers(save):
    path = save("user_id,item_id,rating,timestamp\n1,a,4,45326\n2,a,1,45316\n")
    assert means(path, half_life=10) == {"a": pytest.approx(3)}


@pytest.mark.parametrize(
    "cells",
    [("1,250.5", "2,500"), ("1.250,5", "2.500"), ("1\u00a0250,5", "2 500"), ("1250.5", "2,500")],
)
def test_thousands_marks_where_the_column_shows_which_is_which(cells, save):
    path = save('user_id,item_id,rating\n1,a,"{}"\n1,b,"{}"\n'.format(*cells))
    assert means(path) == {"a": 1250.5, "b": 2500}


def test_dates_that_could_be_day_or_month_first(save):
    path = save("user_id,item_id,rating,timestamp\n1,a,4,01/02/2024\n1,a,2,02/01/2024\n")
    with pytest.raises(er.InputError, match=r"row 2.*day first or month first"):
        means(path)


def test_the_summary_says_how_each_file_was_read(save, cli):
    err = cli("rank", save(SEMICOLONS.replace("\n", "\n;;\n", 1).encode("latin-1"))).err
    assert "cp1252 text with semicolons" in err
    assert "empty rows dropped: 1" in err
    assert "scale 1:5 (inferred)" in err


@pytest.mark.parametrize(
    ("command", "ratings"),
    [
        ("ml-1m/ratings.dat --users ml-1m/users.dat --by gender,age", 1_000_209),
        ("amazon-magazines/ratings.csv --header item_id,user_id,rating,timestamp", 88_318),
        ("steam/reviews.csv", 45_326),
        ("movietweetings/ratings.dat --items movietweetings/movies.dat --per genre", 100_000),
        ("movie-lists/train.parquet", 797_831),
        ("the-movies-dataset/ratings_small.csv --half-life 3650", 100_004),
        ("restaurants/rating_final.csv --users restaurants/userprofile.csv --by budget --missing ? "
         "--items restaurants/chefmozcuisine.csv --per Rcuisine", 1_161),
        ("book-crossing/BX-Book-Ratings.csv --users book-crossing/BX-Users.csv --by age "
         "--bins age=21,41,61 --missing NULL --unrated 0", 226_480),
    ],
)  # fmt: skip
def test_public_data_ranks_as_published(command, ratings, data, cli, monkeypatch):
    monkeypatch.chdir(data)
    ran = cli("rank", *command.split())
    assert ran.status == 0
    assert f"from {ratings:,} ratings" in ran.err


def test_a_spare_separator_on_every_row_or_on_the_header(save):
    header, rows = CLEAN.split("\n", 1)
    assert means(save(f"{header}\n" + rows.replace("\n", ",\n"))) == EXPECTED
    assert means(save(f"{header},\n{rows}")) == EXPECTED


def test_a_tables_own_id_does_not_take_the_place_of_its_user_id(save):
    reviews = save("id,user_id,item_id,rating\n1,1,a,5\n2,1,b,4\n3,2,a,3\n")
    users = save("id,gender\n1,F\n2,F\n3,M\n", "users.csv")
    board = er.rank(reviews, users=users, by="gender", columns={"user_id": "id"})
    assert board.raters.select("user_id", "count").rows() == [(1, 2), (2, 1)]


def test_ids_that_other_programs_rewrote(save):
    assert means(save("user_id,item_id,rating\n1,579.0,5\n1,7.0,4\n")) == {579: 5, 7: 4}
    with pytest.raises(er.InputError, match=r"row 2.*rounded by a spreadsheet"):
        means(save("user_id,item_id,rating\n1,9.78031E+12,5\n"))


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["2024-01-01", "2024-01-02", "2205-01-01"], "row 4.*in the future"),
        ([20240101, 20240102, 0], "row 4.*not a date"),
        ([2021, 2022, 2023], "first day"),
    ],
)
def test_timestamps_that_would_ruin_a_half_life(dates, message, save):
    rows = "".join(f"{user},a,3,{date}\n" for user, date in enumerate(dates))
    with pytest.raises(er.InputError, match=message):
        means(save("user_id,item_id,rating,timestamp\n" + rows), half_life=30)


def test_a_point_among_semicolons_that_could_mark_thousands(save):
    items = save("item_id;price\n1;1.200\n2;950\n", "items.csv")
    with pytest.raises(er.InputError, match="thousands"):
        er.Reranker(items, method=er.MMR(), bins={"price": [1000]})


def test_lists_in_utf8_are_read_beside_items_in_another_encoding(tmp_path):
    items, lists = tmp_path / "items.csv", tmp_path / "lists.csv"
    items.write_text("item_id,size\nmug,big\njug,big\nчай,small\n", "cp1251")
    lists.write_text("item_id,rank\nmug,1\njug,2\nчай,3\n", "utf-8")
    audit = er.audit_lists(lists, items, protect={"size": "small"}, encoding="cp1251")
    assert audit.groups["share"][0] == pytest.approx(1 / 3)


@pytest.mark.parametrize("encoding", ["cp1251", "gbk", "utf-16"])
def test_items_in_utf8_are_read_beside_ratings_in_another_encoding(tmp_path, encoding):
    items, ratings = tmp_path / "items.csv", tmp_path / "ratings.csv"
    items.write_text("item_id,title\nmug,Кружка\nчай,Чай\n", "utf-8")
    ratings.write_text("item_id,rating\nmug,5\nчай,4\n", encoding)
    board = er.rank(ratings, items=items, method=er.Mean(), encoding=encoding)
    assert board.items["item_id", "title"].rows() == [("mug", "Кружка"), ("чай", "Чай")]


def test_an_encoding_of_seven_bits_is_not_taken_for_ascii(tmp_path, board):
    (path := tmp_path / "ratings.csv").write_text("item_id,rating\n緑茶,4\n", "iso-2022-jp")
    assert board(path, encoding="iso-2022-jp") == {"緑茶": (4, 1)}
