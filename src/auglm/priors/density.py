"""The priors on scales, probabilities and correlations, as laws of an unconstrained x: the value's log, logit or atanh.

Every usual one is x = location + scale·z, where z has one of three standard laws.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from auglm.numerics.jit import inline

NORMAL, LOG_GAMMA, LOGIT_BETA = 0.0, 1.0, 2.0
"""z is standard normal, the log of a Gamma(a, 1), or the logit of a Beta(a, b)."""


class Density(NamedTuple):
    """All fields are floats, so that a kernel takes several densities as the rows of an array."""

    standard: float
    location: float = 0.0
    scale: float = 1.0
    a: float = 0.0
    b: float = 0.0

    def transformed(self, shift: float = 0.0, factor: float = 1.0) -> Density:
        """The law of shift + factor·x."""
        return self._replace(location=shift + factor * self.location, scale=factor * self.scale)

    @property
    def mean(self) -> Any:
        of_gammas = digamma(self.a) - (digamma(self.b) if self.standard == LOGIT_BETA else 0)
        return self.location + self.scale * (0 if self.standard == NORMAL else of_gammas)

    @property
    def sd(self) -> Any:
        of_gammas = polygamma(1, self.a) + (polygamma(1, self.b) if self.standard == LOGIT_BETA else 0)
        return abs(self.scale) * np.sqrt(1 if self.standard == NORMAL else of_gammas)

    @np.errstate(divide="ignore")
    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        z = rng.standard_normal(size) if self.standard == NORMAL else np.log(rng.standard_gamma(self.a, size))
        if self.standard == LOGIT_BETA:
            z -= np.log(rng.standard_gamma(self.b, size))
        return self.location + self.scale * z


def as_rows(densities: list[Density]) -> np.ndarray:
    return np.array(densities, float).reshape(-1, len(Density._fields))


@inline
def log_density(density: Any, x: Any) -> tuple[Any, Any]:
    """Less its constant, and its derivative; at a number or, from Python, at an array."""
    standard, location, scale, a, b = density
    z = (x - location) / scale
    if standard == NORMAL:
        return -z * z / 2, -z / scale
    if standard == LOG_GAMMA:
        gamma = np.exp(z)
        return a * z - gamma, (a - gamma) / scale
    softplus = np.logaddexp(0.0, z)
    return a * z - (a + b) * softplus, (a - (a + b) * np.exp(z - softplus)) / scale
