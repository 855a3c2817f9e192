"""The figures of each setting of a sweep, and those between two settings at a given loss."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.arrays import Floats, ratio
from evenrank.evaluation.offline import MeanAccuracy, OfflineEvaluation
from evenrank.evaluation.resampling import with_interval
from evenrank.evaluation.sellers import Sellers
from evenrank.evaluation.thirds import worst_third
from evenrank.evaluation.top_k_lists import TopKLists

_INTERPOLATED = (
    "share", "exposure", "guarantee", "worst_off", "never_shown", "gini", "hits_loss", "value_loss",
    "guarantee_of_all", "never_shown_of_all", "inserts", "insert_hits", "insert_hits_by_chance",
)  # fmt: skip


class Point(NamedTuple):
    """One setting's figures, each on the real users and then in each resample."""

    metrics: dict[str, Floats]
    losses_by_third: Floats


class Curves:
    """The rows of `curve` and `by_value`, as the sweeps add them."""

    def __init__(self, evaluation: OfflineEvaluation, sellers: Sellers | None) -> None:
        self._evaluation = evaluation
        self.sellers = sellers
        self.rows: list[dict[str, Any]] = []
        self.by_value: list[pl.DataFrame] = []

    def before(self) -> dict[str, float]:
        """The metrics of the recommender's own lists."""
        evaluation = self._evaluation
        metrics = _metrics(evaluation, evaluation.unchanged, evaluation.before, self.sellers)
        return {name: float(values[0]) for name, values in metrics.items()}

    def add(self, method: str, setting: float, shown: TopKLists) -> Point:
        """Measure one setting's lists."""
        evaluation = self._evaluation
        accuracy = evaluation.accuracy(shown)
        metrics = _metrics(evaluation, shown, accuracy, self.sellers)
        losses = evaluation.losses(accuracy)
        by_third = evaluation.losses_by_third(accuracy)
        label = {"method": method, "setting": setting}
        row = label | {name: float(values[0]) for name, values in metrics.items()}
        for name, values in losses.items():
            row |= _with_interval(name, values)
        self.rows.append({**row, **worst_third(by_third)})
        by_value = evaluation.by_value(shown)
        self.by_value.append(
            pl.DataFrame(label).join(by_value, how="cross", maintain_order="right")
        )
        settings = np.full_like(accuracy.ndcg, setting)
        return Point(metrics | losses | {"setting": settings}, by_third)


def _with_interval(name: str, values: Floats) -> dict[str, float]:
    real, low, high = map(float, with_interval(values))
    return {name: real, f"{name}_low": low, f"{name}_high": high}


def _metrics(
    evaluation: OfflineEvaluation, shown: TopKLists, means: MeanAccuracy, sellers: Sellers | None
) -> dict[str, Floats]:
    """Each metric's value on the real users, followed by that in each resample."""
    accuracy = {"ndcg": means.ndcg, "precision": means.precision, "recall": means.recall}
    if means.value is not None:
        accuracy["value"] = means.value
    if sellers is None:
        return accuracy | evaluation.exposures(shown)
    # These are of the whole batch, so only the loss beside them is resampled.
    return accuracy | {
        name: np.full_like(means.ndcg, each) for name, each in sellers.metrics(shown).items()
    }


def row_at_loss(points: list[Point], loss: float) -> dict[str, Any]:
    """Interpolate linearly where the curve first passes the loss, in every resample."""
    losses = np.stack([point.metrics["loss"] for point in points])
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

    row = {"setting": float(interpolated([point.metrics["setting"] for point in points])[0])}
    for name in [each for each in _INTERPOLATED if each in points[0].metrics]:
        row |= _with_interval(name, interpolated([point.metrics[name] for point in points]))
    return {
        **row,
        "reached": bool(losses[0, 0] <= loss <= losses[:, 0].max()),
        **worst_third(interpolated([point.losses_by_third for point in points])),
    }
