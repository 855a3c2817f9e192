"""The opening sentences of an audit of ratings: who counts for less, and what a fix changes."""

import polars as pl

from evenrank.audit.measurements import Measurements
from evenrank.audit.pooling import FEWEST_PEOPLE
from evenrank.audit.ratings.measure import RatingsSummary
from evenrank.audit.segments import POOL, named_classes
from evenrank.audit.verdicts import HIGHER, LOWER, UNDEFINED
from evenrank.audit.wording import NOTICEABLE_SHIFT, count, percent, quoted, several, times

_LITTLE_SAY = 0.9


def rating_findings(measurements: Measurements[RatingsSummary]) -> list[str]:
    """Three to five sentences."""
    tables = measurements.tables
    summary = measurements.summary
    classes = named_classes(tables["classes"]).sort("say_before", maintain_order=True)
    groups = tables["groups"].sort("say_before", maintain_order=True)
    sentences = [_answer(classes, groups, summary["own_weights"]), _least_say(classes)]
    if len(summary["by"]) > 1:
        sentences.append(_intersections(groups.filter(pl.col("group") != POOL), summary))
    sentences.append(_board(summary))
    if "attacks" in tables:
        sentences.append(_attacks(tables["attacks"], summary["own_weights"]))
    return sentences


def _answer(classes: pl.DataFrame, groups: pl.DataFrame, own_weights: bool) -> str:
    when = "Under the platform's own weights" if own_weights else "Without a correction"
    if (classes["verdict"] == UNDEFINED).all():
        if classes["attribute"].is_unique().all():
            return "The result is undefined: there are no two classes large enough to compare."
        return "Every rater's ratings count the same, so a test of their say is undefined."
    if len(clear := classes.filter(pl.col("verdict").is_in([LOWER, HIGHER]))):
        row = clear.sort(pl.col("say_before").log().abs()).row(-1, named=True)
        sentence = (
            f"{when}, raters in the class “{row['group']}” have clearly {row['verdict']} say: "
            f"{times(row['say_before'])} the average."
        )
        others = clear.filter(pl.col("group") != row["group"], verdict=row["verdict"])
        if len(others):
            sentence += f" So have those in {quoted(others['group'].to_list())}."
        return sentence
    if classes["say_before"][0] < _LITTLE_SAY:
        return (
            f"{when}, raters in the class “{classes['group'][0]}” have "
            f"{times(classes['say_before'][0])} the average say, which is no clear difference."
        )
    but = ", but some combinations of classes do" if LOWER in groups["verdict"] else ""
    return f"{when}, no class of raters has clearly lower or higher say than everyone else{but}."


def _least_say(classes: pl.DataFrame) -> str:
    if classes["attribute"].is_unique().all():
        return f"Classes of fewer than {FEWEST_PEOPLE} raters are pooled, which leaves only one."
    row = classes.row(0, named=True)
    if row["say_before"] > 0.9995:
        return "Every class has the same share of the weight as it has of the ratings."
    return (
        f"The class with the least say, “{row['group']}”, gives {percent(row['rating_share'])} of "
        f"the ratings and carries {percent(row['weight_share_before'])} of the weight: a say of "
        f"{times(row['say_before'])} (95% interval {times(row['say_before_low'])} to "
        f"{times(row['say_before_high'])})"
        + ("." if row["say_after"] is None else f", and {times(row['say_after'])} once corrected.")
    )


def _intersections(shown: pl.DataFrame, summary: RatingsSummary) -> str:
    tested = shown.filter(pl.col("verdict") != UNDEFINED)
    if shown.is_empty():
        return "For combinations of classes the result is undefined: too few raters to show any."
    if tested.is_empty():
        return "For combinations of classes the result is undefined: none could be compared."
    lower = tested.filter(verdict=LOWER)
    opening = f"Of the {count(summary['groups'])} combinations of classes, "
    if len(tested) < summary["groups"]:
        opening += f"{count(len(tested))} can be shown, and of those "
    if lower.is_empty():
        return f"{opening}none has clearly lower say than everyone else."
    return (
        f"{opening}{len(lower)} {several(len(lower), 'has', 'have')} clearly lower say"
        f"{several(len(lower), ':', ', most of all')} “{lower['group'][0]}” "
        f"({times(lower['say_before'][0])})."
    )


def _board(summary: RatingsSummary) -> str:
    board = summary["board"]
    if not summary["corrected"]:
        return "These weights vary too widely for the correction, so its effect is undefined."
    if not board["top"]:
        return f"Too few items have {FEWEST_PEOPLE} ratings to show how the leaderboard would move."
    kept = "all" if board["top_kept"] == board["top"] else board["top_kept"]
    places = round(board["median_places"] or 0)
    moves = f"moves {count(places)} {several(places, 'place', 'places')}" if places else "stays put"
    return (
        f"The correction keeps {kept} of the leaderboard's top {board['top']}, and the typical "
        f"item among {count(board['items'])} {moves}."
    )


def _attacks(attacks: pl.DataFrame, own_weights: bool) -> str:
    ours = attacks["shift"].abs().to_numpy()
    plain = attacks["shift_under_mean"].abs().to_numpy()
    worse = int((ours > plain + NOTICEABLE_SHIFT).sum())
    whose = "evenrank's weights" if own_weights else "the corrected weights"
    return (
        f"In {len(attacks)} simulated attacks, an item's score moves by {ours.mean():.2f} on "
        f"average and {ours.max():.2f} at worst under {whose}, against {plain.mean():.2f} and "
        f"{plain.max():.2f} under a plain average"
        + (f"; in {worse} of them the plain average does better." if worse else ".")
    )
