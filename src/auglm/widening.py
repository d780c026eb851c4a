"""Default priors give way where they conflict with the data.

The posterior's mode under the defaults shows whether they may matter. If so, the mode under nearly flat priors shows
what the data say alone, and each term widens its own default to cover that. Nothing here is random.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from auglm.numerics.blas import single_threaded_blas
from auglm.priors.density import log_density
from auglm.sampling.core.system import System
from auglm.sampling.gibbs.linear_regression import can_draw_directly
from auglm.sampling.sampler import Sampler
from auglm.sampling.search import Search
from auglm.sampling.split_hmc.expansion import Expansion, expand
from auglm.sampling.tuning.modes import find_modes
from auglm.specification.specification import Specification
from auglm.terms.conflict import Estimate

_SAMPLE, _MOST_STRIDE = 4000, 50
"""A default that does not matter beside a sample of the rows matters less still beside them all."""
_SPIKE = 1e6
"""Information that grows by this factor under flat priors comes from noise that vanishes in rows fitted exactly."""
_TRACE = 0.01
"""Rows whose information sums to less than this bound nothing. One toss of a fair coin has 0.25."""
_LOG_SIGMAS = np.linspace(-15, 15, 151)


class _Peak(NamedTuple):
    estimates: list[Estimate]
    """One for each term."""
    information: float
    """The largest curvature of a row's log-likelihood."""


@single_threaded_blas()
@np.errstate(all="ignore")
def with_widened_defaults(search: Search) -> Specification:
    """The search's own specification, if no default conflicts with the data."""
    specification = search.specification
    terms, n = specification.terms, len(specification.rows)
    if not any(term.may_give_way for term in terms):
        return specification

    def is_harmless(peak: _Peak) -> bool:
        return not any(term.may_conflict(own) for term, own in zip(terms, peak.estimates, strict=True))

    if (stride := min(n // _SAMPLE, _MOST_STRIDE)) > 3:
        sample = _peak(Search.without_latents(specification.take(np.arange(0, n, stride))), flat=False)
        if sample and is_harmless(sample):
            return specification
    if not (peak := _peak(search, flat=False)) or is_harmless(peak):
        return specification

    # If the mode under flat priors is a spike, the main formula's defaults can still be judged alone.
    is_main = [predictor.parameter.is_main for predictor in specification.predictors for _ in predictor.terms]
    for chosen in ([True] * len(terms), is_main):
        each = list(zip(terms, chosen, peak.estimates, strict=True))
        flattened = specification.with_terms(term.flattened(own) if on else term for term, on, own in each)
        flat = _peak(Search.without_latents(flattened), flat=True)
        if flat and flat.information <= _SPIKE * peak.information:
            return specification.with_terms(
                term.widened(own, alone) if on else term
                for (term, on, own), alone in zip(each, flat.estimates, strict=True)
            )
    return specification


def _peak(search: Search, flat: bool) -> _Peak | None:
    """The highest mode, or None if there is none to be had. A model that has none is for `fit` to refuse."""
    try:
        if (system := search.packed.system).is_wide:
            return None
        position, root, information = _least_squares(system) if can_draw_directly(system) else _laplace(search, flat)
    except ValueError:
        return None
    if not (np.isfinite(position).all() and np.isfinite(root).all()):
        return None
    entries = np.concatenate([np.arange(c.first, c.first + c.size) for c in system.coefficients])
    estimates = {}
    for place in search.packed.places:
        b, theta = place.read(position)
        own = root[(entries >= place.b.start) & (entries < place.b.stop)]
        estimates[id(place.term)] = Estimate(b, place.T @ own if len(own) else own, theta)
    return _Peak([estimates[id(term)] for term in search.specification.terms], information)


def _least_squares(system: System) -> tuple[np.ndarray, np.ndarray, float]:
    """As `_laplace`, for a linear regression, which needs nothing compiled."""
    y, (coefficients,) = system.y[0] - system.offset[0], system.coefficients
    p, prior = coefficients.size, coefficients.gaussian
    W, log_sigma = system.values[:p], system.start[p]
    gram, h, grid = W @ W.T, W @ y, log_sigma + _LOG_SIGMAS
    on_sigma = log_density(system.theta_priors[0], grid)[0] - max(system.observations - p, 0) * grid
    for _ in range(2):
        tau, used = np.exp(-2 * log_sigma), log_sigma
        root = np.linalg.inv(np.linalg.cholesky(prior[:, :p] + tau * gram)).T
        b = root @ ((prior[:, p] + tau * h) @ root)
        residual = y - b @ W
        log_sigma = grid[np.argmax(on_sigma - residual @ residual * np.exp(-2 * grid) / 2)]
        if abs(log_sigma - used) < 0.1:
            break
    return np.append(b, log_sigma), root, 1.0


def _laplace(search: Search, flat: bool) -> tuple[np.ndarray, np.ndarray, float]:
    """The mode, a root of the coefficients' covariance with group effects integrated out, and the information."""
    sampler, system, mode = search.sampler, search.packed.system, search.modes[0]
    if flat and system.effects:  # an sd's best value has changed as b settled
        sampler = Sampler(system := replace(system, start=mode.position))
        mode = find_modes(sampler)[0]
    if flat and not system.conjugate:
        expansion = _without_separated_rows(expand(system, mode.position[None]), system.sizes)
        blocks: list[Any] = sampler.exact_blocks
        mode = mode._replace(approximations=tuple(block.approximation(expansion, mode.position) for block in blocks))
    roots = [
        np.linalg.inv(block.layout.coefficient_root(block.whitened(approximation, mode.position).given))
        for block, approximation in zip(sampler.exact_blocks, mode.approximations, strict=True)
    ]
    information = 1.0 if system.conjugate else mode.approximations[0].omega.max()
    return mode.position, np.hstack(roots), information


def _without_separated_rows(expansion: Expansion, sizes: tuple[float, ...]) -> Expansion:
    """Under separation some rows keep a trace of curvature, only because the prior is not quite flat."""
    scale = np.outer(sizes, sizes)
    values, vectors = np.linalg.eigh(expansion.omega.T * scale)  # a row may tell some classes apart, and not others
    order = np.abs(values).argsort(axis=None)
    values.flat[order[np.abs(values.flat[order]).cumsum() < _TRACE]] = 0
    return expansion._replace(omega=np.ascontiguousarray((vectors * values[:, None] @ vectors.mT / scale).T))
