"""The keys of a policy. Their names, types and defaults are those of the Python settings."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np

from evenrank.errors import InputError
from evenrank.reranking.policy.building import CatalogueSettings
from evenrank.reranking.policy.guards import Guards
from evenrank.reranking.policy.policy import METHODS
from evenrank.tables.reading import Reading

_SCALARS: dict[object, tuple[type | tuple[type, ...], str]] = {
    bool: (bool, "true or false"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text in quotes"),
    object: ((str, Real), "a single value"),
}
"""For each type hint: what fits it, and that in words."""


class Key(NamedTuple):
    """One setting's type hint and default."""

    hint: Any
    default: Any


def keys_of(settings: Any) -> dict[str, Key]:
    """The fields of a dataclass or named tuple of settings, in their order."""
    if is_dataclass(settings):
        defaults = {
            each.name: each.default if each.default_factory is MISSING else each.default_factory()
            for each in fields(settings)
        }
    else:
        defaults = settings._field_defaults
    hints = get_type_hints(settings)
    return {name: Key(hints[name], default) for name, default in defaults.items()}


TOP_KEYS = {"k": Key(int | Sequence[int], 10)} | keys_of(CatalogueSettings) | keys_of(Guards)
METHOD_KEYS = {name: key for method in METHODS.values() for name, key in keys_of(method).items()}
READING_KEYS = {name: key for name, key in keys_of(Reading).items() if name != "where"}
"""SQL can call code, so a policy holds no condition."""


def options_of(hint: Any) -> list[Any]:
    """The types that a hint allows, but for None and frames, which no text can spell."""
    is_union = get_origin(hint) in (Union, UnionType)
    return [
        each for each in (get_args(hint) if is_union else [hint]) if each not in (NoneType, Any)
    ]


def conformed(name: str, value: object, hint: Any) -> Any:
    """The value in plain lists, dicts and numbers of the hint's types, or else an error."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    for option in options_of(hint):
        origin = get_origin(option)
        inner = get_args(option)
        if origin is Mapping and isinstance(value, Mapping):
            return {
                str(entry): conformed(f"{name}.{entry}", each, inner[1])
                for entry, each in value.items()
            }
        if origin is Sequence and isinstance(value, list | tuple):
            return [conformed(f"each entry of {name}", each, inner[0]) for each in value]
        if origin is Literal and isinstance(value, str) and value in inner:
            return value
        if origin is None and isinstance(value, _SCALARS[option][0]):
            if option is object:
                return value
            if isinstance(value, bool) == (option is bool):
                return option(value)
    wanted = " or ".join(map(_in_words, options_of(hint)))
    raise InputError(f"{name} must be {wanted}, not {reprlib.repr(value)}.")


def _in_words(option: Any) -> str:
    origin = get_origin(option)
    if origin is Literal:
        return " or ".join(f'"{each}"' for each in get_args(option))
    if origin is None:
        return _SCALARS[option][1]
    return "a table, as in { name = … }" if origin is Mapping else "a list, as in [ … ]"


def off_default(settings: object) -> dict[str, Any]:
    """The fields of some settings that are not at their defaults, as plain values."""
    plain = {}
    for name, key in keys_of(type(settings)).items():
        value = getattr(settings, name)
        if value not in (None, {}, key.default):
            plain[name] = conformed(name, value, key.hint)
    return plain
