"""The options that choose a re-ranking method."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Parameter

from evenrank.cli.options import (
    Share,
    assignments,
    build_method,
    share,
    shares,
    split_lists,
    value_shares,
)
from evenrank.errors import InputError

if TYPE_CHECKING:
    from evenrank.reranking.methods.base import RerankingMethod
    from evenrank.tables.reading import Reading

_OUTCOMES = ("share", "at_least", "at_most", "each", "floors")


@Parameter(name="*", group="Method")
@dataclass(frozen=True, kw_only=True)
class Reranking:
    """The choice of a re-ranking method."""

    method: str | None = None
    """boost (the default), ofair, mmr, mmr-tolerance, mmr-fairness, xquad, far, pfar, fair-topk."""
    relevance_weight: float | None = None
    """From 0 to 1, where 1 keeps the recommender's order; 0.9 by default."""
    similarity: Literal["sum", "max"] | None = None
    """Under ofair and mmr, which similarity to the chosen items counts; sum by default."""
    feature: str | None = None
    """Under far and pfar, the feature whose values are the groups."""
    proportion: float | None = None
    """Under fair-topk, the protected share of a fair list; 0.5 by default."""
    significance: float | None = None
    """Under fair-topk, the chance that a fair list fails; 0.1 by default."""


@Parameter(name="*", group="Or state the outcome")
@dataclass(frozen=True, kw_only=True)
class TargetOptions:
    """The options that select `Targets`."""

    share: Share = None
    """The least share of all slots that is protected, as in 0.4."""
    at_least: tuple[str, ...] = ()
    """A floor for one value, as in country=CA:0.03. Repeatable."""
    at_most: tuple[str, ...] = ()
    """A ceiling for one value, as in own_brand=yes:0.3. Repeatable."""
    each: tuple[str, ...] = ()
    """For every value of a feature, a part of its fair share, as in seller=0.25. Best effort."""
    floors: Path | None = None
    """A table of stated shares, such as seller and share. Best effort."""
    measure: str | None = None
    """Count slots (the default), exposure, or each slot's own weight, as in 1,1,0.6,0.2."""
    max_loss: Share = None
    """Buy as much exposure as this relative loss of nDCG allows, as in 0.02. Needs --test."""
    test: Path | None = None
    """A table of the held-out user_id and item_id that nDCG is measured on."""
    max_user_loss: Share = None
    """The most of their list's scaled relevance that any one user gives up, as in 0.1."""
    costs: Literal["history", "scores"] | None = None
    """Estimate what a swap costs from the history too (the default), or from scores alone."""


def chosen_method(
    reranking: Reranking, targets: TargetOptions, reading: "Reading"
) -> "RerankingMethod":
    """The method that these options name or imply."""
    from evenrank.reranking.policy.policy import METHODS
    from evenrank.tables.features.floors import read_floors

    settings = asdict(reranking) | asdict(targets)
    del settings["method"], settings["max_loss"], settings["test"]
    settings["at_least"] = value_shares(targets.at_least, "--at-least") or None
    settings["at_most"] = value_shares(targets.at_most, "--at-most") or None
    parts = assignments(split_lists(targets.each), "--each seller=0.25", share)
    settings["each"] = dict(parts) or None
    if targets.measure not in (None, "slots", "exposure"):
        settings["measure"] = shares([str(targets.measure)], "--measure")
    settings["floors"] = targets.floors and read_floors(targets.floors, reading)
    if (targets.max_loss is None) != (targets.test is None):
        raise InputError(
            "--max-loss and --test FILE go together: a loss of the recommender's own score is no "
            "stand-in for a loss of nDCG."
        )
    if targets.max_loss is not None:
        if targets.share is not None or reranking.method not in (None, "targets"):
            raise InputError("--max-loss finds the share itself: leave out --share and --method.")
        settings["share"] = 0.0
    stated = any(settings[name] is not None for name in _OUTCOMES)
    return build_method(METHODS, reranking.method or ("targets" if stated else "boost"), **settings)
