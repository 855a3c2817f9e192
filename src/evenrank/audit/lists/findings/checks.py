"""What the report opens with about a policy, and about `fail_under`."""

from collections.abc import Iterator

import polars as pl

from evenrank.audit.lists.constraints import BEST_EFFORT, CAP, MET, MISSED, NEARLY_MET, SHORT
from evenrank.audit.lists.findings.finding import UNPROVEN, Finding, Row, Tier, gap_weight
from evenrank.audit.lists.item_groups import VALUE
from evenrank.audit.lists.judged import judged
from evenrank.audit.lists.summary import ListsSummary, PolicySummary
from evenrank.audit.measurements import Measurements
from evenrank.audit.wording import (
    BASELINES,
    count,
    enumerated,
    latest,
    moment,
    percent,
    quoted,
    several,
    times,
    whole_of,
)

_MOST_FAILURES = 5
_MANY_UNKNOWN = 0.01
_UNJUDGED = {
    "each": "The floors of “each” were set by the fit: give the saved policy to see them.",
    "protect_rare": (
        "With no history, rare values were found from the items. If the policy had one, give that "
        "too, or the saved policy."
    ),
}


def policy_findings(measurements: Measurements[ListsSummary]) -> Iterator[Finding]:
    """Each constraint that was missed or, if none was, how far the policy was kept."""
    summary = measurements.summary
    table = measurements.tables.get("constraints")
    if table is None or (policy := summary["policy"]) is None:
        return
    strict = table.filter(pl.col("kind") != BEST_EFFORT)
    missed = strict.filter(verdict=MISSED).partition_by("kind", "constraint")
    failures = sorted((_missed(rows, summary, policy) for rows in missed), key=Finding.order)
    yield from _the_worst(failures, "constraints were missed")
    if not missed:
        yield _kept(strict, summary, policy)
    elif (unknown := summary["unknown_slots"] / summary["slots"]) >= _MANY_UNKNOWN:
        text = f"{percent(unknown)} of the slots hold items that the items table lacks."
        yield Finding(Tier.CONTEXT, f"{text} They count for no floor or ceiling.")
    if len(best_effort := table.filter(kind=BEST_EFFORT)):
        short = len(best_effort.filter(verdict=SHORT))
        text = (
            f"Of {count(len(best_effort))} best-effort floors, {count(short) if short else 'none'} "
            f"{several(short or 1, 'is', 'are')} short by over a tenth. They never fail the check."
        )
        yield Finding(Tier.CONTEXT, text)
    yield from (Finding(Tier.CONTEXT, _UNJUDGED[key]) for key in policy["unjudged"])


def _missed(rows: pl.DataFrame, summary: ListsSummary, policy: PolicySummary) -> Finding:
    """The rows are those in which one constraint was missed, with any for the whole log first."""
    row = rows.row(0, named=True)
    if row["kind"] == CAP:
        text = (
            f"The policy's cap of {count(row['target'])} per {row['constraint']} was missed in "
            f"{count(row['lists_over'])} of {count(row['lists'])} lists, with up to "
            f"{count(row['achieved'])}."
        )
        if not policy["knows_pins"]:
            text += " The log does not say whether requests pinned those items or lifted the cap."
        return Finding(Tier.FAILED, text, row["lists_over"] / row["lists"])
    when = ""
    if row["start"] is not None:
        row = max(rows.to_dicts(), key=_distance)
        when = f" {_when(row, summary, len(rows))}"
    text = _against_target(row, policy, f"was missed{when}")
    return Finding(Tier.FAILED, f"{text}.", _distance(row))


def _distance(row: Row) -> float:
    return gap_weight(row["achieved"], row["target"])


def _when(row: Row, summary: ListsSummary, periods: int) -> str:
    period = summary["period"] or ""
    worst = f"in the {period} from {moment(row['start'], period)}"
    return worst if periods == 1 else f"in {periods} {period}s, and most of all {worst}"


def _against_target(row: Row, policy: PolicySummary, outcome: str) -> str:
    return (
        f"The policy's {row['kind']} of {percent(row['target'])} on “{row['constraint']}” "
        f"{outcome}: it has {percent(row['achieved'])} of {whole_of(policy['column'])}"
    )


def _kept(strict: pl.DataFrame, summary: ListsSummary, policy: PolicySummary) -> Finding:
    overall = strict.filter(pl.col("start").is_null())
    if overall.is_empty():
        return Finding(Tier.NOT_FOUND, "The policy has no strict floor, ceiling or cap to check.")
    open_rows = overall.filter(~pl.col("verdict").is_in([MET, NEARLY_MET]))
    if len(shares := open_rows.filter(pl.col("kind") != CAP)):
        row = max(shares.to_dicts(), key=_distance)
        text = _against_target(row, policy, "may have been missed")
        text += ", but the lists are too few to tell."
        return Finding(Tier.FOUND, text, UNPROVEN * _distance(row))
    if len(open_rows):
        text = "The caps are not tested, since nothing says which rows were shown together."
        return Finding(Tier.NOT_FOUND, f"No floor or ceiling of the policy was missed. {text}")
    details = [_in_brief(row, policy) for row in overall.to_dicts()]
    always = f", and no {summary['period']} missed it" if summary["period"] else ""
    return Finding(Tier.NOT_FOUND, f"The policy was kept{always}: {enumerated(details)}.")


def _in_brief(row: Row, policy: PolicySummary) -> str:
    if row["kind"] == CAP:
        return f"the cap of {count(row['target'])} per {row['constraint']} held"
    nearly = f" ({NEARLY_MET})" if row["verdict"] == NEARLY_MET else ""
    return (
        f"“{row['constraint']}” has {percent(row['achieved'])} of {whole_of(policy['column'])} "
        f"for a {row['kind']} of {percent(row['target'])}{nearly}"
    )


def threshold_findings(measurements: Measurements[ListsSummary]) -> Iterator[Finding]:
    """Each group that is under `fail_under`, by slots and by exposure."""
    summary = measurements.summary
    if summary["fail_under"] is not None and not summary["checked"]:
        text = "A later version has replaced this policy, so its ratios fail no check."
        yield Finding(Tier.CONTEXT, text)
    rows = measurements.tables["groups"].filter(kind=VALUE)
    if "periods" in measurements.tables:
        rows = measurements.tables["periods"].filter(start=pl.col("start").max())
    under = judged(rows, summary["column"]).filter(pl.col("group").is_in(summary["under"]))
    failures = sorted((_under(row, summary) for row in under.to_dicts()), key=Finding.order)
    yield from _the_worst(failures, "groups failed the check")


def _under(row: Row, summary: ListsSummary) -> Finding:
    baseline = BASELINES[summary["baseline"]]
    when = f" in {latest(row['start'], summary['period'] or '')}" if "start" in row else ""
    opening = f"The check failed{when}: {quoted([row['group']])} has"
    if row["ratio"] is None:
        return Finding(
            Tier.FAILED, f"{opening} no {baseline} above zero, so its ratio is undefined."
        )
    least = summary["fail_under"] or 0
    text = f"{opening} a ratio of {times(row['ratio'])}, which is under {times(least)}."
    weight = gap_weight(row["part"], row["baseline"])
    if summary["baseline"] == "best-group":
        return Finding(Tier.FAILED, text, weight)
    other = "share" if summary["column"] == "exposure" else "exposure"
    text += (
        f" It has {percent(row['part'])} of {whole_of(summary['column'])} and "
        f"{percent(row[other])} of {whole_of(other)} ({times(row[f'{other}_ratio'])}), while its "
        f"{baseline} is {percent(row['baseline'])}."
    )
    if row[f"{other}_ratio"] >= least and summary["policy"] is None:
        text += f" With the measure “{'slots' if other == 'share' else other}” it would pass."
    return Finding(Tier.FAILED, text, weight)


def _the_worst(failures: list[Finding], what: str) -> Iterator[Finding]:
    yield from failures[:_MOST_FAILURES]
    if len(failures) > _MOST_FAILURES:
        yield Finding(Tier.FAILED, f"In all, {count(len(failures))} {what}.")
