"""How options' values are spelt on the command line."""

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter, Token

from evenrank.errors import InputError, check_choice

Value = TypeVar("Value")
Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]


def split_list(text: str) -> list[str]:
    """Comma-separated values, quoted as in CSV."""
    cells = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def split_lists(texts: Iterable[str]) -> list[str]:
    """The values of an option that may be repeated, a list, or both."""
    return [value for text in texts for value in split_list(text)]


def assignments(
    texts: Iterable[str], example: str, convert: Callable[[str], Value]
) -> list[tuple[str, Value]]:
    """Each NAME=VALUE as a pair; `example` shows the option's right form in an error."""
    pairs = []
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        try:
            if not (name and value):
                raise ValueError
            pairs.append((name, convert(value)))
        except ValueError:
            raise InputError(f"{text!r} is not of the form {example}.") from None
    return pairs


def share(text: str) -> float:
    """A share, written as 0.03 or as 3%."""
    return float(text.removesuffix("%")) / 100 if text.endswith("%") else float(text)


def shares(texts: Iterable[str], option: str) -> list[float]:
    """An option's list of shares."""
    try:
        return list(map(share, split_lists(texts)))
    except ValueError:
        raise InputError(f"{option} must be shares, as in 0.1,0.3.") from None


def _one_share(_: object, tokens: Sequence[Token]) -> float:
    return share(tokens[0].value)


Share = Annotated[float | None, Parameter(converter=_one_share)]


def value_shares(texts: Iterable[str], option: str) -> dict[str, dict[str, float]]:
    """Each FEATURE=VALUE:SHARE, by feature and value."""

    def convert(text: str) -> list[tuple[str, float]]:
        parts = [part.rsplit(":", 1) for part in split_list(text)]
        return [(value.strip(), share(number)) for value, number in parts]

    shares: dict[str, dict[str, float]] = {}
    for feature, values in assignments(texts, f"{option} country=CA:0.03", convert):
        shares.setdefault(feature, {}).update(values)
    return shares


def build_method(methods: Mapping[str, type[Value]], name: str, **settings: object) -> Value:
    """The named method with the settings that were given; one that it lacks is an error."""
    name = name.lower()
    check_choice("--method", name, methods)
    method: Any = methods[name]
    given = {setting: value for setting, value in settings.items() if value is not None}
    for setting in sorted(given.keys() - {field.name for field in fields(method)}):
        raise InputError(f"--{setting.replace('_', '-')} does not apply to the method {name}.")
    return methods[name](**given)
