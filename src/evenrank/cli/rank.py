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
    rollup: str | None = None,
    half_life: float | None = None,
    recent: int | None = None,
    trust: str | None = None,
    exclude: tuple[Path, ...] = (),
    accept: tuple[Path, ...] = (),
    hold_bursts: bool = False,
    previous: Path | None = None,
    explain: str | None = None,
    raters_out: Path | None = None,
    ratings_out: Path | None = None,
    bombings_out: Path | None = None,
    rings_out: Path | None = None,
    raters: Raters = Raters(),
    ranking: Ranking = Ranking(),
    common: Common = Common(),
) -> None:
    """Turn ratings into a leaderboard that discounts suspect accounts and gives no group less say.

    For example:
      evenrank rank ratings.csv --users users.csv --by gender,age -o board.csv

    Args:
        ratings: A table of item_id, rating and, where there are any, user_id and timestamp.
        output: The board, as .csv, .tsv, .parquet, .jsonl or .xlsx; by default, standard output.
        min_count: Leave items with fewer ratings off the board.
        items: A table of item_id, a title to put on the board, and the column of --per or --rollup.
        per: Make a board for each value of this column of --items.
        rollup: Rank the values of this column of --items, such as sellers, in place of the items.
        half_life: The days after which a rating counts half.
        recent: Add the mean and count of so many latest days, and whether a burst falls in them.
        trust: A column of the ratings or of --users that says what a rating counts for, from 0 to
            1 or true or false, such as a verified purchase.
        exclude: A table of what to leave out: periods (item_id, start, end), accounts (user_id) or
            reviews (review_id). Rows of --bombings-out and --rings-out will do. Repeatable.
        accept: Likewise, of what is genuine: it is never held, and robust does not discount it.
        hold_bursts: Leave the ratings of every burst out of the scores until it is accepted.
        previous: An earlier board, for each item's last place and its change.
        explain: Say why this item has its place, in words for its seller, in place of the board
            on standard output.
        raters_out: Write each rater's reputation here. This is personal data. Under agreement it is
            corrected by group, and can reveal a rater's; otherwise it does not depend on --by.
        ratings_out: Write each rating's weight and reason here. This is personal data.
        bombings_out: Write the bursts and piles of ratings here, for a person to review.
        rings_out: Write the accounts that lift the same items together here, for a person to
            review. This is personal data.
    """
    from evenrank.tables.files.writing import check_outputs, check_table_format, write_table

    outputs = output, raters_out, ratings_out, bombings_out, rings_out
    check_outputs(outputs, (ratings, raters.users, items, *exclude, *accept, previous))
    check_table_format(*outputs)
    method = ranking.build()
    board = er.rank(
        ratings,
        method=method,
        min_count=min_count,
        items=items,
        per=per,
        half_life=half_life,
        rollup=rollup,
        recent=recent,
        trust=trust,
        exclude=exclude,
        accept=accept,
        hold_bursts=hold_bursts,
        previous=previous,
        bombings=bombings_out is not None,
        rings=rings_out is not None,
        **raters.arguments(),
        **common.reading(),
    )
    summary: dict[str, Any] = dict(board.summary)
    why = None if explain is None else board.explain(explain)
    if bombings_out is not None and board.bombings is not None:
        write_table(board.bombings, bombings_out)
        summary["periods_to_review"] = len(board.bombings)
    if rings_out is not None and board.rings is not None:
        write_table(board.rings, rings_out)
        summary["accounts_to_review"] = len(board.rings)
    if ratings_out is not None:
        write_table(board.ratings, ratings_out)
    if raters_out is not None:
        # A corrected reputation can reveal its rater's group, but it is the paper's result.
        column = "reputation" if isinstance(method, er.Agreement) else "raw_reputation"
        write_table(board.raters.select("user_id", reputation=column), raters_out)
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
    if summary["bursts"] is None and "periods_to_review" in summary:
        yield "No dates were read, so no burst can be seen. See --columns timestamp=NAME."
    if summary["disparity"]:
        yield f"Largest gap in mean reputation between classes, over {summary['groups']:,} groups:"
    for row in summary["disparity"]:
        yield (
            f"  {row['attribute']}: {row['before']:.4f} before, {row['after']:.4f} after; "
            f"least weight per rating {row['least_weight_per_rating']:.1%} of everyone's"
        )
    if any(row["least_weight_per_rating"] < 0.9 for row in summary["disparity"]):
        yield (
            "A heavily discounted class still has less say: its factor is bounded, most of all on "
            "items with few ratings. If the class is small, merge it, or use --bins."
        )
    counts = ["bursts", "items_under_min_count"]
    counts += ["groups_under_min_group"] * summary["method"].startswith("Agreement")
    yield from delivery.counted({name.capitalize(): summary[name] for name in counts})
    if "periods_to_review" in summary:
        yield f"Bursts and piles to review: {summary['periods_to_review']:,}"
    if "accounts_to_review" in summary:
        yield f"Accounts in rings to review: {summary['accounts_to_review']:,}"
