"""A policy's TOML as checked settings. It is only ever parsed: nothing in it runs."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evenrank.errors import InputError
from evenrank.reranking.policy.keys import METHOD_KEYS, READING_KEYS, TOP_KEYS, Key, conformed

_TABLES = {
    "": TOP_KEYS,
    "method": {"name": Key(str, None)} | METHOD_KEYS,
    "reading": READING_KEYS,
}
_DATA = ("items", "history", "candidates", "test")


def parsed(path: Path) -> dict[str, Any]:
    """The file's keys and tables."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise InputError("this is not UTF-8, as TOML must be. Save it so.", source=path) from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"this is not valid TOML: {error}.", source=path) from None


def settings_in(document: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Every table's settings side by side, with the method's name as `method`."""
    tables = {
        "": {name: each for name, each in document.items() if name not in _TABLES or not name}
    }
    tables |= {name: document.get(name, {}) for name in _TABLES if name}
    settings = {}
    try:
        for table, entries in tables.items():
            if not isinstance(entries, dict):
                example = 'name = "targets"' if table == "method" else "columns = { … }"
                raise InputError(f"{table} must be a table: write [{table}], then {example}.")
            for name, value in entries.items():
                settings["method" if name == "name" else name] = _checked(table, name, value, path)
    except InputError as error:
        raise InputError(error.problem, source=path) from None
    return settings


def key_path(keyword: str) -> str:
    """Where a setting stands in the file, such as `method.share`."""
    if keyword == "method":
        return "method.name"
    table = next((table for table, keys in _TABLES.items() if keyword in keys), "")
    return _joined(table, keyword)


def _joined(table: str, name: str) -> str:
    return f"{table}.{name}" if table else name


def _checked(table: str, name: str, value: object, path: Path) -> Any:
    if name not in _TABLES[table]:
        raise InputError(f"there is no key {_joined(table, name)!r}. {_way_out(table, name)}")
    if name == "floors" and isinstance(value, str):
        return path.parent / value
    return conformed(_joined(table, name), value, _TABLES[table][name].hint)


def _way_out(table: str, name: str) -> str:
    """Name the nearest key, and say where it belongs if that is elsewhere."""
    if name == "where":
        return "SQL can call code, so a policy holds no condition. Give it to the command or call."
    if name in _DATA:
        return "A policy names no data. Give that table to the command or call."
    homes = {key: home for home, keys in _TABLES.items() for key in keys}
    homes |= {each: "" for each in _TABLES if each}
    nearest = difflib.get_close_matches(name.casefold(), homes, n=1)
    if not nearest:
        return f"The keys there are {', '.join(_TABLES[table])}."
    home = homes[nearest[0]]
    if home == table:
        return f"Did you mean {nearest[0]!r}?"
    place = f"under [{home}]" if home else "at the top, above every [table]"
    return f"Did you mean {nearest[0]!r}, which belongs {place}?"
