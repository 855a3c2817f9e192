"""`rank` on Spark: ratings stay on the executors, and sums by item and group reach the driver."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Unpack, cast

import numpy as np
import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import DataType, StructType

from evenrank.errors import InputError
from evenrank.reputation.board import Board, Scored, make_board, score_board
from evenrank.reputation.explanation import count_decisions
from evenrank.reputation.methods.base import RankingMethod, WeighedShard
from evenrank.reputation.personal import excluded_rows, rater_rows, rating_rows
from evenrank.reputation.rating_shard import Dimensions, RatingShard, ShardedRatings, decay_with_age
from evenrank.reputation.scoring import checked_method
from evenrank.reputation.settings import BoardSettings, Scoring
from evenrank.shards import LocalShards, Shards
from evenrank.spark.frames import as_arrow, to_spark
from evenrank.spark.groups import Census, attributes_of_raters, form_all_groups, groups_of
from evenrank.spark.inputs import (
    Input,
    on_driver,
    open_input,
    session_of,
    shard_by_user,
    with_one_spelling_of_times,
)
from evenrank.spark.merging import Counts, Extent
from evenrank.spark.shards import SparkShards
from evenrank.tables import columns, usage
from evenrank.tables.columns import ITEM, RATINGS, USER, USERS
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import Index, narrowed
from evenrank.tables.ratings import placeholders
from evenrank.tables.ratings.arranged import Ratings
from evenrank.tables.ratings.checked import (
    RatingOptions,
    Scale,
    check_raters_unnamed,
    check_ratings,
    check_some_left,
)
from evenrank.tables.ratings.decision_matches import Matches, check_matches
from evenrank.tables.ratings.decision_tables import each_table, read_decisions
from evenrank.tables.ratings.decisions import roll_up
from evenrank.tables.ratings.groups import (
    Groups,
    attribute_columns,
    check_attributes_given,
    trust_among_users,
)
from evenrank.tables.ratings.rollup import Rollup
from evenrank.tables.reading import Reading, ReadOptions, names
from evenrank.tables.table import Notes, Table, TableLike
from evenrank.tables.usage import checks_keywords

_SAMPLE = 100_000


class _Survey(NamedTuple):
    """What must be known of all the ratings before any shard can be numbered."""

    items: Counts
    values: Extent
    times: Extent
    notes: Counter[str]
    census: Census | tuple[()]
    matches: Matches | tuple[()]
    decisions: list[pl.DataFrame]


class _Checked(NamedTuple):
    ratings: Ratings
    attributes: pl.DataFrame | None
    survey: _Survey


class _Site(NamedTuple):
    """What the surveys of all the shards come to."""

    item_ids: pl.Series
    scale: Scale
    newest: float
    groups: Groups
    known: pl.DataFrame | None
    """The group of each combination of attributes."""
    notes: dict[str, Notes]
    decisions: pl.DataFrame | None


class _SparkTables(NamedTuple):
    """A board's `PersonalTables` as lazy DataFrames, which never reach the driver."""

    weighed: SparkShards[WeighedShard]
    discounts: list[str]
    item_ids: pl.Series
    id_name: str
    user_type: DataType
    with_decisions: SparkShards[_Checked] | None

    def raters(self) -> DataFrame:
        schema = StructType().add(USER, self.user_type)
        for name in ("reputation", "raw_reputation", "weight"):
            schema.add(name, "double")
        return self.weighed.to_frame(_named_raters, schema.add("count", "long"))

    def ratings(self) -> DataFrame:
        item = from_arrow_schema(as_arrow(self.item_ids.to_frame().clear()).schema)[0]
        schema = StructType().add(USER, self.user_type).add(ITEM, item.dataType)
        schema.add("rating", "double").add("weight", "double").add("reason", "string")
        rows = self.weighed.to_frame(partial(rating_rows, self.item_ids, self.discounts), schema)
        if self.with_decisions is not None:
            rows = rows.union(self.with_decisions.to_frame(_excluded, schema))
        return rows.withColumnRenamed(ITEM, self.id_name)


@checks_keywords
def rank(
    ratings: DataFrame,
    *,
    users: TableLike | None = None,
    by: str | Sequence[str] | None = None,
    scale: Scale | None = None,
    method: RankingMethod | None = None,
    min_group: int = 2,
    min_count: int = 1,
    items: TableLike | None = None,
    per: str | None = None,
    rollup: str | None = None,
    half_life: float | None = None,
    recent: int | None = None,
    trust: str | None = None,
    exclude: TableLike | None = None,
    accept: TableLike | None = None,
    hold_bursts: bool = False,
    previous: TableLike | None = None,
    bombings: bool = False,
    partitions: int | None = None,
    **options: Unpack[ReadOptions],
) -> Board[Any]:
    """`evenrank.rank` for a Spark DataFrame of ratings. The board's tables are DataFrames too.

    The other tables may be DataFrames, paths or local tables. `board.raters` and `board.ratings`
    are lazy: using them reads the ratings again. Rings are found on one machine only.

    Args:
        ratings: `item_id`, `rating` and, where there are any, `user_id` and `timestamp`.
        users: `user_id` and the raters' attributes.
        by: The attributes that reputation is made independent of, jointly.
        scale: The lowest and highest rating; by default, those found.
        method: `Robust()` by default, or any other `RankingMethod`.
        min_group: Under `Agreement`, smaller groups do not set the common mean and deviation.
        min_count: Items with fewer ratings are left off the board.
        items: `item_id`, a title, and the column of `per` or `rollup`. It goes to the driver.
        per: Rank within each value of this column of `items`.
        rollup: Rank the values of this column of `items` in place of the items.
        half_life: The days after which a rating counts half.
        recent: Add the mean and count of so many latest days, and whether a burst is in them.
        trust: A column of the ratings or the users that says what a rating counts for.
        exclude: Periods and accounts to leave out. They go to the driver.
        accept: Periods and accounts that are genuine. They go to the driver.
        hold_bursts: Leave the ratings of every burst out of the scores until it is accepted.
        previous: An earlier board, for `previous_rank` and `change`.
        bombings: Also list the bursts and piles for review.
        partitions: How many parts the users are split into for every pass. By default there is
            one per two million rows, and passes over little enough data run in one task.
        **options: The reading options, such as `columns`.

    Returns:
        The board that one machine gives, with scores within 1e-9.

    Raises:
        InputError: If a table cannot be read, or the settings do not fit it.

    Examples:
        >>> import evenrank.spark
        >>> from pyspark.sql import SparkSession
        >>> spark = SparkSession.builder.getOrCreate()
        >>> rows = [(1, "a", 5), (2, "a", 4), (1, "b", 2)]
        >>> ratings = spark.createDataFrame(rows, "user_id int, item_id string, rating int")
        >>> board = evenrank.spark.rank(ratings)
        >>> [(row.item_id, row.mean) for row in board.items.collect()]
        [('a', 4.5), ('b', 2.0)]
    """
    spark = session_of(ratings, RATINGS)
    reading = Reading(**options)
    settings = BoardSettings(
        scoring=Scoring(checked_method(method), bombings, hold_bursts, recent),
        reading=reading,
        min_group=min_group,
        min_count=min_count,
        half_life=half_life,
        items=on_driver(items),
        per=per,
        rollup=rollup,
        previous=on_driver(previous),
    )
    decisions = read_decisions(
        reading,
        exclude=list(map(on_driver, each_table(exclude))),
        accept=list(map(on_driver, each_table(accept))),
        rollup=settings.values,
    )
    asked = RatingOptions(scale, settings.dates, trust, decisions)
    inputs, attributes, trust_of_users = _open(ratings, users, by, asked, reading)
    # A misspelt option is refused now, unless it may be meant for a table that is read later.
    if previous is None:
        usage.check()
    check = partial(_check, asked, settings.values, attributes, trust_of_users)

    with ExitStack() as caches:
        split = shard_by_user(spark, inputs, partitions, caches)
        checked = with_one_spelling_of_times(split, inputs[0].blank).then(check).cached()
        site = _site(checked, inputs, asked, reading)
        blank = ShardedRatings(
            LocalShards(()),
            Dimensions(len(site.item_ids), site.groups.size, site.scale),
            grouped=bool(attributes),
            min_group=min_group,
            trusted=trust is not None,
            decayed=half_life is not None,
        )
        index = Index.of(column_keys(site.item_ids))
        shards = checked.then(partial(_number, index, site.known, site.newest, half_life))
        scored = shards.loop(partial(_score, settings.scoring, blank))

    personal = _SparkTables(
        weighed=cast(SparkShards[WeighedShard], scored.scores.fit.weighed),
        discounts=list(scored.scores.fit.discounts),
        item_ids=site.item_ids,
        id_name=settings.id_name,
        user_type=inputs[0].type_of(USER),
        with_decisions=None if decisions is None else checked,
    )
    return make_board(
        scored,
        settings,
        scale_inferred=scale is None,
        item_ids=site.item_ids,
        groups=site.groups,
        inputs=site.notes | (decisions.inputs if decisions else {}),
        decisions=site.decisions,
        rings=None,
        give_back=partial(to_spark, spark),
        personal=personal,
    )


def _open(
    ratings: DataFrame,
    users: TableLike | None,
    by: str | Sequence[str] | None,
    asked: RatingOptions,
    reading: Reading,
) -> tuple[list[Input], tuple[str, ...], str | None]:
    """The tables, the users' attributes, and their column of trust if the ratings have none."""
    in_ratings = columns.matches(asked.trust, ratings.columns) if asked.trust else []
    trust = None if in_ratings else asked.trust
    check_attributes_given(users, by, trust)
    inputs = [open_input(ratings, asked.role, reading)]
    if USER not in inputs[0].types:
        condition = reading.where_of(RATINGS) or "true"
        sample = on_driver(ratings.where(condition).limit(_SAMPLE))
        check_raters_unnamed(sample, replace(reading, where="true"))
    if users is None:
        return inputs, (), trust_among_users(None, trust, RATINGS.name)
    inputs.append(open_input(users, USERS, reading, [*names(by), *names(trust)]))
    people = inputs[1].blank
    return inputs, attribute_columns(people, by), trust_among_users(people, trust, RATINGS.name)


def _check(
    asked: RatingOptions,
    rollup: Rollup | None,
    by: tuple[str, ...],
    trust_of_users: str | None,
    tables: list[Table],
) -> _Checked:
    ratings = check_ratings(tables[0], asked)
    if rollup is not None:
        ratings = roll_up(ratings, rollup, asked.decisions)
    attributes = None
    census: Census | tuple[()] = ()
    if tables[1:]:
        attributes, ratings, census = attributes_of_raters(tables[1], by, trust_of_users, ratings)
    survey = _Survey(
        items=Counts.of_items(ratings.item_ids, ratings.items),
        # An inferred scale spans the replaced ratings too, so it is not the extent of `values`.
        values=Extent(*ratings.scale),
        times=Extent.of(ratings.times),
        notes=Counter(ratings.notes),
        census=census,
        matches=ratings.matches or (),
        decisions=[] if ratings.decided is None else [count_decisions(ratings.decided)],
    )
    return _Checked(ratings, attributes, survey)


def _site(
    checked: Shards[_Checked], inputs: list[Input], asked: RatingOptions, reading: Reading
) -> _Site:
    """Add up the surveys, and make the checks that no single shard can."""
    survey = checked.total(_survey)
    notes = {"ratings": inputs[0].notes(survey.notes)}
    item_ids, _ = survey.items.by_item()
    check_some_left(len(item_ids), notes["ratings"])
    check_matches(asked.decisions, survey.matches or None, RATINGS.name)
    if asked.scale is None:
        _check_no_placeholder(checked, survey.values, reading)
    groups, known = Groups(), None
    if survey.census:
        notes["users"] = inputs[1].notes(survey.census.notes)
        groups, known = form_all_groups(survey.census, inputs[1].blank, RATINGS.name)
    bottom, top = asked.scale or (survey.values.least, survey.values.most)
    return _Site(
        item_ids=item_ids,
        scale=(float(bottom), float(top)),
        newest=survey.times.most,
        groups=groups,
        known=known,
        notes=notes,
        decisions=pl.concat(survey.decisions) if survey.decisions else None,
    )


def _survey(checked: _Checked) -> _Survey:
    return checked.survey


def _check_no_placeholder(checked: Shards[_Checked], values: Extent, reading: Reading) -> None:
    """Refuse a rating that seems to mean "not rated"."""
    if placeholders.may_hold_placeholder(values.least, values.most):
        counts = checked.total(_whole_counts)
        if (value := placeholders.placeholder(counts)) is not None:
            raise placeholders.unrated_or_scale(value, counts, reading, RATINGS.name, row=None)


def _whole_counts(checked: _Checked) -> Counter[float]:
    return placeholders.whole_counts(checked.ratings.values)


def _number(
    index: Index,
    known: pl.DataFrame | None,
    newest: float,
    half_life: float | None,
    checked: _Checked,
) -> RatingShard:
    """A shard with its items and groups numbered as in every other."""
    ratings = checked.ratings
    places = index.find(column_keys(ratings.item_ids))
    groups = pl.Series(np.zeros(len(ratings.user_ids), np.uint32))
    if known is not None and checked.attributes is not None:
        groups = groups_of(checked.attributes, known)
    # Kernels do not check their bounds, and Spark may read its input more than once.
    if groups.has_nulls() or (places == len(index.keys)).any():
        raise InputError(
            "The ratings or users have changed since they were first read. "
            "Rank a DataFrame that stays the same, such as a saved table."
        )
    return RatingShard.of(
        ratings._replace(items=narrowed(places, len(index.keys))[ratings.items]),
        groups.to_numpy(),
        decay_with_age(ratings.times, newest, half_life),
        users=slice(0, len(groups)),
    )


def _score(scoring: Scoring, blank: ShardedRatings, shards: Shards[RatingShard]) -> Scored:
    return score_board(scoring, blank._replace(shards=shards))


def _named_raters(weighed: WeighedShard) -> pl.DataFrame:
    return rater_rows(weighed).drop_nulls(USER)


def _excluded(checked: _Checked) -> pl.DataFrame:
    return excluded_rows(cast(pl.DataFrame, checked.ratings.decided))
