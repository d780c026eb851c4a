"""The loop that turns a family's formula for one row into a vectorised log-likelihood.

A likelihood is a compiled function `(y, first, size, eta, log_p, score)`. For the `size` rows from `first` on, it
reads the response statistics `y[:, first + i]` and the linear predictors `eta[:, i]`, and writes the log-density
`log_p[i]` (less any constant) and its derivatives `score[:, i]`. Outside the support, the log-density is NaN;
beyond the edge of a bounded link, the score also points back inside so strongly that it drowns every other row's.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from auglm.numerics.jit import pointer
from auglm.numerics.special import select
from auglm.sampling.core.columns import TILE

type Likelihood = Callable[[np.ndarray, int, int, np.ndarray, np.ndarray, np.ndarray], None]

VECTOR, MATRIX = types.float64[::1], types.float64[:, ::1]
_DROWNING = 1e50


class Tile(NamedTuple):
    """Room for a likelihood's work on `TILE` rows."""

    eta: np.ndarray
    log_p: np.ndarray
    score: np.ndarray

    @classmethod
    def for_predictors(cls, count: int) -> Tile:
        return cls(np.empty((count, TILE)), np.empty(TILE), np.empty((count, TILE)))


@cache
def compile_likelihood(function: Likelihood) -> Likelihood:
    return pointer(function, (MATRIX, types.int64, types.int64, MATRIX, VECTOR, MATRIX))


@cache
def likelihood_of_rows(
    row: Callable[..., Any], link: Callable[..., Any], predictors: int, shared: bool, bounded: bool
) -> Likelihood:
    """`row(y0, y1, link(eta0), eta1)` gives (log-density, d/d eta0, d/d eta1).

    When all rows share the second predictor, the compiler moves the work on it out of the loop.
    """

    def likelihood(y: np.ndarray, first: int, size: int, eta: np.ndarray, log_p: np.ndarray, score: np.ndarray) -> None:
        y0, y1 = y[0, first:], y[1, first:]
        eta0, eta1, score0, score1 = eta[0], eta[predictors - 1], score[0], score[predictors - 1]
        common = eta1[0]
        for i in range(size):
            value, score_mean, second = row(y0[i], y1[i], link(eta0[i]), common if shared else eta1[i])
            if bounded and np.isnan(value):
                score_mean, second = select(eta0[i] > 0, -_DROWNING, _DROWNING), 0.0
            log_p[i], score0[i] = value, score_mean
            if predictors == 2:
                score1[i] = second

    likelihood.__qualname__ = f"{row.__qualname__}_{link.__qualname__}_{shared}"
    return compile_likelihood(likelihood)
