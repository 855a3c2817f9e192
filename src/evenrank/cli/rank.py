"""`evenrank rank`."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import evenrank as er
from evenrank.cli import delivery
from evenrank.cli.options import Output
from evenrank.cli.rater_options import Ranking, Raters
from evenrank.cli.reading_options import Common


def rank(
    ratings: Path,
    /,
    *,
    output: Output = None,
    min_count: int = 1,
    items: Path | None = None,
    per: str | None = None,
    half_life: float | None = None,
    exclude: Path | None = None,
    trust: str | None = None,
    previous: Path | None = None,
    explain: str | None = None,
    raters_out: Path | None = None,
    bombings_out: Path | None = None,
    raters: Raters = Raters(),
    ranking: Ranking = Ranking(),
    common: Common = Common(),
) -> None:
    """Turn ratings into a leaderboard that resists spam and gives no group less say.

    For example:
      evenrank rank ratings.csv --users users.csv --by gender,age -o board.csv

    Args:
        ratings: A table of item_id, rating and, where there are any, user_id and timestamp.
        output: The board, as .csv, .tsv, .parquet, .jsonl or .xlsx; by default, standard output.
        min_count: Leave items with fewer ratings off the board.
        items: A table of item_id, a title to put on the board, and the column that --per names.
        per: Make a board for each value of this column of --items.
        half_life: The days after which a rating counts half.
        exclude: A table of item_id, start and end: periods to leave out.
        trust: A column of the ratings or of --users that says what a rating counts for, from 0 to
            1 or true or false, such as a verified purchase.
        previous: An earlier board, for each item's last place and its change.
        explain: Say why this item has its place, in words for its seller, in place of the board
            on standard output.
        raters_out: Write each rater's reputation here. This is personal data.
        bombings_out: Write the bursts of ratings that look like a bombing here, for review.
    """
    from evenrank.tables.files.writing import check_outputs, check_table_format, write_table

    outputs = output, raters_out, bombings_out
    check_outputs(outputs, (ratings, raters.users, items, exclude, previous))
    check_table_format(*outputs)
    arguments, reading = raters.arguments(), common.reading()
    board = er.rank(
        ratings,
        method=ranking.build(),
        min_count=min_count,
        items=items,
        per=per,
        half_life=half_life,
        exclude=exclude,
        trust=trust,
        previous=previous,
        bombings=bombings_out is not None,
        **arguments,
        **reading,
    )
    summary: dict[str, Any] = dict(board.summary)
    why = None if explain is None else board.explain(explain)
    if bombings_out is not None and board.bombings is not None:
        write_table(board.bombings, bombings_out)
        summary["periods_to_review"] = len(board.bombings)
    if raters_out is not None:
        # Raw and corrected values side by side would reveal each rater's group.
        write_table(board.raters.select("user_id", "reputation"), raters_out)
    if why is None or output is not None:
        delivery.deliver(board.items, output, as_json=common.json)
    if why is not None:
        summary["explanation"] = why.to_dicts()
        delivery.deliver(
            why.select(why.columns[:4]) if sys.stdout.isatty() else why, None, as_json=common.json
        )
    delivery.report(summary, describe(summary), as_json=common.json)


def describe(summary: Mapping[str, Any]) -> Iterator[str]:
    """A board's summary in words."""
    low, high = summary["scale"]
    yield (
        f"Ranked {summary['items']:,} items from {summary['ratings']:,} ratings by "
        f"{summary['raters']:,} raters with {summary['method']}, on the scale {low:g}:{high:g}"
        + (" (inferred)." if summary["scale_inferred"] else ".")
    )
    if summary["discounted_by"]:
        parts = ", ".join(f"{name} {part:.1%}" for name, part in summary["discounted_by"].items())
        yield f"Discounted {summary['discounted']:.1%} of all ratings: {parts}."
    if summary["bursts"] is None and summary["method"].startswith("Robust"):
        yield "No dates were read, so no burst can be seen. See --columns timestamp=NAME."
    if summary["disparity"]:
        yield f"Largest gap in mean reputation between classes, over {summary['groups']:,} groups:"
    for row in summary["disparity"]:
        yield (
            f"  {row['attribute']}: {row['before']:.4f} before, {row['after']:.4f} after; "
            f"least weight per rating {row['least_weight_per_rating']:.1%} of everyone's"
        )
    if any(row["least_weight_per_rating"] < 0.9 for row in summary["disparity"]):
        yield "A heavily discounted class still has less say. Merge small classes, or use --bins."
    counts = ["bursts", "items_under_min_count"]
    counts += ["groups_under_min_group"] * summary["method"].startswith("Agreement")
    yield from delivery.counted({name.capitalize(): summary[name] for name in counts})
    if "periods_to_review" in summary:
        yield f"Periods that look like a bombing: {summary['periods_to_review']:,}"
