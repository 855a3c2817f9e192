"""The options of the commands that judge lists."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from evenrank.cli.policy_flags import FEATURES, GUARDS, HELP, Flags, with_flags
from evenrank.errors import InputError

ITEMS_HELP = "A table of item_id and features."
HISTORY_HELP = "A table of the user_id and item_id that users have had."
_ITEMS = Group("Items", sort_key=1)


@with_flags({_ITEMS: ["protect", *HELP[FEATURES]]})
@dataclass(frozen=True, kw_only=True)
class ItemOptions(Flags):
    """The items, the history, and what a policy says about items."""

    items: Annotated[Path | None, Parameter(group=_ITEMS, help=ITEMS_HELP)] = None
    history: Annotated[Path | None, Parameter(group=_ITEMS, help=HISTORY_HELP)] = None

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `er.Reranker` and its kin that were given."""
        return {"items": needed_items(self.items), "history": self.history, **self.settings()}


@with_flags({GUARDS: HELP[GUARDS]})
class GuardOptions(Flags):
    """Limits on what any method may show or move."""


def needed_items(items: Path | None) -> Path:
    """The items table, for a command that cannot do without."""
    if items is None:
        raise InputError("Name the table of item features with --items FILE.")
    return items
