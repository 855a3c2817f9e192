"""The options of the commands that re-rank or judge lists."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from evenrank.cli.options import assignments, share, split_list, split_lists
from evenrank.errors import InputError


@Parameter(name="*", group="Items")
@dataclass(frozen=True, kw_only=True)
class ItemOptions:
    """Options of the commands that re-rank or judge lists."""

    items: Path | None = None
    """A table of item_id and features."""
    protect: tuple[str, ...] = ()
    """Values to give more exposure, as in genre=Horror,Music; quoted as in CSV. Repeatable."""
    protect_rare: tuple[str, ...] = ()
    """Also protect values rarer than a share of the history, as in country=0.01."""
    history: Path | None = None
    """A table of the user_id and item_id that users have had."""
    features: tuple[str, ...] = ()
    """The features to use; by default, every column but nearly unique ones and quantities."""
    cap: tuple[str, ...] = ()
    """The most items of one value in a list, as in seller=2. Repeatable."""

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `er.Reranker` and its kin."""
        if self.items is None:
            raise InputError("Name the table of item features with --items FILE.")
        protect: dict[str, list[str]] = {}
        given = assignments(self.protect, "--protect genre=Horror,Music", split_list)
        for feature, values in given:
            protect.setdefault(feature, []).extend(values)
        rare = assignments(split_lists(self.protect_rare), "--protect-rare country=0.01", share)
        caps = assignments(split_lists(self.cap), "--cap seller=2", int)
        return {
            "items": self.items,
            "protect": protect,
            "protect_rare": dict(rare),
            "history": self.history,
            "features": split_lists(self.features) or None,
            # Of two caps on one feature, the stricter comes last and so holds.
            "caps": dict(sorted(caps, reverse=True)),
        }


@Parameter(name="*", group="Guards")
@dataclass(frozen=True, kw_only=True)
class GuardOptions:
    """Limits on what any method may show or move. The names are those of `er.Reranker`."""

    keep_top: int = 0
    """So many of the recommender's first items stay, whatever the method and the caps."""
    min_relevance: float = 0.0
    """Lift no candidate whose score, scaled to [0, 1] over its list, is under this."""
    available: str | None = None
    """A column of the items, such as in_stock. Only the items that are true there are shown."""
    unseen: bool = False
    """Leave out the items in each user's history."""
