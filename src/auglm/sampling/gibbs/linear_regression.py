"""Independent draws for a linear regression with Gaussian priors on its coefficients, and any prior on sigma.

The conjugate sweep draws sigma with b integrated out, and then b. Without group effects the first is a law in one
dimension, which can be tabulated, so no sweep depends on the one before.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from auglm.priors.density import log_density
from auglm.sampling.core.system import System
from auglm.sampling.gibbs.sweep import MOST_SQUARES

_PIECES = np.arange(1, 8) / 8
_BATCH = 2**14  # numbers drawn at once: few enough to stay in the processor's cache


def can_draw_directly(system: System) -> bool:
    return system.sigma is not None and not system.effects and not len(system.coefficients[-1].shrunk)


def draw_directly(system: System, rng: np.random.Generator, positions: np.ndarray) -> None:
    """Fill `positions`, shaped (chain, draw, parameter), with log sigma | y and then b | sigma, y.

    In a basis where W'W = diag(A) and the prior precision is diag(P), each b_j is independent given tau = 1/sigma²,
    with precision Q_j = tau A_j + P_j and mean (tau h_j + l_j)/Q_j, where h = W'y and l is the prior's linear term.
    """
    y, (coefficients,) = system.y[0] - system.offset[0], system.coefficients
    n, p, squares = system.observations, coefficients.size, y @ y + (1e-6 * system.sizes[0]) ** 2
    W, prior = system.values[:p], coefficients.gaussian
    gram = W @ W.T
    turn = eigh(prior[:, :p], prior[:, :p] + gram / system.sizes[0] ** 2, check_finite=False)[1]
    A, P = (np.maximum(np.vecdot(turn.T, turn.T @ matrix), 0) for matrix in (gram, prior[:, :p]))
    h, linear, on_sigma = W @ y @ turn, prior[:, p] @ turn, system.theta_priors[0]

    def conditional(log_sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Q and Q times the mean, with a column for each sigma."""
        tau = np.exp(-2 * log_sigma)
        return A[:, None] * tau + P[:, None], h[:, None] * tau + linear[:, None]

    def log_marginal(log_sigma: np.ndarray) -> np.ndarray:
        Q, pull = conditional(log_sigma)
        of_rows = -n * log_sigma - np.exp(-2 * log_sigma) * (y @ y) / 2
        return log_density(on_sigma, log_sigma)[0] + of_rows + (pull**2 / Q - np.log(Q)).sum(axis=0) / 2

    guess, least = system.start[p], np.log(squares / MOST_SQUARES) / 2
    near = guess + np.linspace(-6, 11, 530) / np.sqrt(2 * max(n - p, 1))
    grid, below = tabulate(log_marginal, np.union1d(least + np.arange(0, 80, 0.5), near[near > least]))
    rows = positions.reshape(-1, p + 1)
    for batch in np.array_split(rows, 1 + min(rows.size // _BATCH, len(rows) // 500)):
        # The table is much quicker to read in order, and a shuffle makes the draws independent again.
        batch[:, p] = log_sigma = rng.permutation(np.interp(np.sort(rng.random(len(batch))), below, grid))
        Q, pull = conditional(log_sigma)
        batch[:, :p] = ((pull + np.sqrt(Q) * rng.standard_normal(Q.shape)) / Q).T @ turn.T


def tabulate(log_p: Callable[[np.ndarray], np.ndarray], grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A finer grid, and the share of the mass below each point. Cells are split until the trapezoid rule misplaces
    about 2e-6 of the mass in any, and until every peak is resolved, since a narrow one can rise far between points."""
    for _ in range(20):
        with np.errstate(all="ignore"):
            heights = np.fmax(log_p(grid), -1e150)
        density, rises = np.exp(heights - heights.max()), np.diff(heights)
        mass = (density[1:] + density[:-1]) * np.diff(grid)
        before, after = np.append(0, rises[:-1]), np.append(rises[1:], 0)
        steep = np.maximum(np.abs(rises), np.maximum(np.abs(before), np.abs(after)))
        at_peak = ((before > 0) & (rises <= 0)) | ((rises >= 0) & (after < 0))
        rough = (mass * np.minimum(steep, 10) ** 2 > 2e-5 * mass.sum()) | (at_peak & (steep > 1))
        coarse, below = grid, np.append(0, mass.cumsum() / mass.sum())
        if not rough.any():
            break
        grid = np.union1d(grid, grid[:-1][rough, None] + np.diff(grid)[rough, None] * _PIECES)
    return coarse, below
