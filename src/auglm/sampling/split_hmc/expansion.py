"""The slope and curvature of each row's log-likelihood, from which split HMC's approximation is made."""

import numpy as np

from auglm.families.likelihood import Likelihood, Tile
from auglm.numerics.jit import entry, inline
from auglm.numerics.vectors import add_scaled
from auglm.sampling.core.columns import TILE, predict
from auglm.sampling.core.gaussian import Rows


@inline
def _shift(x: np.ndarray, by: float, size: int) -> None:
    for i in range(size):
        x[i] += by


@entry
def expand(
    likelihood: Likelihood, rows: Rows, positions: np.ndarray, nudges: np.ndarray, tile: Tile, nudged: np.ndarray,
    eta: np.ndarray, score: np.ndarray, omega: np.ndarray,
) -> None:  # fmt: skip
    """Add to eta, score and omega the means over `positions` of each row's predictors, l' and -l''.

    Curvatures are differences of the score, which is accurate enough for a guide and spares each family its second
    derivatives.
    """
    n, weight = rows.y.shape[1], 1 / len(positions)
    for first in range(0, n, TILE):
        size = min(TILE, n - first)
        for s in range(len(positions)):
            predict(rows.W, positions[s], rows.offset, first, size, tile.eta)
            likelihood(rows.y, first, size, tile.eta, tile.log_p, tile.score)
            for m in range(len(eta)):
                add_scaled(weight, tile.eta[m], eta[m, first:], size)
                add_scaled(weight, tile.score[m], score[m, first:], size)
                _shift(tile.eta[m], nudges[m], size)
                likelihood(rows.y, first, size, tile.eta, tile.log_p, nudged)
                _shift(tile.eta[m], -nudges[m], size)
                for k in range(len(eta)):
                    add_scaled(-1.0, tile.score[k], nudged[k], size)
                    add_scaled(-weight / nudges[m], nudged[k], omega[m, k, first:], size)
