"""The spline bases of `s()`, as in Wood (2017), "Generalized Additive Models", sections 5.3.2 and 5.5.1.

Each is a set of functions whose wiggliness is the sum of their coefficients' squares. What has no wiggliness is left
out: the constant, and for a thin plate the lines.
"""

from collections.abc import Callable, Iterator

import numpy as np

type Product = Callable[[np.ndarray], np.ndarray]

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


class ThinPlateCurve:
    """In one dimension η(r) = r³, and a thin-plate spline is a natural cubic one."""

    def __init__(self, distinct: np.ndarray, k: int) -> None:
        from scipy.interpolate import CubicHermiteSpline

        knots = _spread(distinct, k)
        self.centre, self.unit = knots.mean(), np.ptp(knots)
        self.knots = x = (knots - self.centre) / self.unit
        powers = x ** np.arange(4)[:, None, None]

        def signed_sums(delta: np.ndarray) -> np.ndarray:
            """Σ_j sign(x_i - x_j) x_j^p δ_j for each power p. With these, E δ takes linear time."""
            below = np.cumsum(powers * delta, axis=1)
            return 2 * below - below[:, -1:]

        def times_E(delta: np.ndarray) -> np.ndarray:
            s0, s1, s2, s3 = signed_sums(delta)
            return ((s0 * x - 3 * s1) * x + 3 * s2) * x - s3

        s0, s1, s2, _ = signed_sums(delta := _thin_plate(x, times_E, k))
        self.curve = CubicHermiteSpline(x[:, 0], times_E(delta), 3 * ((s0 * x - 2 * s1) * x + s2))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        x = (points[:, 0] - self.centre) / self.unit
        inside = np.clip(x, self.knots[0], self.knots[-1])
        values, beyond = self.curve(inside), inside != x
        values[beyond] += self.curve(inside[beyond], nu=1) * (x - inside)[beyond, None]
        return values

    def slopes(self, points: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        inside = np.clip((points[:, 0] - self.centre) / self.unit, self.knots[0], self.knots[-1])
        return self.curve(inside, nu=1) * velocity / self.unit


class ThinPlateSurface:
    """In two dimensions η(r) = r² log r². As in mgcv, r is in the data's units, which slightly sway the basis."""

    def __init__(self, distinct: np.ndarray, k: int) -> None:
        self.knots = _spread(distinct, k)
        E = np.vstack([*self._radial(self.knots)])
        self.delta = _thin_plate(self.knots, E.__matmul__, k)

    def _radial(self, points: np.ndarray) -> Iterator[np.ndarray]:
        """η from each point to each knot, a few points at a time."""
        from scipy.spatial.distance import cdist

        step = _CHUNK_CELLS // len(self.knots)
        for first in range(0, len(points), step):
            squares = cdist(points[first : first + step], self.knots, "sqeuclidean")
            yield squares * np.log(squares + 1e-300)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.vstack([eta @ self.delta for eta in self._radial(points)])

    def slopes(self, points: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        found, step = [], _CHUNK_CELLS // len(self.knots)
        for first in range(0, len(points), step):
            offsets, moving = points[first : first + step, None] - self.knots, velocity[first : first + step, None]
            in_squares = 1 + np.log(np.vecdot(offsets, offsets) + 1e-300)
            found.append((2 * np.vecdot(offsets, moving) * in_squares) @ self.delta)
        return np.vstack(found)


def _thin_plate(knots: np.ndarray, times_E: Product, k: int) -> np.ndarray:
    """Each column is the δ of one thin-plate regression spline (Wood, 2003).

    A thin-plate spline is Σ δ_j η(|x - x_j|) plus a line or plane, with δ orthogonal to those at the knots x_j. Its
    wiggliness is δ'Eδ for E_ij = η(|x_i - x_j|). Here δ is kept to the k eigenvectors of E that are largest in size.
    """
    U = _leading_eigenvectors(times_E, len(knots), k)
    lines = np.column_stack([np.ones(len(knots)), (knots - knots.mean(axis=0)) / knots.std(axis=0)])
    U = U @ np.linalg.svd(lines.T @ U)[2][lines.shape[1] :].T
    return U @ _whitening(U.T @ times_E(U))


def _spread(distinct: np.ndarray, k: int) -> np.ndarray:
    """The sorted distinct points or, if they are too many, an even sample with the outermost in it."""
    if len(distinct) <= MOST_KNOTS:
        return distinct
    share = np.clip(_KNOTS_PER_FUNCTION * k, _LEAST_KNOTS, MOST_KNOTS) / len(distinct)
    chosen = np.arange(len(distinct)) * _GOLDEN % 1 < share  # a fixed stride could pick one line of a grid
    chosen[distinct.argmin(axis=0)] = chosen[distinct.argmax(axis=0)] = True
    return distinct[chosen]


def _leading_eigenvectors(times_E: Product, size: int, k: int) -> np.ndarray:
    # A regular grid has tied eigenvalues. Rounding must not choose among them, or a saved fit would depend on it.
    nudge = 1 + 1e-7 * (start := generic(size, 1))
    unit = np.abs(times_E(start)).max()

    def nudged(vectors: np.ndarray) -> np.ndarray:
        return nudge * times_E(nudge * vectors.reshape(size, -1)) / unit

    if size > max(100, 8 * k):
        from scipy.sparse.linalg import LinearOperator, eigsh

        return eigsh(LinearOperator((size, size), nudged, dtype=float), k, v0=start[:, 0])[1]
    values, vectors = np.linalg.eigh(nudged(np.eye(size)))
    return vectors[:, np.argsort(-np.abs(values))[:k]]
