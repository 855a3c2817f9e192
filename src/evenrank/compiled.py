"""The one way that a kernel is compiled.

Kernels never take functions, which would miss the cache.
"""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar, cast

import numba
from numba.experimental import structref

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")
Fields: TypeAlias = tuple[Any, ...]
"""A named tuple as a bare one, for a kernel that every request calls. Numba takes a microsecond to
recognise a named tuple, and a whole request has twenty."""
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use, release the GIL, and cache wherever a folder is writable."""
    # Numba names the cache after the function. Its own check for staleness sees only the kernel's
    # file, and fails if a class has moved.
    function.__qualname__ += f"_{_package_checksum():x}"
    try:
        compiled = numba.njit(function, cache=True, nogil=True, **_OPTIONS, **options)
    except RuntimeError:  # A read-only install and home: each process compiles anew.
        compiled = numba.njit(function, nogil=True, **_OPTIONS, **options)
    return cast(Function, compiled)


@cache
def _package_checksum() -> int:
    """Of all the source, since a kernel freezes whatever it reaches, however indirectly."""
    checksum = 0
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        checksum = zlib.crc32(file.read_bytes(), checksum)
    return checksum


def summing_kernel(function: Function) -> Function:
    """A kernel that may add in another order than it is written in, but the same in every run."""
    return kernel(function, fastmath={"reassoc", "nsz"})


def subroutine(function: Function) -> Function:
    """A step that only kernels call. It compiles sooner, since it needs no way in from Python."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def inlined(function: Function) -> Function:
    """A helper that is compiled into its callers, which spares reference counting per call."""
    return cast(Function, numba.njit(function, inline="always", error_model="numpy"))


class Unboxed(structref.StructRefProxy, Generic[Value]):  # type: ignore[misc]
    """A bundle of arrays that is converted for Numba once, and not at each call of a kernel.

    Converting a policy's arrays takes as long as picking a list. Python and kernels alike read the
    bundle as `value`.
    """

    value: Value

    def __reduce__(self) -> tuple[Any, ...]:
        return unboxed, (self.value,)


@structref.register
class _UnboxedType(numba.types.StructRef):  # type: ignore[misc]
    pass


structref.define_proxy(Unboxed, _UnboxedType, ["value"])


def unboxed(value: Value) -> Unboxed[Value]:
    """Convert a bundle for the kernels that will take it many times."""
    converted = _unbox(value)
    converted.value = value
    return converted


@kernel
def _unbox(value: Value) -> Unboxed[Value]:
    return Unboxed(value)
