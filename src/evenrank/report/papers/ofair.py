"""Figures 2 to 7 of the OFAiR paper."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from evenrank.experiments.reproduction import Reproduction
from evenrank.report.plots import PALETTE, house_style, line_style

_LOSS_SHOWN = 0.1
_NUDGE = 0.0006


@house_style()
def ofair_figures(result: Reproduction) -> dict[str, Figure]:
    """Each figure that the tables allow, by a name for its file."""
    plots = {}
    for (data,), rows in result.tables["tolerances"].group_by("data", maintain_order=True):
        its = {name: table.filter(data=data) for name, table in result.tables.items()}
        drawn = {"Tolerance for variety": _tolerances(rows)}
        if len(its.get("curve", ())):
            drawn["Protected share against accuracy"] = _curves(its["curve"], its["at_loss"])
            drawn["Each protected value within 3% loss of nDCG"] = _heat_map(its["by_value"])
        # The paper numbers Kiva's figures 2, 4 and 6, and the films' 3, 5 and 7.
        numbers = range(2 if data.startswith("kiva") else 3, 8, 2)
        for number, (title, figure) in zip(numbers, drawn.items(), strict=False):
            figure.suptitle(f"Figure {number}. {title} ({data})")
            plots[f"figure-{number}-{data}"] = figure
    return dict(sorted(plots.items()))


def _tolerances(rows: pl.DataFrame) -> Figure:
    figure = Figure(figsize=(8, 4))
    axes = figure.subplots()
    for place, bins in enumerate(rows.partition_by("feature")):
        edges = [bins["low"][0], *bins["high"]]
        axes.stairs(bins["users"], edges, fill=True, color=PALETTE[place], alpha=0.25)
        axes.stairs(bins["users"], edges, label=bins["feature"][0], lw=1.5, **line_style(place))
    axes.set(xlabel="τ: the entropy of the feature in a user's history, in nats", ylabel="Users")
    axes.legend()
    return figure


def _curves(curve: pl.DataFrame, at_loss: pl.DataFrame) -> Figure:
    """Our whole curves, and our three points of each beside the paper's."""
    figure = Figure(figsize=(12, 4.8))
    whole, ours, theirs = figure.subplots(1, 3, width_ratios=[2, 1, 1])
    theirs.sharey(ours)
    # Reversed, so that the legend leads with OFAiR.
    for place, points in enumerate(reversed(curve.partition_by("method"))):
        method = points["method"][0]
        style = line_style(place)
        past = (points["loss"] > _LOSS_SHOWN).arg_true()
        points = points.head(past[0] + 1) if len(past) else points
        whole.plot(points["loss"], points["share"], label=method, **style)
        its = at_loss.filter(method=method)
        # Side by side, or the intervals would hide each other.
        losses = its["loss"] + _NUDGE * (place - 2.5)
        ours.plot(losses, its["share"], marker="o", markersize=4, **style)
        ours.vlines(losses, its["share_low"], its["share_high"], color=style["color"], lw=1)
        theirs.plot(its["loss"], its["published_share"], marker="o", markersize=4, **style)
    whole.set_title(f"Measured, from nDCG {curve['ndcg'][0]:.3f}")
    whole.set_ylabel("Protected share of slots")
    whole.set_xlim(right=_LOSS_SHOWN)
    ours.set(title="Measured, 95% intervals", xticks=its["loss"])
    theirs.set(title="Published (other data)", xticks=its["loss"])
    for axes in (whole, ours, theirs):
        axes.set_xlabel("Loss of nDCG")
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10]))
    figure.legend(*whole.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


def _heat_map(rows: pl.DataFrame) -> Figure:
    """Colour shows the change, since the values' own shares are far apart."""
    methods = rows.partition_by("method")
    shares = np.column_stack([its["share"] for its in methods])
    change = 100 * (shares - shares[:, :1])
    widest = max(float(np.abs(change).max()), 1e-9)
    figure = Figure(figsize=(10, 1.8 + 0.4 * max(len(shares), 4)))
    axes = figure.subplots()
    image = axes.imshow(change, cmap="RdBu", vmin=-widest, vmax=widest, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        ink = "white" if abs(change[row, column]) > 0.6 * widest else "black"
        axes.text(column, row, f"{share:.2%}", ha="center", va="center", color=ink, size=9)
    labels = [f"{name}: {value}" for name, value in methods[0].select("feature", "value").rows()]
    axes.set_xticks(range(len(methods)), [its["method"][0] for its in methods], size=9)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_xlabel("Each cell is the value's share of all slots")
    axes.grid(False)
    figure.colorbar(image, label="Change, in points of share")
    return figure
