"""A board: every pass over the shards, and the tables and summary that are made of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypedDict

import numpy as np
import polars as pl

from evenrank.arrays import Floats
from evenrank.errors import InputError, described
from evenrank.reputation import publishing
from evenrank.reputation.explanation import explanation, quotes
from evenrank.reputation.group_totals import class_table
from evenrank.reputation.personal import PersonalTables
from evenrank.reputation.rating_shard import Dimensions, ShardedRatings
from evenrank.reputation.recent import recent_columns
from evenrank.reputation.review.bursts import find_bursts, holding
from evenrank.reputation.review.queue import review_queue, with_item_ids
from evenrank.reputation.scoring import Scores, score_items
from evenrank.reputation.settings import BoardSettings, Scoring
from evenrank.tables.columns import ITEM, RANK, SCORE
from evenrank.tables.frames import Frame
from evenrank.tables.keys.ids import column_keys, one_key, position_of
from evenrank.tables.ratings.groups import Groups
from evenrank.tables.table import Notes

_COLUMNS = SCORE, "mean", "count", "low", "high", "discounted", "weighted_mean"


class Scored(NamedTuple):
    """All that a board needs from its shards. The tables have items as positions."""

    dimensions: Dimensions
    scores: Scores
    bursts: pl.DataFrame | None
    queue: pl.DataFrame | None
    recent: pl.DataFrame | None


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
    """How many were found; None where none were looked for, or no rating has a date."""
    items_under_min_count: int
    scale: list[float]
    scale_inferred: bool
    groups: int
    groups_under_min_group: int
    disparity: list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Board(Generic[Frame]):
    """A leaderboard, as `rank` returns it. Its tables are of the kind that the ratings were.

    Attributes:
        items: `item_id`, `rank`, `score`, `mean`, `count`, the 95% interval `low` to `high`,
            `discounted`, the part of the item's ratings that did not count, and `weighted_mean`,
            the score with no pull to the site's mean. Best first, in the ratings' own units.
        summary: How the inputs were read, what was discounted, and the disparity before and after.
        bombings: The table of `find_bombings`, if it was asked for.
        rings: The table of `find_rings`, if it was asked for. This is personal data.

    Examples:
        >>> import polars as pl
        >>> import evenrank as er
        >>> ratings = pl.DataFrame(
        ...     {"user_id": [1, 2], "item_id": "a", "rating": [5, 2], "bought": [1.0, 0.5]}
        ... )
        >>> board = er.rank(ratings, trust="bought")
        >>> board.items.select("mean", "weighted_mean", "discounted").rows()
        [(3.5, 4.0, 0.25)]
        >>> board.ratings.select("user_id", "weight", "reason").rows()
        [(1, 1.0, 'full'), (2, 0.5, 'trust')]
    """

    items: Frame
    summary: BoardSummary = field(repr=False)
    bombings: Frame | None = field(repr=False)
    rings: Frame | None = field(repr=False)
    _table: pl.DataFrame = field(repr=False)
    _scored: Scored = field(repr=False)
    _item_ids: pl.Series = field(repr=False)
    _classes: pl.DataFrame = field(repr=False)
    _decisions: pl.DataFrame | None = field(repr=False)
    _give_back: Callable[[pl.DataFrame], Frame] = field(repr=False)
    _personal: PersonalTables = field(repr=False)

    @cached_property
    def raters(self) -> Frame:
        """`user_id`, `reputation`, `raw_reputation`, `weight` and `count` of all but the guests.

        This is personal data. Under `by`, `reputation` and `weight` each reveal a rater's group;
        `raw_reputation` depends on no attribute.
        """
        table: Frame = self._personal.raters()
        return table

    @cached_property
    def ratings(self) -> Frame:
        """`user_id`, `item_id`, `rating`, `weight` and `reason` of each rating, excluded or not.

        The reason is `full`, or else names the parts of `explain` that apply. The weight leaves
        out the group factor, which would reveal the rater's group. This is personal data.
        """
        table: Frame = self._personal.ratings()
        return table

    @property
    def classes(self) -> Frame:
        """Each attribute's classes: size, mean reputation before and after, weight per rating.

        The weight is what the scores use, over the ratings of all items.
        """
        return self._give_back(self._classes)

    def explain(self, item_id: object) -> Frame:
        """Why an item is where it is, for its seller to read. No rater is named.

        Args:
            item_id: The item or, under `rollup`, the value.

        Returns:
            Rows of a `part`, its `change`, the `score` so far and the `reason` in words. A discount
            or a moderator's decision has its number of `ratings`, and a period its `start` and
            `end`. The first row is the plain mean, the changes add up to the score, and the last
            row gives the place.

        Raises:
            InputError: If the item has no ratings, or all of them are excluded.

        Examples:
            >>> import polars as pl
            >>> import evenrank as er
            >>> ratings = pl.DataFrame({"item_id": ["a", "b"], "rating": [5, 1]})
            >>> board = er.rank(ratings, method=er.Robust(prior_ratings=1))
            >>> board.explain("a").select("part", "score").rows()
            [('mean', 5.0), ('prior', 4.0), ('place', 4.0)]
        """
        decisions = self._decisions
        if decisions is not None:
            key = one_key(item_id)
            decisions = decisions.filter(column_keys(decisions[ITEM]) == key)
            if len(decisions) and key not in column_keys(self._item_ids):
                reasons = " ".join(row["reason"] for row in quotes(decisions))
                raise InputError(f"Item {item_id!r} has no ratings left. {reasons}")
        item = position_of(item_id, self._item_ids)
        place = _place(self._table, self._item_ids[item])
        scored = self._scored
        return self._give_back(explanation(scored.scores, item, decisions, scored.bursts, place))

    def _repr_html_(self) -> str | None:
        return getattr(self.items, "_repr_html_", lambda: None)()


def score_board(scoring: Scoring, sharded: ShardedRatings) -> Scored:
    """Make every pass over the shards."""
    bursts = find_bursts(sharded) if scoring.needs_bursts else None
    recent = None if scoring.recent is None else recent_columns(sharded, bursts, scoring.recent)
    if scoring.hold_bursts:
        sharded = holding(sharded, bursts)
    scores = score_items(sharded, scoring.method)
    queue = review_queue(sharded, scores, bursts) if scoring.bombings else None
    return Scored(sharded.dimensions, scores, bursts, queue, recent)


def make_board(
    scored: Scored,
    settings: BoardSettings,
    *,
    scale_inferred: bool,
    item_ids: pl.Series,
    groups: Groups,
    inputs: dict[str, Notes],
    decisions: pl.DataFrame | None,
    rings: pl.DataFrame | None,
    give_back: Callable[[pl.DataFrame], Any],
    personal: PersonalTables,
) -> Board[Any]:
    """Put scores in order and summarise them. `decisions` is from `count_decisions`."""
    scores = scored.scores
    ranked = _ranked(scored, item_ids, settings.min_count)
    table = publishing.published(ranked, settings, inputs)
    classes = class_table(scores.groups, groups)
    ratings = int(scores.count.sum())
    lost = {name: float(loss.discounted.sum()) / ratings for name, loss in scores.losses.items()}
    summary: BoardSummary = {
        "inputs": inputs,
        "method": described(settings.scoring.method),
        "ratings": ratings,
        "raters": int(scores.groups.raters.sum()),
        "items": len(item_ids),
        "discounted": round(sum(lost.values(), 0.0), 9),
        "discounted_by": {name: round(part, 9) for name, part in lost.items()},
        "bursts": None if scored.bursts is None else len(scored.bursts),
        "items_under_min_count": len(item_ids) - len(ranked),
        "scale": list(scored.dimensions.scale),
        "scale_inferred": scale_inferred,
        "groups": groups.size,
        "groups_under_min_group": int((scores.groups.raters < settings.min_group).sum()),
        "disparity": _disparity(classes) if groups.attributes else [],
    }
    queue = None if scored.queue is None else with_item_ids(scored.queue, item_ids)
    if queue is not None and settings.catalogue is not None and settings.rollup is None:
        queue = publishing.with_titles(queue, settings.catalogue)
    renamed = {ITEM: settings.id_name}
    return Board(
        items=give_back(table.rename(renamed)),
        summary=summary,
        bombings=None if queue is None else give_back(queue.rename(renamed)),
        rings=None if rings is None else give_back(rings),
        _table=table,
        _scored=scored,
        _item_ids=item_ids,
        _classes=classes,
        _decisions=decisions,
        _give_back=give_back,
        _personal=personal,
    )


def _ranked(scored: Scored, item_ids: pl.Series, min_count: int) -> pl.DataFrame:
    scores = scored.scores
    columns = {name: getattr(scores, name) for name in _COLUMNS}
    table = pl.DataFrame({ITEM: item_ids, **columns}, nan_to_null=True)
    if scored.recent is not None:
        table = table.hstack(scored.recent)
    order = best_first(scores.score, scores.count, column_keys(item_ids), scored.dimensions.span)
    table = table.select(pl.all().gather(order)).filter(pl.col("count") >= min_count)
    return table.select(ITEM, pl.int_range(1, pl.len() + 1).alias(RANK), pl.exclude(ITEM))


def _place(table: pl.DataFrame, item_id: object) -> str:
    """An item's place on each board that it is on, in words."""
    category = publishing.category_of(table)
    sized = table.select(ITEM, RANK, size=pl.len().over(category) if category else pl.len())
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
