"""Positive values with mean mu and one variance for all rows: a gamma with shape mu²/variance."""

import numpy as np

from auglm.families.base import Outcome, Parameter
from auglm.families.gamma import Gamma
from auglm.families.likelihood import Numbers
from auglm.families.links import Log, Mean, Tensor, spread
from auglm.numerics.jit import inline
from auglm.priors.prior import Prior

_gamma = Gamma.row


class GammaConstantVariance(Gamma):
    name = "gamma_constant_variance"
    law = "Gamma(shape = mu²/variance, rate = mu/variance)"

    @staticmethod
    @inline
    def row(statistics: Numbers, mean: Mean, others: Numbers) -> tuple[float, Numbers]:
        (log_variance,) = others
        log_p, (score, d_log_shape) = _gamma(statistics, mean, (2 * mean.log_mu - log_variance,))
        return log_p, (score + 2 * d_log_shape * mean.d_log_mu, -d_log_shape)

    def shape(self, mu: Tensor, second: Tensor) -> Tensor:
        return mu**2 * np.exp(-second)

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        variance = spread(outcome.y) ** 2
        return [Parameter("variance", Log(), np.log(variance), 5.0, Prior("Exponential", lam=1 / variance))]
