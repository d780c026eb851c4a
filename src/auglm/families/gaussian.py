"""y ~ Normal(mu, sigma)."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy.special import log_ndtr

from auglm.families.augmentations import CONJUGATE
from auglm.families.base import Family, Outcome, Parameter, Predictors
from auglm.families.likelihood import Numbers
from auglm.families.links import Identity, Link, Log, Mean, Probability, Probit, PymcLaw, Tensor, spread
from auglm.families.normal_schemes import log_sigma
from auglm.families.tails import Tails, log_between
from auglm.formula.arrays import Rows
from auglm.numerics.jit import inline
from auglm.numerics.special import LOG_2PI, exp
from auglm.priors.prior import Prior

_probit = Probit.compiled


def normal_tails(z: np.ndarray) -> Tails:
    return log_ndtr(z), log_ndtr(-z)


class Gaussian(Family):
    name = "gaussian"
    links: ClassVar[tuple[Link, ...]] = (Identity(), Log())
    schemes = {"identity": CONJUGATE}
    law = "Normal(mu, sigma)"
    support = "finite numbers"
    takes_errors, log_scale = True, staticmethod(log_sigma)

    @staticmethod
    @inline
    def row(statistics: Numbers, mean: Mean, others: Numbers) -> tuple[float, Numbers]:
        (y,), (log_sigma,) = statistics, others
        precision = exp(-2 * log_sigma)
        residual = y - mean.mu
        square = precision * residual * residual
        return -log_sigma - 0.5 * square, (precision * residual * mean.d_mu, square - 1)

    @staticmethod
    @inline
    def cut(value: float, statistics: Numbers, mean: Mean, others: Numbers) -> tuple[Probability, Numbers]:
        inverse_sigma = exp(-others[0])
        z = (value - mean.mu) * inverse_sigma
        return _probit(z), (-inverse_sigma * mean.d_mu, -z)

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

    def pymc_log_tails(self, y: np.ndarray, eta: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        from auglm.families.pymc_binomial import log_normal_cdf

        z = (self.cut_at(y) - self.link.tensor_inverse(eta[0])) * np.exp(-eta[1])
        return log_normal_cdf(z), log_normal_cdf(-z)

    def standardised(self, y: np.ndarray, eta: Predictors) -> np.ndarray:
        return (self.cut_at(y) - self.link.inverse(eta[0])) * np.exp(-eta[1])

    def log_tails(self, y: np.ndarray, eta: Predictors, trials: np.ndarray) -> Tails:
        return normal_tails(self.standardised(y, eta))

    def moments_between(self, low: np.ndarray, high: np.ndarray, eta: Predictors) -> tuple[np.ndarray, np.ndarray]:
        """The integral of z φ(z) is -φ(z), and that of z² φ(z) is Φ(z) - z φ(z)."""
        a, b = (self.standardised(end, eta) for end in (low, high))
        log_range = log_between(normal_tails(a), normal_tails(b))
        at_a, at_b = (np.exp(-(z * z + LOG_2PI) / 2 - log_range) for z in (a, b))
        first, second = at_a - at_b, 1 + np.nan_to_num(a) * at_a - np.nan_to_num(b) * at_b
        return self.link.inverse(eta[0]) + np.exp(eta[1]) * first, np.exp(2 * eta[1]) * (second - first**2)

    def variance(self, eta: Predictors) -> np.ndarray:
        return np.exp(2 * eta[1]) + np.zeros_like(eta[0])

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return self.link.inverse(eta[0]) + np.exp(eta[1]) * rng.standard_normal(eta[0].shape)
