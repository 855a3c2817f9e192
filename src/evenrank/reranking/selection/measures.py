"""What a slot counts for: the same everywhere, less further down, or a page's own weight."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from evenrank.arrays import Floats, discounts
from evenrank.errors import InputError, check_choice, check_count, check_number
from evenrank.options import Option
from evenrank.tables import limits

Measure: TypeAlias = Literal["slots", "exposure"] | Sequence[float]
_LEAST_WEIGHT = 1e-4  # Of the first. Less is lost in the rounding that a fit allows for.


def checked_measure(measure: Measure) -> Measure:
    """A measure's name, or its weights as a tuple of Python numbers."""
    if isinstance(measure, str) or not isinstance(measure, Sequence | np.ndarray):
        check_choice("measure", measure, ("slots", "exposure"))
        return measure
    check_count("The number of weights in measure", len(measure), 1, limits.LIST_LENGTH)
    for slot, weight in enumerate(measure, 1):
        check_number(f"The weight of slot {slot} in measure", weight, 0, ends=False)
    weights = tuple(map(float, measure))
    for slot, (above, weight) in enumerate(pairwise(weights), 2):
        if weight > above:
            raise InputError(
                f"Slot {slot} weighs {weight:g}, which is more than the {above:g} before it.",
                "Give {} from the most seen slot to the least, and fill the page in that order.",
                Option("measure"),
            )
    if weights[-1] < _LEAST_WEIGHT * weights[0]:
        raise InputError(
            f"The last slot weighs under {_LEAST_WEIGHT:g} of the first.",
            "Raise it, or end {} sooner.",
            Option("measure"),
        )
    return weights


def slot_weights(measure: Measure, k: int) -> Floats:
    """What each of k slots counts for in a floor or ceiling. The first counts 1.

    Slots past the last stated weight count as that one does.
    """
    if isinstance(measure, str):
        return np.ones(k) if measure == "slots" else discounts(k)
    stated = np.array(measure, float)
    return np.asarray(stated.take(np.arange(k), mode="clip") / stated[0])


def exposure_weights(measure: Measure, k: int) -> Floats:
    """What each of k slots counts for in a figure called exposure, which is never by slots."""
    return slot_weights("exposure" if measure == "slots" else measure, k)
