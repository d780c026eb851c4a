"""Which coefficients with Student-t priors need moves of their own."""

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from auglm.sampling.core.block import Block, Workspace
from auglm.sampling.core.gaussian import Core, condition
from auglm.sampling.core.layout import Layout
from auglm.sampling.core.student import LEAP, Tails, set_coefficient_prior
from auglm.sampling.core.system import System


def first_guess(layout: Layout) -> Tails | None:
    count, p = len(layout.priors.student), len(layout.priors.gaussian)
    return Tails(np.ones(count), np.ones(count), np.empty(0, LEAP), np.empty((0, 2, p + 1))) if count else None


def with_stretches(block: Block, tails: Tails | None, positions: np.ndarray) -> Tails | None:
    """For each coefficient whose draws spread about as widely as its prior, or more."""
    if not tails:
        return None
    layout, student, p = block.layout, block.layout.priors.student, len(block.layout.priors.gaussian)
    own = [c for c in block.system.coefficients if c.predictor in layout.W.table["predictor"]]
    inverse = np.linalg.inv(block_diag(*(np.eye(c.size) if c.basis is None else c.basis for c in own)))
    directions = np.pad((inverse @ np.linalg.pinv(student[:, :p] @ inverse)).T, [(0, 0), (0, 1)])
    z = positions[:, layout.index[layout.size - p : layout.size]] @ student[:, :p].T
    return tails._replace(stretches=np.stack([student[:, : p + 1], directions], axis=1)[z.std(axis=0) > 0.7].copy())


def with_leaps(block: Block, used: Workspace) -> Tails | None:
    if not (tails := used.tails):
        return None
    return tails._replace(
        leaps=_find_leaps(block.system, block.layout, used.core, used.state.current.theta, tails.weights)
    )


def _find_leaps(system: System, layout: Layout, core: Core, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each coefficient that may have two modes: the data are far from its prior, but too vague to overrule it.

    That depends on the other coefficients, which are tried all free, all held, and as a chain has them.
    """
    student, p, found = layout.priors.student, len(core.P), []
    nu, tau, spare_rows = student[:, p + 1], np.exp(-2 * theta[layout.sigma]) if system.conjugate else 1.0, np.inf
    given = layout.new_conditional()
    given.theta[:] = theta

    def condition_on(tried: np.ndarray) -> bool:
        set_coefficient_prior(layout.priors.gaussian, student, tried, core.P)
        condition(core, tau, given)
        return bool(np.isfinite(given.log_weight[0]))

    free = np.full_like(nu, 1e-12)
    if system.conjugate and not system.effects and system.y.shape[1] > p and condition_on(free):
        # sigma grows when a coefficient is held, so it is taken from least squares.
        spare_rows, squares = system.y.shape[1] - p, np.sum((system.y[0] - system.offset[0]) ** 2)
        tau = spare_rows / max(squares - given.c @ given.c / tau, 1e-12 * squares + 1e-300)
    for tried in (free, np.ones_like(nu), weights):
        if not condition_on(tried):
            continue
        whitened = solve_triangular(layout.coefficient_root(given), student[:, :p].T, trans="T")
        mean, variance = given.c[-p:] @ whitened - student[:, p], np.sum(whitened**2, axis=0)
        precision = np.maximum(1 / variance - tried, 1e-100)  # of z, were its own prior flat
        estimate = mean / variance / precision
        inflation = 1 + estimate**2 * precision / spare_rows
        far = (estimate**2 * precision > nu + 1) & (precision * variance > 1e-10)
        for j in np.flatnonzero(far & (np.abs(estimate) * precision / inflation < (nu + 1) / np.sqrt(nu))):
            found.append((j, -np.log1p(estimate[j] ** 2 / nu[j]), -np.log(inflation[j]) / 2))
    return np.array(found, LEAP)
