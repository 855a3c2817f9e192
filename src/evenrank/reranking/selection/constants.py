"""The constants of the valuation. A policy saves its own, so these can change without harm."""

from typing import NamedTuple


class Constants(NamedTuple):
    """See `valuation_kernels` and `history_kernels` for the formulas that they enter."""

    weight_limit: float = 10.0
    """A user's spread of scores counts as within this factor of the typical one."""
    weight_power: float = 0.5
    """The power of that ratio which is the cost weight. At 1, which adds up the raw scores, light
    users bear most of the cost, since their scores lie close together."""
    tie_break: float = 2e-4
    """Of the user's best value: the most by which a hash moves another."""
    price_in_order: float = 0.3
    """Enough of a price to lift its items off the last slots, where few look."""
    relevance_offset: float = 0.1
    place_decay: float = 0.1
    activity_scale: float = -0.15
    """Above 0, users with short histories would bear most of the cost."""
    activity_power: float = 0.1
    pseudo_count: float = 3.0
    popularity: float = 0.5
    over_offered: float = 0.35
    taste: float = 0.2
    values_for_full_taste: float = 10.0
    """Beyond this many values per item, they mostly repeat each other."""
    leak: float = 0.1
    """How much of its distance from the cut a candidate keeps, whatever the history says."""
    loss_by_position: float = 1.0
    """1 where `max_user_loss` weighs positions as the constraints do, and 0 where all are alike."""
    loss_back_to_scores: float = 1.0
    """1 where a list that loses too much moves back to the scores, and 0 where to the values."""
    affinity: float = 0.25
    """What the best-suited insert is worth, as a part of the first candidate left out."""
    insert_tie_break: float = 0.005
    """The scale of the noise in an insert's value, by which prices share inserts out."""
