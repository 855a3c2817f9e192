"""Generated sites that the leaderboard's tests share."""

from datetime import date, timedelta

import numpy as np
import polars as pl

import evenrank as er

DAY = 86_400
FIRST_DAY = 19_723


def day(number):
    return date(2024, 1, 1) + timedelta(int(number))


def reviews(item, days, stars, users=None):
    """Ratings on days of 2024, by guests unless `users` is given."""
    times = (FIRST_DAY + np.asarray(days)) * DAY
    columns = {"user_id": users, "item_id": item, "rating": stars, "timestamp": times}
    return pl.DataFrame(columns).cast(pl.Int64)


def review_versions():
    """Review 1 was deleted, 2 was approved in the end, and 3 was edited. 0 is no review's id."""
    statuses = ["approved", "deleted", "pending", "approved", "approved", "approved"]
    return reviews(0, np.arange(8), [1, 1, 2, 2, 3, 4, 3, 5]).with_columns(
        review_id=pl.Series([1, 1, 2, 2, 3, 3, 0, 0]), status=pl.Series([*statuses, *statuses[:2]])
    )


def steady_site(seed=2, items=20, each=400):
    """A year of one-time reviewers, in which nothing happens."""
    random = np.random.default_rng(seed)
    stars = random.choice([1, 2, 3, 4, 5], items * each, p=[0.08, 0.07, 0.1, 0.25, 0.5])
    return reviews(np.arange(items * each) % items, random.integers(365, size=len(stars)), stars)


def liked_site():
    """The same with no poor rating of item 0, so that a wave of them has sharp edges."""
    least = pl.when(item_id=0).then(4).otherwise(1)
    return steady_site().with_columns(pl.col("rating").clip(least))


def site_of_regulars(raters=200, items=30):
    """A year in which everyone rates every item."""
    ratings = steady_site(seed=1, items=items, each=raters)
    return ratings.with_columns(user_id=pl.int_range(pl.len()) // items)


def with_wave(site, start=200, days=21, stars=(1,), size=120, item=0):
    return pl.concat([site, reviews(item, start + np.arange(size) % days, np.resize(stars, size))])


def rough_site(seed):
    """Raters of every kind, with piles of cheap accounts and bursts of many sizes."""
    random = np.random.default_rng(seed)
    size, span = 70, [40, 200][seed % 2]
    counts = random.choice([1, 3, 6, 12, 20, 40, size], 120)
    users = np.repeat(np.arange(len(counts)), counts)
    items = np.concatenate([random.choice(size, count, replace=False) for count in counts])
    noise = random.choice([0.1, 0.6, 3], len(counts), p=[0.2, 0.7, 0.1])[users]
    stars = np.clip(np.rint(random.normal(random.uniform(2, 4.5, size)[items], noise)), 1, 5)
    days = random.integers(random.choice([30, 31, span], len(counts), p=[0.1, 0.1, 0.8])[users])
    for item in [*random.integers(size, size=7), size]:
        extra, start, ends = random.integers(5, 60), random.integers(span), [[1], [1, 2], [5]]
        users = np.append(users, users.max() + 1 + np.arange(extra))
        items = np.append(items, np.full(extra, item))
        stars = np.append(stars, random.choice(ends[random.integers(3)], extra))
        days = np.append(days, start + random.integers(random.choice([2, 45]), size=extra))
    trust = random.choice([0.5, 1], len(users), p=[0.2, 0.8] if seed % 4 > 1 else [0, 1])
    columns = {"user_id": users, "item_id": items, "rating": stars, "verified": trust}
    return pl.DataFrame(columns).with_columns(timestamp=(FIRST_DAY + days) * DAY)


def score_of(ratings, item=0, **options):
    return er.rank(ratings, **options).items.filter(item_id=item)["score"].item()


def heard(before, after, **options):
    """Item 0's change of score, over that of its Bayesian average."""
    plain = score_of(after, method=er.Bayes()) - score_of(before, method=er.Bayes())
    return (score_of(after, **options) - score_of(before, **options)) / plain
