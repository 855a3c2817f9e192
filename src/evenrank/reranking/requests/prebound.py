"""Calling a kernel without paying, at each call, for arguments that never change.

Numba spends as long on finding the types of a policy's arrays, and on unpacking them, as on a list.
"""

from typing import Any, Generic, TypeVar

import numba
from numba.experimental import structref

Value = TypeVar("Value")


class Held(structref.StructRefProxy, Generic[Value]):  # type: ignore[misc]
    """A bundle in Numba's own form. Only kernels can read its `value`."""

    value: Value


@structref.register
class _HeldType(numba.types.StructRef):  # type: ignore[misc]
    pass


structref.define_proxy(Held, _HeldType, ["value"])


def entry_point(function: Any, *arguments: object) -> Any:
    """A kernel for arguments of exactly these types, which it no longer checks."""
    types = tuple(map(numba.typeof, arguments))
    # `compile` waits for any other thread that is compiling.
    return function.get_overload(types) if types in function.overloads else function.compile(types)
