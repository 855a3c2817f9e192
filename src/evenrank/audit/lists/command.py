"""The `rerank` command that reads an audit's own files as the audit did."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from evenrank.audit.lists.inputs import ListInputs
from evenrank.audit.lists.settings import ListAuditSettings
from evenrank.audit.provenance import file_name
from evenrank.options import Option
from evenrank.tables.columns import CANDIDATES, HISTORY, ITEMS
from evenrank.tables.table import TableLike

_FOR_OTHER_TABLES = ("time_format", "min_rating")


def rerank_command(
    sources: Mapping[str, TableLike], inputs: ListInputs, settings: ListAuditSettings, k: int
) -> list[str]:
    """Its words, less the method. `rerank` refuses options that are meant for other tables."""
    reading = settings.reading_of("items")
    notes = inputs.notes()
    roles = [role for role in (CANDIDATES, ITEMS, HISTORY) if sources[role.name] is not None]
    files = {role.name: file_name(sources[role.name]) or f"{role.name}.csv" for role in roles}
    renamed = [name for role in roles for name in notes[role.name].get("columns", {})]
    words = ["evenrank", "rerank", files.pop(CANDIDATES.name)]
    options: dict[str, Any] = files | settings.catalogue._asdict() | asdict(reading)
    options |= dict.fromkeys(("protect_rare", "header", "where", *_FOR_OTHER_TABLES))
    options |= {
        "protect": inputs.catalogue.protect(),
        "columns": {name: own for name, own in reading.columns.items() if name in renamed},
        "k": k,
    }
    guards = asdict(inputs.reranker.policy.guards)
    options |= {name: each for name, each in guards.items() if each}
    for keyword, value in options.items():
        if value not in (None, (), [], {}):
            words += Option(keyword, value).arguments()
    for role in roles:
        if header := reading.header_of(role):
            words += ["--header", f"{role.name}:{','.join(header)}"]
        if condition := reading.only_where_named().where_of(role):
            words += Option("where", {role.name: condition}).arguments()
    return words
