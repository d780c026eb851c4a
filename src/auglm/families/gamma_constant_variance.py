"""Positive values with mean mu and one variance for all rows: a gamma with shape mu²/variance."""

import numpy as np

from auglm.families.base import Auxiliary, Outcome
from auglm.families.gamma import Gamma
from auglm.families.links import Mean, Tensor, spread
from auglm.numerics.jit import inline
from auglm.priors.prior import Prior

_gamma = Gamma.row


class GammaConstantVariance(Gamma):
    name = "gamma_constant_variance"
    auxiliary = Auxiliary("variance")
    law = "Gamma(shape = mu²/variance, rate = mu/variance)"

    @staticmethod
    @inline
    def row(y: float, log_y: float, mean: Mean, log_variance: float) -> tuple[float, float, float]:
        log_p, score, d_log_shape = _gamma(y, log_y, mean, 2 * mean.log_mu - log_variance)
        return log_p, score + 2 * d_log_shape * mean.d_log_mu, -d_log_shape

    def shape(self, mu: Tensor, auxiliary: Tensor) -> Tensor:
        return mu**2 * np.exp(-auxiliary)

    def auxiliary_prior(self, outcome: Outcome, size: float) -> Prior:
        return Prior("Exponential", lam=spread(outcome.y) ** -2)

    def auxiliary_centre(self, outcome: Outcome) -> tuple[float, float]:
        return 2 * float(np.log(spread(outcome.y))), 5.0
