"""Best-effort floors that together ask for more slots than there are.

At their highest price they all bid alike, so the cheapest would be met in full and the others get
nothing. Instead, each is lowered to the same part of itself.
"""

from collections.abc import Callable

import numpy as np

from evenrank.arrays import Flags, Floats
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.selection.constraints import Kind

_WORST_OFF = 0.05
_ENOUGH = 0.9
_HALVINGS = 5


def rationed(fit: Callable[[float], Learned], within_reach: Flags) -> Learned:
    """The fit at the largest part that nearly all floors get, unless that costs the rest dearly.

    `fit` takes the part of each best-effort floor to aim at. Only those that are `within_reach` by
    themselves are judged, since lowering the others' floors cannot help the rest.
    """
    best = fit(1.0)
    stated = best.arrays["shares"]
    slots = stated * min(report["total"] for report in best.reports)
    judged = within_reach & (best.arrays["kinds"] > Kind.CEILING) & (slots >= 1)
    if not judged.any():
        return best

    def parts(learned: Learned) -> Floats:
        return np.asarray(np.minimum(learned.arrays["after"][:, judged] / stated[judged], 1))

    def guarantee(learned: Learned) -> float:
        return float(np.quantile(parts(learned), _WORST_OFF, method="lower"))

    def welfare(learned: Learned) -> float:
        return float(np.sqrt(parts(learned)).mean())

    whole = best
    low = guarantee(whole)
    high = 1.0
    for _ in range(_HALVINGS if low < _ENOUGH else 0):
        ration = (low + high) / 2
        tried = fit(ration)
        if guarantee(tried) < _ENOUGH * ration:
            high = ration
            continue
        low = ration
        # A few floors that no price meets must not bring all the others down to their level.
        if guarantee(tried) > guarantee(best) and welfare(tried) >= _ENOUGH * welfare(whole):
            best = tried
    return best._replace(arrays=best.arrays | {"shares": stated})
