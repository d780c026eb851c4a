"""The prior on b, which is Gaussian given theta and the local scales of any shrinkage priors.

theta holds, for each block of group effects, its log sds and then atanh of its partial correlations.
"""

import math
from typing import NamedTuple

import numpy as np

from auglm.numerics.jit import kernel, record
from auglm.numerics.vectors import add_scaled, dot
from auglm.priors.correlations import set_correlation_factor
from auglm.priors.density import log_density
from auglm.sampling.core.structures import Structures, add_structured_gradient

EFFECTS = record(first=np.int64, levels=np.int64, k=np.int64, theta=np.int64)
"""k correlated effects per level, at b[first + a * levels + level]. Their covariance starts at theta[theta]."""
KNOWN = -1
"""In place of `theta`, for a known covariance."""

_LEAST_PIVOT = 1e-5
"""Any nearer to a singular correlation, rounding would swamp b' Lambda b, and could hold a chain there."""


class Priors(NamedTuple):
    gaussian: np.ndarray
    """[P0 | P0 b0] of the coefficients, which follow the effects in b."""
    shrunk: np.ndarray
    """A `SHRUNK` for each coefficient with a shrinkage prior."""
    effects: np.ndarray
    theta: np.ndarray
    """A `Density` for each entry of theta."""
    constants: np.ndarray
    """The entries of b that are parameters with no formula."""
    of_constants: np.ndarray
    """A `Density` for each of those."""
    structures: Structures | None = None
    """The effects whose levels are related. They are not among `effects`."""


@kernel
def set_effects_precision(theta: np.ndarray, k: int, R: np.ndarray, R_inverse: np.ndarray, Lambda: np.ndarray) -> float:
    """Lambda = (D R R' D)⁻¹, for the sds D and the correlations' Cholesky factor R. Returns ½ log det Lambda."""
    set_correlation_factor(theta[k:], k, R)
    half_log_det = 0.0
    for c in range(k):
        half_log_det -= theta[c] + math.log(R[c, c]) if R[c, c] > _LEAST_PIVOT else np.nan
        R_inverse[c, c] = 1 / R[c, c]
        for a in range(c):
            total = 0.0
            for t in range(a, c):
                total -= R[c, t] * R_inverse[t, a]
            R_inverse[c, a] = total * R_inverse[c, c]
    for a in range(k):
        for c in range(a + 1):
            total = 0.0
            for t in range(a, k):
                total += R_inverse[t, a] * R_inverse[t, c]
            Lambda[a, c] = Lambda[c, a] = total * math.exp(-theta[a] - theta[c])
    return half_log_det


@kernel
def log_prior(priors: Priors, P: np.ndarray, Lambda: np.ndarray, b: np.ndarray, gradient: np.ndarray) -> float:
    """log p(b | theta), less its normalising constant and any shrinkage priors. Sets `gradient`."""
    p, total = len(P), 0.0
    q = len(b) - p
    for j in range(q):
        gradient[j] = 0.0
    for j in range(len(priors.effects)):
        block = priors.effects[j]
        for a in range(block.k):
            for c in range(block.k):
                source, target = b[block.first + c * block.levels :], gradient[block.first + a * block.levels :]
                add_scaled(-Lambda[j, a, c], source, target, block.levels)
    add_structured_gradient(priors.structures, Lambda, b, gradient)
    for a in range(p):
        gradient[q + a] = P[a, p] - dot(P[a], b[q:], p)
        total += P[a, p] * b[q + a]
    total = 0.5 * (total + dot(gradient, b, len(b)))
    for j in range(len(priors.constants)):
        value, slope = log_density(priors.of_constants[j], b[priors.constants[j]])
        total += value
        gradient[priors.constants[j]] += slope
    return total
