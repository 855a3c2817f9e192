"""The one way that a kernel is compiled.

Kernels never take functions, which would miss the cache.
"""

import inspect
import re
import sys
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use, release the GIL, and cache wherever a folder is writable."""
    # Numba's own check misses a change in what a kernel imports, and fails if a class has moved.
    function.__qualname__ += f"_{_checksum(function.__module__):x}"
    compiled = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # A read-only install and home: each process compiles anew.
        compiled.enable_caching()
    return cast(Function, compiled)


def filling_kernel(function: Function) -> Function:
    """A kernel that makes no array, and so counts no references. It compiles sooner."""
    return kernel(function, _nrt=False)


@cache
def _checksum(name: str) -> int:
    """Of a module, and of those of this package that it imports."""
    module = sys.modules[name]
    source = Path(str(module.__file__)).read_bytes()
    names = set(re.findall(r"^from (\S+) import", source.decode(), re.MULTILINE))
    names |= {each.__name__ for each in vars(module).values() if isinstance(each, ModuleType)}
    own = (sys.modules[each].__file__ for each in sorted(names) if each.startswith("evenrank."))
    return zlib.crc32(b"".join([source, *(Path(str(file)).read_bytes() for file in own)]))


def summing_kernel(function: Function) -> Function:
    """A kernel that may add in vector lanes: in another order, but the same one in every run."""
    return kernel(function, fastmath={"reassoc", "nsz"})


def chain(function: Function) -> Function:
    """A chain of kernels: plain Python for a batch, and compiled only where a kernel calls it.

    Compiling a caller optimises all that it calls once more, which takes seconds.
    """
    return cast(Function, register_jitable(**_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """A step that only kernels call, and that makes no array."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A helper that is compiled into its callers, which spares reference counting per call."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def by_type(helpers: Mapping[type, Function]) -> Function:
    """A helper that a kernel picks as it compiles, by the class of the first argument."""
    example = next(iter(helpers.values()))

    def helper(*arguments: Any) -> Any:
        return helpers[type(arguments[0])](*arguments)

    def choose(bundle: Any, *rest: Any) -> Function:
        return helpers[bundle.instance_class]

    choose.__signature__ = inspect.signature(example)  # type: ignore[attr-defined]
    # LLVM inlines it: Numba's own inlining of an overload drops writes through a bundle.
    overload(helper, jit_options={"error_model": "numpy", "forceinline": True, "_nrt": False})(
        choose
    )
    return cast(Function, helper)
