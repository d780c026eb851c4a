"""The Gaussian approximation to the rows that guides split HMC."""

from typing import NamedTuple

import numpy as np

from auglm.families.likelihood import Tile
from auglm.sampling.core.gaussian import Rows
from auglm.sampling.core.layout import columns_of
from auglm.sampling.core.prior import scalar_log_prior
from auglm.sampling.core.system import System
from auglm.sampling.split_hmc.expansion import expand

_NUDGE = 1e-7


class Approximation(NamedTuple):
    """Row i contributes kappa_i·eta_i - eta_i·omega_i·eta_i/2, with one entry of eta for each predictor."""

    omega: np.ndarray
    score: np.ndarray
    eta: np.ndarray
    auxiliary: tuple[float, float]
    """(omega, kappa) for the prior of a scalar auxiliary parameter."""

    @property
    def kappa(self) -> np.ndarray:
        return self.score + np.einsum("mkn,kn->mn", self.omega, self.eta)

    def concave(self) -> Approximation:
        """Without the terms that could make W'ΩW indefinite."""
        return self._replace(omega=np.abs(self.omega) * np.eye(len(self.omega))[:, :, None])


def approximate(system: System, positions: np.ndarray) -> Approximation:
    """Match the mean slope and curvature of each row's log-likelihood over these positions.

    At a single position this is Taylor's expansion.
    """
    M, n = system.offset.shape
    rows = Rows(system.y, system.offset, columns_of(system, list(system.effects), list(system.coefficients)))
    eta, score, omega = np.zeros((M, n)), np.zeros((M, n)), np.zeros((M, M, n))
    nudges, tile = _NUDGE * np.array(system.sizes), Tile.for_predictors(M)
    expand(system.likelihood, rows, positions, nudges, tile, np.empty_like(tile.score), eta, score, omega)
    omega = np.ascontiguousarray((omega + omega.transpose(1, 0, 2)) / 2) if M > 1 else omega
    if (curvature := system.family.edge_curvature(system.y, eta[0])) is not None:
        omega[0, 0] = curvature
    omega[~np.isfinite(omega)] = 0

    auxiliary = 0.0, 0.0
    if len(system.auxiliary_prior):
        prior, x = system.auxiliary_prior[0], positions[:, system.coefficients[-1].first].mean()
        slope = scalar_log_prior(prior, x)[1]
        bend = (slope - scalar_log_prior(prior, x + 1e-5)[1]) / 1e-5
        auxiliary = bend, slope + bend * x
    return Approximation(omega, score, eta, auxiliary)
