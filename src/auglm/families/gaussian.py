"""y ~ Normal(mu, sigma)."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from auglm.families.augmentations import CONJUGATE
from auglm.families.base import Family, Outcome, Parameter, Predictors
from auglm.families.likelihood import Numbers
from auglm.families.links import Identity, Link, Log, Mean, PymcLaw, Tensor, spread
from auglm.formula.arrays import Rows
from auglm.numerics.jit import inline
from auglm.numerics.special import LOG_2PI, exp
from auglm.priors.prior import Prior


class Gaussian(Family):
    name = "gaussian"
    links: ClassVar[tuple[Link, ...]] = (Identity(), Log())
    schemes = {"identity": CONJUGATE}
    law = "Normal(mu, sigma)"
    support = "finite numbers"

    @staticmethod
    @inline
    def row(statistics: Numbers, mean: Mean, others: Numbers) -> tuple[float, Numbers]:
        (y,), (log_sigma,) = statistics, others
        precision = exp(-2 * log_sigma)
        residual = y - mean.mu
        square = precision * residual * residual
        return -log_sigma - 0.5 * square, (precision * residual * mean.d_mu, square - 1)

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def supports(self, y: np.ndarray) -> np.ndarray:
        return np.isfinite(y)

    def statistics(self, outcome: Outcome) -> np.ndarray:
        return self.typical(outcome)[None]

    def log_constant(self, outcome: Outcome) -> np.ndarray | float:
        return -LOG_2PI / 2

    def least_size(self, rows: Rows) -> float:
        """If each row's sd is known, the usual distance between two rows. A few can agree far better by chance."""
        noise = rows.others.get("sigma")
        if noise is None or noise.columns or not isinstance(self.link, Identity):
            return 0.0
        return float(np.sqrt(2 * np.exp(2 * noise.offset).mean()))

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        sd = spread(self.typical(outcome))
        prior = Prior("Exponential", lam=1 / (size if isinstance(self.link, Identity) else sd))
        return [Parameter("sigma", Log(), np.log(sd), prior=prior, square="sigma2")]

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        return "Normal", {"mu": self.link.tensor_inverse(eta[0]), "sigma": np.exp(eta[1])}

    def variance(self, eta: Predictors) -> np.ndarray:
        return np.exp(2 * eta[1]) + np.zeros_like(eta[0])

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return self.link.inverse(eta[0]) + np.exp(eta[1]) * rng.standard_normal(eta[0].shape)
