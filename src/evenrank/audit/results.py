"""`audit_lists` and `audit_ratings`: findings, labelled tables, and a report to pass on."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from html import escape
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar, Unpack, cast

from evenrank.audit.lists.baselines import StatedShares
from evenrank.audit.lists.findings.opening import list_findings
from evenrank.audit.lists.measure import measure_lists
from evenrank.audit.lists.settings import ListAuditSettings, policy_settings
from evenrank.audit.lists.summary import ListsSummary
from evenrank.audit.measurements import Measurements, Summary
from evenrank.audit.page.rendering import render_page
from evenrank.audit.provenance import with_provenance
from evenrank.audit.ratings.findings import rating_findings
from evenrank.audit.ratings.measure import RatingAuditSettings, RatingsSummary, measure_ratings
from evenrank.reputation.methods.base import RankingMethod
from evenrank.reputation.scoring import checked_method
from evenrank.reranking.policy.building import CatalogueOptions
from evenrank.reranking.selection.measures import Measure
from evenrank.tables.files.writing import check_outputs, write_text
from evenrank.tables.frames import Frame, Source
from evenrank.tables.ratings.checked import Scale
from evenrank.tables.reading import Reading, ReadOptions, names
from evenrank.tables.table import TableLike
from evenrank.tables.usage import checks_keywords

Table = TypeVar("Table")


class _Table(Generic[Table]):
    """An audit's table of this name, of the caller's kind; None where it was not asked for."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, audit: "Audit[Any] | None", owner: type) -> Table:
        if audit is None:
            return cast(Table, self)
        table = audit._measurements.tables.get(self._name)
        return cast(Table, None if table is None else audit._measurements.kind.give_back(table))


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Generic[Summary]):
    """What both audits share.

    Attributes:
        findings: The report's opening sentences, with the weightiest first.
    """

    findings: list[str]
    _measurements: Measurements[Summary]
    _files: list[Path]
    _template: ClassVar[str]

    @property
    def summary(self) -> Summary:
        """The inputs with their hashes, the settings, and overall counts."""
        return self._measurements.summary

    @cached_property
    def html(self) -> str:
        """The report, as one page that needs no other file."""
        return render_page(self._template, self.findings, self._measurements)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one HTML page.

        Args:
            path: The file to write, or to replace.

        Raises:
            InputError: The file is one of the audit's inputs, or cannot be written.

        Examples:
            >>> import pathlib, tempfile
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [*"abcd"], "size": ["big"] * 2 + ["small"] * 2})
            >>> lists = pl.DataFrame({"user_id": 1, "item_id": [*"abc"], "rank": [1, 2, 3]})
            >>> audit = er.audit_lists(lists, items, protect={"size": "small"})
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     audit.write(report := pathlib.Path(folder, "report.html"))
            ...     report.read_text(encoding="utf-8") == audit.html
            True
        """
        check_outputs([Path(path)], self._files)
        write_text(self.html, path)

    def to_dict(self) -> dict[str, Any]:
        """The whole audit as Python values, which is what `--json` prints.

        Returns:
            The `findings`, the entries of the summary, and the `tables`, each as a list of rows.
            The statements for `providers` are not among them.

        Examples:
            >>> import evenrank as er, polars as pl
            >>> items = pl.DataFrame({"item_id": [*"abcd"], "size": ["big"] * 2 + ["small"] * 2})
            >>> lists = pl.DataFrame({"user_id": 1, "item_id": [*"abc"], "rank": [1, 2, 3]})
            >>> audit = er.audit_lists(lists, items, protect={"size": "small"})
            >>> round(audit.to_dict()["tables"]["groups"][0]["share"], 2)
            0.33
        """
        tables = {
            name: table.to_dicts()
            for name, table in self._measurements.tables.items()
            if name != "providers"
        }
        return {"findings": self.findings, **self.summary, "tables": tables}

    def __repr__(self) -> str:
        return "\n".join([*self.findings, f"Tables: {', '.join(self._measurements.tables)}"])

    def _repr_html_(self) -> str:
        # A frame keeps the report's style apart from the notebook's.
        page = escape(self.html)
        style = "width: 100%; height: 42em; border: 1px solid #ccc"
        return f'<iframe title="Audit report" sandbox srcdoc="{page}" style="{style}"></iframe>'


class ListsAudit(Audit[ListsSummary], Generic[Frame]):
    """An audit of lists. An undefined number is null, and a table that does not apply is None.

    In a log with several arms, each table has a first column `arm`.

    Attributes:
        groups: All protected items, each protected value and each intersection: `share` and
            `exposure`, their ratios to the `baseline` with 95% intervals, the range of the ratio
            for random groups (`random_low` to `random_high`), and a `verdict`. A ratio under about
            `clear_below` or over about `clear_above` would have been clear.
        periods: With timestamps, each protected value's ratios in each period.
        constraints: With `policy`, each floor, ceiling and cap: its `target`, what was `achieved`,
            and a `verdict`. A row with no `start` is for the whole log, and others for a period.
        arms: In a log with several, each one's protected `share` and `exposure`, `ndcg`, `clicks`
            and `value`. With `arm`, each of those has a `_difference` from the `control`.
        providers: A statement for each provider: its `slots`, `share` and `exposure`, the same
            `_before` re-ranking, the slots `gained`, `lost` and `inserted`, its `floor`, and the
            lists in which it was `offered`. A column that the inputs cannot fill is left out.
        user_classes: With `by`, each class's protected `exposure`, with `test` its `ndcg`, and
            with `before` the change in each. Verdicts compare a class with all other users, and
            `ndcg_gap_equally_active` with those who are as active.
        user_groups: The same for each intersection of the attributes.
        concentration: How exposure is spread over items, and over providers.
        most_shown: The items with the most exposure, with their titles.
        never_shown: The providers that are in no list.
        tradeoff: With `candidates` and `test`, the `loss` of nDCG from floors at each `level` of
            the baseline, and the `command` that sets them. One row is `chosen`. With `history`,
            `worst_third_loss` is that of the third of users, by its length, that loses most.
        curve: Each protected value's `floor` and `exposure_ratio` at each of those levels.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> items = pl.DataFrame({"item_id": [*"abcd"], "size": ["big"] * 2 + ["small"] * 2})
        >>> lists = pl.DataFrame({"user_id": 1, "item_id": [*"abc"], "rank": [1, 2, 3]})
        >>> audit = er.audit_lists(lists, items, protect={"size": "small"})
        >>> audit.groups.select(pl.col("share", "baseline").round(2)).row(0)
        (0.33, 0.5)
        >>> audit.periods is None
        True
    """

    _template = "lists"
    groups = _Table[Frame]()
    periods = _Table[Frame | None]()
    constraints = _Table[Frame | None]()
    arms = _Table[Frame | None]()
    providers = _Table[Frame | None]()
    user_classes = _Table[Frame | None]()
    user_groups = _Table[Frame | None]()
    concentration = _Table[Frame]()
    most_shown = _Table[Frame]()
    never_shown = _Table[Frame]()
    tradeoff = _Table[Frame | None]()
    curve = _Table[Frame | None]()

    @property
    def failed(self) -> list[str]:
        """The policy's constraints that were missed, and the values that fail `fail_under`.

        A value fails if its ratio is lower or undefined: with timestamps, in the latest period.
        In a log with several arms, each name starts with its arm's.
        """
        return list(self.summary["failed"])


class RatingsAudit(Audit[RatingsSummary], Generic[Frame]):
    """An audit of ratings. Groups of under ten raters are pooled; an undefined number is null.

    Attributes:
        classes: Each attribute's classes: reputation, share of the weight and `say` (that share
            over the share of the ratings), before and after the correction. Say before it has a
            95% interval, and `p_holm` and `verdict` compare it with everyone else's.
            `effect_size` is Cohen's d of reputation.
        groups: The same for each intersection of the attributes.
        movers: The items that the correction moves furthest.
        attacks: How far each simulated attack shifts its target, beside the plain mean.

    Examples:
        >>> import evenrank as er
        >>> from evenrank.datasets import Marketplace
        >>> market = Marketplace(n_users=200, n_items=50)
        >>> audit = er.audit_ratings(market.ratings, users=market.users, by="age", attacks=False)
        >>> audit.classes["raters"].sum(), audit.attacks
        (200, None)
    """

    _template = "ratings"
    classes = _Table[Frame]()
    groups = _Table[Frame]()
    movers = _Table[Frame]()
    attacks = _Table[Frame | None]()


@checks_keywords
def audit_lists(
    lists: Source[Frame],
    items: TableLike,
    *,
    policy: str | os.PathLike[str] | None = None,
    baseline: str | StatedShares | None = None,
    measure: Measure | None = None,
    provider: str | None = None,
    arm: Mapping[str, object] | None = None,
    value: str | None = None,
    before: TableLike | None = None,
    candidates: TableLike | None = None,
    test: TableLike | None = None,
    users: TableLike | None = None,
    by: str | Sequence[str] | None = None,
    period: str | None = None,
    max_loss: float | None = None,
    step: float = 0.2,
    fail_under: float | None = None,
    k: int | None = None,
    title: str | None = None,
    seed: int = 0,
    **options: Unpack[CatalogueOptions],
) -> ListsAudit[Frame]:
    """Find which protected items and which users lists neglect, and what a fix would cost.

    Args:
        lists: `item_id`, and `rank` or `score`. It may have `user_id`, `request_id`, `timestamp`
            and `click`, and each value of a column `policy` is audited apart. A single ranking is
            described, and not tested.
        items: `item_id` and features.
        policy: A policy.toml or a saved policy, to judge the lists against. It also says what is
            protected, and how to read the tables.
        baseline: What a group is compared with: its share of the `"catalogue"` (the default), of
            the `"candidates"` or of `"demand"`, the `"best-group"`'s rate of selection, or shares
            such as `{"country": {"CA": 0.03}}`.
        measure: What verdicts and `fail_under` count: `"exposure"` (the default), `"slots"`, or a
            weight for each slot. A policy with floors or ceilings has its own.
        provider: The column of `items` that says whose an item is. A verdict must then also hold
            against random groups of as many providers. A column that decides a protected label is
            used so without being named.
        arm: A column of the log and its control, such as `{"policy": "control"}`. Every other arm
            is compared with that one.
        value: A column of the log, the test table or the items, to compare the arms by.
        before: Earlier lists, to show the change from. The service's log needs none.
        candidates: What the lists were chosen from.
        test: Held-out `user_id` and `item_id`. With candidates, adds floors and their cost.
        users: `user_id` and attributes, to compare how well groups of users are served.
        by: Those attributes, and `"activity"`, which needs no such table.
        period: `"hour"`, `"day"`, `"week"`, `"month"` or `"year"`; by default, to suit the log.
        max_loss: Propose the highest floors within this relative loss of nDCG; by default, the
            whole baseline at any cost.
        step: The part of the baseline between two levels of floors that are priced.
        fail_under: The least ratio that passes; see `failed`. Needs a `baseline`.
        k: Where to cut the lists; by default, at the longest.
        title: The report's heading.
        seed: The seed of the resamples and the random groups.
        **options: `protect`, `protect_rare`, `history`, `features` and `caps`, as in `Reranker`.

    Returns:
        The `findings` in words, their tables, and a report to `write`.

    Raises:
        InputError: Nothing is protected, most of the lists' items are not in `items`, a setting
            needs a table that was not given or contradicts the policy, or no row has the policy's
            checksum.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> items = pl.DataFrame({"item_id": [*"abcd"], "size": ["big"] * 2 + ["small"] * 2})
        >>> shown = [(user, item, rank) for user in range(50) for rank, item in enumerate("abc", 1)]
        >>> lists = pl.DataFrame(shown, ["user_id", "item_id", "rank"], orient="row")
        >>> audit = er.audit_lists(
        ...     lists, items, protect={"size": "small"}, baseline="catalogue", fail_under=0.8
        ... )
        >>> audit.failed
        ['size: small']
    """
    rest: dict[str, Any] = dict(options)
    sources = {
        "lists": lists,
        "items": items,
        "history": rest.pop("history", None),
        "before": before,
        "candidates": candidates,
        "test": test,
        "users": users,
    }
    stated = policy_settings(policy, measure, k, rest)
    settings = ListAuditSettings(
        **stated._asdict(),
        baseline=baseline,
        provider=provider,
        arm=arm,
        value=value,
        by=names(by),
        period=period,
        k=k,
        max_loss=max_loss,
        step=step,
        fail_under=fail_under,
        title=title,
        seed=seed,
    )
    measurements = with_provenance(partial(measure_lists, sources, settings), sources)
    files = _files(sources | {"policy": policy})
    return ListsAudit(list_findings(measurements), measurements, files)


@checks_keywords
def audit_ratings(
    ratings: Source[Frame],
    *,
    users: TableLike,
    by: str | Sequence[str],
    weights: TableLike | None = None,
    items: TableLike | None = None,
    scale: Scale | None = None,
    method: RankingMethod | None = None,
    min_group: int = 2,
    trust: str | None = None,
    attacks: bool = True,
    title: str | None = None,
    seed: int = 0,
    **options: Unpack[ReadOptions],
) -> RatingsAudit[Frame]:
    """Find which raters count for less, and what correcting that would change.

    Args:
        ratings: `user_id`, `item_id` and `rating`.
        users: `user_id` and attributes.
        by: The attributes whose classes are compared.
        weights: A platform's own `user_id` and `weight`, to audit in place of the method's.
        items: `item_id` and `title`, to name the items that move.
        scale: The lowest and highest possible rating; by default, those that occur.
        method: The method whose weights are audited; by default, as in `rank`.
        min_group: The fewest raters that a group needs to be corrected, as in `rank`.
        trust: A column that says what a rating counts for, as in `rank`.
        attacks: Whether to simulate attacks, which takes most of the time.
        title: The report's heading.
        seed: The seed of the attacks and the random groups.
        **options: The reading options, such as `columns`.

    Returns:
        The `findings` in words, their tables, and a report to `write`.

    Raises:
        InputError: `rank` would refuse the tables, such as where an attribute is missing or most
            raters are not in `users`.

    Examples:
        >>> import evenrank as er
        >>> from evenrank.datasets import Marketplace
        >>> market = Marketplace(n_users=200, n_items=50)
        >>> audit = er.audit_ratings(market.ratings, users=market.users, by="age", attacks=False)
        >>> sorted(audit.classes["class"])
        ['18-24', '25-39', '40-59', '60+']
    """
    sources = {"ratings": ratings, "users": users, "weights": weights, "items": items}
    settings = RatingAuditSettings(
        by=by,
        scale=scale,
        method=checked_method(method),
        min_group=min_group,
        trust=trust,
        attacks=attacks,
        title=title,
        seed=seed,
    )
    measure = partial(measure_ratings, sources, settings, Reading(**options))
    measurements = with_provenance(measure, sources)
    return RatingsAudit(rating_findings(measurements), measurements, _files(sources))


def _files(sources: dict[str, TableLike]) -> list[Path]:
    return [
        Path(each).resolve() for each in sources.values() if isinstance(each, str | os.PathLike)
    ]
