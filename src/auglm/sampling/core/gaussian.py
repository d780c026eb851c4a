"""The Gaussian core that every sampler shares.

Let row i contribute kappa_i eta_i - omega_i eta_i²/2, with eta = offset + W b. With A = W'ΩW and
h = W'(kappa - Ω offset), b given theta is Gaussian with precision Q = A + prior precision. One factor Q = L L' and
c = L⁻¹(h + prior linear term) give both a draw, b = L⁻ᵀ(c + u) for standard normal u, and the density of theta with
b integrated out.
"""

from typing import NamedTuple

import numpy as np

from auglm.numerics.cholesky import Pattern, factorise, solve, solve_transposed, spacing
from auglm.numerics.jit import entry, inline, section
from auglm.numerics.vectors import dot, set_scaled
from auglm.sampling.core.columns import TILE, Columns, add_transposed
from auglm.sampling.core.prior import Priors, scalar_log_prior, set_effects_precision


class Rows(NamedTuple):
    y: np.ndarray
    offset: np.ndarray
    W: Columns


class Core(NamedTuple):
    pattern: Pattern
    priors: Priors
    A: np.ndarray
    h: np.ndarray
    P: np.ndarray
    """The coefficients' prior, as [precision | linear term]."""
    Lambda: np.ndarray
    """The prior precision of each block of effects, and one spare matrix to work in."""
    L: np.ndarray
    c: np.ndarray
    of_theta: np.ndarray
    """What `condition` last returned."""


@entry
def linear_term(rows: Rows, omega: np.ndarray, kappa: np.ndarray, residual: np.ndarray, h: np.ndarray) -> float:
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
                weight, offset = omega[m, k, first:], rows.offset[k, first:]
                for i in range(size):
                    r[i] -= weight[i] * offset[i]
            squares += dot(r, r, size)
        add_transposed(rows.W, residual, first, size, h)
    return squares


@entry
def condition(core: Core, theta: np.ndarray, tau: float) -> float:
    """Set L and c for this theta, with the rows' terms multiplied by tau.

    Returns log p(theta) + ½ log det (prior precision) - log det L. Adding ½ c'c gives the log-density of theta
    with b integrated out.
    """
    priors, pattern, L, P = core.priors, core.pattern, core.L, core.P
    set_scaled(tau, core.A, L, len(L))
    total = 0.0
    for j in range(len(theta)):
        total += scalar_log_prior(priors.theta[j], theta[j])[0]
    for j in range(len(priors.effects)):
        block, Lambda = priors.effects[j], core.Lambda[j]
        if block.theta >= 0:
            total += block.levels * set_effects_precision(theta[block.theta :], block.k, core.Lambda[-1], Lambda)
        for a in range(block.k):
            for c in range(a, block.k):
                j_a, j_c, precision = block.first + a * block.levels, block.first + c * block.levels, Lambda[a, c]
                origin, tier, gap = pattern.origin[j_a:], pattern.tier[j_c:], spacing(pattern, j_a)
                for level in range(block.levels):
                    L[origin[level] + gap * tier[level]] += precision
    for a in range(len(P)):
        column = pattern.trunk[len(pattern.trunk) - len(P) + a]
        for below in range(column.depth):
            L[column.start + below] += P[a, a + below]
    core.of_theta[0] = total - factorise(pattern, L)
    recentre(core, tau)
    return core.of_theta[0]


@section
def recentre(core: Core, tau: float) -> None:
    """Set c after h has changed."""
    c, p = core.c, len(core.P)
    set_scaled(tau, core.h, c, len(c))
    for a in range(p):
        c[len(c) - p + a] += core.P[a, p]
    solve(core.pattern, core.L, c)


@inline
def colour(core: Core, u: np.ndarray, b: np.ndarray) -> None:
    """b = L⁻ᵀ(c + u). `u` may be `b`."""
    for j in range(len(b)):
        b[j] = core.c[j] + u[j]
    solve_transposed(core.pattern, core.L, b)
