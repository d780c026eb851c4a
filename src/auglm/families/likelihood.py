"""The loop that turns a family's formula for one row into a vectorised log-likelihood."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from numba import types

from auglm.numerics.jit import inline, pointer

type Numbers = tuple[Any, ...]
type Row = Callable[[Numbers, Any, Numbers], tuple[float, Numbers]]
"""Compiled. From a row's statistics, the link's values at the first predictor, and the other predictors, to the
log-density less any constant, and its derivative in each predictor. Outside the support, the log-density is NaN."""

type Cut = Callable[[float, Numbers, Any, Numbers], tuple[Any, Numbers]]
"""Compiled, for a family whose distribution function is an inverse link at some z. From a value and the arguments of
a `Row`, to that link's `Probability`, and the derivative of z in each predictor."""

type Likelihood = Callable[[np.ndarray, int, int, np.ndarray, np.ndarray, np.ndarray], None]
"""Compiled: `(y, first, size, eta, log_p, score)`. For each i below `size`, it reads the statistics `y[:, first + i]`
and the predictors `eta[:, i]`, and writes `log_p[i]` and `score[:, i]`."""

VECTOR, MATRIX = types.float64[::1], types.float64[:, ::1]


@inline
def _nothing(array: np.ndarray, i: int, shared: Numbers) -> Numbers:
    return ()


@cache
def _column_reader(constant: tuple[bool, ...]) -> Callable[[np.ndarray, Any, Numbers], Numbers]:
    """A function that gives `array[:, i]` as a tuple, taking the `constant` entries from `shared`.

    numba builds a tuple only from a known number of parts, so there is one function for each length.
    """
    if not constant:
        return _nothing
    read_earlier, last, is_constant = _column_reader(constant[:-1]), len(constant) - 1, constant[-1]

    @inline
    def read(array: np.ndarray, i: int, shared: Numbers) -> Numbers:
        return read_earlier(array, i, shared) + (shared[last] if is_constant else array[last, i],)

    return read


def as_callee[F: Callable[..., Any]](function: F) -> F:
    """A copy that compiled code may call. The original is left as it is, so that its place in the cache stays."""
    return inline(FunctionType(function.__code__, function.__globals__, closure=function.__closure__))  # type: ignore[return-value]


def compile_likelihood(function: Likelihood) -> Likelihood:
    return pointer(function, (MATRIX, types.int64, types.int64, MATRIX, VECTOR, MATRIX))


@cache
def likelihood_of_rows(row: Row, link: Callable[..., Any], statistics: int, constant: tuple[bool, ...]) -> Likelihood:
    """The compiler moves the work on `constant` predictors out of the loop."""
    count = len(constant)
    read_y, read_all, read_eta = map(_column_reader, [(False,) * statistics, (False,) * count, constant])
    unused = (0.0,) * max(statistics, count)

    def likelihood(y: np.ndarray, first: int, size: int, eta: np.ndarray, log_p: np.ndarray, score: np.ndarray) -> None:
        shared = read_all(eta, 0, unused)
        for i in range(size):
            predictors = read_eta(eta, i, shared)
            log_p[i], scores = row(read_y(y, np.uint64(first + i), unused), link(predictors[0]), predictors[1:])
            for m in range(count):
                score[m, i] = scores[m]

    return likelihood
