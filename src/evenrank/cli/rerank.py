"""`evenrank rerank`."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

import evenrank as er
from evenrank.cli import delivery
from evenrank.cli.item_options import HISTORY_HELP, ITEMS_HELP, needed_items
from evenrank.cli.options import Output, Share
from evenrank.cli.policy_flags import FIRST, PolicyFlags
from evenrank.cli.reading_options import Common
from evenrank.errors import InputError

if TYPE_CHECKING:
    from evenrank.reranking.policy.stated import StatedPolicy

_VALUES_SHOWN = 12
_FIRST = Parameter(group=FIRST)
_MORE = Parameter(group=Group("Save, load and explain", sort_key=1.5))
_BUDGET = Parameter(group=Group("Or state a budget", sort_key=2.5))


def rerank(
    candidates: Path,
    /,
    *,
    policy: Annotated[Path | None, _FIRST] = None,
    items: Annotated[Path | None, _FIRST, Parameter(help=ITEMS_HELP)] = None,
    history: Annotated[Path | None, _FIRST, Parameter(help=HISTORY_HELP)] = None,
    output: Annotated[Output, _FIRST] = None,
    save: Annotated[Path | None, _MORE] = None,
    load: Annotated[Path | None, _MORE] = None,
    explain: Annotated[bool, _MORE] = False,
    shortfalls_out: Annotated[Path | None, _MORE] = None,
    live: Annotated[bool, _MORE] = False,
    plot: Annotated[Path | None, _MORE] = None,
    max_loss: Annotated[Share, _BUDGET] = None,
    test: Annotated[Path | None, _BUDGET] = None,
    flags: PolicyFlags = PolicyFlags(),
    common: Common = Common(),
) -> int:
    """Turn a recommender's candidates into lists that give protected items more exposure.

    For example:
      evenrank rerank candidates.parquet --items items.csv --history ratings.csv \\
          --policy policy.toml -o lists.csv

    Args:
        candidates: A table of user_id or request_id, item_id, and score or rank.
        policy: A policy.toml, or a saved policy to fit again. Flags may add, but not contradict.
        output: The lists, as .csv, .tsv, .parquet, .jsonl or .xlsx; by default, standard output.
        save: Save the fitted policy here, for --load or for evenrank serve.
        load: Apply a saved policy, with no refit. --items refreshes its catalogue, and one with
            --unseen or --inserts needs --history.
        explain: Add each item's original rank, and the constraint that moved it.
        shortfalls_out: Write the best-effort floors that were out of reach here.
        live: Replay a log in order of timestamp, with prices that follow it, as serve would.
        plot: With --live, draw the shares over time beside those of fixed prices, as .png or .svg.
        max_loss: Buy as much exposure as this relative loss of nDCG allows, as in 0.02.
        test: For --max-loss, a table of the held-out user_id and item_id that nDCG is measured on.
    """
    from evenrank.reranking.pacing.replay import LOG
    from evenrank.reranking.policy.opening import floors_file, open_policy
    from evenrank.tables.candidates.chunks import read_candidates
    from evenrank.tables.columns import CANDIDATES
    from evenrank.tables.files.writing import check_outputs, check_table_format, write_table

    settings = flags.settings()
    floors = Path(settings["floors"]) if "floors" in settings else floors_file(policy)
    inputs = candidates, items, history, test, floors, policy, load
    check_outputs((output, save, shortfalls_out, plot), inputs)
    check_table_format(output, shortfalls_out)
    if plot is not None and not (live and plot.suffix.lower() in (".png", ".svg")):
        raise InputError("--plot goes with --live, and names a .png or .svg file.")
    if (max_loss is None) != (test is None):
        raise InputError(
            "--max-loss and --test FILE go together: a loss of the recommender's own score is no "
            "stand-in for a loss of nDCG."
        )
    role = LOG if live else CANDIDATES
    asked = settings.get("k", [None])
    budget: dict[str, Any] = {}
    read: Any
    if load is not None:
        if policy or test or asked[1:] or settings.keys() - {"k"}:
            raise InputError(
                "A loaded policy has its own settings. Give only --items, --history and one -k."
            )
        reranker = er.Reranker.load(load, history=history, **common.reading())
        reranker = reranker.with_items(items) if items else reranker
        read = read_candidates(candidates, reranker.sources.reading, role)
    else:
        if policy is not None and items is None:
            raise InputError(
                "A policy is fitted to the items: name their table with --items FILE. To apply a "
                "saved one as it is, give --load in place of --policy."
            )
        given = settings | common.reading()
        stated = open_policy(policy, given) if max_loss is None else _with_share_open(policy, given)
        arguments = {"items": needed_items(items), "history": history, **stated.keywords()}
        read = read_candidates(candidates, stated.reading, role)
        if max_loss is None:
            reranker = er.Reranker(method=stated.method, **arguments).fit(read, stated.lengths)
        else:
            arguments |= {"test": test, "max_loss": max_loss, "start": stated.method}
            _, reranker, budget["budget"] = er.targets_for_loss(read, k=stated.lengths, **arguments)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The summary has them.
        if live:
            lists, shares, summary = reranker.live().replay(read, asked[0], explain=explain)
        else:
            lists, summary = reranker.rerank_with_summary(read, asked[0], explain=explain)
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


def _with_share_open(policy: Path | None, given: Mapping[str, Any]) -> "StatedPolicy":
    """The `Targets` that a budget starts from."""
    from evenrank.reranking.policy.opening import open_policy

    refusal = InputError(
        "--max-loss finds the share itself: state no share, and no method but targets."
    )
    if "share" in given:
        raise refusal
    try:
        return open_policy(policy, {**given, "share": 0.0})
    except InputError as error:
        raise (refusal if error.option == "share" else error) from None


def describe(summary: Mapping[str, Any]) -> Iterator[str]:
    """A re-ranking's summary in words."""
    from evenrank.reranking.fitting.results import prices_in_words, ration_in_words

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
        yield from prices_in_words(fit)
        if rest := fit.get("best_effort"):
            yield (
                f"  {rest['floors']:,} best-effort floors: {rest['short']:,} out of reach, which "
                f"--shortfalls-out lists; never shown, {rest['never_shown_before']:,} before and "
                f"{rest['never_shown_after']:,} after"
            )
            yield from (f"  {line}" for line in ration_in_words(rest["ration"]))
    if budget := summary.get("budget"):
        yield (
            f"nDCG loss: {budget['held_out_loss']:.2%} (95% interval {budget['held_out_low']:.2%} "
            f"to {budget['held_out_high']:.2%}) on {budget['held_out_users']:,} test users. The "
            f"budget of {budget['max_loss']:.2%} must also hold a margin for chance."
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
