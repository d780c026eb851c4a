"""y ~ Beta(mu phi, (1 - mu) phi)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betainc, poch

from auglm.families.base import Family, Outcome, Parameter, Predictors, shape_parameter
from auglm.families.likelihood import Numbers
from auglm.families.links import Logit, Probability, Probit, PymcLaw, Tensor
from auglm.families.tails import Tails, logs
from auglm.numerics.jit import inline
from auglm.numerics.special import LOG_2PI, exp, stirling_error


class Beta(Family):
    name = "beta"
    links = (Logit(), Probit())
    law = "Beta(mu·phi, (1 − mu)·phi)"
    support = (
        "values strictly between 0 and 1; divide percentages by 100, use family='zero_one_inflated_beta' if there are "
        "0s or 1s, and family='binomial' for counts"
    )
    lowest, highest = 0.0, 1.0

    @staticmethod
    @inline
    def row(statistics: Numbers, mean: Probability, others: Numbers) -> tuple[float, Numbers]:
        (log_y, log_rest), (log_phi,) = statistics, others
        phi = exp(log_phi)
        a, b = mean.p * phi, mean.q * phi
        error_a, d_error_a = stirling_error(a)
        error_b, d_error_b = stirling_error(b)
        error_phi, d_error_phi = stirling_error(phi)
        fit_a, fit_b = log_y - mean.log_p, log_rest - mean.log_q
        log_p = a * fit_a + b * fit_b + 0.5 * (log_phi + mean.log_p + mean.log_q) + error_phi - error_a - error_b
        d_log_a, d_log_b = a * (fit_a - d_error_a) + 0.5, b * (fit_b - d_error_b) + 0.5
        return log_p, (d_log_a * mean.d_log_p + d_log_b * mean.d_log_q, d_log_a + d_log_b - 0.5 + phi * d_error_phi)

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        return [shape_parameter("phi")]

    def supports(self, y: np.ndarray) -> np.ndarray:
        return (y > 0) & (y < 1)

    def statistics(self, outcome: Outcome) -> np.ndarray:
        return np.stack([np.log(outcome.y), np.log1p(-outcome.y)])

    def log_constant(self, outcome: Outcome) -> np.ndarray:
        return -self.statistics(outcome).sum(axis=0) - LOG_2PI / 2

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        mu, phi = self.link.tensor_inverse, np.exp(eta[1])
        return "Beta", {"alpha": mu(eta[0]) * phi, "beta": mu(-eta[0]) * phi}  # both links are symmetric

    def pymc_log_tails(self, y: np.ndarray, eta: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        import pytensor.tensor as pt

        a, b = self.pymc_law(eta, np.ones(1))[1].values()
        return pt.log(pt.betainc(a, b, y)), pt.log(pt.betainc(b, a, 1 - y))

    def _shapes(self, eta: Predictors) -> list[np.ndarray]:
        return [np.maximum(self.link.inverse(side) * np.exp(eta[1]), 1e-300) for side in (eta[0], -eta[0])]

    def log_partial_moments(self, k: int, y: np.ndarray, eta: Predictors) -> Tails:
        (a, b), y = self._shapes(eta), np.clip(y, 0, 1)
        return logs(betainc(a + k, b, y), betainc(b, a + k, 1 - y), np.log(poch(a, k) / poch(a + b, k)))

    def variance(self, eta: Predictors) -> np.ndarray:
        return self.link.inverse(eta[0]) * self.link.inverse(-eta[0]) / (1 + np.exp(eta[1]))

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return rng.beta(*self._shapes(eta))
