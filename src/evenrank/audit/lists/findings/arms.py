"""What the report opens with about a log's arms, side by side."""

from collections.abc import Iterator

import polars as pl

from evenrank.audit.lists.comparison import MEASURES
from evenrank.audit.lists.findings.finding import Finding, Row, Tier, gap_weight, relative_weight
from evenrank.audit.lists.item_groups import VALUE
from evenrank.audit.lists.judged import judged
from evenrank.audit.lists.summary import ListsSummary
from evenrank.audit.measurements import Measurements
from evenrank.audit.pooling import FEWEST_PEOPLE
from evenrank.audit.verdicts import HIGHER, LOWER, UNCLEAR
from evenrank.audit.wording import (
    ARM_MEASURES,
    clearly,
    count,
    enumerated,
    percent,
    quoted,
    several,
    whole_of,
)

_FEW_CLICKS = 100


def arm_findings(measurements: Measurements[ListsSummary]) -> Iterator[Finding]:
    """How each arm differs from its control, and which arms there are."""
    summary = measurements.summary
    rows = {row["arm"]: row for row in measurements.tables["arms"].to_dicts()}
    for name, row in rows.items():
        if row.get("control") is not None:
            yield _against_control(row, rows[row["control"]], summary)
            yield from _groups_against_control(measurements.arms[name], name, row["control"])
    yield _side_by_side(list(rows.values()), summary)
    if left_out := summary["arms_left_out"]:
        text = (
            f"{quoted(left_out)} {several(len(left_out), 'has', 'have')} under {FEWEST_PEOPLE} "
            "users or anonymous lists, and so "
            f"{several(len(left_out), 'is', 'are')} neither described nor checked."
        )
        yield Finding(Tier.CONTEXT, text)
    yield from (Finding(Tier.CONTEXT, text) for text in _not_measured(measurements))
    others = [name for name, arm in measurements.arms.items() if "constraints" not in arm.tables]
    if others and (policy := summary["policy"]):
        why = "checksum" if policy["by_checksum"] else "name"
        text = (
            f"{quoted(others)} {several(len(others), 'does', 'do')} not have the {why} of "
            f"{policy['source']}, and {several(len(others), 'is', 'are')} not checked against it."
        )
        yield Finding(Tier.CONTEXT, text)


def _not_measured(measurements: Measurements[ListsSummary]) -> Iterator[str]:
    """What some arms lack the data for."""
    summaries = {name: arm.summary for name, arm in measurements.arms.items()}
    if unclicked := [name for name, each in summaries.items() if each["choices"] == 0]:
        has = several(len(unclicked), "has", "have")
        yield f"{quoted(unclicked)} {has} no clicks, and so no demand to be compared with."
    table = measurements.tables["arms"]
    if "ndcg" in table and (unjudged := table.filter(pl.col("ndcg").is_null())["arm"].to_list()):
        yield f"Accuracy is undefined in {quoted(unjudged)}, whose lists the test table lacks."
    uncompared = [name for name, each in summaries.items() if not each["by"]]
    if uncompared and measurements.summary["by"]:
        yield (
            f"Groups of users are not compared in {quoted(uncompared)}: too few users are in every "
            "table, or they form no groups. An audit of one arm alone gives its cause."
        )


def _side_by_side(rows: list[Row], summary: ListsSummary) -> Finding:
    arms = len(rows) + len(summary["arms_left_out"])
    text = f"The log has {arms} arms, and each is audited apart."
    if (column := summary["column"]) in rows[0]:
        parts = enumerated([f"{percent(row[column])} in “{row['arm']}”" for row in rows], most=4)
        text += f" The part of {whole_of(column)} that protected items have is {parts}."
    return Finding(Tier.NOT_FOUND, text)


def _against_control(row: Row, control: Row, summary: ListsSummary) -> Finding:
    unjudged = {"share", "exposure"} - {summary["column"]}
    verdicts = {
        name: row[f"{name}_verdict"]
        for name in MEASURES
        if name not in unjudged and None not in (row.get(name), control.get(name))
    }

    def phrase(name: str, level: str) -> str:
        what, write = ARM_MEASURES[name]
        what = what.format(value=summary["value"])
        return f"{level}{what} ({write(row[name])} against {write(control[name])})"

    def weight(name: str) -> float:
        weigh = gap_weight if name == summary["column"] else relative_weight
        return weigh(row[name], control[name])

    clear = [name for name, verdict in verdicts.items() if verdict in (LOWER, HIGHER)]
    parts = [phrase(name, f"{'a ' * (name == 'share')}clearly {verdicts[name]} ") for name in clear]
    if rest := [name for name in verdicts if name not in clear]:
        is_tested = UNCLEAR in map(verdicts.get, rest)
        opening = f"{UNCLEAR} in " if is_tested else "an untested "
        parts.append(opening + " or ".join(phrase(name, "") for name in rest))
    said = enumerated(parts or ["nothing to compare"], most=len(MEASURES))
    text = f"Against the control “{control['arm']}”, the arm “{row['arm']}” has {said}."
    if "clicks" in row:
        ours = round(row["clicks"] * row["lists"])
        theirs = round(control["clicks"] * control["lists"])
        if min(ours, theirs) < _FEW_CLICKS:
            text += f" This rests on few clicks: {count(ours)} against {count(theirs)}."
    if not clear:
        return Finding(Tier.NOT_FOUND, text)
    return Finding(Tier.FOUND, text, max(map(weight, clear)))


def _groups_against_control(
    arm: Measurements[ListsSummary], name: str, control: str
) -> Iterator[Finding]:
    """Single groups can move in opposite ways, which their sum hides."""
    summary = arm.summary
    values = judged(arm.tables["groups"], summary["column"]).filter(kind=VALUE)
    clear = values.filter(pl.col("difference_verdict").is_in([LOWER, HIGHER])).to_dicts()
    if len(values) == 1 or not clear:
        return

    def weight(row: Row) -> float:
        return gap_weight(row["part"], row["part_control"])

    row = max(clear, key=weight)
    by_rate = summary["baseline"] == "best-group"
    level = clearly(row["difference_verdict"], summary["column"], by_rate=by_rate)
    text = (
        f"“{row['group']}” has {level} in the arm “{name}” than in the control “{control}”: "
        f"{percent(row['part'])} against {percent(row['part_control'])}."
    )
    yield Finding(Tier.FOUND, text, weight(row))
