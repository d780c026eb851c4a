"""Shrinkage priors: z = coefficient - centre ~ N(0, v), where 1/v = 1/(scale τ λ)² + 1/slab².

The global scale τ, if there is one, is in theta. Each coefficient has a local scale λ, held as x = log λ. Student-t,
Cauchy, Laplace and horseshoe priors differ only in the law of x, which `priors/mixtures.py` gives.
"""

import math
from typing import Any

import numpy as np

from auglm.numerics.jit import inline, kernel, record
from auglm.numerics.variates import Rng, exponential, normal, uniform
from auglm.priors.density import log_density
from auglm.sampling.core.prior import KNOWN

SHRUNK = record(
    at=np.int64, predictor=np.int64, column=np.int64, values=np.int64,
    centre=float, log_scale=float, slab_precision=float, theta=np.int64,
    standard=float, location=float, scale=float, a=float, b=float, typical=float, width=float,
)  # fmt: skip
"""The prior of b[at], which is the formula's `column` and multiplies the row `values` of the design. log τ is
theta[theta], unless that is `KNOWN`. The next five are the `Density` of x, and the last two a logistic law that
resembles it. A width of zero says that λ is always 1."""

_DATA_WIDTH = 0.7
"""Of the logistic law that proposes scales near a coefficient's estimate."""


@inline
def log_unit(prior: Any, theta: np.ndarray) -> float:
    """log(scale τ)."""
    return prior.log_scale + (0.0 if prior.theta == KNOWN else theta[prior.theta])


@inline
def variance(prior: Any, log_sd: Any) -> Any:
    """v, from log(scale τ λ)."""
    return 1 / (np.exp(-2 * log_sd) + prior.slab_precision)


@inline
def log_local_prior(prior: Any, x: Any) -> Any:
    return log_density((prior.standard, prior.location, prior.scale, prior.a, prior.b), x)[0]


@inline
def log_posterior(prior: Any, unit: float, x: Any, estimate: float, error: float) -> Any:
    """log p(x) + log N(estimate; 0, v + error): the density of x given an estimate of z, whose variance is `error`."""
    spread = variance(prior, unit + x) + error
    return log_local_prior(prior, x) - (np.log(spread) + estimate * estimate / spread) / 2


@kernel
def log_shrinkage(shrunk: np.ndarray, theta: np.ndarray, local: np.ndarray, b: np.ndarray, slope: np.ndarray) -> float:
    """These priors' part of log p(b | theta, λ), less the terms without b. Adds its gradient to `slope`."""
    total = 0.0
    for j in range(len(shrunk)):
        prior = shrunk[j]
        precision = 1 / variance(prior, log_unit(prior, theta) + local[j])
        total += precision * b[prior.at] * (prior.centre - b[prior.at] / 2)
        slope[prior.at] += precision * (prior.centre - b[prior.at])
    return total


@inline
def _logistic(x: float, centre: float, width: float) -> float:
    odds = math.exp(-abs(x - centre) / width)
    return odds / ((1 + odds) ** 2 * width)


@inline
def from_data(unit: float, estimate: float, error: float) -> tuple[float, float]:
    """The x that would suit the estimate, and how often to propose near it: more if the estimate stands out."""
    squared = estimate * estimate
    return math.log(squared + error) / 2 - unit, 0.25 + 0.3 * squared / (squared + 10 * error)


@kernel
def propose_scale(rng: Rng, prior: Any, suited: float, share: float) -> float:
    """An x from near the prior's centre or near `suited`. These are its two modes, if it has two."""
    u = uniform(rng)
    centre, width = (suited, _DATA_WIDTH) if uniform(rng) < share else (prior.typical, prior.width)
    return centre + width * math.log(u / (1 - u))


@kernel
def proposal_density(prior: Any, suited: float, share: float, x: float) -> float:
    return share * _logistic(x, suited, _DATA_WIDTH) + (1 - share) * _logistic(x, prior.typical, prior.width)


@kernel
def draw_local_scale(rng: Rng, prior: Any, unit: float, x: float, estimate: float, error: float) -> float:
    """Move x under `log_posterior`, by an independent Metropolis proposal and then a random walk."""
    suited, share = from_data(unit, estimate, error)
    log_p = log_posterior(prior, unit, x, estimate, error)
    new = propose_scale(rng, prior, suited, share)
    hastings = math.log(proposal_density(prior, suited, share, x) / proposal_density(prior, suited, share, new))
    for _ in range(2):
        log_p_new = log_posterior(prior, unit, new, estimate, error)
        if -exponential(rng) < log_p_new - log_p + hastings < np.inf:
            x, log_p = new, log_p_new
        new, hastings = x + 4 * prior.width * uniform(rng) * normal(rng), 0.0
    return x
