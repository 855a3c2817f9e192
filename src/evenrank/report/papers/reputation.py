"""Figures 1 to 8 of the reputation paper."""

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from evenrank.experiments.reproduction import Reproduction
from evenrank.report.plots import PALETTE, house_style, line_style

_MOST_LABELS = 12
_BOX_KEY = "Box: quartiles. Whiskers: 5th and 95th percentile. Dot: mean. A gap is between means."
_METHODS = {
    "plain mean": "plain mean",
    "Eq. 1": "reputation (Eq. 1)",
    "Eq. 3": "reputation independent of gender and age (Eq. 3)",
}
_MARKERS = ("s", "o", "x")


@house_style()
def reputation_figures(result: Reproduction) -> dict[str, Figure]:
    """Each figure that the tables allow, by a name for its file."""
    plots = {}
    for table, draw in {"classes": _classes, "boxes": _boxes}.items():
        for rows in result.tables[table].partition_by("figure"):
            plots[rows["figure"][0].lower().replace(" ", "-")] = draw(rows)
    if "attacks" in result.tables:
        plots["figure-8"] = _attacks(result.tables["attacks"])
    return dict(sorted(plots.items()))


def _classes(rows: pl.DataFrame) -> Figure:
    panels = rows.partition_by("attribute")
    figure = Figure(figsize=(9, 3.8))
    grid = figure.subplots(1, len(panels), width_ratios=[len(panel) + 1 for panel in panels])
    for axes, panel in zip(grid, panels, strict=True):
        bars = axes.bar(panel["class"], panel["users"])
        axes.bar_label(bars, [f"{share:.1%}" for share in panel["users"] / panel["users"].sum()])
        axes.set(xlabel=panel["attribute"][0], ylabel="Users")
        axes.margins(y=0.1)
        axes.grid(False, axis="x")
    figure.suptitle(f"{rows['figure'][0]}. Users by class ({rows['data'][0]})")
    return figure


def _boxes(rows: pl.DataFrame) -> Figure:
    """A row of panels for each attribute, before and after; very many groups get the full width."""
    panels = [
        panel for its in rows.partition_by("attribute") for panel in its.partition_by("stage")
    ]
    columns = 1 if len(panels[0]) > _MOST_LABELS else 2
    height = len(panels) // columns
    figure = Figure(figsize=(12 if columns == 1 else 10, 1 + 3 * height))
    for axes, panel in zip(figure.subplots(height, columns, sharey=True).flat, panels, strict=True):
        _draw_boxes(axes, panel)
    figure.suptitle(f"{rows['figure'][0]}. Reputation by group ({rows['data'][0]})")
    figure.supylabel("Reputation", size=10)
    figure.supxlabel(_BOX_KEY, size=9)
    return figure


def _draw_boxes(axes: Axes, panel: pl.DataFrame) -> None:
    names = {"p05": "whislo", "p25": "q1", "median": "med", "p75": "q3", "p95": "whishi"}
    crowded = len(panel) > _MOST_LABELS
    line = {"linewidth": 0.4 if crowded else 1}
    dot = {"marker": "o", "markersize": 2 if crowded else 5, "markeredgewidth": 0}
    axes.bxp(
        panel.rename(names | {"class": "label"}).to_dicts(),
        widths=0.6,
        showfliers=False,
        showmeans=True,
        patch_artist=True,
        manage_ticks=not crowded,
        boxprops=line | {"facecolor": "#cfe6f5"},
        whiskerprops=line,
        capprops=line,
        medianprops=line | {"color": "black"},
        meanprops=dot | {"markerfacecolor": PALETTE[1]},
    )
    gap = panel.select(pl.col("mean").max() - pl.col("mean").min()).item()
    when = "Before" if panel["stage"][0] == "Eq. 1" else "After"
    axes.set_title(f"{when} ({panel['stage'][0]}): largest gap {gap:.4f}", size=10)
    axes.set_xlabel(panel["attribute"][0])
    axes.grid(False, axis="x")
    if crowded:
        label = f"{len(panel)} groups of over two users, in order of {panel['attribute'][0]}"
        axes.set(xticks=[], xlim=(0, len(panel) + 1), xlabel=label)


def _attacks(rows: pl.DataFrame) -> Figure:
    """The paper's τ, and under it the target's shift, which τ hides."""
    panels = rows.partition_by("attack", "item_id")
    figure = Figure(figsize=(3 * len(panels), 6.6))
    grid = figure.subplots(2, len(panels), sharex=True, squeeze=False)
    for (top, bottom), panel in zip(grid.T, panels, strict=True):
        aimed = panel["attack"][0] != "random"
        for place, points in enumerate(panel.partition_by("method")):
            style = line_style(place) | {"marker": _MARKERS[place], "markersize": 4}
            label = _METHODS[points["method"][0]]
            top.plot(points["strength"], points["tau"], label=label, **style)
            bottom.plot(points["strength"], points["shift"], **style)
        item = f"item {panel['item_id'][0]}"
        top.set_title(f"{panel['attack'][0]} on {item}" if aimed else f"random spam ({item} below)")
        top.ticklabel_format(axis="y", useOffset=False)
        bottom.xaxis.set_major_formatter(PercentFormatter(1, 0))
        bottom.set_xlabel("Attackers / the item's raters" if aimed else "Fake / real ratings")
    grid[0, 0].set_ylabel("Kendall's τ, before against after")
    grid[1, 0].set_ylabel("Shift of the item's score, in stars")
    figure.suptitle(f"Figure 8. Attacks ({rows['data'][0]}). Each panel has its own scale.")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
