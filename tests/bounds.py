"""Where the tests' numeric bounds come from: a promise in the docs, one list, or sampling error."""

import numpy as np

PROMISED_GAP = 1e-3
"""From 500 lists, a fit is within this part of the best possible (docs/targets.md)."""
OVERSHOOT = 0.01
"""The part of a floor beyond which a batch is reported for overshooting it (docs/targets.md)."""
SOLVER_TOLERANCE = 1e-6
"""By how much HiGHS may miss a constraint, and so its own optimum."""

# The rule of live prices, from docs/service.md. A debt of 1 is at most 31 lists' worth of slots.
LISTS_IN_A_DEBT = 31
LEAST_DEBT = -0.05
MOST_DEBT = 1.05
FITTED_DEBT = (5**0.5 - 1) / 2
"""The debt that gives the fitted price: the root of d/√(1 − d) = 1."""


def one_list(lists):
    """One list's part of all the slots.

    Where scores do not tie, a rising price changes lists one at a time, so a lone floor is passed
    by less than this.
    """
    return 1 / lists


def standard_error(share, draws):
    """That of a share among independent draws."""
    return np.sqrt(share * (1 - share) / draws)


def owed(lists, start=FITTED_DEBT, end=MOST_DEBT):
    """How far live lists are from their share, if its debt moves from `start` to `end` meanwhile.

    By default, this is the most that they can be under a price that rises from the fitted one.
    """
    return abs(end - start) * LISTS_IN_A_DEBT / lists
