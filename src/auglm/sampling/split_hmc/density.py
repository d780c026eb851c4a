"""The true posterior density, in the coordinates (theta, u) that the Gaussian core defines by b = L⁻ᵀ(c + u)."""

from typing import NamedTuple

import numpy as np

from auglm.families.likelihood import Likelihood
from auglm.numerics.cholesky import solve
from auglm.numerics.jit import entry, inline_sum, kernel
from auglm.numerics.vectors import add_scaled, dot, set_scaled
from auglm.sampling.core.columns import TILE, add_transposed, predict
from auglm.sampling.core.gaps import impose_order, lift_gradient
from auglm.sampling.core.gaussian import Conditional, Core, Data, unwhiten
from auglm.sampling.core.local_scales import log_shrinkage
from auglm.sampling.core.prior import log_prior

U, B, FORCE = range(3)
"""The rows of a point: u, the b that it stands for, and the gradient in u of what the approximation leaves out."""


class Tile(NamedTuple):
    """Room for a likelihood's work on `TILE` rows."""

    eta: np.ndarray
    log_p: np.ndarray
    score: np.ndarray

    @classmethod
    def for_predictors(cls, count: int) -> Tile:
        return cls(np.empty((count, TILE)), np.empty(TILE), np.empty((count, TILE)))


@kernel
def copy_point(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(3):
        set_scaled(1.0, source[row], target[row], source.shape[1])


@inline_sum
def log_likelihood(likelihood: Likelihood, data: Data, b: np.ndarray, first: int, size: int, tile: Tile) -> float:
    """Of the `size` rows from `first` on. Leaves their scores in the tile."""
    predict(data.W, b, data.offset, first, size, tile.eta)
    likelihood(data.y, first, size, tile.eta, tile.log_p, tile.score)
    total = 0.0
    for i in range(size):
        total += tile.log_p[i]
    return total


@entry
def log_joint(
    likelihood: Likelihood, data: Data, core: Core, given: Conditional, tile: Tile, point: np.ndarray
) -> float:
    """The log-density at the conditional's theta and `point[U]`. Completes the point."""
    u, b, force, n = point[U], point[B], point[FORCE], data.y.shape[1]
    unwhiten(core.pattern, given.L, given.c, u, b)
    total = given.log_weight[0] + impose_order(core.gaps, b)
    total += log_prior(core.priors, core.P, given.Lambda, b, force)
    total += log_shrinkage(core.priors.shrunk, given.theta, core.local, b, force)
    for first in range(0, n, TILE):
        size = min(TILE, n - first)
        total += log_likelihood(likelihood, data, b, first, size, tile)
        add_transposed(data.W, tile.score, first, size, force)
    lift_gradient(core.gaps, b, force)
    solve(core.pattern, given.L, force)
    add_scaled(1.0, u, force, len(u))
    return total


@kernel
def reflect(
    likelihood: Likelihood, data: Data, core: Core, given: Conditional, tile: Tile, b: np.ndarray,
    normal: np.ndarray | None, momentum: np.ndarray,
) -> bool:  # fmt: skip
    """For a b that puts some rows outside a bounded link's range, reflect the momentum in that edge.

    The edge's `normal` is the direction in u that brings those rows back. Returns False if the link has no edge.
    """
    if normal is None:
        return False
    for j in range(len(normal)):
        normal[j] = 0.0
    for first in range(0, data.y.shape[1], TILE):
        size = min(TILE, data.y.shape[1] - first)
        log_likelihood(likelihood, data, b, first, size, tile)
        for m in range(len(tile.score)):
            for i in range(size):
                outside = m == 0 and np.isnan(tile.log_p[i])
                tile.score[m, i] = (-1.0 if tile.eta[0, i] > 0 else 1.0) if outside else 0.0
        add_transposed(data.W, tile.score, first, size, normal)
    solve(core.pattern, given.L, normal)
    add_scaled(-2 * dot(momentum, normal, len(b)) / dot(normal, normal, len(b)), normal, momentum, len(b))
    return True
