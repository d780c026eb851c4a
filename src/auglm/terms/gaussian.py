"""What a term is to a sampler: some columns, whose coefficients b have a Gaussian prior given its hyperparameters."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from auglm.priors.correlations import correlation_factors
from auglm.priors.density import Density
from auglm.priors.mixtures import ScaleMixture
from auglm.terms.precision import Precision


class DenseGaussian(NamedTuple):
    """Adds X b to the predictor."""

    name: str
    X: np.ndarray
    conditioning: np.ndarray
    """An upper triangular R with R'R roughly the posterior precision of the `plain` entries, given the rest."""
    level: np.ndarray
    """The b that comes nearest to adding one to every row."""
    normal: np.ndarray
    """A row [r | shift] for each r·b - shift ~ N(0, 1)."""
    densities: tuple[Density, ...] = ()
    """If given, the prior of each entry of b."""
    mixtures: tuple[tuple[np.ndarray, ScaleMixture], ...] = ()
    """Some entries of b, and their shrinkage prior."""

    @property
    def shrunk(self) -> np.ndarray:
        return np.concatenate([np.empty(0, int), *(columns for columns, _ in self.mixtures)])

    @property
    def plain(self) -> np.ndarray:
        return np.delete(np.arange(self.X.shape[1]), self.shrunk)


class GroupedGaussian(NamedTuple):
    """Adds Z[i] (mean + b[codes[i]]) to row i, where each level's b is an independent normal with mean zero.

    For each block of correlated columns, theta has their log sds and then atanh of their partial correlations.
    """

    name: str
    Z: np.ndarray
    codes: np.ndarray
    levels: int
    blocks: tuple[int, ...]
    densities: tuple[Density, ...] = ()
    """The prior of each entry of theta."""
    start: tuple[float, ...] = ()
    mean: np.ndarray | None = None
    precision: np.ndarray | None = None
    """If it is known, there is one block and no theta."""
    structure: Precision | None = None
    """If the levels are not independent: their joint precision, for one column. It says what theta is."""


class PenalisedGaussian(NamedTuple):
    """Adds Z b to the predictor, where b ~ N(0, sd² I) and theta is log sd.

    Its prior is that of a factor with a level for each column, so b is shaped (level, 1).
    """

    name: str
    Z: np.ndarray
    densities: tuple[Density]
    start: tuple[float]

    @property
    def levels(self) -> int:
        return self.Z.shape[1]

    @property
    def blocks(self) -> tuple[int]:
        return (1,)


class OrderedGaussian(NamedTuple):
    """Increasing thresholds, which stand in for the intercept of some slopes β whose columns have been centred.

    Its b is the thresholds and then x̄·β, and its prior is restricted to their order.
    """

    name: str
    slopes: str
    """The name of their `DenseGaussian`."""
    means: np.ndarray
    counts: np.ndarray
    """The rows in each class."""
    start: np.ndarray
    """For the thresholds less x̄·β."""
    normal: np.ndarray
    """A row [r | shift] for each r·b - shift ~ N(0, 1)."""

    @property
    def anchor(self) -> int:
        """The threshold that divides the rows most evenly, and so is known best."""
        return int(np.abs(np.cumsum(self.counts)[:-1] - self.counts.sum() / 2).argmin())


type AnyGaussian = DenseGaussian | GroupedGaussian | PenalisedGaussian


def theta_by_block(theta: np.ndarray, blocks: tuple[int, ...]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each block's entries for its sds and for its correlations, from theta on the last axis."""
    sizes = [size for k in blocks for size in (k, k * (k - 1) // 2)]
    parts = [theta[..., end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)]
    return list(zip(parts[::2], parts[1::2], strict=True))


def scales_of(theta: np.ndarray, blocks: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The sds, and the Cholesky factor of the correlations of all the columns."""
    log_sds, partials = zip(*theta_by_block(theta, blocks), strict=True)
    R = np.zeros((*theta.shape[:-1], sum(blocks), sum(blocks)))
    for z, k, end in zip(partials, blocks, accumulate(blocks), strict=True):
        R[..., end - k : end, end - k : end] = correlation_factors(z, k)
    return np.exp(np.concatenate(log_sds, axis=-1)), R


def holders(inner: np.ndarray, levels: int, outer: np.ndarray) -> np.ndarray | None:
    """From two factors' codes, the level of `outer` that holds each of the `levels` of `inner`; None if not nested."""
    holder = np.zeros(levels, outer.dtype)
    holder[inner] = outer
    return holder if np.array_equal(holder[inner], outer) else None
