"""Why an item stands where it does, in words for its seller. No rater is named."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

import polars as pl

from evenrank.reputation.scoring import Scores
from evenrank.tables.columns import END, ITEM, SCORE, START
from evenrank.tables.ratings.decision_tables import ACCEPTS
from evenrank.tables.times import DAY

_REASONS = {
    "recency": "Older ratings count for less.",
    "trust": "The site's own signal of trust is missing from them, or is low.",
    "held": "They differ from the item's other ratings, and are held until a moderator decides.",
    "reputation": "Each rater counts by their reputation.",
    "groups": "Every group of raters gets the same say.",
    "prior": "A score that rests on few ratings is pulled towards the mean of the whole site.",
}
_SCHEMA = {
    "part": pl.String,
    "change": pl.Float64,
    SCORE: pl.Float64,
    "reason": pl.String,
    "ratings": pl.Int64,
    START: pl.Date,
    END: pl.Date,
}
_DECISION = ITEM, ACCEPTS, "of_account", START, END


def count_decisions(decided: pl.DataFrame) -> pl.DataFrame:
    """How many `ratings` of each item each decision covers, with no rater's id."""
    days = (pl.col(START) / DAY).floor(), (pl.col(END) / DAY).ceil()
    dated = decided.with_columns(each.cast(pl.Int32).cast(pl.Date) for each in days)
    return dated.group_by(_DECISION).agg(ratings=pl.len())


def explanation(
    scores: Scores, item: int, decisions: pl.DataFrame | None, held: pl.DataFrame | None, place: str
) -> pl.DataFrame:
    """The plain mean, the decisions on the item, what each stage changed, and its place.

    `decisions` is this item's part of `count_decisions`, and `held` has every item's held bursts.
    """
    score = float(scores.mean[item])
    count = int(scores.count[item])
    unchanged = {"change": 0.0, SCORE: score}
    mean = {"part": "mean", "reason": f"The plain mean of {_ratings(count)}.", "ratings": count}
    quoted = [] if decisions is None else quotes(decisions)
    rows: list[dict[str, Any]] = [unchanged | row for row in (mean, *quoted)]
    reasons = _REASONS | dict(scores.fit.discounts)
    for part, changes in scores.parts.items():
        score += float(changes[item])
        row = {"part": part, "change": float(changes[item]), SCORE: score}
        if part not in scores.losses:
            rows.append(row | {"reason": reasons[part]})
        elif count := int(scores.losses[part].ratings[item]):
            lost = scores.losses[part].discounted[item] / count
            effect = f"counted {max(lost, 0.01):.0%} less"
            if lost > 0.995 or part == "held":
                effect = "did not count"
            when = ""
            if part == "held" and held is not None:
                periods = held.filter(pl.col(ITEM) == item).select(START, END).cast(pl.Date)
                when = ", and".join(_period(start, end) for start, end in periods.rows())
                row |= {START: periods[START][0], END: periods[END][-1]}
            reason = f"{_ratings(count)}{when} {effect}. {reasons[part]}"
            rows.append(row | {"reason": reason, "ratings": count})
    rows.append({"part": "place", "change": 0.0, SCORE: score, "reason": place})
    return pl.DataFrame(rows, _SCHEMA)


def quotes(decisions: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """A row of an explanation for each decision on one item."""
    merged = decisions.group_by(_DECISION).agg(pl.col("ratings").sum()).sort(_DECISION)
    for _, accepts, of_account, start, end, count in merged.rows():
        which = _ratings(count) + (_period(start, end) if start else "")
        if of_account:
            which += " from reviewed accounts"
        reason = f"A moderator left out {which}. The mean and the score do not include them."
        if accepts:
            reason = f"A moderator accepted {which} as genuine."
        part = "accepted" if accepts else "excluded"
        yield {"part": part, "reason": reason, "ratings": count, START: start, END: end}


def _ratings(count: int) -> str:
    return f"{count:,} rating{'s' * (count != 1)}"


def _period(start: date, end: date) -> str:
    return f" from {start} to {end - timedelta(1)}"
