"""Why an item stands where it does, in words for its seller. No rater is named."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

import polars as pl

from evenrank.reputation.review.bursts import Bursts
from evenrank.reputation.scoring import Scores
from evenrank.tables.columns import END, SCORE, START

_REASONS = {
    "recency": "Older ratings count for less.",
    "trust": "The site's own signal of trust is missing from them, or is low.",
    "bursts": "They came in a burst: far more ratings than usual, at one end of the scale.",
    "reputation": "Their raters often stand far from everyone else, or have rated very little.",
    "quotas": "Accounts of one kind gave one rating far more often than they gave the others.",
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


def explanation(scores: Scores, item: int, place: str) -> pl.DataFrame:
    """The plain mean, what each stage changed, and the item's place."""
    score, count = float(scores.mean[item]), int(scores.count[item])
    reason = f"The plain mean of {_ratings(count)}."
    rows: list[dict[str, Any]] = [
        {"part": "mean", "change": 0.0, SCORE: score, "reason": reason, "ratings": count}
    ]
    for part, changes in scores.parts.items():
        score += float(changes[item])
        row = {"part": part, "change": float(changes[item]), SCORE: score}
        if part not in scores.losses:
            reason = "Raters who disagree with the rest count for less."
            rows.append(row | {"reason": reason if part == "reputation" else _REASONS.get(part)})
        elif (loss := scores.losses[part]).ratings[item]:
            count, lost = int(loss.ratings[item]), loss.discounted[item] / loss.ratings[item]
            when = ""
            if part == "bursts" and scores.bursts is not None:
                periods = list(_periods(scores.bursts, item))
                when = " " + ", and ".join(
                    f"from {start} to {end - timedelta(1)}" for start, end in periods
                )
                row |= {START: periods[0][0], END: periods[-1][1]}
            effect = "did not count" if lost > 0.995 else f"counted {max(lost, 0.01):.0%} less"
            reason = f"{_ratings(count)}{when} {effect}. {_REASONS[part]}"
            rows.append(row | {"reason": reason, "ratings": count})
    rows.append({"part": "place", "change": 0.0, SCORE: score, "reason": place})
    return pl.DataFrame(rows, _SCHEMA)


def _ratings(count: int) -> str:
    return f"{count:,} rating{'s' * (count != 1)}"


def _periods(bursts: Bursts, item: int) -> Iterator[tuple[date, date]]:
    own = slice(*bursts.offsets[item : item + 2])
    start, end = (pl.Series(days[own]).cast(pl.Date) for days in (bursts.start, bursts.end))
    return zip(start, end, strict=True)
