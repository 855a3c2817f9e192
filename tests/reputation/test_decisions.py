"""A person has the last word: what is accepted counts in full, and what is excluded not at all."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from reputation.sites import (
    day,
    review_versions,
    reviews,
    score_of,
    site_of_regulars,
    steady_site,
    with_wave,
)

import evenrank as er


def accounts(*users):
    return pl.DataFrame({"user_id": users})


def test_300_guests_among_regulars_count_once_they_are_accepted():
    ratings = with_wave(site_of_regulars(), stars=(5, 5, 5, 5, 4, 2), size=300, item=99)
    queue = er.find_bombings(ratings).filter(kind="pile")
    plain = score_of(ratings, 99, method=er.Bayes())
    assert score_of(ratings, 99) < plain - 0.2
    assert score_of(ratings, 99, accept=queue) == pytest.approx(plain)
    assert er.find_bombings(ratings, accept=queue).is_empty()


@pytest.mark.parametrize("kind", ["burst", "pile"])
def test_a_row_of_the_queue_foretells_either_decision(kind):
    ratings = with_wave(site_of_regulars(), size=60)
    method = er.Robust(prior_ratings=2)
    row = er.rank(ratings, method=method, bombings=True).bombings.filter(kind=kind)
    for decision, column in (("accept", "score_with"), ("exclude", "score_without")):
        # A decision also shifts the site's own figures a little.
        found = score_of(ratings, method=method, **{decision: row})
        assert found == pytest.approx(row[column].item(), abs=0.005)


def test_accepting_a_held_burst_releases_it_and_lists_no_honest_month():
    ratings = with_wave(steady_site(), size=3_000)
    queue = er.find_bombings(ratings)
    board = er.rank(ratings, hold_bursts=True, accept=queue, bombings=True)
    assert board.bombings.is_empty()
    assert board.items.filter(item_id=0)["discounted"].item() == 0
    quoted = board.explain(0).filter(part="accepted").row(0, named=True)
    assert (quoted["ratings"], quoted["end"]) == (queue["count"][0], day(221))
    assert "accepted 3,0" in quoted["reason"]


def test_an_accepted_account_is_free_of_its_reputation_and_of_a_hold():
    contrary = reviews(np.arange(30), np.full(30, 205), 1, users=777)
    ratings = with_wave(pl.concat([site_of_regulars(), contrary]))
    before, after = (
        er.rank(ratings, hold_bursts=True, accept=accept).ratings.filter(user_id=777)
        for accept in (None, accounts(777))
    )
    assert set(before["reason"]) == {"reputation", "held, reputation"}
    assert set(after["weight", "reason"].rows()) == {(1, "accepted")}


def test_excluding_is_as_if_the_rows_were_not_there_and_overrules_accepting():
    ratings = site_of_regulars()
    mixed = pl.DataFrame(
        {
            "user_id": [3, 4, None],
            "item_id": [None, 2, 0],
            "start": [None, None, day(10)],
            "end": [None, None, day(50)],
        }
    )
    user, item, date = pl.col("user_id"), pl.col("item_id"), pl.from_epoch("timestamp").dt.date()
    gone = (user == 3) | ((user == 4) & (item == 2))
    gone |= (item == 0) & date.is_between(day(10), day(49))
    board = er.rank(ratings, exclude=mixed, accept=pl.DataFrame({"user_id": [3], "item_id": 5}))
    assert_frame_equal(board.items, er.rank(ratings.filter(~gone)).items)
    assert len(board.ratings) == len(ratings)
    excluded = board.ratings.filter(reason="excluded", weight=0)["user_id", "item_id"]
    assert excluded.equals(ratings.filter(gone)["user_id", "item_id"])
    reasons = board.explain(0).filter(part="excluded")["reason"].to_list()
    assert "ratings from 2024-01-11 to 2024-02-19" in reasons[0]
    assert reasons[1].startswith("A moderator left out 1 rating from reviewed accounts.")


def test_a_period_holds_its_start_and_not_its_end():
    period = pl.DataFrame({"item_id": [0], "start": day(1), "end": day(2)})
    board = er.rank(reviews(0, [0, 1, 2], [1, 2, 3]), exclude=period)
    assert board.ratings.filter(reason="excluded")["rating"].to_list() == [2]


def test_a_seller_whose_every_rating_is_excluded_gets_an_answer():
    ratings = pl.concat([site_of_regulars(), reviews(99, [5], 5, users=777)])
    with pytest.raises(er.InputError, match=r"no ratings left\. A moderator left out 1 rating"):
        er.rank(ratings, exclude=accounts(777)).explain("99")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "jsonl"])
def test_a_moderators_day_on_the_command_line(cli, tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    ratings = with_wave(site_of_regulars(), days=3)
    dates = pl.from_epoch("timestamp").dt.strftime("%d/%m/%Y")
    ratings.with_columns(dates, item_id=pl.format("0{}", "item_id")).write_csv("r.csv")
    accounts(3).write_csv("fake.csv")
    rank, queue = ["rank", "r.csv", "--time-format", "%d/%m/%Y"], f"queue.{suffix}"
    ran = cli(*rank, "--bombings-out", queue, "--rings-out", "rings.csv")
    assert "Bursts and piles to review: 2" in ran.err
    decided = "--accept", queue, "--exclude", "fake.csv", "--exclude", "rings.csv"
    ran = cli(*rank, *decided, "--hold-bursts", "--explain", "00", "--ratings-out", "w.csv")
    assert "A moderator accepted" in ran.out
    assert "A moderator left out 1 rating" in ran.out
    assert set(pl.read_csv("w.csv").filter(pl.col("user_id").is_null())["reason"]) == {"accepted"}
    assert cli(*rank, "--accept", queue, "--bombings-out", queue).status == 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"item_id": [0]}, "row 1: it would cover every rating of the item"),
        ({"user_id": [1, None], "low_rating": 1}, "row 2: it names no account and no item"),
        ({"item_id": [0], "start": "2024-01-01"}, "needs both a start and an end"),
        ({"item_id": [0], "start": "2024-01-02", "end": "2024-01-02"}, "must end after it starts"),
        ({"name": ["x"]}, "no column 'user_id' or 'item_id'"),
        ({"user_id": ["x"]}, "(exclude|accept): no row covers a rating"),
        ({"user_id": [1], "product": 2}, "'product' is not used.*{'item_id': 'product'}"),
        ({"user_id": [1], "from": 1, "to": 2}, "{'start': 'from', 'end': 'to'}"),
        ({"user_id": [1], "seller": "a"}, "rollup='seller'"),
        ({"user_id": [1], "maker": "a", "rating": 3.5, "weight": 1}, "rollup='maker'"),
        ({"user_id": [1], "Review Date": day(1)}, "give a start and an end"),
        ({"user_id": [1], "min_stars": 4}, "name it 'rating'"),
        ({"user_id": [1], "review_id": 4}, "decisions name a review_id"),
        ({"user_id": [None], "item_id": 1, "rating": 1}, "which guest's rating"),
    ],
)
@pytest.mark.parametrize("decision", ["exclude", "accept"])
def test_decisions_that_cannot_be_meant(table, message, decision):
    with pytest.raises(er.InputError, match=message):
        er.rank(site_of_regulars(), **{decision: pl.DataFrame(table)})


def test_rows_that_cover_nothing_are_counted_under_their_own_table():
    periods = pl.DataFrame(
        {"item_id": ["3", "x", "3"], "start": [day(0), day(0), day(900)], "end": day(999)}
    )
    inputs = er.rank(site_of_regulars(), exclude=[accounts(1), periods]).summary["inputs"]
    assert "rows_that_cover_no_rating" not in inputs["exclude"]
    notes = inputs["exclude 2"]
    assert (notes["rows_that_cover_no_rating"], notes["first_such_row"]) == (2, 2)
    assert notes["decides"] == "rows to exclude, by item_id, start, end"
    with pytest.raises(er.InputError, match="exclude 2: no row covers"):
        er.rank(site_of_regulars(), exclude=[accounts(1), periods[1:]])


def test_an_id_that_lost_its_zeros_is_refused():
    ratings = reviews(0, [0, 1, 2, 3], 5).with_columns(user_id=pl.Series(["007", "8", "08", "9"]))
    with pytest.raises(er.InputError, match=r"exclude, row 2: the id 7 .* leading zeros"):
        er.rank(ratings, exclude=accounts(9, 7))
    assert er.rank(ratings, exclude=accounts(8)).summary["ratings"] == 3


@pytest.mark.parametrize(
    ("row", "gone"),
    [
        ({"Review ID": 1}, [1]),
        ({"Review ID": 1, "user_id": 7}, [1]),
        ({"item_id": 0, "start": day(0), "end": day(9), "rating": 1}, [0]),
        ({"user_id": 7, "stars": 2}, [1]),
        (
            {"user_id": 7, "note": "x", "approved_by": "y", "decided_at": day(5), "name": "z"},
            [0, 1],
        ),
        ({"user_id": 7, "note_product": 1, "fraud_score": 0.9, "assigned_to": "y"}, [0, 1]),
    ],
)
def test_plain_columns_narrow_a_decision_and_notes_do_not(row, gone):
    ratings = reviews([0, 1, 0], [0, 1, 2], [1, 2, 3], users=[7, 7, 8]).with_row_index("review_id")
    board = er.rank(ratings, exclude=pl.DataFrame([row]))
    assert board.ratings.filter(reason="excluded")["rating"].to_list() == [1 + n for n in gone]


def test_a_row_of_the_ratings_table_takes_the_rating_that_it_replaced_too():
    ratings = reviews(0, [0, 1, 2], [1, 2, 3], users=[7, 7, 8])
    row = er.rank(ratings).ratings.filter(user_id=7)
    assert er.rank(ratings, exclude=row).items["mean"].item() == 3


@pytest.mark.parametrize("users", [[7, 7, 8], [None, None, 8], [None, None, None]])
@pytest.mark.parametrize(
    "row",
    [
        {"item_id": 0, "start": day(10), "end": day(11)},
        {"item_id": 0, "rating": 1},
        {"review_id": 5},
    ],
)
def test_an_excluded_rating_does_not_bring_back_the_one_that_it_replaced(users, row):
    # A user's reviews replace each other; a guest's are the same review only by its id.
    ids = [4 if users[0] else 5, 5, 6]
    ratings = reviews(0, [1, 10, 2], [5, 1, 3]).with_columns(
        user_id=pl.Series(users, dtype=pl.Int64), review_id=pl.Series(ids)
    )
    board = er.rank(ratings, exclude=pl.DataFrame([row]))
    assert board.items.select("count", "mean").row(0) == (1, 3)


def test_excluding_a_guests_rating_leaves_earlier_guests_and_later_ratings():
    ratings = reviews(0, [1, 10, 10, 20], [5, 1, 1, 3], users=[None, None, 7, 7])
    period = pl.DataFrame({"item_id": [0], "start": [day(10)], "end": [day(11)]})
    assert er.rank(ratings, exclude=period).items.select("count", "mean").row(0) == (2, 4)


def test_one_file_is_split_by_its_verdicts_and_read_as_the_errors_offer(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ratings = reviews(0, [63, 124, 200], [1, 2, 3])
    ratings.with_columns(pl.from_epoch("timestamp")).write_csv("r.csv")
    rows = "item_id,from,to,verdict\n0,3/4/2024,3/5/2024,fake\n0,5/4/2024,5/5/2024,genuine\n"
    (tmp_path / "f.csv").write_text(rows)
    command = ["rank", "r.csv", "--accept", "f.csv", "--exclude", "f.csv"]
    for offered, more in (
        ("--columns start=from --columns end=to", ["--columns", "start=from,end=to"]),
        ("--time-format %d/%m/%Y", ["--time-format", "%m/%d/%Y"]),
        ("both accepted and excluded", ["--where", "accept:verdict = 'genuine'"]),
        ("both accepted and excluded", ["--where", "exclude:verdict = 'fake'"]),
    ):
        assert offered in cli(*command).err
        command += more
    ran = cli(*command)
    assert "rows excluded: 1; rows accepted: 1" in ran.err
    assert "rows to accept, by item_id, start, end" in ran.err


def test_a_periods_end_may_show_how_its_start_is_spelt():
    ratings = reviews(0, [63, 124], [1, 2])
    period = pl.DataFrame({"item_id": 0, "start": ["3/4/2024"], "end": "3/14/2024"})
    assert er.rank(ratings, exclude=period).items["mean"].item() == 2
    with pytest.raises(er.InputError, match=r"Save the dates as YYYY-MM-DD\.$"):
        er.rank(ratings, exclude=period, time_format="%d/%m/%Y")


@pytest.mark.parametrize("method", [er.Robust(), er.Bayes()])
def test_a_rolled_up_row_covers_the_merged_ratings_that_it_counted(method):
    """Some raters are in the burst by their latest date alone, and others have left it so."""
    items = pl.DataFrame({"item_id": range(30), "seller": [f"s{n // 2}|all" for n in range(30)]})
    users = 1_000 + np.arange(80)
    earlier = reviews(0, np.arange(80), 2, users=users)
    burst = reviews(1, np.full(80, 400), 1, users=users)
    later = reviews(0, 500 + 9 * np.arange(10), 5, users=users[:10])
    ratings = pl.concat([site_of_regulars(), earlier, burst, later])
    settings = {"items": items, "rollup": "seller", "method": method}
    first = er.rank(ratings, bombings=True, **settings)
    row = first.bombings.filter(seller="s0", kind="burst", start=day(400))
    assert row["count"].item() == 70
    board = er.rank(ratings, exclude=row, **settings)
    assert board.ratings.filter(reason="excluded")["user_id"].to_list() == users[10:].tolist()
    assert board.summary["ratings"] == first.summary["ratings"] - 70
    accepted = er.rank(ratings, accept=row, **settings).ratings.filter(reason="accepted")
    assert accepted["user_id"].to_list() == users[10:].tolist()
    # The same ratings, removed by account, do not make the row an idle one.
    er.rank(ratings, exclude=[row, accounts(*users.tolist())], **settings)


def test_a_rollup_with_every_rating_excluded_says_so():
    items = pl.DataFrame({"item_id": [0], "seller": "a"})
    ratings = reviews([0, 1], [0, 1], 5, users=[7, 8])
    with pytest.raises(er.InputError, match="no rating is left"):
        er.rank(ratings, items=items, rollup="seller", exclude=accounts(7))


def test_a_ratings_weight_does_not_reveal_its_raters_group(market):
    grouped = er.rank(market.ratings, users=market.users, by="age").ratings
    assert grouped.equals(er.rank(market.ratings).ratings)
    grouped = er.rank(market.ratings, users=market.users, by="age", method=er.Agreement()).ratings
    assert grouped.equals(er.rank(market.ratings, method=er.Agreement()).ratings)


def test_a_reviews_latest_status_decides(tmp_path):
    approved = "status = 'approved'"
    review_versions().write_csv(tmp_path / "r.csv")
    for ratings in (review_versions().reverse(), tmp_path / "r.csv"):
        assert sorted(er.rank(ratings, where=approved).ratings["rating"]) == [2, 3, 4]
    undated = review_versions().drop("timestamp")
    with pytest.raises(er.InputError, match=r"review 1 is both kept.*'review_id': ''"):
        er.rank(undated, where=approved)
    assert er.rank(undated, where=approved, columns={"review_id": ""}).summary["ratings"] == 5


@pytest.mark.parametrize("columns", [{"rating": "score"}, {"user_id": "name"}])
def test_a_queues_own_columns_are_not_taken_for_those_of_the_ratings(columns):
    site = with_wave(site_of_regulars())
    items = pl.DataFrame({"item_id": range(30), "name": "Lamp"})
    queue = er.rank(site, items=items, bombings=True).bombings
    renamed = er.rank(site.rename(columns), columns=columns, exclude=queue)
    assert_frame_equal(renamed.items, er.rank(site, exclude=queue).items)


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16"])
def test_an_earlier_runs_files_are_read_beside_an_export_in_another_encoding(tmp_path, encoding):
    site = with_wave(steady_site(items=2)).with_columns(
        item_id=pl.when(item_id=0).then(pl.lit("чай")).otherwise(pl.lit("mug"))
    )
    export, queue, board = (tmp_path / f"{name}.csv" for name in ("export", "queue", "board"))
    export.write_text(site.write_csv(), encoding)
    first = er.rank(site, bombings=True)
    first.items.write_csv(board)
    expected = er.rank(site, exclude=first.bombings, previous=first.items).items
    for saved_as in ("utf-8", encoding):
        queue.write_text(first.bombings.write_csv(), saved_as)
        found = er.rank(export, encoding=encoding, exclude=queue, previous=board)
        assert_frame_equal(found.items, expected)


@pytest.mark.parametrize("column", ["product_id", "userId", "stars", "discounted"])
def test_a_rollups_queue_is_read_by_value_whatever_its_column_is_called(column):
    site = with_wave(steady_site(items=4), item=1)
    variants = pl.DataFrame({"item_id": [0, 1, 2, 3], "family": [0, 0, 1, 1]})

    def counts(name):
        options = {"items": variants.rename({"family": name}), "rollup": name}
        queue = er.rank(site, bombings=True, **options).bombings
        return er.rank(site, exclude=queue, **options).items["count"].sort().to_list()

    assert counts(column) == counts("family")
