"""The true posterior density, in the coordinates (theta, u) that the Gaussian core defines by b = L⁻ᵀ(c + u)."""

import numpy as np

from auglm.families.likelihood import Likelihood, Tile
from auglm.numerics.cholesky import Pattern, multiply_transposed, solve
from auglm.numerics.jit import entry, inline_sum, kernel
from auglm.numerics.vectors import add_scaled, set_scaled
from auglm.sampling.core.columns import TILE, add_transposed, predict
from auglm.sampling.core.gaussian import Core, Rows, colour
from auglm.sampling.core.prior import log_prior

U, B, FORCE = range(3)
"""The rows of a point: u, the b that it stands for, and the gradient in u of what the approximation leaves out."""


@kernel
def copy_point(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(3):
        set_scaled(1.0, source[row], target[row], source.shape[1])


@inline_sum
def log_likelihood(likelihood: Likelihood, rows: Rows, b: np.ndarray, first: int, size: int, tile: Tile) -> float:
    """Of the `size` rows from `first` on. Leaves their scores in the tile."""
    predict(rows.W, b, rows.offset, first, size, tile.eta)
    likelihood(rows.y, first, size, tile.eta, tile.log_p, tile.score)
    total = 0.0
    for i in range(size):
        total += tile.log_p[i]
    return total


@entry
def log_joint(likelihood: Likelihood, rows: Rows, core: Core, tile: Tile, point: np.ndarray) -> float:
    """The log-density at the core's theta and `point[U]`. Completes the point."""
    u, b, force = point[U], point[B], point[FORCE]
    colour(core, u, b)
    total, n = core.of_theta[0] + log_prior(core.priors, core.P, core.Lambda, b, force), rows.y.shape[1]
    for first in range(0, n, TILE):
        size = min(TILE, n - first)
        total += log_likelihood(likelihood, rows, b, first, size, tile)
        add_transposed(rows.W, tile.score, first, size, force)
    solve(core.pattern, core.L, force)
    add_scaled(1.0, u, force, len(u))
    return total


@entry
def whiten(pattern: Pattern, L: np.ndarray, c: np.ndarray, point: np.ndarray) -> None:
    """u = Lᵀ b - c."""
    multiply_transposed(pattern, L, point[B], point[U])
    add_scaled(-1.0, c, point[U], len(c))
