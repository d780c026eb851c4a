"""y is 0 with probability zi, and otherwise Poisson(mu)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from auglm.families.base import Auxiliary, Outcome, Predictors
from auglm.families.links import Log, Logit, Mean, PymcLaw, Tensor
from auglm.families.poisson import Poisson, draw_counts
from auglm.numerics.jit import inline
from auglm.numerics.special import select
from auglm.priors.prior import Prior

_logistic, _poisson = Logit.compiled, Poisson.row


class ZeroInflatedPoisson(Poisson):
    name = "zero_inflated_poisson"
    links = (Log(),)
    auxiliary = Auxiliary("zi", Logit(), has_limit=True)
    law = "ZeroInflatedPoisson(mu, zi)"

    @staticmethod
    @inline
    def row(y: float, log_y: float, mean: Mean, logit_zi: float) -> tuple[float, float, float]:
        zi = _logistic(logit_zi)
        extra = _logistic(logit_zi + mean.mu)  # the chance that a zero is an extra one
        log_count, score, _ = _poisson(y, log_y, mean, 0.0)
        return (
            select(y == 0, zi.log_p - extra.log_p, zi.log_q + log_count),
            select(y == 0, extra.q * score, score),
            select(y == 0, extra.p, 0.0) - zi.p,
        )

    def auxiliary_prior(self, outcome: Outcome, size: float) -> Prior:
        return Prior("Beta", alpha=1, beta=1)

    def auxiliary_centre(self, outcome: Outcome) -> tuple[float, float]:
        return 0.0, 2.5

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        return "ZeroInflatedPoisson", {"psi": Logit().tensor_inverse(-eta[1]), "mu": np.exp(eta[0])}

    def mean(self, eta: Predictors) -> np.ndarray:
        return expit(-eta[1]) * np.exp(eta[0])

    def variance(self, eta: Predictors) -> np.ndarray:
        return self.mean(eta) * (1 + expit(eta[1]) * np.exp(eta[0]))

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return draw_counts(rng, np.exp(eta[0])) * (rng.random(eta[0].shape) >= expit(eta[1]))
