"""Keys, runs and groups of ids, against plain statements of what they are."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenrank as er
from evenrank.arrays import owners
from evenrank.tables.columns import TEST
from evenrank.tables.keys import ids, long_columns
from evenrank.tables.keys.numbering import number
from evenrank.tables.loading import load
from evenrank.tables.pairs import arrange
from evenrank.tables.reading import Reading

texts = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=30) | st.from_regex(
    r"-?[0-9]{1,20}", fullmatch=True
)


def key(text):
    """The rule that saved policies rely on."""
    if text.isascii() and text.removeprefix("-").isdigit():
        number = int(text)
        if str(number) == text and -(2**63) <= number < 2**63:
            return number
    digest = 0xCBF29CE484222325
    for byte in text.encode():
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return digest - 2**64 * (digest >= 2**63)


@given(st.lists(texts, min_size=1), st.lists(texts | st.none()))
def test_keys_follow_the_saved_rule_however_the_text_is_stored(first, second):
    expected = [key(text or "") for text in first + second]
    column = pl.concat([pl.Series(first), pl.Series(second, dtype=pl.String)], rechunk=False)
    assert ids.column_keys(column).tolist() == expected
    assert ids.column_keys(column[1:].reverse()).tolist() == expected[:0:-1]
    assert ids.array_keys(ids.id_array(first)).tolist() == expected[: len(first)]


@given(
    st.lists(
        st.builds(
            lambda high, low: min(high + low, 2**63 - 1),
            st.sampled_from([-(2**63), -5, 0, 2**40, 2**63 - 9]),
            st.integers(0, 99),
        )
    )
)
def test_grouping_is_a_stable_sort_even_where_keys_differ_in_their_last_bits(keys):
    keys = np.array(keys, np.int64)
    offsets, rows = long_columns.group_by_key(keys.copy())
    assert rows.tolist() == np.argsort(keys, kind="stable").tolist()
    assert np.diff(offsets).tolist() == np.unique(keys, return_counts=True)[1].tolist()


@pytest.mark.parametrize("prefix", ["", "u", "a prefix of several words "])
def test_runs_and_keys_across_parts(prefix, monkeypatch):
    monkeypatch.setattr(ids, "_ROWS_AT_ONCE", 50_000)
    random = np.random.default_rng(0)
    users = np.repeat(random.integers(0, 12, 3_000), random.integers(1, 200, 3_000))
    edge = long_columns.PART_ROWS  # One run crosses the end of a part, and one ends with it.
    users[edge - 1 : edge + 1], users[2 * edge - 1 : 2 * edge + 1] = (1, 1), (1, 2)
    requests = np.arange(len(users)) // 1_001
    column = pl.concat([prefix + pl.Series(part).cast(str) for part in np.array_split(users, 9)])
    changed = np.append(True, (np.diff(users) != 0) | (np.diff(requests) != 0))
    keys = long_columns.long_column_keys(column)
    assert np.array_equal(keys, ids.listed_keys(column.to_list()))
    offsets = long_columns.runs([keys, requests])
    assert np.array_equal(offsets, [*np.flatnonzero(changed), len(users)])


@pytest.mark.parametrize("rows", [0, 1, 100, 1_050])
def test_a_column_numbered_in_parts_is_numbered_as_a_whole(rows, monkeypatch):
    monkeypatch.setattr(long_columns, "_ROWS_PER_NUMBERING", 100)
    values = np.random.default_rng(2).integers(-150, 150, rows)
    keys, first_rows, codes = np.unique(values, return_index=True, return_inverse=True)
    numbered = long_columns.number_column(pl.Series(values).cast(pl.String))
    assert np.array_equal(numbered.keys, keys)
    assert np.array_equal(numbered.codes, codes)
    assert np.array_equal(numbered.first_rows, first_rows)


@pytest.mark.parametrize("users", ["sorted", "shuffled", "text"])
def test_long_tables_are_arranged_by_user_and_item(users):
    random = np.random.default_rng(1)
    rows = pl.DataFrame({name: random.integers(0, 900, 150_000) for name in ("user_id", "item_id")})
    rows = rows.sort("user_id") if users == "sorted" else rows
    pairs = arrange(load(rows.cast(pl.String) if users == "text" else rows, TEST, Reading()))
    order = np.lexsort((rows["item_id"], rows["user_id"]))
    assert np.array_equal(pairs.rows, order)
    assert np.array_equal(pairs.item_ids[pairs.items].cast(int), rows["item_id"][order])
    assert np.array_equal(pairs.user_ids[owners(pairs.offsets)].cast(int), rows["user_id"][order])


@given(st.integers(-(2**70), 2**70) | st.sampled_from([2**63 - 1, 2**63, -(2**63), 2**64 + 1, 0]))
def test_a_number_and_its_plain_spelling_are_one_id(number):
    spellings = [str(number), f"0{number}", f"{number}.", f"+{number}", f"{number}-", f"-{number}-"]
    keys = ids.array_keys(np.array([number, *spellings], object)).tolist()
    assert keys[0] == keys[1] == ids.column_keys(pl.Series([number], dtype=pl.Int128))[0]
    assert len(set(keys)) == len(spellings)


@pytest.mark.parametrize("rows", [7, 20_000])
def test_recurring_ids_that_differ_in_any_one_byte_have_their_own_keys(rows):
    names = [
        "a" * at + letter + "a" * (length - at - 1)
        for length in range(1, 42)
        for at in range(length)
        for letter in "ab"
    ]
    keys, random = np.array(list(map(key, names))), np.random.default_rng(0)
    chosen = np.append(range(len(names)), random.integers(len(names), size=18_000))
    column = pl.Series([names[each] for each in chosen])
    found = [ids.column_keys(column[at : at + rows]) for at in range(0, len(column), rows)]
    assert np.array_equal(np.concatenate(found), keys[chosen])


@pytest.mark.parametrize("distinct", [2**16, 2**16 + 1, 300_000])
def test_numbering_outgrows_its_first_table(distinct):
    random = np.random.default_rng(0)
    pool = random.integers(-(2**63), 2**63 - 1, distinct)
    keys = random.permutation(np.append(pool, random.choice(pool, 50_000)))
    first_rows = np.sort(np.unique(keys, return_index=True)[1])
    found = number(keys)
    assert np.array_equal(found.first_rows, first_rows)
    assert np.array_equal(found.keys, keys[first_rows])
    assert np.array_equal(found.keys[found.codes], keys)


@pytest.mark.parametrize("spread", [1, 2**62])
def test_grouping_across_parts_is_a_stable_sort(spread):
    random = np.random.default_rng(0)
    keys = random.choice(random.integers(-spread, spread, 500), 2 * long_columns.PART_ROWS + 5)
    keys += random.integers(40, size=len(keys))
    offsets, rows = long_columns.group_by_key(keys.copy())
    assert np.array_equal(rows, np.argsort(keys, kind="stable"))
    assert np.array_equal(np.diff(offsets), np.unique(keys, return_counts=True)[1])


@pytest.mark.parametrize("distinct", [50, 10**6])
def test_a_long_column_has_the_keys_of_its_cells_whether_or_not_they_recur(distinct):
    cells = [f"id-{each}" for each in np.random.default_rng(0).integers(distinct, size=10_000)]
    assert ids.column_keys(pl.Series(cells)).tolist() == ids.listed_keys(cells).tolist()


def test_many_cells_of_text_are_taken_in_the_order_asked_for():
    cells = pl.Series([None, *map(str, range(long_columns.PART_ROWS))])
    rows = np.random.default_rng(0).integers(len(cells), size=2 * long_columns.PART_ROWS)
    assert long_columns.take_cells(pl.concat([cells[:9], cells[9:]]), rows).equals(cells[rows])


@pytest.mark.parametrize("largest", [2**31 - 1, 2**31])
def test_whole_ids_of_a_text_file_come_back_in_64_bits(tmp_path, largest):
    both = [1, largest]
    ratings = pl.DataFrame({"user_id": both, "item_id": both, "rating": [3, 4]})
    ratings.write_csv(path := tmp_path / "ratings.csv")
    board = er.rank(path, exclude=ratings.select("user_id").head(1), bombings=True, rings=True)
    for table in (board.items, board.raters, board.ratings, board.bombings, board.rings):
        assert set(table.select(pl.col("^(user|item)_id$")).dtypes) == {pl.Int64}
    assert er.rank(path, where="user_id * user_id > 1").items["item_id"].to_list() == [largest]


@pytest.mark.parametrize("cells", ["0 9", "4 10", "4.5 3", "-1 3"])
def test_ratings_of_one_digit_and_of_more(tmp_path, cells):
    rows = "".join(f"{at},{at},{cell}\n" for at, cell in enumerate(cells.split()))
    (path := tmp_path / "ratings.csv").write_text(f"user_id,item_id,rating\n{rows}")
    board = er.rank(path, scale=(-1, 10)).items.sort("item_id")
    assert board["mean"].to_list() == list(map(float, cells.split()))
