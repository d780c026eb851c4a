"""Gibbs augmentations that leave a normal response: Student's t, censoring, and known errors.

Each is made for a `log_scale(y, eta, i)`, the log of row i's scale, which sigma or a known error or both may set.
The family's other parameters are drawn with these latent variables integrated out.
"""

import math
from collections.abc import Callable
from functools import cache

from auglm.families.augmentations import Array, Augment
from auglm.numerics.jit import inline
from auglm.numerics.special import exp
from auglm.numerics.truncated_normal import fill_truncated_normal
from auglm.numerics.variates import Rng, gamma, normal

type LogScale = Callable[[Array, Array, int], float]


@inline
def log_sigma(y: Array, eta: Array, i: int) -> float:
    return eta[1, i]


@cache
def scale_mixture(log_scale: LogScale) -> Augment:
    def draw(rng: Rng, y: Array, eta: Array, m: int, latent: Array, omega: Array, kappa: Array) -> None:
        """Student's t is y_i ~ N(eta_i, s²/λ_i) with λ_i ~ Gamma(nu/2, rate nu/2) (Geweke, 1993).

        So λ_i | β, y ~ Gamma((nu + 1)/2, rate (nu + r_i²/s²)/2) for the residual r_i: an outlier gets little weight.
        """
        for i in range(len(omega)):
            nu, precision, residual = exp(eta[-1, i]), exp(-2 * log_scale(y, eta, i)), y[0, i] - eta[m, i]
            latent[i] = gamma(rng, (nu + 1) / 2) / ((nu + precision * residual**2) / 2)
            omega[i] = latent[i] * precision
            kappa[i] = omega[i] * y[0, i]

    return draw


@cache
def censored_normal(log_scale: LogScale, first: int) -> Augment:
    """The statistics from `first` on say whether a row is censored, and to which range."""

    def draw(rng: Rng, y: Array, eta: Array, m: int, v: Array, omega: Array, kappa: Array) -> None:
        """Tobit: v_i | β, y ~ N(eta_i, s²), cut to what a censored row says; any other has v_i = y_i (Chib, 1992).

        v is then a Gaussian response. For a lognormal, it is on the log scale.
        """
        is_censored, low, high = y[first], y[first + 1], y[first + 2]
        for i in range(len(v)):
            v[i], omega[i], row = y[0, i], exp(log_scale(y, eta, i)), slice(i, i + 1)  # omega holds s for now
            if is_censored[i]:
                fill_truncated_normal(rng, eta[m, row], omega[row], low[row], high[row], v[row])
            omega[i] = 1 / omega[i] ** 2
            kappa[i] = omega[i] * v[i]

    return draw


def true_values(rng: Rng, y: Array, eta: Array, m: int, v: Array, omega: Array, kappa: Array) -> None:
    """Known errors: y_i ~ N(v_i, se_i²) measures a true value v_i ~ N(eta_i, sigma²).

    So v_i | β, y is normal, with the precisions added and the mean weighted by them. β is drawn with v integrated
    out, from y_i ~ N(eta_i, sigma² + se_i²): given v, it could hardly move while sigma is small.
    """
    for i in range(len(v)):
        between, within = exp(2 * eta[1, i]), exp(2 * y[1, i])
        omega[i] = 1 / (between + within)
        kappa[i] = omega[i] * y[0, i]
        shrinkage = within * omega[i]
        v[i] = y[0, i] + shrinkage * (eta[m, i] - y[0, i]) + math.sqrt(shrinkage * between) * normal(rng)
