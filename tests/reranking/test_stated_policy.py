"""A policy's text: what it may hold, what contradicts it, and its checksum."""

import inspect
from pathlib import Path

import pytest

import evenrank as er
from evenrank.reranking.policy.keys import READING_KEYS, TOP_KEYS
from evenrank.reranking.policy.opening import open_policy
from evenrank.reranking.policy.stated import StatedPolicy
from evenrank.tables.reading import ReadOptions

TEXT = """
k = [8, 3]
protect = { seller_size = ["small"] }
protect_rare = { country = 0.06 }
caps = { seller = 2, category = 5 }

[method]
name = "targets"
share = 0.4
"""


@pytest.fixture
def written(tmp_path):
    def write(text, name="policy.toml"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def test_the_keys_are_the_python_keywords():
    keywords = set(inspect.signature(er.Reranker).parameters)
    assert keywords - {"items", "history", "method", "options"} == set(TOP_KEYS) - {"k"}
    assert set(ReadOptions.__annotations__) - {"where"} == set(READING_KEYS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cap = { seller = 2 }", "no key 'cap'. Did you mean 'caps'"),
        ("keep-top = 2", "Did you mean 'keep_top'"),
        ("share = 0.2", r"no key 'share'. Did you mean 'share', which belongs under \[method\]"),
        ("[method]\nkeep_top = 2", "'method.keep_top'.*belongs at the top"),
        ("[method]\nshaer = 0.2", "'method.shaer'. Did you mean 'share'"),
        ("[methods]\nshare = 0.2", "Did you mean 'method'"),
        ("# to do", "states nothing"),
        ("zzz = 1", "The keys there are k, protect"),
        ('items = "items.csv"', "names no data"),
        ('[reading]\nwhere = "true"', "SQL can call code"),
        ('method = "ofair"', r"write \[method\], then name"),
        ('[method]\nname = "target"', "Did you mean 'targets'.*method.name"),
        ('[method]\nname = "ofair"\nshare = 0.2', "method.share does not apply"),
        ('[method]\nshare = "20%"', "method.share must be a number, not '20%'"),
        ("[method]\nshare = 20", "method.share must be a number from 0 to 1"),
        ("[method]\nshare = true", "method.share must be a number"),
        ("[method]\nat_most = { own = 0.3 }", "method.at_most.own must be a table"),
        ('[method]\nshare = 0.2\ncosts = "x"', 'costs must be "history" or "scores"'),
        ("caps = { seller = 2.5 }", "caps.seller must be a whole number"),
        ("caps = { seller = 0 }", "cap on seller must be a whole number from 1"),
        ('unseen = "yes"', "unseen must be true or false"),
        ('k = ["10"]', "each entry of k must be a whole number"),
        ("k = 0", "k must be a whole number from 1"),
        ("protect = { day = [2024-01-01] }", "each entry of protect.day"),
        ("k = 1\nk = 2\n", "not valid TOML.*line 2"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(text, message, written):
    with pytest.raises(er.InputError, match=f"policy.toml: .*{message}"):
        open_policy(written(text))


@pytest.mark.parametrize(
    ("given", "key"),
    [
        ({"share": 0.5}, "method.share = 0.4"),
        ({"caps": {"seller": 2}}, "caps"),
        ({"protect": {"country": "CA"}}, "protect"),
        ({"k": 5}, r"k = \[8, 3\]"),
        ({"k": [3, 8]}, "k = "),
        ({"method": "boost"}, "method.name"),
        ({"method": er.Targets(share=0.5)}, r"\[method\]"),
        ({"columns": {"item_id": "asin"}}, "reading.columns"),
    ],
)
def test_a_keyword_may_not_contradict_the_file(given, key, written):
    with pytest.raises(er.InputError, match=f"it has {key}.*says otherwise"):
        open_policy(written(TEXT + '[reading]\ncolumns = { item_id = "sku" }'), given)


def test_a_keyword_may_repeat_the_file_or_add_to_it(written):
    path = written(TEXT + '[reading]\ncolumns = { item_id = "sku" }\nguest = 0')
    same = {"protect": {"seller_size": "small"}, "k": 3, "guest": "0", "features": None}
    assert open_policy(path, same | {"method": er.Targets(share=0.4)}) == open_policy(path)
    more = open_policy(path, {"keep_top": 1, "costs": "scores", "columns": {"user_id": "who"}})
    assert more.guards.keep_top == 1
    assert more.method == er.Targets(share=0.4, costs="scores")
    assert more.reading.columns == {"item_id": "sku", "user_id": "who"}


def test_floors_are_a_path_beside_the_file(written, tmp_path):
    path = written('[method]\nfloors = "floors.csv"')
    written("seller,share\na,1%\n", "floors.csv")
    first = open_policy(path)
    assert Path.cwd() != tmp_path
    assert first.method == er.Targets(floors={"seller": {"a": 0.01}})
    written("seller,share\na,2%\n", "floors.csv")
    assert open_policy(path).checksum != first.checksum


def test_floors_from_a_spreadsheet(written):
    path = written('[method]\nfloors = "floors.csv"')
    written("seller,share\na,0.01\nb,0.02\nTotal,0.03\n", "floors.csv")
    assert open_policy(path).method.floors == {"seller": {"a": 0.01, "b": 0.02}}
    written("seller,share\na,0.01\nTotal,0.03\n", "floors.csv")  # A seller of that name.
    assert open_policy(path).method.floors == {"seller": {"a": 0.01, "Total": 0.03}}
    written("seller,share\na,0.01\nb,n/a\n", "floors.csv")
    with pytest.raises(er.InputError, match=r"floors.csv, row 3: .*add reading\.missing"):
        open_policy(path)


def test_a_mark_of_order_and_windows_line_ends_are_read(written):
    assert open_policy(written("\ufeff" + TEXT.replace("\n", "\r\n"))) == open_policy(written(TEXT))
    path = written("")
    path.write_text(TEXT, encoding="utf-16")
    with pytest.raises(er.InputError, match="not UTF-8"):
        open_policy(path)


def test_the_checksum_follows_what_is_stated_and_nothing_else(market, written, tmp_path):
    checksum = open_policy(written(TEXT)).checksum
    reranker = er.Reranker.from_file(written(TEXT), market.items, history=market.ratings)
    reranker.fit(market.candidates).save(tmp_path / "saved")
    assert reranker.prices["k"].to_list() == [8, 3]
    assert open_policy(tmp_path / "saved").checksum == checksum
    later = er.Reranker.load(tmp_path / "saved").fit(market.candidates.head(6_000))
    later = later.with_items(market.items.head(250))
    assert StatedPolicy.of(later.policy, later.sources.reading).checksum == checksum

    reordered = TEXT.replace("seller = 2, category = 5", "category = 5, seller = 2")
    respelt = "keep_top = 0 # no pins\n" + reordered.replace('["small"]', '"small"')
    assert open_policy(written(respelt + '[reading]\nguest = "0"')).checksum == checksum
    others = [
        TEXT.replace("0.4", "0.41"),
        TEXT.replace("[8, 3]", "8"),
        TEXT.replace("0.06", "0.05"),
        "unseen = true" + TEXT,
        TEXT + "[reading]\nbins = { price = [10] }",
    ]
    assert len({checksum, *(open_policy(written(text)).checksum for text in others)}) == 6


def test_reading_options_for_other_commands_are_passed_over(market, written):
    path = written(TEXT + '[reading]\nmin_rating = 4\ncolumns = { click = "bought" }')
    lists = (
        er.Reranker.from_file(path, market.items).fit(market.candidates).rerank(market.candidates)
    )
    assert len(lists) == 8 * market.n_users
    with pytest.raises(er.InputError, match="no test table"):
        er.Reranker.from_file(written(TEXT), market.items, min_rating=4)


def test_text_is_not_taken_for_a_saved_policy(written):
    with pytest.raises(er.InputError, match="policy's text"):
        er.Reranker.load(written(TEXT))
