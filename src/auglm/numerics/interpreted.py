"""What makes Python compute as compiled code does, so that with NUMBA_DISABLE_JIT=1 a debugger can follow a kernel."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

_MAY_RAISE = ("exp", "expm1", "log", "log1p", "sqrt", "sinh", "cosh", "atanh")
_QUIET_MATH = SimpleNamespace(**vars(math) | {name: getattr(np, name) for name in _MAY_RAISE})


def with_quiet_math[F: Callable[..., Any]](function: F) -> F:
    """Give the function's module a `math` that returns inf or NaN where Python's raises. The samplers rely on that."""
    if function.__globals__.get("math") is math:
        function.__globals__["math"] = _QUIET_MATH
    return function


class Record(np.record):  # type: ignore[misc]
    """A field hides NumPy's attribute of the same name, such as `size`, and integers do not wrap around."""

    def __getattribute__(self, name: str) -> Any:
        if name not in super().__getattribute__("dtype").names:
            return super().__getattribute__(name)
        value = self[name]
        return int(value) if isinstance(value, np.integer) else value
