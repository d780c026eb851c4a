"""Compiled code on disk. A file that is damaged, or cannot be read or written, costs a compilation and nothing else.

numba's own cache misses an edit to a function or constant in another file, and raises when its files fail it.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from auglm.numerics.fingerprint import fingerprint

_CHECKSUM_BYTES = 32


class DiskCache(FunctionCache):
    """One file for each signature, in the folder that numba picks. The function's name must carry its fingerprint."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.function = function

    def path(self, signature: Any, codegen: Any) -> Path:
        key = fingerprint(self.function.__qualname__, getattr(signature, "args", signature), codegen.magic_tuple())
        return Path(self.cache_path, f"{self.function.__code__.co_name.strip('<>')}-{key}.nbc")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        with suppress(OSError):
            stored = self.path(sig, target_context.codegen()).read_bytes()
            checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(code).digest():
                return self._impl.rebuild(target_context, pickle.loads(code))
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        if self._impl.check_cachable(data):
            path, code = self.path(sig, data.codegen), dumps(self._impl.reduce(data))
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)  # a damaged file may be read-only too
                path.write_bytes(hashlib.sha256(code).digest() + code)
