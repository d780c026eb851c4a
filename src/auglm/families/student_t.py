"""y ~ StudentT(nu, mu, sigma): a regression that outliers hardly move."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import betaln, stdtr

from auglm.families.augmentations import Scheme
from auglm.families.base import Outcome, Parameter, Predictors
from auglm.families.gaussian import Gaussian
from auglm.families.likelihood import Numbers
from auglm.families.links import Log, Mean, PymcLaw, Tensor
from auglm.families.normal_schemes import log_sigma, scale_mixture
from auglm.families.tails import Tails, log_between, logs
from auglm.families.wording import STUDENT
from auglm.numerics.jit import inline
from auglm.numerics.special import exp, log1p, stirling_error
from auglm.priors.prior import Prior


class StudentT(Gaussian):
    name = "student_t"
    schemes = {"identity": Scheme("scale mixture", partial(scale_mixture, log_sigma), "lambda", wording=STUDENT)}
    law = "StudentT(nu, mu, sigma)"
    cut = None  # type: ignore[assignment]

    @staticmethod
    @inline
    def row(statistics: Numbers, mean: Mean, others: Numbers) -> tuple[float, Numbers]:
        (y,), (log_sigma, log_nu) = statistics, others
        # Written with Stirling's error, it tends smoothly to the normal as nu grows.
        half_nu, precision, residual = exp(log_nu) / 2, exp(-2 * log_sigma), y - mean.mu
        (error_above, d_error_above), (error, d_error) = stirling_error(half_nu + 0.5), stirling_error(half_nu)
        gain, square = half_nu * log1p(0.5 / half_nu), precision * residual * residual
        misfit, weight = log1p(square * (0.5 / half_nu)), (half_nu + 0.5) / (half_nu + square / 2)
        log_p = gain - 0.5 + error_above - error - log_sigma - (half_nu + 0.5) * misfit
        d_log_nu = gain + half_nu * (d_error_above - d_error - 0.5 / (half_nu + 0.5) - misfit) + weight * square / 2
        return log_p, (weight * precision * residual * mean.d_mu, weight * square - 1, d_log_nu)

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        nu = Parameter("nu", Log(), np.log(7), 1.5, Prior("Gamma", alpha=2, beta=0.1), has_limit=True)
        return [*super().other_parameters(outcome, size), nu]

    def given_outliers(self, sd: float) -> tuple[float, ...]:
        return np.log(sd), 0.0

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        return "StudentT", super().pymc_law(eta, trials)[1] | {"nu": np.exp(eta[2])}

    def pymc_log_tails(self, y: np.ndarray, eta: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        import pytensor.tensor as pt

        z, nu = (y - self.link.tensor_inverse(eta[0])) * np.exp(-eta[1]), np.exp(eta[2])
        far = pt.betainc(nu / 2, 0.5, nu / (nu + z**2 + 1e-12)) / 2  # at z = 0 its slope would be 0 × infinity
        return pt.log(pt.switch(z < 0, far, 1 - far)), pt.log(pt.switch(z < 0, 1 - far, far))

    def log_tails(self, y: np.ndarray, eta: Predictors, trials: np.ndarray) -> Tails:
        z = self.standardised(y, eta)
        far = stdtr(np.exp(eta[2]), -np.abs(z))
        return logs(np.where(z < 0, far, 1 - far), np.where(z < 0, 1 - far, far))

    @np.errstate(all="ignore")
    def moments_between(self, low: np.ndarray, high: np.ndarray, eta: Predictors) -> tuple[np.ndarray, np.ndarray]:
        """With g(z) = (nu + z²) f(z), the integral of z f is -g/(nu - 1), and that of z² f is (nu F - z g)/(nu - 2)."""
        nu, (a, b) = np.exp(eta[2]), (self.standardised(end, eta) for end in (low, high))
        log_range = log_between(*(self.log_tails(end, eta, np.ones(1)) for end in (low, high)))

        def g(z: np.ndarray, power: int) -> np.ndarray:
            value = np.sqrt(nu) * np.exp((1 - nu) / 2 * np.log1p(z * z / nu) - betaln(nu / 2, 0.5) - log_range)
            return np.where(np.isinf(z), np.where(nu > 1 + power, 0.0, np.inf * np.sign(z) ** power), value * z**power)

        first, second = (g(a, 0) - g(b, 0)) / (nu - 1), (nu + g(a, 1) - g(b, 1)) / (nu - 2)
        variance = np.where(np.isinf(second), np.inf, np.exp(2 * eta[1]) * (second - first**2))
        return self.link.inverse(eta[0]) + np.exp(eta[1]) * first, variance

    @np.errstate(divide="ignore")
    def variance(self, eta: Predictors) -> np.ndarray:
        """Infinite where nu ≤ 2."""
        nu = np.exp(eta[2])
        return super().variance(eta) * nu / np.maximum(nu - 2, 0)

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return self.link.inverse(eta[0]) + np.exp(eta[1]) * rng.standard_t(np.exp(eta[2]), eta[0].shape)
