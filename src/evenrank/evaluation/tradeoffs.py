"""What each re-ranker's exposure costs in accuracy, over its whole range of settings."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, NotRequired, TypedDict, Unpack

import numpy as np
import polars as pl

from evenrank.errors import InputError, check_choice, check_number, suggestion
from evenrank.evaluation.curves import Curves, row_at_loss
from evenrank.evaluation.custom import CustomReranker
from evenrank.evaluation.offline import OfflineEvaluation
from evenrank.evaluation.policy_sweep import sweep_policy
from evenrank.evaluation.sellers import Sellers
from evenrank.evaluation.sweeps import sweeps
from evenrank.options import Option
from evenrank.progress import track
from evenrank.reranking.methods.base import RerankingMethod
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.policy.building import RerankerOptions
from evenrank.reranking.policy.opening import open_policy
from evenrank.reranking.policy.policy import METHODS
from evenrank.tables.columns import matches
from evenrank.tables.frames import Frame, Source
from evenrank.tables.reading import names
from evenrank.tables.table import Notes, TableLike
from evenrank.tables.usage import checks_keywords

LOSSES = (0.01, 0.02, 0.03)
UNTIL_LOSS = 0.1
POLICY = "policy"
CAVEAT = (
    "These are estimates from past behaviour. The test table shows what people chose among what "
    "they were shown then, so confirm them in an experiment."
)
_OTHER_METHODS = Option("methods"), Option("custom")
_FOR_SELLERS = ("targets", "targets-scores", "fairrec", "lorenz")


class TradeoffSummary(TypedDict):
    """The inputs and the settings."""

    inputs: dict[str, Notes]
    k: int
    before: dict[str, float]
    caveat: str
    as_stated: NotRequired[dict[str, Any]]
    """With a policy, the last row of the curve."""


class Tradeoff(NamedTuple, Generic[Frame]):
    """What each re-ranker's exposure costs in accuracy, as `tradeoff` gives it.

    A `setting` is the method's `relevance_weight`, except that it is the `share` of `Targets` and
    the `proportion` of `FairTopK`.

    With a policy, the curve starts with the method `unchanged`. The `setting` of `policy` is then
    the part of the way from its caps alone to as it is stated, which is the last row.

    In the seller's view, `guarantee`, `worst_off`, `never_shown` and `gini` take the place of
    `share` and `exposure`, and the `setting` of `Targets` and FairRec is the part of a fair share.
    `guarantee_of_all` and `never_shown_of_all` also count the sellers that have no candidate. With
    inserts, there are `inserts`, `insert_hits` and `insert_hits_by_chance`.

    With a history, `at_loss` and `curve` also have `worst_third_loss`: the loss of whichever third
    of the users, by the length of their history, loses most. `worst_third` says which it is.

    Attributes:
        at_loss: For each method and relative nDCG `loss`, the interpolated `setting`, `share` and
            `exposure`, with 95% intervals over users. Where no setting loses just that much,
            `reached` is false and the numbers are those of the strongest, or the weakest.
        curve: `ndcg`, `precision`, `recall`, `share`, `exposure` and any `value` per list at every
            setting, with the `loss` of nDCG, `hits_loss` and `value_loss`, and their intervals.
        by_value: Each protected value's `share` and `exposure` at every setting.
        summary: The inputs, and the metrics `before` any re-ranking.

    Examples:
        >>> import evenrank as er
        >>> from evenrank.datasets import Marketplace
        >>> market = Marketplace(n_users=200, n_items=100, candidates_per_user=30)
        >>> result = er.tradeoff(
        ...     market.candidates,
        ...     market.items,
        ...     test=market.test,
        ...     protect={"seller_size": "small"},
        ...     methods="boost",
        ...     step=0.1,
        ... )
        >>> result.curve.select("method", "setting", "loss").row(0)
        ('boost', 1.0, 0.0)
    """

    at_loss: Frame
    curve: Frame
    by_value: Frame
    summary: TradeoffSummary


@checks_keywords
def tradeoff(
    candidates: Source[Frame],
    items: TableLike,
    *,
    test: TableLike,
    policy: str | os.PathLike[str] | None = None,
    value: str | None = None,
    methods: str | Sequence[str] | None = None,
    custom: Mapping[str, CustomReranker] | None = None,
    each: str | None = None,
    inserts: int = 0,
    k: int | None = None,
    losses: Sequence[float] = LOSSES,
    until_loss: float = UNTIL_LOSS,
    step: float | None = None,
    seed: int = 0,
    **options: Unpack[RerankerOptions],
) -> Tradeoff[Frame]:
    """Sweep re-rankers from no change until they lose `until_loss` of the nDCG, or one policy.

    Args:
        candidates: `user_id`, `item_id`, and `score` or `rank`.
        items: `item_id` and features.
        test: The held-out `user_id` and `item_id`.
        policy: A `policy.toml` or a saved policy, to sweep in place of the methods: from no
            change to as it is stated.
        value: A column of the test table, or else of the items, such as `"margin"`. Adds the loss
            of its sum over the hits. Like every loss here, that is an estimate from past behaviour.
        methods: Names as on the command line; by default, all.
        custom: Your own re-rankers by name: functions of `(user_id, item_ids, relevance, k,
            relevance_weight)` that return item ids.
        each: Take the view of this feature's values, such as `"seller"`. The methods are then by
            default `targets` with a floor for each, and the baselines `fairrec` and `lorenz`.
            Those use no history, so with one, `targets-scores` is `Targets` on their inputs.
        inserts: With `each`, how many slots of a list `targets` may give to items that were no
            candidates.
        k: The length of a list; by default the policy's first, or 10.
        losses: The relative nDCG losses to report on.
        until_loss: The relative loss at which a sweep stops, once it has passed all the `losses`.
        step: The distance between two settings: 0.01, or 0.05 with `each`, or 0.1 with a
            `policy`. A coarse one understates the gain.
        seed: The seed of the bootstrap.
        **options: `protect`, `history` and the other arguments of `Reranker`.

    Returns:
        Each method's whole `curve`, and its figures `at_loss`.

    Raises:
        InputError: A method is unknown, no list has a test item, the caps alone lose more than
            one of the `losses`, a keyword contradicts the `policy`, no table has the `value`, or a
            custom re-ranker gives items that are not candidates.

    Examples:
        >>> import evenrank as er
        >>> from evenrank.datasets import Marketplace
        >>> market = Marketplace(n_users=200, n_items=100, candidates_per_user=30)
        >>> result = er.tradeoff(
        ...     market.candidates,
        ...     market.items,
        ...     test=market.test,
        ...     protect={"seller_size": "small"},
        ...     methods="boost",
        ...     step=0.1,
        ... )
        >>> result.at_loss["loss"].to_list()
        [0.01, 0.02, 0.03]
        >>> result.at_loss["share"].min() > result.summary["before"]["share"]
        True
    """
    losses = np.ravel(losses).tolist()
    if not losses:
        raise InputError("Give at least one loss.")
    for loss in (*losses, until_loss):
        check_number("A loss", loss, 0, 1, ends=False)
    if step is None:
        step = 0.1 if policy is not None else 0.01 if each is None else 0.05
    check_number("step", step, 0.001, 0.5)
    if not isinstance(value, str | None):
        raise InputError("", "{} names a column.", Option("value", "margin"))
    history = options.pop("history", None)
    if inserts and each is None:
        raise InputError("Inserts serve each seller's floor.", "Add {}.", Option("each", "seller"))
    in_policy = {"inserts": inserts} if inserts and policy is not None else {}
    stated = open_policy(policy, {**options, **in_policy, "k": k})
    if policy is None:
        chosen = _chosen_methods(methods, custom or {}, each, has_history=history is not None)
        start: RerankingMethod = Targets(share=0)
        if each is not None:
            start = Targets(each={each: 0}, inserts=inserts)
    elif methods is not None or custom:
        raise InputError("A policy has its own method.", "Leave out {} and {}.", *_OTHER_METHODS)
    else:
        chosen = [POLICY]
        start = stated.method
    evaluation = OfflineEvaluation.of(
        candidates,
        items,
        test,
        k=stated.length(k),
        seed=seed,
        start=start,
        value=value,
        history=history,
        **stated.keywords(),
    )
    curves = Curves(evaluation, None if each is None else _sellers(evaluation, each))
    if policy is None:
        _check_caps_alone(evaluation, start, min(losses))
        swept = sweeps(evaluation, custom or {}, curves.sellers, step)
    else:
        curves.add("unchanged", 0.0, evaluation.unchanged)
        swept = {POLICY: sweep_policy(evaluation, stated, step)}

    at_loss = []
    for name in track(chosen, "Sweeping"):
        points = []
        for setting, shown in swept[name]:
            points.append(curves.add(name, setting, shown))
            lost = points[-1].metrics["loss"]
            # The intervals need most resamples' curves to pass the largest loss too.
            if policy is None and lost[0] > until_loss and np.nanquantile(lost, 0.01) > max(losses):
                break
        at_loss += [{"method": name, "loss": loss} | row_at_loss(points, loss) for loss in losses]
    summary: TradeoffSummary = {
        "inputs": evaluation.inputs,
        "k": evaluation.k,
        "before": curves.before(),
        "caveat": CAVEAT,
    }
    if policy is not None:
        summary["as_stated"] = curves.rows[-1]
    give_back = evaluation.read.kind.give_back
    return Tradeoff(
        at_loss=give_back(pl.DataFrame(at_loss)),
        curve=give_back(pl.DataFrame(curves.rows)),
        by_value=give_back(pl.concat(curves.by_value)),
        summary=summary,
    )


def _chosen_methods(
    methods: str | Sequence[str] | None,
    custom: Mapping[str, CustomReranker],
    each: str | None,
    *,
    has_history: bool,
) -> list[str]:
    usual = tuple(METHODS) if each is None else _FOR_SELLERS
    chosen = usual if methods is None else names(methods)
    if methods is None and not has_history:
        chosen = tuple(name for name in chosen if name != "targets-scores")  # It is `targets`.
    for name in chosen:
        check_choice("A method", name, dict.fromkeys([*METHODS, *usual]))
    if not (chosen or custom):
        raise InputError("Give at least one method.")
    if clash := set(chosen) & set(custom):
        raise InputError(f"A custom re-ranker needs a name of its own, not {clash.pop()!r}.")
    return list(dict.fromkeys([*chosen, *custom]))


def _sellers(evaluation: OfflineEvaluation, feature: str) -> Sellers:
    features = list(evaluation.catalogue.labels)
    if not matches(feature, features):
        problem = f"The policy has no feature {feature!r}. {suggestion(feature, features)}"
        raise InputError(problem, "Check {}.", Option("each"))
    return Sellers(evaluation, feature)


def _check_caps_alone(evaluation: OfflineEvaluation, start: RerankingMethod, loss: float) -> None:
    if not evaluation.catalogue.caps:
        return
    least = evaluation.loss(evaluation.accuracy(evaluation.lists(start)))[0]
    if least > loss:
        raise InputError(
            f"The caps alone lose {least:.2%} of the nDCG, so no setting loses only "
            f"{100 * loss:g}%.",
            "Loosen them, or ask about larger {}.",
            Option("losses"),
        )
