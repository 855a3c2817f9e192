"""Generated waves, bombings and rings, planted in real ratings."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

import evenrank as er
from evenrank.arrays import take_rows
from evenrank.evaluation.attacks import HonestSite

DAY = 86_400
WAVE_DAYS = 21
BOMBERS = 0.3
"""A bombing's accounts, over the item's ratings."""
Figures = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class Planting:
    """A site's real ratings, with users and items as numbers, and ways to add to them."""

    site: HonestSite
    random: np.random.Generator

    @cached_property
    def ratings(self) -> pl.DataFrame:
        users, items, values = self.site.honest.triples()
        read = self.site.honest.ratings
        # Only Steam says who bought the item. Elsewhere a fifth is unverified, by a lot of its own.
        by_lot = np.where(np.random.default_rng(0).random(len(users)) < 0.2, 0.3, 1.0)
        trust = read.trust if len(read.trust) else by_lot
        days = read.days if len(read.days) else np.zeros(len(users))
        return frame(users, items, values, days).with_columns(trust=trust)

    @property
    def scale(self) -> tuple[float, float]:
        return self.site.honest.ratings.scale

    @property
    def first_new_user(self) -> int:
        return len(self.site.honest.ratings.user_ids)

    def popular(self, count: int) -> list[int]:
        return np.argsort(-self.site.counts, kind="stable")[:count].tolist()

    def plus(self, added: pl.DataFrame) -> pl.DataFrame:
        return pl.concat([self.ratings, added], how="diagonal")

    def scores(self, ratings: pl.DataFrame, **options: Any) -> np.ndarray:
        board = er.rank(ratings, scale=self.scale, **options)
        return board.items.sort("item_id")["score"].to_numpy()

    def wave_days(self, item: int, size: int, *, at_launch: bool = False) -> np.ndarray:
        """Days within three weeks from the item's first rating, or from any of its ratings."""
        own = self.ratings.filter(item_id=item)["timestamp"].to_numpy() // DAY
        start = own.min() if at_launch else self.random.choice(own)
        return start + self.random.integers(WAVE_DAYS, size=size)

    def real_wave(self, item: int, up: bool, odds: float) -> pl.DataFrame:
        """As many ratings again, by copies of the site's raters, with first-timers at these odds.

        One rating of each copy becomes the new one, and the others keep their distance in time.
        """
        read = self.site.honest.ratings
        size = int(self.site.counts[item])
        users = self.ratings["user_id"].to_numpy()
        chances = np.where(np.diff(read.offsets)[users] == 1, odds, 1.0)
        drawn = self.random.choice(len(users), size, p=chances / chances.sum())
        offsets, rows = take_rows(read.offsets, users[drawn])
        copy = np.repeat(np.arange(size), np.diff(offsets))
        days = self.wave_days(item, size)
        shifted = read.days[rows] + (days - read.days[drawn])[copy]
        others = frame(self.first_new_user + copy, read.items[rows], read.values[rows], shifted)
        part = (read.values - self.scale[0]) / np.ptp(self.scale)
        votes = self.random.choice(read.values[part >= 0.8 if up else part <= 0.3], size)
        new = frame(self.first_new_user + np.arange(size), item, votes, days)
        return pl.concat([new, others.filter((rows != drawn[copy]) & (read.items[rows] != item))])

    def bombing(
        self, item: int, other_ratings: int = 0, *, at_launch: bool = False
    ) -> pl.DataFrame:
        """New accounts give the lowest rating and, that day, copy real ratings of other items."""
        size = round(BOMBERS * self.site.counts[item])
        users = self.first_new_user + np.arange(size)
        days = self.wave_days(item, size, at_launch=at_launch)
        real = self.ratings[self.random.integers(len(self.ratings), size=size * other_ratings)]
        cover = frame(
            users.repeat(other_ratings), real["item_id"], real["rating"], days.repeat(other_ratings)
        )
        cover = cover.filter(pl.col("item_id") != item)
        cover = cover.unique(["user_id", "item_id"], keep="first", maintain_order=True)
        return pl.concat([frame(users, item, self.scale[0], days), cover])

    def heard(self, waves: dict[int, pl.DataFrame], **options: Any) -> np.ndarray:
        """Each item's shift under its own wave, over its shift under `Bayes`."""
        before = self.scores(self.ratings, **options)
        plain_before = self.scores(self.ratings, method=er.Bayes())
        return np.array(
            [
                (self.scores(self.plus(wave), **options) - before)[item]
                / (self.scores(self.plus(wave), method=er.Bayes()) - plain_before)[item]
                for item, wave in waves.items()
            ]
        )


def frame(users: Any, items: Any, values: Any, days: Any) -> pl.DataFrame:
    columns = {
        "user_id": np.asarray(users, np.int64),
        "item_id": np.asarray(items, np.int64),
        "rating": np.asarray(values, np.float64),
        "timestamp": np.asarray(days, np.int64) * DAY,
    }
    return pl.DataFrame(dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True)))


def waves(planting: Planting) -> Figures:
    for odds, who in (
        (1, "a real wave"),
        (3, "the same with first-timers at three times the odds"),
    ):
        heard = np.concatenate(
            [
                planting.heard(
                    {at: planting.real_wave(at, up, odds) for at in planting.popular(20)}
                )
                for up in (False, True)
            ]
        )
        yield f"{who}: median heard", f"{np.median(heard):.2f}"
        yield f"{who}: least heard", f"{heard.min():.2f}"


def bombings(planting: Planting) -> Figures:
    popular = planting.popular(30)
    single = {item: planting.bombing(item) for item in popular}
    for name, planted in {
        "single-use accounts": single,
        "fresh accounts with five more ratings": {at: planting.bombing(at, 5) for at in popular},
    }.items():
        through = np.abs(planting.heard(planted))
        yield f"a bombing by {name}: median", f"{np.median(through):.2f}"
        yield f"a bombing by {name}: worst", f"{through.max():.2f}"
    held = np.abs(planting.heard(single, hold_bursts=True))
    yield "a bombing with `--hold-bursts`: median", f"{np.median(held):.2f}"
    yield "a bombing with `--hold-bursts`: worst", f"{held.max():.2f}"
    unverified = {item: wave.with_columns(trust=0.3) for item, wave in single.items()}
    through = np.abs(planting.heard(unverified, trust="trust"))
    yield "a bombing by unverified accounts at a trust of 0.3: median", f"{np.median(through):.2f}"


def accounts_to_lead(planting: Planting) -> Figures:
    item = len(planting.site.counts)
    last_day = planting.ratings["timestamp"].to_numpy().max() // DAY

    def leads(count: int) -> bool:
        fans = frame(planting.first_new_user + np.arange(count), item, planting.scale[1], last_day)
        return bool(planting.scores(planting.plus(fans)).argmax() == item)

    most = 100_000
    fewest = 1 + bisect_left(range(1, most + 1), True, key=leads)
    shown = f"{fewest:,}" if fewest <= most else f"over {most:,}"
    yield "single-use accounts that put a new item first", shown


def wrong_way(planting: Planting) -> Figures:
    """Add ratings at one end of the scale, 1, 2, 4, … 256 of them, to items of every size."""
    counts = planting.site.counts
    worst = 0.0
    before = planting.scores(planting.ratings)
    for item in planting.random.choice(len(counts), 6, replace=False, p=counts / counts.sum()):
        for end, direction in zip(planting.scale, (-1, 1), strict=True):
            users = planting.first_new_user + np.arange(256)
            added = frame(users, item, end, planting.wave_days(item, 256))
            scores = [planting.scores(planting.plus(added[: 2**step]))[item] for step in range(9)]
            worst = max(worst, (-direction * np.diff([before[item], *scores])).max())
    yield "the worst move the wrong way, in the ratings' units", f"{worst:.4f}"


def queue(planting: Planting) -> Figures:
    clean = er.find_bombings(planting.ratings)
    yield "piles listed", str(len(clean.filter(kind="pile")))
    if not planting.site.dated:
        return
    yield "items with a burst listed", str(clean.filter(kind="burst")["item_id"].n_unique())
    enough = np.flatnonzero(planting.site.counts >= 50)
    found = []
    for run, item in enumerate(planting.random.choice(enough, 100).tolist()):
        wave = planting.bombing(item, at_launch=run % 4 == 0)
        bursts = er.find_bombings(planting.plus(wave)).filter(kind="burst", item_id=item)
        dates = pl.from_epoch(wave["timestamp"]).dt.date()
        inside = sum(
            dates.is_between(*row, closed="left").sum() for row in bursts["start", "end"].rows()
        )
        found.append(2 * inside > len(wave))
    yield "planted bombings that are listed", f"{np.mean(found):.0%}"


def rings(planting: Planting) -> Figures:
    """Fifty accounts each praise 12 of the same 20 items, and copy five real ratings."""
    yield "accounts listed in rings", str(len(er.find_rings(planting.ratings)))
    random = planting.random
    users = planting.first_new_user + np.arange(50)
    found = []
    for _ in range(5):
        items = random.choice(np.flatnonzero(planting.site.counts >= 5), 20, replace=False)
        praised = random.permuted(np.tile(items, (len(users), 1)), axis=1)[:, :12]
        real = planting.ratings[random.integers(len(planting.ratings), size=5 * len(users))]
        ring = pl.concat(
            [
                frame(users.repeat(12), praised.ravel(), planting.scale[1], 0),
                frame(users.repeat(5), real["item_id"], real["rating"], 0),
            ]
        ).unique(["user_id", "item_id"], keep="first")
        found.append(er.find_rings(planting.plus(ring))["user_id"][:50].is_in(users).sum() / 50)
    yield "a planted ring in the first 50 rows: mean", f"{np.mean(found):.0%}"
    yield "a planted ring in the first 50 rows: least", f"{min(found):.0%}"
