"""Times with mean mu, whose hazard is a power of time: S(y) = exp(-(y/scale)^shape), scale = mu/Γ(1 + 1/shape)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln

from auglm.families.base import Family, Outcome, Parameter, Predictors
from auglm.families.likelihood import Numbers
from auglm.families.links import Cloglog, Log, Mean, Probability, PymcLaw, Tensor
from auglm.families.tails import Tails, log_difference, logs
from auglm.numerics.jit import inline
from auglm.numerics.special import LOG_2PI, exp, log, stirling_error
from auglm.priors.prior import Prior

_cloglog = Cloglog.compiled


@inline
def _log_hazard(log_y: float, mean: Mean, log_shape: float) -> tuple[float, Numbers]:
    """z = shape × log(y/scale), the log of the cumulative hazard, and its derivative in each predictor."""
    shape = exp(log_shape)
    x = 1 + 1 / shape
    (error, d_error), log_x = stirling_error(x), log(x)
    log_gamma, digamma = error + (x - 0.5) * log_x - x + LOG_2PI / 2, d_error + log_x - 0.5 / x
    z = shape * (log_y - mean.log_mu + log_gamma)
    return z, (-shape * mean.d_log_mu, z - digamma)


def _log_scale(eta: Predictors) -> np.ndarray:
    return eta[0] - gammaln(1 + np.exp(-eta[1]))


class Weibull(Family):
    name = "weibull"
    links = (Log(),)
    law = "Weibull(shape, mean = mu)"
    support = "times above zero; give a time of zero the least that could be recorded, or drop its row"
    lowest, ratio = 0.0, "time"

    @staticmethod
    @inline
    def row(statistics: Numbers, mean: Mean, others: Numbers) -> tuple[float, Numbers]:
        (log_y,), (log_shape,) = statistics, others
        z, dz = _log_hazard(log_y, mean, log_shape)
        hazard = exp(z)
        return log_shape + z - hazard, ((1 - hazard) * dz[0], 1 + (1 - hazard) * dz[1])

    @staticmethod
    @inline
    def cut(value: float, statistics: Numbers, mean: Mean, others: Numbers) -> tuple[Probability, Numbers]:
        z, dz = _log_hazard(value, mean, others[0])
        return _cloglog(z), dz

    @np.errstate(divide="ignore")
    def cut_at(self, y: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(y, 0))

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        return [Parameter("shape", Log(), 0.0, prior=Prior("LogNormal", mu=0.5, sigma=2))]

    def supports(self, y: np.ndarray) -> np.ndarray:
        return y > 0

    def statistics(self, outcome: Outcome) -> np.ndarray:
        return np.log(outcome.y)[None]

    def log_constant(self, outcome: Outcome) -> np.ndarray:
        return -np.log(outcome.y)

    def log_hazard_ratio(self, log_time_ratio: np.ndarray, constants: Sequence[np.ndarray]) -> np.ndarray:
        return -constants[0] * log_time_ratio

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        import pytensor.tensor as pt

        return "Weibull", {"alpha": np.exp(eta[1]), "beta": np.exp(eta[0] - pt.gammaln(1 + np.exp(-eta[1])))}

    def pymc_log_tails(self, y: np.ndarray, eta: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        import pytensor.tensor as pt

        hazard = np.exp(np.exp(eta[1]) * (np.log(y) - eta[0] + pt.gammaln(1 + np.exp(-eta[1]))))
        return pt.log1mexp(-hazard), -hazard

    @np.errstate(over="ignore")
    def log_partial_moments(self, k: int, y: np.ndarray, eta: Predictors) -> Tails:
        a, log_scale = 1 + k * np.exp(-eta[1]), _log_scale(eta)
        hazard = np.exp(np.exp(eta[1]) * (self.cut_at(y) - log_scale))
        if k == 0:
            return log_difference(np.zeros(1), -hazard), -hazard
        return logs(gammainc(a, hazard), gammaincc(a, hazard), k * log_scale + gammaln(a))

    def variance(self, eta: Predictors) -> np.ndarray:
        inverse_shape = np.exp(-eta[1])
        return self.mean(eta) ** 2 * np.expm1(gammaln(1 + 2 * inverse_shape) - 2 * gammaln(1 + inverse_shape))

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return np.exp(_log_scale(eta) + np.log(rng.standard_exponential(eta[0].shape)) * np.exp(-eta[1]))
