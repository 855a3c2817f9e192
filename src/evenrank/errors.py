"""The one error that bad input raises, and the checks that settings share."""

import difflib
import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the way out."""


def listed(values: Iterable[object], most: int = 12) -> str:
    """Quote the first few values for a message."""
    shown = [repr(value[:60] if isinstance(value, str) else value) for value in values]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def described(method: object) -> str:
    """A method and those of its settings that are set."""
    given = [f"{name}={value!r}" for name, value in vars(method).items() if value not in (None, {})]
    return type(method).__name__ + (f"({', '.join(given)})" if given else "")


def suggestion(wanted: str, known: Iterable[str]) -> str:
    """Name the nearest known spelling or, failing that, the choices."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(wanted.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Found: {listed(by_folded.values()) or 'none'}."


def check_number(
    name: str, value: object, low: float, high: float = math.inf, *, ends: bool = True
) -> None:
    """Refuse anything but a finite number from low to high; `ends` admits those two as well."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and (low <= number <= high if ends else low < number < high):
            return
    if high == math.inf:
        wanted = f"{'of at least' if ends else 'above'} {low:g}"
    else:
        wanted = f"from {low:g} to {high:g}" if ends else f"strictly between {low:g} and {high:g}"
    raise InputError(f"{name} must be a number {wanted}, not {value!r}.")


def check_count(name: str, value: object, low: int = 1, high: int = 2**31 - 1) -> None:
    """Refuse anything but a whole number from low to high."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")


def check_mapping(name: str, value: object, example: str) -> None:
    """Refuse anything but a mapping."""
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be such as {example}, not {value!r}.")


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Refuse anything but one of the choices."""
    known = list(choices)
    if value not in known:
        raise InputError(f"{name} must be one of {', '.join(known)}, not {value!r}.")
