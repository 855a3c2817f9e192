"""What a group's exposure is compared with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, ratio
from evenrank.audit.lists.item_groups import ItemGroups
from evenrank.audit.lists.log import Log
from evenrank.audit.lists.shares import Breakdown, ItemLists, Sample
from evenrank.errors import InputError, check_number
from evenrank.evaluation.accuracy import Relevant
from evenrank.evaluation.read_lists import ReadLists
from evenrank.evaluation.resampling import Bootstrap
from evenrank.options import Option
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.guards import Removal
from evenrank.reranking.policy.policy import Policy
from evenrank.tables.candidates.cleaning import RawLists
from evenrank.tables.columns import CLICK, REQUEST, naming
from evenrank.tables.keys.ids import NOBODY, column_keys, paired_keys
from evenrank.tables.keys.numbering import Index, group_rows, number
from evenrank.tables.table import check_coverage

StatedShares: TypeAlias = Mapping[str, Mapping[str, float]]
BASELINES = ("catalogue", "candidates", "demand", "best-group")
_REQUESTS_EXAMINED = 1_000


@dataclass(frozen=True)
class ShareOf:
    """Each group's share of something other than the lists."""

    groups: ItemGroups
    basis: Sample

    def shares(self, breakdown: Breakdown) -> Floats:
        """As [group, column]."""
        return breakdown(self.basis, self.groups)


@dataclass(frozen=True)
class Stated:
    """A policy's shares, which say nothing of intersections or of all values together."""

    stated: Floats

    @classmethod
    def of(cls, shares: StatedShares, catalogue: Catalogue, groups: ItemGroups) -> "Stated":
        """Check that every protected value has a share."""
        stated = {}
        for feature, values in shares.items():
            found = catalogue.find(feature, map(str, values))
            for place, (value, share) in zip(found, values.items(), strict=True):
                check_number(f"The baseline share of {value!r}", share, 0, 1)
                stated[place] = share
        protected = catalogue.protected.tolist()
        for feature, value in catalogue.describe(v for v in protected if v not in stated):
            raise InputError(
                f"The baseline has no share for {feature} {value!r}.",
                "State one for every protected value, as in {}.",
                Option("baseline", {feature: {value: 0.1}}),
            )
        column = np.full((groups.count, 1), np.nan)
        column[groups.single, 0] = [stated[value] for value in protected]
        return cls(column)

    def shares(self, _: Breakdown) -> Floats:
        """The same in every resample and period."""
        return self.stated


Baseline: TypeAlias = ShareOf | Stated


def whole_catalogue(in_stock: Flags) -> Sample:
    """Every item in stock once."""
    items = np.flatnonzero(in_stock)
    return Sample(ItemLists.of(np.array([0, len(items)]), items))


def held_out_choices(relevant: Relevant, catalogue: Catalogue, bootstrap: Bootstrap) -> Sample:
    """What the users of a test table chose."""
    pairs = relevant.by_user.pairs
    positions = catalogue.index.find(column_keys(pairs.item_ids))
    items = positions[pairs.items]
    found = int((items < catalogue.unknown).sum())
    missing = positions == catalogue.unknown
    source = relevant.table.source
    check_coverage(found, len(items), pairs.item_ids.filter(missing), source, "the items table")
    blocks = bootstrap.blocks(relevant.by_user.subjects.keys)
    return Sample(ItemLists.of(pairs.offsets, items), blocks, observations=len(items))


def clicked(log: Log, shown: Sample) -> Sample:
    """What was clicked, over the whole log: one period may have too few clicks."""
    clicks = log.clicks()
    if clicks is None or not clicks.any():
        raise InputError(
            "there are no clicks to say what users chose.",
            "Name their column with {}, or add {}.",
            naming(CLICK),
            Option("test"),
            source=log.read.table.source,
        )
    chosen = np.flatnonzero(clicks)
    units = log.units.codes[np.searchsorted(log.read.shown.offsets, chosen, "right") - 1]
    independent = len(units if log.unit == "stretch" else np.unique(units))
    return Sample(shown.lists._replace(weights=clicks), shown.blocks, observations=independent)


class Offered(NamedTuple):
    """The candidates that each list was chosen from, each with a weight of 1."""

    sample: Sample
    in_order: bool
    """Whether each list has one set of candidates, which stand best first."""


def candidates_of(log: Log, shown: Sample, candidates: ReadLists, policy: Policy) -> Offered:
    """Find each list's candidates, less those that the policy's guards remove.

    They are those of its request where both tables name requests, else all those of its user,
    and for a table with no users, all the candidates there are.
    """
    theirs, ours = _matching_keys(candidates, log.read)
    owners = number(theirs)
    kept = _left_by_guards(candidates, policy)
    items = candidates.positions_in(policy.catalogue, candidates.table.source)[kept]
    offsets, order = group_rows(owners.codes[candidates.shown.owners[kept]], len(owners.keys) + 1)
    found = Index.of(owners.keys).find(ours)
    without = int((found == len(owners.keys)).sum())
    if 2 * without > len(found):
        raise InputError("Most lists have no candidates. Do both tables use the same kind of id?")
    log.read.table.count("lists_without_candidates", without)
    lists = ItemLists(offsets[found], offsets[found + 1], np.ones(len(found)), items[order])
    ordered = "unordered" not in candidates.table.notes
    in_order = ordered and log.whole_lists and not without and len(owners.keys) == len(theirs)
    return Offered(Sample(lists, shown.blocks, shown.periods), in_order)


def _left_by_guards(candidates: ReadLists, policy: Policy) -> Flags | slice:
    lists = candidates.shown
    raw = RawLists(lists.user_keys, lists.offsets, lists.item_keys, scores=np.empty(0))
    removals = policy.guards.removals(raw, policy.catalogue, policy.profiles)
    return slice(None) if removals is None else np.asarray(removals == Removal.NONE)


def _matching_keys(candidates: ReadLists, lists: ReadLists) -> tuple[Ints, Ints]:
    """A key for each set of candidates and for each list, equal where they belong together."""
    theirs = candidates.shown.user_keys
    ours = lists.shown.user_keys
    with_users = (theirs != NOBODY).any() and (ours != NOBODY).any()
    their_requests = _request_keys(candidates)
    our_requests = _request_keys(lists)
    if their_requests is None or our_requests is None:
        return theirs * with_users, ours * with_users
    if not np.isin(our_requests[:_REQUESTS_EXAMINED], their_requests).any():
        return theirs, ours
    return (
        paired_keys(theirs * with_users, their_requests),
        paired_keys(ours * with_users, our_requests),
    )


def _request_keys(read: ReadLists) -> Ints | None:
    """None where no requests tell the lists apart."""
    frame = read.table.frame
    if REQUEST not in frame or frame[REQUEST].n_unique() == 1:
        return None
    return column_keys(read.first_of_each_list(REQUEST).frame[REQUEST])


def drawn_at_random(candidates: Sample, log: Log, shown: Sample) -> Sample:
    """What each candidate would get if every list were drawn by lot."""
    weights = shown.lists.weights if len(shown.lists.weights) else np.ones(len(log.items))
    lists = candidates.lists
    scales = ratio(log.read.shown.per_list(weights), lists.ends - lists.starts, 0)
    return candidates._replace(lists=lists._replace(scales=scales))
