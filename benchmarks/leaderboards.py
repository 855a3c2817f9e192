"""The figures of docs/rank.md: `python -m benchmarks.leaderboards [SET ...]`. Needs real data."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import spearmanr

import evenrank as er
from benchmarks.workloads import DATA
from evenrank.arrays import owners, places
from evenrank.evaluation.attacks import AttackSetting, FakeAccounts, HonestSite
from evenrank.evaluation.resistance import default_targets
from evenrank.reputation.grouped_ratings import GroupedRatings
from evenrank.reputation.scoring import compare_methods, rater_table
from evenrank.tables.keys.ids import frozen
from evenrank.tables.reading import Reading

METHODS = er.Robust(), er.Bayes()
OTHER_RATINGS = 0, 1, 3, 10, 30, 99, 299
CHEAP = 10


def read(name: str) -> GroupedRatings:
    assert DATA is not None
    reading = Reading()
    source: Any = DATA / f"{name.lower()}/ratings.dat"
    if name == "Amazon":
        names = ["item_id", "user_id", "rating", "timestamp"]
        source = pl.read_csv(
            DATA / "amazon-magazines/ratings.csv", has_header=False, new_columns=names
        )
    elif name == "Steam":
        source, reading = DATA / "steam/reviews.csv", Reading(columns={"rating": "voted_up"})
    elif name == "Book-Crossing":
        source, reading = DATA / "book-crossing/BX-Book-Ratings.csv", Reading(unrated=0)
    return GroupedRatings.read(source, None, None, None, 2, reading)


def of_mixed_lengths(setting: AttackSetting) -> FakeAccounts:
    longest = setting.agreeing(max(OTHER_RATINGS), noisy=True)
    lengths = setting.random.choice(OTHER_RATINGS, setting.attackers)
    return longest.only(places(longest.offsets) < lengths[owners(longest.offsets)])


def accounts() -> dict[str, Callable[[AttackSetting], FakeAccounts]]:
    """What fake accounts can look like."""
    agreeing = {
        f"{count} {'noisy' if noisy else 'exact'}": partial(
            AttackSetting.agreeing, count=count, noisy=noisy
        )
        for count, noisy in product(OTHER_RATINGS, (False, True))
        if count or noisy
    }
    return agreeing | {
        "mixed lengths": of_mixed_lengths,
        "copies": lambda setting: setting.copies(np.arange(len(setting.ratings.offsets) - 1)),
        "copies of its raters": lambda setting: setting.copies(setting.voters),
    }


def votes(setting: AttackSetting, style: str) -> Any:
    """The end of the scale, one step in, or half of each."""
    end, step = setting.site.levels[::-1][:2] if setting.up else setting.site.levels[:2]
    choices = {"end": [end], "step": [step], "both": [end, step]}[style]
    return np.resize(choices, setting.attackers)


def attacks(
    site: HonestSite, aims: list[tuple[int, bool, float, bool]], **only: Any
) -> pl.DataFrame:
    """The shift under `Robust` over the plain mean's, for every kind of account and vote."""
    mean_before, (before,) = compare_methods(site.honest.sharded(), METHODS[:1])
    styles = only.get("styles", ("end", "step", "both")[: 3 if len(site.levels) > 2 else 1])
    kinds = {name: accounts()[name] for name in only.get("kinds", accounts())}
    rows = []
    for seed, ((item, up, strength, burst), name, style) in enumerate(product(aims, kinds, styles)):
        setting = AttackSetting(site, item, up, strength, 0, None, np.random.default_rng(seed))
        others = kinds[name](setting)
        if 4 * len(others.items) > len(setting.ratings.items):
            continue
        attacked = setting.with_pushers(others, votes=votes(setting, style), burst=burst)
        mean, (after,) = compare_methods(attacked.sharded(), METHODS[:1])
        shifts = after[item] - before[item], mean[item] - mean_before[item]
        longest = np.diff(others.offsets).max()
        rows.append((item, up, strength, burst, name, style, longest, *shifts))
    names = "item", "up", "strength", "burst", "accounts", "vote", "others", "shift", "plain"
    runs = pl.DataFrame(rows, names, orient="row")
    # An attacker takes the best vote and account, so each shift is set against the mean's largest.
    best = pl.col("plain").abs().max().over("item", "up", "strength")
    return runs.with_columns(ratio=pl.col("shift").abs() / best)


def resistance(site: HonestSite) -> Iterator[tuple[str, str]]:
    targets = default_targets(site)
    aims = product((False, True), (0.03, 0.3), (False, True)[: 1 + site.dated])
    runs = attacks(site, [(targets[up], up, strength, burst) for up, strength, burst in aims])
    yield "the best attack", f"{runs['ratio'].max():.2f}"
    cheap = runs.filter(pl.col("others") <= CHEAP, strength=0.3)
    yield "30% more raters, with up to eleven ratings each", f"{cheap['ratio'].max():.2f}"
    if site.dated:
        bombings = runs.filter(up=False, strength=0.3, burst=True)
        yield "the best bombing by 30% more raters in 30 days", f"{bombings['ratio'].max():.2f}"
        aims_down = [(item, False, 0.3, True) for item in popular(site, 50)]
        each = attacks(site, aims_down, kinds=["copies of its raters"], styles=["end"])["ratio"]
        yield "bombing each of the 50 most rated: median", f"{each.median():.2f}"
        yield "those that get over 0.35; the worst", f"{(each > 0.35).sum()}; {each.max():.2f}"


def popular(site: HonestSite, count: int) -> list[int]:
    return list(np.argsort(-site.counts, kind="stable")[:count])


def declines(site: HonestSite) -> Iterator[tuple[str, str]]:
    """Lower one item's ratings by a quarter of the scale, in the last quarter of the traffic."""
    honest, read = site.honest, site.honest.ratings
    mean_before, (before,) = compare_methods(honest.sharded(), METHODS[:1])
    late, (bottom, top) = read.days >= np.quantile(read.days, 0.75), read.scale
    lowered = np.maximum(read.values - (top - bottom) / 4, bottom)
    if len(site.levels) == 2:
        lowered = np.where(np.random.default_rng(0).random(len(late)) < 0.25, bottom, read.values)
    heard = []
    for item in popular(site, 30):
        values = frozen(np.where(late & (read.items == item), lowered, read.values))
        sharded = honest._replace(ratings=read._replace(values=values)).sharded()
        mean, (after,) = compare_methods(sharded, METHODS[:1])
        if mean[item] < mean_before[item]:
            heard.append((after[item] - before[item]) / (mean[item] - mean_before[item]))
    median, least, most = np.quantile(heard, [0.5, 0, 1])
    yield "a real decline that is heard: median", f"{median:.0%}"
    yield "the least and the most", f"{least:.0%} to {most:.0%}"


def scores_on(site: HonestSite, kept: Any) -> list[Any]:
    """Each method's scores from some of the ratings; NaN for an item that has none."""
    part, items = site.honest.only(kept)
    scores = np.full((len(METHODS), len(site.counts)), np.nan)
    scores[:, items] = compare_methods(part.sharded(), METHODS)[1]
    return list(scores)


def clean(site: HonestSite) -> Iterator[tuple[str, str]]:
    honest, (users, items, values) = site.honest, site.honest.triples()
    errors, agreements = [], []
    for seed in range(5):
        random = np.random.default_rng(seed)
        held = random.random(len(values)) < 0.1
        guesses = np.nan_to_num(scores_on(site, ~held), nan=values[~held].mean())
        errors.append(np.sqrt(((guesses[:, items[held]] - values[held]) ** 2).mean(axis=1)))
        half = (random.random(users[-1] + 1) < 0.5)[users]
        in_half = np.bincount(items[half], minlength=len(site.counts))
        both = np.minimum(in_half, site.counts - in_half) >= 5
        pairs = zip(scores_on(site, half), scores_on(site, ~half), strict=True)
        agreements.append([spearmanr(one[both], other[both])[0] for one, other in pairs])
    (error, plain_error), (ours, theirs) = np.mean(errors, axis=0), np.mean(agreements, axis=0)
    yield "held-out RMSE against `Bayes`", f"{error / plain_error - 1:+.2%}"
    yield "agreement between halves of the raters; `Bayes`", f"{ours:.2f}; {theirs:.2f}"
    robust, bayes = map(honest.scores, METHODS)
    widths = (robust.high - robust.low).mean() / (bayes.high - bayes.low).mean()
    yield "mean width of intervals over that of `Bayes`", f"{widths:.2f}"
    raters = rater_table(honest.sharded().dimensions, robust)
    once = raters.filter(count=1)["weight"].to_numpy()
    average = raters["weight"].to_numpy() @ raters["count"].to_numpy() / len(values)
    if len(once):
        yield "a one-time reviewer's weight over the average", f"{once.mean() / average:.2f}"
    yield "ratings discounted", f"{1 - average:.1%}"


def figures(name: str) -> dict[str, str]:
    site = HonestSite(read(name))
    return dict([*resistance(site), *(declines(site) if site.dated else ()), *clean(site)])


if __name__ == "__main__":
    if DATA is None:
        raise SystemExit("Set EVENRANK_DATA to the folder of real data sets.")
    sets = sys.argv[1:] or ["Amazon", "MovieTweetings", "Steam", "Book-Crossing", "ML-1M"]
    columns = [figures(name) for name in sets]
    print("| |", " | ".join(sets), "|\n|---|" + "--:|" * len(sets))
    for row in dict.fromkeys(row for column in columns for row in column):
        print(f"| {row} |", " | ".join(column.get(row, "") for column in columns), "|")
