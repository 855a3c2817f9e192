"""`evenrank rerank`."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import evenrank as er
from evenrank.cli import terminal
from evenrank.cli.item_options import ItemOptions
from evenrank.cli.options import (
    Output,
    Share,
    assignments,
    build_method,
    share,
    split_list,
    split_lists,
    value_shares,
)
from evenrank.cli.reading_options import Common
from evenrank.errors import InputError

if TYPE_CHECKING:
    from evenrank.reranking.method import RerankingMethod
    from evenrank.tables.reading import Reading

_VALUES_SHOWN = 12


@Parameter(name="*", group="Method")
@dataclass(frozen=True, kw_only=True)
class Reranking:
    """The choice of a re-ranking method."""

    method: str | None = None
    """boost (the default), ofair, mmr, mmr-tolerance, mmr-fairness, xquad, far, pfar, fair-topk."""
    relevance_weight: float | None = None
    """From 0 to 1, where 1 keeps the recommender's order; 0.9 by default."""
    similarity: Literal["sum", "max"] | None = None
    """Under ofair and mmr, which similarity to the chosen items counts; sum by default."""
    feature: str | None = None
    """Under far and pfar, the feature whose values are the groups."""
    proportion: float | None = None
    """Under fair-topk, the protected share of a fair list; 0.5 by default."""
    significance: float | None = None
    """Under fair-topk, the chance that a fair list fails; 0.1 by default."""


@Parameter(name="*", group="Or state the outcome")
@dataclass(frozen=True, kw_only=True)
class TargetOptions:
    """The options that select `Targets`."""

    share: Share = None
    """The least share of all slots that is protected, as in 0.4."""
    at_least: tuple[str, ...] = ()
    """A floor for one value, as in country=CA:0.03. Repeatable."""
    at_most: tuple[str, ...] = ()
    """A ceiling for one value, as in own_brand=yes:0.3. Repeatable."""
    each: tuple[str, ...] = ()
    """For every value of a feature, a part of its fair share, as in seller=0.25. Best effort."""
    floors: Path | None = None
    """A table of stated shares, such as seller and share. Best effort."""
    measure: Literal["slots", "exposure"] | None = None
    """Count slots (the default), or exposure, which weighs a slot by its position."""
    max_loss: Share = None
    """Buy as much exposure as this relative loss of nDCG allows, as in 0.02. Needs --test."""
    test: Path | None = None
    """A table of the held-out user_id and item_id that nDCG is measured on."""
    max_user_loss: Share = None
    """The most of their list's scaled relevance that any one user gives up, as in 0.1."""
    costs: Literal["history", "scores"] | None = None
    """Estimate what a swap costs from the history too (the default), or from scores alone."""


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
        load: Apply a saved policy, with no refit. --items refreshes its catalogue.
    """
    from evenrank.reranking.policy import checked_lengths
    from evenrank.reranking.replay import LOG
    from evenrank.tables.candidates import read_candidates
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
        settings = item_options, reranking, targets, len(lengths)
        if settings != (ItemOptions(items=item_options.items), Reranking(), TargetOptions(), 1):
            raise InputError(
                "A loaded policy brings its own settings: only --items, and one -k, can change."
            )
        reranker = er.Reranker.load(load, **common.reading())
        reranker = reranker.with_items(item_options.items) if item_options.items else reranker
        read = read_candidates(candidates, reranker.sources.reading, role)
    else:
        reading = Reading(**common.reading())
        method = _method(reranking, targets, reading)
        arguments: dict[str, Any] = {**item_options.arguments(), **common.reading()}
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
    terminal.deliver(lists, output, as_json=common.json)
    terminal.report({**summary, **budget}, describe({**summary, **budget}), as_json=common.json)
    return 1 if summary["missed"] else 0


def _method(reranking: Reranking, targets: TargetOptions, reading: "Reading") -> "RerankingMethod":
    from evenrank.reranking.policy import METHODS
    from evenrank.tables.floors import read_floors

    settings = asdict(reranking) | asdict(targets)
    name, max_loss, test = (settings.pop(each) for each in ("method", "max_loss", "test"))
    settings["at_least"] = value_shares(targets.at_least, "--at-least") or None
    settings["at_most"] = value_shares(targets.at_most, "--at-most") or None
    settings["each"] = (
        dict(assignments(split_lists(targets.each), "--each seller=0.25", share)) or None
    )
    settings["floors"] = targets.floors and read_floors(targets.floors, reading)
    if (max_loss is None) != (test is None):
        raise InputError(
            "--max-loss and --test FILE go together: a loss of the recommender's own score is no "
            "stand-in for a loss of nDCG."
        )
    if max_loss is not None:
        if targets.share is not None or name not in (None, "targets"):
            raise InputError("--max-loss finds the share itself: leave out --share and --method.")
        settings["share"] = 0.0
    stated = any(
        settings[each] is not None for each in ("share", "at_least", "at_most", "each", "floors")
    )
    return build_method(METHODS, name or ("targets" if stated else "boost"), **settings)


def describe(summary: Mapping[str, Any]) -> Iterator[str]:
    """A re-ranking's summary in words."""
    left_out = ", ".join(summary["columns_left_out"])
    yield f"Features: {', '.join(summary['features'])}" + (left_out and f" (left out: {left_out})")
    yield f"Re-ranked {summary['users']:,} lists of {summary['k']} with {summary['method']}."
    if "share" in summary:
        yield f"Protected share: {_change(summary['share'])}"
        yield f"Position-weighted exposure: {_change(summary['exposure'])}"
        for row in summary["by_value"][:_VALUES_SHOWN]:
            yield f"  {row['feature']}={row['value']}: {_change(row)}"
        if len(summary["by_value"]) > _VALUES_SHOWN:
            yield f"  and {len(summary['by_value']) - _VALUES_SHOWN:,} more, which --json lists"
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
    loss = summary["user_loss"]
    yield (
        f"Who pays, in scaled relevance: {loss['users_who_lose_nothing']:.0%} of users lose "
        f"nothing; median {loss['median']:.1%}, 90th percentile {loss['p90']:.1%}, "
        f"99th {loss['p99']:.1%}, most {loss['most']:.1%}."
    )
    yield from (line.capitalize() for line in terminal.counted(summary["counts"]))
    yield from summary["remarks"]


def _change(pair: Mapping[str, float]) -> str:
    return f"{pair['before']:.2%} before, {pair['after']:.2%} after"
