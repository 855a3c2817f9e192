"""`evenrank attack`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from evenrank.cli import delivery
from evenrank.cli.options import Output, assignments, build_method, shares, split_lists
from evenrank.cli.rater_options import Raters
from evenrank.cli.reading_options import Common


def attack(
    ratings: Path,
    /,
    *,
    output: Output = None,
    methods: Annotated[tuple[str, ...], Parameter(name=["--methods", "--method"])] = (),
    attacks: tuple[str, ...] = (),
    strengths: tuple[str, ...] = (),
    target: str | None = None,
    group: tuple[str, ...] = (),
    trust: str | None = None,
    hold_bursts: bool = False,
    other_ratings: int = 10,
    repeats: int = 3,
    seed: int = 0,
    raters: Raters = Raters(),
    common: Common = Common(),
) -> None:
    """Simulate fake and bribed raters, and show how far each method lets an item move.

    For example:
      evenrank attack ratings.csv --users users.csv --by gender,age -o attacks

    Args:
        ratings: A table of user_id, item_id, rating, and perhaps timestamp.
        output: A folder for every run and the figure; by default, only the means are shown.
        methods: The ranking methods to compare; by default mean,agreement,robust.
        attacks: Some of random, love-hate, hate-love, single-rating, one-group, consensus,
            patient, copied, burst and bribed.
        strengths: Attackers as a share of the target's raters; by default 0.1,0.2,0.3,0.4.
        target: The item to attack; by default the best or worst of the 50 most rated.
        group: The classes that one-group declares and bribed recruits from, as in gender=F.
        trust: As in rank. Fake ratings get the least trust that any real one has.
        hold_bursts: As in rank, under every method.
        other_ratings: How many other items a fake account rates.
        repeats: Runs of each attack, with different draws.
        seed: The seed of the draws.
    """
    from evenrank.evaluation import resistance
    from evenrank.reputation.scoring import METHODS

    names = "means.csv", "runs.csv", "attacks.png"
    paths = delivery.folder_outputs(output, names, (ratings, raters.users))
    result = resistance.attack(
        ratings,
        methods=[build_method(METHODS, name) for name in split_lists(methods)] or None,
        attacks=split_lists(attacks) or None,
        strengths=shares(strengths, "--strengths") or resistance.STRENGTHS,
        target=target,
        group=dict(assignments(split_lists(group), "--group gender=F", str)),
        trust=trust,
        hold_bursts=hold_bursts,
        other_ratings=other_ratings,
        repeats=repeats,
        seed=seed,
        **raters.arguments(),
        **common.reading(),
    )
    if paths:
        from evenrank.report.plots import attack_plot, save_plot

        delivery.write_tables(result[:2], paths)
        save_plot(attack_plot(result.means), paths[-1])
    if not common.json:
        shown = "attack", "direction", "strength", "method", "shift", "times_mean", "places"
        delivery.deliver_whole(result.means, shown, saved=bool(paths))
    lines = [
        "shift is the target's move in the ratings' units, and places its move up the board.",
        "Each method's worst case, against the plain mean under the same attack:",
        *map(_worst_case, result.summary["worst"]),
        f"{result.summary['one_time_share']:.0%} of these ratings are from people who rated once. "
        "Where most do, single-use accounts look like the honest crowd, and only --trust or "
        "--hold-bursts stops a bombing.",
    ]
    summary = {**result.summary, "means": result.means.to_dicts()}
    delivery.report(summary, lines, as_json=common.json)


def _worst_case(row: Mapping[str, Any]) -> str:
    times = "" if row["times_mean"] is None else f", {row['times_mean']:.2f} times as far"
    aim = "" if row["direction"] == "none" else f" {row['direction']}"
    attack = f"{row['attack']}{aim} at {row['strength']:.0%}"
    return f"  {row['method']}: {attack} moves it {row['shift']:+.3f}{times}"
