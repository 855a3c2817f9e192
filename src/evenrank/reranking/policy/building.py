"""From users' tables to a policy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.errors import InputError, check_count, check_mapping, check_number
from evenrank.options import Option
from evenrank.reranking.inserts.factors import HistorySample, ItemFactors
from evenrank.reranking.methods.base import RerankingMethod
from evenrank.reranking.policy.catalogue import (
    Protect,
    build_catalogue,
    checked_protect,
    with_rare_values,
)
from evenrank.reranking.policy.guards import Guards
from evenrank.reranking.policy.policy import Policy, tastes_kept
from evenrank.reranking.policy.profiles import HistoryTotals, profile_history
from evenrank.tables.columns import HISTORY
from evenrank.tables.features.items import Items, read_items
from evenrank.tables.frames import FrameKind
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import ByKey, Index
from evenrank.tables.pairs import read_pairs
from evenrank.tables.reading import Reading, ReadOptions, names
from evenrank.tables.table import Notes, TableLike, check_coverage


class CatalogueSettings(NamedTuple):
    """What the user said about the items table."""

    protect: Protect | None = None
    protect_rare: Mapping[str, float] | None = None
    features: str | Sequence[str] | None = None
    caps: Mapping[str, int] | None = None

    def stated(self) -> dict[str, Any]:
        """Those that are set, as plain values in the one form that a policy's text has."""
        check_mapping("caps", {} if self.caps is None else self.caps, "{'seller': 2}")
        check_mapping("protect_rare", self.protect_rare or {}, "{'country': 0.01}")
        caps = dict(self.caps or {})
        for name, most in caps.items():
            check_count(f"The cap on {name}", most)
        rare = dict(self.protect_rare or {})
        for name, share in rare.items():
            check_number(f"The share under which a {name} is rare", share, 0, 1, ends=False)
        protect = {name: list(values) for name, values in checked_protect(self.protect).items()}
        plain = self._replace(
            protect=protect or None,
            protect_rare={name: float(share) for name, share in rare.items()} or None,
            features=None if self.features is None else list(names(self.features)),
            caps={name: int(caps[name]) for name in sorted(caps)} or None,
        )
        return {name: each for name, each in plain._asdict().items() if each is not None}

    def policy(
        self, items: Items, method: RerankingMethod, guards: Guards, history: HistoryTotals | None
    ) -> Policy:
        """A policy that knows no user yet. Where nothing is protected, values with a floor are."""
        stated = self.stated()
        protect = self.protect
        named = method._named_values()
        if self.protect_rare:
            popularity = None if history is None else history.popularity
            protect = with_rare_values(protect, items, self.protect_rare, popularity)
        catalogue = build_catalogue(
            items,
            protect=protect or method._favoured_values(),
            features=self.features,
            caps=self.caps,
            named=named,
            available=guards.available,
            keep_ids=method._inserts(),
        )
        nobody = profile_history(catalogue, None, tastes_kept(method, catalogue))
        return Policy(catalogue, method, nobody, history, guards=guards, catalogue_settings=stated)


class CatalogueOptions(ReadOptions, total=False):
    """The keyword arguments of `Reranker` that describe items and users."""

    protect: Protect | None
    history: TableLike | None
    caps: Mapping[str, int] | None
    features: str | Sequence[str] | None
    protect_rare: Mapping[str, float] | None


class RerankerOptions(CatalogueOptions, total=False):
    """All the keyword arguments of `Reranker` but the method, for functions that build one."""

    keep_top: int
    min_relevance: float
    available: str | None
    unseen: bool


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
    guards: Guards = Guards(),  # noqa: B008  It is frozen.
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
        index = Index.of(listed.keys)
        lost = check_history_items(totals.popularity, pairs.item_ids, index, table.source)
        table.count("rows_with_unknown_items", lost)
        if method._inserts():
            sample = HistorySample.of(pairs, len(pairs.items))
            totals = totals._replace(factors=ItemFactors.of(sample))
    policy = settings.policy(listed, method, guards, totals)
    if pairs is not None:
        policy = replace(policy, profiles=policy.profiles_from(pairs))
    return policy, sources


def with_raw_history(
    policy: Policy, sources: Sources, history: TableLike
) -> tuple[Policy, Sources]:
    """A saved policy with what its users have had. Its profiles stay, and so do its prices."""
    check_needs_history(policy)
    pairs, table = read_pairs(history, HISTORY, sources.reading)
    popularity = HistoryTotals.of(pairs).popularity
    check_history_items(popularity, pairs.item_ids, policy.catalogue.index, table.source)
    users = policy.profiles.lookup
    if len(users.keys) and (users.find(column_keys(pairs.user_ids)) == len(users.keys)).all():
        problem = "it has none of the policy's users. Are the ids of one kind?"
        raise InputError(problem, source=table.source)
    inputs = sources.inputs | {"history": table.notes}
    profiles = policy.profiles.with_raw_history(pairs)
    return replace(policy, profiles=profiles), sources._replace(inputs=inputs)


def check_needs_history(policy: Policy) -> None:
    """Refuse a history that a finished policy would not use."""
    if not policy.uses_raw_history:
        raise InputError(
            "This policy has all that it needs of users.",
            "Only one that was built with {} or {} takes {}.",
            *map(Option, ("unseen", "inserts", "history")),
        )


def check_history_items(popularity: ByKey, item_ids: pl.Series, items: Index, source: str) -> int:
    """Count a history's rows whose item is not listed, and refuse it if most are."""
    counts = popularity.values[:-1]
    unknown = items.find(popularity.lookup.keys) == len(items.keys)
    rows = int(counts.sum())
    lost = int(counts[unknown].sum())
    check_coverage(rows - lost, rows, item_ids.filter(unknown), source, "the items table")
    return lost
