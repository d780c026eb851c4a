"""The Gaussian approximation to the rows that guides split HMC."""

from typing import NamedTuple

import numpy as np

from auglm.engines.layout import columns_of
from auglm.engines.system import System
from auglm.kernels.columns import predict
from auglm.kernels.prior import scalar_log_prior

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

    def concave(self) -> "Approximation":
        """Without the terms that could make W'ΩW indefinite."""
        return self._replace(omega=np.abs(self.omega) * np.eye(len(self.omega))[:, :, None])


def approximate(system: System, positions: np.ndarray) -> Approximation:
    """Match the mean slope and curvature of each row's log-likelihood over these positions.

    At a single position this is Taylor's expansion. Curvatures are differences of the score, which is accurate
    enough for a guide and spares each family its second derivatives.
    """
    M, n = system.offset.shape
    W, likelihood = columns_of(system, list(system.effects), list(system.coefficients)), system.likelihood
    omega, log_p = np.zeros((M, M, n)), np.empty(n)
    total_score, total_eta, eta, score, nudged = np.zeros((5, M, n))
    for position in positions:
        predict(W, position, system.offset, 0, n, eta)
        likelihood(system.y, 0, n, eta, log_p, score)
        total_score += score
        total_eta += eta
        for m in range(M):
            eta[m] += _NUDGE * system.sizes[m]
            likelihood(system.y, 0, n, eta, log_p, nudged)
            eta[m] -= _NUDGE * system.sizes[m]
            omega[m] += score - nudged
    omega /= _NUDGE * len(positions) * np.array(system.sizes)[:, None, None]
    omega = (omega + omega.transpose(1, 0, 2)) / 2 if M > 1 else omega
    if (curvature := system.family.edge_curvature(system.y, total_eta[0] / len(positions))) is not None:
        omega[0, 0] = curvature
    omega[~np.isfinite(omega)] = 0

    auxiliary = 0.0, 0.0
    for prior in system.auxiliary_prior.view(np.recarray):
        x = positions[:, system.coefficients[-1].first].mean()
        slope = scalar_log_prior(prior, x)[1]
        bend = (slope - scalar_log_prior(prior, x + 1e-5)[1]) / 1e-5
        auxiliary = bend, slope + bend * x
    return Approximation(
        np.ascontiguousarray(omega), total_score / len(positions), total_eta / len(positions), auxiliary
    )
