"""`rank` on Spark against one machine."""

import polars as pl
import pytest
from spark.checks import (
    BY,
    assert_close,
    assert_same_board,
    cached_rdds,
    changed,
    down,
    shifted,
)

import evenrank as er
from evenrank.reputation.scoring import METHODS as RANKING_METHODS
from evenrank.spark import rank
from evenrank.tables.columns import RATINGS
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading


@pytest.mark.parametrize("name", RANKING_METHODS)
def test_every_ranking_method_matches_one_machine(spark, up, market, name):
    settings = {"by": BY, "method": RANKING_METHODS[name]()}
    before = cached_rdds(spark)
    board = rank(up(market.ratings), users=up(market.users), partitions=2, **settings)
    assert cached_rdds(spark) == before
    assert_same_board(board, er.rank(market.ratings, users=market.users, **settings))


@pytest.mark.every_spark
def test_every_option_of_rank_on_awkward_tables(up, market):
    user, rating = pl.col("user_id"), pl.col("rating")
    earlier = market.ratings.head(50).with_columns(rating=6 - rating, timestamp=1_600_000_000)
    ratings = pl.concat(
        [market.ratings, market.ratings.tail(20), earlier, market.ratings.clear(2)],
        how="vertical_relaxed",
    ).select(
        user.cast(pl.String).alias("the.reviewer"),
        pl.format("i{}", "item_id").alias("item_id"),
        pl.when(pl.col("timestamp") % 17 == 0).then(0).otherwise(rating).alias("Stars"),
        pl.from_epoch("timestamp").dt.replace_time_zone("UTC"),
    )
    users = market.users.filter(user % 11 > 0).with_columns(
        gender=pl.when(user % 7 == 0)
        .then(" " + pl.col("gender").str.to_uppercase())
        .when(user % 13 == 0)
        .then(pl.lit("n/a"))
        .otherwise("gender"),
        age=pl.when(user % 19 > 0).then(15 + user / 10),
    )
    users = pl.concat([users, users.head(3), users.head(2).with_columns(user + 10_000)])
    items = market.items.with_columns(pl.format("i{}", "item_id").alias("item_id"))
    exclude = pl.DataFrame({"item_id": items["item_id"][:40]}).with_columns(
        start=pl.lit("2024-03-01"), end=pl.lit("2025-01-01")
    )
    settings = {
        "by": ["Gender", "age"],
        "scale": (1, 5),
        "min_group": 30,
        "min_count": 15,
        "per": "category",
        "half_life": 200,
        "columns": {"user_id": "the.reviewer"},
        "missing": ["n/a", "25"],
        "bins": {"age": [25, 50]},
        "unrated": 0,
    }
    tables = {"users": users, "items": items, "exclude": exclude}
    expected = er.rank(ratings, **tables, **settings)
    tables = {name: up(table) for name, table in tables.items()}
    board = rank(up(ratings), partitions=3, **tables, **settings)
    assert_same_board(board, expected)
    assert_close(down(board.explain("i7")), expected.explain("i7"))


@pytest.mark.parametrize("method", [er.Robust(), er.Agreement()], ids=repr)
def test_ml_1m_scores_match(up, data, method):
    ratings = load(data / "ml-1m/ratings.dat", RATINGS, Reading()).frame
    settings = {"users": data / "ml-1m/users.dat", "by": BY, "method": method}
    assert_same_board(rank(up(ratings), partitions=2, **settings), er.rank(ratings, **settings))


BAD_RANKINGS = {
    r"^ratings, user_id 0, item_id \d+: rating 7 is outside the scale 1:5": lambda m: {
        "ratings": changed(m.ratings, rating=7)
    },
    r"^ratings: item_id is empty in [\d,]+ of": lambda m: {
        "ratings": m.ratings.with_columns(item_id=pl.when(pl.col("user_id") > 60).then("item_id"))
    },
    r"user 0 rates item .* in another row, and no timestamp": lambda m: {
        "ratings": pl.concat(
            [m.ratings, changed(m.ratings, rating=1.5)], how="vertical_relaxed"
        ).drop("timestamp")
    },
    r"^ratings: no column 'rating'": lambda m: {"ratings": m.ratings.drop("rating")},
    r"^ratings: there are columns but no rows": lambda m: {"ratings": m.ratings.clear()},
    r"^users: no column 'age'. Did you mean 'ages'": lambda m: {
        "users": m.users.rename({"age": "ages"})
    },
    r"^users, user_id 0: .* other attributes in another row": lambda m: {
        "users": pl.concat([m.users, changed(m.users, age="99")])
    },
    r"only 0% of the rows have their user_id in users. Missing, for example: \d": lambda m: {
        "users": shifted(m.users, "user_id")
    },
    r"leaves 600 of 600 raters alone": lambda m: {"users": m.users.with_columns(age="user_id")},
}


@pytest.mark.parametrize("message", BAD_RANKINGS)
def test_bad_ratings_are_a_clean_error(spark, up, market, message):
    tables = {"ratings": market.ratings, "users": market.users} | BAD_RANKINGS[message](market)
    before = cached_rdds(spark)
    with pytest.raises(er.InputError, match=message):
        rank(**{name: up(each) for name, each in tables.items()}, by=BY, scale=(1, 5), partitions=2)
    assert cached_rdds(spark) == before


@pytest.mark.parametrize("method", [er.Robust(), er.Agreement()], ids=repr)
@pytest.mark.every_spark
def test_passes_in_one_task_match_one_machine(up, market, many_shards, method):
    settings = {"users": market.users, "by": BY, "method": method, "bombings": True}
    assert_same_board(rank(up(market.ratings), **settings), er.rank(market.ratings, **settings))


def test_one_shard_s_date_shows_the_others_that_days_come_first(up, market):
    user = pl.col("user_id")
    day = pl.when(user == 0).then(25).otherwise(user % 12 + 1)
    ratings = market.ratings.with_columns(timestamp=pl.format("{}/{}/2024", day, user % 5 + 1))
    board = rank(up(ratings), half_life=60, partitions=3)
    assert_close(down(board.items), er.rank(ratings, half_life=60).items)


def test_a_session_whose_zone_is_an_offset(spark, up, market):
    ratings = market.ratings.with_columns(pl.from_epoch("timestamp").dt.replace_time_zone("UTC"))
    spark.conf.set("spark.sql.session.timeZone", "+05:30")
    try:
        board = rank(up(ratings), half_life=60)
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    assert_close(down(board.items), er.rank(ratings, half_life=60).items)


def test_periods_of_no_rated_item_are_refused(up, market):
    exclude = pl.DataFrame({"item_id": [-5], "start": ["2024-03-01"], "end": ["2025-01-01"]})
    for run, ratings in ((er.rank, market.ratings), (rank, up(market.ratings))):
        with pytest.raises(er.InputError, match="exclude: no row covers a rating in"):
            run(ratings, exclude=exclude)


def test_a_local_table_is_sent_to_the_local_functions(market):
    with pytest.raises(er.InputError, match=r"must be a Spark DataFrame.*er\.rank"):
        rank(market.ratings)


def test_ratings_that_change_under_a_board_are_refused(up, market, tmp_path):
    marker = tmp_path / "changed"

    def read(batches):
        for batch in batches:
            table = pl.DataFrame(batch).with_columns(pl.col("item_id") + 500 * marker.exists())
            yield from table.to_arrow().to_batches()

    ratings = up(market.ratings).coalesce(1)
    board = rank(ratings.mapInArrow(read, ratings.schema), method=er.Mean(), partitions=1)
    assert not board.classes.columns
    marker.touch()
    with pytest.raises(Exception, match="have changed since they were first read"):
        board.raters.collect()
