"""`evenrank tradeoff`."""

import runpy
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from evenrank.cli import delivery
from evenrank.cli.item_options import GuardOptions, ItemOptions
from evenrank.cli.options import Output, shares, split_lists
from evenrank.cli.reading_options import Common
from evenrank.errors import InputError


def tradeoff(
    candidates: Path,
    /,
    *,
    test: Path,
    output: Output = None,
    k: Annotated[int, Parameter(name="-k")] = 10,
    methods: Annotated[tuple[str, ...], Parameter(name=["--methods", "--method"])] = (),
    custom: tuple[str, ...] = (),
    each: str | None = None,
    losses: tuple[str, ...] = (),
    step: float | None = None,
    seed: int = 0,
    item_options: ItemOptions = ItemOptions(),
    guards: GuardOptions = GuardOptions(),
    common: Common = Common(),
) -> None:
    """Sweep the re-rankers, and show the exposure that 1, 2 and 3% of nDCG buy.

    For example:
      evenrank tradeoff candidates.parquet --items items.csv --history ratings.csv \\
          --protect genre=Horror --test test.csv -o tradeoff

    Args:
        candidates: A table of user_id, item_id, and score or rank.
        test: A table of the held-out user_id and item_id that nDCG is measured on.
        output: A folder for the curves and their figure; by default, only the main table is shown.
        k: The length of a list.
        methods: The methods to sweep, as in ofair,targets; by default, all.
        custom: A re-ranker of your own, as FILE.py:FUNCTION. Repeatable.
        each: Take the view of this feature's values, as in seller: what 95% of them are
            guaranteed, beside the baselines fairrec and lorenz.
        losses: The losses of nDCG to report on; by default 0.01,0.02,0.03.
        step: The distance between two settings of a method: 0.01, or 0.05 with --each.
        seed: The seed of the bootstrap.
    """
    from evenrank.evaluation import tradeoffs

    inputs = candidates, test, item_options.items, item_options.history
    names = "at_loss.csv", "curve.csv", "by_value.csv", "tradeoff.png"
    paths = delivery.folder_outputs(output, names, inputs)
    result = tradeoffs.tradeoff(
        candidates,
        test=test,
        k=k,
        methods=split_lists(map(str.lower, methods)) or None,
        custom=dict(map(_load_function, custom)),
        losses=shares(losses, "--losses") or tradeoffs.LOSSES,
        each=each,
        step=step,
        seed=seed,
        **item_options.arguments(),
        **guards.settings(),
        **common.reading(),
    )
    if paths:
        from evenrank.report.plots import save_plot, tradeoff_plot

        delivery.write_tables([result.at_loss, result.curve, result.by_value], paths)
        until_loss = max(tradeoffs.UNTIL_LOSS, *result.at_loss["loss"])
        save_plot(tradeoff_plot(result.curve, until_loss), paths[-1])
    before = result.summary["before"]
    if each is None:
        main = ["share", "share_low", "share_high", "exposure"]
        was = f"protected share {before['share']:.2%}, exposure {before['exposure']:.2%}"
    else:
        main = ["guarantee", "worst_off", "never_shown", "gini"]
        was = f"guarantee {before['guarantee']:.2f}, never shown {before['never_shown']:,.0f}"
    if not common.json:
        worst = ["worst_third_loss"] if "worst_third_loss" in result.at_loss else []
        shown = "method", "loss", *worst, "setting", *main, "reached"
        delivery.deliver_whole(result.at_loss, shown, saved=bool(paths))
    line = f"Unchanged: nDCG {before['ndcg']:.4f}, {was}. Intervals are 95%, over users."
    summary = {**result.summary, "at_loss": result.at_loss.to_dicts()}
    delivery.report(summary, [line], as_json=common.json)


def _load_function(text: str) -> tuple[str, Any]:
    file, _, name = text.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"--custom {text!r} must be FILE.py:FUNCTION, with a file that exists.")
    function = runpy.run_path(file).get(name)
    if not callable(function):
        raise InputError(f"{file} defines no function {name!r}.")
    return name, function
