"""Make gains.png and who-pays.png from `movie-lists`: `python -m docs.images.gains`."""

from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator, PercentFormatter

from benchmarks import workloads
from benchmarks.policies import curve_by_third, held_out, where_first
from evenrank.evaluation.thirds import THIRDS
from evenrank.report.plots import PALETTE, house_style, save_plot

Curves = dict[str, dict[str, pl.DataFrame]]
"""Each method's sweep, by recommender."""

METHODS = {
    "Targets": ("targets", True),
    "Targets, no history": ("targets", False),
    "Boost": ("boost", True),
    "Boost, no history": ("boost", False),
    "OFAiR": ("ofair", True),
}
COLOURS = {"targets": PALETTE[0], "boost": PALETTE[1], "ofair": PALETTE[2]}
SHADES = "#b9d7ea", "#5a9fcb", "#08406b"
MEAN_LOSS = 0.02


def measure() -> Curves:
    return {
        recommender: {
            name: curve_by_third(workloads.usual(recommender), held_out(), method, use_history=uses)
            for name, (method, uses) in METHODS.items()
        }
        for recommender in ("nmf", "als")
    }


@house_style()
def gains_plot(curves: Curves) -> Figure:
    figure = Figure(figsize=(7.5, 4))
    panels = figure.subplots(1, len(curves), sharey=True)
    for axes, (recommender, by_method) in zip(panels, curves.items(), strict=True):
        for name, curve in by_method.items():
            method, uses_history = METHODS[name]
            dashes = "-" if uses_history else "--"
            axes.plot(curve["loss"], curve["exposure"], dashes, color=COLOURS[method], label=name)
        axes.set(title=f"Candidates from {recommender.upper()}", xlabel="Loss of nDCG")
        axes.set_xlim(right=0.03)
        axes.xaxis.set_major_locator(MultipleLocator(0.01))
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    panels[0].set_ylabel("Exposure of protected films")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


@house_style()
def who_pays_plot(curves: Curves) -> Figure:
    figure = Figure(figsize=(7.5, 4.6))
    panels = figure.subplots(1, len(curves), sharex=True, sharey=True)
    rows = np.arange(len(METHODS))
    for axes, (recommender, by_method) in zip(panels, curves.items(), strict=True):
        losses = pl.concat(where_first(curve, "loss", MEAN_LOSS) for curve in by_method.values())
        for place, (third, shade) in enumerate(zip(THIRDS, SHADES, strict=True)):
            label = f"{third} histories"
            bars = axes.barh(
                rows + 0.27 * (place - 1), losses[third], 0.27, color=shade, label=label
            )
            backing = {"facecolor": "white", "linewidth": 0, "pad": 0}
            axes.bar_label(bars, fmt="{:.1%}", padding=3, size=8, bbox=backing)
        axes.axvline(MEAN_LOSS, color="black", linewidth=0.8, zorder=0.9, label="all users")
        axes.set(title=f"Candidates from {recommender.upper()}", xlabel="Loss of nDCG")
        axes.set_yticks(rows, list(by_method))
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.margins(x=0.15)
        axes.grid(visible=False)
    axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


if __name__ == "__main__":
    measured = measure()
    save_plot(gains_plot(measured), Path(__file__).with_name("gains.png"))
    save_plot(who_pays_plot(measured), Path(__file__).with_name("who-pays.png"))
