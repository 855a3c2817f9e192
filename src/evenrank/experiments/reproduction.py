"""What a reproduction gives: our figures beside the published ones, and the tables behind plots."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from evenrank.datasets.public import Folder, PublicSet
from evenrank.errors import InputError


@dataclass
class Reproduction:
    """The results of one paper. No table holds a user id.

    Attributes:
        tables: Polars tables by name. Each has a column `data`, which names the data set.
        notes: What to know about the data before comparing.
        missing: For each data set that was not found, where to get it.
        inputs: The files that were read.
    """

    tables: dict[str, pl.DataFrame] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    inputs: list[Path] = field(default_factory=list)

    @property
    def comparison(self) -> pl.DataFrame:
        """`data`, the paper's `part`, the `quantity`, `published`, `measured` and `difference`."""
        return self.tables["comparison"]

    def look_for(self, folder: Folder, public: PublicSet, *, optional: bool = False) -> bool:
        """Whether the folder has the data set; if not, note where to get it."""
        files = public.find(folder)
        self.inputs += files or []
        if not files and not optional:
            self.missing.append(public.advice(folder))
        return bool(files)

    def check_some_data(self) -> None:
        """Refuse a folder with none of the paper's data."""
        if not self.inputs:
            raise InputError(f"There is nothing to reproduce. {', and '.join(self.missing)}")


@dataclass(frozen=True)
class Findings:
    """Adds one data set's results to a reproduction."""

    reproduction: Reproduction
    data: str

    def add(self, name: str, rows: pl.DataFrame, **labels: str) -> None:
        """Append rows to a table, with constant columns in front."""
        constants = {"data": self.data, **labels}
        rows = rows.select(*(pl.lit(text).alias(key) for key, text in constants.items()), pl.all())
        tables = self.reproduction.tables
        tables[name] = (
            pl.concat([tables[name], rows], how="vertical_relaxed") if name in tables else rows
        )

    def compare(self, part: str, quantity: str, published: float, measured: float | None) -> None:
        """Put one of our figures beside the paper's."""
        figures = pl.DataFrame({"published": [published], "measured": [measured]}).cast(pl.Float64)
        rows = figures.with_columns(difference=pl.col("measured") - pl.col("published"))
        self.add("comparison", rows, part=part, quantity=quantity)

    def note(self, text: str) -> None:
        """Say something about this data set."""
        self.reproduction.notes.append(f"{self.data}: {text}")
