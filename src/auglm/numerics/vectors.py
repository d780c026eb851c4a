"""Loops over the first `size` entries of vectors. As kernels they are vectorised once, not again in every caller."""

import numpy as np

from auglm.numerics.jit import kernel


@kernel
def dot(x: np.ndarray, y: np.ndarray, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += x[i] * y[i]
    return total


@kernel
def add_scaled(weight: float, x: np.ndarray, out: np.ndarray, size: int) -> None:
    for i in range(size):
        out[i] += weight * x[i]


@kernel
def set_scaled(weight: float, x: np.ndarray, out: np.ndarray, size: int) -> None:
    for i in range(size):
        out[i] = weight * x[i]
