"""How this package compiles with numba: a few decorators, one disk cache, one notice.

With NUMBA_DISABLE_JIT=1 the decorators compile nothing, and the same code runs as plain Python.
"""

import gc
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any, cast

import numpy as np
from numba import config, njit, typeof, types
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.extending import intrinsic, overload, register_jitable
from numpy.typing import DTypeLike

from auglm.numerics.disk_cache import DiskCache
from auglm.numerics.fingerprint import fingerprint, overload_templates, reachable
from auglm.numerics.interpreted import Record, with_quiet_math

_INTERPRETED = config.DISABLE_JIT  # type: ignore[attr-defined]

# Kernels never allocate, so they need no reference counts. The `nnan` and `ninf` flags are left out on
# purpose: they would delete the comparisons that reject a proposal outside the support.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_EXACT = {"contract"}
_SUMS_IN_ANY_ORDER = {"contract", "reassoc", "nsz"}

_pointers: dict[tuple, tuple[Kernel, Any]] = {}
_last_seen: dict[Callable, str] = {}


class Kernel(CPUDispatcher):
    """A function that is compiled on first use and cached on disk."""

    seconds_compiling = 0.0
    """Spent by all kernels in this process, compiling or loading from the cache."""

    def __init__(self, function: Callable[..., Any], **options: object) -> None:
        # A copy will take a new name, so that pickle still finds the original under its own.
        copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
        super().__init__(copy, targetoptions={"nopython": True, "nogil": True, **_OPTIONS, **options})

    def name_and_cache(self) -> None:
        """The cache and the linker both tell functions apart by name, so the name takes the fingerprint.

        This waits for the first use, when all that the function refers to has been defined.
        """
        self.typingctx.refresh()
        self.py_func.__qualname__ = f"{self.py_func.__code__.co_qualname}_{fingerprint(self)}"
        with suppress(RuntimeError, OSError):  # no writable folder anywhere: compile in each process
            self._cache = DiskCache(self.py_func)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # numba would compile a kernel again for every literal number that it is called with.
        return super().get_call_template(tuple(types.unliteral(arg) for arg in args), kws)

    def compile(self, sig: Any) -> Any:
        before, start, collecting = Kernel.seconds_compiling, time.perf_counter(), gc.isenabled()
        gc.disable()  # the compiler makes so many objects that scanning them would add a tenth to its time
        try:
            with global_compiler_lock:
                if not self.overloads:
                    self.name_and_cache()
                return super().compile(sig)
        finally:
            Kernel.seconds_compiling = before + time.perf_counter() - start
            if collecting:
                gc.enable()


class _Notice(event.Listener):
    """Explains the wait when a kernel is not in the cache."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and isinstance(started.data["dispatcher"], Kernel):
            self.given = True
            logging.getLogger("auglm").warning("auglm is compiling code that it has not needed before, and caching it.")

    def on_end(self, ended: event.Event) -> None:
        """Required by numba."""


event.register("numba:compile", _Notice())


def inline[F: Callable[..., Any]](function: F) -> F:
    """A small function that is copied into its callers, so that their loops vectorise."""
    return _inline(function, _EXACT)


def inline_sum[F: Callable[..., Any]](function: F) -> F:
    """Like `inline`, for a sum whose terms may be added in any order."""
    return _inline(function, _SUMS_IN_ANY_ORDER)


def _inline[F: Callable[..., Any]](function: F, fastmath: set[str]) -> F:
    if _INTERPRETED:
        return with_quiet_math(function)
    return register_jitable(forceinline=True, fastmath=fastmath, **_OPTIONS)(function)


def instructions(in_python: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A function written as LLVM instructions. Callers leave out its first argument, which is numba's."""
    return lambda generate: in_python if _INTERPRETED else intrinsic(generate)


def section[F: Callable[..., Any]](function: F) -> F:
    """A part of one kernel, named for the reader. It is pasted in before compiling, so it is not compiled twice."""
    return with_quiet_math(function) if _INTERPRETED else cast(F, njit(inline="always")(function))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled function that only other compiled functions may call: it has no wrapper for Python."""
    if _INTERPRETED:
        return with_quiet_math(function)
    return Kernel(function, fastmath=_SUMS_IN_ANY_ORDER, no_cpython_wrapper=True)


def by_type(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel with other versions for other classes of its first argument, a named tuple. Only the one that a model
    uses is compiled, and the choice costs nothing when it runs."""
    versions: dict[type, Callable[..., Any]] = {}

    def generic(*args: Any) -> Any:
        return versions.get(type(args[0]), function)(*args)

    def choose(*args: Any) -> Callable[..., Any]:
        return versions.get(args[0].instance_class, function)

    generic.versions = versions  # type: ignore[attr-defined]
    if _INTERPRETED:
        with_quiet_math(function)
    else:
        options: Any = {"fastmath": _SUMS_IN_ANY_ORDER, **_OPTIONS}
        overload(generic, jit_options=options, strict=False)(choose)
    return generic


def version_of[F: Callable[..., Any]](generic: Any, kind: type) -> Callable[[F], F]:
    """The version of a `by_type` kernel for a first argument of this class."""
    return lambda function: generic.versions.setdefault(kind, with_quiet_math(function) if _INTERPRETED else function)


def entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled function that Python calls too."""
    if _INTERPRETED:
        return np.errstate(all="ignore")(with_quiet_math(function))
    return Kernel(function, fastmath=_SUMS_IN_ANY_ORDER)


def pointer(function: Callable[..., Any], signature: tuple) -> Any:
    """Compile `function` so that it can be passed to a kernel, which then need not be compiled again for it.

    Ask again for each fit: the answer is kept until the function, or anything that it reaches, changes.
    """
    if _INTERPRETED:
        return entry(function)
    with global_compiler_lock:
        cpu_target.typing_context.refresh()
        key = fingerprint(function), signature
        if key not in _pointers:
            _forget_outdated(function)
            compiled = Kernel(function, fastmath=_EXACT, no_cfunc_wrapper=False)
            compiled.compile(signature)
            address: Any = types.CompileResultWAP(compiled.overloads[signature])
            address._numba_type_ = typeof(address)  # spares numba from working it out at every call
            _pointers[key] = compiled, address
        return _pointers[key][1]


def _forget_outdated(function: Callable[..., Any]) -> None:
    """numba compiles a callee once, and would keep that code after a notebook has redefined what the callee uses."""
    for callee in reachable([function]):
        now = fingerprint(callee)
        if _last_seen.get(callee, now) != now:
            if isinstance(callee, CPUDispatcher):
                callee._reset_overloads()  # type: ignore[attr-defined]
            for template in overload_templates(callee):
                template._impl_cache.clear()
        _last_seen[callee] = now


def record(**fields: DTypeLike) -> np.dtype:
    """The dtype of an array whose entries a kernel reads by attribute, as in `columns[j].first`."""
    dtype = np.dtype(list(fields.items()))
    return np.dtype((Record, dtype)) if _INTERPRETED else dtype
