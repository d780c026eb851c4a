"""A digest of all that decides what a function compiles to: its code, and every function and constant that it reaches.

It is the same in every process, and ignores comments, docstrings, line numbers and the rest of the file.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target

_KNOWN_BY_VERSION = {"numba", "llvmlite", "numpy"}


class _Description(NamedTuple):
    digest: str
    callees: list[Callable]


def fingerprint(*values: object) -> str:
    root = _summarise(values)
    reached = reachable(root.callees)
    number = {function: i for i, function in enumerate(reached)}
    graph = [(digest, [number[callee] for callee in callees]) for digest, callees in (root, *reached.values())]
    return hashlib.sha256(f"{sys.version} {numba.__version__} {np.__version__} {graph}".encode()).hexdigest()[:24]


def reachable(functions: list[Callable]) -> dict[Callable, _Description]:
    """These functions and all that they call, directly or not."""
    found, waiting = {}, list(functions)
    while waiting:
        if (function := waiting.pop()) not in found:
            is_ours = (function.__module__ or "").startswith("auglm.")
            found[function] = _describe_once(function) if is_ours else _describe_function(function)
            waiting += found[function].callees
    return found


def overload_templates(function: Callable) -> list[Any]:
    """numba's records of what it compiles in place of a plain function."""
    with suppress(ValueError):  # there are none
        return [
            t for t in cpu_target.typing_context.resolve_value_type(function).templates if hasattr(t, "_impl_cache")
        ]
    return []


def _describe_function(function: Any) -> _Description:
    if isinstance(function, Dispatcher):
        return _summarise((function.py_func, function.targetoptions))
    names = _names(function.__code__)
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    overloads = [(t._overload_func, t._jit_options) for t in overload_templates(function)]
    return _summarise((function.__code__, used, enclosed, function.__defaults__, overloads), names)


_describe_once = cache(_describe_function)  # a user's code may change while Python runs, but ours does not


def _summarise(value: object, names: tuple[str, ...] = ()) -> _Description:
    parts = list(_describe(value, names))
    text = "\n".join(part for part in parts if isinstance(part, str))
    return _Description(hashlib.sha256(text.encode()).hexdigest(), [part for part in parts if callable(part)])


def _names(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that the code mentions."""
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return *code.co_names, *inner


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _KNOWN_BY_VERSION


def _describe(value: Any, names: tuple[str, ...] = ()) -> Iterator[str | Callable]:
    """Text, and the functions that are still to be described. Of a module or class, only `names` are followed."""
    yield type(value).__name__
    parts: Any = ()
    match value:
        case None | int() | float() | complex() | str() | bytes() | slice() | range() | Enum():
            yield repr(value.item() if isinstance(value, np.generic) else value)
        case np.ndarray() | np.generic():
            yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        case tuple() | list():
            parts = *getattr(value, "_fields", ()), *value
        case set() | frozenset():
            parts = sorted(value, key=repr)
        case dict():
            parts = value.items()
        case CodeType():
            constants = value.co_consts[bool(value.co_flags & inspect.CO_HAS_DOCSTRING) :]
            parts = value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames, constants
        case FunctionType():
            yield f"{value.__module__}.{value.__code__.co_qualname}"
            if not _is_library(value.__module__):
                yield value
        case Dispatcher():
            yield value
        case ModuleType() | type():
            yield value.__name__
            if not _is_library(getattr(value, "__module__", value.__name__)):
                members = vars(value)
                for name in dict.fromkeys((*names, "_fields", "_field_defaults")):
                    if name in members:
                        yield name
                        yield from _describe(members[name], tuple(other for other in names if other != name))
        case types.BaseTuple():  # numba's name for a named tuple leaves out its fields
            parts = getattr(value, "instance_class", None), *cast(Any, value).types
        case types.Type() | np.dtype():
            yield str(value)
        case _ if hasattr(value, "__wrapped__"):  # what numba's other decorators return
            parts = (value.__wrapped__,)
        case _:  # a built-in function, or an object that compiled code cannot use
            yield str(getattr(value, "__name__", ""))
    for part in parts:
        yield from _describe(part, names)
    yield "end"
