"""A seeded generator of a believable marketplace, at any size. All of its data is generated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints
from evenrank.datasets.splits import Split
from evenrank.errors import check_count, check_number
from evenrank.tables.columns import ITEM, RATING, SCORE, TIMESTAMP, USER

_CATEGORIES = ("books", "crafts", "electronics", "food", "garden", "home", "outdoors", "toys")
_COUNTRIES = {"US": 0.5, "DE": 0.15, "GB": 0.15, "CA": 0.08, "IN": 0.07, "KE": 0.05}
_GENDERS = {"man": 0.58, "woman": 0.38, "nonbinary": 0.04}
_AGES = {"18-24": 0.18, "25-39": 0.42, "40-59": 0.3, "60+": 0.1}
_FROM_FAVOURITE = 0.5
_HELD_OUT = 0.2
_FIRST_SECOND = 1_704_067_200
_SECONDS = 2 * 365 * 86_400
_CELLS_AT_ONCE = 1 << 18


@dataclass(frozen=True, kw_only=True)
class Marketplace:
    """A generated marketplace: Polars tables, each made on first use. Ids are 0, 1, 2 and so on.

    Activity and popularity are long-tailed, each user favours a category, and small sellers'
    items are less popular but no worse.

    Attributes:
        n_users: The regular users, who have candidates and test ratings.
        n_items: The items, with about eight to a seller.
        ratings_per_user: The mean number drawn; drawing an item twice leaves fewer.
        candidates_per_user: The most candidates that a user has.
        one_time_reviewers: How many more users give one rating each, as most people on a review
            site do. They lean to the ends of the scale, and have no candidates or test ratings.
        disparity: How much noisier the youngest raters are; 0 plants no disparity.
        seed: The same seed and sizes give the same tables.

    Raises:
        InputError: A size is under 1, or another setting is negative.

    Examples:
        >>> from evenrank.datasets import Marketplace
        >>> market = Marketplace(n_users=50, n_items=40, one_time_reviewers=10)
        >>> len(market.users), len(market.items)
        (60, 40)
        >>> market.candidates.columns
        ['user_id', 'item_id', 'score']
    """

    n_users: int = 2_000
    n_items: int = 800
    ratings_per_user: float = 40
    candidates_per_user: int = 100
    one_time_reviewers: int = 0
    disparity: float = 0.4
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("n_users", "n_items", "candidates_per_user"):
            check_count(name, getattr(self, name))
        check_count("one_time_reviewers", self.one_time_reviewers, 0)
        check_count("seed", self.seed, 0)
        check_number("ratings_per_user", self.ratings_per_user, 1)
        check_number("disparity", self.disparity, 0)

    def _random(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])

    @cached_property
    def users(self) -> pl.DataFrame:
        """`user_id`, `gender` and `age`."""
        regulars = _people(self._random(0), 0, self.n_users)
        return regulars.vstack(_people(self._random(9), self.n_users, self.one_time_reviewers))

    @cached_property
    def items(self) -> pl.DataFrame:
        """`item_id`, `category` (perhaps two), `seller`, `seller_size` and `country`."""
        random = self._random(1)
        count = max(2, self.n_items // 8)
        sellers = (count * random.random(self.n_items) ** 2).astype(np.int64)
        second = pl.Series(_CATEGORIES)[random.integers(len(_CATEGORIES), size=self.n_items)]
        first = pl.Series(_CATEGORIES)[self._categories]
        has_two = pl.Series(random.random(self.n_items) < 0.25) & (first != second)
        columns = {
            ITEM: np.arange(self.n_items),
            "category": (first + "|" + second).zip_with(has_two, first),
            "seller": "s" + pl.Series(sellers).cast(pl.String),
            "seller_size": pl.Series(["large", "small"])[(sellers >= count / 2).astype(int)],
            "country": _draw(random, _COUNTRIES, count)[sellers],
        }
        return pl.DataFrame(columns)

    @cached_property
    def quality(self) -> Floats:
        """The rating that each item deserves, before noise and rounding."""
        return np.clip(self._random(2).normal(3.6, 0.5, self.n_items), 1.5, 4.7)

    @cached_property
    def ratings(self) -> pl.DataFrame:
        """`user_id`, `item_id`, `rating` from 1 to 5, and `timestamp`."""
        return self._interactions.train.vstack(self._one_time_ratings())

    @property
    def test(self) -> pl.DataFrame:
        """Further ratings, which the candidates know nothing of."""
        return self._interactions.test

    @cached_property
    def candidates(self) -> pl.DataFrame:
        """`user_id`, `item_id`, `score`: each user's likeliest unrated items, with some noise."""
        random = self._random(3)
        wanted = min(self.candidates_per_user, self.n_items)
        pool_size = min(self.n_items, 2 * wanted + 50)
        chances = [self._chances(taste) for taste in range(len(_CATEGORIES))]
        pools = np.stack([np.argsort(-chance, kind="stable")[:pool_size] for chance in chances])
        pool_chances = np.stack([chance[pool] for chance, pool in zip(chances, pools, strict=True)])
        rated = (self.ratings[USER] * self.n_items + self.ratings[ITEM]).to_numpy()
        parts = []
        step = max(1, _CELLS_AT_ONCE // pool_size)
        for first in range(0, self.n_users, step):
            users = np.arange(first, min(first + step, self.n_users))
            items = pools[self._tastes[users]]
            scores = np.sqrt(pool_chances[self._tastes[users]])
            scores *= random.lognormal(0, 0.15, scores.shape)
            scores *= np.sqrt(self._activity[users, None])
            pairs = users[:, None] * self.n_items + items
            ends = np.searchsorted(rated, [first * self.n_items, (users[-1] + 1) * self.n_items])
            seen = pl.Series(pairs.ravel()).is_in(pl.Series(rated[slice(*ends)]).implode())
            scores[seen.to_numpy().reshape(pairs.shape)] = -1
            best = np.argsort(-scores, axis=1, kind="stable")[:, :wanted]
            part = {
                USER: np.repeat(users, wanted),
                ITEM: np.take_along_axis(items, best, axis=1).ravel(),
                SCORE: np.take_along_axis(scores, best, axis=1).ravel().astype(np.float32),
            }
            parts.append(pl.DataFrame(part).filter(pl.col(SCORE) >= 0))
        return pl.concat(parts, rechunk=True)

    @cached_property
    def _categories(self) -> Ints:
        return self._random(4).integers(len(_CATEGORIES), size=self.n_items)

    @cached_property
    def _tastes(self) -> Ints:
        return self._random(5).integers(len(_CATEGORIES), size=self.n_users)

    @cached_property
    def _activity(self) -> Floats:
        return self.ratings_per_user * self._random(6).lognormal(-0.5, 1, self.n_users)

    def _chances(self, taste: int) -> Floats:
        """How likely a user with this favourite category is to draw each item."""
        popularity = 1 / (self._random(7).permutation(self.n_items) + 10.0)
        popularity *= np.where(self.items["seller_size"] == "small", 0.45, 1.0)
        favoured = popularity * (self._categories == taste) + 1e-12
        mixed = _FROM_FAVOURITE * favoured / favoured.sum()
        return np.asarray(mixed + (1 - _FROM_FAVOURITE) * popularity / popularity.sum())

    @cached_property
    def _interactions(self) -> Split[pl.DataFrame]:
        """The ratings of the regular users, and those that are held out."""
        random = self._random(8)
        draws = np.ceil(self._activity / (1 - _HELD_OUT)).astype(np.int64)
        pairs = []
        for taste in range(len(_CATEGORIES)):
            its = np.flatnonzero(self._tastes == taste)
            users = np.repeat(its, draws[its])
            counts = random.multinomial(len(users), self._chances(taste))
            items = random.permutation(np.repeat(np.arange(self.n_items), counts))
            pairs.append(users * self.n_items + items)
        drawn = np.sort(np.concatenate(pairs))
        users, items = np.divmod(drawn[np.diff(drawn, prepend=-1) > 0], self.n_items)
        young = (self.users["age"][: self.n_users] == next(iter(_AGES))).to_numpy()
        noise = 0.8 * random.lognormal(0, 0.25, self.n_users) * (1 + self.disparity * young)
        felt = self.quality[items] + random.normal(0, 0.3, self.n_users)[users]
        felt += noise[users] * random.standard_normal(len(users))
        frame = _ratings(random, users, items, felt)
        # A user's first rating is never held out, so that everyone has a history.
        held_out = (random.random(len(users)) < _HELD_OUT) & (np.diff(users, prepend=-1) == 0)
        return Split(train=frame.filter(~held_out), test=frame.filter(held_out))

    def _one_time_ratings(self) -> pl.DataFrame:
        random = self._random(10)
        size = self.one_time_reviewers
        chances = np.mean([self._chances(taste) for taste in range(len(_CATEGORIES))], axis=0)
        items = random.choice(self.n_items, size, p=chances)
        # People who review only once were mostly delighted or let down.
        felt = self.quality[items] + random.normal(0.4, 2, size)
        return _ratings(random, self.n_users + np.arange(size), items, felt)


def _ratings(random: np.random.Generator, users: Ints, items: Ints, felt: Floats) -> pl.DataFrame:
    """What users felt of items, as whole stars at random times."""
    stars = np.clip(np.rint(felt), 1, 5).astype(np.int64)
    times = _FIRST_SECOND + random.integers(_SECONDS, size=len(users))
    return pl.DataFrame({USER: users, ITEM: items, RATING: stars, TIMESTAMP: times})


def _people(random: np.random.Generator, first: int, size: int) -> pl.DataFrame:
    drawn = {"gender": _draw(random, _GENDERS, size), "age": _draw(random, _AGES, size)}
    return pl.DataFrame({USER: first + np.arange(size), **drawn})


def _draw(random: np.random.Generator, shares: dict[str, float], size: int) -> pl.Series:
    return pl.Series(list(shares))[random.choice(len(shares), size, p=list(shares.values()))]
