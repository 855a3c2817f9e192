"""Who pays: the loss of nDCG in each third of the users, by the length of their history."""

from typing import Literal, TypedDict

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.evaluation.resampling import with_interval
from evenrank.reputation.spread import CONFIDENCE

THIRDS: tuple[Literal["shortest", "middle", "longest"], ...] = ("shortest", "middle", "longest")


class WorstThird(TypedDict, total=False):
    """Which third of the users loses most, and its loss with a 95% interval. Needs a history."""

    worst_third_loss: float
    worst_third_loss_low: float
    worst_third_loss_high: float
    worst_third: Literal["shortest", "middle", "longest"]


def parts_in_thirds(sizes: Ints) -> Floats:
    """The part of each user that is in each third, as a row for each third.

    Users with equal sizes are spread evenly over the places that they take between them. So the
    thirds are equally large however many users tie, and no id decides who is in which.
    """
    _, tie, counts = np.unique(sizes, return_inverse=True, return_counts=True)
    first_places = counts.cumsum() - counts
    cuts = np.linspace(0, len(sizes), len(THIRDS) + 1)[:, None]
    before_cut = np.clip((cuts - first_places) / counts, 0, 1)
    return np.asarray(np.diff(before_cut, axis=0)[:, tie])


def worst_third(losses: Floats) -> WorstThird:
    """The worst of the thirds' losses, each a row as `Bootstrap.totals` gives it.

    There is none without a history, where `losses` has no rows. A third that had no hit to lose
    has NaN, and is passed over.
    """
    if not len(losses):
        return {}
    worst = int(np.nanargmax(losses[:, 0]))
    _, _, highs = with_interval(losses)
    # Any third may be the highest by chance, so the lower ends must hold all at once.
    _, lows, _ = with_interval(losses, 1 - (1 - CONFIDENCE) / len(THIRDS))
    return {
        "worst_third_loss": float(losses[worst, 0]),
        "worst_third_loss_low": float(np.nanmax(lows)),
        "worst_third_loss_high": float(np.nanmax(highs)),
        "worst_third": THIRDS[worst],
    }
