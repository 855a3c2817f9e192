"""The measurements of an audit of ratings."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple, TypedDict

import numpy as np
import polars as pl

from evenrank.arrays import Floats, ratio, sums_by
from evenrank.audit.measurements import AuditSummary, Measurements, today
from evenrank.audit.pooling import FEWEST_PEOPLE
from evenrank.audit.ratings.say import Weighting, say_tables
from evenrank.audit.segments import Segments, without_head_counts
from evenrank.audit.titles import with_titles
from evenrank.errors import InputError, check_count, listed
from evenrank.evaluation.resistance import AttackPlan, run_attacks
from evenrank.options import Option
from evenrank.reputation.board import best_first
from evenrank.reputation.grouped_ratings import GroupedRatings
from evenrank.reputation.independence import Members, fit_correction
from evenrank.reputation.methods.averages import Mean
from evenrank.reputation.methods.base import RankingMethod
from evenrank.reputation.personal import rater_table
from evenrank.shards import LocalShards
from evenrank.tables.columns import ITEM, USER
from evenrank.tables.features.items import Items
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import ByKey
from evenrank.tables.ratings.checked import Scale
from evenrank.tables.ratings.groups import Groups
from evenrank.tables.ratings.weights import read_weights
from evenrank.tables.reading import Reading, names
from evenrank.tables.table import Notes, TableLike

ATTACK_STRENGTH = 0.2
_MOVERS = 15
_TOP = 20


class RatingAuditSettings(NamedTuple):
    """What an audit of ratings is asked, as `audit_ratings` describes it."""

    by: str | Sequence[str]
    scale: Scale | None
    method: RankingMethod
    min_group: int
    trust: str | None
    attacks: bool
    title: str | None
    seed: int


class BoardChange(TypedDict):
    """How the correction moves the `items` with enough ratings, and how many of the `top` stay."""

    items: int
    top: int
    top_kept: int
    median_places: float | None


class RatingsSummary(AuditSummary):
    """The settings and overall counts of an audit of ratings.

    Attributes:
        corrected: False where a platform's own weights vary too widely for the correction.
        groups_shown: Those of the `groups` that are not pooled.
    """

    by: list[str]
    method: str
    own_weights: bool
    corrected: bool
    scale: list[float]
    scale_inferred: bool
    min_group: int
    trust: str | None
    ratings: int
    raters: int
    items: int
    groups: int
    groups_shown: int
    board: BoardChange


def measure_ratings(
    sources: Mapping[str, TableLike], settings: RatingAuditSettings, reading: Reading
) -> Measurements[RatingsSummary]:
    """Measure the `ratings` and `users` among the sources; `weights` and `items` may be None."""
    by, scale, method, min_group, trust, attacks, title, seed = settings
    check_count("seed", seed, 0)
    if sources["users"] is None or not names(by):
        raise InputError(
            "An audit compares groups of raters:",
            "add {} and {}.",
            Option("users"),
            Option("by", ["gender", "age"]),
        )
    data = GroupedRatings.read(
        sources["ratings"], sources["users"], by, scale, min_group, reading, trust=trust
    )
    if sources["weights"] is not None and data.ratings.user_ids.has_nulls():
        data = _without_guests(data)
    counts = np.diff(data.ratings.offsets)
    if len(counts) < FEWEST_PEOPLE:
        raise InputError(
            f"there are only {len(counts)} raters. An audit needs {FEWEST_PEOPLE} or more, or it "
            "would describe individuals.",
            source=data.ratings.notes["source"],
        )
    notes = data.inputs | {"users": without_head_counts(data.inputs["users"])}
    if sources["weights"] is None:
        as_one = data._replace(groups=Groups(), group_of_user=np.zeros(len(counts), np.uint32))
        before, after = _by_method(as_one, method), _by_method(data, method)
    else:
        weights, notes["weights"] = _own_weights(sources["weights"], data, reading)
        before, after = _by_weights(data, weights), _by_weights(data, _evened(data, weights))
    items = None if sources["items"] is None else Items(sources["items"], reading)
    if items is not None:
        notes["items"] = items.table.notes
    segments = Segments(data.groups, data.group_of_user)
    classes, groups = say_tables(segments, counts, before, after, seed)
    movers, board = _movers(data, before.scores, after.scores)
    tables = {"classes": classes, "groups": groups, "movers": with_titles(movers, items)}
    if attacks:
        tables["attacks"] = _attacks(data, method, seed)
    summary: RatingsSummary = {
        "title": title,
        "date": today(),
        "inputs": notes,
        "by": list(data.groups.attributes),
        "method": repr(method),
        "own_weights": sources["weights"] is not None,
        "corrected": not np.isnan(after.reputation).any(),
        "scale": list(data.ratings.scale),
        "scale_inferred": scale is None,
        "min_group": min_group,
        "trust": trust,
        "seed": seed,
        "reading": asdict(reading),
        "ratings": int(counts.sum()),
        "raters": len(counts),
        "items": len(data.ratings.item_ids),
        "groups": data.groups.size,
        "groups_shown": segments.groups_shown,
        "board": board,
    }
    return Measurements(tables, summary, data.ratings.kind)


def _without_guests(data: GroupedRatings) -> GroupedRatings:
    """A table of weights cannot name them."""
    named = data.ratings.user_ids.is_not_null().to_numpy()
    data.ratings.notes["guests_left_out_for_want_of_a_weight"] = int((~named).sum())
    data = data.only(named.repeat(np.diff(data.ratings.offsets)))[0]
    used, of_user = np.unique(data.group_of_user, return_inverse=True)
    groups = data.groups._replace(classes=data.groups.classes[used])
    return data._replace(groups=groups, group_of_user=of_user.astype(np.uint32))


def _by_method(data: GroupedRatings, method: RankingMethod) -> Weighting:
    scores = data.scores(method)
    raters = rater_table(scores)
    weight = raters["weight"] * raters["count"]
    return Weighting(raters["reputation"].to_numpy(), weight.to_numpy(), scores.score)


def _own_weights(source: TableLike, data: GroupedRatings, reading: Reading) -> tuple[Floats, Notes]:
    table, given = read_weights(source, reading)
    user_ids = data.ratings.user_ids
    weights = ByKey.of(column_keys(table.frame[USER]), given, np.nan).get(column_keys(user_ids))
    if len(missing := user_ids.filter(np.isnan(weights))):
        raise InputError(
            f"{len(missing):,} raters have no weight, such as "
            f"{listed(missing.head(5))}. Give everyone one; 0 means that they do not count.",
            source=table.source,
        )
    if not weights.any():
        raise InputError("every rater's weight is 0. Is it the right column?", source=table.source)
    table.count("users_without_ratings", len(given) - len(weights))
    return weights, table.notes


def _evened(data: GroupedRatings, weights: Floats) -> Floats:
    """As `make_independent` gives them; undefined where it would refuse."""
    members = Members(weights, data.group_of_user)
    correction = fit_correction(LocalShards([members]), data.groups.size, data.min_group, "least")
    evened = correction.apply(*members)
    return evened if evened.min() > 0 else np.full_like(evened, np.nan)


def _by_weights(data: GroupedRatings, weights: Floats) -> Weighting:
    users, items, values = data.triples()
    own, size = weights[users], len(data.ratings.item_ids)
    scores = ratio(sums_by(items, own * values, size), sums_by(items, own, size))
    return Weighting(weights, weights * np.diff(data.ratings.offsets), scores)


def _movers(
    data: GroupedRatings, before: Floats, after: Floats
) -> tuple[pl.DataFrame, BoardChange]:
    """The items that the correction moves furthest, among those with enough raters to show."""
    plain, ids = data.scores(Mean()), data.ratings.item_ids
    columns = {"ratings": plain.count, "mean": plain.mean, "score_before": before}
    table = pl.DataFrame({ITEM: ids, **columns, "score_after": after}, nan_to_null=True)
    table = table.filter(pl.col("ratings") >= FEWEST_PEOPLE).drop_nulls()
    span = float(np.ptp(data.ratings.scale)) or 1.0
    ties = table["ratings"].to_numpy(), column_keys(table[ITEM])
    was, now = (
        best_first(table[scores].to_numpy(), *ties, span).argsort() + 1
        for scores in ("score_before", "score_after")
    )
    table = table.with_columns(rank_before=was, rank_after=now, places=was - now)
    top = min(_TOP, len(table) // 2)
    board: BoardChange = {
        "items": len(table),
        "top": top,
        "top_kept": int(((was <= top) & (now <= top)).sum()),
        "median_places": float(np.median(np.abs(was - now))) if len(table) else None,
    }
    moved = table.filter(pl.col("places") != 0).sort(-pl.col("places").abs(), "rank_after")
    return moved.head(_MOVERS), board


def _attacks(data: GroupedRatings, method: RankingMethod, seed: int) -> pl.DataFrame:
    """How far each attack that has a target moves it, under the plain mean and the method."""
    plan = AttackPlan([Mean(), method], strengths=[ATTACK_STRENGTH], repeats=1, seed=seed)
    runs = run_attacks(data, plan).runs.filter(pl.col("direction") != "none")
    return runs.group_by("attack", "direction", maintain_order=True).agg(
        shift_under_mean=pl.col("shift").first(), shift=pl.col("shift").last()
    )
