"""A model as the compiled samplers see it: arrays, and one vector `position` that holds every parameter."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from auglm.families.base import Family
from auglm.families.likelihood import Likelihood


class Coefficients(NamedTuple):
    """Adjacent entries of the position that multiply adjacent rows of `System.values`."""

    predictor: int
    values: int
    first: int
    gaussian: np.ndarray
    """[precision | linear term]."""
    student: np.ndarray
    """As in `kernels.prior.Priors`."""
    basis: np.ndarray | None = None
    """Turns these entries into the model's own coefficients, less a constant, if they differ."""

    @property
    def size(self) -> int:
        return len(self.gaussian)


class Effects(NamedTuple):
    """k correlated effects for each level of a factor, at position[first + stride * level + (0..k)], with mean zero."""

    predictor: int
    values: int
    factor: int
    first: int
    stride: int
    k: int
    theta: int
    """Where its log sds and then its partial correlations lie in theta."""
    precision: np.ndarray | None = None
    """If the covariance is known, in which case it has no entries in theta."""

    @property
    def theta_size(self) -> int:
        return 0 if self.precision is not None else self.k * (self.k + 1) // 2


@dataclass(frozen=True, eq=False)
class System:
    family: Family
    y: np.ndarray
    """The family's statistics, shaped (2, rows)."""
    offset: np.ndarray
    """(predictors, rows)."""
    values: np.ndarray
    """(columns, rows): every column that multiplies a parameter."""
    codes: np.ndarray
    """(factors, rows), as uint32."""
    levels: tuple[int, ...]
    coefficients: tuple[Coefficients, ...]
    """The last is the scalar auxiliary parameter, if `auxiliary_prior` has an entry."""
    effects: tuple[Effects, ...]
    auxiliary_prior: np.ndarray
    theta_priors: np.ndarray
    """theta is the end of the position."""
    conjugate: bool
    """Whether the response is Gaussian with one sigma, whose log is then the last entry of theta."""
    start: np.ndarray
    """A position inside the support."""
    sizes: tuple[float, ...]
    """The natural size of each predictor."""

    @property
    def likelihood(self) -> Likelihood:
        return self.family.likelihood(shared_auxiliary=len(self.auxiliary_prior) > 0 or self.conjugate)

    @property
    def first_theta(self) -> int:
        return len(self.start) - len(self.theta_priors)
