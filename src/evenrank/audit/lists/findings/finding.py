"""A sentence of the report's opening, and what decides its place there."""

import math
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

Row: TypeAlias = dict[str, Any]

UNPROVEN = 0.5
"""What a gap that may be chance weighs, beside a clear one of the same size."""
_SMALL_SHARE = 0.001
_PER_SHARE_MOVED = 5


class Tier(IntEnum):
    """The kinds of sentence, in their order."""

    FAILED = 0
    """A constraint that was missed, or a check that failed."""
    FOUND = 1
    """A gap, a change, or a group that is never shown."""
    NOT_FOUND = 2
    """The answer to a question that found nothing."""
    CONTEXT = 3


class Finding(NamedTuple):
    """Within a tier the greater weight comes first, and equal weights keep their order."""

    tier: Tier
    text: str
    weight: float = 0.0

    def order(self) -> tuple[Tier, float]:
        """The key to sort by."""
        return self.tier, -self.weight


def gap_weight(share: float, other: float) -> float:
    """How much it matters that one share is not another.

    It is the logarithm of their ratio, which is damped where both are tiny, plus a part for the
    share that has moved. So a ban of a small group outweighs a large group's loss of a third.
    """
    damped = (share + _SMALL_SHARE) / (other + _SMALL_SHARE)
    return abs(math.log(damped)) + _PER_SHARE_MOVED * abs(share - other)


def relative_weight(mean: float, other: float) -> float:
    """The same for means that are no shares, and may be 0: near the logarithm of their ratio."""
    return 2 * abs(mean - other) / (abs(mean) + abs(other) or 1)
