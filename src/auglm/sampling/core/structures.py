"""The structured effects' part of the prior precision: Σ w_j(theta) S_j, as `terms/precision.py` defines it.

A model with no such effects passes None for `structures`, and compiles none of this.
"""

import math
from typing import NamedTuple

import numpy as np

from auglm.numerics.jit import inline, kernel, record

WEIGHT = record(sd=np.int64, rho=np.int64, low=float, high=float, a=float, b=float, rank=float)
"""`sd` and `rho` are entries of theta."""
TIE = record(row=np.uint32, column=np.uint32, place=np.uint32, weight=np.uint32, value=float)
"""An entry of one triangle of some S_j, with its place in L."""

_LEAST_DENOMINATOR = 1e-10
"""Any nearer to a singular prior, rounding would swamp b' P0 b, and could hold a chain there."""


class Structures(NamedTuple):
    weights: np.ndarray
    ties: np.ndarray

    def quadratic(self, Lambda: np.ndarray, b: np.ndarray) -> float:
        """b' P0 b over the structured effects."""
        row, column, w = self.ties["row"], self.ties["column"], Lambda[-len(self.weights) :, 0, 0]
        return np.sum(w[self.ties["weight"]] * self.ties["value"] * b[row] * b[column] * (1 + (row != column)))


@inline
def add_structured_precision(
    structures: Structures | None, theta: np.ndarray, Lambda: np.ndarray, L: np.ndarray
) -> float:
    """Add it to L, and return half its log-determinant. The weights are kept as the last blocks of Lambda."""
    if structures is None:
        return 0.0
    return _add_precision(structures, theta, Lambda[len(Lambda) - len(structures.weights) :], L)


@inline
def add_structured_gradient(
    structures: Structures | None, Lambda: np.ndarray, b: np.ndarray, gradient: np.ndarray
) -> None:
    """gradient -= P0 b."""
    if structures is not None:
        _add_gradient(structures.ties, Lambda[len(Lambda) - len(structures.weights) :], b, gradient)


@kernel
def _add_precision(structures: Structures, theta: np.ndarray, w: np.ndarray, L: np.ndarray) -> float:
    half_log_det = 0.0
    for j in range(len(w)):
        weight = structures.weights[j]
        rho = weight.low + (weight.high - weight.low) / (1 + math.exp(-theta[weight.rho]))
        denominator = 1 - rho**weight.b if weight.b else 1.0
        w[j, 0, 0] = math.exp(-2 * theta[weight.sd]) * rho**weight.a / denominator
        if weight.rank:
            is_usable = denominator > _LEAST_DENOMINATOR
            half_log_det += 0.5 * weight.rank * math.log(w[j, 0, 0]) if is_usable else np.nan
    for t in range(len(structures.ties)):
        tie = structures.ties[t]
        L[tie.place] += w[tie.weight, 0, 0] * tie.value
    return half_log_det


@kernel
def _add_gradient(ties: np.ndarray, w: np.ndarray, b: np.ndarray, gradient: np.ndarray) -> None:
    for t in range(len(ties)):
        tie = ties[t]
        precision = w[tie.weight, 0, 0] * tie.value
        gradient[tie.row] -= precision * b[tie.column]
        if tie.row != tie.column:
            gradient[tie.column] -= precision * b[tie.row]
