"""All the findings of an audit of lists, in their order."""

from evenrank.audit.lists.findings.arms import arm_findings
from evenrank.audit.lists.findings.checks import policy_findings, threshold_findings
from evenrank.audit.lists.findings.finding import Finding, Row, Tier
from evenrank.audit.lists.findings.floors import floors_finding
from evenrank.audit.lists.findings.groups import GroupFindings
from evenrank.audit.lists.findings.users import user_findings
from evenrank.audit.lists.judged import judged
from evenrank.audit.lists.summary import ListsSummary
from evenrank.audit.measurements import Measurements
from evenrank.audit.wording import count, percent, several

_ENOUGH_SENTENCES = 5
_FROM_EACH_ARM = 2
_BESIDE_A_CONTROL = 0.5
"""What an arm's own gap weighs, where the question is how it differs from a control."""


def list_findings(measurements: Measurements[ListsSummary]) -> list[str]:
    """The sentences of a whole log or of one arm. The first is the headline."""
    findings = _of_arms(measurements) if measurements.arms else _of_one_arm(measurements)
    return [finding.text for finding in findings]


def _of_arms(measurements: Measurements[ListsSummary]) -> list[Finding]:
    """Each arm gives its headline, its widest gaps, and all that it says of the checks."""
    findings = list(arm_findings(measurements))
    factor = _BESIDE_A_CONTROL if "control" in measurements.tables["arms"].columns else 1
    for name, arm in measurements.arms.items():
        own = _of_one_arm(arm)
        gaps = [each for each in own if each.tier == Tier.FOUND]
        chosen = {*own[:1], *gaps[:_FROM_EACH_ARM], *policy_findings(arm), *threshold_findings(arm)}
        findings += [
            Finding(each.tier, f"In the arm “{name}”: {each.text}", factor * each.weight)
            for each in own
            if each in chosen
        ]
    return sorted(findings, key=Finding.order)


def _of_one_arm(measurements: Measurements[ListsSummary]) -> list[Finding]:
    tables = measurements.tables
    summary = measurements.summary
    findings = [
        *policy_findings(measurements),
        *threshold_findings(measurements),
        *GroupFindings(measurements).all(),
        *user_findings(measurements),
    ]
    has_room = len(findings) + ("tradeoff" in tables) < _ENOUGH_SENTENCES
    if has_room and summary["lists"] != 1:
        spread = tables["concentration"].row(-1, named=True)
        findings.append(Finding(Tier.CONTEXT, _concentration(spread)))
    if "tradeoff" in tables:
        groups = judged(tables["groups"], summary["column"]).sort("ratio", nulls_last=True)
        cost = floors_finding(tables["tradeoff"], groups, summary["max_loss"])
        findings.append(Finding(Tier.CONTEXT, cost))
    return sorted(findings, key=Finding.order)


def _concentration(row: Row) -> str:
    everyone = f"{count(row['count'])} {row['unit']}"
    opening = f"All {everyone} are shown at least once"
    if never := row["never_shown"]:
        opening = f"{count(never)} of the {everyone} {several(never, 'is', 'are')} never shown"
    return f"{opening}, and the most shown tenth take {percent(row['top_tenth'])} of the exposure."
