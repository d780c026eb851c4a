"""How this package compiles with numba: a few decorators, one disk cache, one notice."""

import gc
import hashlib
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, cast

from numba import njit, typeof, types
from numba.core import event
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic, register_jitable

# Kernels never allocate, so they need no reference counts. The `nnan` and `ninf` flags are left out on
# purpose: they would delete the comparisons that reject a proposal outside the support.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_EXACT = {"contract"}
_SUMS_IN_ANY_ORDER = {"contract", "reassoc", "nsz"}


@cache
def _sources_digest() -> str:
    """numba's cache misses edits to a callee in another file, so cached names carry a digest of all compiled code."""
    package = Path(__file__).parent.parent
    files = sorted(package.rglob("*.py"))
    sources = [text for text in map(Path.read_bytes, files) if b"numerics.jit" in text]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


class Kernel(CPUDispatcher):
    """A function that is compiled on first use and cached on disk."""

    seconds_compiling = 0.0
    """Spent by all kernels in this process, compiling or loading from the cache."""

    def __init__(self, function: Callable[..., Any], **options: object) -> None:
        # A copy takes the new name, so that pickle still finds the original under its own.
        name = f"{function.__qualname__}_{_sources_digest()}"
        function = FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
        )
        function.__qualname__ = name
        super().__init__(function, targetoptions={"nopython": True, "nogil": True, **_OPTIONS, **options})
        with suppress(RuntimeError):  # no writable folder anywhere: compile in each process
            self.enable_caching()

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # numba would compile a kernel again for every literal number that it is called with.
        return super().get_call_template(tuple(types.unliteral(arg) for arg in args), kws)

    def compile(self, sig: Any) -> Any:
        before, start, collecting = Kernel.seconds_compiling, time.perf_counter(), gc.isenabled()
        gc.disable()  # the compiler makes so many objects that scanning them would add a tenth to its time
        try:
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
    return register_jitable(forceinline=True, fastmath=_EXACT, **_OPTIONS)(function)


def inline_sum[F: Callable[..., Any]](function: F) -> F:
    """Like `inline`, for a sum whose terms may be added in any order."""
    return register_jitable(forceinline=True, fastmath=_SUMS_IN_ANY_ORDER, **_OPTIONS)(function)


def instructions(generate: Callable[..., Any]) -> Callable[..., Any]:
    """A function written as LLVM instructions. Callers leave out its first argument, which is numba's."""
    return intrinsic(generate)


def section[F: Callable[..., Any]](function: F) -> F:
    """A part of one kernel, named for the reader. It is pasted in before compiling, so it is not compiled twice."""
    return cast(F, njit(inline="always")(function))


def kernel(function: Callable[..., Any]) -> Kernel:
    """A compiled function that only other compiled functions may call: it has no wrapper for Python."""
    return Kernel(function, fastmath=_SUMS_IN_ANY_ORDER, no_cpython_wrapper=True)


def entry(function: Callable[..., Any]) -> Kernel:
    """A compiled function that Python calls too."""
    return Kernel(function, fastmath=_SUMS_IN_ANY_ORDER)


def pointer(function: Callable[..., Any], signature: tuple) -> Any:
    """Compile `function` so that it can be passed to a kernel, which then need not be compiled again for it."""
    compiled = Kernel(function, fastmath=_EXACT, no_cfunc_wrapper=False)
    compiled.compile(signature)
    address: Any = types.CompileResultWAP(compiled.overloads[signature])
    address._numba_type_ = typeof(address)  # spares numba from working it out at every call
    return address
