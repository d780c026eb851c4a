"""log y ~ Normal(mu, sigma): the Gaussian family on log y, reported on the scale of y."""

from collections.abc import Sequence

import numpy as np

from auglm.families.base import Family, Outcome, Predictors
from auglm.families.gaussian import Gaussian, normal_tails
from auglm.families.links import Identity, PymcLaw, Tensor
from auglm.families.tails import Tails


class _IdentityOnLogs(Identity):
    ratio = "mean"


class LogNormal(Gaussian):
    name = "lognormal"
    links = (_IdentityOnLogs(),)
    law = "LogNormal(mu, sigma)"
    support = "values above zero; drop such rows, or use family='hurdle_lognormal'"
    lowest, takes_errors = 0.0, False
    log_tails, moments_between = Family.log_tails, Family.moments_between

    def supports(self, y: np.ndarray) -> np.ndarray:
        return y > 0

    def typical(self, outcome: Outcome) -> np.ndarray:
        return np.log(outcome.y)

    def log_constant(self, outcome: Outcome) -> np.ndarray:
        return super().log_constant(outcome) - np.log(outcome.y)

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        return "LogNormal", super().pymc_law(eta, trials)[1]

    @np.errstate(divide="ignore")
    def cut_at(self, y: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(y, 0))

    def log_partial_moments(self, k: int, y: np.ndarray, eta: Predictors) -> Tails:
        shift = k * np.exp(eta[1])
        (lower, upper), log_moment = normal_tails(self.standardised(y, eta) - shift), k * eta[0] + shift**2 / 2
        return lower + log_moment, upper + log_moment

    def mean(self, eta: Predictors) -> np.ndarray:
        return np.exp(eta[0] + np.exp(2 * eta[1]) / 2)

    def variance(self, eta: Predictors) -> np.ndarray:
        return np.expm1(np.exp(2 * eta[1])) * self.mean(eta) ** 2

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return np.exp(super().simulate(rng, eta, trials))
