"""The most exposure that a budget of nDCG buys."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Unpack, cast

from evenrank.errors import InputError, check_number
from evenrank.evaluation.offline import MeanAccuracy, OfflineEvaluation
from evenrank.evaluation.resampling import with_interval
from evenrank.evaluation.thirds import WorstThird, worst_third
from evenrank.options import Option
from evenrank.progress import track
from evenrank.reranking.fitting.refusals import OutOfReachError
from evenrank.reranking.methods.base import RerankingMethod
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.policy.building import RerankerOptions
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.policy.policy import Policy, checked_lengths
from evenrank.reranking.reranker import Reranker
from evenrank.tables.limits import FLOORS, check_limit
from evenrank.tables.table import TableLike
from evenrank.tables.usage import checks_keywords

_BISECTIONS = 10
# One-sided 90% is 1.28; the rest allows for stopping at a share that happens to look cheap.
_MARGIN = 1.5


class BudgetSummary(WorstThird):
    """The share that was found, and its loss of nDCG on the test table with a 95% interval.

    With a history, it also has the loss of the third of the users that loses most.
    """

    max_loss: float
    share: float
    held_out_users: int
    held_out_loss: float
    held_out_low: float
    held_out_high: float


class Budgeted(NamedTuple):
    """What `targets_for_loss` gives.

    Attributes:
        targets: The `Targets` that was found.
        reranker: A re-ranker that is fitted with it.
        summary: Its share, and its loss on the test table.

    Examples:
        >>> import evenrank as er
        >>> from evenrank.datasets import Marketplace
        >>> market = Marketplace(n_users=200, n_items=100, candidates_per_user=30)
        >>> options = {"test": market.test, "protect": {"seller_size": "small"}, "max_loss": 0.05}
        >>> found = er.targets_for_loss(market.candidates, market.items, **options)
        >>> found.reranker.method == found.targets
        True
    """

    targets: Targets
    reranker: Reranker
    summary: BudgetSummary


@checks_keywords
def targets_for_loss(
    candidates: TableLike,
    items: TableLike,
    *,
    test: TableLike,
    max_loss: float,
    k: int | Sequence[int] = 10,
    start: RerankingMethod | None = None,
    seed: int = 0,
    **options: Unpack[RerankerOptions],
) -> Budgeted:
    """Find the highest protected share that loses at most `max_loss` of the nDCG.

    No protected value ends below where it began. The share is chosen on all the test users, with a
    margin for chance, so that the true loss is within the budget about nine times in ten.

    Args:
        candidates: `user_id`, `item_id`, and `score` or `rank`.
        items: `item_id` and features.
        test: The held-out `user_id` and `item_id`.
        max_loss: The relative loss of nDCG to spend, such as 0.02.
        k: The length of a list, or several; the loss is measured at the first.
        start: A `Targets` whose other floors and settings are kept.
        seed: The seed of the bootstrap.
        **options: `protect`, `history` and the other arguments of `Reranker`.

    Returns:
        The `targets` that were found, a `reranker` that is fitted with them, and a `summary` with
        the `share`, and the `held_out_loss` with its 95% interval. With a history,
        `worst_third_loss` is that of the third of the users, by the length of their history, that
        loses most. The budget limits the mean alone.

    Raises:
        InputError: The caps and floors alone lose more than `max_loss`, too few lists have a test
            item, or the test table is the history.

    Examples:
        >>> import evenrank as er
        >>> from evenrank.datasets import Marketplace
        >>> market = Marketplace(n_users=200, n_items=100, candidates_per_user=30)
        >>> found = er.targets_for_loss(
        ...     market.candidates,
        ...     market.items,
        ...     test=market.test,
        ...     protect={"seller_size": "small"},
        ...     max_loss=0.05,
        ... )
        >>> found.summary["held_out_loss"] <= 0.05
        True
        >>> len(found.reranker.rerank(market.candidates))
        2000
    """
    check_number("max_loss", max_loss, 0, 1, ends=False)
    start = Targets(share=0) if start is None else start
    if not isinstance(start, Targets):
        raise InputError(f"start must be a Targets, not {start!r}.")
    lengths = checked_lengths(k)
    evaluation = OfflineEvaluation.of(
        candidates, items, test, lengths[0], seed, replace(start, share=0.0), **options
    )
    if not evaluation.before.ndcg.all():
        raise InputError("Too few lists have a test item to measure a loss. Use more test users.")
    measure = "share" if start.measure == "slots" else "exposure"
    at_least = _no_value_falls(evaluation, start, measure)
    targets = replace(start, share=start.share or 0.0, at_least=at_least)

    def try_out(method: Targets) -> tuple[Policy, MeanAccuracy]:
        """The fitted policy, and the accuracy of its lists."""
        policy = evaluation.policy(method)
        return policy, evaluation.accuracy(evaluation.show(policy.select))

    policy, accuracy = try_out(targets)
    least = evaluation.loss(accuracy)[0]
    if least > max_loss:
        raise InputError(
            f"The caps and floors alone lose {least:.2%} of the nDCG.",
            "Raise {} above that.",
            Option("max_loss"),
        )
    began = evaluation.exposures(evaluation.unchanged)[measure][0]
    affordable = max(float(began), start.share or 0.0)
    too_much = 1.0
    for _ in track(range(_BISECTIONS), "Searching for the share"):
        share = round((affordable + too_much) / 2, 4)
        try:
            tried, its_accuracy = try_out(replace(targets, share=share))
        except OutOfReachError:
            too_much = share
            continue
        losses = evaluation.loss(its_accuracy)
        # A strict share comes first, so a high one would take the best-effort floors' slots.
        if losses[0] + _MARGIN * losses[1:].std() > max_loss or _ration(tried) < _ration(policy):
            too_much = share
        else:
            affordable = share
            policy = tried
            accuracy = its_accuracy
            targets = replace(targets, share=share)

    loss, low, high = map(float, with_interval(evaluation.loss(accuracy)))
    summary: BudgetSummary = {
        "max_loss": max_loss,
        "share": targets.share or 0.0,
        "held_out_users": evaluation.coverage.users,
        "held_out_loss": loss,
        "held_out_low": low,
        "held_out_high": high,
        **worst_third(evaluation.losses_by_third(accuracy)),
    }
    if len(lengths) > 1:
        policy = evaluation.policy(targets, lengths)
    sources = evaluation.reranker.sources._replace(inputs=evaluation.inputs)
    return Budgeted(targets, Reranker.from_policy(policy, sources), summary)


def _ration(policy: Policy) -> float:
    return cast(Learned, policy.learned).ration


def _no_value_falls(
    evaluation: OfflineEvaluation, start: Targets, measure: str
) -> dict[str, dict[str, float]]:
    """The given floors, raised to where each protected value began."""
    catalogue = evaluation.catalogue
    way_out = "Mark those items in one column, and protect that mark."
    began = evaluation.by_value(evaluation.unchanged)
    check_limit("Protected values under a budget of loss", len(began), FLOORS - 1, way_out)
    floors = dict(zip(catalogue.protected.tolist(), began[measure], strict=True))
    for feature, given in start.at_least.items():
        for value, floor in zip(catalogue.find(feature, given), given.values(), strict=True):
            floors[value] = max(floor, floors.get(value, 0.0))
    return named_floors(catalogue, floors)


def named_floors(catalogue: Catalogue, floors: Mapping[int, float]) -> dict[str, dict[str, float]]:
    """The floors above 0, as `Targets.at_least` takes them."""
    at_least: dict[str, dict[str, float]] = {}
    for (feature, label), floor in zip(catalogue.describe(floors), floors.values(), strict=True):
        if floor > 0:
            at_least.setdefault(feature, {})[label] = floor
    return at_least
