"""`evenrank tradeoff`."""

import runpy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from evenrank.cli import delivery
from evenrank.cli.item_options import GuardOptions, ItemOptions
from evenrank.cli.options import Output, shares, split_lists
from evenrank.cli.reading_options import Common
from evenrank.errors import InputError

_COSTS = "loss", "worst_third_loss", "value_loss", "setting"
_FOR_PROTECTED = *_COSTS, "share", "share_low", "share_high", "exposure", "reached"
_FOR_SELLERS = *_COSTS, "guarantee", "worst_off", "guarantee_of_all", "reached"
_FOR_INSERTS = *_COSTS, "guarantee_of_all", "inserts", "insert_hits", "reached"
"""The columns that a terminal shows, where the table has them."""


def tradeoff(
    candidates: Path,
    /,
    *,
    test: Path,
    output: Output = None,
    policy: Path | None = None,
    value: str | None = None,
    k: Annotated[int | None, Parameter(name="-k")] = None,
    methods: Annotated[tuple[str, ...], Parameter(name=["--methods", "--method"])] = (),
    custom: tuple[str, ...] = (),
    each: str | None = None,
    inserts: int = 0,
    losses: tuple[str, ...] = (),
    step: float | None = None,
    seed: int = 0,
    item_options: ItemOptions = ItemOptions(),
    guards: GuardOptions = GuardOptions(),
    common: Common = Common(),
) -> None:
    """Show what a policy costs, or the exposure that 1, 2 and 3% of nDCG buy each method.

    For example:
      evenrank tradeoff candidates.parquet --items items.csv --history ratings.csv \\
          --test test.csv --policy policy.toml --value margin -o tradeoff

    Args:
        candidates: A table of user_id, item_id, and score or rank.
        test: A table of the held-out user_id and item_id that nDCG is measured on.
        output: A folder for the curves and their figure; by default, only the main table is shown.
        policy: A policy.toml or a saved policy, to sweep from no change to as it is stated.
        value: A column of the test table or the items, as in margin, whose loss is added.
        k: The length of a list: 10, or the policy's first.
        methods: The methods to sweep, as in ofair,targets; by default, all.
        custom: A re-ranker of your own, as FILE.py:FUNCTION. Repeatable.
        each: Take the view of this feature's values, as in seller: what 95% of them are
            guaranteed, beside the baselines fairrec and lorenz.
        inserts: With --each, the most slots of a list for items that were no candidates.
        losses: The losses of nDCG to report on; by default 0.01,0.02,0.03.
        step: The distance between two settings: 0.01, or 0.05 with --each, or 0.1 with --policy.
        seed: The seed of the bootstrap.
    """
    from evenrank.evaluation import tradeoffs
    from evenrank.reranking.policy.opening import floors_file

    inputs = candidates, test, item_options.items, item_options.history, policy, floors_file(policy)
    names = "at_loss.csv", "curve.csv", "by_value.csv", "tradeoff.png"
    paths = delivery.folder_outputs(output, names, inputs)
    result = tradeoffs.tradeoff(
        candidates,
        test=test,
        policy=policy,
        value=value,
        k=k,
        methods=split_lists(map(str.lower, methods)) or None,
        custom=dict(map(_load_function, custom)),
        losses=shares(losses, "--losses") or tradeoffs.LOSSES,
        each=each,
        inserts=inserts,
        step=step,
        seed=seed,
        **item_options.arguments(),
        **guards.settings(),
        **common.reading(),
    )
    if paths:
        from evenrank.report.plots import policy_plot, save_plot, tradeoff_plot

        delivery.write_tables([result.at_loss, result.curve, result.by_value], paths)
        until_loss = max(tradeoffs.UNTIL_LOSS, *result.at_loss["loss"])
        figure = (
            policy_plot(result.curve, value, tradeoffs.CAVEAT)
            if policy
            else tradeoff_plot(result.curve, until_loss, value, tradeoffs.CAVEAT)
        )
        save_plot(figure, paths[-1])
    if not common.json:
        table = result.curve if policy else result.at_loss
        for_sellers = _FOR_INSERTS if "inserts" in table.columns else _FOR_SELLERS
        main = for_sellers if each else _FOR_PROTECTED
        shown = [name for name in ("method", *main) if name in table.columns]
        delivery.deliver_whole(table, shown, saved=bool(paths))
    summary = {**result.summary, "at_loss": result.at_loss.to_dicts()}
    delivery.report(summary, _describe(summary, value), as_json=common.json)


def _describe(summary: Mapping[str, Any], value: str | None) -> Iterator[str]:
    if value:
        yield f"The value of a hit is {summary['inputs']['test']['value']}."
    yield f"Unchanged: nDCG {summary['before']['ndcg']:.4f}{_gains(summary['before'])}."
    if stated := summary.get("as_stated"):
        yield f"As stated: nDCG {stated['ndcg']:.4f}{_gains(stated)}. That loses"
        for name, what in {"loss": "nDCG", "hits_loss": "hits", "value_loss": value}.items():
            if name in stated:
                interval = f"{stated[f'{name}_low']:.2%} to {stated[f'{name}_high']:.2%}"
                yield f"  {stated[name]:.2%} of the {what} ({interval})"
    yield "Intervals are 95%, over users."
    yield summary["caveat"]


def _gains(figures: Mapping[str, Any]) -> str:
    if "guarantee" in figures:
        return (
            f", guarantee {figures['guarantee']:.2f} within reach and "
            f"{figures['guarantee_of_all']:.2f} of all, never shown "
            f"{figures['never_shown_of_all']:,.0f}"
        )
    if not figures["share"]:
        return ""
    return f", protected share {figures['share']:.2%}, exposure {figures['exposure']:.2%}"


def _load_function(text: str) -> tuple[str, Any]:
    file, _, name = text.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"--custom {text!r} must be FILE.py:FUNCTION, with a file that exists.")
    function = runpy.run_path(file).get(name)
    if not callable(function):
        raise InputError(f"{file} defines no function {name!r}.")
    return name, function
