"""The Gibbs sweep: Albert-Chib, Pólya-gamma and the conjugate linear mixed model differ only in `augment`."""

import math
from typing import NamedTuple

import numpy as np

from auglm.families.augmentations import Augment
from auglm.numerics.jit import entry, section
from auglm.numerics.variates import Rng, normal, uniform
from auglm.numerics.vectors import dot, set_scaled
from auglm.sampling.core.columns import gram, predict
from auglm.sampling.core.gaussian import Core, Rows, colour, condition, linear_term, recentre
from auglm.sampling.core.metropolis import Proposal, acceptance, judge, propose
from auglm.sampling.core.student import Tails, draw_weights, propose_leap, set_coefficient_prior
from auglm.sampling.core.trace import Trace, load, store

MOST_SQUARES = 1e15
"""Σ (y - offset)²/sigma² cancels against c'c. Beyond this, rounding would decide the result, so sigma is rejected."""


class GibbsState(NamedTuple):
    b: np.ndarray
    theta: np.ndarray
    eta: np.ndarray
    omega: np.ndarray
    kappa: np.ndarray
    squares: np.ndarray
    """Σ (y - offset)² of a Gaussian response."""
    log_marginal: np.ndarray
    tile: np.ndarray
    tally: np.ndarray
    predictor: int
    omega_varies: bool
    """False for Albert-Chib, where W'ΩW is built once."""
    conjugate: bool
    """A Gaussian response with one sigma, whose log is the last entry of theta. A sweep then visits no row."""


@section
def sweep(
    rng: Rng, augment: Augment, rows: Rows, core: Core, proposal: Proposal, tails: Tails | None, state: GibbsState
) -> None:
    """One pass over the conditionals. theta is drawn with b integrated out, so the last two draw both jointly."""
    if not state.conjugate:
        draw_latents(rng, augment, rows, core, state)
    if tails is not None:
        draw_weights(rng, core.priors, state.b, tails, core.P)
        if len(tails.leaps):
            leap(rng, core, proposal.candidate, tails, state)
    if state.omega_varies or len(state.theta) or tails is not None:
        draw_theta(rng, core, proposal, state)
    else:
        recentre(core, 1.0)
    draw_b(rng, core, state.b)


@section
def draw_latents(rng: Rng, augment: Augment, rows: Rows, core: Core, state: GibbsState) -> None:
    """(omega, kappa) | b, y by the family's scheme; then A = W'ΩW and h = W'(kappa - Ω offset)."""
    predict(rows.W, state.b, rows.offset, 0, state.eta.shape[1], state.eta)
    augment(rng, rows.y, state.eta, state.predictor, state.omega[0, 0], state.kappa[0])
    if state.omega_varies:
        gram(rows.W, state.omega, core.pattern, state.tile[0], core.A)
    linear_term(rows, state.omega, state.kappa, state.tile, core.h)


@section
def log_marginal(core: Core, state: GibbsState, theta: np.ndarray) -> float:
    """log p(theta | omega, kappa) up to a constant, leaving the core at this theta."""
    tau, noise = 1.0, 0.0
    if state.conjugate:
        tau = math.exp(-2 * theta[-1])
        squares = tau * state.squares[0]
        noise = -state.eta.shape[1] * theta[-1] - 0.5 * squares if squares < MOST_SQUARES else np.nan
    return noise + condition(core, theta, tau) + 0.5 * dot(core.c, core.c, len(core.c))


@section
def leap(rng: Rng, core: Core, candidate: np.ndarray, tails: Tails, state: GibbsState) -> None:
    """(lambda, sigma) | omega, kappa, by a Metropolis move between modes, with b integrated out."""
    current = log_marginal(core, state, state.theta)
    log_ratio, log_sigma = propose_leap(rng, core.priors, tails, core.P)
    set_scaled(1.0, state.theta, candidate, len(candidate))
    if state.conjugate:
        candidate[-1] += log_sigma
    if uniform(rng) < acceptance(log_marginal(core, state, candidate) - current + log_ratio):
        set_scaled(1.0, candidate, state.theta, len(candidate))
    else:
        set_coefficient_prior(core.priors.gaussian, core.priors.student, tails.weights, core.P)


@section
def draw_theta(rng: Rng, core: Core, proposal: Proposal, state: GibbsState) -> None:
    """theta | omega, kappa, by Metropolis moves. With b integrated out, there is no funnel to climb."""
    current, accepted = state.log_marginal[0], True
    if not state.conjugate or len(core.priors.student):  # otherwise nothing has changed since the last sweep
        current = log_marginal(core, state, state.theta)
    for _ in range(proposal.moves):
        log_ratio, move = propose(rng, proposal, state.theta)
        proposed = log_marginal(core, state, proposal.candidate)
        accepted = judge(rng, proposal, move, proposed - current + log_ratio, state.theta, state.tally)
        if accepted:
            current = proposed
    if not accepted:
        log_marginal(core, state, state.theta)
    state.log_marginal[0] = current


@section
def draw_b(rng: Rng, core: Core, b: np.ndarray) -> None:
    """b | theta, omega, kappa ~ N(Q⁻¹(h + prior linear term), Q⁻¹): coefficients and group effects at once."""
    for j in range(len(b)):
        b[j] = normal(rng)
    colour(core, b, b)


@entry
def run_gibbs(
    rng: Rng,
    augment: Augment,
    rows: Rows,
    core: Core,
    proposal: Proposal,
    tails: Tails | None,
    state: GibbsState,
    trace: Trace,
) -> int:
    """Fill `trace.draws`, and return how many were finished."""
    load(trace, state.b, state.theta)
    if not state.omega_varies:
        state.log_marginal[0] = log_marginal(core, state, state.theta)
    for draw in range(len(trace.draws)):
        for _ in range(trace.repeats):
            if trace.stop[0]:
                return draw
            sweep(rng, augment, rows, core, proposal, tails, state)
        store(trace, state.b, state.theta, draw)
    return len(trace.draws)
