"""The options of `rank` that are the same on one machine and on Spark."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from evenrank.errors import InputError, check_count, check_number
from evenrank.options import Option
from evenrank.reputation.methods.base import RankingMethod
from evenrank.tables.columns import ITEM
from evenrank.tables.features.items import Items
from evenrank.tables.ratings.checked import Dates
from evenrank.tables.ratings.rollup import Rollup
from evenrank.tables.reading import Reading
from evenrank.tables.table import TableLike


class Scoring(NamedTuple):
    """The options that passes over the ratings need. On Spark they travel to the executors."""

    method: RankingMethod
    bombings: bool = False
    hold_bursts: bool = False
    recent: int | None = None

    @property
    def needs_bursts(self) -> bool:
        """Whether anything was asked for that depends on the bursts."""
        return self.bombings or self.hold_bursts or self.recent is not None


@dataclass(frozen=True, kw_only=True)
class BoardSettings:
    """The checked options, as `rank` describes them."""

    scoring: Scoring
    reading: Reading
    min_group: int
    min_count: int
    half_life: float | None
    items: TableLike | None
    per: str | None
    rollup: str | None
    previous: TableLike | None

    def __post_init__(self) -> None:
        check_count("min_group", self.min_group)
        check_count("min_count", self.min_count, 0)
        if self.half_life is not None:
            check_number("half_life", self.half_life, 0, ends=False)
        if self.scoring.recent is not None:
            check_count("recent", self.scoring.recent)
        if self.per is not None and self.rollup is not None:
            raise InputError("", "Give {} or {}, not both.", Option("per"), Option("rollup"))
        catalogue = self.catalogue  # Read now, so that its faults show before the long work.
        for keyword, column in (("per", self.per), ("rollup", self.rollup)):
            if column is None:
                continue
            if catalogue is None:
                advice = "so give both {} and {}.", Option("items"), Option(keyword)
                raise InputError(f"{column!r} must be a column of the items,", *advice)
            catalogue.table.column_named(column)

    @cached_property
    def catalogue(self) -> Items | None:
        """The items table, read."""
        return None if self.items is None else Items(self.items, self.reading)

    @cached_property
    def values(self) -> Rollup | None:
        """The values that are ranked in place of the items, if any."""
        if self.catalogue is None or self.rollup is None:
            return None
        return Rollup.of(self.catalogue, self.rollup)

    @property
    def id_name(self) -> str:
        """What results call the column of what is ranked."""
        return ITEM if self.values is None else self.values.name

    @property
    def dates(self) -> Dates:
        """What these options ask of the ratings' timestamps."""
        if self.half_life is not None:
            return "complete"
        used = self.scoring.needs_bursts or self.scoring.method.reads_dates
        return "optional" if used else "unused"
