"""The two spline bases of `s()`, as in Wood (2017), "Generalized Additive Models", sections 5.3.2 and 5.5.1.

Each is a set of functions whose wiggliness is the sum of their coefficients' squares. What has no wiggliness is left
out: the constant, and for a thin plate the lines.
"""

from collections.abc import Iterator

import numpy as np

MOST_KNOTS = 2000
"""mgcv's number. It takes a random sample of any more distinct points, so then there is no one basis to match."""
_LEAST_KNOTS, _KNOTS_PER_FUNCTION = 500, 20
_CHUNK_CELLS = 2**15
_GOLDEN = (5**0.5 - 1) / 2


def generic(rows: int, columns: int) -> np.ndarray:
    """Numbers with no symmetry that a basis could share, and the same on every machine."""
    return np.cos(np.sqrt(2) * np.outer(np.arange(1, rows + 1) ** 1.5, np.sqrt(np.arange(2, columns + 2))))


def _whitening(penalty: np.ndarray, unpenalised: int = 0) -> np.ndarray:
    """W with W' penalty W = I."""
    values, vectors = np.linalg.eigh(penalty)
    if not values[unpenalised] > 1e-14 * values[-1]:
        raise ValueError(
            "the values are too bunched for so large a basis. Use a smaller k, or a transformation such as log(x)."
        )
    return vectors[:, unpenalised:] / np.sqrt(values[unpenalised:])


class Cyclic:
    """Periodic cubic splines on k evenly spaced knots, of which the first and the last are the same place."""

    def __init__(self, period: float, k: int) -> None:
        from scipy.interpolate import CubicSpline

        knots, at_knots = np.linspace(0, 1, k), np.eye(k - 1)[np.arange(k) % (k - 1)]
        bends = CubicSpline(knots, at_knots, bc_type="periodic")(knots, nu=2)
        left, right = bends[:-1], bends[1:]  # f'' is linear between knots, which gives the integral of its square
        penalty = 2 * left.T @ left + left.T @ right + right.T @ left + 2 * right.T @ right
        self.period, self.curve = period, CubicSpline(knots, at_knots @ _whitening(penalty, 1), bc_type="periodic")

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.curve(points[:, 0] / self.period)

    def slopes(self, points: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        """The derivatives, as each point moves at its velocity."""
        return self.curve(points[:, 0] / self.period, nu=1) * velocity / self.period


class ThinPlate:
    """Thin-plate regression splines (Wood, 2003) in one or two dimensions.

    A thin-plate spline is Σ δ_j η(|x - x_j|) plus a line or plane, with δ orthogonal to those at the knots x_j. Its
    wiggliness is δ'Eδ for E_ij = η(|x_i - x_j|). Here δ is kept to the k eigenvectors of E that are largest in size.
    """

    def __init__(self, distinct: np.ndarray, k: int) -> None:
        knots = _spread(distinct, k)
        self.centre = knots.mean(axis=0)
        self.unit = 1.0 if knots.shape[1] > 1 else float(np.ptp(knots))
        self.knots = knots = (knots - self.centre) / self.unit
        E = np.vstack([_radial(offsets) for offsets in self._offsets(knots)])
        U, lines = _leading_eigenvectors(E, k), np.column_stack([np.ones(len(knots)), knots / knots.std(axis=0)])
        U = U @ np.linalg.svd(lines.T @ U)[2][lines.shape[1] :].T
        self.delta = U @ _whitening(U.T @ E @ U)
        self.curve = None
        if knots.shape[1] == 1:  # it is then a natural cubic spline, and a row costs the same however many the knots
            from scipy.interpolate import CubicHermiteSpline

            slopes = self._sum_of_slopes(knots, np.ones_like(knots))
            self.curve = CubicHermiteSpline(knots[:, 0], E @ self.delta, slopes)

    def _offsets(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """Each point less each knot, shaped (dimension, point, knot), a few points at a time."""
        step, knots = _CHUNK_CELLS // len(self.knots), np.ascontiguousarray(self.knots.T)
        for first in range(0, len(x), step):
            yield np.ascontiguousarray(x[first : first + step].T)[:, :, None] - knots[:, None]

    def _sum_of_slopes(self, x: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        gradients = np.concatenate([_radial_gradient(offsets) @ self.delta for offsets in self._offsets(x)], axis=1)
        return np.einsum("dnk,nd->nk", gradients, velocity)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        x = (points - self.centre) / self.unit
        if self.curve is None:
            return np.vstack([_radial(offsets) @ self.delta for offsets in self._offsets(x)])
        inside = np.clip(x[:, 0], self.knots[0, 0], self.knots[-1, 0])
        values, beyond = self.curve(inside), inside != x[:, 0]
        values[beyond] += self.curve(inside[beyond], nu=1) * (x[beyond] - inside[beyond, None])
        return values

    def slopes(self, points: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        """The derivatives, as each point moves at its velocity."""
        x, velocity = (points - self.centre) / self.unit, velocity / self.unit
        if self.curve is None:
            return self._sum_of_slopes(x, velocity)
        return self.curve(np.clip(x[:, 0], self.knots[0, 0], self.knots[-1, 0]), nu=1) * velocity


def _radial(offsets: np.ndarray) -> np.ndarray:
    """η(r), up to a factor: r³ on a line, and r² log r² in a plane."""
    squares = np.einsum("dnk,dnk->nk", offsets, offsets)
    return squares * (np.abs(offsets[0]) if len(offsets) == 1 else np.log(squares + 1e-300))


def _radial_gradient(offsets: np.ndarray) -> np.ndarray:
    if len(offsets) == 1:
        return 3 * offsets * np.abs(offsets)
    return 2 * offsets * (1 + np.log(np.sum(offsets**2, axis=0) + 1e-300))


def _spread(distinct: np.ndarray, k: int) -> np.ndarray:
    """The sorted distinct points or, if they are too many, an even sample with the outermost in it."""
    if len(distinct) <= MOST_KNOTS:
        return distinct
    share = np.clip(_KNOTS_PER_FUNCTION * k, _LEAST_KNOTS, MOST_KNOTS) / len(distinct)
    chosen = np.arange(len(distinct)) * _GOLDEN % 1 < share  # a fixed stride could pick one line of a grid
    chosen[distinct.argmin(axis=0)] = chosen[distinct.argmax(axis=0)] = True
    return distinct[chosen]


def _leading_eigenvectors(E: np.ndarray, k: int) -> np.ndarray:
    # A regular grid has tied eigenvalues. Rounding must not choose among them, or a saved fit would depend on it.
    nudge = 1 + 1e-7 * (start := generic(len(E), 1))
    nudged = nudge * E * nudge.T
    if len(E) > max(200, 8 * k):
        from scipy.sparse.linalg import eigsh

        return eigsh(nudged / np.abs(E).max(), k, v0=start[:, 0])[1]
    values, vectors = np.linalg.eigh(nudged)
    return vectors[:, np.argsort(-np.abs(values))[:k]]
