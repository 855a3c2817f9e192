"""One error for all that a table needs, so that a first run fails only once."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.tables.guesses import PLACEHOLDER
from evenrank.tables.reading import Reading

Read = TypeVar("Read")
_MOST_TRIES = 6


def failing_once(read: Callable[[Reading], Read], reading: Reading, source: object) -> Read:
    """Read a table. Where an error has guesses, try them, only to learn what else is wrong."""
    try:
        return read(reading)
    except InputError as error:
        if not error.guesses or not _can_be_read_again(source):
            raise
        errors = [error]
    while len(errors) < _MOST_TRIES and _is_worth_trying(errors[-1]):
        reading = reduce(_with_guess, errors[-1].guesses, reading)
        try:
            read(reading)
            break
        except InputError as error:
            if error.problem in (each.problem for each in errors):
                break
            errors.append(error)
    raise errors[0] if len(errors) == 1 else _joined(errors)


def _can_be_read_again(source: object) -> bool:
    """What is read from a pipe or a stream is gone."""
    if isinstance(source, str | os.PathLike):
        return not (Path(source).is_fifo() or Path(source).is_char_device())
    return hasattr(type(source), "columns")


def _is_worth_trying(error: InputError) -> bool:
    names = [each.value for each in error.guesses if isinstance(each.value, dict)]
    return bool(error.guesses) and not any(PLACEHOLDER in each.values() for each in names)


def _with_guess(reading: Reading, guess: Option) -> Reading:
    """A guess for an option with several entries adds to those that were given."""
    given = getattr(reading, guess.keyword)
    value: Any = guess.value
    if isinstance(given, dict):
        value = given | (value if isinstance(value, dict) else {"": value})
    return replace(reading, **{guess.keyword: value})


def _joined(errors: list[InputError]) -> InputError:
    first, *later = errors
    advice = first.advice
    for error in later:
        problem = f"row {error.row}: " * bool(error.row) + error.problem
        advice += f" After that, {problem.replace('{', '{{').replace('}', '}}')} {error.advice}"
    return InputError(
        first.problem,
        advice.strip(),
        *(option for error in errors for option in error.options),
        source=first.source,
        row=first.row,
        guesses=[guess for error in errors for guess in error.guesses],
    )
