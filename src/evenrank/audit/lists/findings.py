"""The opening sentences of an audit of lists: is it uneven, for whom, and what would a fix cost."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from evenrank.audit.lists.floor_search import LOW
from evenrank.audit.lists.item_groups import ANY, INTERSECTION, VALUE
from evenrank.audit.lists.measure import ListsSummary
from evenrank.audit.measurements import Measurements
from evenrank.audit.segments import POOL, named_classes
from evenrank.audit.verdicts import HIGHER, LOWER, UNCLEAR, UNDEFINED
from evenrank.audit.wording import (
    BASELINES,
    THIRDS_OF_USERS,
    count,
    decimal,
    enumerated,
    latest,
    percent,
    quoted,
    several,
    times,
    whole_percent,
)

_ENOUGH_SENTENCES = 5
_NOTICEABLY_LOW = 0.95
_NO_LOSS = 0.00005


def list_findings(measurements: Measurements[ListsSummary]) -> list[str]:
    """Two sentences on the groups, and one for each further part that was asked for."""
    tables, summary, _ = measurements
    groups = tables["groups"].sort("exposure_ratio", nulls_last=True, maintain_order=True)
    sentences = [_answer(groups, summary), _furthest_behind(groups, summary)]
    if summary["resampled_by"] is None:
        what = "A single ranking is" if summary["lists"] == 1 else "So few lists are"
        sentences.append(f"{what} described, not tested: chance is neither ruled in nor out.")
    if summary["period"] is not None:
        sentences.append(_latest_period(tables["periods"], groups, summary["period"]))
    if "change" in groups.columns:
        sentences.append(_change(groups.row(by_predicate=pl.col("kind") == ANY, named=True)))
    if summary["by"]:
        segments = named_classes(tables["user_classes"]), tables["user_groups"]
        measure = "ndcg" if "ndcg" in summary["all_users"] else "exposure"
        sentences.append(_users(segments, measure, summary["all_users"]))
        if "change" in groups.columns:
            sentences.append(_who_paid(segments, measure, summary["all_users"]))
    if len(sentences) + ("tradeoff" in tables) < _ENOUGH_SENTENCES and summary["lists"] != 1:
        sentences.append(_concentration(tables["concentration"].row(-1, named=True)))
    if "tradeoff" in tables:
        sentences.append(_floors(tables["tradeoff"], groups, summary["max_loss"]))
    return sentences


def _falls_short(number: int, baseline: str, how: str = "") -> str:
    if baseline == "best-group":
        return f"{several(number, 'is', 'are')} selected {how}less often than the best group"
    gets, its = several(number, "gets", "get"), several(number, "its", "their")
    return f"{gets} {how}less attention than {its} {BASELINES[baseline]}"


def _answer(groups: pl.DataFrame, summary: ListsSummary) -> str:
    values, baseline = groups.filter(kind=VALUE), summary["baseline"]
    undefined = len(values.filter(verdict=UNDEFINED))
    if undefined == len(values):
        return (
            f"The result is undefined: no protected group has a {BASELINES[baseline]} above zero."
        )
    rest = f"; for {undefined} the result is undefined" if undefined else ""

    def some(number: int, how: str = "") -> str:
        subject = f"{number} of the {len(values)} protected groups"
        if len(values) == 1:
            subject = f"The group “{values['group'][0]}”"
        subject = subject if number else "No protected group"
        return f"{subject} {_falls_short(max(number, 1), baseline, how)}"

    if summary["resampled_by"] is None:
        low = len(values.filter(pl.col("exposure_ratio") < LOW))
        return f"{some(low)}{rest}."
    if lower := len(values.filter(verdict=LOWER)):
        return f"{some(lower, 'clearly ')}{rest}."
    if len(together := groups.filter(kind=ANY, verdict=LOWER)):
        ratio = times(together["exposure_ratio"][0])
        return f"{some(0, 'clearly ')}, but together they fall clearly short, at {ratio}{rest}."
    if crossed := len(groups.filter(kind=INTERSECTION, verdict=LOWER)):
        which = several(crossed, "combination of them falls", "combinations of them fall")
        return f"{some(0, 'clearly ')}, but {crossed} {which} clearly short{rest}."
    if low := len(values.filter(pl.col("exposure_ratio") < _NOTICEABLY_LOW)):
        return f"{some(low)}, but chance could explain that{rest}."
    return f"{some(0, 'clearly ')}{rest}."


def _furthest_behind(groups: pl.DataFrame, summary: ListsSummary) -> str:
    values = groups.filter(kind=VALUE).drop_nulls("exposure_ratio")
    if values.is_empty():
        together = groups.filter(kind=ANY)["exposure"][0]
        return f"Protected items get {percent(together)} of the attention."
    choices = values.filter(verdict=LOWER), groups.filter(kind=INTERSECTION, verdict=LOWER), values
    row = next(each for each in choices if len(each)).row(0, named=True)
    opening = "Lowest"
    if row["verdict"] == LOWER:
        opening = (
            "Furthest behind" if row["group"] == values["group"][0] else "The widest clear gap"
        )
    subject = f"{opening} is “{row['group']}”, which"
    if len(groups.filter(kind=VALUE)) == 1:
        subject = f"“{row['group']}”"
    fact = (
        f"gets {percent(row['exposure'])} of the attention while its "
        f"{BASELINES[summary['baseline']]} is {percent(row['baseline'])}"
    )
    if summary["baseline"] == "best-group":
        fact = (
            f"has {percent(row['selection_rate'])} of its candidates selected, against "
            f"{percent(row['best_rate'])} for “{row['best_group']}”"
        )
    sentence = f"{subject} {fact}: a ratio of {times(row['exposure_ratio'])}."
    if row["random_low"] is None or row["random_high"] is None:
        return sentence
    return (
        f"{sentence} Groups of its size that are drawn by lot mostly get "
        f"{times(row['random_low'])} to {times(row['random_high'])}."
    )


def _latest_period(periods: pl.DataFrame, groups: pl.DataFrame, period: str) -> str:
    last = periods.filter(start=pl.col("start").max()).sort("exposure_ratio", nulls_last=True)
    row = last.row(0, named=True)
    overall = groups.filter(kind=VALUE, group=row["group"])["exposure_ratio"][0]
    subject = f"the lowest group is “{row['group']}”, at" if len(last) > 1 else "the ratio is"
    return (
        f"In {latest(row['start'], period)} {subject} {times(row['exposure_ratio'])}, against "
        f"{times(overall)} over the whole log."
    )


def _concentration(row: dict[str, Any]) -> str:
    never, everyone = row["never_shown"], f"{count(row['count'])} {row['unit']}"
    opening = f"{count(never)} of the {everyone} {several(never, 'is', 'are')} never shown"
    return (
        f"{opening if never else f'All {everyone} are shown at least once'}, and the most shown "
        f"tenth take {percent(row['top_tenth'])} of the attention."
    )


def _change(row: dict[str, Any]) -> str:
    span = f"from {percent(row['exposure_before'])} to {percent(row['exposure'])}"
    moves = {
        HIGHER: f"risen {span}",
        LOWER: f"fallen {span}",
        UNCLEAR: f"not clearly changed ({span})",
    }
    move = moves.get(row["change_verdict"], f"gone {span}")
    return f"Since the earlier lists, the attention to all protected items together has {move}."


def _below_the_rest(segments: Sequence[pl.DataFrame], measure: str) -> list[dict[str, Any]]:
    """The classes of users that are clearly lower or, if none is, such groups; lowest first."""
    lower = pl.col(f"{measure}_verdict") == LOWER, pl.col("group") != POOL
    classes, groups = (each.filter(*lower).sort(measure).to_dicts() for each in segments)
    return classes or groups


def _users(segments: Sequence[pl.DataFrame], measure: str, overall: dict[str, float]) -> str:
    gets, write = "clearly less accurate lists", decimal
    if measure == "exposure":
        gets, write = "clearly less of the protected items", percent
    if not (rows := _below_the_rest(segments, measure)):
        return f"No group of users gets {gets} than the others."
    who = enumerated([f"“{row['group']}” ({write(row[measure])})" for row in rows])
    return f"Users in {who} get {gets} than the others; the average is {write(overall[measure])}."


def _who_paid(segments: Sequence[pl.DataFrame], measure: str, overall: dict[str, float]) -> str:
    change = f"{measure}_change"
    what, write = "accuracy", decimal
    if measure == "exposure":
        what, write = "the attention to protected items", percent

    def span(numbers: dict[str, float]) -> str:
        return f"from {write(numbers[measure] - numbers[change])} to {write(numbers[measure])}"

    opening = f"With the change, {what} went {span(overall)}"
    if not (rows := _below_the_rest(segments, change)):
        return f"{opening}, and no group of users fared clearly worse than the others."
    who = enumerated([f"“{row['group']}” ({span(row)})" for row in rows], most=2)
    return f"{opening}; users in {who} fared clearly worse than the others."


def _floors(tradeoff: pl.DataFrame, groups: pl.DataFrame, max_loss: float | None) -> str:
    chosen = tradeoff.row(by_predicate=pl.col("chosen"), named=True)
    beyond = groups.filter(pl.col("within_reach").not_())
    out_of_reach = ""
    if len(beyond):
        are = several(len(beyond), "is", "are")
        out_of_reach = (
            f" With these candidates, {quoted(beyond['group'].to_list())} {are} out of reach."
        )
    if not groups["floor"].count():
        if len(beyond):
            return f"No floor would help.{out_of_reach}"
        return "No floor is needed: no group is under its baseline."
    cost = f"for about {percent(chosen['loss'])} of the accuracy"
    if chosen["loss"] < _NO_LOSS:
        cost = "at no measured cost in accuracy"
    if chosen.get("worst_third_loss", 0) >= _NO_LOSS:
        third = THIRDS_OF_USERS[chosen["worst_third"]]
        cost += f" on average ({percent(chosen['worst_third_loss'])} for {third})"
    if max_loss is not None and chosen["loss"] > max_loss:
        cost += f"; no level that was tried costs under {whole_percent(max_loss)}"
    goal = "its baseline" if chosen["level"] == 1 else f"{times(chosen['level'])} of its baseline"
    if len(beyond) == groups["within_reach"].count() and chosen["level"] == 1:
        ratio = beyond["exposure_ratio_reranked"].sort()[0]
        return f"Floors would lift the lowest group to {times(ratio)}, {cost}.{out_of_reach}"
    each = "each low group" + " within reach" * bool(len(beyond))
    return f"Floors would bring {each} to {goal}, {cost}.{out_of_reach}"
