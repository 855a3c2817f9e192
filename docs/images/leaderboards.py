"""Draw attacks-by-method.png and burst.png: `python docs/images/leaderboards.py`.

It needs real data, in the folder that EVENRANK_DATA names.
"""

import os
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure

import evenrank as er
from evenrank.report.plots import PALETTE, house_style, save_plot

DATA = Path(os.environ["EVENRANK_DATA"])
TWEETS = DATA / "movietweetings/ratings.dat"
MAGAZINES = DATA / "amazon-magazines/ratings.csv"
FERRIS_BUELLER = "0091042"
LABELS = {"robust": "Robust, the default", "agreement": "Agreement, the published method"}


@house_style()
def attacks_by_method() -> Figure:
    """Each attack at a strength of 30%, in the direction that gets more through."""
    header = ["item_id", "user_id", "rating", "timestamp"]
    sites = {
        "MovieTweetings": er.attack(TWEETS, strengths=[0.3]),
        "Amazon magazines": er.attack(MAGAZINES, strengths=[0.3], header=header),
    }
    figure = Figure(figsize=(8, 4.8))
    panels = figure.subplots(1, len(sites), sharex=True, sharey=True)
    for axes, (site, result) in zip(panels, sites.items(), strict=True):
        targeted = result.means.drop_nulls("times_mean")
        worst = targeted.pivot(
            "method", index="attack", values="times_mean", aggregate_function="max"
        )
        rows = np.arange(len(worst))
        for place, (method, label) in enumerate(LABELS.items()):
            heights = rows + 0.4 * place - 0.2
            bars = axes.barh(heights, worst[method], 0.38, label=label, color=PALETTE[place])
            axes.bar_label(bars, fmt="%.2f", label_type="center", color="white", size=8)
        axes.axvline(1, color="black", linestyle="--", linewidth=1, label="The plain mean")
        axes.set_yticks(rows, worst["attack"])
        axes.grid(visible=False, axis="y")
        once = result.summary["one_time_share"]
        axes.set_title(f"{site}\n{once:.0%} of ratings are by one-time raters", size=10)
    panels[0].invert_yaxis()
    figure.supxlabel("The target's move, over that of its plain mean (shorter is better)", size=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


@house_style()
def burst() -> Figure:
    """One film's ratings by week, and how many came from accounts that rated nothing else."""
    fields = pl.Series(TWEETS.read_text().splitlines()).str.split("::").list
    ratings = pl.DataFrame(
        {"user": fields.get(0), "item": fields.get(1), "time": fields.get(3).cast(pl.Int64)}
    )
    weeks = (
        ratings.with_columns(once=pl.len().over("user") == 1)
        .filter(item=FERRIS_BUELLER)
        .group_by(week=pl.from_epoch("time").dt.date().dt.truncate("1w"))
        .agg(once=pl.col("once").sum(), others=pl.col("once").not_().sum())
    )
    starts: list[date] = weeks["week"].to_list()
    figure = Figure(figsize=(8, 2.8))
    axes = figure.subplots()
    axes.bar(starts, weeks["others"], 6, align="edge", label="Accounts with other ratings")
    axes.bar(
        starts,
        weeks["once"],
        6,
        bottom=weeks["others"],
        align="edge",
        label="Accounts that rated nothing else",
    )
    axes.xaxis.set_major_formatter(DateFormatter("%b %Y"))
    axes.set_title("Ferris Bueller's Day Off (1986), in MovieTweetings", size=10)
    axes.set_ylabel("Ratings in the week")
    axes.legend(loc="upper left")
    return figure


if __name__ == "__main__":
    folder = Path(__file__).parent
    save_plot(attacks_by_method(), folder / "attacks-by-method.png")
    save_plot(burst(), folder / "burst.png")
