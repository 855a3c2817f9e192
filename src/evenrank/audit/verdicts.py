"""One rule for calling a difference clear, in both audits."""

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats
from evenrank.evaluation.reputation_gaps import holm

FALSE_ALARMS = 0.05
"""The most that the chance of any false verdict in one audit may be."""
LOWER = "lower"
HIGHER = "higher"
UNCLEAR = "no clear difference"
TOO_SMALL = "too small to test"
UNDEFINED = "undefined"
NOT_TESTED = "not tested"
# The last fifth is a margin, since the tests are themselves approximate.
_FOR_SINGLE_GROUPS = 0.6
_FOR_INTERSECTIONS = 0.2


def verdicts(
    differences: Floats, p_values: Floats, crossed: Flags, part: float = 1.0, prefix: str = ""
) -> list[pl.Series]:
    """The columns `p_holm` and `verdict`, for one of the measures that an audit tests.

    The measure may use this `part` of the chance of a false verdict. Intersections (`crossed`) get
    a fixed piece of that, since hundreds of them would otherwise drown out the few single groups.
    """
    corrected = np.full(len(p_values), np.nan)
    for family, piece in _families(crossed):
        corrected[family] = np.minimum(holm(p_values[family]) / (part * piece), 1)
    cases = [np.isnan(differences), np.isnan(corrected), corrected >= FALSE_ALARMS, differences < 0]
    words = np.select(cases, [UNDEFINED, NOT_TESTED, UNCLEAR, LOWER], HIGHER)
    return [
        pl.Series(f"{prefix}p_holm", corrected, nan_to_null=True),
        pl.Series(f"{prefix}verdict", words),
    ]


def clear_levels(tested: Flags, crossed: Flags, part: float) -> Floats:
    """For each test, the p-value under which `verdicts` calls it clear whatever the others give."""
    levels = np.empty(len(crossed))
    for family, piece in _families(crossed):
        levels[family] = FALSE_ALARMS * part * piece / max(int(tested[family].sum()), 1)
    return levels


def _families(crossed: Flags) -> list[tuple[Flags, float]]:
    return [(~crossed, _FOR_SINGLE_GROUPS), (crossed, _FOR_INTERSECTIONS)]


def two_sided(differences: Floats, errors: Floats, degrees: Floats | float) -> Floats:
    """The p-value of Student's t."""
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(degrees, -np.abs(differences) / np.maximum(errors, 1e-9)))


def margins(errors: Floats, degrees: Floats | float, level: Floats | float) -> Floats:
    """The least difference for which `two_sided` gives a p-value under the level."""
    from scipy.special import stdtrit

    return np.asarray(stdtrit(degrees, 1 - level / 2) * errors)
