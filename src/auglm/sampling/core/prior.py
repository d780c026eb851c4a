"""The prior on b, which is Gaussian given theta and the weights of any Student-t coefficients.

theta holds, for each block of group effects, its log sds and then atanh of its partial correlations.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from auglm.numerics.jit import inline, kernel
from auglm.numerics.vectors import add_scaled, dot

SCALAR_PRIOR = ("a", "b", "c", "d", "e", "f", "centre", "precision")
"""The log-density a x - b exp(c x) - d log(1 + exp(e x + f)) - precision (x - centre)²/2. On the unconstrained
scale, every usual prior for a scale, a probability or a partial correlation has this form."""

EFFECTS = np.dtype([(name, np.int64) for name in ("first", "levels", "k", "theta")])
"""k correlated effects per level, at b[first + a * levels + level]. `theta` is -1 for a known covariance."""


class Priors(NamedTuple):
    gaussian: np.ndarray
    """[P | P mean] of the coefficients, which are the last entries of b."""
    student: np.ndarray
    """A row [r | shift | nu] for each r·coefficients - shift ~ StudentT(nu)."""
    effects: np.ndarray
    theta: np.ndarray
    """A row of `SCALAR_PRIOR` for each entry of theta."""
    auxiliary: np.ndarray
    """A row of `SCALAR_PRIOR` for the last entry of b, if that is the family's auxiliary parameter."""


@inline
def scalar_log_prior(prior: np.ndarray, x: Any) -> tuple[Any, Any]:
    """The log-density and its derivative, at a number or, from Python, at an array."""
    a, b, c, d, e, f, centre, precision = prior
    value, slope = a * x - 0.5 * precision * (x - centre) ** 2, a - precision * (x - centre)
    if b != 0:
        term = b * np.exp(c * x)
        value, slope = value - term, slope - c * term
    if d != 0:
        t = e * x + f
        softplus = np.logaddexp(0.0, t)
        value, slope = value - d * softplus, slope - d * e * np.exp(t - softplus)
    return value, slope


@kernel
def set_effects_precision(theta: np.ndarray, k: int, R: np.ndarray, Lambda: np.ndarray) -> float:
    """Lambda = (D R R' D)⁻¹, for the sds D and the correlations' Cholesky factor R. Returns ½ log det Lambda."""
    half_log_det, pair = 0.0, k
    for c in range(k):
        length = sd = math.exp(theta[c])
        for a in range(c):
            R[c, a] = length * math.tanh(theta[pair])
            length /= math.cosh(theta[pair])
            pair += 1
        # Any nearer to a singular correlation, rounding would swamp b' Lambda b, and could hold a chain there.
        half_log_det -= math.log(length) if length > 1e-5 * sd else np.nan
        for a in range(c):  # row c of (D R)⁻¹, in place
            total = 0.0
            for t in range(a, c):
                total -= R[c, t] * R[t, a]
            R[c, a] = total / length
        R[c, c] = 1 / length
    for a in range(k):
        for c in range(k):
            total = 0.0
            for t in range(max(a, c), k):
                total += R[t, a] * R[t, c]
            Lambda[a, c] = total
    return half_log_det


@kernel
def log_prior(priors: Priors, P: np.ndarray, Lambda: np.ndarray, b: np.ndarray, gradient: np.ndarray) -> float:
    """log p(b | theta, lambda), less its normalising constant. Sets `gradient`."""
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
    for a in range(p):
        gradient[q + a] = P[a, p] - dot(P[a], b[q:], p)
        total += P[a, p] * b[q + a]
    total = 0.5 * (total + dot(gradient, b, len(b)))
    if len(priors.auxiliary):
        value, slope = scalar_log_prior(priors.auxiliary[0], b[-1])
        total += value
        gradient[-1] += slope
    return total
