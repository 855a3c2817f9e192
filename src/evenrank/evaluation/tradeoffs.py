"""What each re-ranker's exposure costs in accuracy, over its whole range of settings."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypedDict, Unpack

import numpy as np
import polars as pl

from evenrank.arrays import Floats, ratio
from evenrank.errors import InputError, check_choice, check_number
from evenrank.evaluation.custom import CustomReranker
from evenrank.evaluation.list_metrics import value_table
from evenrank.evaluation.offline import MeanAccuracy, OfflineEvaluation
from evenrank.evaluation.resampling import with_interval
from evenrank.evaluation.sellers import Sellers
from evenrank.evaluation.sweeps import sweeps
from evenrank.evaluation.thirds import worst_third
from evenrank.evaluation.top_k_lists import TopKLists
from evenrank.options import Option
from evenrank.progress import track
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.policy.building import RerankerOptions
from evenrank.reranking.policy.policy import METHODS
from evenrank.tables.frames import Frame, Source
from evenrank.tables.reading import names
from evenrank.tables.table import Notes, TableLike
from evenrank.tables.usage import checks_keywords

LOSSES = (0.01, 0.02, 0.03)
UNTIL_LOSS = 0.1
_INTERPOLATED = ("setting", "share", "exposure", "guarantee", "worst_off", "never_shown", "gini")
_FOR_SELLERS = ("targets", "targets-scores", "fairrec", "lorenz")


class TradeoffSummary(TypedDict):
    """The inputs and the settings."""

    inputs: dict[str, Notes]
    k: int
    before: dict[str, float]


class Tradeoff(NamedTuple, Generic[Frame]):
    """What each re-ranker's exposure costs in accuracy, as `tradeoff` gives it.

    A `setting` is the method's `relevance_weight`, except that it is the `share` of `Targets` and
    the `proportion` of `FairTopK`.

    In the seller's view, `guarantee`, `worst_off`, `never_shown` and `gini` take the place of
    `share` and `exposure`, and the `setting` of `Targets` and FairRec is the part of a fair share.

    With a history, `at_loss` and `curve` also have `worst_third_loss`: the loss of whichever third
    of the users, by the length of their history, loses most. `worst_third` says which it is.

    Attributes:
        at_loss: For each method and relative nDCG `loss`, the interpolated `setting`, `share` and
            `exposure`, with 95% intervals over users. Where a method never loses that much,
            `reached` is false and the numbers are those of its strongest setting.
        curve: `ndcg`, `precision`, `recall`, `loss`, `share` and `exposure` at every setting.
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
    methods: str | Sequence[str] | None = None,
    custom: Mapping[str, CustomReranker] | None = None,
    each: str | None = None,
    k: int = 10,
    losses: Sequence[float] = LOSSES,
    until_loss: float = UNTIL_LOSS,
    step: float | None = None,
    seed: int = 0,
    **options: Unpack[RerankerOptions],
) -> Tradeoff[Frame]:
    """Sweep re-rankers from no change until they lose `until_loss` of the nDCG.

    Args:
        candidates: `user_id`, `item_id`, and `score` or `rank`.
        items: `item_id` and features.
        test: The held-out `user_id` and `item_id`.
        methods: Names as on the command line; by default, all.
        custom: Your own re-rankers by name: functions of `(user_id, item_ids, relevance, k,
            relevance_weight)` that return item ids.
        each: Take the view of this feature's values, such as `"seller"`. The methods are then by
            default `targets` with a floor for each, and the baselines `fairrec` and `lorenz`.
            Those use no history, so with one, `targets-scores` is `Targets` on their inputs.
        k: The length of a list.
        losses: The relative nDCG losses to report on.
        until_loss: The relative loss at which a sweep stops, once it has passed all the `losses`.
        step: The distance between two settings: 0.01, or 0.05 with `each`. A coarse one
            understates the gain.
        seed: The seed of the bootstrap.
        **options: `protect`, `history` and the other arguments of `Reranker`.

    Returns:
        Each method's whole `curve`, and its figures `at_loss`.

    Raises:
        InputError: A method is unknown, no list has a test item, the caps alone lose more than
            one of the `losses`, or a custom re-ranker gives items that are not candidates.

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
    usual = tuple(METHODS) if each is None else _FOR_SELLERS
    chosen = usual if methods is None else names(methods)
    if methods is None and options.get("history") is None:
        chosen = tuple(name for name in chosen if name != "targets-scores")  # It is `targets`.
    for name in chosen:
        check_choice("A method", name, dict.fromkeys([*METHODS, *usual]))
    step = (0.01 if each is None else 0.05) if step is None else step
    losses = np.ravel(losses).tolist()
    custom = custom or {}
    if not (losses and (chosen or custom)):
        raise InputError("Give at least one method and one loss.")
    for loss in (*losses, until_loss):
        check_number("A loss", loss, 0, 1, ends=False)
    check_number("step", step, 0.001, 0.5)
    if clash := set(chosen) & set(custom):
        raise InputError(f"A custom re-ranker needs a name of its own, not {clash.pop()!r}.")
    start = Targets(share=0) if each is None else Targets(each={each: 0})
    evaluation = OfflineEvaluation.of(candidates, items, test, k, seed, start, **options)
    sellers = None if each is None else Sellers(evaluation, each)
    before = _metrics(evaluation, evaluation.unchanged, evaluation.before, sellers)
    swept = sweeps(evaluation, custom, sellers, step)
    if evaluation.catalogue.caps:
        least = evaluation.loss(evaluation.accuracy(evaluation.lists(start)))[0]
        if least > min(losses):
            raise InputError(
                f"The caps alone lose {least:.2%} of the nDCG, so no setting loses only "
                f"{100 * min(losses):g}%.",
                "Loosen them, or ask about larger {}.",
                Option("losses"),
            )

    at_loss, curve, by_value = [], [], []
    for name in track(dict.fromkeys([*chosen, *custom]), "Sweeping methods"):
        points = []
        by_third = []
        for setting, shown in swept[name]:
            accuracy = evaluation.accuracy(shown)
            point = _metrics(evaluation, shown, accuracy, sellers)
            point["loss"] = evaluation.loss(accuracy)
            by_third.append(evaluation.losses_by_third(accuracy))
            points.append(point | {"setting": np.full_like(point["loss"], setting)})
            label = {"method": name, "setting": setting}
            measured = {metric: float(values[0]) for metric, values in point.items()}
            curve.append({**label, **measured, **worst_third(by_third[-1])})
            values = value_table(evaluation.catalogue, shown, evaluation.positions(shown))
            by_value.append(pl.DataFrame(label).join(values, how="cross", maintain_order="right"))
            # The intervals need most resamples' curves to pass the largest loss too.
            if point["loss"][0] > until_loss and np.nanquantile(point["loss"], 0.01) > max(losses):
                break
        for loss in losses:
            at_loss.append({"method": name, "loss": loss} | _at_loss(points, by_third, loss))
    summary: TradeoffSummary = {
        "inputs": evaluation.inputs,
        "k": k,
        "before": {metric: float(values[0]) for metric, values in before.items()},
    }
    tables = pl.DataFrame(at_loss), pl.DataFrame(curve), pl.concat(by_value)
    return Tradeoff._make([*map(evaluation.read.kind.give_back, tables), summary])


def _metrics(
    evaluation: OfflineEvaluation, shown: TopKLists, means: MeanAccuracy, sellers: Sellers | None
) -> dict[str, Floats]:
    """Each metric's value on the real users, followed by that in each resample."""
    accuracy = {"ndcg": means.ndcg, "precision": means.precision, "recall": means.recall}
    if sellers is None:
        return accuracy | evaluation.exposures(shown)
    # These are of the whole batch, so only the loss beside them is resampled.
    return accuracy | {
        name: np.full_like(means.ndcg, each) for name, each in sellers.metrics(shown).items()
    }


def _at_loss(
    points: list[dict[str, Floats]], by_third: list[Floats], loss: float
) -> dict[str, Any]:
    """Interpolate linearly where the curve first passes the loss, in every resample."""
    losses = np.stack([point["loss"] for point in points])
    samples = np.arange(losses.shape[1])
    reached = (losses >= loss).any(axis=0)
    after = np.where(reached, (losses >= loss).argmax(axis=0), len(points) - 1)
    prior = np.where(reached, np.maximum(after - 1, 0), after)
    start = losses[prior, samples]
    part = ratio(loss - start, losses[after, samples] - start, 0.0)

    def interpolated(at_points: list[Floats]) -> Floats:
        values = np.stack(at_points, axis=-2)
        low, high = values[..., prior, samples], values[..., after, samples]
        return np.asarray(low * (1 - part) + high * part)

    row: dict[str, Any] = {}
    for name in [each for each in _INTERPOLATED if each in points[0]]:
        between = interpolated([point[name] for point in points])
        row[name], low, high = map(float, with_interval(between))
        if name != "setting":
            row |= {f"{name}_low": low, f"{name}_high": high}
    return {
        **row,
        "reached": bool(losses[:, 0].max() >= loss),
        **worst_third(interpolated(by_third)),
    }
