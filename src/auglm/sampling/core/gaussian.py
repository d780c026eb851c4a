"""The Gaussian conditional that every sampler shares.

The linear predictor is eta = offset + W b, where b stacks the group effects γ and the coefficients β, and W = [Z X].
The scales, theta, are the logs of the group sds and atanh of their partial correlations. Given theta, b has the prior
N(b0, P0⁻¹). If row i contributes kappa_i eta_i - omega_i eta_i²/2 to the log-density, then

    b | theta ~ N(V (P0 b0 + h), V),  where V⁻¹ = P0 + A,  A = W'ΩW  and  h = W'(kappa - Ω offset).

V is never formed. With the Cholesky factor V⁻¹ = L L' and c = L⁻¹(P0 b0 + h), a draw is b = L⁻ᵀ(c + u) for standard
normal u, and the same L and c give the density of theta with b integrated out (Rue and Held, 2005).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from auglm.numerics.cholesky import Pattern, add_to_ties, factorise, multiply_transposed, solve, solve_transposed, tie
from auglm.numerics.jit import entry, kernel, section
from auglm.numerics.vectors import add_scaled, dot, set_scaled
from auglm.priors.density import log_density
from auglm.sampling.core.columns import TILE, Columns, add_transposed
from auglm.sampling.core.local_scales import log_local_prior, log_unit, variance
from auglm.sampling.core.prior import KNOWN, Priors, set_effects_precision
from auglm.sampling.core.structures import add_structured_precision

NO_PRECISION = 1e-60
"""Stands in for zero, as for a column of zeros, so that a variance stays finite."""


class Data(NamedTuple):
    y: np.ndarray
    """The family's statistics for each row, such as (successes, trials)."""
    offset: np.ndarray
    W: Columns


class Core(NamedTuple):
    """The data's A and h, and the priors: all that the conditional of b depends on, but for theta."""

    pattern: Any
    """A and L are flat arrays of their non-zero entries, and this says where each lies."""
    priors: Priors
    A: np.ndarray
    h: np.ndarray
    P: np.ndarray
    """The coefficients' part of [P0 | P0 b0], without the shrinkage priors."""
    local: np.ndarray
    """The log of each shrunk coefficient's local scale."""
    work: np.ndarray
    """Room for two small matrices."""
    gaps: np.ndarray
    """Those between thresholds, which split HMC keeps open by a change of coordinates. See `gaps.py`."""


class Conditional(NamedTuple):
    """b | theta, for one theta."""

    theta: np.ndarray
    Lambda: np.ndarray
    """The effects' part of P0: the precision of a level's effects for each block, then any structures' weights."""
    L: np.ndarray
    """The Cholesky factor of V⁻¹, with its diagonal stored as reciprocals."""
    c: np.ndarray
    """L⁻¹(P0 b0 + h)."""
    log_weight: np.ndarray
    """One number: log p(theta) + ½ log det P0 - log det L. Adding ½ c'c gives theta's density with b integrated out."""


@entry
def linear_term(
    W: Columns, offset: np.ndarray, omega: np.ndarray, kappa: np.ndarray, residual: np.ndarray, h: np.ndarray
) -> float:
    """h = W' r for r = kappa - Ω offset, by way of `residual`, which is room for one tile. Returns Σ r²."""
    n, squares = kappa.shape[1], 0.0
    for j in range(len(h)):
        h[j] = 0.0
    for first in range(0, n, TILE):
        size = min(TILE, n - first)
        for m in range(len(kappa)):
            r = residual[m]
            set_scaled(1.0, kappa[m, first:], r, size)
            for k in range(len(kappa)):
                weight, known = omega[m, k, first:], offset[k, first:]
                for i in range(size):
                    r[i] -= weight[i] * known[i]
            squares += dot(r, r, size)
        add_transposed(W, residual, first, size, h)
    return squares


@kernel
def _add_shrinkage(core: Core, theta: np.ndarray, L: np.ndarray) -> float:
    """Add each shrunk coefficient's 1/v to the diagonal. Returns Σ log p(log λ) + log N(0; centre, v)."""
    total = 0.0
    for j in range(len(core.local)):
        prior = core.priors.shrunk[j]
        precision = 1 / variance(prior, log_unit(prior, theta) + core.local[j])
        L[tie(core.pattern, prior.at, prior.at)] += precision
        total += log_local_prior(prior, core.local[j]) + (math.log(precision) - precision * prior.centre**2) / 2
    return total


@section
def factorise_precision(core: Core, tau: float, given: Conditional) -> None:
    """L L' = P0 + tau A, at the conditional's theta. tau is 1, or 1/sigma² for a Gaussian response."""
    priors, pattern, L, P, theta = core.priors, core.pattern, given.L, core.P, given.theta
    set_scaled(tau, core.A, L, len(L))
    total = _add_shrinkage(core, theta, L)
    for j in range(len(theta)):
        total += log_density(priors.theta[j], theta[j])[0]
    for j in range(len(priors.effects)):
        block, Lambda = priors.effects[j], given.Lambda[j]
        if block.theta != KNOWN:
            own = theta[block.theta :]
            total += block.levels * set_effects_precision(own, block.k, core.work[0], core.work[1], Lambda)
        for a in range(block.k):
            for c in range(a, block.k):
                j_a, j_c = block.first + a * block.levels, block.first + c * block.levels
                add_to_ties(pattern, j_a, j_c, block.levels, Lambda[a, c], L)
    total += add_structured_precision(priors.structures, theta, given.Lambda, L)
    for a in range(len(P)):
        column = pattern.trunk[len(pattern.trunk) - len(P) + a]
        for below in range(column.depth):
            L[column.start + below] += P[a, a + below]
    given.log_weight[0] = total - factorise(pattern, L)


@section
def solve_for_mean(core: Core, tau: float, given: Conditional) -> None:
    """c = L⁻¹(P0 b0 + tau h), so that the conditional mean is L⁻ᵀ c."""
    c, p = given.c, len(core.P)
    set_scaled(tau, core.h, c, len(c))
    for a in range(p):
        c[len(c) - p + a] += core.P[a, p]
    for j in range(len(core.local)):
        prior = core.priors.shrunk[j]
        c[prior.at] += prior.centre / variance(prior, log_unit(prior, given.theta) + core.local[j])
    solve(core.pattern, given.L, c)


@entry
def condition(core: Core, tau: float, given: Conditional) -> None:
    """Factorise the precision at `given.theta`, which sets the rest of `given`."""
    factorise_precision(core, tau, given)
    solve_for_mean(core, tau, given)


@kernel
def evidence_for(j: int, core: Core, tau: float, b: np.ndarray) -> tuple[float, float]:
    """The mean and variance of the coefficient b[j] given the rest of b, were its shrinkage prior flat."""
    p, pull = len(core.P), core.h[j]
    own = j - (len(b) - p)
    for i in range(len(b)):
        pull -= core.A[tie(core.pattern, min(i, j), max(i, j))] * b[i]
    slope = tau * pull + core.P[own, p] - dot(core.P[own], b[len(b) - p :], p)
    error = 1 / (tau * core.A[tie(core.pattern, j, j)] + core.P[own, own] + NO_PRECISION)
    return b[j] + error * slope, error


@kernel
def copy_conditional(source: Conditional, target: Conditional) -> None:
    set_scaled(1.0, source.theta, target.theta, len(source.theta))
    set_scaled(1.0, source.L, target.L, len(source.L))
    set_scaled(1.0, source.c, target.c, len(source.c))
    target.log_weight[0] = source.log_weight[0]
    for j in range(len(source.Lambda)):
        for a in range(source.Lambda.shape[1]):
            set_scaled(1.0, source.Lambda[j, a], target.Lambda[j, a], source.Lambda.shape[2])


@entry
def unwhiten(pattern: Pattern, L: np.ndarray, c: np.ndarray, u: np.ndarray, b: np.ndarray) -> None:
    """b = L⁻ᵀ(c + u)."""
    for j in range(len(b)):
        b[j] = c[j] + u[j]
    solve_transposed(pattern, L, b)


@entry
def whiten(pattern: Pattern, L: np.ndarray, c: np.ndarray, b: np.ndarray, u: np.ndarray) -> None:
    """u = Lᵀ b - c."""
    multiply_transposed(pattern, L, b, u)
    add_scaled(-1.0, c, u, len(c))
