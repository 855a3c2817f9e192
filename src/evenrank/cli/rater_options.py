"""The options of the commands that weigh raters."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from evenrank.cli.options import build_method, split_lists
from evenrank.errors import InputError

if TYPE_CHECKING:
    from evenrank.reputation.methods.base import RankingMethod


@Parameter(name="*", group="Raters")
@dataclass(frozen=True, kw_only=True)
class Raters:
    """Options of the commands that weigh raters."""

    users: Path | None = None
    """A table of user_id and attributes."""
    by: tuple[str, ...] = ()
    """The attributes whose groups get the same say, as in gender,age."""
    scale: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The lowest and highest rating, as in 1:5; by default, those found."""
    min_group: int = 2
    """Under agreement, smaller groups do not set the common mean and deviation."""

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `er.rank` and its kin."""
        scale = None
        if self.scale is not None:
            try:
                low, high = map(float, self.scale.split(":"))
            except ValueError:
                raise InputError(f"{self.scale!r} is not of the form --scale 1:5.") from None
            scale = low, high
        by = split_lists(self.by)
        return {"users": self.users, "by": by, "scale": scale, "min_group": self.min_group}


@Parameter(name="*", group="Method")
@dataclass(frozen=True, kw_only=True)
class Ranking:
    """The choice of a ranking method."""

    method: str = "robust"
    """robust, agreement (the published method), bayes or mean."""
    penalty: float | None = None
    """Under agreement, how much disagreement costs a rater: its λ, 0.5 by default."""
    target: Literal["least", "overall"] | None = None
    """Under agreement, the mean and deviation that every group gets; least by default."""
    prior_ratings: float | None = None
    """Under robust and bayes, how many ratings the overall mean is worth; estimated by default."""

    def build(self) -> "RankingMethod":
        """The method."""
        from evenrank.reputation.scoring import METHODS

        return build_method(
            METHODS,
            self.method,
            penalty=self.penalty,
            target=self.target,
            prior_ratings=self.prior_ratings,
        )
