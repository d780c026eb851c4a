"""The geometry of a design matrix, found in one stable pass over its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_RANK_TOLERANCE = 1e-10  # far above rounding error, and far below the quartic term of a calendar year


@dataclass(frozen=True, eq=False)
class Span:
    means: np.ndarray
    centred: np.ndarray
    """A square root of the columns' covariance: `centred.T @ centred`."""
    scales: np.ndarray
    """Each column's sd or, for a constant column, its size."""

    @classmethod
    def of(cls, X: np.ndarray, weights: np.ndarray | None = None) -> Span:
        n, p = X.shape
        means = X.mean(axis=0) if weights is None else X[0] + weights @ (X - X[0]) / weights.sum()
        factors = np.broadcast_to(1.0 if weights is None else np.sqrt(weights / weights.mean())[:, None], (n, 1))
        root = np.zeros((p if n >= p else 0, p))
        step = max(2048, 4 * p)
        for first in range(0, n if p else 0, step):
            rows = slice(first, first + step)
            root = np.linalg.qr(np.vstack([root, (X[rows] - means) * factors[rows]]), mode="r")
        root /= np.sqrt(max(n - 1, 1))
        sds = np.linalg.norm(root, axis=0)
        constant = sds <= 1e-14 * np.abs(means)
        return cls(means, root * ~constant, np.where(constant, np.abs(means) + (means == 0), sds))

    def take(self, columns: np.ndarray) -> Span:
        if len(columns) == len(self.means):
            return self
        return Span(self.means[columns], self.centred[:, columns], self.scales[columns])

    @property
    def root(self) -> np.ndarray:
        """Nearly a square root of X'X/n."""
        return np.vstack([self.means, self.centred])

    @cached_property
    def null(self) -> np.ndarray:
        """The directions, in scaled coefficients, that move no row."""
        return null_space(self.root, self.scales)

    @cached_property
    def nearest_constant(self) -> tuple[np.ndarray, float]:
        """The coefficients that come nearest to a column of ones, and the root mean square by which they miss."""
        ones = np.eye(len(self.root), 1)[:, 0]
        beta = np.linalg.lstsq(self.root / self.scales, ones, rcond=1e-10)[0] / self.scales
        return beta, float(np.linalg.norm(self.root @ beta - ones))


def null_space(matrix: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span the null space of the columns divided by their scales."""
    scaled = matrix / scales
    scaled /= np.maximum(1, np.abs(scaled).max(axis=1, initial=0, keepdims=True))  # a row of means can be huge
    rank = int((np.linalg.svd(scaled, compute_uv=False) > _RANK_TOLERANCE).sum())
    return np.linalg.svd(scaled)[2][rank:] if rank < len(scales) else np.empty((0, rank))
