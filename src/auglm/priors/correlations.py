"""Correlation matrices by their partial correlations, which LKJ makes independent (Lewandowski and others, 2009)."""

from typing import Any

import numpy as np

from auglm.numerics.jit import inline
from auglm.priors.density import LOGIT_BETA, Density


def lkj_densities(k: int, eta: float) -> list[Density]:
    """Of atanh of each partial correlation below the diagonal, row by row. Each is a symmetric beta on (-1, 1)."""
    shapes = [eta + (k - 2 - column) / 2 for row in range(k) for column in range(row)]
    return [Density(LOGIT_BETA, scale=0.5, a=shape, b=shape) for shape in shapes]


@inline
def set_correlation_factor(z: Any, k: int, R: np.ndarray) -> None:
    """The lower triangle of the Cholesky factor R, from z = atanh of the partial correlations.

    From Python, each entry may also be an array of draws or a PyTensor variable.
    """
    pair = 0
    for row in range(k):
        length = 1.0
        for column in range(row):
            R[row, column] = length * np.tanh(z[pair])
            length = length / np.cosh(z[pair])
            pair += 1
        R[row, row] = length


def correlation_factors(z: np.ndarray, k: int) -> np.ndarray:
    """Shaped (..., k, k), from z shaped (..., pair)."""
    R = np.zeros((k, k, *z.shape[:-1]))
    set_correlation_factor(np.moveaxis(z, -1, 0), k, R)
    return np.moveaxis(R, (0, 1), (-2, -1))
