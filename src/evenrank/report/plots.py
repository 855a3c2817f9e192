"""The house style of figures, and the two that several commands draw."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import polars as pl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import PercentFormatter

from evenrank.tables.files.writing import replacing

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
"""Okabe and Ito's colours, which stay distinct under colour blindness."""
_DASHES = ("-", "--", "-.")
_TRADEOFF_TITLES = {
    "share": "Protected share of slots",
    "exposure": "Position-weighted exposure",
    "guarantee": "Part of a fair share that 95% get",
    "never_shown": "Never shown",
    "gini": "Gini coefficient",
    "worst_third_loss": "Loss of the worst third of users",
}
_STYLE: Any = {
    "text.parse_math": False,  # A class named $x$ stays text.
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "svg.hashsalt": "evenrank",
}


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and save figures inside this, which leaves Matplotlib's own settings alone."""
    with mpl.rc_context(_STYLE):
        yield


def line_style(place: int) -> dict[str, Any]:
    """A colour and a dash, so that lines differ in grey print too."""
    return {"color": PALETTE[place % len(PALETTE)], "linestyle": _DASHES[place % len(_DASHES)]}


@house_style()
def save_plot(figure: Figure, path: Path) -> None:
    """Write the figure in the format that the extension names."""
    kind = path.suffix[1:].lower()
    undated = {"Date": None} if kind == "svg" else None
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=130, metadata=undated)


@house_style()
def tradeoff_plot(curve: pl.DataFrame, until_loss: float) -> Figure:
    """What protected items or sellers get against nDCG loss, from a `Tradeoff`'s curve."""
    titles = {name: title for name, title in _TRADEOFF_TITLES.items() if name in curve.columns}
    figure = Figure(figsize=(4 + 3 * len(titles), 4.6))
    grid = figure.subplots(1, len(titles))
    if "share" in titles:
        grid[1].sharey(grid[0])
    for axes, (column, title) in zip(grid, titles.items(), strict=True):
        for place, ((name,), points) in enumerate(curve.group_by("method", maintain_order=True)):
            axes.plot(points["loss"], points[column], label=name, **line_style(place))
        axes.set(title=title, xlabel="Loss of nDCG")
        axes.set_xlim(right=until_loss)
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        if column == "worst_third_loss":
            axes.axline((0, 0), slope=1, color=PALETTE[-1], linewidth=0.8, label="an even cost")
            axes.set_ylim(top=2 * until_loss)
        if column in ("share", "exposure", "worst_third_loss"):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


@house_style()
def attack_plot(means: pl.DataFrame) -> Figure:
    """The target's shift against strength, a panel per attack, from `Attacked.means`."""
    panels = means.partition_by("attack", "direction")
    columns = min(4, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(1 + 2.7 * columns, 1 + 2.4 * rows))
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, panel in zip(grid, panels, strict=False):
        for place, ((name,), points) in enumerate(panel.group_by("method", maintain_order=True)):
            style = line_style(place)
            axes.plot(points["strength"], points["shift"], label=name, marker=".", **style)
        attack, direction = panel["attack"][0], panel["direction"][0]
        axes.set_title(attack if direction == "none" else f"{attack}, pushing {direction}", size=10)
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    for axes in grid[len(panels) :]:
        axes.remove()
    figure.supxlabel("Strength of the attack", size=10)
    figure.supylabel("Shift of the target's score", size=10)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
