"""The one error that bad input raises, and the checks that settings share."""

import difflib
import math
import reprlib
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real

from evenrank.options import Option


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the way out.

    Attributes:
        problem: What is wrong. Users' text goes here, never in `advice`.
        advice: What follows it, with `{}` where each of the `options` stands.
        options: The keyword arguments that the advice names, with any values to give them.
        source: The file, or the name of the table, if the fault is in one.
        row: The row, as a spreadsheet numbers it, if the fault is in one.
        guesses: Options, with values, that are the likeliest way out. None has been applied.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> ratings = pl.DataFrame({"user_id": [1, 2], "item_id": "a", "rating": [4, 7]})
        >>> try:
        ...     er.rank(ratings, scale=(1, 5))
        ... except er.InputError as error:
        ...     print(error.source, error.row, error.option, error.problem, sep=" | ")
        ratings | 2 | scale | rating 7 is outside the scale 1:5.
    """

    def __init__(
        self,
        problem: str,
        advice: str = "",
        *options: Option,
        source: object = None,
        row: int | None = None,
        guesses: Iterable[Option] = (),
    ) -> None:
        super().__init__(problem, advice, *options)
        self.problem = problem
        self.advice = advice
        self.options = options
        self.source = None if source is None else str(source)
        self.row = row
        self.guesses = tuple(guesses)

    @property
    def option(self) -> str | None:
        """The keyword argument that is at fault, or that is the way out."""
        return self.options[0].keyword if self.options else None

    def worded(self, spell: Callable[[Option], str]) -> str:
        """The message, with options spelt as one kind of caller writes them.

        Args:
            spell: Gives the text for an option, which has a `keyword` and perhaps a `value`.

        Returns:
            The place of the fault, the problem and the advice, as one line.

        Examples:
            >>> import evenrank as er
            >>> try:
            ...     er.Boost(relevance_weight=2)
            ... except er.InputError as error:
            ...     print(error.worded(lambda option: option.keyword.upper()))
            RELEVANCE_WEIGHT must be a number from 0 to 1, not 2.
        """
        place = ", ".join(filter(None, [self.source, f"row {self.row}" if self.row else None]))
        advice = self.advice.format(*map(spell, self.options)) if self.options else self.advice
        return " ".join(filter(None, [place and f"{place}:", self.problem, advice]))

    def __str__(self) -> str:
        return self.worded(Option.in_python)


def listed(values: Iterable[object], most: int = 12) -> str:
    """Quote the first few values for a message."""
    shown = [repr(value[:60] if isinstance(value, str) else value) for value in values]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def described(method: object) -> str:
    """A method and those of its settings that are set."""
    short = reprlib.Repr()
    short.maxdict = 12  # A policy may have 100,000 floors.
    settings = vars(method).items()
    given = [f"{name}={short.repr(value)}" for name, value in settings if value not in (None, {})]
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
    raise _wrong_setting(name, f"a number {wanted}", value)


def check_count(name: str, value: object, low: int = 1, high: int = 2**31 - 1) -> None:
    """Refuse anything but a whole number from low to high."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise _wrong_setting(name, f"a whole number from {low:,} to {high:,}", value)


def check_mapping(name: str, value: object, example: str) -> None:
    """Refuse anything but a mapping."""
    if not isinstance(value, Mapping):
        raise _wrong_setting(name, f"such as {example}", value)


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Refuse anything but one of the choices."""
    known = list(choices)
    if value not in known:
        raise _wrong_setting(name, f"one of {', '.join(known)}", value)


def _wrong_setting(name: str, wanted: str, value: object) -> InputError:
    """`name` is a keyword argument, or a phrase for a part of one."""
    complaint = f"must be {wanted}, not {value!r}."
    if not name.isidentifier():
        return InputError(f"{name} {complaint}")
    return InputError("", "{} " + complaint.replace("{", "{{").replace("}", "}}"), Option(name))
