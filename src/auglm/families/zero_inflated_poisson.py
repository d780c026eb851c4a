"""y is 0 with probability zi, and otherwise Poisson(mu)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from auglm.families.base import Outcome, Parameter, Predictors
from auglm.families.likelihood import Numbers
from auglm.families.links import Log, Logit, Mean, PymcLaw, Tensor
from auglm.families.poisson import Poisson, draw_counts
from auglm.numerics.jit import inline
from auglm.numerics.special import select
from auglm.priors.prior import Prior

_logistic, _poisson = Logit.compiled, Poisson.row


class ZeroInflatedPoisson(Poisson):
    name = "zero_inflated_poisson"
    links = (Log(),)
    law = "ZeroInflatedPoisson(mu, zi)"

    @staticmethod
    @inline
    def row(statistics: Numbers, mean: Mean, others: Numbers) -> tuple[float, Numbers]:
        (y, _), (logit_zi,) = statistics, others
        zi = _logistic(logit_zi)
        extra = _logistic(logit_zi + mean.mu)  # the chance that a zero is an extra one
        log_count, (score,) = _poisson(statistics, mean, ())
        scores = select(y == 0, extra.q * score, score), select(y == 0, extra.p, 0.0) - zi.p
        return select(y == 0, zi.log_p - extra.log_p, zi.log_q + log_count), scores

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        return [Parameter("zi", Logit(), 0.0, prior=Prior("Beta", alpha=1, beta=1), has_limit=True)]

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        return "ZeroInflatedPoisson", {"psi": Logit().tensor_inverse(-eta[1]), "mu": np.exp(eta[0])}

    def mean(self, eta: Predictors) -> np.ndarray:
        return expit(-eta[1]) * np.exp(eta[0])

    def variance(self, eta: Predictors) -> np.ndarray:
        return self.mean(eta) * (1 + expit(eta[1]) * np.exp(eta[0]))

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return draw_counts(rng, np.exp(eta[0])) * (rng.random(eta[0].shape) >= expit(eta[1]))
