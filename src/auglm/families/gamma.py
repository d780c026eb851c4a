"""Positive values with mean mu and variance mu²/shape: a constant coefficient of variation."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammainc, gammaincc, poch

from auglm.families.base import Family, Outcome, Parameter, Predictors, shape_parameter
from auglm.families.likelihood import Numbers
from auglm.families.links import Inverse, Log, Mean, PymcLaw, Tensor
from auglm.families.tails import Tails, logs
from auglm.numerics.jit import inline
from auglm.numerics.special import LOG_2PI, exp, stirling_error


class Gamma(Family):
    name = "gamma"
    links = (Log(), Inverse())
    law = "Gamma(shape, rate = shape/mu)"
    support = "values above zero; drop such rows, or use family='hurdle_gamma'"
    lowest = 0.0

    @staticmethod
    @inline
    def row(statistics: Numbers, mean: Mean, others: Numbers) -> tuple[float, Numbers]:
        (y, log_y), (log_shape,) = statistics, others
        shape = exp(log_shape)
        error, d_error = stirling_error(shape)
        excess = y / mean.mu - 1
        fit = log_y - mean.log_mu - excess
        return 0.5 * log_shape - error + shape * fit, (shape * excess * mean.d_log_mu, 0.5 + shape * (fit - d_error))

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        return [shape_parameter("shape")]

    def supports(self, y: np.ndarray) -> np.ndarray:
        return y > 0

    def statistics(self, outcome: Outcome) -> np.ndarray:
        return np.stack([outcome.y, np.log(outcome.y)])

    def log_constant(self, outcome: Outcome) -> np.ndarray:
        return -np.log(outcome.y) - LOG_2PI / 2

    def shape(self, mu: Tensor, second: Tensor) -> Tensor:
        """The gamma's shape, from arrays or tensors of the mean and the second predictor."""
        return np.exp(second)

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        mu = self.link.tensor_inverse(eta[0])
        shape = self.shape(mu, eta[1])
        return "Gamma", {"alpha": shape, "beta": shape / mu}

    def pymc_log_tails(self, y: np.ndarray, eta: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        import pytensor.tensor as pt

        shape = self.shape(mu := self.link.tensor_inverse(eta[0]), eta[1])
        return pt.log(pt.gammainc(shape, y * shape / mu)), pt.log(pt.gammaincc(shape, y * shape / mu))

    def log_partial_moments(self, k: int, y: np.ndarray, eta: Predictors) -> Tails:
        shape = self.shape(mu := self.mean(eta), eta[1])
        x = np.maximum(y, 0) * shape / mu
        return logs(gammainc(shape + k, x), gammaincc(shape + k, x), np.log(poch(shape, k) * (mu / shape) ** k))

    def variance(self, eta: Predictors) -> np.ndarray:
        mu = self.mean(eta)
        return mu**2 / self.shape(mu, eta[1])

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        mu = self.mean(eta)
        shape = self.shape(mu, eta[1])
        return rng.gamma(shape, mu / shape)
