"""Moving the local scales of shrinkage priors when the likelihood is not Gaussian. `core/local_scales.py` has the
notation. Every Metropolis test uses the true likelihood."""

import math
from typing import Any, NamedTuple

import numpy as np

from auglm.families.likelihood import Likelihood
from auglm.numerics.jit import entry, kernel
from auglm.numerics.variates import Rng, exponential, normal, uniform
from auglm.numerics.vectors import add_scaled, dot, set_scaled
from auglm.sampling.core.columns import predict
from auglm.sampling.core.gaussian import Core, Data
from auglm.sampling.core.local_scales import (
    draw_local_scale,
    from_data,
    log_local_prior,
    log_unit,
    proposal_density,
    propose_scale,
    variance,
)
from auglm.sampling.core.prior import log_prior

_WIDE_PRIOR = 25.0
"""A prior with more variance than this many times the data's leaves λ | z free enough, and saves a pass of the rows."""


class Rows(NamedTuple):
    """The predictors of every row at the chain's b, shaped (predictor, row), with room for their likelihood."""

    eta: np.ndarray
    score: np.ndarray
    trial_score: np.ndarray
    log_p: np.ndarray

    @classmethod
    def like(cls, offset: np.ndarray) -> Rows:
        return cls(np.empty_like(offset), np.empty_like(offset), np.empty_like(offset), np.empty(offset.shape[1]))


class LocalScales(NamedTuple):
    """What these moves need. Split HMC takes None in its place if there are no local scales."""

    rows: Rows
    curvature: np.ndarray
    """The approximation's precision for each shrunk coefficient given all the others, without its own prior."""
    unbounded: np.ndarray
    """The shrunk coefficients that the data leave about as open as their prior does."""
    directions: np.ndarray
    """For each of those, the change in the coefficients that raises it by one and leaves the model's others alone."""


@entry
def total_log_likelihood(likelihood: Likelihood, y: np.ndarray, rows: Rows, score: np.ndarray) -> float:
    likelihood(y, 0, len(rows.log_p), rows.eta, rows.log_p, score)
    total = 0.0
    for i in range(len(rows.log_p)):
        total += rows.log_p[i]
    return total


@entry
def draw_given_coefficients(rng: Rng, shrunk: np.ndarray, theta: np.ndarray, local: np.ndarray, b: np.ndarray) -> None:
    """λ | z, τ, with density ∝ p(λ) N(z; 0, v). Alone, this would let a small λ and a small z hold each other there."""
    for j in range(len(shrunk)):
        prior = shrunk[j]
        if prior.width:
            local[j] = draw_local_scale(rng, prior, log_unit(prior, theta), local[j], b[prior.at] - prior.centre, 0.0)


@kernel
def _log_weight(prior: Any, unit: float, x: float, z: float, estimate: float, error: float) -> float:
    """log p(x, z) under the prior, less the log-density of proposing them from this estimate."""
    v = variance(prior, unit + x)
    kept = v / (v + error)
    total = ((z - kept * estimate) ** 2 / (kept * error) - z * z / v) / 2
    if not prior.width:
        return total
    suited, share = from_data(unit, estimate, error)
    density = proposal_density(prior, suited, share, x)
    return total + log_local_prior(prior, x) - math.log(density * math.sqrt(v + error))


@kernel
def _is_negligible(v: float, estimate: float, error: float) -> bool:
    """Whether the prior holds a coefficient far within its standard error, and the data do not object."""
    return 20 * v < error and estimate * estimate < 4 * error


@entry
def draw_with_coefficients(
    rng: Rng, likelihood: Likelihood, data: Data, shrunk: np.ndarray, P: np.ndarray, curvature: np.ndarray,
    theta: np.ndarray, local: np.ndarray, b: np.ndarray, rows: Rows, seldom: float,
) -> None:  # fmt: skip
    """(λ, z) | the rest, for each coefficient in turn. `rows.eta` must be that of b, and follows it.

    One Newton step gives an estimate of z. λ is proposed from that, and z from its Gaussian given both (Gamerman,
    1997). Were the likelihood Gaussian, z would drop out of the test, as it does in the Gibbs sweep.
    A negligible coefficient is visited only with the chance `seldom`, which the test allows for.
    """
    n, p = len(rows.log_p), len(P)
    log_p = total_log_likelihood(likelihood, data.y, rows, rows.score)
    for j in range(len(shrunk)):
        prior, error = shrunk[j], 1 / curvature[j]
        unit, m, column = log_unit(prior, theta), prior.predictor, data.W.values[prior.values]
        if curvature[j] * variance(prior, unit + prior.typical) > _WIDE_PRIOR:
            continue
        own, slope, bend = prior.at - (len(b) - p), 0.0, 0.0
        if p:  # the other coefficients' Gaussian prior may depend on this one
            slope, bend = P[own, p] - dot(P[own], b[len(b) - p :], p), P[own, own]
        x, z = local[j], b[prior.at] - prior.centre
        estimate = z + error * (dot(column, rows.score[m], n) + slope)
        chance = seldom if _is_negligible(variance(prior, unit + x), estimate, error) else 1.0
        if uniform(rng) > chance:
            continue

        suited, share = from_data(unit, estimate, error)
        new_x = propose_scale(rng, prior, suited, share) if prior.width else x
        kept = 1 / (1 + error / variance(prior, unit + new_x))
        new_z = kept * estimate + math.sqrt(kept * error) * normal(rng)
        step = new_z - z
        if not abs(step) < np.inf:
            continue

        add_scaled(step, column, rows.eta[m], n)
        new_log_p = total_log_likelihood(likelihood, data.y, rows, rows.trial_score)
        back = new_z + error * (dot(column, rows.trial_score[m], n) + slope - bend * step)
        chance_back = seldom if _is_negligible(variance(prior, unit + new_x), back, error) else 1.0
        log_ratio = new_log_p - log_p + step * (slope - bend * step / 2) + math.log(chance_back / chance)
        log_ratio += _log_weight(prior, unit, new_x, new_z, estimate, error)
        log_ratio -= _log_weight(prior, unit, x, z, back, error)
        if -exponential(rng) < log_ratio < np.inf:
            local[j], b[prior.at], log_p = new_x, prior.centre + new_z, new_log_p
            for k in range(len(rows.score)):
                set_scaled(1.0, rows.trial_score[k], rows.score[k], n)
        else:
            add_scaled(-step, column, rows.eta[m], n)


@kernel
def _log_density(
    likelihood: Likelihood, data: Data, core: Core, Lambda: np.ndarray, b: np.ndarray, rows: Rows, spare: np.ndarray
) -> float:
    """Of b, without the shrinkage priors."""
    predict(data.W, b, data.offset, 0, len(rows.log_p), rows.eta)
    return total_log_likelihood(likelihood, data.y, rows, rows.score) + log_prior(core.priors, core.P, Lambda, b, spare)


@kernel
def draw_non_centred(
    rng: Rng, likelihood: Likelihood, data: Data, core: Core, scales: LocalScales, theta: np.ndarray,
    Lambda: np.ndarray, b: np.ndarray, trial: np.ndarray, spare: np.ndarray,
) -> None:  # fmt: skip
    """λ | z/√v, by a random walk in log λ that rescales z (Yu and Meng, 2011). It crosses a heavy tail in a few steps.

    Each unbounded coefficient moves alone, and then all together, since separation can let them grow only in step.
    """
    count, p, shrunk, local = len(scales.unbounded), len(core.P), core.priors.shrunk, core.local
    log_p = _log_density(likelihood, data, core, Lambda, b, scales.rows, spare)
    for turn in range(count + (count > 1)):
        first, end = (turn, turn + 1) if turn < count else (0, count)
        step, log_ratio = 4 * uniform(rng) * normal(rng), 0.0
        set_scaled(1.0, b, trial, len(b))
        for k in range(first, end):
            prior, x = shrunk[scales.unbounded[k]], local[scales.unbounded[k]]
            log_sd = log_unit(prior, theta) + x
            growth = math.sqrt(variance(prior, log_sd + step) / variance(prior, log_sd)) - 1
            add_scaled(growth * (b[prior.at] - prior.centre), scales.directions[k], trial[len(b) - p :], p)
            log_ratio += log_local_prior(prior, x + step) - log_local_prior(prior, x)
        new_log_p = _log_density(likelihood, data, core, Lambda, trial, scales.rows, spare)
        if -exponential(rng) < new_log_p - log_p + log_ratio < np.inf:
            log_p = new_log_p
            set_scaled(1.0, trial, b, len(b))
            for k in range(first, end):
                local[scales.unbounded[k]] += step
