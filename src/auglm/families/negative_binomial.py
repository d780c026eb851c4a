"""Counts with mean mu and variance mu + mu²/phi."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betainc, expit, poch

from auglm.families.augmentations import POLYA_GAMMA_NEGATIVE_BINOMIAL
from auglm.families.base import Outcome, Parameter, Predictors, shape_parameter
from auglm.families.likelihood import Numbers
from auglm.families.links import Log, Mean, PymcLaw, Tensor
from auglm.families.poisson import Poisson, draw_counts
from auglm.families.tails import Tails, count_logs
from auglm.numerics.jit import inline
from auglm.numerics.special import exp, log1p, stirling_error


class NegativeBinomial(Poisson):
    name = "negative_binomial"
    links = (Log(),)
    schemes = {"log": POLYA_GAMMA_NEGATIVE_BINOMIAL}
    law = "NegativeBinomial(mu, phi)"

    @staticmethod
    @inline
    def row(statistics: Numbers, mean: Mean, others: Numbers) -> tuple[float, Numbers]:
        (y, log_y), (log_phi,) = statistics, others
        # Written with Stirling's error, it tends smoothly to the Poisson as phi grows.
        phi = exp(log_phi)
        inverse_phi = 1 / phi
        error_total, d_error_total = stirling_error(y + phi)
        error_phi, d_error_phi = stirling_error(phi)
        log_y_share, log_mu_share = log1p(y * inverse_phi), log1p(mean.mu * inverse_phi)
        log_ratio = log_y_share - log_mu_share
        log_p = y * (mean.log_mu - log_y) + (y + phi) * log_ratio - 0.5 * log_y_share + error_total - error_phi
        score = (y - mean.mu) * (1 / (1 + mean.mu * inverse_phi))
        return log_p, (score, phi * (log_ratio + d_error_total - d_error_phi) - score + 0.5 * y / (y + phi))

    @staticmethod
    @inline
    def at_zero(mean: Mean, others: Numbers) -> tuple[float, Numbers]:
        phi = exp(others[0])
        log_p, score = -phi * log1p(mean.mu / phi), -mean.mu / (1 + mean.mu / phi)
        return log_p, (score, log_p - score)

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        return [shape_parameter("phi", has_limit=True)]

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        return "NegativeBinomial", {"mu": np.exp(eta[0]), "alpha": np.exp(eta[1])}

    def pymc_log_zero(self, eta: Sequence[Tensor]) -> Tensor:
        import pytensor.tensor as pt

        return -np.exp(eta[1]) * pt.softplus(eta[0] - eta[1])

    def pymc_log_tails(self, y: np.ndarray, eta: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        import pytensor.tensor as pt

        if not y.any():
            return (log_zero := self.pymc_log_zero(eta)), pt.log1mexp(log_zero)
        phi, odds = np.exp(eta[1]), eta[0] - eta[1]
        return pt.log(pt.betainc(phi, y + 1, pt.sigmoid(-odds))), pt.log(pt.betainc(y + 1, phi, pt.sigmoid(odds)))

    def log_partial_moments(self, k: int, y: np.ndarray, eta: Predictors) -> Tails:
        phi, odds, y = np.exp(eta[1]), eta[0] - eta[1], np.floor(y) - k
        if not y.any():  # in closed form, which is many times quicker
            lower, upper = np.exp(log_zero := -(phi + k) * np.logaddexp(0, odds) + y), -np.expm1(log_zero)
        else:
            lower, upper = betainc(phi + k, y + 1, expit(-odds)), betainc(y + 1, phi + k, expit(odds))
        return count_logs(y, lower, upper, np.log(poch(phi, k)) + k * odds)

    def variance(self, eta: Predictors) -> np.ndarray:
        mu = self.mean(eta)
        return mu + mu**2 * np.exp(-eta[1])

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):  # in logs, since a tiny phi gives a gamma of 0 with a scale that overflows
            log_gamma = np.log(rng.standard_gamma(np.exp(eta[1]), eta[0].shape))
        return draw_counts(rng, np.exp(log_gamma + eta[0] - eta[1]))
