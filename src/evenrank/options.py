"""Options as Python callers and the command line spell them, and a check of their names."""

import csv
import difflib
import inspect
import io
import shlex
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, ParamSpec, Self, TypeVar, get_args

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Option(NamedTuple):
    """A keyword argument that a message names, perhaps with a value to give it."""

    keyword: str
    value: object = None

    def in_python(self) -> str:
        """As a Python caller writes it."""
        return self.keyword if self.value is None else f"{self.keyword}={self.value!r}"

    def arguments(self) -> list[str]:
        """As words of a command line. An option with several entries is repeated."""
        flag = _FLAGS.get(self.keyword, "--" + self.keyword.replace("_", "-"))
        if self.value is None or self.value is True:
            return [flag]
        values = [_spelt(self.value)]
        if self.keyword == "scale":
            values = [values[0].replace(",", ":")]
        if isinstance(self.value, Mapping):
            joint = ":" if self.keyword in ("header", "where") else "="
            values = [f"{name}{joint}{_spelt(each)}" for name, each in self.value.items()]
        return [
            word
            for value in values
            for word in ([f"{flag}={value}"] if value.startswith("-") else [flag, value])
        ]

    def on_command_line(self) -> str:
        """As typed in a shell."""
        return shell_line(self.arguments())


def shell_line(words: Iterable[str]) -> str:
    """Words as typed in a shell. SQL reads best in double quotes, where those are safe."""
    return " ".join(
        f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word)
        for word in words
    )


_FLAGS = {"k": "-k", "n": "-n", "caps": "--cap"}


def _spelt(value: object) -> str:
    if isinstance(value, Mapping):
        value = [f"{name}:{each}" for name, each in value.items()]
    if not isinstance(value, list | tuple):
        return str(value)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(value)
    return line.getvalue()


class Settings:
    """A class whose constructor refuses an unknown keyword in its own name."""

    def __new__(cls, *_: object, **keywords: object) -> Self:
        check_keywords(cls.__init__, keywords, cls.__name__)
        return super().__new__(cls)


def check_keywords(function: Callable[..., Any], given: Iterable[str], name: str = "") -> None:
    """Refuse an unknown keyword in a function's own name, and offer the nearest one."""
    known, name = _keywords(function), name or function.__qualname__.removesuffix(".__init__")
    for keyword in given:
        if known is not None and keyword not in known:
            nearest = difflib.get_close_matches(keyword, known, n=1)
            advice = f"Did you mean {nearest[0]!r}?" if nearest else f"It takes {', '.join(known)}."
            raise TypeError(f"{name}() has no argument {keyword!r}. {advice if known else ''}")


@cache
def _keywords(function: Callable[..., Any]) -> list[str] | None:
    """Those of the signature and of its `Unpack[...]`; None where any keyword will do."""
    known = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            if not (unpacked := get_args(parameter.annotation)):
                return None
            known += unpacked[0].__annotations__
        elif name not in ("self", "cls"):
            known.append(name)
    return known
