"""The tables of an audit of lists, each read once."""

from collections.abc import Mapping
from typing import NamedTuple

from evenrank.audit.lists.log import Log, read_log, read_log_candidates
from evenrank.audit.lists.settings import ListAuditSettings
from evenrank.errors import InputError
from evenrank.evaluation.accuracy import Relevant
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.policy.building import set_up
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.reranker import Reranker
from evenrank.tables.candidates.chunks import Candidates
from evenrank.tables.features.items import Items
from evenrank.tables.keys.numbering import Index
from evenrank.tables.table import Notes, TableLike


class ListInputs(NamedTuple):
    """Everything but the users table, of which only the rows of some users are kept."""

    items: Items
    reranker: Reranker
    """Holds the catalogue and the history."""
    log: Log
    before: Log | None
    candidates: Candidates | None
    relevant: Relevant | None

    @classmethod
    def read(cls, sources: Mapping[str, TableLike], settings: ListAuditSettings) -> "ListInputs":
        """Read `lists` and `items`, and those of the other sources that are not None."""
        reading = settings.reading_of("items")
        items, protected = Items(sources["items"], reading), settings.with_stated_protected()
        if sources["candidates"] is None and protected.features is None:
            protected = protected._replace(features=list(reading.bins))  # Only floors use the rest.
        reranker = Reranker.from_policy(
            *set_up(items, sources["history"], protected, Targets(share=0), reading)
        )
        catalogue = reranker.policy.catalogue
        log, before = read_log(sources["lists"], catalogue, settings.k, reading), None
        if sources["before"] is not None:
            before = read_log(sources["before"], catalogue, log.read.shown.k, reading)
            shared = Index.of(before.units.keys).find(log.units.keys) < len(before.units.keys)
            if log.users and before.users and log.testable and not shared.any():
                raise InputError(
                    "The lists before and after share no user. Are the ids of one kind?"
                )
        candidates = relevant = None
        if sources["candidates"] is not None:
            candidates = read_log_candidates(sources["candidates"], reading)
        if sources["test"] is not None:
            relevant = Relevant(sources["test"], reading)
        return cls(items, reranker, log, before, candidates, relevant)

    @property
    def catalogue(self) -> Catalogue:
        """The items' features and protected values."""
        return self.reranker.policy.catalogue

    def notes(self) -> dict[str, Notes]:
        """How each table was read."""
        notes = {"lists": self.log.read.table.notes, **self.reranker.sources.inputs}
        if self.before is not None:
            notes["before"] = self.before.read.table.notes
        if self.candidates is not None:
            notes["candidates"] = self.candidates.notes
        if self.relevant is not None:
            notes["test"] = self.relevant.table.notes
        return notes
