"""`rank`: ratings in, a leaderboard out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, TypedDict, Unpack

import numpy as np
import polars as pl

from evenrank.arrays import Floats
from evenrank.errors import InputError, check_count, check_number, described
from evenrank.options import Option
from evenrank.reputation import publishing
from evenrank.reputation.explanation import explanation
from evenrank.reputation.group_totals import class_table
from evenrank.reputation.grouped_ratings import GroupedRatings
from evenrank.reputation.methods.base import Dimensions, RankingMethod, ShardedRatings
from evenrank.reputation.review.queue import bombing_table, with_item_ids
from evenrank.reputation.scoring import Scores, checked_method, rater_table, score_items
from evenrank.tables.columns import ITEM, RANK, SCORE, USER
from evenrank.tables.features.items import Items
from evenrank.tables.frames import Frame, FrameKind, Source
from evenrank.tables.keys.ids import column_keys, position_of
from evenrank.tables.loading import load
from evenrank.tables.ratings.checked import Dates, Scale
from evenrank.tables.ratings.groups import Groups
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import Notes, TableLike
from evenrank.tables.usage import checks_keywords

_COLUMNS = SCORE, "mean", "count", "low", "high", "discounted"


@dataclass(frozen=True, kw_only=True)
class BoardSettings:
    """The options of `rank` that are the same on one machine and on Spark."""

    method: RankingMethod
    min_group: int
    min_count: int
    half_life: float | None
    items: TableLike | None
    per: str | None
    previous: TableLike | None
    bombings: bool

    @property
    def dates(self) -> Dates:
        """What these options ask of the ratings' timestamps."""
        if self.half_life is not None:
            return "complete"
        return "needed" if self.bombings else "optional" if self.method.reads_dates else "unused"

    def __post_init__(self) -> None:
        check_count("min_group", self.min_group)
        check_count("min_count", self.min_count, 0)
        if self.half_life is not None:
            check_number("half_life", self.half_life, 0, ends=False)
        if self.items is None and self.per is not None:
            raise InputError(
                "Boards per category need", "both {} and {}.", Option("items"), Option("per")
            )


class BoardSummary(TypedDict):
    """What `rank --json` prints."""

    inputs: dict[str, Notes]
    method: str
    ratings: int
    raters: int
    items: int
    discounted: float
    """The part of all ratings that did not count."""
    discounted_by: dict[str, float]
    bursts: int | None
    """How many were discounted; None where the method or the ratings have no use for dates."""
    items_under_min_count: int
    scale: list[float]
    scale_inferred: bool
    groups: int
    groups_under_min_group: int
    disparity: list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Board(Generic[Frame]):
    """A leaderboard. Its tables are of the kind that the ratings were.

    Attributes:
        items: `item_id`, `rank`, `score`, `mean`, `count`, the 95% interval `low` to `high`, and
            `discounted`, the part of the item's ratings that did not count; best first, in the
            ratings' own units.
        summary: How the inputs were read, what was discounted, and the disparity before and after.
        bombings: The table of `find_bombings`, if it was asked for.
    """

    items: Frame
    summary: BoardSummary = field(repr=False)
    bombings: Frame | None = field(repr=False)
    _table: pl.DataFrame = field(repr=False)
    _scores: Scores = field(repr=False)
    _item_ids: pl.Series = field(repr=False)
    _classes: pl.DataFrame = field(repr=False)
    _give_back: Callable[[pl.DataFrame], Frame] = field(repr=False)
    _raters: Callable[[], Frame] = field(repr=False)

    @cached_property
    def raters(self) -> Frame:
        """`user_id`, `reputation`, `raw_reputation`, `weight` and `count` of all but the guests.

        This is personal data.
        """
        return self._raters()

    @property
    def classes(self) -> Frame:
        """Each attribute's classes: size, mean reputation before and after, weight per rating."""
        return self._give_back(self._classes)

    def explain(self, item_id: object) -> Frame:
        """Why an item is where it is, for its seller to read. No rater is named.

        Each row has a `part`, its `change`, the `score` so far and the `reason` in words; a part
        that discounts has its number of `ratings`, and a burst its `start` and `end`. The first row
        is the plain mean, the changes add up to the score, and the last row gives the place.
        """
        item = position_of(item_id, self._item_ids)
        place = _place(self._table, self._item_ids[item])
        return self._give_back(explanation(self._scores, item, place))

    def _repr_html_(self) -> str | None:
        return getattr(self.items, "_repr_html_", lambda: None)()


@checks_keywords
def rank(
    ratings: Source[Frame],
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
    **options: Unpack[ReadOptions],
) -> Board[Frame]:
    """Turn ratings into a leaderboard that resists spam and gives no group less say.

    Args:
        ratings: `item_id`, `rating` and, where there are any, `user_id` and `timestamp`.
        users: `user_id` and the raters' attributes.
        by: The attributes that reputation is made independent of, jointly.
        scale: The lowest and highest rating; by default, those found.
        method: `Robust()` by default, or `Agreement()`, `Bayes()` or `Mean()`.
        min_group: Under `Agreement`, smaller groups do not set the common mean and deviation.
        min_count: Items with fewer ratings are left off the board.
        items: `item_id`, a title to carry onto the board, and the column that `per` names.
        per: Rank within each value of this column of `items`.
        half_life: The days after which a rating counts half.
        exclude: `item_id`, `start`, `end`: periods whose ratings are left out.
        trust: A column of the ratings, or else of the users, that says what a rating counts for:
            from 0 to 1, or true or false. An empty cell is 0.
        previous: An earlier board. It adds `previous_rank`, and the places risen as `change`.
        bombings: Also list the bursts for review, as the board's `bombings`.
    """
    reading = Reading(**options)
    settings = BoardSettings(
        method=checked_method(method),
        min_group=min_group,
        min_count=min_count,
        half_life=half_life,
        items=items,
        per=per,
        previous=previous,
        bombings=bombings,
    )
    data = GroupedRatings.read(
        ratings,
        users,
        by,
        scale,
        min_group,
        reading,
        dates=settings.dates,
        trust=trust,
        exclude=exclude,
    )
    read, sharded = data.ratings, data.sharded(half_life)
    scored = score_board(settings.method, bombings, sharded)
    return make_board(
        scored,
        settings,
        reading,
        dimensions=sharded.dimensions,
        scale_inferred=scale is None,
        item_ids=read.item_ids,
        groups=data.groups,
        inputs=data.inputs,
        give_back=read.kind.give_back,
        raters=partial(_raters, scored.scores, sharded.dimensions, read.user_ids, read.kind),
    )


def _raters(scores: Scores, dimensions: Dimensions, user_ids: pl.Series, kind: FrameKind) -> Any:
    table = rater_table(dimensions, scores).insert_column(0, user_ids.alias(USER))
    return kind.give_back(table.drop_nulls(USER))


class Scored(NamedTuple):
    """All that a board needs from its shards."""

    scores: Scores
    bombings: pl.DataFrame | None


def score_board(method: RankingMethod, bombings: bool, sharded: ShardedRatings) -> Scored:
    """Make every pass over the shards."""
    scores = score_items(sharded, method)
    return Scored(scores, bombing_table(sharded, scores) if bombings else None)


def make_board(
    scored: Scored,
    settings: BoardSettings,
    reading: Reading,
    *,
    dimensions: Dimensions,
    scale_inferred: bool,
    item_ids: pl.Series,
    groups: Groups,
    inputs: dict[str, Notes],
    give_back: Callable[[pl.DataFrame], Any],
    raters: Callable[[], Any],
) -> Board[Any]:
    """Put scores in order and summarise them."""
    scores, ratings = scored.scores, int(scored.scores.count.sum())
    columns = {name: getattr(scores, name) for name in _COLUMNS}
    table = pl.DataFrame({ITEM: item_ids, **columns})
    table = table[best_first(scores.score, scores.count, column_keys(item_ids), dimensions.span)]
    table = table.filter(pl.col("count") >= settings.min_count)
    left_off = len(item_ids) - len(table)
    table = table.select(ITEM, pl.int_range(1, pl.len() + 1).alias(RANK), *columns)
    table, inputs = _published(table, settings, reading, inputs)
    classes = class_table(scores.groups, groups)
    lost = {name: float(loss.discounted.sum()) / ratings for name, loss in scores.losses.items()}
    summary: BoardSummary = {
        "inputs": inputs,
        "method": described(settings.method),
        "ratings": ratings,
        "raters": int(scores.groups.raters.sum()),
        "items": len(item_ids),
        "discounted": round(sum(lost.values(), 0.0), 9),
        "discounted_by": {name: round(part, 9) for name, part in lost.items()},
        "bursts": None if scores.bursts is None else len(scores.bursts.start),
        "items_under_min_count": left_off,
        "scale": list(dimensions.scale),
        "scale_inferred": scale_inferred,
        "groups": groups.size,
        "groups_under_min_group": int((scores.groups.raters < settings.min_group).sum()),
        "disparity": _disparity(classes) if groups.attributes else [],
    }
    bombings = None
    if scored.bombings is not None:
        bombings = give_back(with_item_ids(scored.bombings, item_ids))
    hidden = table, scores, item_ids, classes, give_back, raters
    return Board(give_back(table), summary, bombings, *hidden)


def _published(
    table: pl.DataFrame, settings: BoardSettings, reading: Reading, inputs: dict[str, Notes]
) -> tuple[pl.DataFrame, dict[str, Notes]]:
    """The board with what the items table and an earlier board add, and all the inputs' notes."""
    if settings.items is not None:
        items = Items(settings.items, reading)
        places = publishing.places_among(table, items, inputs["ratings"]["source"])
        table = publishing.with_titles(table, items, places, settings.per)
        if settings.per is not None:
            table = publishing.by_category(table, items, places, settings.per)
        inputs = inputs | {"items": items.table.notes}
    if settings.previous is not None:
        previous = load(settings.previous, publishing.PREVIOUS, reading)
        table = publishing.with_previous(table, previous, _category(table))
        inputs = inputs | {"previous": previous.notes}
    return table, inputs


def _category(table: pl.DataFrame) -> str | None:
    """The column that a board per category starts with."""
    return None if table.columns[0] == ITEM else table.columns[0]


def _place(table: pl.DataFrame, item_id: object) -> str:
    """An item's place on each board that it is on, in words."""
    category, size = _category(table), pl.len()
    sized = table.select(ITEM, RANK, size=size.over(category) if category else size)
    sized = sized.with_columns(board=" in " + table[category] if category else pl.lit(""))
    rows = sized.filter(pl.col(ITEM) == item_id).drop(ITEM).rows()
    places = ", and ".join(f"{place:,} of {size:,}{board}" for place, size, board in rows)
    return f"Its place is {places}." if rows else "It has too few ratings to be on the board."


def best_first(scores: Floats, counts: Any, keys: Any, span: float) -> Any:
    """The order of a board. Scores are rounded so that float noise breaks no tie."""
    return np.lexsort((keys, -counts, -np.round(scores / span, 11)))


def _disparity(classes: pl.DataFrame) -> list[dict[str, Any]]:
    def gap(column: str) -> pl.Expr:
        return pl.col(column).max() - pl.col(column).min()

    return (
        classes.group_by("attribute", maintain_order=True)
        .agg(
            classes=pl.len(),
            before=gap("raw_reputation"),
            after=gap("reputation"),
            least_weight_per_rating=pl.col("weight_per_rating").min(),
        )
        .to_dicts()
    )
