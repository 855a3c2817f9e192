"""What the report opens with about groups of users."""

from collections.abc import Iterator

import polars as pl

from evenrank.audit.lists.findings.finding import Finding, Row, Tier, relative_weight
from evenrank.audit.lists.summary import ListsSummary
from evenrank.audit.measurements import Measurements
from evenrank.audit.segments import POOL, named_classes
from evenrank.audit.verdicts import LOWER
from evenrank.audit.wording import decimal, enumerated, percent, signed_decimal

_WORDS = {"ndcg": ("accuracy", decimal), "exposure": ("exposure of protected items", percent)}


def user_findings(measurements: Measurements[ListsSummary]) -> Iterator[Finding]:
    """Who is served worse, in accuracy if that is known, and who paid for a change."""
    overall = measurements.summary["all_users"]
    if not overall:
        return
    measure = "ndcg" if "ndcg" in overall else "exposure"
    yield _served_worse(_below_the_rest(measurements, measure), measure, overall[measure])
    if f"{measure}_change" in overall:
        rows = _below_the_rest(measurements, f"{measure}_change")
        is_before = measurements.summary["compared_with"] == "before"
        yield _who_paid(rows, measure, overall, "the change" if is_before else "re-ranking")


def _below_the_rest(measurements: Measurements[ListsSummary], measure: str) -> list[Row]:
    """The classes of users that are clearly lower or, if none is, such groups; lowest first."""
    lower = (pl.col(f"{measure}_verdict") == LOWER) & (pl.col("group") != POOL)
    classes = named_classes(measurements.tables["user_classes"]).filter(lower)
    rows = classes if len(classes) else measurements.tables["user_groups"].filter(lower)
    return rows.sort(measure).to_dicts()


def _served_worse(rows: list[Row], measure: str, average: float) -> Finding:
    what, write = _WORDS[measure]
    if not rows:
        return Finding(
            Tier.NOT_FOUND, f"No group of users gets clearly lower {what} than the rest."
        )
    who = enumerated([f"“{row['group']}” ({write(row[measure])})" for row in rows])
    text = f"Users in {who} get clearly lower {what} than the rest."
    text += f" The average is {write(average)}."
    if adjusted := [each for each in rows if each.get("ndcg_gap_equally_active") is not None]:
        row = adjusted[0]
        text += (
            f" The gap of “{row['group']}” is {signed_decimal(row['ndcg_gap'])}, and "
            f"{signed_decimal(row['ndcg_gap_equally_active'])} among equally active users."
        )
    return Finding(Tier.FOUND, text, relative_weight(rows[0][measure], average))


def _who_paid(rows: list[Row], measure: str, overall: Row, cause: str) -> Finding:
    what, write = _WORDS[measure]

    def earlier(numbers: Row) -> float:
        return float(numbers[measure] - numbers[f"{measure}_change"])

    def span(numbers: Row) -> str:
        return f"from {write(earlier(numbers))} to {write(numbers[measure])}"

    opening = f"With {cause}, {what} went {span(overall)}"
    if not rows:
        text = f"{opening}, and no group of users has a clearly lower change than the rest."
        return Finding(Tier.NOT_FOUND, text)
    who = enumerated([f"“{row['group']}” ({span(row)})" for row in rows], most=2)
    text = f"{opening}; users in {who} have a clearly lower change than the rest."
    as_on_average = earlier(rows[0]) + overall[f"{measure}_change"]
    return Finding(Tier.FOUND, text, relative_weight(rows[0][measure], as_on_average))
