"""docs/robust-results.md: `python -m benchmarks.leaderboards [SET ...]`. Needs real data."""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import spearmanr

import evenrank as er
from benchmarks import moderation
from benchmarks.moderation import Figures, Planting
from benchmarks.workloads import DATA
from evenrank.arrays import owners, places
from evenrank.evaluation.attacks import AttackSetting, FakeAccounts, HonestSite
from evenrank.evaluation.resistance import default_targets, scores_under
from evenrank.reputation.grouped_ratings import GroupedRatings
from evenrank.reputation.personal import rater_table
from evenrank.tables.reading import Reading

SETS = "Amazon", "MovieTweetings", "Steam", "ML-small", "Book-Crossing", "ML-1M"
METHODS = er.Robust(), er.Bayes()
OTHER_RATINGS = 0, 1, 3, 10, 30, 99, 299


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
        trust = pl.when("steam_purchase").then(1.0).otherwise(0.3)
        source = pl.read_csv(DATA / "steam/reviews.csv").with_columns(trust=trust)
        return GroupedRatings.read(source, None, None, None, 2, reading, trust="trust")
    elif name == "ML-small":
        source = DATA / "the-movies-dataset/ratings_small.csv"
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


def without_trust(site: HonestSite) -> HonestSite:
    ratings = site.honest.ratings
    return HonestSite(site.honest._replace(ratings=ratings._replace(trust=ratings.trust[:0])))


def best_attack(planting: Planting) -> Figures:
    """The shift under `Robust` over the plain mean's, for every kind of account and vote."""
    site = without_trust(planting.site)
    mean_before, (before,) = scores_under(site.honest, METHODS[:1])
    styles = ("end", "step", "both") if len(site.levels) > 2 else ("end",)
    best = 0.0
    for up, strength in product((False, True), (0.03, 0.3)):
        item = default_targets(site)[up]
        shifts = []
        for burst, kind, style in product({False, site.dated}, accounts().values(), styles):
            setting = AttackSetting(site, item, up, strength, 0, None, planting.random)
            others = kind(setting)
            if 4 * len(others.items) <= len(setting.ratings.items):
                attacked = setting.with_pushers(others, votes=votes(setting, style), burst=burst)
                mean, (after,) = scores_under(attacked, METHODS[:1])
                shifts.append((after[item] - before[item], mean[item] - mean_before[item]))
        # An attacker takes the best vote and account, whichever method ranks.
        robust, plain = np.abs(shifts).max(axis=0)
        best = max(best, robust / plain)
    yield "the best attack", f"{best:.2f}"


def scores_on(site: HonestSite, kept: Any) -> list[Any]:
    """Each method's scores from some of the ratings; NaN for an item that has none."""
    part, items = site.honest.only(kept)
    scores = np.full((len(METHODS), len(site.counts)), np.nan)
    scores[:, items] = scores_under(part, METHODS)[1]
    return list(scores)


def clean(planting: Planting) -> Figures:
    site = without_trust(planting.site)
    users, items, values = site.honest.triples()
    errors = []
    agreements = []
    for _ in range(10):
        held = planting.random.random(len(values)) < 0.1
        guesses = np.nan_to_num(scores_on(site, ~held), nan=values[~held].mean())
        errors.append(np.sqrt(((guesses[:, items[held]] - values[held]) ** 2).mean(axis=1)))
        half = (planting.random.random(users[-1] + 1) < 0.5)[users]
        in_half = np.bincount(items[half], minlength=len(site.counts))
        both = np.minimum(in_half, site.counts - in_half) >= 5
        pairs = zip(scores_on(site, half), scores_on(site, ~half), strict=True)
        agreements.append([spearmanr(one[both], other[both])[0] for one, other in pairs])
    error, plain_error = np.mean(errors, axis=0)
    ours, theirs = np.mean(agreements, axis=0)
    yield "change in prediction error (RMSE) from `Bayes`", f"{error / plain_error - 1:+.3%}"
    yield "change in stability from `Bayes`", f"{ours - theirs:+.3f}"
    raters = rater_table(site.honest.scores(METHODS[0]))
    once = raters.filter(count=1)["weight"].to_numpy()
    average = raters["weight"].to_numpy() @ raters["count"].to_numpy() / len(values)
    yield "ratings from people who rated once", f"{len(once) / len(values):.0%}"
    if len(once):
        yield "a one-time rater's weight, over the average", f"{once.mean() / average:.3f}"
    yield "ratings discounted", f"{1 - average:.1%}"


PARTS = {
    part.__name__: part
    for part in (
        clean,
        moderation.waves,
        moderation.bombings,
        best_attack,
        moderation.accounts_to_lead,
        moderation.wrong_way,
        moderation.queue,
        moderation.rings,
    )
}
NEED_DATES = "waves", "bombings"


def figures(name: str, parts: list[str], seed: int) -> dict[str, str]:
    site = HonestSite(read(name))
    return {
        row: figure
        for part in parts
        if site.dated or part not in NEED_DATES
        for row, figure in PARTS[part](Planting(site, np.random.default_rng(seed)))
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    if DATA is None:
        raise SystemExit("Set EVENRANK_DATA to the folder of real data sets.")
    columns = [figures(name, asked.parts, asked.seed) for name in asked.sets]
    print("| |", " | ".join(asked.sets), "|\n|---|" + "--:|" * len(asked.sets))
    for row in dict.fromkeys(row for column in columns for row in column):
        print(f"| {row} |", " | ".join(column.get(row, "") for column in columns), "|")
