"""`evenrank audit`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

import evenrank as er
from evenrank.cli import delivery, terminal
from evenrank.cli.item_options import ItemOptions
from evenrank.cli.options import Output, Share, assignments, shares, split_lists, value_shares
from evenrank.cli.rater_options import Ranking, Raters
from evenrank.cli.reading_options import Common
from evenrank.errors import InputError
from evenrank.tables.files.writing import check_outputs, check_table_format

if TYPE_CHECKING:
    from evenrank.audit.results import Audit

audit = App(
    name="audit",
    help="Report whether lists or ratings are uneven, for whom, and what a fix would cost.",
    sort_key=5.5,
)


@audit.command
def lists(
    lists: Path,
    /,
    *,
    output: Output = None,
    policy: Path | None = None,
    baseline: tuple[str, ...] = (),
    measure: str | None = None,
    provider: str | None = None,
    providers_out: Path | None = None,
    arm: str | None = None,
    value: str | None = None,
    before: Path | None = None,
    candidates: Path | None = None,
    test: Path | None = None,
    users: Path | None = None,
    by: tuple[str, ...] = (),
    period: str | None = None,
    max_loss: Share = None,
    step: float = 0.2,
    fail_under: float | None = None,
    k: Annotated[int | None, Parameter(name="-k")] = None,
    title: str | None = None,
    seed: int = 0,
    item_options: ItemOptions = ItemOptions(),
    common: Common = Common(),
) -> int:
    """Find which protected items and which users lists neglect, and what a fix would cost.

    For example:
      evenrank audit lists shown.jsonl --items items.csv --policy policy.toml -o report.html
      evenrank audit lists log.parquet --items items.csv --protect genre=Horror,Music \\
          --users users.csv --by gender --test test.csv -o report.html

    Args:
        lists: A table of item_id, and rank or score. It may have user_id, request_id, timestamp
            and click. Each value of a column policy is audited apart.
        output: The report, as .html; by default, only the findings are shown.
        policy: A policy.toml or a saved policy. Exit with 1 if a cap is broken, or a strict floor
            or ceiling is missed by over a tenth, beyond chance.
        baseline: What a group is compared with: catalogue (the default), candidates, demand,
            best-group, or shares as in country=CA:0.03, which are repeatable.
        measure: What verdicts and --fail-under count: exposure (the default), slots, or a weight
            for each slot.
        provider: The column of --items that says whose an item is, as in seller.
        providers_out: Write a statement for each provider here.
        arm: A column of the log and its control, as in policy=control, to compare other arms with.
        value: A column of the log, --test or --items to compare the arms by, as in margin.
        before: Earlier lists, to show the change from. The service's log needs none.
        candidates: What the lists were chosen from: user_id, item_id, and score or rank.
        test: The held-out user_id and item_id. With --candidates, adds floors and their cost.
        users: A table of user_id and attributes, to compare how well groups of users are served.
        by: Those attributes, as in gender,age. The attribute activity needs no such table.
        period: hour, day, week, month or year; by default, to suit the log.
        max_loss: Propose the highest floors within this relative loss of nDCG, as in 0.02.
        step: The part of the baseline between two levels of floors that are priced.
        fail_under: Exit with 1 if a protected value's ratio is lower or undefined; with
            timestamps, in the latest period. Needs --baseline. The four-fifths rule is 0.8 with
            best-group, and with no other baseline.
        k: Where to cut the lists; by default, at the longest.
        title: The report's heading.
        seed: The seed of the resamples and the random groups.
    """
    from evenrank.reranking.policy.opening import floors_file

    inputs = lists, item_options.items, item_options.history, before, candidates, test, users
    check_table_format(providers_out)
    _check_outputs(output, (*inputs, policy, floors_file(policy)), providers_out)
    named = len(baseline) == 1 and "=" not in baseline[0]
    result = er.audit_lists(
        lists,
        baseline=baseline[0].lower() if named else value_shares(baseline, "--baseline") or None,
        policy=policy,
        measure=_measure(measure),
        provider=provider,
        arm=None if arm is None else dict(assignments([arm], "--arm policy=control", str)),
        value=value,
        before=before,
        candidates=candidates,
        test=test,
        users=users,
        by=split_lists(by),
        period=period,
        max_loss=max_loss,
        step=step,
        fail_under=fail_under,
        k=k,
        title=title,
        seed=seed,
        **item_options.arguments(),
        **common.reading(),
    )
    if providers_out is not None:
        if result.providers is None:
            raise InputError("Name the column that says whose an item is, with --provider seller.")
        delivery.deliver(result.providers, providers_out, as_json=common.json)
    _deliver(result, output, as_json=common.json)
    if providers_out is not None:
        terminal.say(f"{providers_out} has a statement for each {result.summary['statements_by']}.")
    terminal.say(*(f"Failed: {name}." for name in result.failed))
    return 1 if result.failed else 0


@audit.command
def ratings(
    ratings: Path,
    /,
    *,
    output: Output = None,
    weights: Path | None = None,
    items: Path | None = None,
    trust: str | None = None,
    no_attacks: bool = False,
    title: str | None = None,
    seed: int = 0,
    raters: Raters = Raters(),
    ranking: Ranking = Ranking(),
    common: Common = Common(),
) -> None:
    """Find which raters count for less, and what correcting that would change.

    For example:
      evenrank audit ratings ratings.csv --users users.csv --by gender,age -o report.html

    Args:
        ratings: A table of user_id, item_id and rating.
        output: The report, as .html; by default, only the findings are shown.
        weights: A platform's own user_id and weight, to audit in place of the method's.
        items: A table of item_id and title, to name the items that move.
        trust: A column that says what a rating counts for, as in rank.
        no_attacks: Leave out the simulated attacks, which take most of the time.
        title: The report's heading.
        seed: The seed of the attacks and the random groups.
    """
    _check_outputs(output, (ratings, raters.users, weights, items))
    result = er.audit_ratings(
        ratings,
        weights=weights,
        items=items,
        trust=trust,
        method=ranking.build(),
        attacks=not no_attacks,
        title=title,
        seed=seed,
        **raters.arguments(),
        **common.reading(),
    )
    _deliver(result, output, as_json=common.json)


def _measure(text: str | None) -> Any:
    """A measure's name, or its weights."""
    return text if text is None or text.isalpha() else shares([text], "--measure")


def _check_outputs(
    output: Path | None, inputs: Iterable[Path | None], other: Path | None = None
) -> None:
    check_outputs([output, other], inputs)
    if output is not None and output.suffix.lower() not in (".html", ".htm"):
        raise InputError("a report is a .html file. For its tables, use --json.", source=output)


def _deliver(result: "Audit[Any]", output: Path | None, *, as_json: bool) -> None:
    if output is not None:
        result.write(output)
    where = f"The report is {output}." if output else "Write the whole report with -o report.html."
    whole = result.to_dict()
    levels = whole["tables"].get("tradeoff", ())
    commands = [f"  {row['command']}" for row in levels if row["chosen"] and row["command"]]
    delivery.report(whole, ["", *result.findings, *commands, "", where], as_json=as_json)
