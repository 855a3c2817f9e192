"""`rank` on one machine: ratings in, a leaderboard out."""

from collections.abc import Sequence
from typing import Unpack

from evenrank.reputation.board import Board, make_board, score_board
from evenrank.reputation.explanation import count_decisions
from evenrank.reputation.grouped_ratings import GroupedRatings
from evenrank.reputation.methods.base import RankingMethod
from evenrank.reputation.personal import LocalTables
from evenrank.reputation.review.rings import ring_table
from evenrank.reputation.scoring import checked_method
from evenrank.reputation.settings import BoardSettings, Scoring
from evenrank.tables.frames import Frame, Source
from evenrank.tables.ratings.checked import RatingOptions, Scale, check_some_left, read_ratings
from evenrank.tables.ratings.decision_matches import check_matches
from evenrank.tables.ratings.decision_tables import read_decisions
from evenrank.tables.ratings.decisions import roll_up
from evenrank.tables.ratings.groups import check_attributes_given
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import TableLike
from evenrank.tables.usage import checks_keywords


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
    rollup: str | None = None,
    half_life: float | None = None,
    recent: int | None = None,
    trust: str | None = None,
    exclude: TableLike | None = None,
    accept: TableLike | None = None,
    hold_bursts: bool = False,
    previous: TableLike | None = None,
    bombings: bool = False,
    rings: bool = False,
    **options: Unpack[ReadOptions],
) -> Board[Frame]:
    """Turn ratings into a leaderboard that discounts suspect accounts and gives no group less say.

    Args:
        ratings: `item_id`, `rating` and, where there are any, `user_id` and `timestamp`.
        users: `user_id` and the raters' attributes.
        by: The attributes that reputation is made independent of, jointly.
        scale: The lowest and highest rating; by default, those found.
        method: `Robust()` by default, or `Agreement()`, `Bayes()`, `Mean()` or one of your own.
        min_group: Under `Agreement`, smaller groups do not set the common mean and deviation.
        min_count: Items with fewer ratings are left off the board.
        items: `item_id`, a title to carry onto the board, and the column of `per` or `rollup`.
        per: Rank within each value of this column of `items`.
        rollup: Rank the values of this column of `items`, such as sellers, in place of the items.
            One rater's ratings within a value count once, as their mean.
        half_life: The days after which a rating counts half.
        recent: Add `recent_mean`, `recent_count` and `recent_burst`, for so many days up to the
            newest rating.
        trust: A column of the ratings, or else of the users, that says what a rating counts for:
            from 0 to 1, or true or false. An empty cell is 0.
        exclude: A table, or a list of tables, of what to leave out: periods as `item_id`, `start`
            and `end`, accounts as `user_id`, and reviews as `review_id`. Rows of `bombings` and
            `rings` will do.
        accept: Likewise, of what is genuine. It is never held, and `Robust` does not discount it.
        hold_bursts: Leave the ratings of every burst out of the scores until it is accepted.
        previous: An earlier board. It adds `previous_rank`, and the places risen as `change`.
        bombings: Also list the bursts and piles for review, as the board's `bombings`.
        rings: Also list the accounts that lift the same items together, as the board's `rings`.
        **options: The reading options, such as `columns`.

    Returns:
        The board. Its tables are of the kind that `ratings` is, and Polars frames for a path.

    Raises:
        InputError: If a table cannot be read, or the settings do not fit it. The message names
            the cause and the way out.

    Examples:
        >>> import polars as pl
        >>> import evenrank as er
        >>> ratings = pl.DataFrame(
        ...     {"user_id": [1, 2, 3, 1, 2], "item_id": list("aaabb"), "rating": [5, 4, 1, 3, 4]}
        ... )
        >>> er.rank(ratings).items["item_id"].to_list()
        ['b', 'a']
        >>> board = er.rank(ratings, exclude=pl.DataFrame({"user_id": [3]}))
        >>> board.items.select("item_id", "rank", "mean").rows()
        [('a', 1, 4.5), ('b', 2, 3.5)]
    """
    reading = Reading(**options)
    check_attributes_given(users, by, trust)
    settings = BoardSettings(
        scoring=Scoring(checked_method(method), bombings, hold_bursts, recent),
        reading=reading,
        min_group=min_group,
        min_count=min_count,
        half_life=half_life,
        items=items,
        per=per,
        rollup=rollup,
        previous=previous,
    )
    decisions = read_decisions(reading, exclude=exclude, accept=accept, rollup=settings.values)
    read = read_ratings(ratings, reading, RatingOptions(scale, settings.dates, trust, decisions))
    ringed = ring_table(read) if rings else None
    if settings.values is not None:
        read = roll_up(read, settings.values, decisions)
        check_some_left(len(read.items), read.notes)
    check_matches(decisions, read.matches, read.notes["source"])
    data = GroupedRatings.of(read, users, by, min_group, reading, trust=trust)
    scored = score_board(settings.scoring, data.sharded(half_life))
    return make_board(
        scored,
        settings,
        scale_inferred=scale is None,
        item_ids=read.item_ids,
        groups=data.groups,
        inputs=data.inputs | (decisions.inputs if decisions else {}),
        decisions=None if read.decided is None else count_decisions(read.decided),
        rings=ringed,
        give_back=read.kind.give_back,
        personal=LocalTables(
            scored.scores, read.item_ids, read.decided, read.kind, settings.id_name
        ),
    )
