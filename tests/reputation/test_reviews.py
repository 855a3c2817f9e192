"""Reviews as sites have them: guests, thumbs, changes of mind, trust, and a board to publish."""

import io

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenrank as er


@pytest.fixture
def save(tmp_path):
    def write(*lines, name="reviews.csv"):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


def means(ratings, **arguments):
    board = er.rank(ratings, **arguments)
    found = {item: tuple(rest) for item, *rest in board.items["item_id", "mean", "count"].rows()}
    return found, board.summary["inputs"]["ratings"]


def test_each_row_with_no_user_is_a_rater(save):
    found, notes = means(save("user_id,item_id,rating", ",1,5", ",1,5", ",1,2", "7,2,3"))
    assert (found, notes["ratings_by_guests"]) == ({1: (4, 3), 2: (3, 1)}, 3)
    found, notes = means(save("review,item_id,rating", "Good,1,5", "Poor,1,1", "Fine,2,4"))
    assert (found, notes["ratings_by_guests"]) == ({1: (3, 2), 2: (4, 1)}, 3)


@pytest.mark.parametrize("shared", ["0", "-1", "guest", "Anonymous"])
def test_an_id_that_guests_share_is_named(save, cli, shared):
    rows = [f"{shared},1,{stars},2024-03-2{day}" for day, stars in enumerate([5, 5, 5, 1])]
    path = save("user_id,item_id,rating,date", *rows, "7,2,3,2024-03-20")
    ran = cli("rank", path)
    assert ran.status == 2
    assert f"--guest {shared}" in ran.err.replace("=", " ")
    assert means(path, guest=shared)[0] == {1: (4, 4), 2: (3, 1)}


def test_any_id_with_many_ratings_of_several_items_is_named(save):
    rows = [f"u99,{place % 2},{1 + place % 5},2024-03-{13 + place}" for place in range(14)]
    with pytest.raises(er.InputError, match="guest='u99'"):
        er.rank(save("user_id,item_id,rating,date", *rows))
    assert means(save("user_id,item_id,rating,date", *rows[:4]))[0] == {0: (3, 1), 1: (4, 1)}


@pytest.mark.parametrize("header", ["author", "who"])
def test_raters_under_another_name_do_not_become_guests(save, header):
    rows = ["ann,1,5", "ann,2,4", "bo,1,1", "cy,2,3"]
    with pytest.raises(er.InputError, match=rf"columns={{'user_id': '{header}'}}"):
        er.rank(save(f"{header},item_id,rating", *rows))
    found, _ = means(save(f"{header},item_id,rating", *rows), columns={"user_id": ""})
    assert found == {1: (3, 2), 2: (3.5, 2)}


def test_guests_are_of_unknown_group_and_have_no_row_among_the_raters(market):
    ratings = market.ratings.to_pandas()
    ratings.loc[ratings.index % 3 > 0, "user_id"] = -1
    board = er.rank(ratings, users=market.users, by="gender", guest=-1)
    assert board.classes.set_index("class")["ratings"]["unknown"] == (ratings.user_id < 0).sum()
    assert board.raters["count"].sum() == (ratings.user_id >= 0).sum()
    with pytest.raises(er.InputError, match="no row has a user_id"):
        er.rank(market.ratings.drop("user_id"), users=market.users, by="gender")


def test_the_order_of_guests_rows_changes_no_bit(market):
    guests = market.ratings.with_columns(
        pl.when(pl.col("user_id") % 2 == 0).then("user_id"), seen=pl.col("timestamp") % 10 / 10
    )
    boards = (
        er.rank(guests.sample(fraction=1, shuffle=True, seed=seed), half_life=90, trust="seen")
        for seed in range(2)
    )
    assert_frame_equal(*(board.items for board in boards), check_exact=True)


@pytest.mark.parametrize(("up", "down"), [("True", "False"), ("yes", "NO")])
def test_thumbs_are_one_and_zero(save, up, down):
    path = save("user_id,item_id,rating", f"1,1,{up}", f"2,1,{down}", f"3,2,{up}", "4,2,")
    assert means(path)[0] == {1: (0.5, 2), 2: (1, 1)}
    only_up = pl.DataFrame({"user_id": [1], "item_id": [1], "rating": [True]})
    assert er.rank(only_up).summary["scale"] == [0, 1]
    with pytest.raises(er.InputError, match="is not a number"):
        er.rank(save("user_id,item_id,rating", f"1,1,{up}", f"2,1,{down}", "3,1,meh"))


@pytest.mark.parametrize("mark", ["0", ""])
def test_a_later_row_with_no_rating_withdraws_it(save, mark):
    rows = ["1,1,1,2024-01-01", f"1,1,{mark},2024-02-01", "2,1,5,2024-01-05"]
    rows += [
        f"3,2,{mark},2024-01-01",
        "3,2,4,2024-02-01",
        ",2,2,2024-01-01",
        f",2,{mark},2024-03-01",
    ]
    found, notes = means(save("user_id,item_id,rating,date", *rows), unrated=0)
    assert (found, notes["withdrawn_ratings_dropped"]) == ({1: (5, 1), 2: (3, 2)}, 1)


@pytest.mark.parametrize("kind", [pl.Int64, pl.String])
def test_each_pairs_last_row_decides_whether_it_has_a_rating(kind):
    random = np.random.default_rng(0)
    users, items = random.integers(100, 250, 600), random.integers(5, size=600)
    stars, times = random.choice([np.nan, 1, 3, 5], 600), 10**9 + random.permutation(600)
    last = {(users[row], items[row]): stars[row] for row in np.argsort(times)}
    votes = [[s for (_, i), s in last.items() if i == item and s > 0] for item in range(5)]
    rows = pl.DataFrame({"user_id": users, "item_id": items, "rating": stars, "timestamp": times})
    found, _ = means(rows.cast({"user_id": kind}), method=er.Mean())
    assert found == {i: (pytest.approx(np.mean(its)), len(its)) for i, its in enumerate(votes)}


def test_ratings_at_one_moment_are_one_rating(save):
    rows = ["1,1,5,1441324800", "1,1,2,1441324800", "1,1,2,1441324800", "1,1,1,1400000000"]
    found, notes = means(save("user_id,item_id,rating,timestamp", *rows, "2,1,4,1441324800"))
    assert found == {1: (3.75, 2)}
    counted = "ratings_at_one_moment_averaged", "earlier_ratings_replaced", "repeated_rows_merged"
    assert [notes[name] for name in counted] == [1, 1, 1]


@pytest.mark.parametrize("method", [er.Mean(), er.Bayes(), er.Agreement(), er.Robust()], ids=repr)
def test_trust_is_the_same_in_either_table_and_explains_itself(market, method):
    users = market.users.select("user_id", Verified=pl.col("user_id") % 3 > 0)
    lone = pl.DataFrame({"user_id": [0], "item_id": [-1], "rating": [1], "timestamp": [10**9]})
    ratings = pl.concat([market.ratings, lone])
    board = er.rank(ratings, users=users, trust="verified", method=method)
    joined = ratings.join(users, on="user_id", how="left").cast({"Verified": pl.String})
    assert_frame_equal(board.items, er.rank(joined, trust="verified", method=method).items)
    untrusted = joined.filter(pl.col("Verified").ne_missing("true"))
    assert board.summary["discounted_by"]["trust"] == pytest.approx(len(untrusted) / len(ratings))
    assert board.items.filter(item_id=-1)["discounted"].item() == 1
    for item, score in board.items.filter(pl.col("item_id") < 2)["item_id", "score"].rows():
        why = board.explain(item)
        assert why["score"][-1] == pytest.approx(score)
        assert why.filter(part="trust")["ratings"].item() == len(untrusted.filter(item_id=item))


def test_trust_weighs_the_mean_and_must_be_a_share(save):
    lines = "user_id,item_id,rating,bought", "1,1,5,1", "2,1,2,0.5", "3,1,1,"
    assert er.rank(save(*lines), trust="bought", method=er.Mean()).items["score"][0] == 4
    with pytest.raises(er.InputError, match="row 5: bought is 7, but trust is from 0 to 1"):
        er.rank(save(*lines, "4,1,1,7"), trust="bought")
    with pytest.raises(er.InputError, match="no column 'paid'"):
        er.rank(save(*lines), trust="paid")
    with pytest.raises(er.InputError, match="Every rating's trust is 0"):
        er.rank(save(lines[0], lines[3]), trust="bought")


def test_titles_and_last_places(save, cli):
    ratings = save("item_id,rating", "a,5", "b,4", "c,3", "007,2")
    items = save("item_id,Book-Title,price", "c,Cod,1", "a,Ale,2", "b,Bun,3", name="items.csv")
    board = save("item_id,rank", "b,1", "007,2", "a,3", "gone,4", name="board.csv")
    assert cli("rank", ratings, "--previous", board, "-o", board).status == 2
    ran = cli("rank", ratings, "--items", items, "--previous", board)
    assert pl.read_csv(io.StringIO(ran.out))[
        "item_id", "Book-Title", "previous_rank", "change"
    ].rows() == [
        ("a", "Ale", 3, 2),
        ("b", "Bun", 1, -1),
        ("c", "Cod", None, None),
        ("007", None, 2, -2),
    ]
    with pytest.raises(er.InputError, match="none of its items is on this board"):
        er.rank(ratings, previous=pl.DataFrame({"item_id": [1], "rank": [1]}))


def test_last_places_are_those_within_each_category(market):
    tables = {"items": market.items, "per": "category"}
    earlier = er.rank(market.ratings[::2], **tables).items
    board = er.rank(market.ratings, previous=earlier, **tables)
    joined = board.items.join(earlier, on=["category", "item_id"], how="left")
    assert joined["previous_rank"].equals(joined["rank_right"])
    category, place = board.items.filter(item_id=5)["category", "rank"].row(0)
    size = len(board.items.filter(category=category))
    assert f"{place} of {size} in {category}" in board.explain(5)["reason"][-1]
    with pytest.raises(er.InputError, match="is there twice"):
        er.rank(market.ratings, previous=earlier)


def test_the_command_line_says_what_was_discounted(market_folder, cli):
    ran = cli("rank", "ratings.csv", "--explain", "5")
    assert "% of all ratings: reputation " in ran.err
    assert pl.read_csv(io.StringIO(ran.out))["reason"][-1].startswith("Its place is ")


def test_an_empty_row_at_the_same_moment_withdraws_nothing(save):
    path = save("user_id,item_id,rating,date", "1,1,1,2024-01-01", "1,1,,2024-01-01", "2,1,5,")
    assert means(path)[0] == {1: (3, 2)}
