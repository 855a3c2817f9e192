"""What an audit was made from, in a form that can be passed on."""

import hashlib
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from evenrank.audit.measurements import Measurements, Summary
from evenrank.tables.table import TableLike


def file_name(source: TableLike) -> str | None:
    """A file's name without its folders, which can name people and projects; None for a frame."""
    return Path(source).name if isinstance(source, str | os.PathLike) else None


def with_provenance(
    measure: Callable[[], Measurements[Summary]], sources: Mapping[str, TableLike]
) -> Measurements[Summary]:
    """Measure, and give each input's notes its bare name and its hash."""
    with ThreadPoolExecutor(1) as beside:
        hashes = {role: beside.submit(_hash, source) for role, source in sources.items()}
        measurements = measure()
    for role, notes in (inputs := measurements.summary["inputs"]).items():
        name = file_name(sources[role]) or role
        inputs[role] = notes | {"source": name, "sha256": hashes[role].result()}
        inputs[role].pop("word_as_read", None)  # It may be somebody's name.
    return measurements


def _hash(source: TableLike) -> str | None:
    # A pipe can be read only once.
    if file_name(source) is None or not Path(source).is_file():
        return None
    with Path(source).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
