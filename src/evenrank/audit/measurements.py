"""What an audit measured, before it is put into words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Generic, TypedDict, TypeVar

import polars as pl

from evenrank.tables.frames import FrameKind
from evenrank.tables.table import Notes


class AuditSummary(TypedDict):
    """The report's title and date, each input's notes and hash, and how they were read."""

    title: str | None
    date: str
    inputs: dict[str, Notes]
    reading: dict[str, Any]
    seed: int


Summary = TypeVar("Summary", bound=AuditSummary, covariant=True)


@dataclass(frozen=True)
class Measurements(Generic[Summary]):
    """An audit's Polars tables by name, its summary, and the kind of table that the caller uses."""

    tables: dict[str, pl.DataFrame]
    summary: Summary
    kind: FrameKind
    arms: Mapping[str, "Measurements[Summary]"] = field(default_factory=dict)
    """Each arm's own, where a log has several."""


def today() -> str:
    """The date in UTC, as in 2026-03-01."""
    return datetime.now(UTC).date().isoformat()
