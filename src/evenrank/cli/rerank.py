"""`evenrank rerank`."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import evenrank as er
from evenrank.cli import delivery
from evenrank.cli.item_options import GuardOptions, ItemOptions
from evenrank.cli.method_options import Reranking, TargetOptions, chosen_method
from evenrank.cli.options import Output, split_list
from evenrank.cli.reading_options import Common
from evenrank.errors import InputError

_VALUES_SHOWN = 12


def rerank(
    candidates: Path,
    /,
    *,
    output: Output = None,
    k: Annotated[str | None, Parameter(name="-k")] = None,
    explain: bool = False,
    live: bool = False,
    plot: Path | None = None,
    shortfalls_out: Path | None = None,
    save: Path | None = None,
    load: Path | None = None,
    item_options: ItemOptions = ItemOptions(),
    guards: GuardOptions = GuardOptions(),
    reranking: Reranking = Reranking(),
    targets: TargetOptions = TargetOptions(),
    common: Common = Common(),
) -> int:
    """Turn a recommender's candidates into lists that give protected items more exposure.

    For example:
      evenrank rerank candidates.parquet --items items.csv --history ratings.csv \\
          --protect genre=Horror,Music --share 0.4 --cap seller=2 -o lists.csv

    Args:
        candidates: A table of user_id or request_id, item_id, and score or rank.
        output: The lists, as .csv, .tsv, .parquet, .jsonl or .xlsx; by default, standard output.
        k: The length of a list: 10, or what a loaded policy was fitted for. Several, as in
            10,5,24, are all fitted, and the lists are of the first.
        explain: Add each item's original rank, and the constraint that moved it.
        live: Replay a log in order of timestamp, with prices that follow it, as serve would.
        plot: With --live, draw the shares over time beside those of fixed prices, as .png or .svg.
        shortfalls_out: Write the best-effort floors that were out of reach here.
        save: Save the policy here, for --load or for evenrank serve.
        load: Apply a saved policy, with no refit. --items refreshes its catalogue, and one with
            --unseen needs --history.
    """
    from evenrank.reranking.pacing.replay import LOG
    from evenrank.reranking.policy.policy import checked_lengths
    from evenrank.tables.candidates.chunks import read_candidates
    from evenrank.tables.columns import CANDIDATES
    from evenrank.tables.files.writing import check_outputs, check_table_format, write_table
    from evenrank.tables.reading import Reading

    inputs = candidates, item_options.items, item_options.history, targets.test, targets.floors
    check_outputs((output, save, shortfalls_out, plot), (*inputs, load))
    check_table_format(output, shortfalls_out)
    if plot is not None and not (live and plot.suffix.lower() in (".png", ".svg")):
        raise InputError("--plot goes with --live, and names a .png or .svg file.")
    role = LOG if live else CANDIDATES
    asked: list[Any] = [int(each) if each.isdecimal() else each for each in split_list(k or "10")]
    lengths = checked_lengths(asked)
    budget: dict[str, Any] = {}
    read: Any
    if load is not None:
        tables = ItemOptions(items=item_options.items, history=item_options.history)
        settings = item_options, guards, reranking, targets, len(lengths)
        if settings != (tables, GuardOptions(), Reranking(), TargetOptions(), 1):
            raise InputError(
                "A loaded policy has its own settings. Give only --items, --history and one -k."
            )
        reranker = er.Reranker.load(load, history=item_options.history, **common.reading())
        reranker = reranker.with_items(item_options.items) if item_options.items else reranker
        read = read_candidates(candidates, reranker.sources.reading, role)
    else:
        reading = Reading(**common.reading())
        method = chosen_method(reranking, targets, reading)
        arguments: dict[str, Any] = item_options.arguments() | asdict(guards) | common.reading()
        read = read_candidates(candidates, reading, role)
        if targets.max_loss is None:
            reranker = er.Reranker(method=method, **arguments).fit(read, lengths)
        else:
            arguments |= {"test": targets.test, "max_loss": targets.max_loss, "start": method}
            _, reranker, budget["budget"] = er.targets_for_loss(read, k=lengths, **arguments)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The summary has them.
        length = lengths[0] if k else None
        if live:
            lists, shares, summary = reranker.live().replay(read, length, explain=explain)
        else:
            lists, summary = reranker.rerank_with_summary(read, length, explain=explain)
    if plot is not None:
        from evenrank.report.live_plot import live_plot
        from evenrank.report.plots import save_plot

        save_plot(live_plot(shares), plot)
    if save is not None:
        reranker.save(save)
    if shortfalls_out is not None:
        write_table(reranker.shortfalls, shortfalls_out)
    delivery.deliver(lists, output, as_json=common.json)
    whole = {**summary, **budget}
    delivery.report(whole, describe(whole), as_json=common.json)
    return 1 if summary["missed"] else 0


def describe(summary: Mapping[str, Any]) -> Iterator[str]:
    """A re-ranking's summary in words."""
    left_out = ", ".join(summary["columns_left_out"])
    yield f"Features: {', '.join(summary['features'])}" + (left_out and f" (left out: {left_out})")
    yield f"Re-ranked {summary['users']:,} lists of {summary['k']} with {summary['method']}."
    if "share" in summary:
        yield f"Protected share: {_change(summary['share'])}"
        for row in summary["by_value"][:_VALUES_SHOWN]:
            yield f"  {row['feature']}={row['value']}: {_change(row)}"
        if len(summary["by_value"]) > _VALUES_SHOWN:
            yield f"  and {len(summary['by_value']) - _VALUES_SHOWN:,} more, which --json lists"
        yield f"Position-weighted exposure: {_change(summary['exposure'])}"
    if fit := summary.get("fit"):
        yield f"Prices for k={fit['k']}, within {fit['gap_to_bound']:.3%} of the best possible:"
        for side in ("floor", "ceiling"):
            for row in fit[f"{side}s"]:
                yield (
                    f"  {row['value']}: price {row['price']:.4f} for a {side} of {row[side]:.2%}; "
                    f"{row['after']:.2%} at the fit"
                )
        if rest := fit.get("best_effort"):
            yield (
                f"  {rest['floors']:,} best-effort floors: {rest['short']:,} out of reach, which "
                f"--shortfalls-out lists; never shown, {rest['never_shown_before']:,} before and "
                f"{rest['never_shown_after']:,} after"
            )
    if budget := summary.get("budget"):
        yield (
            f"nDCG loss: {budget['held_out_loss']:.2%} (95% interval {budget['held_out_low']:.2%} "
            f"to {budget['held_out_high']:.2%}) on {budget['held_out_users']:,} test users. The "
            f"rest of the budget of {budget['max_loss']:.2%} is a margin for chance."
        )
        if "worst_third" in budget:
            yield (
                f"  worst third of users, by length of history: the {budget['worst_third']}, "
                f"{budget['worst_third_loss']:.2%} ({budget['worst_third_loss_low']:.2%} to "
                f"{budget['worst_third_loss_high']:.2%})"
            )
    loss = summary["user_loss"]
    yield (
        f"Who pays, in scaled relevance: {loss['users_who_lose_nothing']:.0%} of users lose "
        f"nothing; median {loss['median']:.1%}, 90th percentile {loss['p90']:.1%}, "
        f"99th {loss['p99']:.1%}, most {loss['most']:.1%}."
    )
    yield from (line.capitalize() for line in delivery.counted(summary["counts"]))
    yield from summary["remarks"]


def _change(pair: Mapping[str, float]) -> str:
    return f"{pair['before']:.2%} before, {pair['after']:.2%} after"
