"""The one way that a kernel is compiled.

Kernels never take functions, which would miss the cache.
"""

import pickle
import threading
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, wraps
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Generic, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.experimental import structref
from numba.extending import overload

from evenrank import kernel_cache, progress

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")
Fields: TypeAlias = tuple[Any, ...]
"""A named tuple as a bare one, for a kernel that every request calls. Numba takes a microsecond to
recognise a named tuple, and a whole request has twenty."""
# Where `fastmath` is not stated, a subroutine inherits it from its first caller.
_OPTIONS: dict[str, Any] = {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Kernels raise none of these themselves, so a call that did has not yet run.
_DAMAGE = EOFError, pickle.UnpicklingError
_CACHE_FAULTS = OSError, *_DAMAGE
_DECORATING = threading.Lock()

kernels: dict[str, "Kernel"] = {}
"""Every kernel that has been imported, by its full name."""


class Kernel:
    """A function that is compiled on first use, and runs whatever state the cache is in."""

    lock_for: Callable[[str], AbstractContextManager[Any]] | None = None
    """Gives a lock for a kernel's name. Processes that fill one cache together must set it, since
    Numba numbers a kernel's files without one."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.name = f"{function.__module__}.{function.__name__}"
        self.run: Callable[..., Any] = self._run_first
        self.locator: kernel_cache.Locator | None = None
        self.dispatcher: Any = None
        self.is_kept = True
        """Whether all that it has compiled is in the cache."""
        self._checksum = _package_checksum()  # Now, since an upgrade may come before a first call.
        self._function = function
        self._options = {"nogil": True, **options}

    def _run_first(self, *arguments: Any) -> Any:
        with _DECORATING:
            if self.run == self._run_first:
                self.run = self._prepared()
        return self.run(*arguments)

    def _prepared(self) -> Any:
        if numba.config.DISABLE_JIT:
            return self._interpret
        if self._checksum:  # A zipped package has no files to check.
            self.locator = kernel_cache.locate(self.name, self._checksum)
        if self.locator is None:
            return self._uncached()
        self._function.cache_locator = self.locator  # type: ignore[attr-defined]
        # The setting is read here only, and the program's other functions keep their own.
        usual = numba.config.CACHE_LOCATOR_CLASSES
        numba.config.CACHE_LOCATOR_CLASSES = f"{kernel_cache.__name__}.Locator"
        try:
            self.dispatcher = numba.njit(self._function, cache=True, **self._options)
        finally:
            numba.config.CACHE_LOCATOR_CLASSES = usual
        return self.dispatcher if Kernel.lock_for is None else self._run_in_turn

    def _uncached(self) -> Any:
        self.is_kept = False
        self.dispatcher = numba.njit(self._function, **self._options)
        return self.dispatcher

    def _interpret(self, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):  # Compiled, hashes wrap and 0/0 is NaN in silence.
            return self._function(*arguments)

    def _run_in_turn(self, *arguments: Any) -> Any:
        assert Kernel.lock_for is not None
        with Kernel.lock_for(self.name):
            return self.dispatcher(*arguments)

    def run_after(self, fault: Exception, *arguments: Any) -> Any:
        """Make a call that the cache has failed: again, and failing that without the cache."""
        if isinstance(fault, OSError) and fault.errno is None:  # Such as a caller's own timeout.
            raise fault
        assert self.locator is not None
        self.locator.prefer_spare()
        if isinstance(fault, _DAMAGE):
            self.locator.empty()
        else:
            self.is_kept = False
        try:
            return self.run(*arguments)  # What could not be saved is compiled by now.
        except _CACHE_FAULTS:
            self.run = self._uncached()
        return self.run(*arguments)


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use, release the GIL, and cache. Arguments go by position."""
    options = _OPTIONS | options
    own = Kernel(function, options)
    kernels[own.name] = own

    @wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            return own.run(*arguments)
        except _CACHE_FAULTS as fault:
            return own.run_after(fault, *arguments)

    # Another kernel calls it as it would a subroutine.
    overload(call, jit_options=options, strict=False)(lambda *types: function)
    return cast(Function, call)


class _Compiling(event.Listener):  # type: ignore[misc]
    """Tells a waiting user. Numba compiles one function at a time, and those it calls within it."""

    depth = 0

    def on_start(self, _: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            progress.announce_compiling(True)

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        if self.depth == 0:
            progress.announce_compiling(False)


event.register("numba:compile", _Compiling())


@cache
def _package_checksum() -> int:
    """Of all the source, since a kernel freezes whatever it reaches, however indirectly."""
    checksum = 0
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        checksum = zlib.crc32(file.read_bytes(), checksum)
    return checksum


def summing_kernel(function: Function) -> Function:
    """A kernel that may add in another order than it is written in, but the same in every run.

    Only Python may call it. A copy inside another kernel is optimised again, and may then add in
    one order where it was just compiled, and in another where it comes from the cache.
    """
    return kernel(function, fastmath={"reassoc", "nsz"})


def subroutine(function: Function) -> Function:
    """A step that only kernels call. It compiles sooner, since it needs no way in from Python."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def inlined(function: Function) -> Function:
    """A helper that is compiled into its callers, which spares reference counting per call."""
    return cast(Function, numba.njit(function, inline="always", error_model="numpy"))


def record(kind: type[np.generic], *fields: str) -> np.dtype[np.void]:
    """A type for arrays of records, whose fields are attributes in Python as in a kernel."""
    return np.dtype((np.record, [(field, kind) for field in fields]))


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
    if numba.config.DISABLE_JIT:
        return cast(Unboxed[Value], SimpleNamespace(value=value))
    converted = _unbox(value)
    converted.value = value
    return converted


@kernel
def _unbox(value: Value) -> Unboxed[Value]:
    return Unboxed(value)
