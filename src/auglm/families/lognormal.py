"""log y ~ Normal(mu, sigma): the Gaussian family on log y, reported on the scale of y."""

from collections.abc import Sequence

import numpy as np

from auglm.families.base import Outcome, Predictors
from auglm.families.gaussian import Gaussian
from auglm.families.links import Identity, PymcLaw, Tensor


class _IdentityOnLogs(Identity):
    ratio = "mean"


class LogNormal(Gaussian):
    name = "lognormal"
    links = (_IdentityOnLogs(),)
    law = "LogNormal(mu, sigma)"
    support = "values above zero; drop such rows, or model the zeros apart"

    def supports(self, y: np.ndarray) -> np.ndarray:
        return y > 0

    def typical(self, outcome: Outcome) -> np.ndarray:
        return np.log(outcome.y)

    def log_constant(self, outcome: Outcome) -> np.ndarray:
        return super().log_constant(outcome) - np.log(outcome.y)

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        return "LogNormal", super().pymc_law(eta, trials)[1]

    def mean(self, eta: Predictors) -> np.ndarray:
        return np.exp(eta[0] + np.exp(2 * eta[1]) / 2)

    def variance(self, eta: Predictors) -> np.ndarray:
        return np.expm1(np.exp(2 * eta[1])) * self.mean(eta) ** 2

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return np.exp(super().simulate(rng, eta, trials))
