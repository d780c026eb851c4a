"""y ~ Normal(mu, sigma)."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from auglm.families.augmentations import CONJUGATE
from auglm.families.base import Auxiliary, Family, Outcome, Predictors
from auglm.families.links import Identity, Link, Log, Mean, PymcLaw, Tensor, spread
from auglm.numerics.jit import inline
from auglm.numerics.special import LOG_2PI, exp
from auglm.priors.prior import Prior


class Gaussian(Family):
    name = "gaussian"
    links: ClassVar[tuple[Link, ...]] = (Identity(), Log())
    auxiliary = Auxiliary("sigma", square="sigma2")
    schemes = {"identity": CONJUGATE}
    law = "Normal(mu, sigma)"
    support = "finite numbers"

    @staticmethod
    @inline
    def row(y: float, _: float, mean: Mean, log_sigma: float) -> tuple[float, float, float]:
        precision = exp(-2 * log_sigma)
        residual = y - mean.mu
        square = precision * residual * residual
        return -log_sigma - 0.5 * square, precision * residual * mean.d_mu, square - 1

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def supports(self, y: np.ndarray) -> np.ndarray:
        return np.isfinite(y)

    def statistics(self, outcome: Outcome) -> np.ndarray:
        return np.stack([self.typical(outcome), outcome.trials])

    def log_constant(self, outcome: Outcome) -> np.ndarray | float:
        return -LOG_2PI / 2

    def auxiliary_prior(self, outcome: Outcome, size: float) -> Prior:
        on_the_scale_of_y = isinstance(self.link, Identity)
        return Prior("Exponential", lam=1 / (size if on_the_scale_of_y else spread(self.typical(outcome))))

    def auxiliary_centre(self, outcome: Outcome) -> tuple[float, float]:
        return float(np.log(spread(self.typical(outcome)))), 2.5

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        return "Normal", {"mu": self.link.tensor_inverse(eta[0]), "sigma": np.exp(eta[1])}

    def variance(self, eta: Predictors) -> np.ndarray:
        return np.exp(2 * eta[1]) + np.zeros_like(eta[0])

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return self.link.inverse(eta[0]) + np.exp(eta[1]) * rng.standard_normal(eta[0].shape)
