"""The tables of an audit of lists, each read once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenrank.arrays import Flags
from evenrank.audit.lists.arms import Arm, Arms, controls_of, earlier_lists, read_arms
from evenrank.audit.lists.log import Log, load_log, read_log_candidates, too_few_users
from evenrank.audit.lists.promises import PolicyFile, Promises
from evenrank.audit.lists.settings import ListAuditSettings
from evenrank.audit.segments import without_head_counts
from evenrank.errors import InputError, listed
from evenrank.evaluation.accuracy import Relevant, ValueColumn
from evenrank.evaluation.read_lists import ReadLists, cut_lists
from evenrank.options import Option
from evenrank.reranking.methods.base import RerankingMethod
from evenrank.reranking.methods.boost import Boost
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.policy.building import set_up
from evenrank.reranking.policy.catalogue import Catalogue, Protect, checked_protect
from evenrank.reranking.policy.guards import Guards
from evenrank.reranking.policy.profiles import HistoryTotals
from evenrank.reranking.reranker import Reranker
from evenrank.tables.candidates.chunks import Candidates
from evenrank.tables.columns import CLICK, HISTORY, USERS, matches
from evenrank.tables.features.items import Items
from evenrank.tables.keys.numbering import Index
from evenrank.tables.loading import load
from evenrank.tables.pairs import read_pairs
from evenrank.tables.table import Notes, Table, TableLike


@dataclass(frozen=True, eq=False)
class ListInputs:
    """The log by arm, and the tables beside it."""

    items: Items
    reranker: Reranker
    """Holds the catalogue, the history and the policy's guards."""
    promises: Promises | None
    arms: Arms
    under_policy: list[str]
    """The arms that are judged against the promises."""
    controls: dict[str, Arm]
    """The control of each arm that has one."""
    before: dict[str, Log]
    """The earlier lists of each arm that has any."""
    candidates: Candidates | None
    relevant: Relevant | None
    users: Table | None
    value: str | None
    """The column that says what lists earn."""

    @classmethod
    def read(cls, sources: Mapping[str, TableLike], settings: ListAuditSettings) -> "ListInputs":
        """Read `lists` and `items`, and those of the other sources that are not None."""
        reading = settings.reading_of("items")
        items = Items(sources["items"], reading)
        reranker, promises = _reranker_and_promises(items, sources, settings)
        catalogue = reranker.policy.catalogue
        arms = _read_arms(sources["lists"], settings, catalogue, settings.k, settings.arm_column)
        before = {}
        if sources["before"] is not None:
            k = max(arm.log.read.shown.k for arm in arms.shown)
            before = earlier_lists(arms, _read_arms(sources["before"], settings, catalogue, k))
            _check_users_shared(arms, before)
        candidates = relevant = users = None
        if sources["candidates"] is not None:
            candidates = read_log_candidates(sources["candidates"], reading)
        if sources["test"] is not None:
            relevant = Relevant(sources["test"], reading, _value_of_hits(settings, arms, items))
        if sources["users"] is not None:
            users = load(sources["users"], USERS, settings.reading_of("users"))
        return cls(
            items=items,
            reranker=reranker,
            promises=promises,
            arms=arms,
            under_policy=_under_policy(arms, settings.policy) if settings.policy else [],
            controls={} if settings.arm is None else controls_of(arms, settings.control),
            before=before,
            candidates=candidates,
            relevant=relevant,
            users=users,
            value=settings.value,
        )

    @property
    def catalogue(self) -> Catalogue:
        """The items' features and protected values."""
        return self.reranker.policy.catalogue

    @cached_property
    def in_stock(self) -> Flags:
        """The known items that are available, or that were when the log showed them."""
        flags = np.array(self.catalogue.may_be_shown)
        if self.catalogue.available is not None:
            for arm in self.arms.shown:
                flags[arm.log.items] = True
            flags[self.catalogue.unknown] = False
        return flags

    @cached_property
    def candidate_lists(self) -> ReadLists | None:
        """The candidates, cleaned and best first."""
        return None if self.candidates is None else cut_lists(self.candidates)

    @property
    def has_clicks(self) -> bool:
        """Whether any arm has clicks. An arm whose cells are all empty then had none."""
        return any(arm.log.has(CLICK) for arm in self.arms.shown)

    def notes(self) -> dict[str, Notes]:
        """How each table was read."""
        notes = {"lists": self.arms.shown[0].log.read.table.notes, **self.reranker.sources.inputs}
        if self.before:
            notes["before"] = next(iter(self.before.values())).read.table.notes
        if self.candidates is not None:
            notes["candidates"] = self.candidates.notes
        if self.relevant is not None:
            notes["test"] = self.relevant.table.notes
        if self.users is not None:
            notes["users"] = without_head_counts(self.users.notes)
        return notes


def _reranker_and_promises(
    items: Items, sources: Mapping[str, TableLike], settings: ListAuditSettings
) -> tuple[Reranker, Promises | None]:
    reading = items.table.reading
    history = sources["history"]
    own = settings.catalogue
    promises = None
    if settings.policy is not None:
        totals = None
        if history is not None and settings.policy.stated.catalogue.protect_rare:
            history = load(history, HISTORY, reading)  # It is needed twice, and may be a pipe.
            totals = HistoryTotals.of(read_pairs(history, HISTORY, reading)[0])
        promises = Promises.of(settings.policy, items, totals)
        if protected := promises.catalogue.protect():
            rare = None if settings.policy.stated.catalogue.protect_rare else own.protect_rare
            own = own._replace(protect=_united(protected, own.protect), protect_rare=rare)
    if isinstance(settings.baseline, Mapping):  # A value with a stated share is protected too.
        stated = {feature: list(shares) for feature, shares in settings.baseline.items()}
        own = own._replace(protect=_united(own.protect, stated))
    if sources["candidates"] is None:  # Only floors use the other features.
        own = own._replace(features=list(reading.bins))
    # The method is never run. It only has to accept the catalogue.
    method: RerankingMethod
    stated_method = settings.policy.stated.method if settings.policy else None
    needs_protected = settings.baseline or (settings.by and sources["test"] is None)
    if own.protect or own.protect_rare:
        method = Targets(share=0)  # It keeps the most of a history, which floors need.
    elif isinstance(stated_method, Targets) and not needs_protected:
        method = stated_method
    elif promises and promises.catalogue.caps and not needs_protected:
        method = Boost()
    else:
        example = Option("protect", {"genre": ["Horror", "Music"]})
        raise InputError("Say which items to look at,", "as in {}.", example)
    guards = settings.policy.stated.guards if settings.policy else Guards()
    return Reranker.from_policy(*set_up(items, history, own, method, reading, guards)), promises


def _united(first: Protect | None, second: Protect | None) -> dict[str, tuple[str, ...]]:
    united = checked_protect(first)
    for feature, values in checked_protect(second).items():
        united[feature] = (*united.get(feature, ()), *values)
    return united


def _read_arms(
    source: TableLike,
    settings: ListAuditSettings,
    catalogue: Catalogue,
    k: int | None,
    column: str | None = None,
) -> Arms:
    reading, other_names = settings.reading_of_logs()
    wanted = [name for name in (column, settings.value) if name is not None]
    table = load_log(source, reading, wanted, other_names)
    return read_arms(table, column, catalogue, k, settings.measure)


def _value_of_hits(settings: ListAuditSettings, arms: Arms, items: Items) -> ValueColumn | None:
    """The test table's hits stand in for earnings only where the log has none of its own."""
    in_log = arms.shown[0].log.read.table.frame.columns
    if settings.value is None or matches(settings.value, in_log):
        return None
    return ValueColumn(settings.value, items)


def _check_users_shared(arms: Arms, before: Mapping[str, Log]) -> None:
    for arm in arms.shown:
        earlier = before.get(arm.name)
        if earlier is None or not (arm.log.users and earlier.users and arm.log.testable):
            continue
        if (Index.of(earlier.units.keys).find(arm.log.units.keys) == len(earlier.units.keys)).all():
            raise InputError("The lists before and after share no user. Are the ids of one kind?")


def _under_policy(arms: Arms, file: PolicyFile) -> list[str]:
    """The arms with the policy's checksum or, in a log with none, with its name or else all."""
    every = arms.shown + arms.left_out
    checksum = file.stated.checksum
    if checksums := sorted({arm.key.checksum for arm in every if arm.key.checksum}):
        own = [arm for arm in every if arm.key.checksum == checksum]
    else:
        own = [arm for arm in every if arm.key.policy == file.path.stem] or every
    if not own:
        raise InputError(
            f"no row is from {file.path.name}, whose checksum is {checksum!r}. "
            f"The log has {listed(checksums)}.",
            "Give the {} that was served.",
            Option("policy"),
            source=every[0].log.read.table.source,
        )
    shown = {arm.name for arm in arms.shown}
    if not (names := [arm.name for arm in own if arm.name in shown]):
        raise too_few_users(own[0].log, f" from {file.path.name}")
    return names
