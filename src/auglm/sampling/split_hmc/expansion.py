"""The slope and curvature of each row's log-likelihood, from which split HMC's approximation is made."""

from typing import NamedTuple

import numpy as np

from auglm.families.likelihood import Likelihood
from auglm.numerics.jit import entry, inline
from auglm.numerics.vectors import add_scaled
from auglm.sampling.core.columns import TILE, predict
from auglm.sampling.core.gaussian import Data
from auglm.sampling.core.layout import columns_of
from auglm.sampling.core.system import System
from auglm.sampling.split_hmc.density import Tile

_NUDGE = 1e-7


class Expansion(NamedTuple):
    """Row i contributes kappa_i·eta_i - eta_i·omega_i·eta_i/2, with one entry of eta for each predictor."""

    omega: np.ndarray
    score: np.ndarray
    eta: np.ndarray

    @property
    def kappa(self) -> np.ndarray:
        return self.score + np.einsum("mkn,kn->mn", self.omega, self.eta)

    @property
    def is_concave(self) -> bool:
        """Plainly so. With several predictors, positive entries can still make an indefinite matrix."""
        return len(self.omega) == 1 and self.omega.min() >= 0

    def concave(self) -> Expansion:
        """Without the terms that could make W'ΩW indefinite."""
        return self._replace(omega=np.abs(self.omega) * np.eye(len(self.omega))[:, :, None])


def expand(system: System, positions: np.ndarray) -> Expansion:
    """Match the mean slope and curvature of each row's log-likelihood over these positions.

    At a single position this is Taylor's expansion.
    """
    (M, n), positions = system.offset.shape, system.order.with_mean_gaps(positions) if system.order else positions
    data = Data(system.y, system.offset, columns_of(system, system.effects, system.coefficients))
    eta, score, omega = np.zeros((M, n)), np.zeros((M, n)), np.zeros((M, M, n))
    nudges, tile = _NUDGE * np.array(system.sizes), Tile.for_predictors(M)
    _add_means(system.likelihood, data, positions, nudges, tile, np.empty_like(tile.score), eta, score, omega)
    omega = np.ascontiguousarray((omega + omega.transpose(1, 0, 2)) / 2) if M > 1 else omega
    if (curvature := system.family.edge_curvature(system.y, eta[0])) is not None:
        omega[0, 0] = curvature
    omega[~np.isfinite(omega)] = 0
    return Expansion(omega, score, eta)


@inline
def _shift(x: np.ndarray, by: float, size: int) -> None:
    for i in range(size):
        x[i] += by


@entry
def _add_means(
    likelihood: Likelihood, data: Data, positions: np.ndarray, nudges: np.ndarray, tile: Tile, nudged: np.ndarray,
    eta: np.ndarray, score: np.ndarray, omega: np.ndarray,
) -> None:  # fmt: skip
    """Add to eta, score and omega the means over `positions` of each row's predictors, l' and -l''.

    Curvatures are differences of the score, which is accurate enough here and spares each family its second
    derivatives.
    """
    n, weight = data.y.shape[1], 1 / len(positions)
    for first in range(0, n, TILE):
        size = min(TILE, n - first)
        for s in range(len(positions)):
            predict(data.W, positions[s], data.offset, first, size, tile.eta)
            likelihood(data.y, first, size, tile.eta, tile.log_p, tile.score)
            for m in range(len(eta)):
                add_scaled(weight, tile.eta[m], eta[m, first:], size)
                add_scaled(weight, tile.score[m], score[m, first:], size)
                _shift(tile.eta[m], nudges[m], size)
                likelihood(data.y, first, size, tile.eta, tile.log_p, nudged)
                _shift(tile.eta[m], -nudges[m], size)
                for k in range(len(eta)):
                    add_scaled(-1.0, tile.score[k], nudged[k], size)
                    add_scaled(-weight / nudges[m], nudged[k], omega[m, k, first:], size)
