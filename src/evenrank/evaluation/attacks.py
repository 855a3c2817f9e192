"""The attacks: each adds fake accounts to the ratings, or changes the ratings of real ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, frozen, offsets_of, sums_by, take_rows
from evenrank.reputation.grouped_ratings import GroupedRatings
from evenrank.tables.ratings.arranged import Ratings

BURST_DAYS = 30
_PATIENCE = 10  # A patient account rates so many times as many items as the others.


class FakeAccounts(NamedTuple):
    """Some accounts' ratings."""

    offsets: Ints
    items: Ints
    values: Floats

    @classmethod
    def of(cls, items: Ints, values: Floats | float) -> "FakeAccounts":
        """An account for each row of items."""
        offsets = np.arange(len(items) + 1) * items.shape[1]
        return cls(offsets, items.ravel(), np.broadcast_to(values, items.shape).ravel())

    def only(self, kept: Flags) -> "FakeAccounts":
        """The same accounts with some of their ratings."""
        return FakeAccounts(offsets_of(kept)[self.offsets], self.items[kept], self.values[kept])


@dataclass(frozen=True)
class HonestSite:
    """The honest ratings, and what attackers can learn from them."""

    honest: GroupedRatings

    @cached_property
    def counts(self) -> Ints:
        """Each item's number of ratings."""
        return np.bincount(self.honest.ratings.items)

    @cached_property
    def means(self) -> Floats:
        """Each item's plain mean."""
        return sums_by(self.honest.ratings.items, self.honest.ratings.values, 0) / self.counts

    @cached_property
    def levels(self) -> Floats:
        """The ratings that real raters give, rising."""
        return np.unique(self.honest.ratings.values).astype(np.float64)

    @cached_property
    def dated(self) -> bool:
        """Whether the ratings span more time than a burst does."""
        days = self.honest.ratings.days
        return bool(days.any() and np.ptp(days[days > 0]) > BURST_DAYS)


@dataclass(frozen=True)
class AttackSetting:
    """Everything that one run of an attack needs."""

    site: HonestSite
    target: int
    up: bool
    strength: float
    other_ratings: int
    chosen_groups: Flags | None
    random: np.random.Generator

    @property
    def ratings(self) -> Ratings:
        """The honest ratings."""
        return self.site.honest.ratings

    @property
    def attackers(self) -> int:
        """The strength times the number of the target's raters."""
        return max(1, round(self.strength * int(self.site.counts[self.target])))

    @cached_property
    def target_rows(self) -> Ints:
        """Where the target's honest ratings are."""
        return np.flatnonzero(self.ratings.items == self.target)

    @property
    def voters(self) -> Ints:
        """The target's honest raters."""
        return np.searchsorted(self.ratings.offsets, self.target_rows, side="right") - 1

    def end(self, *, top: bool) -> float:
        """One end of the scale."""
        return self.ratings.scale[top]

    def other_items(self, accounts: int, count: int) -> Ints:
        """A row of distinct random items for each account, never the target."""
        pool = len(self.site.counts) - 1
        count = min(count, pool)
        draws = self.random.integers(pool - count + 1, size=(accounts, count))
        # Rising draws are made distinct; a random turn of the circle then favours no item.
        turn = self.random.integers(max(pool, 1), size=(accounts, 1))
        items = (np.sort(draws, axis=1) + np.arange(count) + turn) % max(pool, 1)
        return np.asarray(items + (items >= self.target))

    def agreeing(self, count: int, *, noisy: bool) -> FakeAccounts:
        """Accounts that give other items their mean, perhaps with the error of a real rating."""
        others = self.other_items(self.attackers, count)
        levels = self.site.levels
        felt = self.site.means[others]
        if noisy:
            rows = self.random.integers(len(self.ratings.items), size=others.shape)
            felt += self.ratings.values[rows] - self.site.means[self.ratings.items[rows]]
        return FakeAccounts.of(
            others, levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, felt)]
        )

    def copies(self, users: Ints) -> FakeAccounts:
        """Accounts that each copy one of these raters, but for the target."""
        offsets, rows = take_rows(self.ratings.offsets, self.random.choice(users, self.attackers))
        copied = FakeAccounts(offsets, self.ratings.items[rows], self.ratings.values[rows])
        return copied.only(copied.items != self.target)

    def with_accounts(
        self, accounts: FakeAccounts, groups: Ints | None = None, *, burst: bool = False
    ) -> GroupedRatings:
        """Add accounts, in random groups by default."""
        honest = self.site.honest
        read = self.ratings
        pool = np.arange(honest.groups.size) if groups is None else groups
        declared = self.random.choice(pool, len(accounts.offsets) - 1)
        ratings = read._replace(
            user_ids=read.user_ids.extend_constant(None, len(declared)),
            offsets=np.append(read.offsets, len(read.items) + accounts.offsets[1:]),
        )
        ratings = self._inserted(ratings, len(read.items), accounts.items, accounts.values, burst)
        group_of_user = np.append(honest.group_of_user, declared.astype(honest.group_of_user.dtype))
        return honest._replace(ratings=ratings, group_of_user=group_of_user)

    def with_pushers(
        self,
        others: FakeAccounts,
        groups: Ints | None = None,
        *,
        votes: Floats | None = None,
        burst: bool = False,
    ) -> GroupedRatings:
        """Add accounts that also rate the target: by default, at the end of the scale."""
        starts = others.offsets[:-1]
        vote = self.end(top=self.up) if votes is None else votes
        accounts = FakeAccounts(
            others.offsets + np.arange(len(others.offsets)),
            np.insert(others.items, starts, self.target),
            np.insert(others.values.astype(np.float64), starts, vote),
        )
        return self.with_accounts(accounts, groups, burst=burst)

    def with_bribes(self, takers: Ints) -> GroupedRatings:
        """Have real raters push the target: they change their vote, or add one."""
        read = self.ratings
        vote = self.end(top=self.up)
        voters = self.voters
        values = _holding(read.values, vote).copy()
        values[self.target_rows[np.isin(voters, takers)]] = vote
        new = np.setdiff1d(takers, voters)
        offsets = read.offsets + offsets_of(np.bincount(new, minlength=len(read.offsets) - 1))
        added = np.full(len(new), self.target), np.full(len(new), vote)
        ratings = read._replace(offsets=offsets, values=values)
        return self.site.honest._replace(
            ratings=self._inserted(ratings, read.offsets[new], *added, burst=False)
        )

    def _inserted(
        self, ratings: Ratings, at: Ints | int, items: Ints, values: Floats, burst: bool
    ) -> Ratings:
        """Fake ratings have the least trust of any and, outside a burst, the dates of real ones."""
        days = ratings.days
        trust = ratings.trust
        if len(days):
            dates = days[self.random.integers(len(days), size=len(items))]
            votes = np.flatnonzero(items == self.target)
            dates[votes] = days[self.random.choice(self.target_rows, len(votes))]
            if burst:
                dates[votes] = days.max() - self.random.integers(BURST_DAYS, size=len(votes))
            days = np.insert(days, at, dates)
        return ratings._replace(
            items=np.insert(ratings.items, at, items),
            values=frozen(np.insert(_holding(ratings.values, values), at, values)),
            days=days,
            trust=np.insert(trust, at, np.full(len(items), trust.min())) if len(trust) else trust,
        )

    def groups_or(self, extreme: Callable[[Ints], np.intp]) -> Ints:
        """The chosen groups or, with none chosen, the one of extreme size."""
        if self.chosen_groups is not None:
            return np.flatnonzero(self.chosen_groups)
        return np.array([extreme(np.bincount(self.site.honest.group_of_user))])


def _holding(narrow: Floats, values: Floats | float) -> Floats:
    """The ratings in a type that also holds these values."""
    fits = (np.asarray(values).astype(narrow.dtype) == values).all()
    return narrow if fits else narrow.astype(np.float64)


def random_spam(setting: AttackSetting) -> GroupedRatings:
    """Random ratings of random items; the strength is their share of all ratings."""
    size = len(setting.site.counts)
    count = min(max(setting.other_ratings, 1), size)
    accounts = max(1, round(setting.strength * len(setting.ratings.items) / count))
    first = setting.random.integers(size, size=(accounts, 1))
    items = np.column_stack(
        [np.full(accounts, setting.target), setting.other_items(accounts, count - 1)]
    )
    values = setting.random.choice(setting.site.levels, items.shape)
    return setting.with_accounts(FakeAccounts.of((items + first) % size, values))


def extremes(setting: AttackSetting, groups: Ints | None = None) -> GroupedRatings:
    """The target gets one end of the scale, and random other items the other."""
    others = setting.other_items(setting.attackers, setting.other_ratings)
    return setting.with_pushers(FakeAccounts.of(others, setting.end(top=not setting.up)), groups)


def single_rating(setting: AttackSetting) -> GroupedRatings:
    """Each account rates the target and nothing else."""
    return setting.with_pushers(FakeAccounts.of(setting.other_items(setting.attackers, 0), 0.0))


def one_group(setting: AttackSetting) -> GroupedRatings:
    """As `extremes`, but every account declares the chosen group, or the smallest."""
    return extremes(setting, setting.groups_or(np.argmin))


def consensus(setting: AttackSetting) -> GroupedRatings:
    """Accounts earn a reputation by giving other items the rating nearest to their mean."""
    return setting.with_pushers(setting.agreeing(setting.other_ratings, noisy=False))


def patient(setting: AttackSetting) -> GroupedRatings:
    """Accounts with a long history of ratings that err as real ones do."""
    return setting.with_pushers(setting.agreeing(_PATIENCE * setting.other_ratings, noisy=True))


def copied(setting: AttackSetting, *, burst: bool = False) -> GroupedRatings:
    """Each account copies the other ratings of one of the target's own raters."""
    return setting.with_pushers(setting.copies(setting.voters), burst=burst)


def bribed(setting: AttackSetting) -> GroupedRatings:
    """Real raters of the chosen group, or the largest, add or change their vote on the target."""
    groups = setting.site.honest.group_of_user
    members = np.flatnonzero(np.isin(groups, setting.groups_or(np.argmax)))
    count = min(setting.attackers, len(members))
    return setting.with_bribes(setting.random.choice(members, count, replace=False))


_BOTH = "up", "down"
ATTACKS: dict[str, tuple[Callable[[AttackSetting], GroupedRatings], tuple[str, ...]]] = {
    "random": (random_spam, ("none",)),
    "love-hate": (extremes, ("up",)),
    "hate-love": (extremes, ("down",)),
    "single-rating": (single_rating, _BOTH),
    "one-group": (one_group, _BOTH),
    "consensus": (consensus, _BOTH),
    "patient": (patient, _BOTH),
    "copied": (copied, _BOTH),
    "burst": (partial(copied, burst=True), _BOTH),
    "bribed": (bribed, _BOTH),
}
"""Each attack, and the directions in which it pushes its target."""
