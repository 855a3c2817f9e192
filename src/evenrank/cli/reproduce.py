"""`evenrank reproduce`."""

from pathlib import Path
from typing import Literal

from evenrank import progress
from evenrank.cli import delivery
from evenrank.cli.options import Output


def reproduce(
    paper: Literal["reputation", "ofair"],
    /,
    *,
    data: Path,
    output: Output = None,
    seed: int = 0,
    json: bool = False,
) -> None:
    """Rerun a paper's experiments, and put our figures beside the published ones.

    For example:
      evenrank reproduce reputation --data data -o reputation
      evenrank reproduce ofair --data data/the-movies-dataset -o ofair

    Args:
        paper: reputation (Ramos, Boratto and Marras) or ofair (Sonboli and others).
        data: A public data set's folder, or one that holds several. You are told where to get any
            that is missing.
        output: A folder for the tables and figures; by default, only the comparison is shown.
        seed: The seed of the splits, the attacks and anything generated.
        json: Print the summary as JSON on standard output.
    """
    import polars as pl

    from evenrank import experiments
    from evenrank.report import papers, plots

    delivery.folder_outputs(output, ["comparison.csv"], [])  # Fail before the long part.
    if paper == "reputation":
        result = experiments.reproduce_reputation(data, seed=seed)
    else:
        result = experiments.reproduce_ofair(data, seed=seed)
    lines = [*result.notes, *result.missing]
    paths = []
    if output is not None:
        draw = papers.reputation_figures if paper == "reputation" else papers.ofair_figures
        drawn = draw(result)
        names = [f"{name}.csv" for name in result.tables] + [f"{name}.png" for name in drawn]
        paths = delivery.folder_outputs(output, names, result.inputs)
        delivery.write_tables(result.tables.values(), paths)
        for name in progress.track(drawn, "Drawing"):
            plots.save_plot(drawn[name], output / f"{name}.png")
        lines.append(
            f"Wrote {len(result.tables)} tables and {len(drawn)} figures to {output}. "
            "Start with comparison.csv."
        )
    if not json:
        # A terminal's usual three decimals would hide the gaps, and pad the counts.
        digits = pl.col("published", "measured").round(6).cast(pl.String).str.strip_suffix(".0")
        shown = result.comparison.drop("difference").with_columns(digits)
        delivery.deliver_whole(shown, shown.columns, saved=bool(paths))
    summary = {"notes": result.notes, "missing": result.missing, "files": paths}
    delivery.report(summary | {"comparison": result.comparison.to_dicts()}, lines, as_json=json)
