"""The settings and overall counts of an audit of lists."""

from typing import TypedDict

from evenrank.audit.lists.activity import ActivitySource
from evenrank.audit.lists.log import Unit
from evenrank.audit.lists.shares import Column
from evenrank.audit.measurements import AuditSummary


class PolicySummary(TypedDict):
    """The policy that lists were judged against.

    Attributes:
        by_checksum: Whether the log has checksums, so that only this policy's rows were judged.
        unjudged: What the policy states and its text alone cannot settle: `"each"`, or
            `"protect_rare"` with no history.
        knows_pins: Whether the log says what requests pinned, and which caps they lifted.
    """

    source: str
    checksum: str
    column: Column
    by_checksum: bool
    unjudged: list[str]
    knows_pins: bool


class ArmSummary(TypedDict):
    """What differs between the arms of a log.

    Attributes:
        lists: Their number; None where the log does not say which rows were shown together.
        users: Those who have an id.
        resampled_by: `"user"`, `"request"` or `"stretch"` of the log; None where nothing is tested.
        dates: The first and the last, in UTC, where the log has times.
        period: The length of a period; None where there are not two.
        choices: Under the baseline `"demand"`, the clicks or hits that it rests on.
        compared_with: What a change is from: `"before"`, or the recommender's `"own order"`.
        by: The attributes that users are compared by; none in an arm where they cannot be.
        activity: The table that says how active users are, where they are compared.
        all_users: The number of users compared by attribute, and each measure over all of them.
        unchanged: `ndcg`, `share` and `exposure` in the recommender's own order.
        checked: Whether `fail_under` applies, which it does not to a policy that was replaced.
        under: The protected values that fail `fail_under`.
        failed: Those, and the constraints that were missed.
    """

    lists: int | None
    slots: int
    unknown_slots: int
    users: int
    resampled_by: Unit | None
    k: int
    dates: list[str]
    period: str | None
    choices: int | None
    compared_with: str | None
    by: list[str]
    activity: ActivitySource | None
    all_users: dict[str, float]
    unchanged: dict[str, float]
    checked: bool
    under: list[str]
    failed: list[str]


class SharedSummary(AuditSummary):
    """What all the arms of a log share.

    Attributes:
        measure: `"slots"`, `"exposure"` or a policy's own weights.
        column: `"share"` or `"exposure"`: the figure that verdicts and `fail_under` are about.
        provider: The column that was named as such.
        statements_by: The column that the table `providers` has a row for each value of.
        drawn_by: The columns that were found to decide a protected label, with those labels.
        arms_left_out: Those that are too small to be described.
    """

    protect: dict[str, list[str]]
    baseline: str
    baseline_chosen: bool
    measure: str | list[float]
    column: Column
    provider: str | None
    statements_by: str | None
    drawn_by: dict[str, list[str]]
    intersections_left_out: int
    policy: PolicySummary | None
    arms_left_out: list[str]
    value: str | None
    fail_under: float | None
    max_loss: float | None
    step: float


class ListsSummary(SharedSummary, ArmSummary):
    """The settings and overall counts of an audit of lists, or of one of its arms."""
