"""Coordinates in which thresholds cannot fall out of order.

Split HMC moves in a b whose thresholds x are free. Working outwards from the one that is held at zero, each
difference d of the x becomes the gap g exp(d/g - 1) between two true thresholds. Near its typical value g, the gap is
d itself, so the Gaussian approximation serves both. A class with few rows or none then has no edge to run into.
"""

import math

import numpy as np

from auglm.numerics.cholesky import Pattern
from auglm.numerics.jit import entry, kernel, record
from auglm.numerics.sparse_cholesky import SparsePattern

GAP = record(outer=np.int64, inner=np.int64, typical=float)
"""The gap b[outer] - b[inner], which is negative below the fixed threshold. Inner gaps come first."""
FIXED = -1
"""In place of `inner`, for the threshold that is held at zero."""
NO_GAPS = np.empty(0, GAP)


@kernel
def _to_differences(gaps: np.ndarray, b: np.ndarray) -> None:
    for j in range(len(gaps) - 1, -1, -1):
        if gaps[j].inner != FIXED:
            b[gaps[j].outer] -= b[gaps[j].inner]


@kernel
def impose_order(gaps: np.ndarray, b: np.ndarray) -> float:
    """From free thresholds to true ones, in place. Returns the log-Jacobian."""
    _to_differences(gaps, b)
    log_jacobian = 0.0
    for j in range(len(gaps)):
        gap = gaps[j]
        z = b[gap.outer] / gap.typical - 1
        b[gap.outer] = gap.typical * math.exp(z) + (b[gap.inner] if gap.inner != FIXED else 0.0)
        log_jacobian += z
    return log_jacobian


@entry
def lift_order(gaps: np.ndarray, b: np.ndarray) -> None:
    """From true thresholds to free ones, in place."""
    _to_differences(gaps, b)
    for j in range(len(gaps)):
        gap = gaps[j]
        difference = gap.typical * (1 + math.log(b[gap.outer] / gap.typical))
        b[gap.outer] = difference + (b[gap.inner] if gap.inner != FIXED else 0.0)


@kernel
def lift_gradient(gaps: np.ndarray, b: np.ndarray, gradient: np.ndarray) -> None:
    """From the gradient in the true thresholds of b to that in the free ones, with the log-Jacobian's added."""
    for j in range(len(gaps) - 1, -1, -1):
        if gaps[j].inner != FIXED:
            gradient[gaps[j].inner] += gradient[gaps[j].outer]
    for j in range(len(gaps)):
        gap = gaps[j]
        width = b[gap.outer] - (b[gap.inner] if gap.inner != FIXED else 0.0)
        gradient[gap.outer] = (gradient[gap.outer] * width + 1) / gap.typical
        if gap.inner != FIXED:
            gradient[gap.inner] -= gradient[gap.outer]


def expand_jacobian(
    gaps: np.ndarray, b: np.ndarray, pattern: Pattern | SparsePattern, A: np.ndarray, h: np.ndarray
) -> np.ndarray:
    """Add to A and h the Taylor expansion at b of the Jacobian, Σ log |gap|. Returns the gaps with b's as typical."""
    gaps = gaps.copy()
    for j, (outer, inner, _) in enumerate(gaps.tolist()):
        gaps["typical"][j] = width = b[outer] - (b[inner] if inner != FIXED else 0.0)
        slopes = {outer: 1 / width} | ({inner: -1 / width} if inner != FIXED else {})
        for first, slope in slopes.items():
            h[first] += 2 * slope
            for second in (other for other in slopes if other >= first):
                A[pattern.origin[first] + pattern.tier[second]] += slope * slopes[second]
    return gaps
