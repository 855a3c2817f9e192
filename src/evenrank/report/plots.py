"""The house style of figures, and those of `tradeoff` and `attack`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.rcsetup import cycler
from matplotlib.ticker import PercentFormatter

from evenrank.tables.files.writing import replacing

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
"""Okabe and Ito's colours, which stay distinct under colour blindness."""
_DASHES = ("-", "--", "-.")
_TRADEOFF_TITLES = {
    "share": "Protected share of slots",
    "exposure": "Position-weighted exposure",
    "guarantee": "Part of a fair share that 95% within reach get",
    "guarantee_of_all": "Part of a fair share that 95% of all get",
    "never_shown": "Never shown",
    "gini": "Gini coefficient",
    "worst_third_loss": "Loss of the worst third of users",
}
_CAVEAT_STYLE: Any = {"size": 9, "color": "#555555", "wrap": True}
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
def tradeoff_plot(curve: pl.DataFrame, until_loss: float, value: str | None, caveat: str) -> Figure:
    """What protected items or sellers get against nDCG loss, from a `Tradeoff`'s curve."""
    titles = {name: title for name, title in _TRADEOFF_TITLES.items() if name in curve.columns}
    costs = _loss_titles(value) if value else {}
    titles |= {name: title for name, title in costs.items() if name != "loss"}
    figure = Figure(figsize=(4 + 3 * len(titles), 4.6))
    figure.suptitle(caveat, **_CAVEAT_STYLE)
    grid = figure.subplots(1, len(titles))
    if "share" in titles:
        grid[1].sharey(grid[0])
    for axes, (column, title) in zip(grid, titles.items(), strict=True):
        for place, ((name,), points) in enumerate(curve.group_by("method", maintain_order=True)):
            axes.plot(points["loss"], points[column], label=name, **line_style(place))
            if column in costs:
                _band(axes, points, "loss", column, line_style(place)["color"], alpha=0.08)
        axes.set(title=title, xlabel="Loss of nDCG")
        axes.set_xlim(right=until_loss)
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        if column.endswith("_loss"):
            axes.axline((0, 0), slope=1, color=PALETTE[-1], linewidth=0.8, label="the loss of nDCG")
            axes.set_ylim(top=2 * until_loss)
        if column in ("share", "exposure") or column.endswith("_loss"):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


@house_style()
def policy_plot(curve: pl.DataFrame, value: str | None, caveat: str) -> Figure:
    """What one policy gives and loses on the way to as it is stated, from a `Tradeoff`'s curve."""
    for_sellers = "guarantee", "guarantee_of_all" if "inserts" in curve else "never_shown"
    gains = [name for name in ("share", "exposure", *for_sellers) if name in curve]
    losses = _loss_titles(value)
    gained = {name: _TRADEOFF_TITLES[name] for name in gains if (curve[name] > 0).any()}
    titles = gained | losses
    # Gains above losses: one row of five panels is too wide to read on a page.
    rows = [list(row) for row in (gained, losses) if row]
    columns = max(map(len, rows))
    figure = Figure(figsize=(max(10.5, 1.5 + 3 * columns), 1 + 3 * len(rows)))
    figure.suptitle(caveat, **_CAVEAT_STYLE)
    grid = figure.add_gridspec(len(rows), columns)
    panels = {
        name: figure.add_subplot(grid[row, place])
        for row, names in enumerate(rows)
        for place, name in enumerate(names)
    }
    points = curve[1:]
    for column, axes in panels.items():
        axes.axhline(curve[column][0], color=PALETTE[-1], linestyle="--", label="unchanged")
        axes.plot(points["setting"], points[column], marker=".", label="the policy")
        stated = points[column][-1]
        is_count = column == "never_shown"
        figures = f"{stated:,.0f}" if is_count else f"{stated:.1%}"
        axes.set_title(f"{titles[column]}\n{figures} as stated", size=11)
        axes.set_xticks([0, 0.5, 1], ["any caps\nalone", "halfway", "as\nstated"])
        if not is_count:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        if column in losses:
            _band(axes, points, "setting", column, PALETTE[0], alpha=0.15)
        if column in losses and column != "loss":
            axes.sharey(panels["loss"])
    handles, labels = axes.get_legend_handles_labels()
    interval = Patch(color=PALETTE[0], alpha=0.15, linewidth=0)
    labels.append("95% interval, over users")
    figure.legend([*handles, interval], labels, loc="outside lower center", ncols=3)
    axes.autoscale(axis="y")
    return figure


def _loss_titles(value: str | None) -> dict[str, str]:
    titles = {"loss": "Loss of nDCG", "hits_loss": "Loss of hits"}
    return titles | ({"value_loss": f"Loss of {value}"} if value else {})


def _band(axes: Axes, points: pl.DataFrame, x: str, y: str, colour: str, alpha: float) -> None:
    low = points[f"{y}_low"]
    high = points[f"{y}_high"]
    axes.fill_between(points[x], low, high, color=colour, alpha=alpha, linewidth=0)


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
