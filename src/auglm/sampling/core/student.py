"""Student-t priors: z = r·coefficients - shift ~ N(0, 1/lambda), with lambda ~ Gamma(shape nu/2, rate nu/2)."""

import math
from typing import NamedTuple

import numpy as np

from auglm.numerics.jit import entry, kernel, record
from auglm.numerics.variates import Rng, gamma, uniform
from auglm.numerics.vectors import add_scaled, dot, set_scaled
from auglm.sampling.core.prior import Priors

LEAP = record(row=np.int64, log_weight=float, log_sigma=float)
"""From a mode where z is near zero to one where it is near the data's estimate."""


class Tails(NamedTuple):
    """The samplers take None in its place if there is no such prior, and are then compiled without these moves."""

    weights: np.ndarray
    trial: np.ndarray
    leaps: np.ndarray
    stretches: np.ndarray
    """For each coefficient that roams the tail of its prior, two rows: that prior's [r | shift], and the direction
    that raises z by one and leaves the model's other coefficients alone."""

    def for_chain(self) -> Tails:
        return self._replace(weights=np.ones(len(self.weights)), trial=np.ones(len(self.weights)))


@entry
def set_coefficient_prior(gaussian: np.ndarray, student: np.ndarray, weights: np.ndarray, P: np.ndarray) -> None:
    """P = the Gaussian part + Σ lambda r' [r | shift]."""
    for a in range(len(P)):
        set_scaled(1.0, gaussian[a], P[a], len(P) + 1)
        for j in range(len(student)):
            add_scaled(weights[j] * student[j, a], student[j], P[a], len(P) + 1)


@kernel
def draw_weights(rng: Rng, priors: Priors, b: np.ndarray, tails: Tails, P: np.ndarray) -> None:
    """lambda | b ~ Gamma(shape (nu + 1)/2, rate (nu + z²)/2)."""
    p = len(P)
    for j in range(len(priors.student)):
        r = priors.student[j]
        z, nu = dot(r, b[len(b) - p :], p) - r[p], r[p + 1]
        tails.weights[j] = 2 * gamma(rng, (nu + 1) / 2) / (nu + z * z)
    set_coefficient_prior(priors.gaussian, priors.student, tails.weights, P)


@kernel
def propose_leap(rng: Rng, priors: Priors, tails: Tails, P: np.ndarray) -> tuple[float, float]:
    """Set P for weights that lie one or two leaps away, forwards or back. Two let one predictor take over from another.

    Returns the change in the log-density of log lambda that P does not carry, and the step in log sigma.
    """
    p, log_ratio, log_sigma = len(P), 0.0, 0.0
    set_scaled(1.0, tails.weights, tails.trial, len(tails.trial))
    for _ in range(1 + (uniform(rng) < 0.3)):
        leap, sign = tails.leaps[int(uniform(rng) * len(tails.leaps))], 1.0 if uniform(rng) < 0.5 else -1.0
        shift, nu, old = priors.student[leap.row, p], priors.student[leap.row, p + 1], tails.trial[leap.row]
        tails.trial[leap.row] = new = old * math.exp(sign * leap.log_weight)
        log_ratio += (nu + 1) / 2 * sign * leap.log_weight - (new - old) * (nu + shift * shift) / 2
        log_sigma += sign * leap.log_sigma * min(2 * uniform(rng), 1.0)
    set_coefficient_prior(priors.gaussian, priors.student, tails.trial, P)
    return log_ratio, log_sigma
