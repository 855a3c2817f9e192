"""The one way to a stated policy: from its text, a saved policy, a caller's keywords, or both."""

import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evenrank.errors import InputError, suggestion
from evenrank.options import Option
from evenrank.reranking.methods.base import RerankingMethod
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.policy import saving
from evenrank.reranking.policy.building import CatalogueSettings
from evenrank.reranking.policy.guards import Guards
from evenrank.reranking.policy.keys import METHOD_KEYS, READING_KEYS, TOP_KEYS, conformed, keys_of
from evenrank.reranking.policy.policy import METHODS, checked_lengths, checked_method
from evenrank.reranking.policy.stated import StatedPolicy
from evenrank.reranking.policy.text_reading import key_path, parsed, settings_in
from evenrank.tables.features.floors import read_floors
from evenrank.tables.reading import Reading, names

_OUTCOMES = ("share", "at_least", "at_most", "each", "floors")


def open_policy(
    path: str | os.PathLike[str] | None, given: Mapping[str, Any] | None = None
) -> StatedPolicy:
    """What a policy.toml or a saved policy states, with the caller's own settings added.

    `given` holds keywords of `Reranker`, `k`, and a `method`: an object, or a name beside its
    settings. One that is None or `{}` is not given, and one that contradicts the file is an error.
    """
    own = {name: each for name, each in (given or {}).items() if not _is_unset(each)}
    if path is None:
        return _assembled(own)
    if not isinstance(path, str | os.PathLike):
        raise InputError("", "{} is the path of a policy.toml or a saved policy.", Option("policy"))
    file = Path(path)
    written = settings_in(_document_in(file), file)
    if not written:
        raise InputError("it states nothing. Was it cut short?", source=file)
    try:
        return _assembled(_merged(written, own, file))
    except InputError as error:
        at_fault = {option.keyword for option in error.options} or {*TOP_KEYS, *METHOD_KEYS}
        if at_fault & own.keys() or (error.source and "floors" in own):
            raise
        problem = error.worded(lambda option: key_path(option.keyword))
        raise InputError(problem, source=None if error.source else file) from None


def floors_file(path: Path | None) -> Path | None:
    """The table of floors that a policy's text names, if any."""
    if path is None or saving.is_saved(path):
        return None
    floors = settings_in(parsed(path), path).get("floors")
    return floors if isinstance(floors, Path) else None


def _is_unset(value: object) -> bool:
    return value is None or (isinstance(value, Mapping) and not value)


def _document_in(path: Path) -> dict[str, Any]:
    if not saving.is_saved(path):
        return parsed(path)
    policy, sources = saving.load(path)
    return StatedPolicy.of(policy, sources.reading).document()


def _merged(written: dict[str, Any], own: dict[str, Any], path: Path) -> dict[str, Any]:
    """Reading options are merged by entry, since each table may need some of its own."""
    settings = own | written
    for name in own.keys() & written.keys() & READING_KEYS.keys():
        if isinstance(own[name], Mapping) and isinstance(written[name], Mapping):
            settings[name] = {**own[name], **written[name]}
            own = own | {name: {**written[name], **own[name]}}
    if not isinstance(own.get("method", ""), str):
        stated = any(name == "method" or name in METHOD_KEYS for name in written)
        if stated and _assembled(written).method != own["method"]:
            raise _contradiction("method", "[method]", path)
        kept = {name: each for name, each in settings.items() if name not in METHOD_KEYS}
        settings = kept | {"method": own["method"]}
        own = {name: each for name, each in own.items() if name != "method"}
    reading = Reading(**_part(settings, Reading))
    for name in [each for each in own if each in written]:
        ours = _comparable(name, own[name], reading)
        theirs = _comparable(name, settings[name], reading)
        if ours != theirs and not (name == "k" and len(ours) == 1 and ours[0] in theirs):
            shown = str(written[name]) if isinstance(written[name], Path) else written[name]
            raise _contradiction(name, f"{key_path(name)} = {reprlib.repr(shown)}", path)
    return settings


def _contradiction(keyword: str, written: str, path: Path) -> InputError:
    advice = "and {} says otherwise. Leave that out, or change the policy."
    return InputError(f"it has {written},", advice, Option(keyword), source=path)


def _comparable(name: str, value: Any, reading: Reading) -> Any:
    """A setting in the one form that all its spellings share."""
    if name == "k":
        return checked_lengths(value)
    if name == "method":
        return value.lower()
    if name == "floors" and not isinstance(value, Mapping):
        return read_floors(value, reading)
    if name in CatalogueSettings._fields:
        return CatalogueSettings(**{name: value}).stated()
    if name == "guest":  # A flag gives as text what a file may give as a number.
        return names(value)
    if name in READING_KEYS:
        return getattr(Reading(**{name: value}), name)
    return conformed(name, value, (TOP_KEYS | METHOD_KEYS)[name].hint)


def _part(settings: Mapping[str, Any], owner: type) -> dict[str, Any]:
    return {name: settings[name] for name in keys_of(owner) if name in settings}


def _assembled(settings: Mapping[str, Any]) -> StatedPolicy:
    reading = Reading(**_part(settings, Reading))
    catalogue = CatalogueSettings(**_part(settings, CatalogueSettings))
    return StatedPolicy(
        lengths=checked_lengths(settings.get("k", TOP_KEYS["k"].default)),
        method=_method(settings, reading),
        catalogue=CatalogueSettings(**catalogue.stated()),
        guards=Guards(**_part(settings, Guards)),
        reading=reading,
    )


def _method(settings: Mapping[str, Any], reading: Reading) -> RerankingMethod:
    """The method that is given or named. With no name, an outcome implies `Targets`."""
    implied = "targets" if any(each in settings for each in _OUTCOMES) else "boost"
    name = settings.get("method", implied)
    if not isinstance(name, str):
        return checked_method(name)
    if (method := METHODS.get(name.lower())) is None:
        problem = f"There is no method {name!r}. {suggestion(name, METHODS)}"
        raise InputError(problem, "Check {}.", Option("method"))
    own = _part(settings, method)
    if strays := [each for each in settings if each in METHOD_KEYS and each not in own]:
        if "method" not in settings and method is not Targets and strays[0] in keys_of(Targets):
            outcomes = Option("share"), Option("each")
            raise InputError(
                "", "{} needs an outcome, such as {} or {}.", Option(strays[0]), *outcomes
            )
        raise InputError("", f"{{}} does not apply to the method {method.name}.", Option(strays[0]))
    if not isinstance(own.get("floors", {}), Mapping):
        own["floors"] = read_floors(own["floors"], reading)
    return method(**own)
