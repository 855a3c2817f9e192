"""`rank` on Spark: ratings stay on the executors, and sums by item and group reach the driver."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, Unpack, cast

import numpy as np
import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from evenrank.arrays import Flags
from evenrank.errors import InputError
from evenrank.reputation.board import Board, BoardSettings, Scored, make_board, score_board
from evenrank.reputation.methods.base import (
    Dimensions,
    RankingMethod,
    ShardedRatings,
    WeighedShard,
    decay_with_age,
)
from evenrank.reputation.rating_shard import RatingShard
from evenrank.reputation.scoring import checked_method, rater_columns
from evenrank.shards import LocalShards, Shards
from evenrank.spark.frames import to_spark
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
from evenrank.tables.columns import RATINGS, TIMESTAMP, USER, USERS
from evenrank.tables.features.items import Items
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import Index
from evenrank.tables.ratings.checked import (
    RatingOptions,
    Ratings,
    Scale,
    check_all_ratings,
    check_raters_unnamed,
    check_ratings,
)
from evenrank.tables.ratings.groups import (
    Groups,
    attribute_columns,
    check_attributes_given,
    trust_among_users,
)
from evenrank.tables.ratings.periods import rated_periods, read_periods
from evenrank.tables.reading import Reading, ReadOptions, names
from evenrank.tables.table import Table, TableLike
from evenrank.tables.usage import checks_keywords

_SAMPLE = 100_000


class _Survey(NamedTuple):
    """What must be known of all the ratings before any shard can be numbered."""

    items: Counts
    values: Extent
    times: Extent
    notes: Counter[str]
    census: Census | tuple[()]
    matched_periods: Flags


class _Checked(NamedTuple):
    ratings: Ratings
    attributes: pl.DataFrame | None
    survey: _Survey


class _NamedShard(RatingShard):
    """Methods hand a shard on as it is, so its raters' ids come out beside their weights."""

    user_ids: pl.Series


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
    half_life: float | None = None,
    exclude: TableLike | None = None,
    trust: str | None = None,
    previous: TableLike | None = None,
    bombings: bool = False,
    partitions: int | None = None,
    **options: Unpack[ReadOptions],
) -> Board[Any]:
    """`evenrank.rank` for a Spark DataFrame of ratings. The board's tables are DataFrames too.

    The other tables may be DataFrames, paths or local tables. `board.raters` is lazy: using it
    reads the ratings again.

    Args:
        partitions: How many parts the users are split into for every pass. By default there is
            one per two million rows, and passes over little enough data run in one task.
    """
    spark, reading = session_of(ratings, RATINGS), Reading(**options)
    settings = BoardSettings(
        method=checked_method(method),
        min_group=min_group,
        min_count=min_count,
        half_life=half_life,
        items=on_driver(items),
        per=per,
        previous=on_driver(previous),
        bombings=bombings,
    )
    asked = RatingOptions(scale, settings.dates, trust, read_periods(on_driver(exclude), reading))
    inputs, attributes, trust_of_users = _open(ratings, users, by, asked, reading)
    # A misspelt column is refused now, not when all the work is done.
    tables = [each.blank for each in inputs]
    if items is not None:
        tables.append(Items(settings.items, reading).table)
    if per is not None:
        tables[-1].column_named(per)
    if previous is None:  # Otherwise an option may be meant for that table, which is read later.
        usage.check()
    check = partial(_check, asked, attributes, trust_of_users)

    with ExitStack() as caches:
        split = shard_by_user(spark, inputs, partitions, caches)
        checked = with_one_spelling_of_times(split, inputs[0].blank).then(check).cached()
        survey = checked.total(_survey)
        notes = {"ratings": inputs[0].notes(survey.notes)}
        item_ids, _ = survey.items.by_item()
        check_all_ratings(len(item_ids), survey.matched_periods, notes["ratings"])
        groups, known = Groups(), None
        if survey.census:
            notes["users"] = inputs[1].notes(survey.census.notes)
            groups, known = form_all_groups(survey.census, inputs[1].blank, RATINGS.name)
        bottom, top = scale or (survey.values.least, survey.values.most)
        dimensions = Dimensions(len(item_ids), groups.size, (float(bottom), float(top)))
        index = Index.of(column_keys(item_ids))
        shards = checked.then(partial(_number, index, known, survey.times.most, half_life))
        dated = asked.dates != "unused" and TIMESTAMP in inputs[0].blank.frame.columns
        present = dated, trust is not None, half_life is not None
        blank = ShardedRatings(LocalShards(()), dimensions, bool(attributes), min_group, *present)
        scored = shards.loop(partial(_score, settings.method, bombings, blank))

    schema = StructType().add(USER, inputs[0].type_of(USER))
    for name in ("reputation", "raw_reputation", "weight"):
        schema.add(name, "double")
    weighed = cast(SparkShards[WeighedShard], scored.scores.weighed)
    return make_board(
        scored,
        settings,
        reading,
        dimensions=dimensions,
        scale_inferred=scale is None,
        item_ids=item_ids,
        groups=groups,
        inputs=notes,
        give_back=partial(to_spark, spark),
        raters=partial(
            weighed.to_frame, partial(_rater_rows, dimensions), schema.add("count", "long")
        ),
    )


def _open(
    ratings: DataFrame,
    users: TableLike | None,
    by: str | Sequence[str] | None,
    asked: RatingOptions,
    reading: Reading,
) -> tuple[list[Input], tuple[str, ...], str | None]:
    """The tables, the users' attributes, and their column of trust if the ratings have none."""
    check_attributes_given(users, by, asked.trust)
    in_ratings = columns.matches(asked.trust, ratings.columns) if asked.trust else []
    inputs = [open_input(ratings, asked.role, reading)]
    if USER not in columns.resolve(ratings.columns, asked.role, reading.columns, RATINGS.name):
        check_raters_unnamed(on_driver(ratings.limit(_SAMPLE)), reading)
    trust = None if in_ratings else asked.trust
    check_attributes_given(users, by, trust)
    if users is None:
        return inputs, (), trust_among_users(None, trust, RATINGS.name)
    inputs.append(open_input(users, USERS, reading, [*names(by), *names(trust)]))
    people = inputs[1].blank
    return inputs, attribute_columns(people, by), trust_among_users(people, trust, RATINGS.name)


def _check(
    asked: RatingOptions, by: tuple[str, ...], trust_of_users: str | None, tables: list[Table]
) -> _Checked:
    matched = rated_periods(tables[0], asked.periods)
    ratings = check_ratings(tables[0], asked)
    attributes = None
    census: Census | tuple[()] = ()
    if tables[1:]:
        attributes, ratings, census = attributes_of_raters(tables[1], by, trust_of_users, ratings)
    # An inferred scale spans the replaced ratings too, so it is not the extent of `values`.
    values = Extent(*ratings.scale)
    items = Counts.of_items(ratings.item_ids, ratings.items)
    survey = _Survey(
        items, values, Extent.of(ratings.times), Counter(ratings.notes), census, matched
    )
    return _Checked(ratings, attributes, survey)


def _survey(checked: _Checked) -> _Survey:
    return checked.survey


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
    narrow = places.astype(np.uint16) if len(index.keys) < 2**16 else places
    rated = narrow[ratings.items], ratings.values
    shard = RatingShard(ratings.offsets, *rated, groups.to_numpy(), ratings.days, ratings.trust)
    if half_life is not None and ratings.times is not None:
        shard = shard._replace(decay=decay_with_age(ratings.times, newest, half_life))
    named = _NamedShard(*shard)
    named.user_ids = ratings.user_ids
    return named


def _score(
    method: RankingMethod, bombings: bool, blank: ShardedRatings, shards: Shards[RatingShard]
) -> Scored:
    return score_board(method, bombings, blank._replace(shards=shards))


def _rater_rows(dimensions: Dimensions, weighed: WeighedShard) -> pl.DataFrame:
    user_ids = cast(_NamedShard, weighed.shard).user_ids
    return pl.DataFrame({USER: user_ids, **rater_columns(dimensions, weighed)}).drop_nulls(USER)
