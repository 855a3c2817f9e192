"""How far attacks move an item under each ranking method."""

import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any, Generic, NamedTuple, TypedDict, Unpack

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, Ints, take_rows
from evenrank.errors import InputError, check_choice, check_count, check_number, suggestion
from evenrank.evaluation.attacks import ATTACKS, BURST_DAYS, AttackSetting, HonestSite
from evenrank.evaluation.quality import tau_b
from evenrank.options import Option
from evenrank.progress import track
from evenrank.reputation.grouped_ratings import GroupedRatings
from evenrank.reputation.methods.agreement import Agreement
from evenrank.reputation.methods.averages import Mean
from evenrank.reputation.methods.base import RankingMethod
from evenrank.reputation.methods.robust import Robust
from evenrank.reputation.review.bursts import find_bursts, holding
from evenrank.reputation.scoring import checked_method, compare_methods
from evenrank.shards import thread_count
from evenrank.tables.columns import ITEM, TIMESTAMP, matches, naming
from evenrank.tables.features.items import find_labels
from evenrank.tables.frames import Frame, Source
from evenrank.tables.keys.ids import position_of
from evenrank.tables.ratings.checked import Scale
from evenrank.tables.ratings.groups import Groups
from evenrank.tables.reading import Reading, ReadOptions, names
from evenrank.tables.table import Notes, TableLike
from evenrank.tables.usage import checks_keywords

STRENGTHS = (0.1, 0.2, 0.3, 0.4)
_MOST_RATED = 50
_ROWS_PER_SHARD = 1 << 21  # Runs share out the cores, so small shards would only cost merges.
_RATINGS_AT_ONCE = 1 << 23


class AttackSummary(TypedDict):
    """The inputs and the settings."""

    inputs: dict[str, Notes]
    repeats: int
    seed: int
    other_ratings: int
    hold_bursts: bool
    one_time_share: float
    """The part of the real ratings that come from raters with no other."""
    worst: list[dict[str, Any]]
    """For each method, the row of `means` with the largest `times_mean`."""


class AttackPlan(NamedTuple):
    """Which attacks to run, as `attack` describes it."""

    methods: Sequence[RankingMethod]
    strengths: Sequence[float]
    repeats: int
    seed: int
    attacks: str | Sequence[str] | None = None
    target: object = None
    group: Mapping[str, object] | None = None
    other_ratings: int = 10
    hold_bursts: bool = False


class Attacked(NamedTuple, Generic[Frame]):
    """The result of attacks.

    Attributes:
        means: The mean over repeats for each `attack`, `direction`, `strength` and `method`: the
            target's `shift` in the ratings' units, the `places` it rose, Kendall's `tau` between
            the boards before and after, the `added_ratings`, and `times_mean`, the shift over that
            of the target's plain mean.
        runs: The same for each `repeat`.
        summary: The inputs, the settings, each method's `worst` case, and the `one_time_share`
            of the real ratings.

    Examples:
        >>> import polars as pl
        >>> import evenrank as er
        >>> ratings = pl.DataFrame({"item_id": "a", "rating": [5] * 9 + [1]})
        >>> result = er.attack(ratings, methods=[er.Mean()], attacks="single-rating", strengths=[1])
        >>> result.means.select("direction", pl.col("shift").round(1)).rows()
        [('up', 0.2), ('down', -1.8)]
    """

    means: Frame
    runs: Frame
    summary: AttackSummary


@checks_keywords
def attack(
    ratings: Source[Frame],
    *,
    users: TableLike | None = None,
    by: str | Sequence[str] | None = None,
    scale: Scale | None = None,
    min_group: int = 2,
    trust: str | None = None,
    hold_bursts: bool = False,
    methods: Sequence[RankingMethod] | None = None,
    attacks: str | Sequence[str] | None = None,
    strengths: Sequence[float] = STRENGTHS,
    target: object = None,
    group: Mapping[str, object] | None = None,
    other_ratings: int = 10,
    repeats: int = 3,
    seed: int = 0,
    **options: Unpack[ReadOptions],
) -> Attacked[Frame]:
    """Simulate attacks on a copy of the ratings, and measure how far each moves one item.

    Where most people review once, single-use accounts look like the honest crowd, and no method
    stops them. Only `trust` or `hold_bursts` does.

    Args:
        ratings: `item_id`, `rating` and, where there are any, `user_id` and `timestamp`.
        users: `user_id` and the raters' attributes.
        by: The attributes that reputation is made independent of, jointly.
        scale: The lowest and highest rating; by default, those found.
        min_group: Under `Agreement`, smaller groups do not set the common mean and deviation.
        trust: As in `rank`. Fake ratings get the least trust that any real one has.
        hold_bursts: As in `rank`, under every method. `times_mean` stays against the plain mean.
        methods: By default `Mean()`, `Agreement()` and `Robust()`.
        attacks: Some of `random`, `love-hate`, `hate-love`, `single-rating`, `one-group`,
            `consensus`, `patient`, `copied`, `burst` and `bribed`; by default, all. `burst` needs
            timestamps.
        strengths: Attackers as a share of the target's raters; for `random`, fake ratings as a
            share of all.
        target: The item to attack. By default the best of the 50 most rated is pushed down, and
            the worst up.
        group: The classes that `one-group` declares and `bribed` recruits from, such as
            `{"gender": "F"}`; by default the smallest and the largest group.
        other_ratings: How many other items a fake account rates; a patient one, ten times as many.
        repeats: The runs of each attack, with different draws.
        seed: The seed of the draws.
        **options: The reading options, such as `columns`.

    Returns:
        The target's shifts, by run and on average, and each method's worst case.

    Raises:
        InputError: If a table cannot be read, or a setting is unknown or out of range.

    Examples:
        >>> import polars as pl
        >>> import evenrank as er
        >>> rows = [(user, item, 5 - user % 2) for user in range(100) for item in range(10)]
        >>> ratings = pl.DataFrame(rows, ["user_id", "item_id", "rating"], orient="row")
        >>> result = er.attack(ratings, attacks="single-rating", strengths=[0.5], scale=(1, 5))
        >>> down = result.means.filter(direction="down")
        >>> down.select("method", pl.col("times_mean").round(1)).rows()
        [('mean', 1.0), ('agreement', 0.9), ('robust', 0.1)]
    """
    for kind in names(attacks):
        check_choice("An attack", kind, ATTACKS)
    if not (strengths := np.ravel(strengths).tolist()):
        raise InputError("Give at least one strength.")
    for strength in strengths:
        check_number("A strength", strength, 0, 10, ends=False)
    check_count("other_ratings", other_ratings, 0, 10_000)
    check_count("repeats", repeats, 1, 1_000)
    check_count("seed", seed, 0)
    rankers = list(map(checked_method, methods or (Mean(), Agreement(), Robust())))
    plan = AttackPlan(
        methods=rankers,
        strengths=strengths,
        repeats=repeats,
        seed=seed,
        attacks=attacks,
        target=target,
        group=group,
        other_ratings=other_ratings,
        hold_bursts=hold_bursts,
    )
    reading = Reading(**options)
    honest = GroupedRatings.read(ratings, users, by, scale, min_group, reading, trust=trust)
    means, runs, summary = run_attacks(honest, plan)
    give_back = honest.ratings.kind.give_back
    return Attacked(give_back(means), give_back(runs), summary)


def run_attacks(honest: GroupedRatings, plan: AttackPlan) -> Attacked[pl.DataFrame]:
    """`attack`, for ratings that are read already and a plan that is checked."""
    honest = _by_activity(honest)
    rankers = plan.methods
    site = HonestSite(honest)
    shared_name = len({each.name for each in rankers}) < len(rankers)
    labels = [repr(each) if shared_name else each.name for each in rankers]
    mean_before, before = scores_under(honest, rankers, hold_bursts=plan.hold_bursts)
    orders = [np.argsort(scores) for scores in before]  # τ is quicker on sorted scores.
    targets = default_targets(site)
    if plan.target is not None:
        targets = (position_of(plan.target, honest.ratings.item_ids),) * 2
    groups = _groups_with(honest.groups, plan.group) if plan.group else None
    aimed = [(kind, direction) for kind in _kinds(site, plan) for direction in ATTACKS[kind][1]]

    def run_once(run: tuple[tuple[str, str], float, int]) -> list[dict[str, Any]]:
        (kind, direction), strength, repeat = run
        # Seeded by what the run is, so that it does not depend on which others are asked for.
        name = zlib.crc32(f"{kind}{direction}".encode())
        random = np.random.default_rng([plan.seed, repeat, name])
        up = direction == "up"
        item = targets[up]
        setting = AttackSetting(site, item, up, strength, plan.other_ratings, groups, random)
        attacked = ATTACKS[kind][0](setting)
        mean_after, after = scores_under(attacked, rankers, hold_bursts=plan.hold_bursts)
        named = {"attack": kind, "direction": direction, "strength": float(strength)}
        return [
            named
            | {"method": label, ITEM: item, "repeat": repeat, "shift": now[item] - was[item]}
            | {"places": _ahead(was, item) - _ahead(now, item)}
            | {"tau": tau_b(now[order], was[order])}
            | {"added_ratings": len(attacked.ratings.items) - len(honest.ratings.items)}
            | {"times_mean": mean_after[item] - mean_before[item]}
            for label, was, now, order in zip(labels, before, after, orders, strict=True)
        ]

    planned = list(product(aimed, plan.strengths, range(plan.repeats)))
    # Much of a run is serial, so several go at once where their copies of the ratings are small.
    at_once = min(thread_count(), 1 + _RATINGS_AT_ONCE // len(honest.ratings.items))
    with ThreadPoolExecutor(at_once) as pool:
        done = zip(track(planned, "Attacking"), pool.map(run_once, planned), strict=True)
        try:
            runs = pl.DataFrame([row for _, rows in done for row in rows])
        finally:
            pool.shutdown(cancel_futures=True)
    runs = runs.with_columns(honest.ratings.item_ids[runs[ITEM]].alias(ITEM))
    means = runs.drop("repeat").group_by(runs.columns[:5], maintain_order=True).mean()
    plain = pl.col("times_mean")
    times_mean = pl.when(plain.abs() > 1e-12, pl.col("direction") != "none").then(
        pl.col("shift") / plain
    )
    means, runs = (each.with_columns(times_mean=times_mean) for each in (means, runs))
    worst = means.sort(plain.round(9), pl.col("shift").abs(), descending=True, nulls_last=True)
    summary: AttackSummary = {
        "inputs": honest.inputs,
        "repeats": plan.repeats,
        "seed": plan.seed,
        "other_ratings": plan.other_ratings,
        "hold_bursts": plan.hold_bursts,
        "one_time_share": float((np.diff(honest.ratings.offsets) == 1).sum() / site.counts.sum()),
        "worst": [worst.filter(method=label).row(0, named=True) for label in labels],
    }
    return Attacked(means, runs, summary)


def scores_under(
    data: GroupedRatings, methods: Sequence[RankingMethod], *, hold_bursts: bool = False
) -> tuple[Floats, list[Floats]]:
    """The plain means, and each method's scores."""
    sharded = data.sharded(None, _ROWS_PER_SHARD)
    return compare_methods(
        holding(sharded, find_bursts(sharded)) if hold_bursts else sharded, methods
    )


def _by_activity(data: GroupedRatings) -> GroupedRatings:
    """Raters by their number of ratings, and items by popularity, which speeds up every run.

    The kernels' loops then have lengths that the processor predicts, and busy items share a cache.
    """
    read = data.ratings
    users = np.argsort(np.diff(read.offsets), kind="stable")
    items = np.argsort(-np.bincount(read.items), kind="stable")
    offsets, rows = take_rows(read.offsets, users)
    ratings = read.with_rows(rows)._replace(
        user_ids=read.user_ids[users],
        item_ids=read.item_ids[items],
        offsets=offsets,
        items=np.argsort(items).astype(read.items.dtype)[read.items[rows]],
    )
    return data._replace(ratings=ratings, group_of_user=data.group_of_user[users])


def _kinds(site: HonestSite, plan: AttackPlan) -> Sequence[str]:
    if "burst" in names(plan.attacks) and not site.dated:
        raise InputError(
            f"A burst needs timestamps that span over {BURST_DAYS} days.",
            "Name their column with {}.",
            naming(TIMESTAMP),
        )
    return names(plan.attacks) or [kind for kind in ATTACKS if kind != "burst" or site.dated]


def _ahead(scores: Any, item: int) -> int:
    return int((scores > scores[item] + 1e-10).sum())


def default_targets(site: HonestSite) -> tuple[int, int]:
    """The item to push down, and the one to push up."""
    popular: Ints = np.argsort(-site.counts, kind="stable")[:_MOST_RATED]
    return int(popular[site.means[popular].argmax()]), int(popular[site.means[popular].argmin()])


def _groups_with(groups: Groups, classes: Mapping[str, object]) -> Flags:
    chosen = np.ones(groups.size, bool)
    for attribute, value in classes.items():
        if not (found := matches(attribute, groups.attributes)):
            advice = suggestion(attribute, groups.attributes)
            raise InputError(
                f"The raters are not grouped by {attribute!r}. {advice}",
                "Check {} and {}.",
                Option("group"),
                Option("by"),
            )
        place = groups.attributes.index(found[0])
        code = find_labels(groups.labels[place], [str(value)], attribute, strict=False)[0]
        chosen &= groups.classes[:, place] == code
    if not chosen.any():
        raise InputError(f"No rater is in the group {dict(classes)!r}.")
    return chosen
