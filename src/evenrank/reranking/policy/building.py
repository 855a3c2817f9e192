"""From users' tables to a policy."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.reranking.methods.base import RerankingMethod
from evenrank.reranking.policy.catalogue import (
    Catalogue,
    Protect,
    build_catalogue,
    with_rare_values,
)
from evenrank.reranking.policy.policy import Policy, tastes_kept
from evenrank.reranking.policy.profiles import HistoryTotals, profile_history
from evenrank.tables.columns import HISTORY
from evenrank.tables.features.items import Items, read_items
from evenrank.tables.frames import FrameKind
from evenrank.tables.keys.numbering import ByKey, Index
from evenrank.tables.pairs import read_pairs
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import Notes, TableLike, check_coverage


class CatalogueSettings(NamedTuple):
    """What the user said about the items table."""

    protect: Protect | None = None
    protect_rare: Mapping[str, float] | None = None
    features: str | Sequence[str] | None = None
    caps: Mapping[str, int] | None = None

    def build(
        self, items: Items, method: RerankingMethod, history: HistoryTotals | None
    ) -> Catalogue:
        """The catalogue. Where nothing is protected, the values that have a floor are."""
        protect = self.protect
        named = method._named_values()
        if self.protect_rare:
            popularity = None if history is None else history.popularity
            protect = with_rare_values(protect, items, self.protect_rare, popularity)
        return build_catalogue(
            items,
            protect=protect or method._favoured_values(),
            features=self.features,
            caps=self.caps,
            named=named,
        )


class RerankerOptions(ReadOptions, total=False):
    """The keyword arguments of `Reranker`, for functions that build one."""

    protect: Protect | None
    history: TableLike | None
    caps: Mapping[str, int] | None
    features: str | Sequence[str] | None
    protect_rare: Mapping[str, float] | None


class Sources(NamedTuple):
    """Where a policy's tables came from."""

    reading: Reading
    inputs: dict[str, Notes]
    user_ids: pl.Series | Sequence[object] | np.ndarray = ()
    kind: FrameKind = FrameKind()


def set_up(
    items: TableLike,
    history: TableLike | None,
    settings: CatalogueSettings,
    method: RerankingMethod,
    reading: Reading,
) -> tuple[Policy, Sources]:
    """Read the items and the history."""
    listed = read_items(items, reading)
    sources = Sources(reading, {"items": listed.table.notes})
    pairs = totals = None
    if history is not None:
        pairs, table = read_pairs(history, HISTORY, reading)
        totals = HistoryTotals.of(pairs)
        inputs = sources.inputs | {"history": table.notes}
        sources = Sources(reading, inputs, pairs.user_ids, table.kind)
        table.count(
            "rows_with_unknown_items",
            check_history_items(totals.popularity, pairs.item_ids, listed, table.source),
        )
    catalogue = settings.build(listed, method, totals)
    profiles = profile_history(catalogue, pairs, tastes_kept(method, catalogue))
    return Policy(catalogue, method, profiles, totals), sources


def check_history_items(popularity: ByKey, item_ids: pl.Series, items: Items, source: str) -> int:
    """Count a history's rows whose item is not listed, and refuse it if most are."""
    counts = popularity.values[:-1]
    unknown = Index.of(items.keys).find(popularity.lookup.keys) == len(items.keys)
    rows = int(counts.sum())
    lost = int(counts[unknown].sum())
    check_coverage(rows - lost, rows, item_ids.filter(unknown), source, items.table.source)
    return lost
